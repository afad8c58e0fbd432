//! The controller's address, as a pod gets it at its start.

use lastcall_api::names::LINK_ANNOTATION;
use lastcall_inject::{Config, LinkAddress};
use serde_json::{Value, json};

use crate::{config, injected, pod};

const ADDRESS: &str = r#"{"address":"10.96.0.9:9443","name":"controller","ca":"one\ntwo\n"}"#;

fn with_address(profile: &Value) -> Config {
    let mut config = config(profile);
    config.link_address = Some(LinkAddress::parse(ADDRESS).unwrap());
    config
}

/// The annotations of a pod that came with these.
fn annotations_after(annotations: Value) -> Value {
    let mut pod = pod(&json!({}));
    pod["metadata"]["annotations"] = annotations;
    injected(&with_address(&json!({})), &pod).0["metadata"]["annotations"].take()
}

#[test]
fn it_joins_the_pods_own_annotations_and_replaces_an_old_address() {
    let alone = json!({LINK_ANNOTATION: ADDRESS});
    for (before, after) in [
        (Value::Null, &alone),
        (json!({}), &alone),
        (json!({LINK_ANNOTATION: "old"}), &alone),
        (
            json!({"a": ""}),
            &json!({"a": "", LINK_ANNOTATION: ADDRESS}),
        ),
    ] {
        assert_eq!(annotations_after(before), *after);
    }
}

#[test]
fn a_pod_that_has_all_else_gets_only_the_address() {
    let (mut own, _) = injected(&config(&json!({})), &pod(&json!({})));
    let (after, _) = injected(&with_address(&json!({})), &own);
    own["metadata"]["annotations"] = json!({LINK_ANNOTATION: ADDRESS});
    assert_eq!(after, own);
}

#[test]
fn a_pod_that_can_make_no_link_gets_none() {
    let placed = json!({"placementOnly": true, "nodeSelector": {"pool": "a"}});
    for (profile, spec) in [
        (json!({}), json!({"shareProcessNamespace": true})),
        (placed, json!({})),
    ] {
        let (after, _) = injected(&with_address(&profile), &pod(&spec));
        assert_eq!(after["metadata"].get("annotations"), None, "{spec}");
    }
}

#[test]
fn it_never_takes_the_last_16_kib_that_annotations_may_hold() {
    let room = (240 << 10) - LINK_ANNOTATION.len() - ADDRESS.len() - "a".len();
    for (length, fits) in [(room - 100, true), (room + 1, false)] {
        let after = annotations_after(json!({"a": "x".repeat(length)}));
        assert_eq!(after.get(LINK_ANNOTATION).is_some(), fits, "{length}");
    }
}
