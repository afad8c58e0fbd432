//! The users: each runs jobs in one terminal, and now and then leaves it idle.

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use lastcall_tests::{Api, pods, processes};
use serde_json::Value;

use crate::record::{CULL_AFTER, Job, Kind, Recorder, uid};
use crate::terminals::{Terminal, processes_of};

const POLL: Duration = Duration::from_millis(100);

/// Runs jobs until `done`. The last may be left running, so that some terminals end up busy.
pub fn work(
    api: &Api,
    terminal: &Terminal,
    recorder: &Recorder,
    mut random: fastrand::Rng,
    done: &AtomicBool,
) {
    let is_done = || done.load(Ordering::Relaxed);
    let has_culler = matches!(
        terminal.kind,
        Kind::Dozing | Kind::Requesting | Kind::Stamping
    );
    let mut rests_until = 0.0;
    while !is_done() {
        sleep(Duration::from_millis(random.u64(200..2000)));
        let is_usable = |pod: &Value| pods::is_ready(pod) && pods::is_injected(pod);
        let Some(pod) = terminal.pod(recorder).filter(is_usable) else {
            terminal.tend(api, recorder);
            continue;
        };
        if recorder.now() < rests_until {
            continue;
        }
        // A short job fits the deadline. A long one outlasts that, the hold and a culler's patience.
        // Under a culler each pod's first is long, so that the calm before the faults has one.
        let is_first = recorder.open().life(&pod).jobs.is_empty();
        let is_long = random.u8(..if has_culler { 2 } else { 12 }) == 0 || has_culler && is_first;
        let length = random.u8(if is_long { 50..=90 } else { 2..=8 });
        let Some(mut job) = start(&pod, length) else {
            continue;
        };
        let began = recorder.now();
        let finished = loop {
            match job.try_wait().expect("follow a job") {
                Some(status) => break status.success(),
                None if is_done() && recorder.open().life(&pod).stop.is_none() => break true,
                None => sleep(POLL),
            }
        };
        recorder.open().life(&pod).jobs.push(Job {
            ran: began..recorder.now(),
            length: length.into(),
            finished,
        });
        if has_culler && random.u8(..3) == 0 {
            rests_until = recorder.now() + CULL_AFTER + 10.0;
        }
    }
}

/// From the machine's own process table.
pub fn has_job(pod: &Value) -> bool {
    !processes(&mark(pod), "cmdline", "").is_empty()
}

fn mark(pod: &Value) -> String {
    format!("job-of-{}", uid(pod))
}

/// Enters the container as `kubectl exec` would, but with no need of the network or the API server.
/// Returns once the job runs.
fn start(pod: &Value, seconds: u8) -> Option<Child> {
    let server = *processes_of(&pod["status"]["containerStatuses"][0]).first()?;
    let user = fs::metadata(format!("/proc/{server}")).ok()?;
    let mut job = Command::new("/usr/bin/nsenter")
        .env_clear()
        .env("PATH", "/bin")
        .args([
            "--mount", "--pid", "--net", "--ipc", "--uts", "--root", "--wd",
        ])
        .arg(format!("--target={server}"))
        .arg(format!("--setuid={}", user.uid()))
        .arg(format!("--setgid={}", user.gid()))
        // If nsenter were the parent, it would freeze with a job that the hook freezes, and never reap it.
        .args(["--no-fork", "sh", "-c", r#"setsid sh -ec "$1"; exit"#])
        .arg(mark(pod))
        .arg(format!("echo; sleep {seconds}; true"))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .expect("run nsenter");
    let output = job.stdout.as_mut().expect("a pipe");
    if output.read_exact(&mut [0]).is_err() {
        job.wait().expect("follow a job");
        return None;
    }
    Some(job)
}
