//! The work that every server gets: a pod, its review, a configuration and a certificate.

use std::fs;
use std::path::PathBuf;

use json_patch::Patch;
use lastcall_api::names::LINK_ANNOTATION;
use lastcall_tests::{Lab, POD, eventually, pods};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const REVIEW: &str = "review.json";

const CONFIGURATION: &str = "
agent: {image: registry.example/lastcall-agent:0.1.0}
profiles:
  default:
    nodeSelector: {pool: terminals}
    tolerations: [{key: pool, operator: Exists}]
";

/// The files, in the folder where the servers run.
pub struct Fixture {
    pub folder: TempDir,
    pub certificate: String,
    pub review: Value,
}

impl Fixture {
    pub fn new(lab: &Lab) -> Self {
        // As a webhook gets it: with defaults, a token volume and `managedFields`.
        let object = eventually(
            "the installed webhook to leave this namespace alone",
            || {
                let pod = lab.dry_run(POD, &pod()).expect("admit the pod");
                Some(pod).filter(|pod| !pods::is_injected(pod))
            },
        );
        let fixture = Self::of(&object);
        fixture.write("address", &lab.wait_stored_address());
        fixture
    }

    /// With a review of this object.
    pub fn of(object: &Value) -> Self {
        let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]);
        let pair = pair.expect("make a certificate");
        let fixture = Self {
            folder: tempfile::tempdir().expect("make a folder"),
            certificate: pair.cert.pem(),
            review: review(object),
        };
        fixture.write("tls.crt", &fixture.certificate);
        fixture.write("tls.key", &pair.signing_key.serialize_pem());
        fixture.write("config.yaml", CONFIGURATION);
        fixture.write(REVIEW, &encoded(&fixture.review));
        fixture
    }

    pub fn write(&self, name: &str, contents: &str) {
        fs::write(self.path(name), contents).expect("write a file");
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The review's pod after `patch`.
    pub fn patched(&self, patch: &Patch) -> Value {
        let mut pod = self.review["request"]["object"].clone();
        json_patch::patch(&mut pod, patch).expect("apply a patch");
        pod
    }

    /// Gives the floor our whole patch, and the peers its fixed pieces.
    pub fn share(&self, patch: &Patch) {
        let (before, after) = (&self.review["request"]["object"], self.patched(patch));
        let added = |pointer: &str| {
            let list = |pod: &Value| pod.pointer(pointer)?.as_array().cloned();
            let had = list(before).map_or(0, |items| items.len());
            list(&after)
                .expect("a list in the patched pod")
                .split_off(had)
        };
        let grace = |pod: &Value| pod["spec"]["terminationGracePeriodSeconds"].as_i64();
        let parts = json!({"parts": {
            "link": after["metadata"]["annotations"][LINK_ANNOTATION].as_str().expect("the address"),
            "sidecar": added("/spec/initContainers")[0],
            "volumes": added("/spec/volumes"),
            "toleration": added("/spec/tolerations")[0],
            "mount": added("/spec/containers/0/volumeMounts")[0],
            "nodeSelector": after["spec"]["nodeSelector"],
            "lifecycle": after["spec"]["containers"][0]["lifecycle"],
            "wait": grace(&after).zip(grace(before)).map(|(after, before)| after - before),
        }});
        self.write("parts.json", &parts.to_string());
        self.write("patch.json", &json!(patch).to_string());
    }
}

/// A terminal as a platform makes one, with probes, settings and a home volume.
pub fn pod() -> Value {
    let probe = json!({"httpGet": {"path": "/health", "port": "http"}, "periodSeconds": 10});
    let env: Vec<_> = (0..17)
        .map(
            |n| json!({"name": format!("TERMINAL_SETTING_{n}"), "value": "a value of this length"}),
        )
        .collect();
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "ada",
            "labels": {"lastcall.dev/inject": "true", "app.kubernetes.io/name": "terminal"},
            "annotations": {"terminals.example/user": "ada"},
        },
        "spec": {
            "containers": [{
                "name": "terminal",
                "image": "registry.example/terminal:1",
                "env": env,
                "ports": [{"name": "http", "containerPort": 8000}],
                "readinessProbe": probe,
                "livenessProbe": probe,
                "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "1Gi"}},
                "volumeMounts": [{"name": "home", "mountPath": "/home/user"}],
            }],
            "volumes": [{"name": "home", "persistentVolumeClaim": {"claimName": "ada"}}],
        },
    })
}

fn review(object: &Value) -> Value {
    let kind = json!({"group": "", "version": "v1", "kind": "Pod"});
    let resource = json!({"group": "", "version": "v1", "resource": "pods"});
    json!({
        "kind": "AdmissionReview",
        "apiVersion": "admission.k8s.io/v1",
        "request": {
            "kind": kind,
            "resource": resource,
            "requestKind": kind,
            "requestResource": resource,
            "name": object["metadata"]["name"],
            "namespace": object["metadata"]["namespace"],
            "operation": "CREATE",
            "userInfo": {"username": "admin", "groups": ["system:masters", "system:authenticated"]},
            "object": object,
            "oldObject": null,
            "dryRun": false,
            "options": {"kind": "CreateOptions", "apiVersion": "meta.k8s.io/v1"},
        },
    })
}

/// A review as text, with a `uid` first in its request, where the API server puts it.
pub fn encoded(review: &Value) -> String {
    let request = r#""request":{"uid":"0df28fbd-5f5f-11e8-bc74-36e6bb280816","#;
    review.to_string().replacen(r#""request":{"#, request, 1)
}
