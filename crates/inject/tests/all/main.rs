//! The crate's promises, tested through its public interface with no cluster.
#![cfg(test)]

mod companions;
mod configuration;
mod convergence;
mod entry;
#[path = "../../../../tests/pods/generate.rs"]
mod generate;
mod golden;
mod hooks;
mod link;
mod placement;
mod properties;
mod schema;
mod selection;
mod sidecar;

use lastcall_inject::{Config, Decision, Skip, Warning, inject};
use lastcall_protocol::Plan;
use serde_json::{Value, json};

/// A configuration whose default profile is `profile`.
fn config(profile: &Value) -> Config {
    parse(&json!({"agent": {"image": "agent:1"}, "profiles": {"default": profile}}))
}

fn parse(config: &Value) -> Config {
    Config::parse(config.to_string().as_bytes()).unwrap()
}

/// A labelled pod with one container, and these further keys in its spec.
fn pod(spec: &Value) -> Value {
    let mut pod = json!({"metadata": {"labels": {"lastcall.dev/inject": "true"}}, "spec": {"containers": [{"name": "terminal"}]}});
    json_patch::merge(&mut pod["spec"], spec);
    pod
}

/// A labelled pod whose one container has these further keys.
fn pod_with(mut container: Value) -> Value {
    container["name"] = "terminal".into();
    pod(&json!({"containers": [container]}))
}

fn decide(config: &Config, pod: &Value) -> Decision {
    inject(config, &pod.to_string()).unwrap()
}

/// The pod after one pass, and the warnings. It also asserts that a second pass changes nothing.
#[track_caller]
fn injected(config: &Config, pod: &Value) -> (Value, Vec<Warning>) {
    let injection = match decide(config, pod) {
        Decision::Inject(injection) => injection,
        Decision::Skip(skip) => panic!("skipped: {skip}"),
    };
    let mut after = pod.clone();
    json_patch::patch(
        &mut after,
        &serde_json::from_str::<json_patch::Patch>(&injection.patch).unwrap(),
    )
    .unwrap();
    let again = decide(config, &after);
    assert!(
        matches!(
            again,
            Decision::Skip(Skip::AlreadyInjected | Skip::PlacementRefused { .. })
        ),
        "a second pass gave {again:?}"
    );
    (after, injection.warnings)
}

#[track_caller]
fn skipped(config: &Config, pod: &Value) -> Skip {
    match decide(config, pod) {
        Decision::Skip(skip) => skip,
        Decision::Inject(injection) => panic!("injected: {}", injection.patch),
    }
}

#[track_caller]
fn sidecar(pod: &Value) -> &Value {
    pod["spec"]["initContainers"]
        .as_array()
        .unwrap()
        .iter()
        .find(|container| container["name"] == "lastcall")
        .unwrap()
}

/// The plan in our handler for `event` on the first container, and the words after it.
#[track_caller]
fn hook(pod: &Value, event: &str) -> (Plan, Vec<String>) {
    let command = &pod["spec"]["containers"][0]["lifecycle"][event]["exec"]["command"];
    let command: Vec<String> = serde_json::from_value(command.clone()).unwrap();
    assert_eq!(
        command[..2],
        ["/.lastcall/lastcall-hook", &event.to_lowercase()]
    );
    (
        serde_json::from_str(&command[2]).unwrap(),
        command[3..].to_vec(),
    )
}

fn grace(pod: &Value) -> &Value {
    &pod["spec"]["terminationGracePeriodSeconds"]
}
