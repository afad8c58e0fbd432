//! A node that is not ready may still run its pods' work.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use lastcall_tests::{
    Lab, MANAGED_TERMINAL, NODE, POD, condition, eventually, pods, processes, processes_in,
    throughout,
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Terminals, assert_keeps_pod, start_work, terminal};

/// Half as long again as the controller waits before it forces a pod off a silent node.
const PAST_THE_FORCE_DELAY: Duration = Duration::from_secs(45);
/// How the command of [`start_work`] shows once it runs.
const WORK: &str = "dd if";

/// A node with no configuration for its pod network, until this is dropped. Its kubelet reports
/// `Ready=False`, and leaves running pods alone.
struct NetworkUnconfigured<'a> {
    lab: &'a Lab,
    node: &'a str,
    file: PathBuf,
    content: Vec<u8>,
}

impl<'a> NetworkUnconfigured<'a> {
    fn new(lab: &'a Lab, node: &'a str) -> Self {
        let file = lab.dir.join(node).join("cni/10-lab.conflist");
        let content = fs::read(&file).unwrap();
        fs::remove_file(&file).unwrap();
        Self {
            lab,
            node,
            file,
            content,
        }
    }
}

impl Drop for NetworkUnconfigured<'_> {
    fn drop(&mut self) {
        fs::write(&self.file, &self.content).unwrap();
        wait_recovered(self.lab, self.node);
    }
}

/// A node whose kubelet is frozen, until this is dropped. It turns `Ready=Unknown` while its pods
/// run on, as a node does that is slow to report after an outage of the API server.
struct KubeletFrozen<'a> {
    lab: &'a Lab,
    node: &'a str,
    kubelet: Pid,
}

impl<'a> KubeletFrozen<'a> {
    fn new(lab: &'a Lab, node: &'a str) -> Self {
        let config = lab.dir.join(node).join("kubelet.yaml");
        let [kubelet] = processes(config.to_str().unwrap(), "comm", "kubelet")[..] else {
            panic!("{node} should have one kubelet");
        };
        let kubelet = Pid::from_raw(kubelet.try_into().unwrap()).unwrap();
        kill_process(kubelet, Signal::STOP).unwrap();
        Self { lab, node, kubelet }
    }
}

impl Drop for KubeletFrozen<'_> {
    fn drop(&mut self) {
        kill_process(self.kubelet, Signal::CONT).unwrap();
        wait_recovered(self.lab, self.node);
    }
}

fn wait_recovered(lab: &Lab, node: &str) {
    lab.wait_for(NODE, node, "ready", |node| {
        condition(node, "Ready")["status"] == "True" && node["spec"]["taints"].is_null()
    });
    let system = lab.within("lastcall-system");
    eventually("Lastcall's own pods", || {
        (system.list(POD, "").iter().all(pods::is_ready)).then_some(())
    });
}

/// Starts work in the terminal `ada`. Then `upset` makes its node's `Ready` say `status`, until
/// what it returns is dropped.
fn assert_work_outlives<T>(lab: &Lab, node: &str, status: &str, upset: impl FnOnce(&Value) -> T) {
    let placed = json!({"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": node}}}});
    lab.create(MANAGED_TERMINAL, &terminal("ada", &placed));
    let ada = lab.wait_phase("ada", "Running");
    start_work(lab, "ada");
    let pod = lab.get(POD, "ada").unwrap();
    let work = processes_in(&pod, WORK);
    assert_eq!(work.len(), 1);

    let trouble = upset(&pod);

    let unready = |node: &Value| condition(node, "Ready")["status"] == status;
    lab.wait_for(NODE, node, "unready", unready);
    throughout(PAST_THE_FORCE_DELAY, "the work runs", || {
        assert_keeps_pod(lab, &ada);
        processes_in(&pod, WORK) == work
    });
    assert!(unready(&lab.get(NODE, node).unwrap()));

    drop(trouble);
    let after = lab.wait_phase("ada", "Running");
    assert_keeps_pod(lab, &ada);
    assert_eq!(processes_in(&pod, WORK), work);
    assert_eq!(after["status"]["restarts"], 0);
}

#[test]
fn work_on_an_unready_node_whose_kubelet_answers_is_never_forced_away() {
    let lab = Lab::exclusive("unready-node");
    // Not the leader's node: a change of leader could hide a forced delete behind its own delay.
    let node = &format!("node{}", lab.node_without_leader());
    assert_work_outlives(&lab, node, "False", |_| {
        NetworkUnconfigured::new(&lab, node)
    });
}

#[test]
fn work_on_a_silent_node_is_not_forced_away_when_only_its_link_is_cut() {
    let lab = Lab::exclusive("silent-node");
    let node = &format!("node{}", lab.node_without_leader());
    assert_work_outlives(&lab, node, "Unknown", |pod| {
        lab.iptables_in(pod, "-A OUTPUT -p tcp --dport 9443 -j DROP");
        let frozen = KubeletFrozen::new(&lab, node);
        lab.wait_reason(POD, "ada", "lastcall.dev/Linked", "NodeLost");
        frozen
    });
}
