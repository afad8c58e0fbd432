//! Platforms that the user describes: those of `tests/lab/values/platforms.yaml`.

use lastcall_tests::{CRD, Kind, Lab, POD, SERVING, pods, throughout};
use serde_json::{Value, json};

use crate::{QUIET, assert_says, owned_by, pod, wait_phase};

const BOOTH: Kind = Kind::namespaced("lab.invalid/v1", "booths");
const DESK: Kind = Kind::namespaced("lab.invalid/v1", "desks");
const QUOTA: Kind = Kind::namespaced("v1", "resourcequotas");

/// Desk `ada`'s pod, not yet created.
fn desk_pod(lab: &Lab) -> Value {
    owned_by(
        &lab.platform_resource("desk", DESK, "ada"),
        pod("ada", json!({"lab.invalid/platform": "desk"})),
    )
}

fn set_phase(lab: &Lab, phase: &str) {
    lab.patch(
        DESK,
        "ada/status",
        &json!({"status": {"phase": phase, "podName": "ada"}}),
    );
}

/// Starts the pod, and then says so as a Desk's operator would.
fn open(lab: &Lab, pod: &Value) -> Value {
    let pod = lab.start(pod);
    lab.wait_reason(DESK, "ada", SERVING, "Ready");
    set_phase(lab, "Open");
    pod
}

#[test]
fn a_crd_may_come_late_and_go_and_drop_our_condition() {
    let lab = Lab::shared("booth");
    for name in ["first", "second"] {
        let booth = lab.platform_resource("booth", BOOTH, name);
        lab.start(&owned_by(
            &booth,
            pod(name, json!({"lab.invalid/platform": "booth"})),
        ));
        lab.wait_event(name, "ConditionErased");
        lab.wait_reason(POD, name, SERVING, "Ready");

        let crd = lab.get(CRD, "booths.lab.invalid").unwrap();
        lab.delete(CRD, "booths.lab.invalid");
        lab.wait_gone(CRD, &crd);
    }
}

#[test]
fn a_finished_pod_is_removed_and_made_again() {
    let lab = Lab::shared("desk");
    let mut pod = desk_pod(&lab);
    pod["spec"]["restartPolicy"] = "Never".into();
    let old = open(&lab, &pod);

    // The server's exit may cut the command's connection.
    lab.kubectl_command()
        .args(["exec", "ada", "--", "kill", "1"])
        .output()
        .unwrap();

    lab.wait_gone(POD, &old);
    let new = lab.wait_ready("ada");
    assert_eq!(
        new["metadata"]["annotations"]["lastcall.dev/replaces"],
        old["metadata"]["uid"]
    );
    wait_phase(&lab, DESK, "ada", "Open");
}

#[test]
fn a_new_pod_that_never_gets_ready_fails_its_resource() {
    let lab = Lab::shared("desk");
    let mut pod = desk_pod(&lab);
    pod["spec"]["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 1}});
    lab.create(POD, &pod);
    set_phase(&lab, "Opening");

    lab.delete_pod_within("ada", 0);

    assert_says(
        &wait_phase(&lab, DESK, "ada", "Broken")["status"]["message"],
        "has not been ready for 5 s",
    );
    lab.wait_event("ada", "RecreateFailed");
}

#[test]
fn a_new_pod_that_is_refused_fails_its_resource_with_the_reason() {
    let lab = Lab::shared("desk");
    open(&lab, &desk_pod(&lab));
    lab.create(
        QUOTA,
        &json!({"metadata": {"name": "none"}, "spec": {"hard": {"pods": 0}}}),
    );
    lab.wait_for(QUOTA, "none", "in force", |quota| {
        quota["status"]["hard"].is_object()
    });

    lab.delete_pod_within("ada", 0);

    assert_says(
        &wait_phase(&lab, DESK, "ada", "Broken")["status"]["message"],
        "exceeded quota",
    );
}

#[test]
fn a_stranded_resource_whose_operator_cannot_be_asked_again_fails() {
    let lab = Lab::shared("desk");
    let mut pod = desk_pod(&lab);
    pod["metadata"]["finalizers"] = json!(["lab.invalid/linger"]);
    open(&lab, &pod);
    lab.delete(DESK, "ada");
    lab.wait_for(POD, "ada", "deleted", pods::is_stopping);
    lab.platform_resource("desk", DESK, "ada");

    set_phase(&lab, "Open");

    wait_phase(&lab, DESK, "ada", "Opening");
    lab.patch(POD, "ada", &json!({"metadata": {"finalizers": null}}));
    assert_says(
        &wait_phase(&lab, DESK, "ada", "Broken")["status"]["message"],
        "earlier resource",
    );
    assert_eq!(
        lab.get(POD, "ada"),
        None,
        "the old pod, with the old key, is not made again"
    );
}

#[test]
fn a_cull_that_shows_itself_too_late_still_stays_down() {
    let lab = Lab::shared("desk");
    open(&lab, &desk_pod(&lab));
    lab.delete_pod_within("ada", 0);
    let new = lab.wait_ready("ada");

    set_phase(&lab, "Closed");

    lab.wait_gone(POD, &new);
    throughout(QUIET, "it stays closed", || {
        lab.get(POD, "ada").is_none()
            && lab.get(DESK, "ada").unwrap()["status"]["phase"] == "Closed"
    });
}
