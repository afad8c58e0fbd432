//! What each kind of body gets.

use base64::prelude::{BASE64_STANDARD, Engine};
use lastcall_inject::{Config, Decision};
use serde_json::{Value, json};

use crate::client::{SECRET, review};
use crate::webhook::Webhook;

/// The usual review, with the member at `pointer` set.
fn review_with(pointer: &str, value: Value) -> String {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    let mut review = review();
    review.pointer_mut(parent).unwrap()[key] = value;
    review.to_string()
}

#[test]
fn a_pod_gets_the_patch_that_a_preview_shows() {
    let webhook = Webhook::start();
    let uid = "quote \" and \n and é";
    let reply = webhook
        .client()
        .post(review_with("/request/uid", json!(uid)));

    let config = Config::load(&webhook.files.folder.path().join("config.yaml")).unwrap();
    let pod = review()["request"]["object"].to_string();
    let Ok(Decision::Inject(injection)) = lastcall_inject::inject(&config, &pod) else {
        panic!("the pod was not injected");
    };
    let patch = BASE64_STANDARD.encode(injection.patch);
    let expected = json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch});
    assert_eq!(reply.allowed(), expected);
    assert_eq!(webhook.metric("injected_total"), Some(1));
}

#[test]
fn managed_fields_change_neither_the_patch_nor_the_place_of_an_error() {
    let webhook = Webhook::start();
    let fields = json!([{"fieldsV1": {"f:spec": {r#"k:{"name":"terminal"}"#: {}}}}]);
    let managed = review_with("/request/object/metadata/managedFields", fields);
    let plain = webhook.client().post(review().to_string()).allowed();
    assert!(plain["patch"].is_string());
    assert_eq!(webhook.client().post(managed.clone()).allowed(), plain);

    let reply = webhook.client().post(format!("{managed}!"));
    reply.assert_refused(400, &format!("line 1, column {}", managed.len() + 1));
}

#[test]
fn what_cannot_be_injected_is_allowed_as_it_stands() {
    let webhook = Webhook::start();
    let mut client = webhook.client();
    let profile = json!({"lastcall.dev/profile": "gpu"});
    #[rustfmt::skip]
    let cases = [
        ("/request/operation", json!("UPDATE"), None),
        ("/request/operation", json!("DELETE"), None),
        ("/request/subResource", json!("eviction"), None),
        ("/request/kind/kind", json!("Deployment"), Some("expected a Pod")),
        ("/request/kind/version", json!("v2"), Some("expected a Pod")),
        ("/request/kind/group", json!("example.com"), Some("expected a Pod")),
        ("/request/object", json!(null), Some("could not be read")),
        ("/request/object/spec/containers", json!(SECRET), Some("could not be read")),
        ("/request/object/metadata/labels", json!({"lastcall.dev/inject": "false"}), None),
        ("/request/object/metadata/annotations", profile, Some("gpu")),
    ];
    for (pointer, value, warning) in cases {
        let response = client.post(review_with(pointer, value)).allowed();
        assert_eq!(response["uid"], "705ab4f5");
        assert_eq!(response.get("patch"), None, "{pointer}");
        match warning {
            Some(text) => assert!(response["warnings"][0].as_str().unwrap().contains(text)),
            None => assert_eq!(response.get("warnings"), None, "{pointer}"),
        }
        assert!(!response.to_string().contains(SECRET));
    }
    let skipped = webhook.metric(r#"skipped_total{reason="not_a_creation"}"#);
    assert_eq!(
        (skipped, webhook.metric("injected_total")),
        (Some(3), Some(0))
    );
    assert!(!webhook.log().contains(SECRET));
}

#[test]
fn what_is_not_a_review_is_refused_and_never_quoted() {
    let webhook = Webhook::start();
    let whole = review().to_string();
    let nested = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let other = "expected an AdmissionReview of admission.k8s.io/v1";
    #[rustfmt::skip]
    let cases = [
        (String::new(), "not valid JSON: see line 1, column 0"),
        (format!("{{\n {SECRET}"), "not valid JSON: see line 2, column 2"),
        (whole.trim_end_matches('}').into(), "not valid JSON"),
        (format!("{whole}{whole}"), "not valid JSON"),
        (nested.clone(), "nested more than 512"),
        (whole.replace("\"x\"", &format!("\"x\",\"unknown\":{nested}")), "nested more than 512"),
        ("null".into(), other),
        (review()["request"]["object"].to_string(), other),
        (review_with("/apiVersion", json!("admission.k8s.io/v1beta1")), other),
        (review_with("/kind", json!("ConversionReview")), other),
        (review_with("/request", json!(SECRET)), other),
        (review_with("/request/uid", json!("")), other),
    ];
    for (body, cause) in cases {
        let reply = webhook.client().post(body);
        reply.assert_refused(400, cause);
        assert!(!reply.body.contains(SECRET));
    }
    let reply = webhook.client().post(b"\"a\xff\"");
    reply.assert_refused(400, "byte 2 is not UTF-8");
    assert_eq!(webhook.client().get("/mutate").status, 405);
    assert_eq!(webhook.client().get("/").status, 404);

    webhook.assert_serving();
    let malformed = webhook.metric(r#"refused_total{reason="malformed"}"#);
    assert_eq!(malformed, Some(5));
    assert!(!webhook.log().contains(SECRET));
}
