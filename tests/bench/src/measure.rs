//! Summaries of samples, and what the kernel knows of a process.

use std::time::Duration;
use std::{fmt, fs};

use serde::Serialize;

/// The middle and the spread of some samples.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Summary {
    pub samples: usize,
    pub min: f64,
    pub median: f64,
    pub p99: f64,
    pub max: f64,
}

impl Summary {
    /// There must be at least one sample.
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Self {
        let mut sorted: Vec<_> = samples.into_iter().collect();
        sorted.sort_by(f64::total_cmp);
        let rank = |percent: usize| sorted[(sorted.len() * percent).div_ceil(100).max(1) - 1];
        Self {
            samples: sorted.len(),
            min: rank(0),
            median: rank(50),
            p99: rank(99),
            max: rank(100),
        }
    }
}

impl fmt::Display for Summary {
    /// `median (min to max)`, with the precision asked for.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(1);
        write!(
            f,
            "{:.digits$} ({:.digits$} to {:.digits$})",
            self.median, self.min, self.max
        )
    }
}

/// One column over another, within each round. The machine's speed drifts from round to round by
/// more than the differences that are looked for.
pub fn ratio(rounds: &[impl AsRef<[f64]>], over: usize, under: usize) -> Summary {
    Summary::of((rounds.iter().map(AsRef::as_ref)).map(|round| round[over] / round[under]))
}

/// A duration in milliseconds.
pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

/// The CPU time that the living threads of a process have used, to the nanosecond.
pub fn cpu_time(pid: u32) -> Duration {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).expect("list a process's threads");
    let times = threads.filter_map(|thread| {
        fs::read_to_string(thread.ok()?.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<u64>()
            .ok()
    });
    Duration::from_nanos(times.sum())
}

/// A line of `/proc/PID/status` in MiB: `VmRSS` is resident, `VmHWM` its peak, `RssAnon` private.
pub fn memory(pid: u32, field: &str) -> f64 {
    let status =
        fs::read_to_string(format!("/proc/{pid}/status")).expect("read a process's status");
    let kib = status.lines().find_map(|line| {
        line.strip_prefix(field)?
            .strip_prefix(':')?
            .split_whitespace()
            .next()
    });
    kib.and_then(|kib| kib.parse::<f64>().ok())
        .expect("a size in kB")
        / 1024.0
}

/// The CPU that each of these processes uses over `span`, in thousandths of a core.
pub fn millicores(pids: &[u32], span: Duration) -> Vec<f64> {
    let before: Vec<_> = pids.iter().map(|&pid| cpu_time(pid)).collect();
    std::thread::sleep(span);
    let used = pids
        .iter()
        .zip(before)
        .map(|(&pid, before)| cpu_time(pid).saturating_sub(before));
    used.map(|used| millis(used) / span.as_secs_f64()).collect()
}
