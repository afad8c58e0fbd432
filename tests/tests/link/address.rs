//! A pod has the controller's address from its start, whether or not a replica leads.

use lastcall_api::names::{LINK_ANNOTATION, LINK_CONFIG_MAP, LINK_CONFIG_MAP_KEY};
use lastcall_tests::{BUSY, CONFIG_MAP, Lab, POD, pods};
use serde_json::json;

use crate::support::{assert_heard, text};

const SYSTEM: &str = "lastcall-system";

/// The kubelet would never show this pod an address that came later.
#[test]
fn a_pod_that_is_made_and_deleted_while_no_replica_leads_has_its_outcome_recorded() {
    let lab = Lab::exclusive("link-leaderless");
    lab.wait_until_addressing();
    lab.chart(&["--set=controller.replicas=0"]);
    lab.wait_controllers(0);
    let pod = lab.start(&pods::busybox("ada"));
    lab.start_work("ada");
    lab.delete(POD, "ada");
    lab.wait_log("ada", "terminal", "Waiting up to");

    lab.chart(&[]);
    lab.wait_log("ada", "lastcall", "linked to the controller");
    lab.end_work("ada");
    lab.wait_event("ada", "WorkFinished");
    lab.wait_gone(POD, &pod);
}

#[test]
fn a_wrong_address_is_set_right_for_the_webhook_and_on_a_pod() {
    let lab = Lab::exclusive("link-address");
    let (system, right) = (lab.within(SYSTEM), lab.wait_until_addressing());
    for wrong in [json!("wrong"), json!(null)] {
        let patch = json!({"data": {LINK_CONFIG_MAP_KEY: wrong}});
        system.patch(CONFIG_MAP, LINK_CONFIG_MAP, &patch);
        system.wait_for(CONFIG_MAP, LINK_CONFIG_MAP, "repaired", |map| {
            text(&map["data"][LINK_CONFIG_MAP_KEY]) == right
        });
    }

    lab.start(&pods::busybox("ada"));
    lab.wait_reason(POD, "ada", BUSY, "Idle");
    let patch = json!({"metadata": {"annotations": {LINK_ANNOTATION: "wrong"}}});
    lab.patch(POD, "ada", &patch);
    lab.wait_for(POD, "ada", "addressed again", |pod| {
        pod["metadata"]["annotations"][LINK_ANNOTATION] == right
    });
    assert_heard(&lab, "ada", (POD, "ada"));
}
