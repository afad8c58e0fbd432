//! What other clusters ask of a pod, as far as the lab can imitate it.

use lastcall_protocol::paths::SOCKET;
use lastcall_tests::twins::shapes::{with, with_spec};
use lastcall_tests::twins::{INJECTED, PLAIN, named};
use lastcall_tests::{BUSY, Kind, Lab, POD, eventually, pods};
use serde_json::json;

const RUNTIME_CLASS: Kind = Kind::cluster("node.k8s.io/v1", "runtimeclasses");

/// A namespace's pods are held to what OpenShift's `anyuid` and `restricted` each refuse.
#[test]
fn a_policy_against_seccomp_profiles_and_foreign_uids_admits_both_twins() {
    let lab = Lab::shared("other-scc");
    lab.add_pod_policy(
        "CREATE",
        "(object.spec.containers + object.spec.?initContainers.orValue([])).all(it,
          !it.?securityContext.seccompProfile.hasValue() &&
          it.?securityContext.runAsUser.orValue(1000680000) == 1000680000)",
    );
    let pod = pods::busybox("");
    let user = |uid: u32| with(pod.clone(), &json!({"securityContext": {"runAsUser": uid}}));
    eventually("the policy", || {
        lab.dry_run(POD, &named(&user(1), PLAIN)).err()
    });
    for pod in [&pod, &user(1_000_680_000)] {
        lab.dry_run(POD, &named(pod, PLAIN)).unwrap();
        let admitted = lab.dry_run(POD, &named(pod, INJECTED)).unwrap();
        assert!(pods::is_injected(&admitted));
    }
    lab.remove_pod_policy();
}

#[test]
fn under_a_runtime_class_the_hook_and_the_agent_need_no_socket_file() {
    let lab = Lab::shared("other-runtime");
    let class = &lab.namespace;
    let runc = json!({"metadata": {"name": class}, "handler": "runc"});
    lab.create(RUNTIME_CLASS, &runc);
    let pod = with_spec(pods::busybox(INJECTED), &json!({"runtimeClassName": class}));
    let pod = lab.start(&pod);
    lab.start_work(INJECTED);
    lab.wait_reason(POD, INJECTED, BUSY, "Working");
    lab.exec(INJECTED, &["test", "!", "-e", SOCKET]);

    lab.delete(POD, INJECTED);
    lab.wait_log(INJECTED, "terminal", "its pod was deleted. Waiting up to");
    lab.end_work(INJECTED);
    lab.wait_gone(POD, &pod);
    lab.wait_event(INJECTED, "WorkFinished");
    lab.delete(RUNTIME_CLASS, class);
}
