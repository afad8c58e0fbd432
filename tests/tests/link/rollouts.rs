//! Links outlive the controller's replicas and its CA, and no status is false meanwhile.

use std::time::Duration;

use lastcall_api::names::LINK_ANNOTATION;
use lastcall_tests::{
    BUSY, Kind, Lab, POD, SECRET, SERVING, TERMINAL, eventually, pods, processes_in, throughout,
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{assert_heard, text, wait_hold};

const SYSTEM: &str = "lastcall-system";
/// Each pod, and where its status is.
const AT_REST: [(&str, (Kind, &str)); 3] = [
    ("idle", (POD, "idle")),
    ("busy", (POD, "busy")),
    ("custom-pod", (TERMINAL, "custom")),
];

/// Starts the terminals that nothing may disturb, and `probe`, in which work comes and goes.
fn start_terminals(lab: &Lab) {
    for name in ["idle", "busy", "probe"] {
        lab.create(POD, &pods::busybox(name));
    }
    lab.create(POD, &lab.terminal("custom", pods::busybox("")));
    for (pod, (kind, name)) in AT_REST {
        lab.wait_reason(kind, name, SERVING, "Ready");
        lab.wait_reason(kind, name, BUSY, "Idle");
        if pod != "idle" {
            assert_heard(lab, pod, (kind, name));
            wait_hold(lab, pod, true);
        }
    }
}

/// Waits until all four agents have a link, and shows that the leader acts on one.
#[track_caller]
fn wait_linked(lab: &Lab) {
    eventually("every agent's link", || {
        (lab.controllers_count("lastcall_links ") >= 4).then_some(())
    });
    lab.wait_reason(POD, "probe", BUSY, "Idle");
    lab.start_work("probe");
    lab.wait_reason(POD, "probe", BUSY, "Working");
    lab.end_work("probe");
}

/// Every object of the terminals at rest, less what changes when another test's CA is pruned.
fn objects(lab: &Lab) -> Vec<Value> {
    let both = |(pod, (kind, name))| [lab.get(POD, pod), lab.get(kind, name)];
    let mut objects: Vec<_> = AT_REST.into_iter().flat_map(both).flatten().collect();
    for object in &mut objects {
        let metadata = &mut object["metadata"];
        metadata["annotations"][LINK_ANNOTATION].take();
        metadata["managedFields"].take();
        metadata["resourceVersion"].take();
    }
    objects
}

#[test]
fn a_rollout_and_the_loss_of_the_leader_change_no_terminal() {
    let lab = Lab::exclusive("link-rollout");
    lab.wait_controllers(2);
    start_terminals(&lab);
    let before = objects(&lab);

    let deployment = "deployment/lastcall-controller";
    lab.kubectl(&["-n", SYSTEM, "rollout", "restart", deployment]);
    lab.kubectl(&["-n", SYSTEM, "rollout", "status", deployment]);
    let replicas = lab.wait_controllers(2);
    wait_linked(&lab);
    assert_eq!(objects(&lab), before);

    // A stopped process closes no socket, like one on a node that has lost its power.
    let leader = lab.leader();
    let lost = replicas.iter().find(|it| it["metadata"]["name"] == leader);
    let process = processes_in(lost.unwrap(), "/lastcall-controller")[0];
    let process = Pid::from_raw(process.try_into().unwrap()).unwrap();
    kill_process(process, Signal::STOP).unwrap();
    lab.within(SYSTEM).delete_pod_within(&leader, 45);
    // Past the time at which an agent that had not found another replica would count as unlinked.
    throughout(Duration::from_secs(50), "nothing changes", || {
        objects(&lab) == before
    });
    lab.wait_controllers(2);
    wait_linked(&lab);
    assert_eq!(objects(&lab), before);
}

#[test]
fn a_new_ca_reaches_running_pods_and_changes_no_status() {
    let lab = Lab::exclusive("link-ca");
    start_terminals(&lab);
    let statuses = || -> Vec<_> {
        let conditions = |mut it: Value| it["status"]["conditions"].take();
        objects(&lab).into_iter().map(conditions).collect()
    };
    let (before, first) = (statuses(), lab.wait_link_address("idle").ca);

    lab.chart(&["--set=webhook.tls.caLifetime=60s,webhook.tls.leafLifetime=20s"]);
    eventually("the first CA to be replaced and pruned", || {
        assert_eq!(statuses(), before);
        let now = lab.wait_link_address("idle").ca;
        let mut certificates = first.split_inclusive("-----END CERTIFICATE-----\n");
        (!certificates.any(|it| now.contains(it))).then_some(())
    });
    // Every agent must now make a new link, to a certificate that it could not have trusted before.
    for replica in lab.controllers() {
        lab.within(SYSTEM)
            .delete(POD, text(&replica["metadata"]["name"]));
    }
    lab.wait_controllers(2);
    wait_linked(&lab);
    assert_eq!(statuses(), before);

    // Leaves the other tests a CA that lasts.
    lab.chart(&[]);
    let brief = lab.wait_link_address("idle").ca;
    lab.within(SYSTEM).delete(SECRET, "lastcall-webhook-ca");
    eventually("a new CA", || {
        (lab.wait_link_address("idle").ca != brief).then_some(())
    });
}
