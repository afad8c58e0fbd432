//! The agent's reports and its rights, on the lab.
#![cfg(test)]

use std::thread;
use std::time::Duration;

use lastcall_tests::{
    Api, BUSY, EVENT, Lab, POD, SERVING, TERMINAL, condition, pods, reason, throughout,
};
use serde_json::{Value, json};

/// A pod that is ready unless `/tmp/unwell` exists.
fn fickle() -> Value {
    let mut pod = pods::busybox("");
    pod["spec"]["containers"][0]["readinessProbe"] = json!({
        "exec": {"command": ["test", "!", "-e", "/tmp/unwell"]},
        "periodSeconds": 1, "timeoutSeconds": 30, "failureThreshold": 1,
    });
    pod
}

/// The reasons of the Events that the agent wrote on a Terminal, oldest first.
fn said_by_agent(api: &Api, terminal: &str) -> Vec<String> {
    let events = api
        .events(terminal)
        .into_iter()
        .filter(|event| event["reportingComponent"] == "lastcall-agent");
    events
        .map(|event| event["reason"].as_str().unwrap().to_owned())
        .collect()
}

/// Starts a Terminal's pod under the account that the chart lists, and waits for its first report.
fn start_listed(api: &Api, name: &str) -> Value {
    let mut pod = api.terminal(name, pods::busybox(""));
    pod["spec"]["serviceAccountName"] = "terminal".into();
    let pod = api.start(&pod);
    api.wait_reason(TERMINAL, name, SERVING, "Ready");
    pod
}

/// Stops the controller, so that whatever is written is the agent's work.
fn without_controller(topic: &str) -> Lab {
    let lab = Lab::exclusive(topic);
    lab.chart(&["--set=controller.replicas=0"]);
    lab.wait_controllers(0);
    lab
}

#[test]
fn the_agent_alone_follows_readiness_deletion_and_eviction() {
    let lab = without_controller("agent-alone");
    for name in ["deleted", "evicted"] {
        lab.create(POD, &lab.with_rights(lab.terminal(name, fickle())));
    }
    lab.wait_reason(TERMINAL, "deleted", BUSY, "Idle");
    let ready = lab.wait_reason(TERMINAL, "deleted", SERVING, "Ready");
    assert_eq!(condition(&ready, SERVING)["status"], "True");

    // "Starting" and "NotReady" are told apart by times that have whole seconds.
    lab.exec("deleted-pod", &["sh", "-c", "sleep 1; touch /tmp/unwell"]);
    let down = lab.wait_reason(TERMINAL, "deleted", SERVING, "NotReady");
    assert_eq!(condition(&down, SERVING)["status"], "False");
    assert_eq!(
        lab.get(POD, "deleted-pod").unwrap()["status"]["phase"],
        "Running"
    );
    lab.exec("deleted-pod", &["rm", "/tmp/unwell"]);
    let up = lab.wait_reason(TERMINAL, "deleted", SERVING, "Ready");

    // Neither a change to the pod that leaves the verdict alone, nor another writer, makes it write.
    lab.patch(
        POD,
        "deleted-pod",
        &json!({"metadata": {"labels": {"colour": "red"}}}),
    );
    let mut reworded = condition(&up, SERVING).clone();
    reworded["reason"] = "SomeoneElseSaysSo".into();
    let theirs = lab.patch(
        TERMINAL,
        "deleted/status",
        &json!({"status": {"conditions": [reworded]}}),
    );
    throughout(Duration::from_secs(3), "the agent is silent", || {
        lab.get(TERMINAL, "deleted").as_ref() == Some(&theirs)
    });

    // A running command keeps the pod there, and Ready in Kubernetes' eyes.
    lab.exec(
        "deleted-pod",
        &["sh", "-c", "setsid sleep 600 </dev/null >/dev/null 2>&1 &"],
    );
    lab.delete(POD, "deleted-pod");
    let going = lab.wait_reason(TERMINAL, "deleted", SERVING, "Terminating");
    assert_eq!(condition(&going, SERVING)["status"], "False");
    assert_eq!(
        condition(&lab.get(POD, "deleted-pod").unwrap(), "Ready")["status"],
        "True"
    );
    lab.wait_event("deleted", "Terminating");
    let mut said = said_by_agent(&lab, "deleted");
    said.retain(|reason| !["Starting", "Idle", "Working", "Waiting"].contains(&reason.as_str()));
    assert_eq!(said, ["Ready", "NotReady", "Ready", "Terminating"]);

    lab.wait_reason(TERMINAL, "evicted", SERVING, "Ready");
    lab.evict("evicted-pod");
    let evicted = lab.wait_reason(TERMINAL, "evicted", SERVING, "Terminating");
    assert!(
        condition(&evicted, SERVING)["message"]
            .as_str()
            .unwrap()
            .contains("evicted"),
        "{evicted}"
    );
}

#[test]
fn other_writers_conditions_and_fields_survive_a_race() {
    let lab = Lab::shared("agent-race");
    let pod = lab.with_rights(lab.terminal("ada", fickle()));
    lab.patch(
        TERMINAL,
        "ada/status",
        &json!({"status": {"phase": "Running", "conditions": []}}),
    );
    lab.start(&pod);

    let added = thread::scope(|scope| {
        let flipping = scope.spawn(|| {
            for _ in 0..3 {
                lab.wait_reason(TERMINAL, "ada", SERVING, "Ready");
                lab.exec("ada-pod", &["sh", "-c", "sleep 1; touch /tmp/unwell"]);
                lab.wait_reason(TERMINAL, "ada", SERVING, "NotReady");
                lab.exec("ada-pod", &["rm", "/tmp/unwell"]);
            }
        });
        // Each append is atomic, so an entry can only go missing under a stale write of ours.
        let mut added = 0;
        while !flipping.is_finished() && added < 400 {
            let entry = json!({"type": format!("Theirs{added}"), "status": "True"});
            lab.patch(
                TERMINAL,
                "ada/status",
                &json!([{"op": "add", "path": "/status/conditions/-", "value": entry}]),
            );
            added += 1;
            thread::sleep(Duration::from_millis(40));
        }
        added
    });

    lab.wait_reason(TERMINAL, "ada", BUSY, "Idle");
    let terminal = lab.wait_reason(TERMINAL, "ada", SERVING, "Ready");
    assert_eq!(terminal["status"]["phase"], "Running");
    assert_eq!(
        terminal["status"]["conditions"].as_array().unwrap().len(),
        added + 2
    );
    assert!(said_by_agent(&lab, "ada").contains(&"NotReady".to_owned()));
}

#[test]
fn a_deleted_pod_that_never_restarts_is_not_taken_for_completed() {
    let lab = Lab::shared("agent-never");
    let mut pod = pods::busybox("");
    pod["spec"]["restartPolicy"] = "Never".into();
    // Its exit must be a whole second older than the kubelet's last delete.
    let mut slow = pod["spec"]["containers"][0].clone();
    slow["name"] = "slow".into();
    slow["command"] = json!(["sh", "-c", "trap 'sleep 3; exit' TERM; sleep inf & wait"]);
    pod["spec"]["containers"].as_array_mut().unwrap().push(slow);
    let pod = lab.start(&lab.with_rights(lab.terminal("ada", pod)));

    lab.delete(POD, "ada-pod");
    lab.wait_gone(POD, &pod);

    let terminal = lab.wait_reason(TERMINAL, "ada", SERVING, "PodGone");
    assert_eq!(
        condition(&terminal, SERVING)["message"],
        "Pod ada-pod was deleted."
    );
}

#[test]
fn an_agent_with_no_rights_says_so_once_and_leaves_its_pod_ready() {
    let lab = Lab::shared("agent-no-rights");
    lab.start(&lab.terminal("ada", pods::busybox("")));
    lab.wait_log("ada-pod", "lastcall", "may not watch");

    // Long enough for several more refusals.
    throughout(Duration::from_secs(4), "the pod is ready", || {
        pods::is_ready(&lab.get(POD, "ada-pod").unwrap())
    });

    assert_eq!(
        lab.get(POD, "ada-pod").unwrap()["status"]["initContainerStatuses"][0]["restartCount"],
        0
    );
    let log = lab.logs("ada-pod", "lastcall");
    assert_eq!(log.matches("may not watch").count(), 1, "{log}");
    assert_eq!(said_by_agent(&lab, "ada"), [""; 0]);
}

#[test]
fn an_agents_token_writes_our_conditions_on_its_own_terminal_and_nothing_else() {
    let lab = Lab::shared("agent-token");
    let api = lab.within("terminals");
    let (own, other) = (
        format!("{}-own", lab.namespace),
        format!("{}-other", lab.namespace),
    );
    let pod = start_listed(&api, &own);
    start_listed(&api, &other);
    let agent = api.with_token(&api.pod_token(&pod, None));
    let append = |kind: &str| json!([{"op": "add", "path": "/status/conditions/-", "value": {"type": kind, "status": "True"}}]);
    let refusal = |name: &str, patch: &Value| {
        let refusal = agent.try_patch(TERMINAL, name, patch).unwrap_err();
        assert_eq!(refusal.code, 403, "{refusal:?}");
        refusal.message
    };
    let (own_status, other_status) = (format!("{own}/status"), format!("{other}/status"));

    agent.patch(TERMINAL, &own_status, &append("lastcall.dev/Busy"));

    assert!(refusal(&other_status, &append("lastcall.dev/Busy")).contains("its own pod"));
    assert!(refusal(&own_status, &append("Ready")).contains("no condition but"));
    assert!(
        refusal(
            &own_status,
            &json!({"status": {"serviceUrl": "http://elsewhere"}})
        )
        .contains("nothing in a status")
    );
    api.patch(
        TERMINAL,
        &own_status,
        &json!({"status": {"podName": "kept"}}),
    );
    assert!(
        refusal(&own_status, &json!({"status": {"podName": null}})).contains("nothing in a status")
    );
    assert!(refusal(&own, &json!({"spec": {"userId": "root"}})).contains("cannot patch"));
    let forged = json!({
        "metadata": {"generateName": "forged-"}, "involvedObject": {"namespace": "terminals"},
        "source": {"component": "kubelet"},
    });
    assert!(
        agent
            .try_create(EVENT, &forged)
            .unwrap_err()
            .message
            .contains("its own pod's name")
    );
    assert_eq!(
        reason(&api.get(TERMINAL, &other).unwrap(), SERVING),
        "Ready"
    );

    api.delete(TERMINAL, &own);
    api.delete(TERMINAL, &other);
}

#[test]
fn a_terminal_that_took_the_name_of_the_pods_owner_is_left_alone() {
    let lab = Lab::shared("agent-uid");
    // With a watcher the agent always writes `Busy`, even if the controller was first with `Serving`.
    let pod = pods::with_profile(pods::busybox(""), "watched");
    let mut pod = lab.with_rights(lab.terminal("ada", pod));
    // The finalizer and the command keep the old pod and its agent alive.
    pod["metadata"]["finalizers"] = json!(["lab.invalid/hold"]);
    lab.start(&pod);
    let is_written_by_agent = |terminal: &Value| {
        let managers = terminal["metadata"]["managedFields"].to_string();
        managers.contains("lastcall-agent")
    };
    lab.wait_for(TERMINAL, "ada", "written by the agent", is_written_by_agent);
    lab.exec(
        "ada-pod",
        &["sh", "-c", "setsid sleep 600 </dev/null >/dev/null 2>&1 &"],
    );

    lab.delete(TERMINAL, "ada");
    lab.terminal("ada", pods::busybox(""));
    lab.wait_for(POD, "ada-pod", "deleted with its owner", pods::is_stopping);
    lab.wait_log("ada-pod", "terminal", "Waiting up to");
    // The agent has news while the namesake exists: the end of the wait.
    lab.delete_pod_within("ada-pod", 4);
    lab.wait_event("ada", "DeadlineReached");
    lab.wait_for(POD, "ada-pod", "stopped", |pod| {
        pod["status"]["phase"] != "Running"
    });

    let namesake = lab.get(TERMINAL, "ada").unwrap();
    lab.patch(POD, "ada-pod", &json!({"metadata": {"finalizers": null}}));
    assert!(!is_written_by_agent(&namesake), "{namesake}");
}
