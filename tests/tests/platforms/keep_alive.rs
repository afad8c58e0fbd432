//! Each preset's keep-alive, against a stand-in that follows its culler's own rule.

use std::thread;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use lastcall_api::names::KEPT_ALIVE;
use lastcall_tests::twins::shapes::{IDLE, with};
use lastcall_tests::{
    Lab, NOTEBOOK, POD, STATEFUL_SET, TERMINAL, condition, eventually, pods, stdout, throughout,
};
use serde_json::{Value, json};

use crate::coder::Coder;
use crate::shapes::workload;
use crate::{assert_says, http, name, owned_by, pod, quicken_keep_alives};

/// Of each stand-in.
const TIMEOUT: SignedDuration = SignedDuration::from_secs(20);

/// They share one change of the chart.
#[test]
fn keep_alives_spare_running_work_until_their_cap_and_say_when_they_fail() {
    let lab = &Lab::exclusive("keep-alive");
    let coder = &Coder::start(lab);
    let ca = format!(
        "--set-literal=profiles.coder.keepAlive.request.ca={}",
        coder.certificate
    );
    quicken_keep_alives(lab, &[&ca]);
    thread::scope(|scope| {
        scope.spawn(|| open_webui(lab));
        scope.spawn(|| a_short_break_in_the_link_stops_nothing(lab));
        scope.spawn(|| kubeflow(lab));
        scope.spawn(|| kubeflow_workspaces(lab));
        scope.spawn(|| che(lab));
        scope.spawn(|| coder_over_tls(lab, coder));
        scope.spawn(|| a_failure_is_told_and_leaks_no_token(lab, coder));
        scope.spawn(|| the_cap_ends_it_and_the_user_is_warned(lab));
    });
}

/// `active` is the last activity that the culler knows of.
#[track_caller]
fn is_spared_only_while_it_works(lab: &Lab, pod: &str, active: impl Fn() -> Option<Timestamp>) {
    let is_culled = || is_too_old(active());
    lab.wait_ready(pod);
    eventually(&format!("idle {pod} to be culled"), || {
        is_culled().then_some(())
    });

    lab.start_work(pod);
    eventually(&format!("word of the work in {pod}"), || {
        (!is_culled()).then_some(())
    });
    let longer = TIMEOUT.unsigned_abs() + Duration::from_secs(10);
    throughout(longer, &format!("{pod} is spared"), || !is_culled());
    assert!(condition(&lab.get(POD, pod).unwrap(), KEPT_ALIVE).is_null());

    lab.end_work(pod);
    eventually(&format!("{pod} to be culled after its work"), || {
        is_culled().then_some(())
    });
}

fn is_too_old(activity: Option<Timestamp>) -> bool {
    activity.is_none_or(|it| it + TIMEOUT < Timestamp::now())
}

fn time(text: &Value) -> Option<Timestamp> {
    text.as_str()?.parse().ok()
}

fn last_activity(lab: &Lab, terminal: &str) -> Option<Timestamp> {
    time(&lab.get(TERMINAL, terminal)?["status"]["lastActivityAt"])
}

fn start_open_webui(lab: &Lab, name: &str) -> Value {
    let labels =
        json!({"app.kubernetes.io/managed-by": "terminals", "openwebui.com/terminal": name});
    lab.start(&lab.terminal(name, pod("", labels)))
}

fn open_webui(lab: &Lab) {
    start_open_webui(lab, "webui");
    is_spared_only_while_it_works(lab, "webui-pod", || last_activity(lab, "webui"));
}

fn a_short_break_in_the_link_stops_nothing(lab: &Lab) {
    let pod = start_open_webui(lab, "cut");
    let is_culled = || is_too_old(last_activity(lab, "cut"));
    lab.start_work("cut-pod");
    eventually("word of the work", || (!is_culled()).then_some(()));

    lab.iptables_in(&pod, "-A OUTPUT -p tcp --dport 9443 -j DROP");
    // A word is current for 15 s.
    let longer = TIMEOUT.unsigned_abs() + Duration::from_secs(20);
    throughout(longer, "it is spared", || !is_culled());
    eventually("the silence to end the keep-alive", || {
        is_culled().then_some(())
    });
}

/// Its culler skips a notebook that it has checked lately. Otherwise an old, idle kernel decides.
fn kubeflow(lab: &Lab) {
    let notebook = lab.platform_resource("kubeflow", NOTEBOOK, "notebook");
    let pod = pod(
        "",
        json!({"notebook-name": "notebook", "statefulset": "work"}),
    );
    lab.create(STATEFUL_SET, &owned_by(&notebook, workload(&pod)));
    is_spared_only_while_it_works(lab, "work-0", || {
        let annotations = &lab.get(NOTEBOOK, "notebook")?["metadata"]["annotations"];
        time(&annotations["notebooks.kubeflow.org/last_activity_check_timestamp"])
    });

    let controller = lab.as_user("system:serviceaccount:lastcall-system:lastcall-controller");
    for other in [
        json!({"annotations": {"kubeflow-resource-stopped": "now"}}),
        json!({"labels": {"any": "label"}}),
    ] {
        let patch = json!({"metadata": other});
        let refusal = controller
            .try_patch(NOTEBOOK, "notebook", &patch)
            .unwrap_err();
        assert!(refusal.message.contains("only the fields"), "{refusal:?}");
    }
}

/// Its `jupyter` probe reads the real server's status.
fn kubeflow_workspaces(lab: &Lab) {
    lab.script("images", &["jupyter"]);
    let prefix = "/workspace/connect/lab/";
    let server = json!({
        "name": "main", "image": pods::JUPYTER, "env": [{"name": "NB_PREFIX", "value": prefix}],
        "command": ["python3", "-m", "jupyter_server", "--ip=0.0.0.0", "--IdentityProvider.token=", "--ServerApp.base_url=$(NB_PREFIX)"],
        "readinessProbe": {"tcpSocket": {"port": 8888}, "periodSeconds": 1},
    });
    let labels = json!({"notebooks.kubeflow.org/workspace-name": "workspace"});
    let pod = lab.start(&with(pod("workspace", labels), &server));
    let address = pod["status"]["podIP"].as_str().unwrap();
    let status = format!("http://{address}:8888{prefix}api/status");
    is_spared_only_while_it_works(lab, "workspace", || {
        time(&http("GET", &status, "").unwrap()["last_activity"])
    });
}

/// Its server in the container counts a `POST /activity/tick`.
fn che(lab: &Lab) {
    let answer = r#"read -r line; case $line in "POST /activity/tick "*)
        date -u +%FT%TZ >/proc/1/fd/1; printf "HTTP/1.1 204 \r\n\r\n"; timeout 1 cat >/dev/null; esac"#;
    let server = format!("nc -ll -p 3333 -e sh -c '{answer}' & {IDLE}");
    let labels =
        json!({"controller.devfile.io/devworkspace_name": "che", "pod-template-hash": "1"});
    let command = json!({"command": ["sh", "-c", server]});
    lab.start(&with(pod("che", labels), &command));
    is_spared_only_while_it_works(lab, "che", || {
        let log = lab.logs("che", "terminal");
        log.lines().rev().find_map(|line| line.parse().ok())
    });
}

fn workspace(lab: &Lab, name: &str, url: &str, token: &str) -> Value {
    let env = json!([{"name": "CODER_AGENT_URL", "value": url}, {"name": "CODER_AGENT_TOKEN", "value": token}]);
    let labels = json!({"app.kubernetes.io/name": "coder-workspace"});
    lab.start(&with(
        pod(name, labels),
        &json!({"name": "dev", "env": env}),
    ))
}

fn coder_over_tls(lab: &Lab, coder: &Coder) {
    workspace(lab, "dev", "https://coder/", "secret-good");
    is_spared_only_while_it_works(lab, "dev", || coder.bumped("secret-good"));
}

fn a_failure_is_told_and_leaks_no_token(lab: &Lab, coder: &Coder) {
    let misnamed = lab.terminal(
        "misnamed",
        pods::with_profile(pods::busybox(""), "misnamed"),
    );
    let failing = [
        (
            workspace(lab, "revoked", "https://coder", "secret-revoked"),
            "coder:443: status 401",
        ),
        (
            workspace(lab, "misled", "https://impostor", "secret-misled"),
            "certificate",
        ),
        (lab.start(&misnamed), "does not keep lastActivity)"),
    ];
    for (pod, _) in &failing {
        lab.start_work(name(pod));
    }
    for (pod, cause) in &failing {
        let pod = lab.wait_reason(POD, name(pod), KEPT_ALIVE, "KeepAliveFailed");
        assert_says(&condition(&pod, KEPT_ALIVE)["message"], cause);
        let why = ["why", "--namespace", &lab.namespace, name(&pod)];
        assert!(stdout(&lab.plugin().args(why).output().unwrap()).contains(cause));
        let logs = lab.kubectl(&["logs", name(&pod), "--all-containers"]);
        assert!(!format!("{}{logs}", pod["status"]).contains("secret-"));
    }
    assert_eq!(coder.bumped("secret-misled"), None);
    lab.wait_event("revoked", "KeepAliveFailed");
    wait_lapses(lab, "KeepAliveFailed", 3);

    lab.end_work("revoked");
    lab.wait_reason(POD, "revoked", KEPT_ALIVE, "");
}

fn the_cap_ends_it_and_the_user_is_warned(lab: &Lab) {
    lab.start(&lab.terminal("capped", pods::with_profile(pods::busybox(""), "capped")));
    let mut terminal = lab.open_job("capped-pod");
    terminal.wait_text("stopped as idle for 20 s. That ends in");
    terminal.wait_text("That has ended");
    lab.wait_reason(POD, "capped-pod", KEPT_ALIVE, "KeepAliveCapped");
    let last = last_activity(lab, "capped").unwrap();
    throughout(Duration::from_secs(8), "nothing is refreshed", || {
        last_activity(lab, "capped") == Some(last)
    });
    wait_lapses(lab, "KeepAliveCapped", 1);
}

#[track_caller]
fn wait_lapses(lab: &Lab, reason: &str, count: u64) {
    let namespace = &lab.namespace;
    let series =
        format!("lastcall_keep_alive_lapses_total{{reason={reason:?},namespace={namespace:?}}}");
    eventually(&series, || {
        (lab.controllers_count(&series) == count).then_some(())
    });
}
