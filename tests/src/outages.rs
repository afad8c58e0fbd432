//! Breaks the lab's network, and tells what is broken.

use serde_json::{Value, json};

use crate::{Lab, NODE, condition, eventually, processes_in, stdout};

/// A node off the network, until this is dropped.
pub struct Unplugged<'a> {
    lab: &'a Lab,
    number: &'a str,
}

impl Lab {
    /// Takes the node with this number off the network.
    pub fn unplug<'a>(&'a self, number: &'a str) -> Unplugged<'a> {
        self.script("lab", &["cut", number]);
        Unplugged { lab: self, number }
    }

    /// Runs `iptables` on the network of `pod` alone, so the rule goes with the pod.
    #[track_caller]
    pub fn iptables_in(&self, pod: &Value, arguments: &str) {
        eventually("the pod's process", || main_process(pod));
        assert!(self.try_iptables_in(pod, arguments), "iptables {arguments}");
    }

    /// The same for a pod that may have gone. Returns whether it worked.
    pub fn try_iptables_in(&self, pod: &Value, arguments: &str) -> bool {
        let Some(process) = main_process(pod) else {
            return false;
        };
        let mut nsenter = self.command("nsenter");
        nsenter.args([&format!("--net=/proc/{process}/ns/net"), "iptables", "-w"]);
        let status = nsenter.args(arguments.split(' ')).status();
        status.expect("run iptables").success()
    }

    /// Whether kube-proxy's rules on `node` lead from a Service to any of `pods`.
    pub fn routes_to(&self, node: &str, pods: &[Value]) -> bool {
        let mut nsenter = self.command("nsenter");
        nsenter.arg(format!("--net=/run/netns/{}-{node}", self.name));
        let output = nsenter.args(["iptables-save", "-t", "nat"]).output();
        let rules = stdout(&output.expect("run iptables-save"));
        let mut addresses = pods.iter().filter_map(|it| it["status"]["podIP"].as_str());
        addresses.any(|address| rules.contains(&format!("--to-destination {address}:")))
    }

    /// The number of the node that the leader is not on.
    pub fn node_without_leader(&self) -> &'static str {
        if self.wait_leader()["spec"]["nodeName"] == "node1" {
            "2"
        } else {
            "1"
        }
    }
}

/// Of a terminal, or of a replica of the controller.
fn main_process(pod: &Value) -> Option<u32> {
    let commands = ["trap exit TERM", "lastcall-controller"];
    commands.iter().flat_map(|it| processes_in(pod, it)).min()
}

impl Drop for Unplugged<'_> {
    fn drop(&mut self) {
        let Self { lab, number } = *self;
        let node = format!("node{number}");
        lab.script("lab", &["mend", number]);
        lab.wait_for(NODE, &node, "ready", |node| {
            condition(node, "Ready")["status"] == "True"
        });
        lab.patch(NODE, &node, &json!({"spec": {"taints": null}}));
        lab.kubectl(&[
            "-n=lastcall-system",
            "rollout",
            "status",
            "deployment",
            "--timeout=180s",
        ]);
    }
}
