//! The terminals under test: Open Terminal servers that work, and a few that were culled as idle.

use base64::prelude::{BASE64_STANDARD, Engine};
use lastcall_tests::{Api, Lab, MANAGED_TERMINAL, POD, SECRET, SERVING, eventually, pods};
use serde_json::{Value, json};

/// Part of the server's command line.
pub const SERVER: &str = "open-terminal run";
const WORKERS: usize = 6;
/// The names of the terminals that must stay down start with this.
pub const IDLER: &str = "idler";
const IDLERS: usize = 2;

/// A terminal that must always come back.
pub struct Worker {
    pub name: String,
    /// The key that it had at the start.
    pub key: String,
}

pub struct Terminals {
    pub workers: Vec<Worker>,
    pub idlers: Vec<String>,
    /// Whether their profile counts running commands as work.
    pub protected: bool,
}

impl Terminals {
    /// Returns once the workers serve and the idlers are down.
    pub fn start(lab: &Lab, protected: bool) -> Self {
        let profile = if protected {
            "soak"
        } else {
            "soak-unprotected"
        };
        let create = |name: String, idle_timeout: &str, has_volume: bool| {
            // A pod with a volume is never forced off a lost node; one with none is.
            let volumes =
                Vec::from_iter(has_volume.then(
                    || json!({"name": "disk", "hostPath": {"path": lab.dir.join("busybox")}}),
                ));
            let template = json!({
                "metadata": {"annotations": {"lastcall.dev/profile": profile}},
                "spec": {
                    "containers": [pods::open_terminal_container()],
                    "volumes": volumes,
                    // So long that only our own deadline can end a stop in time.
                    "terminationGracePeriodSeconds": 3600,
                },
            });
            let spec = json!({"template": template, "port": 8000, "apiKey": {"env": "OPEN_TERMINAL_API_KEY"}, "idleTimeout": idle_timeout});
            let terminal = json!({"apiVersion": MANAGED_TERMINAL.api_version, "kind": "ManagedTerminal", "metadata": {"name": name}, "spec": spec});
            lab.create(MANAGED_TERMINAL, &terminal);
            name
        };
        let idlers: Vec<_> = (0..IDLERS)
            .map(|n| create(format!("{IDLER}-{n}"), "3s", false))
            .collect();
        let names: Vec<_> = (0..WORKERS)
            .map(|n| create(format!("worker-{n}"), "24h", n % 3 == 0))
            .collect();

        let workers = names.into_iter().map(|name| {
            let terminal = lab.wait_reason(MANAGED_TERMINAL, &name, SERVING, "Ready");
            Worker {
                key: key_of(lab, &terminal).expect("a terminal's key"),
                name,
            }
        });
        let workers = workers.collect();
        for name in &idlers {
            lab.wait_for(MANAGED_TERMINAL, name, "idle", |terminal| {
                terminal["status"]["phase"] == "Idle"
            });
            eventually("an idle terminal's pod to go", || {
                lab.get(POD, name).is_none().then_some(())
            });
        }
        Self {
            workers,
            idlers,
            protected,
        }
    }
}

/// The key in a terminal's Secret.
pub fn key_of(api: &Api, terminal: &Value) -> Option<String> {
    let secret = api.get(SECRET, terminal["status"]["apiKeySecret"].as_str()?)?;
    let encoded = secret["data"].as_object()?.values().next()?.as_str()?;
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
}

/// A pod, if it exists and the API server answers.
pub fn pod(api: &Api, name: &str) -> Option<Value> {
    api.request("GET", &api.path(POD, name), None).ok()
}

/// The pods of the client's namespace, if the API server answers.
pub fn all_pods(api: &Api) -> Option<Vec<Value>> {
    serde_json::from_value(
        api.request("GET", &POD.path(&api.namespace), None).ok()?["items"].take(),
    )
    .ok()
}
