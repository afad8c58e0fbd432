//! Reads `/proc`. Any process may vanish, or refuse us, between one file and the next.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::time::Duration;

use rustix::process::Signal;

use crate::container::first_mount;
use crate::directory::numbered;
use crate::processes::snapshot::{Counters, Pid, Process, State, Stream};

/// The most that is read of any one file. It holds a `stat`, and all that matters of a command line.
const PAGE: usize = 4096;
/// The kernel's `PF_FORKNOEXEC`.
const FORKED: u64 = 0x40;
/// The major device number of `/dev/pts/*`.
const PTS_MAJOR: u64 = 136;

/// What `/proc/PID/stat` says.
#[derive(Debug, PartialEq, Eq)]
pub struct Stat {
    pub process: Process,
    pub threads: u64,
    /// The foreground group of its controlling terminal.
    pub foreground: Option<Pid>,
}

/// The container's main process, found without reading more than that takes.
pub fn main_process() -> Option<Pid> {
    let Some(ours) = shared_namespace() else {
        return Some(1);
    };
    let stats = numbered("/proc").ok()?.filter_map(stat);
    let mut oldest = None;
    for process in stats.map(|stat| stat.process) {
        let age = (process.started, process.pid);
        if oldest.is_none_or(|oldest| age < oldest)
            && first_mount(&process.pid.to_string()).as_ref() == Some(&ours)
        {
            oldest = Some(age);
        }
    }
    oldest.map(|(_, pid)| pid)
}

/// Our [`first_mount`], if PID 1 is another container's, as with `shareProcessNamespace`.
pub fn shared_namespace() -> Option<String> {
    let ours = first_mount("self")?;
    (first_mount("1")? != ours).then_some(ours)
}

/// The terminals that this container's processes are on.
pub fn terminals_in_use() -> Vec<u32> {
    let ours = first_mount("self");
    let all = numbered("/proc").into_iter().flatten();
    let in_use = all
        .filter(|pid| first_mount(&pid.to_string()) == ours)
        .flat_map(|pid| {
            let streams = (0..=2).filter_map(move |descriptor| {
                let link = std::fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok()?;
                Stream::from_link(&link.to_string_lossy()).terminal()
            });
            streams.chain(stat(pid).and_then(|stat| stat.process.controlling))
        });
    Vec::from_iter(in_use.collect::<BTreeSet<_>>())
}

/// Whether a process has not ended.
pub fn lives(pid: Pid) -> bool {
    stat(pid).is_some_and(|stat| stat.process.state != State::Zombie)
}

/// Whether a process has been sent SIGKILL, which stays pending for as long as it takes to die.
pub fn is_killed(pid: Pid) -> bool {
    has_signal(pid, "ShdPnd:", Signal::KILL)
}

/// Whether a process is known to have a handler for `signal`.
pub fn catches(pid: Pid, signal: Signal) -> bool {
    has_signal(pid, "SigCgt:", signal)
}

/// Whether the mask on this `line` of `/proc/PID/status` has `signal`.
fn has_signal(pid: Pid, line: &str, signal: Signal) -> bool {
    let status = page(&format!("/proc/{pid}/status")).unwrap_or_default();
    let mask = status.lines().find_map(|it| it.strip_prefix(line));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (signal.as_raw() - 1)) != 0)
}

/// The start of a file.
pub fn page(path: &str) -> Option<String> {
    let mut page = [0; PAGE];
    let length = File::open(path).ok()?.read(&mut page).ok()?;
    Some(String::from_utf8_lossy(page.get(..length)?).into_owned())
}

pub fn stat(pid: Pid) -> Option<Stat> {
    let ticks_per_second = rustix::param::clock_ticks_per_second();
    parse_stat(&page(&format!("/proc/{pid}/stat"))?, ticks_per_second)
}

fn parse_stat(stat: &str, ticks_per_second: u64) -> Option<Stat> {
    // The name may hold anything, parentheses too.
    let (pid, rest) = stat.split_once(" (")?;
    let (comm, rest) = rest.rsplit_once(") ")?;
    let fields: Vec<_> = rest.splitn(21, ' ').collect();
    // Numbered as in proc_pid_stat(5).
    let field = |number: usize| fields.get(number - 3).copied();
    let id = |number| field(number)?.parse::<Pid>().ok();
    let count = |number| field(number)?.parse::<u64>().ok();
    let time = |number| {
        let millis = count(number)?
            .checked_mul(1000)?
            .checked_div(ticks_per_second)?;
        Some(Duration::from_millis(millis))
    };
    let mut process = Process {
        pid: pid.parse().ok()?,
        parent: id(4)?,
        group: id(5)?,
        session: id(6)?,
        state: match field(3)? {
            // A process whose first thread has exited lives on in the others.
            "Z" | "X" if count(20)? <= 1 => State::Zombie,
            // By a signal, or by a debugger, which is judged for itself.
            "T" | "t" => State::Stopped,
            _ => State::Live,
        },
        started: time(22)?,
        forked: count(9)? & FORKED != 0,
        comm: comm.to_owned(),
        controlling: count(7).and_then(pseudo_terminal),
        ..Process::default()
    };
    process.counters.cpu = (14..=15).filter_map(time).sum();
    process.counters.reaped_cpu = (16..=17).filter_map(time).sum();
    process.threads.runnable = matches!(field(3)?, "R" | "D");
    Some(Stat {
        process,
        threads: count(20)?,
        foreground: id(8).filter(|&group| group > 0),
    })
}

fn pseudo_terminal(device: u64) -> Option<u32> {
    let minor = u32::try_from((device & 0xff) | ((device >> 12) & 0xf_ff00)).ok()?;
    ((device >> 8) & 0xfff == PTS_MAJOR).then_some(minor)
}

pub fn argv(pid: Pid) -> Vec<String> {
    let line = page(&format!("/proc/{pid}/cmdline")).unwrap_or_default();
    line.split_terminator('\0').map(str::to_owned).collect()
}

/// The CPU time of all a process's threads, to the nanosecond, for one system call and no rights.
pub fn cpu_clock(pid: Pid) -> Option<Duration> {
    // As `clock_getcpuclockid` makes it.
    let clock = (!pid << 3) | 2;
    let mut time = libc::timespec::default();
    #[expect(unsafe_code, reason = "rustix has no clock of another process")]
    // SAFETY: the call only writes to `time`, which is valid and ours. A bad clock is an error.
    let failed = unsafe { libc::clock_gettime(clock, &raw mut time) } != 0;
    let (seconds, nanos) = (time.tv_sec.try_into().ok()?, time.tv_nsec.try_into().ok()?);
    (!failed).then(|| Duration::new(seconds, nanos))
}

/// Fills in what `/proc/PID/io` counts, if we may read it.
pub fn count_io(pid: Pid, counters: &mut Counters) {
    let text = page(&format!("/proc/{pid}/io")).unwrap_or_default();
    for (name, count) in text.lines().filter_map(|line| line.split_once(": ")) {
        let counter = match name {
            "rchar" => &mut counters.read,
            "wchar" => &mut counters.written,
            "syscw" => &mut counters.writes,
            _ => continue,
        };
        *counter = count.parse().unwrap_or_default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let stat =
            "42 (a) Z 1 (b\n) S 7 42 40 1083436 42 4194368 0 0 0 0 10 20 30 40 20 0 1 0 500 9 9";
        let expected = Process {
            pid: 42,
            parent: 7,
            group: 42,
            session: 40,
            started: Duration::from_secs(5),
            counters: Counters {
                cpu: Duration::from_millis(300),
                reaped_cpu: Duration::from_millis(700),
                ..Counters::default()
            },
            forked: true,
            comm: "a) Z 1 (b\n".to_owned(),
            controlling: Some(300),
            ..Process::default()
        };
        let found = parse_stat(stat, 100).unwrap();
        assert_eq!(found.process, expected);
        assert_eq!((found.threads, found.foreground), (1, Some(42)));
        assert_eq!(parse_stat("42 (cut short) S 7", 100), None);
    }

    #[test]
    fn a_kill_shows_from_the_moment_that_it_is_sent() {
        let mut child = std::process::Command::new("sleep")
            .arg("600")
            .spawn()
            .unwrap();
        let pid = child.id().try_into().unwrap();
        let before = is_killed(pid);
        child.kill().unwrap();
        let after = is_killed(pid);
        child.wait().unwrap();
        assert_eq!((before, after), (false, true));
    }

    #[test]
    fn a_zombie_with_living_threads_is_alive() {
        let state = |threads| {
            let stat = format!("9 (x) Z 1 9 9 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 500 0");
            parse_stat(&stat, 100).unwrap().process.state
        };
        assert_eq!((state(1), state(2)), (State::Zombie, State::Live));
    }
}
