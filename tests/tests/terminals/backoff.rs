//! Whatever keeps ending a terminal's pod, the next one comes ever more slowly.

use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use lastcall_tests::{Lab, MANAGED_TERMINAL, NODE, POD, eventually, pods, reason, throughout};
use serde_json::{Value, json};

use crate::outages::time;
use crate::staying_down::history;
use crate::support::{Terminals, created_after, terminal};

/// At most this many pods are made in the first [`WINDOW_SECONDS`].
const MOST_PODS: usize = 5;
const WINDOW_SECONDS: u32 = 25;
/// Well inside the 20 s of silence after which the lab calls a node unready.
const HEARTBEAT: Duration = Duration::from_secs(4);

/// A ready Node with a `NoExecute` taint and no machine, until this is dropped. Nothing is
/// scheduled there, so other tests can run beside it.
struct TaintedNode<'a> {
    lab: &'a Lab,
    reported: Option<Instant>,
}

impl<'a> TaintedNode<'a> {
    /// It has the name of the test's namespace.
    fn new(lab: &'a Lab) -> Self {
        let taint = json!({"key": "lab.invalid/closed", "effect": "NoExecute"});
        lab.create(
            NODE,
            &json!({"metadata": {"name": lab.namespace}, "spec": {"taints": [taint]}}),
        );
        let mut node = Self {
            lab,
            reported: None,
        };
        node.act_as_kubelet();
        node
    }

    /// Reports the node ready, and confirms the end of a pod that Kubernetes has deleted there.
    fn act_as_kubelet(&mut self) {
        let lab = self.lab;
        if self.reported.is_none_or(|last| last.elapsed() > HEARTBEAT) {
            let ready =
                json!({"type": "Ready", "status": "True", "lastHeartbeatTime": Timestamp::now()});
            lab.patch(
                NODE,
                &format!("{}/status", lab.namespace),
                &json!({"status": {"conditions": [ready]}}),
            );
            self.reported = Some(Instant::now());
        }
        let pod = lab.get(POD, "ada").unwrap_or_default();
        if pods::is_stopping(&pod) {
            let options =
                json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}});
            // It may have gone already.
            let _ = lab.request("DELETE", &lab.path(POD, "ada"), Some(&options));
        }
    }
}

impl Drop for TaintedNode<'_> {
    fn drop(&mut self) {
        let lab = self.lab;
        let _ = lab.request("DELETE", &lab.path(NODE, &lab.namespace), None);
    }
}

/// Pins a terminal to `node`, where no pod lasts. Calls `meanwhile` at every look.
fn assert_few_pods_then_error(lab: &Lab, node: &str, mut meanwhile: impl FnMut()) {
    let pinned = json!({"template": {"spec": {"nodeName": node}}});
    let created = lab.create(MANAGED_TERMINAL, &terminal("ada", &pinned));

    let made = thread::scope(|scope| {
        let watch = scope.spawn(|| created_after(lab, POD, &created, WINDOW_SECONDS));
        eventually("the watch to end", || {
            meanwhile();
            watch.is_finished().then_some(())
        });
        watch.join().unwrap().len()
    });
    assert!(made <= MOST_PODS, "{made} pods in {WINDOW_SECONDS} s");

    let failed = eventually("the phase Error", || {
        meanwhile();
        (lab.get(MANAGED_TERMINAL, "ada")).filter(|ada| ada["status"]["phase"] == "Error")
    });
    throughout(Duration::from_secs(3), "it stays in Error", || {
        meanwhile();
        lab.get(MANAGED_TERMINAL, "ada").unwrap()["status"]["phase"] == "Error"
    });
    assert_eq!(created_after(lab, POD, &failed, 1).len(), 0);
}

#[test]
fn a_terminal_pinned_to_a_node_that_does_not_exist_gets_few_pods_and_ends_in_error() {
    let lab = Lab::shared("no-node");
    assert_few_pods_then_error(&lab, "absent", || {});
}

#[test]
fn a_terminal_pinned_to_a_node_that_evicts_it_gets_few_pods_and_ends_in_error() {
    let lab = Lab::shared("tainted");
    let mut node = TaintedNode::new(&lab);
    assert_few_pods_then_error(&lab, &lab.namespace, || node.act_as_kubelet());
}

#[test]
fn a_pod_that_is_deleted_again_and_again_comes_back_ever_more_slowly_but_always() {
    let lab = Lab::shared("deleted-often");
    lab.create(MANAGED_TERMINAL, &terminal("ada", &json!({})));
    let mut ada = lab.wait_phase("ada", "Running");
    let state = |ada: &Value| {
        (
            ada["status"]["phase"].clone(),
            reason(ada, "Ready").to_owned(),
        )
    };

    let mut pauses = Vec::new();
    for deletion in 1..=5 {
        // With no grace period, the time between two pods is the controller's alone.
        lab.delete_pod_within("ada", 0);
        let back = lab.wait_back(&ada);
        let states: Vec<_> = history(&lab, &ada, &back).iter().map(state).collect();
        assert!(
            states.iter().all(|(phase, _)| phase != "Error"),
            "{states:?}"
        );
        assert_eq!(
            states.iter().any(|(_, reason)| reason == "BackingOff"),
            deletion > 3,
            "whether it backed off after deletion {deletion}: {states:?}"
        );
        let made = time(&lab.get(POD, "ada").unwrap()["metadata"]["creationTimestamp"]);
        pauses.push(made.duration_since(time(&back["status"]["lastExit"]["time"])));
        ada = back;
    }

    assert!(
        pauses[3].is_positive() && pauses[4] > pauses[3],
        "{pauses:?}"
    );
    assert_eq!(ada["status"]["restarts"], 5);
}
