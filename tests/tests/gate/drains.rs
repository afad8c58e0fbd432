//! Stock drains.

use std::time::Duration;

use lastcall_api::eviction::Hold;
use lastcall_api::names::EVICTION_HELD;
use lastcall_api::reason::HoldReason;
use lastcall_tests::{Lab, Maintenance, NODE, POD, eventually, pods, throughout};
use serde_json::{Value, json};

use crate::support::{drain, held, hold, start, start_busy, terminal};

#[test]
fn a_stock_drain_waits_says_why_and_can_be_called_off_and_begun_again() {
    let lab = Maintenance::begin("gate-drain");
    let idle = start(&lab, "idle", "held");
    let (busy, mut user) = start_busy(&lab, "busy", "held");

    let mut first = drain(&lab, &[]);
    first.wait_text("terminal busy is running");
    user.wait_text("Node node1 is being drained");
    lab.wait_gone(POD, &idle);
    let begun = hold(&lab, "busy").unwrap();

    drop(first);
    lab.kubectl(&["uncordon", "node1"]);
    user.wait_text("The drain of node node1 is called off");

    let mut second = drain(&lab, &[]);
    let again = eventually("a new hold", || hold(&lab, "busy").filter(Hold::is_running));
    assert!(again.since > begun.since && again.until > begun.until);
    // Longer than its hook would have waited.
    throughout(Duration::from_secs(8), "the terminal serves", || {
        pods::is_ready(&lab.get(POD, "busy").unwrap())
    });
    lab.end_job("busy");
    assert_eq!(second.exit_code(), Some(0));
    user.wait_text("job-finished");
    lab.wait_gone(POD, &busy);
}

#[test]
fn a_taint_with_no_cordon_marks_a_drain() {
    let lab = Maintenance::begin("gate-taint");
    let (_, mut user) = start_busy(&lab, "ada", "held");
    lab.kubectl(&[
        "taint",
        "node",
        "node1",
        "karpenter.sh/disrupted:NoSchedule",
    ]);

    eventually("a drain's hold", || {
        held(lab.try_evict("ada"));
        hold(&lab, "ada").filter(|it| it.reason == HoldReason::Draining)
    });
    lab.kubectl(&["taint", "node", "node1", "karpenter.sh/disrupted-"]);
    lab.wait_reason(POD, "ada", EVICTION_HELD, "CalledOff");
    user.wait_text("is called off");
}

#[test]
fn a_drain_that_retries_by_name_spares_the_replacement_on_another_node() {
    let lab = Maintenance::begin("gate-namesake");
    let (old, _user) = start_busy(&lab, "ada", "held");
    lab.patch(NODE, "node1", &json!({"spec": {"unschedulable": true}}));
    held(lab.try_evict("ada"));
    its_replacement_is_spared(&lab, &old);
}

#[test]
fn that_replacement_is_spared_also_when_no_hold_was_stored() {
    let lab = Maintenance::begin("gate-unheld");
    let old = start(&lab, "ada", "held");
    lab.patch(NODE, "node1", &json!({"spec": {"unschedulable": true}}));
    // Time for each replica to see the cordon.
    throughout(Duration::from_secs(2), "no hold begins", || {
        hold(&lab, "ada").is_none()
    });
    its_replacement_is_spared(&lab, &old);
}

fn its_replacement_is_spared(lab: &Lab, old: &Value) {
    lab.delete_pod_within("ada", 0);
    lab.wait_gone(POD, old);
    let mut new = terminal(lab, "ada", "held");
    new["spec"]["nodeName"] = "node2".into();
    let new = lab.start(&new);

    assert_eq!(lab.try_evict("ada").unwrap_err().code, 404);
    assert!(!pods::is_stopping(&lab.get(POD, "ada").unwrap()));
    let by_uid = json!({"deleteOptions": {"preconditions": {"uid": new["metadata"]["uid"]}}});
    lab.try_evict_with("ada", "", &by_uid).unwrap();
}
