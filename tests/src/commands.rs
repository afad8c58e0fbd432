//! The programs that a person would run against the lab.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use crate::{Kind, Lab, POD, eventually, pods};

/// The top of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("the tests are inside the workspace")
}

/// One of Lastcall's programs, from the same build as the running test or benchmark.
pub fn program(name: &str) -> PathBuf {
    let this = std::env::current_exe().expect("find this program");
    let found = this
        .ancestors()
        .skip(1)
        .take(2)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} has not been built; `make test` builds it"))
}

/// The standard output of a command that must have succeeded.
#[track_caller]
pub fn stdout(output: &Output) -> String {
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(
        output.status.success(),
        "{}\n{text}{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    text
}

impl Lab {
    /// Any program, with the lab's tools on its `PATH` and `KUBECONFIG` set. It is not wrapped in
    /// another process, so a signal reaches it.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(root().join("tests/lab/lab"));
        command.arg("run").arg(program);
        command
    }

    /// `kubectl` in the test's namespace, to be given arguments.
    pub fn kubectl_command(&self) -> Command {
        let mut command = self.command("kubectl");
        command.args(["--namespace", &self.namespace]);
        command
    }

    /// Runs `kubectl` in the test's namespace. It must succeed.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        stdout(
            &self
                .kubectl_command()
                .args(arguments)
                .output()
                .expect("run kubectl"),
        )
    }

    /// `kubectl apply` on YAML or JSON text, in the test's namespace.
    #[track_caller]
    pub fn apply(&self, manifests: &str) {
        let mut command = self.kubectl_command();
        command.args([
            "apply",
            "--server-side",
            "--force-conflicts",
            "--filename=-",
        ]);
        let mut kubectl = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .expect("run kubectl");
        kubectl
            .stdin
            .take()
            .expect("a pipe")
            .write_all(manifests.as_bytes())
            .expect("write to kubectl");
        stdout(&kubectl.wait_with_output().expect("run kubectl"));
    }

    /// Applies the CRD in `tests/platforms/{file}.yaml`, and creates an empty resource of its kind.
    #[track_caller]
    pub fn platform_resource(&self, file: &str, kind: Kind, name: &str) -> Value {
        let crd = fs::read_to_string(root().join(format!("tests/platforms/{file}.yaml")));
        let crd = crd.expect("read a platform's CRD");
        self.apply(&crd);
        let crd: Value = serde_saphyr::from_str(&crd).expect("a CRD");
        let object = json!({"apiVersion": kind.api_version, "kind": crd["spec"]["names"]["kind"], "metadata": {"name": name}});
        eventually("the new kind to be served", || {
            self.try_create(kind, &object).ok()
        })
    }

    /// Runs a command in a pod's default container. It must succeed.
    #[track_caller]
    pub fn exec(&self, pod: &str, command: &[&str]) -> String {
        self.kubectl(&[&["exec", "--quiet", pod, "--"], command].concat())
    }

    /// `kubectl-lastcall`, to be given arguments, the namespace among them.
    pub fn plugin(&self) -> Command {
        self.command(program("kubectl-lastcall"))
    }

    /// Runs a script of `tests/lab`, such as `script("lab", &["cut", "2"])` or
    /// `script("images", &["jupyter"])`, and returns what it printed. It must succeed.
    #[track_caller]
    pub fn script(&self, name: &str, arguments: &[&str]) -> String {
        let script = Command::new(root().join("tests/lab").join(name))
            .env("LAB_DIR", &self.dir)
            .args(arguments)
            .output();
        stdout(&script.expect("run a script of the lab"))
    }

    /// Upgrades the chart with further Helm flags and waits for the rollout. The test must be
    /// [exclusive](Lab::exclusive); the usual values come back when it ends.
    #[track_caller]
    pub fn chart(&self, flags: &[&str]) {
        stdout(&self.try_chart(flags));
        // The API server keeps its connections to old replicas, which inject by the old values.
        eventually("the webhook's old replicas to go", || {
            let system = self.within("lastcall-system");
            let replicas = system.list(POD, "app.kubernetes.io/component=webhook");
            (!replicas.iter().any(pods::is_stopping)).then_some(())
        });
        if flags.is_empty() {
            // A rollout ends a moment before the API server knows of the new endpoints, and the
            // next test's first pod must not fall into that moment.
            self.within("default").wait_until_injecting();
        }
    }

    /// As [`chart`](Lab::chart), but it may fail.
    pub fn try_chart(&self, flags: &[&str]) -> Output {
        self.chart_changed
            .store(!flags.is_empty(), Ordering::Relaxed);
        Command::new(root().join("tests/lab/chart"))
            .args(flags)
            .output()
            .expect("run tests/lab/chart")
    }
}
