//! A node, the webhook or the controller goes away.

use std::time::Duration;

use lastcall_tests::{
    BUSY, Lab, MANAGED_TERMINAL, NODE, POD, SERVING, condition, eventually, pods, reason,
    throughout,
};
use serde_json::{Value, json};

use crate::coming_back::{assert_opens, open_terminal};
use crate::staying_down::assert_no_pod;
use crate::support::{Terminals, Volume, everything, message, terminal, text, uid};

pub fn time(value: &Value) -> jiff::Timestamp {
    text(value).parse().unwrap()
}

#[test]
fn a_lost_node_costs_a_terminal_with_no_volume_a_moment_and_one_with_a_volume_a_fence() {
    let lab = Lab::exclusive("lost");
    let number = lab.node_without_leader();
    let safe = if number == "2" { "node1" } else { "node2" };
    let node = format!("node{number}");
    let _volume = Volume::new(&lab, "bob");
    lab.kubectl(&["cordon", safe]);
    lab.create(MANAGED_TERMINAL, &open_terminal("ada"));
    lab.create(MANAGED_TERMINAL, &terminal("bob", &everything()));
    for name in ["ada", "bob"] {
        lab.wait_for(POD, name, "placed", |pod| pod["spec"]["nodeName"] == node);
    }
    lab.kubectl(&["uncordon", safe]);
    let (ada, bob) = (
        lab.wait_phase("ada", "Running"),
        lab.wait_phase("bob", "Running"),
    );
    let key = lab.api_key(&ada);
    lab.exec("bob", &["sh", "-c", "echo thesis >/data/file"]);

    let _unplugged = lab.unplug(number);

    let waiting = lab.wait_ready_reason("bob", "AwaitingFence");
    assert!(message(&waiting).contains("out-of-service"));
    assert_eq!(
        (
            reason(&waiting, SERVING),
            &condition(&waiting, BUSY)["status"]
        ),
        ("NodeLost", &json!("Unknown"))
    );

    assert_eq!(
        lab.wait_back(&ada)["status"]["lastExit"]["reason"],
        "NodeLost"
    );
    assert_opens(&lab, "ada", &key);
    let unready = time(&condition(&lab.get(NODE, &node).unwrap(), "Ready")["lastTransitionTime"]);
    let replaced = time(&lab.get(POD, "ada").unwrap()["metadata"]["creationTimestamp"])
        .duration_since(unready);
    // Not before 30 s, by times that have whole seconds: a node may only have stumbled.
    assert!((29..=60).contains(&replaced.as_secs()), "{replaced}");
    throughout(
        Duration::from_secs(2),
        "the pod with a volume is not forced",
        || {
            lab.get(POD, "bob")
                .is_some_and(|pod| uid(&pod) == bob["status"]["podUID"])
        },
    );

    lab.kubectl(&[
        "taint",
        "node",
        &node,
        "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute",
    ]);
    assert_eq!(
        lab.wait_back(&bob)["status"]["lastExit"]["reason"],
        "NodeLost"
    );
    assert_eq!(lab.exec("bob", &["cat", "/data/file"]), "thesis\n");
}

#[test]
fn a_terminal_comes_back_although_every_controller_was_on_its_lost_node() {
    let lab = Lab::exclusive("lost-together");
    let system = lab.within("lastcall-system");
    let controllers = "app.kubernetes.io/component=controller";
    lab.kubectl(&["cordon", "node1"]);
    lab.kubectl(&["-n=lastcall-system", "delete", "pods", "-l", controllers]);
    lab.create(MANAGED_TERMINAL, &terminal("ada", &json!({})));
    let ada = lab.wait_phase("ada", "Running");
    let pods = [system.list(POD, controllers), lab.list(POD, "")].concat();
    lab.kubectl(&["uncordon", "node1"]);
    assert!(pods.iter().all(|pod| pod["spec"]["nodeName"] == "node2"));

    let _unplugged = lab.unplug("2");

    eventually("a leader on the other node", || {
        (system.get(POD, &lab.leader())).filter(|pod| pod["spec"]["nodeName"] == "node1")
    });
    assert_eq!(
        lab.wait_back(&ada)["status"]["lastExit"]["reason"],
        "NodeLost"
    );
}

#[test]
fn a_new_controller_restarts_nothing_wakes_nothing_and_needs_no_webhook() {
    let lab = Lab::exclusive("restart");
    let system = lab.within("lastcall-system");
    for (name, spec) in [
        ("kept", json!({})),
        ("gone", json!({})),
        ("idle", json!({"idleTimeout": "1s"})),
    ] {
        lab.create(MANAGED_TERMINAL, &terminal(name, &spec));
    }
    let kept = lab.wait_for(MANAGED_TERMINAL, "kept", "at rest", |kept| {
        kept["status"]["phase"] == "Running" && reason(kept, BUSY) == "Idle"
    });
    let gone = lab.wait_phase("gone", "Running");
    lab.wait_phase("idle", "Idle");

    let first = lab.leader();
    system.delete(POD, &first);
    eventually("another replica to lead", || {
        Some(lab.leader()).filter(|next| !next.is_empty() && *next != first)
    });

    lab.chart(&["--set=controller.replicas=0,webhook.replicas=0"]);
    eventually("Lastcall to be down", || {
        system
            .list(POD, "app.kubernetes.io/name=lastcall")
            .is_empty()
            .then_some(())
    });
    let pod = lab.get(POD, "gone").unwrap();
    lab.delete(POD, "gone");
    lab.wait_gone(POD, &pod);
    lab.chart(&["--set=webhook.replicas=0"]);

    assert_eq!(lab.wait_back(&gone)["status"]["restarts"], 1);
    assert!(pods::is_injected(&lab.get(POD, "gone").unwrap()));
    assert_no_pod(&lab, "idle", "Idle");
    assert_eq!(
        lab.get(MANAGED_TERMINAL, "kept").unwrap(),
        kept,
        "not even its status was written"
    );
}
