//! The file with the controller's address.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use lastcall_api::names::LINK_ANNOTATION;
use serde_json::Value;

use crate::client::review;
use crate::webhook::{Files, LOOPBACK, MOUNTED, Webhook, eventually};

fn address(host: &str) -> String {
    format!(r#"{{"address":"{host}:9443","name":"controller","ca":""}}"#)
}

/// The address that a pod gets now. It is injected either way.
fn given(webhook: &Webhook) -> Option<String> {
    let response = webhook.client().post(review().to_string()).allowed();
    let patch = BASE64_STANDARD.decode(response["patch"].as_str().unwrap());
    let patch: Vec<Value> = serde_json::from_slice(&patch.unwrap()).unwrap();
    (patch.iter()).find_map(|it| Some(it["value"][LINK_ANNOTATION].as_str()?.into()))
}

#[test]
fn pods_get_what_the_file_says_from_the_first_review_on() {
    let files = Files::new();
    let file = files.folder.path().join("address");
    fs::write(&file, address("10.96.0.9")).unwrap();
    let webhook = files.spawn(&[LOOPBACK, MOUNTED[0], MOUNTED[1], "--link-address=address"]);
    assert_eq!(given(&webhook), Some(address("10.96.0.9")));
    let wait = |wanted: Option<String>| {
        eventually("the change", || (given(&webhook) == wanted).then_some(()));
    };

    fs::write(&file, address("controller.example")).unwrap();
    webhook.logged("cannot use the controller's address in address: invalid socket address");
    wait(None);

    fs::write(&file, address("[fd00::9]")).unwrap();
    wait(Some(address("[fd00::9]")));

    fs::remove_file(&file).unwrap();
    wait(None);
}
