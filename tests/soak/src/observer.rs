//! Looks at the pods and the nodes' routes throughout the run, and at the pods' Events after it.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use lastcall_api::reason::OutcomeReason;
use lastcall_tests::{Api, EVENT, Lab, condition, pods};
use serde_json::Value;

use crate::record::{Disruption, Kind, Life, Recorder, Span, Stop, Trouble, name, uid};
use crate::terminals::{Terminal, all_pods, processes_of};

const POLL: Duration = Duration::from_millis(400);
/// Each look starts two processes.
const ROUTES_POLL: Duration = Duration::from_secs(2);

/// Records the nodes from which agents cannot reach the controller, until `done`. After an outage
/// of the API server, kube-proxy can keep its old rules for three minutes.
pub fn observe_routes(lab: &Lab, recorder: &Recorder, done: &AtomicBool) {
    let system = lab.within("lastcall-system");
    while !done.load(Ordering::Relaxed) {
        sleep(ROUTES_POLL);
        let Some(mut replicas) = all_pods(&system) else {
            continue;
        };
        replicas.retain(|pod| {
            pod["metadata"]["labels"]["app.kubernetes.io/component"] == "controller"
                && pods::is_ready(pod)
        });
        for node in ["node1", "node2"] {
            if !lab.routes_to(node, &replicas) {
                recorder.note(Trouble::NoRoute(node.into()));
            }
        }
    }
}

/// Records each pod's life until `done`.
pub fn observe(api: &Api, terminals: &[Terminal], recorder: &Recorder, done: &AtomicBool) {
    let system = api.within("lastcall-system");
    let mut last_look = 0.0;
    while !done.load(Ordering::Relaxed) {
        sleep(POLL);
        let asked = recorder.now();
        let (Some(pods), Some(ours)) = (all_pods(api), all_pods(&system)) else {
            continue;
        };
        // A replica is ready before it leads, and only the leader writes status or mends an address.
        let leader = api.leader();
        if !(ours.iter()).any(|pod| leader == name(pod) && pods::is_ready(pod)) {
            recorder.note(Trouble::NoController);
        }
        let since = last_look..recorder.now();
        last_look = asked;

        let mut record = recorder.open();
        for pod in std::mem::take(&mut record.pods) {
            if pods.iter().all(|now| uid(now) != uid(&pod)) {
                let life = record.life(&pod);
                life.stop.get_or_insert_with(|| stop(&pod, &since)).gone = Some(since.end);
            }
        }
        for pod in &pods {
            let terminal = terminals.iter().find(|terminal| terminal.owns(pod));
            let kind = terminal.map_or(Kind::Dozing, |it| it.kind);
            update(record.life(pod), pod, kind, &since);
            // The kubelet pauses for longer after each death.
            let agent = &pod["status"]["initContainerStatuses"][0];
            if agent["state"]["waiting"]["reason"] == "CrashLoopBackOff" {
                let trouble = Trouble::NoAgent(uid(pod).into());
                record.troubles.push((trouble, since.clone()));
            }
        }
        record.pods = pods;
        for stop in record.lives.values_mut().filter_map(|it| it.stop.as_mut()) {
            (stop.processes).retain(|pid| Path::new(&format!("/proc/{pid}")).exists());
            if !stop.processes.is_empty() {
                stop.ended = since.end;
            }
        }
    }
}

fn update(life: &mut Life, pod: &Value, kind: Kind, since: &Span) {
    if life.name.is_empty() {
        life.name = name(pod).into();
        life.kind = kind;
        life.is_injected = pods::is_injected(pod);
        life.born = since.start;
    }
    life.node = pod["spec"]["nodeName"].as_str().unwrap_or_default().into();
    if life.jobs.is_empty() && !pods::is_ready(pod) && !pods::is_stopping(pod) {
        life.starting = since.end;
    }
    if pods::is_stopping(pod) {
        life.stop.get_or_insert_with(|| stop(pod, since));
    } else {
        let restarts = pod["status"]["containerStatuses"][0]["restartCount"].as_u64();
        life.has_restarted |= restarts > Some(0);
    }
}

fn stop(pod: &Value, since: &Span) -> Stop {
    Stop {
        began: since.clone(),
        disruption: disruption(pod),
        processes: (["containerStatuses", "initContainerStatuses"].iter())
            .flat_map(|list| processes_of(&pod["status"][list][0]))
            .collect(),
        ended: since.end,
        gone: None,
    }
}

fn disruption(pod: &Value) -> Option<Disruption> {
    let target = condition(pod, "DisruptionTarget");
    match (target["status"].as_str()?, target["reason"].as_str()?) {
        ("True", "EvictionByEvictionAPI") => Some(Disruption::Eviction),
        ("True", "DeletionByTaintManager") => Some(Disruption::Taint),
        _ => None,
    }
}

/// Gives each life the Events under its name, and the outcomes that they report.
pub fn read_events(api: &Api, recorder: &Recorder) {
    let events = api.list(EVENT, "");
    let mut record = recorder.open();
    for life in record.lives.values_mut() {
        let prefix = format!("Pod {} ", life.name);
        let about_it = events.iter().filter(|event| {
            let message = event["message"].as_str().unwrap_or_default();
            event["involvedObject"]["name"] == life.name || message.starts_with(&prefix)
        });
        for event in about_it {
            let text = |pointer| event.pointer(pointer).and_then(Value::as_str);
            let [kind, reason, message] =
                ["/involvedObject/kind", "/reason", "/message"].map(|it| text(it).unwrap_or(""));
            life.outcomes.extend(OutcomeReason::parse(reason));
            let time = text("/lastTimestamp").or(text("/metadata/creationTimestamp"));
            let time = time
                .and_then(|it| it.parse().ok())
                .expect("an Event's time");
            let said = format!("{kind} {reason}: {message}");
            life.events.push((recorder.at(time), said));
        }
    }
}
