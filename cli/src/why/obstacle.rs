//! What really stands in a terminal's way, where its reason alone would mislead. No I/O.

use jiff::Timestamp;
use lastcall_api::link::Deletion;
use lastcall_api::reason::OutcomeReason;
use lastcall_api::{PodView, Reason, Truth, names};

use crate::terminals::{EventSummary, Object, RowReason, Terminal};

/// What a container exits with when it is stopped: cleanly, by SIGKILL, or by SIGTERM.
const STOPPED_CODES: [i32; 3] = [0, 137, 143];

/// A cause, and what helps against it. Both replace what the reason would give.
#[derive(Debug)]
pub struct Obstacle {
    pub cause: String,
    pub advice: String,
}

/// For a terminal that has a pod. `flag` ends each command, to give its namespace.
pub fn of_pod(terminal: &Terminal, history: &[EventSummary], flag: &str) -> Option<Obstacle> {
    let pod = terminal.pod.as_deref()?;
    match (&terminal.reason, Deletion::of(pod)) {
        (RowReason::Pod(Reason::NodeLost), _) => None,
        (_, Some(deletion)) => {
            finalizers(pod, flag).or_else(|| lingering(terminal, pod, &deletion, history, flag))
        }
        (RowReason::Pod(Reason::Starting | Reason::NotReady | Reason::CrashLooping), None) => {
            post_start(terminal, pod, history).filter(|_| terminal.has_own_post_start)
        }
        _ => None,
    }
}

/// For a terminal with no pod, whose `workloads` should have made one.
pub fn of_workloads(workloads: &[&Object], history: &[EventSummary]) -> Option<Obstacle> {
    let attempts = history.iter().filter(|event| {
        let is_about = |it: &&Object| it.wants_pods && it.metadata.uid == event.about.uid;
        matches!(&*event.reason, "FailedCreate" | "SuccessfulCreate")
            && workloads.iter().any(is_about)
    });
    let failure = (attempts.max_by_key(|event| event.order())).filter(|last| last.is_warning)?;
    let (kind, name) = failure.subject();
    Some(Obstacle {
        cause: format!("{kind}/{name} cannot create its pod: {}", failure.message),
        advice: format!("Fix what that names; the {kind} keeps trying, with growing pauses."),
    })
}

/// Kubernetes' latest complaint about the terminal, unless its pod has got past that since.
pub fn warning<'a>(terminal: &Terminal, history: &'a [EventSummary]) -> Option<&'a EventSummary> {
    let pod = terminal.pod.as_deref();
    let since = pod.and_then(last_step);
    let is_current = |event: &&EventSummary| {
        (event.about.uid.as_ref()).is_some_and(|uid| terminal.uids.contains(uid))
            && Some(event.time) >= since
            && !(event.reason == "FailedScheduling" && terminal.node.is_some())
    };
    let theirs = history.iter().filter(|it| it.is_warning && !it.is_ours);
    theirs.filter(is_current).max_by_key(|event| event.order())
}

/// When the pod was deleted, or else when its user's container began to run.
fn last_step(pod: &PodView) -> Option<Timestamp> {
    let started = || {
        Some(
            pod.user_status()?
                .state
                .running
                .as_ref()?
                .started_at
                .as_ref()?
                .0,
        )
    };
    Deletion::of(pod).map(|it| it.began()).or_else(started)
}

fn finalizers(pod: &PodView, flag: &str) -> Option<Obstacle> {
    let has_stopped = pod.is_finished() || pod.spec.node_name.is_none();
    let finalizers =
        (pod.metadata.finalizers.as_ref()).filter(|it| !it.is_empty() && has_stopped)?;
    let (name, finalizers) = (pod.name(), finalizers.join(", "));
    Some(Obstacle {
        cause: format!("Pod {name} has stopped, and is kept only by its finalizers: {finalizers}."),
        advice: format!(
            "See to the controller that should remove them. If that has gone for good, take them \
             out with `kubectl edit pod {name}{flag}`."
        ),
    })
}

fn lingering(
    terminal: &Terminal,
    pod: &PodView,
    deletion: &Deletion,
    history: &[EventSummary],
    flag: &str,
) -> Option<Obstacle> {
    let name = pod.name();
    let has_waited = history.iter().any(|event| {
        OutcomeReason::parse(&event.reason).is_some()
            && event.pod() == Some(name)
            && event.time >= deletion.began()
    });
    let nothing_waits = match terminal.busy {
        // After the deadline too, when it may be saving itself.
        Truth::True => false,
        Truth::False => true,
        Truth::Unknown => has_waited || terminal.injected == Some(false),
    };
    let running = pod
        .statuses()
        .filter(|status| status.state.running.is_some());
    let lingerer = (running
        .filter(|status| status.name != names::SIDECAR)
        .last())
    .filter(|_| nothing_waits)?;
    Some(Obstacle {
        cause: format!(
            "{} No work is being waited for, but container {} has not exited: it ignores SIGTERM, \
             is slow to act on it, or still runs another preStop command.",
            terminal.message, lingerer.name
        ),
        advice: format!(
            "It is killed by that time, or at once by `kubectl delete pod {name} --now{flag}`. To \
             stop quickly, its first process must exit on SIGTERM."
        ),
    })
}

fn post_start(terminal: &Terminal, pod: &PodView, history: &[EventSummary]) -> Option<Obstacle> {
    let (name, user) = (pod.name(), pod.user_status()?);
    let exit = (user.state.terminated.as_ref()).or(user.last_state.terminated.as_ref());
    // Just after a hook has failed, the kubelet may for a moment call the dead container ready.
    let down_since =
        (exit.and_then(|exit| exit.finished_at.as_ref())).filter(|_| user.state.running.is_none());
    let starts = history.iter().filter(|event| match &*event.reason {
        "FailedPostStartHook" => event.about.uid == pod.metadata.uid,
        reason => {
            reason == Reason::Ready.as_str()
                && event.pod() == Some(name)
                && down_since.is_none_or(|since| event.time < since.0)
        }
    });
    let last = starts.max_by_key(|event| event.order())?;
    // The kubelet calls a container running only once its postStart hook has returned.
    if !last.is_warning || user.state.running.is_some() && last_step(pod) > Some(last.time) {
        return None;
    }
    // The hook of a container that crashes fails too. One that the kubelet stops seldom has its own code.
    if exit.is_some_and(|exit| exit.reason == "OOMKilled") {
        return None;
    }
    if exit.is_some_and(|exit| !STOPPED_CODES.contains(&exit.exit_code)) {
        return Some(Obstacle {
            cause: format!("{} Its postStart hook failed too, which may be the cause or the effect.", terminal.message),
            advice: "If its log shows no fault of its own, fix `lifecycle.postStart` in the pod's template.".into(),
        });
    }
    Some(Obstacle {
        cause: format!(
            "A postStart hook of pod {name} failed, so the kubelet stopped its container."
        ),
        advice: "Fix `lifecycle.postStart` in the pod's template. The hook's output is not in the \
                 container's log: run its command by hand, in the same image."
            .into(),
    })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ObjectReference;
    use serde_json::json;

    use super::*;
    use crate::terminals::{Cache, terminals};

    #[test]
    fn a_failed_post_start_hook_is_named_until_a_live_container_has_been_ready() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let exit =
            |code, second| json!({"terminated": {"exitCode": code, "finishedAt": at(second)}});
        let running = |second| json!({"running": {"startedAt": at(second)}});
        let waiting = || json!({"waiting": {"reason": "CrashLoopBackOff"}});
        let (alone, too) = (Some("A postStart hook of"), Some("hook failed too"));
        // The hook failed in second 10.
        for (state, last_state, ready, expected) in [
            (waiting(), exit(143, 10), None, alone),
            (waiting(), exit(3, 10), None, too),
            (waiting(), exit(3, 10), Some(9), too),
            (waiting(), exit(3, 10), Some(10), too),
            (exit(3, 10), exit(3, 5), Some(11), too),
            (waiting(), exit(137, 40), Some(40), alone),
            (waiting(), exit(3, 60), Some(10), None),
            (exit(3, 60), exit(143, 10), Some(11), None),
            (running(10), exit(143, 10), Some(10), None),
            (running(11), exit(143, 10), None, None),
        ] {
            let row = format!("{state} after {last_state}, ready at {ready:?}");
            let hook = json!({"postStart": {"exec": {"command": ["setup"]}}});
            let status = json!({"name": "shell", "restartCount": 1, "state": state, "lastState": last_state});
            let cache = Cache::of(&[json!({
                "apiVersion": "v1", "kind": "Pod",
                "metadata": {"name": "ada", "uid": "1", "labels": {names::INJECT_LABEL: "true"}},
                "spec": {"containers": [{"name": "shell", "lifecycle": hook}]},
                "status": {"phase": "Running", "containerStatuses": [status]},
            })]);
            let event = |reason: &str, second| EventSummary {
                about: ObjectReference {
                    kind: Some("Pod".into()),
                    name: Some("ada".into()),
                    uid: Some("1".into()),
                    ..ObjectReference::default()
                },
                reason: reason.into(),
                time: at(second),
                is_warning: reason != "Ready",
                ..EventSummary::default()
            };
            let mut history = vec![event("FailedPostStartHook", 10)];
            history.extend(ready.map(|second| event("Ready", second)));

            let terminal = terminals(&cache, None, at(100)).remove(0);
            let cause = of_pod(&terminal, &history, "").map(|it| it.cause);
            let is_right = match (&cause, expected) {
                (Some(cause), Some(text)) => cause.contains(text),
                (cause, text) => cause.is_none() && text.is_none(),
            };
            assert!(is_right, "{row}: {cause:?}");
        }
    }
}
