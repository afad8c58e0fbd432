//! Idle, stopped and expired terminals, and what a life costs.

use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use kube::core::WatchEvent;
use lastcall_api::terminal::{stop_patch, wake_patch};
use lastcall_tests::{
    BUSY, Lab, MANAGED_TERMINAL, POD, SERVING, condition, eventually, reason, throughout,
};
use serde_json::{Value, json};

use crate::support::{Terminals, assert_keeps_pod, failing, start_work, terminal, text};

/// Every version of the namespace's one terminal after `first`, up to `last`.
pub fn history(lab: &Lab, first: &Value, last: &Value) -> Vec<Value> {
    let version = |object: &Value| text(&object["metadata"]["resourceVersion"]).to_owned();
    let uri = format!(
        "{}?watch=1&timeoutSeconds=100&resourceVersion={}",
        MANAGED_TERMINAL.path(&lab.namespace),
        version(first)
    );
    lab.block_on(async |client| {
        let events = client
            .request_events::<Value>(http::Request::get(uri).body(vec![]).unwrap())
            .await
            .unwrap();
        let mut events = Box::pin(events);
        let mut versions = Vec::new();
        while versions.last().map(version) != Some(version(last)) {
            match events.next().await {
                Some(Ok(WatchEvent::Modified(object))) => versions.push(object),
                other => panic!("{other:?}"),
            }
        }
        versions
    })
}

pub fn assert_no_pod(lab: &Lab, name: &str, phase: &str) {
    eventually("the pod to go", || {
        lab.get(POD, name).is_none().then_some(())
    });
    throughout(Duration::from_secs(4), "the terminal stays down", || {
        lab.get(POD, name).is_none()
            && lab.get(MANAGED_TERMINAL, name).unwrap()["status"]["phase"] == phase
    });
}

#[test]
fn a_whole_life_costs_a_handful_of_status_writes_and_rest_costs_none() {
    let lab = Lab::shared("life");
    let created = lab.create(
        MANAGED_TERMINAL,
        &terminal("ada", &json!({"port": 8000, "apiKey": {"env": "KEY"}})),
    );
    let resting = lab.wait_for(MANAGED_TERMINAL, "ada", "running and idle", |ada| {
        ada["status"]["phase"] == "Running"
            && reason(ada, BUSY) == "Idle"
            && reason(ada, SERVING) == "Ready"
    });
    throughout(
        Duration::from_secs(17),
        "nothing is written across a sweep",
        || lab.get(MANAGED_TERMINAL, "ada").unwrap() == resting,
    );

    lab.patch(MANAGED_TERMINAL, "ada", &stop_patch());
    let stopped = lab.wait_phase("ada", "Stopped");

    let versions = history(&lab, &created, &stopped);
    let states: Vec<_> = versions
        .iter()
        .map(|ada| {
            format!(
                "{} {} {} {}",
                ada["status"]["phase"],
                ada["status"]["handling"]["state"],
                reason(ada, SERVING),
                reason(ada, BUSY)
            )
        })
        .collect();
    // All but the change of spec.
    println!("{} status writes: {states:#?}", states.len() - 1);
    assert!(states.len() - 1 <= 10, "{states:#?}");
    assert_eq!(
        (reason(&stopped, SERVING), reason(&stopped, BUSY)),
        ("PodGone", "PodGone")
    );
    assert_eq!(
        (
            &stopped["status"]["restarts"],
            text(&stopped["status"]["handling"]["state"])
        ),
        (&json!(0), "Done")
    );

    let key = lab.api_key(&stopped);
    lab.patch(MANAGED_TERMINAL, "ada", &wake_patch(Timestamp::now()));
    lab.wait_back(&stopped);
    assert_eq!(lab.exec("ada", &["sh", "-c", "echo $KEY"]).trim(), key);
}

#[test]
fn a_busy_terminal_outlives_its_timeout_and_an_idle_one_stays_down_until_newer_activity() {
    let lab = Lab::shared("idle");
    lab.create(MANAGED_TERMINAL, &terminal("ada", &json!({})));
    lab.wait_phase("ada", "Running");
    let job = [
        "exec",
        "--quiet",
        "ada",
        "--",
        "sh",
        "-c",
        "exec >/dev/null 2>&1; mkfifo /tmp/done; dd if=/tmp/done",
    ];
    let mut job = lab.kubectl_command().args(job).spawn().unwrap();
    lab.wait_reason(MANAGED_TERMINAL, "ada", BUSY, "Working");

    let timed = lab.edit("ada", &json!({"idleTimeout": "1s"}));
    lab.wait_for(MANAGED_TERMINAL, "ada", "its timeout seen", |ada| {
        ada["status"]["observedGeneration"] == timed["metadata"]["generation"]
    });
    throughout(Duration::from_secs(5), "it runs", || {
        lab.get(MANAGED_TERMINAL, "ada").unwrap()["status"]["phase"] == "Running"
    });

    lab.exec("ada", &["sh", "-c", "echo >/tmp/done"]);
    assert!(job.wait().unwrap().success());
    let idle = lab.wait_phase("ada", "Idle");
    let marked = history(&lab, &timed, &idle)
        .into_iter()
        .find(|ada| ada["status"]["phase"] == "Idle")
        .unwrap();
    assert_eq!(
        condition(&marked, SERVING)["status"],
        "True",
        "it was marked while its pod still served"
    );

    let older = json!({"metadata": {"annotations": {"lastcall.dev/activity": "2001-01-01T00:00:00+02:00"}}, "spec": {"idleTimeout": "1h"}});
    lab.patch(MANAGED_TERMINAL, "ada", &older);
    assert_no_pod(&lab, "ada", "Idle");

    lab.patch(
        MANAGED_TERMINAL,
        "ada",
        &json!({"metadata": {"annotations": {"lastcall.dev/activity": Timestamp::now()}}}),
    );
    assert_eq!(lab.wait_back(&idle)["status"]["restarts"], 0);
}

#[test]
fn work_that_begins_while_a_cull_is_held_up_calls_the_cull_off() {
    let lab = Lab::shared("held-up");
    lab.create(MANAGED_TERMINAL, &terminal("ada", &json!({})));
    let running = lab.wait_phase("ada", "Running");
    // To the controller, this is as good as an API server that goes down between two requests.
    lab.add_pod_policy("DELETE", "false");
    let dry_run = format!("{}?dryRun=All", lab.path(POD, "ada"));
    let may_delete = || lab.request("DELETE", &dry_run, None);
    eventually("the policy", || may_delete().err());
    lab.edit("ada", &json!({"idleTimeout": "1s"}));
    lab.wait_event("ada", "StepFailed");

    start_work(&lab, "ada");
    lab.wait_phase("ada", "Running");
    lab.remove_pod_policy();
    eventually("the policy to go", || may_delete().ok());
    let at_rest = lab.wait_for(MANAGED_TERMINAL, "ada", "no step under way", |ada| {
        ada["status"]["handling"]["state"] == "Done"
    });
    assert_eq!(at_rest["status"]["lastExit"], Value::Null);
    assert_keeps_pod(&lab, &running);

    lab.exec("ada", &["sh", "-c", "echo >/tmp/done"]);
    assert_no_pod(&lab, "ada", "Idle");
}

#[test]
fn a_stale_cache_cannot_undo_a_cull() {
    let lab = Lab::shared("stale");
    // The controller's cache never learns that this one is idle, and then sees its pod go.
    lab.create(
        MANAGED_TERMINAL,
        &failing(
            terminal("ada", &json!({"idleTimeout": "2s"})),
            "stale-cache",
        ),
    );
    lab.wait_phase("ada", "Idle");
    assert_no_pod(&lab, "ada", "Idle");
    assert_eq!(
        lab.events("ada")
            .iter()
            .filter(|event| event["reason"] == "Scheduled")
            .count(),
        1
    );
}

#[test]
fn a_terminal_at_the_end_of_its_lifetime_cannot_be_woken() {
    let lab = Lab::shared("expired");
    lab.create(MANAGED_TERMINAL, &terminal("ada", &json!({})));
    lab.wait_phase("ada", "Running");
    lab.edit("ada", &json!({"maxLifetime": "1s"}));
    lab.wait_phase("ada", "Expired");
    lab.patch(MANAGED_TERMINAL, "ada", &wake_patch(Timestamp::now()));
    assert_no_pod(&lab, "ada", "Expired");
}
