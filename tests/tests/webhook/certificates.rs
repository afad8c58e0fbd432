//! The `caBundle`, the CA's Secret, mounted certificates, and the rights that they take.

use std::fs;
use std::time::Duration;

use lastcall_tests::{
    BUSY, Lab, MUTATING_WEBHOOK, POD, SECRET, eventually, pods, stdout, throughout,
};
use serde_json::{Value, json};

use crate::installation::{
    CA_SECRET, CONFIGURATION, SYSTEM, bundles, expiry, published_ca, settled_replicas, stored_ca,
    text,
};

#[test]
fn a_wiped_bundle_and_a_damaged_secret_heal_and_then_nothing_is_written() {
    let lab = Lab::exclusive("heal");
    let system = lab.within(SYSTEM);
    let ca = published_ca(&lab);
    // One that is on its way out would heal the bundle too, and take its count with it.
    settled_replicas(&lab);

    let wipe = |n| json!({"op": "remove", "path": format!("/webhooks/{n}/clientConfig/caBundle")});
    let wipe: Value = (0..bundles(&lab).len()).map(wipe).collect();
    lab.patch(MUTATING_WEBHOOK, CONFIGURATION, &wipe);
    assert_eq!(published_ca(&lab), ca);
    lab.wait_until_injecting();
    let write = r#"lastcall_api_writes_total{kind="mutatingwebhookconfigurations",verb="patch",result="ok"}"#;
    eventually("a replica to count that write", || {
        (settled_replicas(&lab).iter())
            .filter_map(|replica| system.metrics(text(&replica["metadata"]["name"])).ok())
            .find(|metrics| metrics.contains(write))
    });

    system.patch(SECRET, CA_SECRET, &json!({"stringData": {"tls.key": "x"}}));
    eventually("a new CA", || stored_ca(&lab).filter(|new| *new != ca));
    published_ca(&lab);
    assert!(bundles(&lab).iter().all(|bundle| bundle.contains(&ca)));

    let objects = || {
        let configuration = lab.get(MUTATING_WEBHOOK, CONFIGURATION);
        (configuration, system.get(SECRET, CA_SECRET))
    };
    let healed = objects();
    throughout(Duration::from_secs(3), "no write and no miss", || {
        let pod = lab.dry_run(POD, &pods::busybox("ada")).unwrap();
        pods::is_injected(&pod) && objects() == healed
    });
}

#[test]
fn mounted_certificates_serve_and_reload_with_no_rights() {
    let lab = Lab::exclusive("mounted");
    let system = lab.within(SYSTEM);
    let folder = tempfile::tempdir().unwrap();
    let openssl = |arguments: &str| {
        let mut openssl = lab.command("openssl");
        openssl.args(["req", "-x509", "-newkey", "rsa:2048", "-nodes"]);
        openssl.args(arguments.split(' ')).current_dir(&folder);
        stdout(&openssl.output().unwrap());
    };
    let issue = |days: u32| {
        openssl(&format!(
            "-subj /CN=leaf -CA ca.crt -CAkey ca.key -days {days} -out tls.crt -keyout tls.key \
             -addext basicConstraints=CA:FALSE \
             -addext subjectAltName=DNS:lastcall-webhook.{SYSTEM}.svc"
        ));
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        json!({
            "metadata": {"name": lab.namespace},
            "stringData": {"tls.crt": read("tls.crt"), "tls.key": read("tls.key")},
        })
    };
    openssl("-subj /CN=ca -days 3 -out ca.crt -keyout ca.key");
    system.create(SECRET, &issue(1));
    let ca = folder.path().join("ca.crt");
    lab.chart(&[
        "--force-conflicts",
        &format!("--set=webhook.tls.existingSecret={}", lab.namespace),
        &format!("--set-file=webhook.tls.caBundle={}", ca.display()),
    ]);
    let replicas = settled_replicas(&lab);
    lab.wait_until_injecting();
    // The controller serves the link with the same certificate.
    lab.wait_controllers(2);
    lab.create(POD, &pods::busybox("linked"));
    lab.wait_reason(POD, "linked", BUSY, "Idle");

    let first_expiry = expiry(&lab, &replicas[0], "serving");
    system.patch(SECRET, &lab.namespace, &issue(2));
    for replica in &replicas {
        let name = text(&replica["metadata"]["name"]);
        eventually("the renewed certificate", || {
            system.refresh_volumes(name);
            (expiry(&lab, replica, "serving") > first_expiry).then_some(())
        });
        let live = system.get(POD, name).unwrap();
        assert_eq!(live["status"]["containerStatuses"][0]["restartCount"], 0);
        assert_eq!(live["spec"]["automountServiceAccountToken"], false);
    }
    lab.wait_until_injecting();
    lab.chart(&[]);
    system.delete(SECRET, &lab.namespace);
}

#[test]
fn the_webhook_can_reach_no_secret_but_its_own() {
    let lab = Lab::shared("webhook-rights");
    let webhook = lab.as_user(&format!("system:serviceaccount:{SYSTEM}:lastcall-webhook"));
    let system = webhook.within(SYSTEM);
    assert!(system.get(SECRET, CA_SECRET).is_some());

    for path in [
        SECRET.path(SYSTEM),
        system.path(SECRET, "another"),
        webhook.path(SECRET, CA_SECRET),
        POD.path(&lab.namespace),
        webhook.path(MUTATING_WEBHOOK, "another"),
    ] {
        let refusal = webhook.request("GET", &path, None).unwrap_err();
        assert_eq!(refusal.code, 403, "{path}");
    }
    let account = json!({"kubernetes.io/service-account.name": "lastcall-controller"});
    for (name, kind) in [
        ("another", "kubernetes.io/tls"),
        (CA_SECRET, "kubernetes.io/service-account-token"),
    ] {
        let secret = json!({
            "metadata": {"name": name, "annotations": account},
            "type": kind,
            "stringData": {"tls.crt": "", "tls.key": ""},
        });
        let refusal = system.dry_run(SECRET, &secret).unwrap_err();
        assert!(refusal.message.contains("may create only"), "{refusal:?}");
    }
}
