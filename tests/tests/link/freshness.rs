//! `Busy` is fresh or it is `Unknown`, and nothing is culled on an old word.

use std::time::Duration;

use lastcall_tests::{
    BUSY, Lab, MANAGED_TERMINAL, NODE, POD, SERVING, TERMINAL, condition, pods, processes_in,
    stdout, throughout,
};
use serde_json::{Value, json};

use crate::support::{assert_heard, text, wait_hold};

/// Starts an idle ManagedTerminal, and returns its pod. The test has this long to cut it off.
fn soon_culled(lab: &Lab, name: &str, idle_timeout: &str) -> Value {
    let template = json!({"spec": {"containers": pods::busybox(name)["spec"]["containers"]}});
    let terminal = json!({
        "apiVersion": MANAGED_TERMINAL.api_version, "kind": "ManagedTerminal",
        "metadata": {"name": name}, "spec": {"template": template, "idleTimeout": idle_timeout},
    });
    lab.create(MANAGED_TERMINAL, &terminal);
    lab.wait_reason(MANAGED_TERMINAL, name, BUSY, "Idle");
    lab.wait_ready(name)
}

fn is_kept(lab: &Lab, pod: &Value) -> bool {
    let now = lab.get(POD, text(&pod["metadata"]["name"]));
    now.is_some_and(|now| {
        now["metadata"]["uid"] == pod["metadata"]["uid"] && !pods::is_stopping(&now)
    })
}

#[test]
fn a_terminal_that_is_cut_off_is_not_culled_and_turns_unknown_until_it_is_heard() {
    let lab = Lab::shared("fresh-cut");
    let pod = soon_culled(&lab, "ada", "30s");
    lab.iptables_in(&pod, "-A OUTPUT -j DROP");
    lab.start_work("ada");

    // A silence takes longer than the timeout.
    let silent = lab.wait_reason(MANAGED_TERMINAL, "ada", BUSY, "AgentSilent");
    assert_eq!(condition(&silent, BUSY)["status"], "Unknown");
    assert!(is_kept(&lab, &pod));

    lab.iptables_in(&pod, "-F");
    lab.wait_reason(MANAGED_TERMINAL, "ada", BUSY, "Working");
    assert!(is_kept(&lab, &pod));
    lab.patch(
        MANAGED_TERMINAL,
        "ada",
        &json!({"spec": {"idleTimeout": "1s"}}),
    );
    lab.end_work("ada");
    lab.wait_gone(POD, &pod);
}

#[test]
fn an_agent_that_has_rights_and_no_link_stays_fresh_and_is_culled_when_idle() {
    let lab = Lab::shared("fresh-rights");
    let pod = soon_culled(&lab, "ada", "1h");
    lab.iptables_in(&pod, "-A OUTPUT -p tcp --dport 9443 -j DROP");
    lab.wait_reason(POD, "ada", "lastcall.dev/Linked", "ControllerUnreachable");
    throughout(Duration::from_secs(25), "Busy is known", || {
        condition(&lab.get(MANAGED_TERMINAL, "ada").unwrap(), BUSY)["status"] == "False"
    });
    lab.patch(
        MANAGED_TERMINAL,
        "ada",
        &json!({"spec": {"idleTimeout": "1s"}}),
    );
    lab.wait_gone(POD, &pod);
}

#[test]
fn a_status_that_disagrees_with_the_agent_is_repaired() {
    let lab = Lab::shared("fresh-repair");
    lab.start(&lab.terminal("ada", pods::busybox("")));
    assert_heard(&lab, "ada-pod", (TERMINAL, "ada"));
    let mut untrue = lab.get(TERMINAL, "ada").unwrap()["status"]["conditions"].take();
    for entry in untrue.as_array_mut().unwrap() {
        if entry["type"] == BUSY {
            json_patch::merge(entry, &json!({"status": "False", "reason": "Idle"}));
        }
    }
    lab.patch(
        TERMINAL,
        "ada/status",
        &json!({"status": {"conditions": untrue}}),
    );
    lab.wait_reason(TERMINAL, "ada", BUSY, "Working");
}

#[test]
fn busy_and_the_hold_come_back_with_a_node_that_was_briefly_lost() {
    let lab = Lab::exclusive("fresh-node");
    let number = lab.node_without_leader();
    let placed = |mut pod: Value| {
        pod["spec"]["nodeName"] = format!("node{number}").into();
        pod
    };
    lab.create(POD, &placed(pods::busybox("bare")));
    lab.create(
        POD,
        &placed(lab.with_rights(lab.terminal("ada", pods::busybox("")))),
    );
    let both = [("bare", (POD, "bare")), ("ada-pod", (TERMINAL, "ada"))];
    for (pod, status) in both {
        assert_heard(&lab, pod, status);
        wait_hold(&lab, pod, true);
    }

    let unplugged = lab.unplug(number);
    for (pod, (kind, name)) in both {
        let lost = lab.wait_reason(kind, name, BUSY, "NodeLost");
        let serving = condition(&lost, SERVING);
        assert_eq!(serving["reason"], "NodeLost");
        assert!(text(&serving["message"]).contains(&format!("node{number}")));
        wait_hold(&lab, pod, false);
    }
    drop(unplugged);

    for (pod, (kind, name)) in both {
        lab.wait_reason(kind, name, SERVING, "Ready");
        lab.wait_reason(kind, name, BUSY, "Working");
        wait_hold(&lab, pod, true);
    }
}

/// The API server refuses everyone but the control plane itself, until this is dropped.
struct Refusing<'a>(&'a Lab);

impl<'a> Refusing<'a> {
    fn new(lab: &'a Lab) -> Self {
        let refusing = Self(lab);
        refusing.rule("--insert");
        refusing
    }

    fn rule(&self, action: &str) {
        let rule = "INPUT -i br0 -p tcp --dport 6443 -j REJECT --reject-with tcp-reset";
        let mut iptables = self.0.command("iptables");
        stdout(
            &iptables
                .args(["-w", action])
                .args(rule.split(' '))
                .output()
                .unwrap(),
        );
    }
}

impl Drop for Refusing<'_> {
    fn drop(&mut self) {
        self.rule("--delete");
        for node in ["node1", "node2"] {
            self.0.wait_for(NODE, node, "ready and untainted", |node| {
                condition(node, "Ready")["status"] == "True" && node["spec"]["taints"].is_null()
            });
        }
        self.0.wait_controllers(2);
        self.0.wait_until_injecting();
    }
}

#[test]
fn work_that_begins_while_the_api_server_refuses_everyone_is_not_culled() {
    let lab = Lab::exclusive("fresh-api");
    let pod = soon_culled(&lab, "ada", "20s");
    let watcher = processes_in(&pod, "lastcall-hook")[0];

    let refusing = Refusing::new(&lab);
    // The kubelet cannot authorise an `exec` now.
    let work = "setsid sleep 600 </dev/null >/dev/null 2>&1 &";
    let mut nsenter = lab.command("nsenter");
    nsenter.args([
        "--all",
        &format!("--target={watcher}"),
        "/bin/sh",
        "-c",
        work,
    ]);
    stdout(&nsenter.output().unwrap());
    for node in ["node1", "node2"] {
        lab.wait_for(NODE, node, "unready", |node| {
            condition(node, "Ready")["status"] == "Unknown"
        });
    }
    throughout(Duration::from_secs(5), "the pod is kept", || {
        is_kept(&lab, &pod)
    });
    drop(refusing);

    lab.wait_reason(MANAGED_TERMINAL, "ada", BUSY, "Working");
    wait_hold(&lab, "ada", true);
    assert!(is_kept(&lab, &pod));
}
