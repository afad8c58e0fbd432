//! What the agent's knowledge adds: the reason, and a deadline that fits the real grace period.
//!
//! The default deadline is longer than a test's patience, so a wait that ends here was ended.

use std::time::Duration;

use lastcall_tests::{Lab, POD, eventually, pods, processes_in, takes_at_least};
use serde_json::json;

use crate::session::{JOB, POD_NAME, Session, event, pod, serving, start, wait_verdict};

#[test]
fn an_eviction_is_announced_in_the_users_terminal() {
    let lab = Lab::shared("warning");
    start(&lab, pod("default"));
    let terminal = Session::terminal(&lab, "mkfifo /tmp/never; cat /tmp/never");
    wait_verdict(&lab, "busy: cat\n", "cat");
    lab.evict(POD_NAME);
    let screen = terminal.wait_for(
        "[lastcall] This terminal is stopping: its node is being drained. Waiting up to ",
    );
    assert!(screen.contains(" min"), "{screen}");
    terminal.wait_for(" for: cat\r");
}

#[test]
fn a_short_grace_period_leaves_the_pods_own_hook_and_the_server_their_time() {
    let lab = Lab::shared("short-grace");
    // Longer than the 2 s that the kubelet gives a server whose hook overran.
    let mut pod = serving(
        pod("default"),
        "trap 'sleep 3; echo exited cleanly; exit' TERM",
    );
    let own_hook = json!(["sh", "-c", "echo saved >/proc/1/fd/1"]);
    pod["spec"]["containers"][0]["lifecycle"] = json!({"preStop": {"exec": {"command": own_hook}}});
    start(&lab, pod);
    let log = Session::log(&lab);
    let _job = Session::exec(&lab, JOB);
    // The work gets half of the grace period, which Kubernetes counts in whole seconds.
    takes_at_least(Duration::from_secs(3), "the hook's wait", || {
        lab.delete_pod_within(POD_NAME, 10);
        log.wait_for("lastcall: deadline reached");
    });
    log.wait_for("saved\nexited cleanly\n");
}

#[test]
fn a_second_shorter_delete_ends_a_wait_in_progress() {
    let lab = Lab::shared("second-delete");
    let pod = start(&lab, pod("default"));
    let log = Session::log(&lab);
    let _job = Session::exec(&lab, JOB);
    lab.delete(POD, POD_NAME);
    log.wait_for("Waiting up to");
    lab.delete_pod_within(POD_NAME, 3);
    log.wait_for("lastcall: deadline reached");
    lab.wait_gone(POD, &pod);
}

#[test]
fn a_forced_delete_ends_the_wait_and_the_container() {
    let lab = Lab::shared("force");
    let mut pod = pod("default");
    pod["spec"]["containers"][0]["lifecycle"] = json!({"preStop": {"sleep": {"seconds": 3000}}});
    let pod = start(&lab, pod);
    let log = Session::log(&lab);
    let mut job = Session::exec(&lab, JOB);
    lab.delete(POD, POD_NAME);
    log.wait_for("Waiting up to");
    let server_runs = || !processes_in(&pod, "sleep inf").is_empty();
    assert!(server_runs());
    lab.kubectl(&["delete", "pod", POD_NAME, "--force"]);
    job.wait_end();
    eventually("the server to end", || (!server_runs()).then_some(()));
}

#[test]
fn a_forced_delete_ends_the_work_even_if_the_server_ignores_sigterm() {
    let lab = Lab::shared("force-deaf");
    // The kubelet alone would leave it for the whole grace period, which outlasts our patience.
    let mut pod = serving(pod("default"), "trap '' TERM");
    pod["spec"]["terminationGracePeriodSeconds"] = 5.into();
    start(&lab, pod);
    let log = Session::log(&lab);
    let mut job = Session::exec(&lab, JOB);
    lab.delete(POD, POD_NAME);
    log.wait_for("Waiting up to");
    lab.delete_pod_within(POD_NAME, 0);
    job.wait_end();
}

#[test]
fn a_failed_liveness_probe_gets_a_short_wait_and_an_event() {
    let lab = Lab::shared("liveness");
    let mut pod = pod("default");
    let alive = json!(["sh", "-c", "[ ! -e /tmp/ill ]"]);
    pod["spec"]["containers"][0]["livenessProbe"] = json!({"exec": {"command": alive}, "periodSeconds": 1, "timeoutSeconds": 60, "failureThreshold": 1});
    start(&lab, pod);
    let log = Session::log(&lab);
    let _job = Session::exec(&lab, &format!("touch /tmp/ill; {JOB}"));
    log.wait_for("This terminal is restarting");
    let message = event(&lab, "DeadlineReached");
    assert!(message.contains("failed probe"), "{message}");
    let pod = lab.wait_for(POD, POD_NAME, "a restart", |pod| {
        pod["status"]["containerStatuses"][0]["restartCount"] == 1
    });
    assert!(!pods::is_stopping(&pod));
}
