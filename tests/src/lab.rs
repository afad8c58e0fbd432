//! A test's hold on the lab, and its namespace there.

use std::fs::File;
use std::ops::Deref;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, thread};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::json;

use crate::{Api, NAMESPACE, POD, SERVICE_ACCOUNT, eventually, kill_in, pods};

/// Where kubelets and pods reach a test.
pub const CONTROL_PLANE: &str = "10.77.0.1";

/// A new namespace in the running lab, removed when this is dropped. It is an [`Api`] too.
///
/// The calling thread, and the threads and processes that it starts, move to the control plane's
/// network. From there they reach the API server and every pod, and nothing outside the lab.
pub struct Lab {
    api: Api,
    /// The lab's folder, with its CA, its kubeconfigs and its logs.
    pub dir: PathBuf,
    pub(crate) name: String,
    pub(crate) chart_changed: AtomicBool,
    _hold: File,
}

impl Lab {
    /// For a test that can run beside others. `topic` starts the namespace's name.
    pub fn shared(topic: &str) -> Self {
        Self::join(topic, File::lock_shared)
    }

    /// For a test that changes what all share: nodes, the chart, Lastcall's own pods.
    pub fn exclusive(topic: &str) -> Self {
        Self::join(topic, File::lock)
    }

    fn join(topic: &str, lock: fn(&File) -> std::io::Result<()>) -> Self {
        let name = env::var("LAB_NAME").unwrap_or_else(|_| "lab".into());
        let dir = env::var_os("LAB_DIR").map_or_else(|| env::temp_dir().join(&name), PathBuf::from);
        let network = File::open(format!("/run/netns/{name}-cp"))
            .expect("THIS TEST NEEDS THE LAB, and none is running: use `make test`, or `make cluster` first");
        move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))
            .expect("THIS TEST NEEDS ROOT, to join the lab's network");

        let hold = File::create(dir.join("tests.lock")).expect("open the lab's lock");
        lock(&hold).expect("take the lab's lock");

        let admin = Api::connect(&dir.join("admin.kubeconfig"), "default");
        // The test before may have left the Lease to expire, as one that uninstalls Lastcall does.
        if !admin.controllers().iter().all(pods::is_stopping) {
            admin.wait_leader();
        }
        let namespace = admin.create(
            NAMESPACE,
            &json!({"metadata": {"generateName": format!("{topic}-")}}),
        );
        let api = admin.within(
            namespace["metadata"]["name"]
                .as_str()
                .expect("a namespace has a name"),
        );
        eventually("the namespace's default account", || {
            api.get(SERVICE_ACCOUNT, "default")
        });
        Self {
            api,
            dir,
            name,
            chart_changed: AtomicBool::new(false),
            _hold: hold,
        }
    }

    /// What a person would look at first after a failure.
    fn describe(&self) {
        let looks: [&[&str]; 4] = [
            &["get", "pods,terminals,managedterminals", "-o=wide"],
            &["get", "events", "--sort-by=.lastTimestamp"],
            &[
                "logs",
                "--selector=lastcall.dev/inject",
                "--all-containers",
                "--prefix",
                "--ignore-errors",
                "--tail=15",
            ],
            &[
                "logs",
                "-n=lastcall-system",
                "--selector=app.kubernetes.io/name=lastcall",
                "--prefix",
                "--tail=15",
            ],
        ];
        for look in looks {
            if let Ok(output) = self.kubectl_command().args(look).output() {
                eprintln!(
                    "--- kubectl {}\n{}",
                    look.join(" "),
                    String::from_utf8_lossy(&output.stdout)
                );
            }
        }
    }
}

impl Deref for Lab {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if thread::panicking() {
            self.describe();
        }
        let before = self.request("GET", &POD.path(&self.namespace), None);
        let _ = self.request("DELETE", &self.path(NAMESPACE, &self.namespace), None);
        // Left to the namespace, busy pods would take their whole grace period, and the machine with it.
        let _ = self.request(
            "DELETE",
            &POD.path(&self.namespace),
            Some(&json!({"gracePeriodSeconds": 1})),
        );
        // That does not reach a stop under way, whose pod would hold up a later test's drain.
        let pods = before.iter().filter_map(|list| list["items"].as_array());
        for pod in pods.flatten().filter(|pod| pods::is_stopping(pod)) {
            kill_in(pod, "");
        }
        if self.chart_changed.load(Ordering::Relaxed) {
            // A second panic would abort every test.
            if thread::panicking() {
                self.try_chart(&[]);
            } else {
                self.chart(&[]);
            }
        }
    }
}
