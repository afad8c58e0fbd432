//! Starting, reloading certificates, and stopping.

use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream};

use crate::client::{Client, review};
use crate::webhook::{Files, LOOPBACK, MOUNTED, Webhook, eventually, pair};

#[track_caller]
fn assert_stops_at_start(files: Files, flags: &[&str], cause: &str) {
    let mut webhook = files.spawn(&[&[LOOPBACK], flags].concat());
    assert!(!webhook.exit().success());
    let log = webhook.log();
    assert!(log.contains(cause) && !log.contains("listening"), "{log}");
}

#[test]
fn a_bad_setting_stops_it_before_it_listens() {
    let misspelt = Files::new();
    misspelt.configure("agent: {image: x}\nprofles: {}\n");
    assert_stops_at_start(misspelt, &MOUNTED, "profles");

    let mismatched = Files::new();
    mismatched.mount(&pair().cert.pem(), &pair().signing_key);
    assert_stops_at_start(mismatched, &MOUNTED, "is not the key of data/tls.crt");

    for (flags, cause) in [
        (&[MOUNTED[0]][..], "--tls-key"),
        (&[MOUNTED[0], "--tls-key=absent"], "cannot use absent"),
        (&[], "outside a pod, give --tls-cert and --tls-key"),
        (&["--ca-lifetime=1s"], "the CA lifetime must be from 60s"),
    ] {
        assert_stops_at_start(Files::new(), flags, cause);
    }
}

#[test]
fn it_listens_on_both_families() {
    let webhook = Webhook::start_with(&["--listen=[::]:0"]);
    for host in [
        IpAddr::from(Ipv4Addr::LOCALHOST),
        Ipv6Addr::LOCALHOST.into(),
    ] {
        let address = (host, webhook.address().port()).into();
        let mut client = Client::connect(address, webhook.files.pair.cert.der()).unwrap();
        client.post(review().to_string()).assert_patched();
    }
}

#[test]
fn health_is_served_in_plain_http_only_on_request() {
    let alone = Webhook::start();
    assert_eq!(alone.client().get("/healthz").status, 200);
    assert_eq!(alone.client().get("/readyz").status, 200);
    assert_eq!(alone.log().matches("listening").count(), 1);

    let webhook = Webhook::start_with(&[LOOPBACK, "--monitor-listen=127.0.0.1:0"]);
    let address = webhook.logged("listening for health and metrics on ");
    let mut plain = TcpStream::connect(address).unwrap();
    plain.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").unwrap();
    let mut reply = String::new();
    plain.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.0 200"), "{reply}");
}

#[test]
fn mounted_certificates_reload_and_a_broken_pair_changes_nothing() {
    let mut webhook = Webhook::start();
    let mut open = webhook.client();
    let renewed = pair();

    (webhook.files).mount(&renewed.cert.pem(), &webhook.files.pair.signing_key);
    webhook.logged("is not the key of");
    webhook.assert_serving();
    assert_eq!(webhook.metric("certificate_upkeep_failing"), Some(1));

    (webhook.files).mount(&renewed.cert.pem(), &renewed.signing_key);
    webhook.logged("in order again");
    assert!(Client::connect(webhook.address(), webhook.files.pair.cert.der()).is_err());
    webhook.files.pair = renewed;
    webhook.assert_serving();
    open.post(review().to_string()).assert_patched();

    assert_eq!(webhook.metric("certificate_upkeep_failing"), Some(0));
    let expiry = webhook.metric(r#"certificate_expiry_timestamp_seconds{certificate="serving"}"#);
    let expected = rcgen::CertificateParams::default().not_after;
    assert_eq!(expiry, Some(expected.unix_timestamp()));
    assert!(!webhook.log().contains("PRIVATE"));
}

#[test]
fn after_sigterm_it_answers_but_keeps_no_connection() {
    let webhook = Webhook::start_with(&[LOOPBACK, "--shutdown-delay=1h"]);
    let mut open = webhook.client();
    assert!(!open.post(review().to_string()).closes);

    webhook.terminate();
    webhook.logged("stopping in");
    for mut client in [open, webhook.client()] {
        let reply = client.post(review().to_string());
        reply.assert_patched();
        assert!(reply.closes);
    }
}

#[test]
fn it_finishes_the_review_in_flight_and_sends_other_clients_away_before_it_exits() {
    let mut webhook = Webhook::start_with(&[LOOPBACK, "--shutdown-delay=0"]);
    let (address, body) = (webhook.address(), review().to_string());
    let mut idle = webhook.client();
    assert_eq!(idle.get("/readyz").status, 200);
    let mut begun = webhook.client();
    assert_eq!(begun.get("/readyz").status, 200);
    begun.send("POST /mutate HTTP/1.1\r\n").unwrap();
    let mut busy = webhook.client();
    busy.begin(&format!(
        "Expect: 100-continue\r\nContent-Length: {}",
        body.len()
    ));
    assert_eq!(busy.reply().status, 100);

    webhook.terminate();
    for mut client in [idle, begun] {
        let reply = client.reply();
        reply.assert_refused(503, "");
        assert_eq!(reply.retry_after.as_deref(), Some("0"));
        client.assert_dropped();
    }
    eventually("the port to close", || TcpStream::connect(address).err());
    busy.send(body).unwrap();
    busy.reply().assert_patched();
    drop(busy);
    assert!(webhook.exit().success());
}
