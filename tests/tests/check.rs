//! `kubectl lastcall check`, on a healthy installation and on broken ones.
#![cfg(test)]

use lastcall_tests::{
    CONFIG_MAP, Kind, Lab, MUTATING_WEBHOOK, NODE, POD, ROLE_BINDING, SERVICE_ACCOUNT, eventually,
    pods, stdout,
};
use serde_json::{Value, json};

const LIMIT_RANGE: Kind = Kind::namespaced("v1", "limitranges");

/// The findings for the test's namespace, one a line, as `status check: message -> mend`.
struct Report {
    ok: bool,
    lines: Vec<String>,
}

impl Report {
    fn of(lab: &Lab, flags: &[&str]) -> Self {
        let output = lab
            .plugin()
            .args(["check", "-o=json", "-n", &lab.namespace])
            .args(flags)
            .output()
            .unwrap();
        let data: Value =
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        let ok = data["ok"].as_bool().unwrap();
        assert_eq!(output.status.code(), Some((!ok).into()));
        let line = |finding: &Value| {
            let [status, check, message, mend] = ["status", "check", "message", "mend"]
                .map(|key| finding[key].as_str().unwrap_or_default());
            format!("{status} {check}: {message} -> {mend}")
        };
        Self {
            ok,
            lines: data["findings"]
                .as_array()
                .unwrap()
                .iter()
                .map(line)
                .collect(),
        }
    }

    /// Asserts that one finding has all of `parts`.
    #[track_caller]
    fn has(&self, parts: &[&str]) {
        let found = self
            .lines
            .iter()
            .any(|line| parts.iter().all(|part| line.contains(part)));
        assert!(
            found,
            "no finding with {parts:?} in:\n{}",
            self.lines.join("\n")
        );
    }
}

#[test]
fn a_healthy_installation_passes_and_the_trial_pod_is_removed() {
    let lab = Lab::shared("check");
    let text = stdout(
        &lab.plugin()
            .args(["check", "-n", &lab.namespace])
            .output()
            .unwrap(),
    );
    assert!(text.ends_with("\nLastcall works.\n"), "{text}");
    for part in [
        "2 of 2 replicas",
        "the CA is valid",
        "the serving certificates are valid",
        "injected and admitted",
        "ran in a trial pod",
    ] {
        assert!(text.contains(part), "{part}: {text}");
    }
    eventually("the trial pod to go", || {
        lab.list(POD, "").is_empty().then_some(())
    });
}

#[test]
fn missed_pods_and_exposed_tokens_are_named() {
    let lab = Lab::shared("check");
    lab.start(&lab.with_rights(pods::busybox("fine")));
    let report = Report::of(&lab, &[]);
    report.has(&["ok agent image", "runs in 1 pod"]);
    report.has(&["ok agent rights", "mounted by agents alone"]);
    report.has(&["ok pods", "1 terminal pod,"]);

    let mut late = lab.with_rights(pods::busybox("late"));
    late["metadata"]["labels"].take();
    late["spec"]["automountServiceAccountToken"] = true.into();
    lab.create(POD, &late);
    lab.patch(
        POD,
        "late",
        &json!({"metadata": {"labels": {"lastcall.dev/inject": "true"}}}),
    );
    lab.create(POD, &pods::with_profile(pods::busybox("typo"), "shrot"));
    let report = Report::of(&lab, &[]);
    assert!(report.ok);
    report.has(&["warning pods", "missed 1 pod", "/late"]);
    report.has(&["warning pods", "/typo", "unknown profile"]);
    report.has(&[
        "warning agent rights",
        "1 other container: late/terminal",
        "automountServiceAccountToken",
    ]);
}

#[test]
fn a_limit_range_and_an_unconfined_account_fail_with_their_remedies() {
    let lab = Lab::shared("check");
    let limits = json!([{"type": "Container", "min": {"cpu": "100m", "memory": "128Mi"}}]);
    lab.create(
        LIMIT_RANGE,
        &json!({"metadata": {"name": "minimum"}, "spec": {"limits": limits}}),
    );
    let binding = json!({
        "metadata": {"name": "by-hand"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "lastcall-agent"},
        "subjects": [{"kind": "ServiceAccount", "name": "default"}, {"kind": "ServiceAccount", "name": "terminal", "namespace": "default"}],
    });
    lab.create(ROLE_BINDING, &binding);
    eventually("the LimitRange to apply", || {
        lab.dry_run(POD, &pods::busybox("refused")).err()
    });
    let report = Report::of(&lab, &["--read-only"]);
    assert!(!report.ok && lab.list(POD, "").is_empty());
    report.has(&["failed admission", "minimum cpu usage", "agent.resources"]);
    report.has(&[
        "failed agent rights",
        "/default has an agent's rights",
        "does not confine it",
    ]);
    report.has(&[
        "failed agent rights",
        "default/terminal may not watch pods, create events, patch terminals/status",
    ]);
    report.has(&["warning agent image", "--read-only"]);
}

#[test]
fn someone_with_no_rights_is_told_so_and_nothing_is_called_broken() {
    let lab = Lab::shared("check");
    let report = Report::of(&lab, &["--as=nobody"]);
    report.has(&["warning configuration", "could not be checked", "forbidden"]);
    assert!(!report.lines.iter().any(|line| line.starts_with("failed")));
}

#[test]
fn each_broken_part_of_an_installation_is_found() {
    let lab = Lab::exclusive("check");
    let system = lab.within("lastcall-system");
    lab.chart(&["--set=agent.image=lab.invalid/absent:1,image.pullPolicy=Never,presets={open-webui,jupyterhub},controller.replicas=0,link.enabled=false,evictions.hold="]);
    lab.wait_controllers(0);
    let report = Report::of(&lab, &[]);
    report.has(&[
        "failed agent image",
        "lab.invalid/absent:1",
        "trial pod",
        "agent.image",
    ]);
    report.has(&["failed controller", "scaled to zero"]);
    report.has(&[
        "note platforms",
        "jupyterhub",
        "singleuser.networkPolicy.egress",
    ]);

    let labelled = |name: &str, mounts_token: bool| {
        let mut pod = pods::busybox(name);
        pod["metadata"]["labels"] =
            json!({"app.kubernetes.io/managed-by": "terminals", "openwebui.com/terminal": name});
        pod["spec"]["automountServiceAccountToken"] = mounts_token.into();
        lab.create(POD, &pod)
    };
    lab.patch(
        SERVICE_ACCOUNT,
        "default",
        &json!({"automountServiceAccountToken": false}),
    );
    labelled("ada", false);
    lab.wait_for(POD, "ada", "stuck", |pod| {
        pod["status"].to_string().contains("ErrImageNeverPull")
    });
    let report = Report::of(&lab, &[]);
    report.has(&["failed agent image", "/ada"]);
    report.has(&[
        "note platforms: open-webui: Busy is turned on by agent.serviceAccounts",
        &lab.namespace,
        "is safe here",
    ]);
    labelled("bob", true);
    Report::of(&lab, &[]).has(&["note platforms: open-webui", "NOT safe", "bob/terminal"]);

    lab.kubectl(&[
        "-n=lastcall-system",
        "delete",
        "deployment/lastcall-webhook",
        "--cascade=foreground",
    ]);
    lab.patch(
        MUTATING_WEBHOOK,
        "lastcall",
        &json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]),
    );
    let report = Report::of(&lab, &["--read-only"]);
    report.has(&["failed webhook", "no Deployment lastcall-webhook"]);
    report.has(&["failed certificates", "holds no certificate"]);
    report.has(&["failed admission", "admitted, but not injected"]);

    system.patch(
        CONFIG_MAP,
        "lastcall-config",
        &json!({"data": {"full.yaml": "agent: {image: a}\nprofils: {}"}}),
    );
    lab.delete(MUTATING_WEBHOOK, "lastcall");
    let report = Report::of(&lab, &[]);
    // Helm would not overwrite a field that someone else has changed.
    system.delete(CONFIG_MAP, "lastcall-config");
    report.has(&["failed configuration", "line 2", "\"profiles\""]);
    report.has(&["failed webhook", "no MutatingWebhookConfiguration"]);

    lab.chart(&[]);
    eventually("pods to be injected again", || {
        lab.dry_run(POD, &pods::busybox("mended"))
            .ok()
            .filter(pods::is_injected)
    });
}

#[test]
fn an_architecture_on_which_no_terminal_runs_the_agent_is_named() {
    struct OtherNode<'a>(&'a Lab);
    impl Drop for OtherNode<'_> {
        fn drop(&mut self) {
            let _ = self.0.request("DELETE", &self.0.path(NODE, "other"), None);
        }
    }
    let lab = Lab::exclusive("check-architecture");
    lab.start(&pods::busybox("ada"));
    let labels = json!({"kubernetes.io/os": "linux", "kubernetes.io/arch": "riscv64"});
    lab.create(
        NODE,
        &json!({"metadata": {"name": "other", "labels": labels}}),
    );
    let _node = OtherNode(&lab);
    let report = eventually("the other architecture to be named", || {
        // It has no kubelet, so it keeps being tainted as unready.
        lab.patch(NODE, "other", &json!({"spec": {"taints": null}}));
        let report = Report::of(&lab, &["--read-only"]);
        report.lines.concat().contains("riscv64").then_some(report)
    });
    report.has(&["warning agent image: no terminal runs", "on riscv64 nodes"]);
    report.has(&["ok agent image", "runs in 1 pod"]);
}
