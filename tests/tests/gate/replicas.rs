//! The gate while its own replicas go.

use std::time::Duration;

use lastcall_tests::{BUSY, Lab, Maintenance, POD, Running, eventually, pods, throughout};
use serde_json::Value;

use crate::support::{held, hold, start_busy, terminal};

/// A replica's log, until it exits.
fn follow_log(lab: &Lab, replica: &Value) -> Running {
    let name = replica["metadata"]["name"].as_str().unwrap();
    let flags = ["-n=lastcall-system", "logs", "--follow", name];
    Running::start(lab.kubectl_command().args(flags))
}

#[test]
fn an_eviction_that_is_on_its_way_to_a_replica_as_that_closes_is_still_held() {
    let lab = Lab::exclusive("gate-crossing");
    lab.chart(&["--set=controller.replicas=1"]);
    let old = lab.wait_controllers(1).remove(0);
    let mut log = follow_log(&lab, &old);
    let _user = start_busy(&lab, "ada", "held");
    lab.wait_reason(POD, "ada", BUSY, "Working");
    // The API server keeps this connection, and what it sends there next never arrives.
    held(lab.try_evict("ada"));
    // Acknowledgements do: with its last answer unacknowledged, the replica could send no more.
    let rule = "-A INPUT -p tcp --dport 10250 --tcp-flags PSH PSH -j DROP";
    lab.iptables_in(&old, rule);

    let deployment = "deployment/lastcall-controller";
    lab.kubectl(&["-n=lastcall-system", "rollout", "restart", deployment]);
    log.wait_text("stopping in");
    // It closes after 8 s, and the API server waits as long. This leaves a margin to both, and
    // the next replica time to look.
    throughout(Duration::from_secs(5), "the terminal serves", || {
        pods::is_ready(&lab.get(POD, "ada").unwrap())
    });
    held(lab.try_evict("ada"));
}

// Until it exits, it is the only way to the agents that are linked to it.
#[test]
fn a_leader_that_is_leaving_links_to_its_successor() {
    let lab = Lab::exclusive("gate-successor");
    // It has 8 s for that, which a swamped machine can miss.
    eventually("a link to the successor", || {
        lab.wait_controllers(2);
        let leader = lab.wait_leader();
        let mut log = follow_log(&lab, &leader);
        log.wait_text("leading as");
        let name = leader["metadata"]["name"].as_str().unwrap();
        lab.within("lastcall-system").delete(POD, name);
        log.exit_code();
        let output = log.output();
        let (_, leaving) = output.split_once("stopping in")?;
        leaving.contains("linked to the leader").then_some(())
    });
    lab.wait_controllers(2);
}

#[test]
fn with_every_replica_down_an_eviction_goes_through_and_check_says_so() {
    let lab = Lab::exclusive("gate-down");
    let (_, mut user) = start_busy(&lab, "ada", "held");
    held(lab.try_evict("ada"));

    lab.chart(&["--set=controller.replicas=0"]);
    lab.wait_controllers(0);
    lab.evict("ada");
    user.wait_text("This terminal is stopping");
    let flags = ["check", "--read-only", "-n", &lab.namespace];
    let check = || Running::start(lab.plugin().args(flags));
    check().wait_text("the API server does not reach the gate");

    // A replica that is ready answers at once.
    lab.chart(&[]);
    check().wait_text("the API server reaches the gate");
}

#[test]
fn draining_both_nodes_in_turn_with_our_replicas_cuts_no_job() {
    let lab = Maintenance::begin("gate-upgrade");
    let ours = || {
        let system = lab.within("lastcall-system");
        system.list(POD, "app.kubernetes.io/name=lastcall")
    };
    for (node, name) in [("node1", "ada"), ("node2", "bob")] {
        let mut pod = terminal(&lab, name, "held");
        pod["spec"]["nodeName"] = node.into();
        lab.start(&pod);
        lab.wait_reason(POD, name, BUSY, "Idle");
    }
    let mut users = ["ada", "bob"].map(|name| lab.open_job(name));

    for ((node, name), user) in [("node1", "ada"), ("node2", "bob")]
        .into_iter()
        .zip(&mut users)
    {
        let flags = [
            "drain",
            node,
            "--force",
            "--delete-emptydir-data",
            "--ignore-daemonsets",
        ];
        let mut drain = Running::start(lab.kubectl_command().args(flags));
        user.wait_text("is being drained");
        let until = hold(&lab, name).unwrap().until;
        eventually("our replicas to leave the node", || {
            let pods = ours();
            let is_away = |pod: &Value| pod["spec"]["nodeName"] != node && pods::is_ready(pod);
            (pods.len() == 4 && pods.iter().all(is_away)).then_some(())
        });
        // Two more attempts, which only replicas on the other node can answer.
        throughout(Duration::from_secs(11), "the hold stands", || {
            let pod = lab.get(POD, name).unwrap();
            !pods::is_stopping(&pod) && hold(&lab, name).unwrap().until == until
        });
        lab.end_job(name);
        assert_eq!(drain.exit_code(), Some(0));
        user.wait_text("job-finished");
        assert_eq!(user.output().matches("is being drained").count(), 1);
        lab.kubectl(&["uncordon", node]);
    }
    lab.within("default").wait_until_injecting();
}
