//! No ManagedTerminal can crash-loop the controller. These need a debug build, for its fail points.
#![cfg(test)]

#[path = "terminals/support.rs"]
mod support;

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use lastcall_api::terminal::{retry_patch, stop_patch};
use lastcall_tests::{
    CLAIM, CONFIG_MAP, LEASE, Lab, MANAGED_TERMINAL, POD, ROLE, SERVICE, VALIDATING_WEBHOOK,
    eventually, program, reason, throughout,
};
use serde_json::{Value, json};
use support::{
    PARTS, Terminals, everything, failing, message, terminal, text, uid, unplaced, wait_cleared,
};

/// On the lab's own loopback, which a test that runs a controller has to itself.
const MONITOR: &str = "127.0.0.1:18080";

/// The controller as a process of the test, with the chart's rights and configuration. The test
/// restarts it, as the kubelet would, but with no backoff to sit through.
struct Controller {
    command: Command,
    process: Option<Child>,
    restarts: usize,
    _files: tempfile::TempDir,
}

impl Controller {
    /// Takes the chart's replicas away. Nothing runs until the first [`wait`](Self::wait).
    fn in_place_of_the_charts(lab: &Lab) -> Self {
        lab.chart(&["--set=controller.replicas=0"]);
        let system = lab.within("lastcall-system");
        eventually("the chart's controller to go", || {
            system
                .list(POD, "app.kubernetes.io/component=controller")
                .is_empty()
                .then_some(())
        });
        Self::new(lab, "lastcall-system")
    }

    /// One that already leads, by a Lease of its own in the test's namespace.
    fn beside_the_charts(lab: &Lab) -> Self {
        lab.create(ROLE, &json!({"metadata": {"name": "lease"}, "rules": [{"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["*"]}]}));
        lab.kubectl(&[
            "create",
            "rolebinding",
            "lease",
            "--role=lease",
            "--serviceaccount=lastcall-system:lastcall-controller",
        ]);
        let mut controller = Self::new(lab, &lab.namespace);
        controller.supervise();
        lab.wait_for(LEASE, "lastcall-controller", "renewed", |lease| {
            lease["spec"]["renewTime"] != lease["spec"]["acquireTime"]
        });
        controller
    }

    /// One that takes the Lease in `namespace`.
    fn new(lab: &Lab, namespace: &str) -> Self {
        let system = lab.within("lastcall-system");
        let files = tempfile::tempdir().unwrap();
        let (config, kubeconfig) = (
            files.path().join("config.yaml"),
            files.path().join("kubeconfig"),
        );
        std::fs::write(
            &config,
            text(&system.get(CONFIG_MAP, "lastcall-config").unwrap()["data"]["config.yaml"]),
        )
        .unwrap();
        let mut identity: Value =
            serde_json::from_str(&lab.kubectl(&["config", "view", "--raw", "-o=json"])).unwrap();
        identity["users"][0]["user"]["as"] =
            "system:serviceaccount:lastcall-system:lastcall-controller".into();
        std::fs::write(&kubeconfig, identity.to_string()).unwrap();

        let mut command = Command::new(program("lastcall-controller"));
        command
            .args([
                "--identity=test",
                "--namespace",
                namespace,
                "--listen",
                MONITOR,
                "--config",
            ])
            .arg(config)
            .env_clear()
            .env("KUBECONFIG", kubeconfig)
            .env("LASTCALL_LOG", "warn")
            .current_dir(files.path())
            .stdin(Stdio::null());
        Self {
            command,
            process: None,
            restarts: 0,
            _files: files,
        }
    }

    /// Starts the process if it is not running.
    fn supervise(&mut self) {
        if let Some(exit) = self
            .process
            .as_mut()
            .and_then(|process| process.try_wait().unwrap())
        {
            assert_eq!(
                exit.signal(),
                Some(rustix::process::Signal::ABORT.as_raw()),
                "{exit}"
            );
            self.restarts += 1;
            self.process = None;
        }
        self.process
            .get_or_insert_with(|| self.command.spawn().unwrap());
    }

    /// Keeps the process running until `holds` for the terminal, and returns that.
    #[track_caller]
    fn wait(&mut self, lab: &Lab, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{name}: {what}"), || {
            self.supervise();
            lab.get(MANAGED_TERMINAL, name).filter(&holds)
        })
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            // SIGTERM, so that it frees the Lease for the chart's replicas.
            let _ = rustix::process::kill_process(
                rustix::process::Pid::from_child(process),
                rustix::process::Signal::TERM,
            );
            let _ = process.wait();
        }
    }
}

fn has_its_pod(terminal: &Value) -> bool {
    terminal["status"]["podUID"].is_string() && terminal["status"]["handling"]["state"] == "Done"
}

fn is_in_error(terminal: &Value) -> bool {
    terminal["status"]["phase"] == "Error"
}

#[test]
fn a_terminal_that_aborts_the_process_is_set_aside_and_fifty_bystanders_are_not() {
    let lab = Lab::exclusive("poison");
    let mut controller = Controller::in_place_of_the_charts(&lab);
    // In the middle by name, and late in its step, so that others are in hand when it strikes.
    lab.create(
        MANAGED_TERMINAL,
        &failing(
            unplaced(terminal("t20-poison", &json!({}))),
            "abort@after-RoleBinding",
        ),
    );
    let bystanders: Vec<_> = (0..50).map(|number| format!("t{number:02}")).collect();
    for (number, name) in bystanders.iter().enumerate() {
        let bystander = terminal(name, &json!({}));
        lab.create(
            MANAGED_TERMINAL,
            &if number % 10 == 0 {
                bystander
            } else {
                unplaced(bystander)
            },
        );
    }

    let poison = controller.wait(&lab, "t20-poison", "Error", is_in_error);

    let handling = &poison["status"]["handling"];
    assert_eq!(
        (
            text(&handling["step"]),
            text(&handling["state"]),
            &handling["tries"]
        ),
        ("CreatePod", "Failed", &json!(3))
    );
    assert!(
        message(&poison).contains("died 3 times in step CreatePod"),
        "{poison}"
    );
    let mut interrupted = 0;
    for (number, name) in bystanders.iter().enumerate() {
        let served = |now: &Value| {
            has_its_pod(now) && (number % 10 != 0 || now["status"]["phase"] == "Running")
        };
        let tries = controller.wait(&lab, name, "served", served)["status"]["handling"]["tries"]
            .as_u64()
            .unwrap();
        assert!(tries <= 2, "{name} was interrupted twice");
        interrupted += tries - 1;
    }
    assert!(
        interrupted > 0,
        "no bystander was in hand, so this showed nothing about blame"
    );
    assert_eq!((controller.restarts, lab.list(POD, "").len()), (3, 50));

    // Taking the fault away is no change of spec.
    lab.patch(
        MANAGED_TERMINAL,
        "t20-poison",
        &json!({"metadata": {"annotations": null}}),
    );
    throughout(Duration::from_secs(2), "it is left alone", || {
        lab.get(POD, "t20-poison").is_none()
    });
    lab.patch(
        MANAGED_TERMINAL,
        "t20-poison",
        &retry_patch(Timestamp::now()),
    );
    controller.wait(&lab, "t20-poison", "served", has_its_pod);
}

#[test]
fn dying_at_each_step_in_turn_leaves_no_duplicate_and_no_orphan() {
    let lab = Lab::exclusive("steps");
    let mut controller = Controller::in_place_of_the_charts(&lab);
    let points = [
        "CreatePod",
        "after-ServiceAccount",
        "after-Role",
        "after-Service",
        "after-PersistentVolumeClaim",
        "after-Secret",
        "after-RoleBinding",
        "after-CreatePod",
        "Restore",
        "after-Restore",
        "DeletePod",
        "after-DeletePod",
    ];
    let mut deaths = 0;
    for point in points {
        // The Service is made twice.
        deaths += if point == "after-Service" { 2 } else { 1 };
        let name = &point.to_lowercase();
        let created = lab.create(
            MANAGED_TERMINAL,
            &failing(
                unplaced(terminal(name, &everything())),
                &format!("abort-once@{point}"),
            ),
        );
        controller.wait(&lab, name, "served", has_its_pod);
        for kind in PARTS {
            let made = lab.list(kind, &format!("lastcall.dev/terminal={name}"));
            assert_eq!(made.len(), 1, "{} after a death at {point}", kind.resource);
            assert_eq!(
                made[0]["metadata"]["ownerReferences"][0]["uid"] == uid(&created),
                kind.resource != CLAIM.resource
            );
        }

        lab.delete(SERVICE, name);
        controller.wait(&lab, name, "restored", |now| {
            now["status"]["handling"]["step"] == "Restore" && has_its_pod(now)
        });
        assert!(lab.get(SERVICE, name).is_some());

        lab.patch(MANAGED_TERMINAL, name, &stop_patch());
        let stopped = controller.wait(&lab, name, "stopped", |now| {
            now["status"]["phase"] == "Stopped"
        });
        assert_eq!(
            (controller.restarts, &stopped["status"]["restarts"]),
            (deaths, &json!(0)),
            "{point}"
        );
        lab.delete(MANAGED_TERMINAL, name);
    }
    for point in points {
        wait_cleared(&lab, &point.to_lowercase(), &[CLAIM]);
    }
    assert_eq!(lab.list(CLAIM, "").len(), points.len());
}

#[test]
fn a_panic_or_an_object_that_does_not_decode_is_that_terminals_trouble_alone() {
    let lab = Lab::shared("panic");
    lab.create(
        MANAGED_TERMINAL,
        &failing(terminal("panics", &json!({})), "panic@CreatePod"),
    );
    // The API server stores what is nested deeper than we, or this test, would decode.
    let deep = (0..200).fold(json!(0), |inner, _| json!([inner]));
    let deep = terminal("deep", &json!({"template": {"spec": {"deep": deep}}}));
    lab.text("POST", &MANAGED_TERMINAL.path(&lab.namespace), Some(&deep))
        .unwrap();

    let panics = lab.wait_phase("panics", "Error");
    assert!(
        message(&panics).contains("panicked 3 times in step CreatePod"),
        "{panics}"
    );
    assert_eq!(reason(&panics, "Ready"), "Quarantined");
    let handling = eventually("the deep one to be set aside", || {
        Some(lab.kubectl(&[
            "get",
            "mterm/deep",
            "-o=jsonpath={.status.phase} {.status.handling}",
        ]))
        .filter(|said| said.starts_with("Error"))
    });
    assert!(
        handling.contains("Decode") && handling.contains("recursion limit"),
        "{handling}"
    );

    lab.create(MANAGED_TERMINAL, &unplaced(terminal("fine", &json!({}))));
    lab.wait_ready_reason("fine", "Unschedulable");
    assert_eq!(lab.list(POD, "").len(), 1);
    // Other tests list the terminals of all namespaces.
    lab.kubectl(&["delete", "mterm/deep"]);
}

#[test]
fn two_leaders_at_once_make_one_of_each_and_blame_nobody() {
    let lab = Lab::exclusive("leaders");
    let mut second = Controller::beside_the_charts(&lab);

    let names: Vec<_> = (0..10).map(|number| format!("t{number}")).collect();
    for name in &names {
        lab.create(MANAGED_TERMINAL, &unplaced(terminal(name, &everything())));
    }
    for name in &names {
        let first = second.wait(&lab, name, "served", has_its_pod);
        let key = lab.api_key(&first);
        lab.delete(POD, name);
        let back = second.wait(&lab, name, "back", |now| {
            has_its_pod(now) && now["status"]["podUID"] != first["status"]["podUID"]
        });
        assert_eq!(
            (&back["status"]["restarts"], lab.api_key(&back)),
            (&json!(1), key)
        );
    }
    for kind in PARTS {
        assert_eq!(
            lab.list(kind, "lastcall.dev/terminal").len(),
            names.len(),
            "{}",
            kind.resource
        );
    }
    let client: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let metrics = client
        .get(format!("http://{MONITOR}/metrics"))
        .call()
        .unwrap()
        .body_mut()
        .read_to_string()
        .unwrap();
    assert!(
        metrics.contains("\nlastcall_controller_leader 1\n"),
        "{metrics}"
    );
    assert!(
        metrics.contains("live_reads_total ") && !metrics.contains("live_reads_total 0"),
        "the second took no part: {metrics}"
    );
}

#[test]
fn a_stopped_leader_frees_its_lease_though_another_write_comes_between() {
    let lab = Lab::exclusive("resign");
    let controller = Controller::beside_the_charts(&lab);

    // They stand for its own last renewal, which may be on its way when the signal comes.
    let (writes, stopped) = (AtomicUsize::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while !stopped.load(Relaxed) {
                    let number = writes.fetch_add(1, Relaxed).to_string();
                    let patch = json!({"metadata": {"labels": {"write": number}}});
                    lab.patch(LEASE, "lastcall-controller", &patch);
                }
            });
        }
        eventually("writes", || (writes.load(Relaxed) > 8).then_some(()));
        drop(controller);
        stopped.store(true, Relaxed);
    });

    lab.wait_for(LEASE, "lastcall-controller", "free", |lease| {
        lease["spec"]["holderIdentity"].is_null()
    });
}

#[test]
fn a_failing_api_server_is_not_the_terminals_fault() {
    let lab = Lab::shared("outage");
    // With no such Service, each pod in this namespace is answered with 500.
    let webhook = json!({
        "name": "absent.lab.invalid", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"namespace": lab.namespace, "name": "absent"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": lab.namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
    });
    lab.create(
        VALIDATING_WEBHOOK,
        &json!({"metadata": {"name": lab.namespace}, "webhooks": [webhook]}),
    );
    eventually("pods to fail", || {
        lab.dry_run(POD, &lastcall_tests::pods::busybox("probe"))
            .err()
    });
    lab.create(MANAGED_TERMINAL, &unplaced(terminal("ada", &json!({}))));

    let waiting = lab.wait_ready_reason("ada", "ApiUnavailable");
    // The fourth try comes after 7 s.
    throughout(
        Duration::from_secs(9),
        "it is neither blamed nor written",
        || lab.get(MANAGED_TERMINAL, "ada").unwrap() == waiting,
    );

    lab.delete(VALIDATING_WEBHOOK, &lab.namespace);
    lab.wait_for(MANAGED_TERMINAL, "ada", "served", has_its_pod);
}
