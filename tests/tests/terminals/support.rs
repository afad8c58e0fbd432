//! ManagedTerminals to test with. The tests of quarantine and approval share this.
#![allow(dead_code, reason = "each test program uses its own part")]

use base64::Engine;
use lastcall_tests::{
    Api, Kind, Lab, MANAGED_TERMINAL, POD, SECRET, VOLUME, condition, eventually, pods,
};
use lastcall_tests::{BUSY, CLAIM, ROLE, ROLE_BINDING, SERVICE, SERVICE_ACCOUNT};
use serde_json::{Value, json};

/// A terminal that runs busybox, with `spec` merged in.
pub fn terminal(name: &str, spec: &Value) -> Value {
    let container = &pods::busybox(name)["spec"]["containers"][0];
    let mut terminal = json!({
        "apiVersion": MANAGED_TERMINAL.api_version, "kind": "ManagedTerminal",
        "metadata": {"name": name},
        "spec": {"template": {"spec": {"containers": [container]}}},
    });
    json_patch::merge(&mut terminal["spec"], spec);
    terminal
}

/// `terminal`, with a pod that fits on no node and so costs the lab nothing.
pub fn unplaced(mut terminal: Value) -> Value {
    terminal["spec"]["template"]["spec"]["nodeSelector"] = json!({"lab.invalid/node": "none"});
    terminal
}

/// `terminal`, asking a debug build of the controller to fail at `point`.
pub fn failing(mut terminal: Value, point: &str) -> Value {
    terminal["metadata"]["annotations"]["lastcall.dev/fail-point"] = point.into();
    terminal
}

/// The part of a spec that asks for every kind of object.
pub fn everything() -> Value {
    json!({"port": 8000, "apiKey": {"env": "KEY"}, "storage": {"size": "1Mi", "mountPath": "/data"}})
}

/// The kinds of those objects.
pub const PARTS: [Kind; 7] = [
    POD,
    SERVICE,
    SECRET,
    CLAIM,
    SERVICE_ACCOUNT,
    ROLE,
    ROLE_BINDING,
];

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

/// What the `Ready` condition says.
pub fn message(terminal: &Value) -> &str {
    text(&condition(terminal, "Ready")["message"])
}

/// Waits on ManagedTerminals.
pub trait Terminals {
    fn wait_phase(&self, name: &str, phase: &str) -> Value;
    fn wait_ready_reason(&self, name: &str, reason: &str) -> Value;
    /// Waits until the terminal runs with another pod than in `before`.
    fn wait_back(&self, before: &Value) -> Value;
    fn api_key(&self, terminal: &Value) -> String;
    fn edit(&self, name: &str, spec: &Value) -> Value;
}

impl Terminals for Api {
    #[track_caller]
    fn wait_phase(&self, name: &str, phase: &str) -> Value {
        self.wait_for(MANAGED_TERMINAL, name, phase, |terminal| {
            terminal["status"]["phase"] == phase
        })
    }

    #[track_caller]
    fn wait_ready_reason(&self, name: &str, reason: &str) -> Value {
        self.wait_reason(MANAGED_TERMINAL, name, "Ready", reason)
    }

    #[track_caller]
    fn wait_back(&self, before: &Value) -> Value {
        self.wait_for(
            MANAGED_TERMINAL,
            text(&before["metadata"]["name"]),
            "running again",
            |now| {
                now["status"]["phase"] == "Running"
                    && now["status"]["podUID"] != before["status"]["podUID"]
            },
        )
    }

    #[track_caller]
    fn api_key(&self, terminal: &Value) -> String {
        let secret = self
            .get(SECRET, text(&terminal["status"]["apiKeySecret"]))
            .unwrap();
        String::from_utf8(
            base64::engine::general_purpose::STANDARD
                .decode(text(&secret["data"]["api-key"]))
                .unwrap(),
        )
        .unwrap()
    }

    #[track_caller]
    fn edit(&self, name: &str, spec: &Value) -> Value {
        self.patch(MANAGED_TERMINAL, name, &json!({"spec": spec}))
    }
}

/// A volume for one terminal's claim, which both nodes reach. The lab has no provisioner.
pub struct Volume<'a> {
    lab: &'a Lab,
    name: String,
}

impl<'a> Volume<'a> {
    pub fn new(lab: &'a Lab, terminal: &str) -> Self {
        let name = format!("{}-{terminal}", lab.namespace);
        let spec = json!({
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": lab.dir.join("volumes").join(&name), "type": "DirectoryOrCreate"},
            "claimRef": {"namespace": lab.namespace, "name": format!("{terminal}-data")},
        });
        lab.create(VOLUME, &json!({"metadata": {"name": name}, "spec": spec}));
        Self { lab, name }
    }
}

impl Drop for Volume<'_> {
    fn drop(&mut self) {
        let _ = self
            .lab
            .request("DELETE", &self.lab.path(VOLUME, &self.name), None);
    }
}

/// Waits until the terminal has nothing but `kept` kinds of object.
#[track_caller]
pub fn wait_cleared(api: &Api, name: &str, kept: &[Kind]) {
    for kind in PARTS
        .into_iter()
        .filter(|kind| kept.iter().all(|kept| kept.resource != kind.resource))
    {
        let what = format!("the {} of {name} to go", kind.resource);
        eventually(&what, || {
            api.list(kind, &format!("lastcall.dev/terminal={name}"))
                .is_empty()
                .then_some(())
        });
    }
}

/// Fails unless the pod that `terminal` names is still there, and is not being deleted.
#[track_caller]
pub fn assert_keeps_pod(api: &Api, terminal: &Value) {
    let name = text(&terminal["metadata"]["name"]);
    let kept = api
        .get(POD, name)
        .is_some_and(|pod| uid(&pod) == terminal["status"]["podUID"] && !pods::is_stopping(&pod));
    if !kept {
        let now = api.get(MANAGED_TERMINAL, name).unwrap_or_default();
        let status = &now["status"];
        panic!(
            "{name} lost its pod: it is {}, and its last exit is {}",
            status["phase"], status["lastExit"]
        );
    }
}

/// The objects of this kind that were created after `since` was stored, however short their life.
/// Takes `seconds`, and includes those.
#[track_caller]
pub fn created_after(api: &Api, kind: Kind, since: &Value, seconds: u32) -> Vec<Value> {
    let path = format!(
        "{}?watch=1&timeoutSeconds={seconds}&resourceVersion={}",
        kind.path(&api.namespace),
        text(&since["metadata"]["resourceVersion"])
    );
    (api.text("GET", &path, None).unwrap().lines())
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .inspect(|event| assert_ne!(event["type"], "ERROR", "{event}"))
        .filter(|event| event["type"] == "ADDED")
        .map(|mut event| event["object"].take())
        .collect()
}

/// The reasons of the warnings that Lastcall's controller has given about objects of this name.
#[track_caller]
pub fn warnings(api: &Api, name: &str) -> Vec<String> {
    (api.events(name).iter())
        .filter(|event| {
            event["type"] == "Warning" && event["source"]["component"] == "lastcall-controller"
        })
        .map(|event| text(&event["reason"]).to_owned())
        .collect()
}

/// Starts work in a running terminal, and waits until its agent reports that. The work ends when
/// something is written to `/tmp/done`.
#[track_caller]
pub fn start_work(lab: &Lab, name: &str) {
    let work = "mkfifo /tmp/done; setsid dd if=/tmp/done >/dev/null 2>&1 &";
    lab.exec(name, &["sh", "-c", work]);
    lab.wait_reason(MANAGED_TERMINAL, name, BUSY, "Working");
}
