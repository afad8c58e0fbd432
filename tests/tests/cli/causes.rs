//! `why` and the conditions name the real cause, for pods that people already have.

use lastcall_tests::twins::shapes::{running, with, with_spec};
use lastcall_tests::{
    BUSY, CONFIG_MAP, DEPLOYMENT, Lab, NOTEBOOK, POD, SERVING, STATEFUL_SET, TERMINAL, condition,
    eventually, pods,
};
use serde_json::json;

use crate::{run, says};

/// Asks until the answer has `text`, and returns it.
#[track_caller]
fn wait_why(lab: &Lab, name: &str, text: &str) -> String {
    eventually(&format!("`why {name}` to say {text:?}"), || {
        let mut why = lab.plugin();
        let output = why.args(["why", "-n", &lab.namespace, name]).output();
        String::from_utf8(output.unwrap().stdout)
            .ok()
            .filter(|it| it.contains(text))
    })
}

#[track_caller]
fn never_says(output: &str, texts: &[&str]) {
    for text in texts {
        assert!(!output.contains(text), "{text:?} is in:\n{output}");
    }
}

#[test]
fn a_workload_that_cannot_create_its_pod_is_quoted_until_it_stops_trying() {
    let lab = Lab::shared("why-no-pod");
    let notebook = lab.platform_resource("kubeflow", NOTEBOOK, "ada");
    let pod = with_spec(pods::busybox(""), &json!({"serviceAccountName": "absent"}));
    let mut set = pod.clone();
    set["metadata"]["labels"] = json!({"notebook-name": "ada", "statefulset": "work"});
    let mut set = pods::workload("work", &set);
    set["metadata"]["ownerReferences"] = json!([pods::owner_reference(&notebook)]);
    lab.create(STATEFUL_SET, &set);
    lab.create(DEPLOYMENT, &pods::workload("ide", &pod));

    for (name, culprit) in [
        ("ada", "StatefulSet/work"),
        ("deploy/ide", "ReplicaSet/ide-"),
    ] {
        let told = wait_why(&lab, name, r#"serviceaccount "absent" not found"#);
        says(&told, culprit);
        never_says(&told, &["Start it again"]);
    }
    lab.patch(STATEFUL_SET, "work", &json!({"spec": {"replicas": 0}}));
    never_says(&wait_why(&lab, "ada", "Start it again"), &["absent"]);
}

#[test]
fn a_finalizer_that_keeps_a_stopped_pod_is_named() {
    let lab = Lab::shared("why-finalizer");
    let mut pod = pods::busybox("ada");
    pod["metadata"]["finalizers"] = json!(["example.com/hold"]);
    lab.start(&pod);
    lab.delete(POD, "ada");
    let told = wait_why(&lab, "ada", "finalizers: example.com/hold");
    lab.patch(POD, "ada", &json!({"metadata": {"finalizers": null}}));
    never_says(&told, &["--now", "its work ends"]);
}

#[test]
fn the_pods_own_post_start_hook_is_blamed_and_ours_never_is() {
    let lab = Lab::shared("why-post-start");
    let hook = json!({"postStart": {"exec": {"command": ["sh", "-c", "sleep 1; exit 3"]}}});
    lab.create(
        POD,
        &with(pods::busybox("ada"), &json!({"lifecycle": hook})),
    );
    let crash = json!({"command": ["sh", "-c", "exit 3"]});
    lab.create(POD, &with(pods::busybox("bob"), &crash));
    let hook = json!({"lifecycle": {"postStart": {"exec": {"command": ["sleep", "600"]}}}});
    lab.create(POD, &with(with(pods::busybox("cy"), &crash), &hook));
    for name in ["ada", "bob", "cy"] {
        lab.wait_event(name, "BackOff");
    }
    let told = wait_why(&lab, "ada", "A postStart hook of pod ada failed");
    never_says(&told, &["kubectl logs"]);
    says(
        &wait_why(&lab, "cy", "postStart hook failed too"),
        "exited with code 3",
    );
    never_says(
        &wait_why(&lab, "bob", "CrashLooping"),
        &["lifecycle.postStart"],
    );
}

#[test]
fn the_condition_of_a_pod_that_cannot_start_says_what_it_waits_for() {
    let lab = Lab::shared("why-starting");
    lab.create(CONFIG_MAP, &json!({"metadata": {"name": "there"}}));
    let secret = json!({"envFrom": [{"secretRef": {"name": "absent"}}]});
    lab.create(POD, &with(pods::busybox("ada"), &secret));
    let key = json!({"configMapKeyRef": {"name": "there", "key": "absent"}});
    let key = json!({"env": [{"name": "A", "valueFrom": key}]});
    lab.create(POD, &lab.terminal("bob", with(pods::busybox(""), &key)));
    for (kind, name, cause) in [
        (POD, "ada", r#"secret "absent" not found"#),
        (TERMINAL, "bob", "find key absent"),
    ] {
        lab.wait_for(kind, name, cause, |it| {
            (condition(it, SERVING)["message"].as_str()).is_some_and(|it| it.contains(cause))
        });
    }
}

#[test]
fn a_cut_is_remembered_once_the_name_is_in_use_again() {
    let lab = Lab::shared("why-namesake");
    let pod = pods::with_profile(pods::busybox("ada"), "short");
    let first = lab.start(&pod);
    lab.start_work("ada");
    lab.wait_reason(POD, "ada", BUSY, "Working");
    lab.delete(POD, "ada");
    lab.wait_gone(POD, &first);
    lab.start(&pod);
    let told = wait_why(&lab, "ada", "still running: dd");
    says(&told, "Pod/ada is serving");
    says(&told, "Last pod:  Pod ada was deleted");
}

#[test]
fn a_deployments_last_ending_is_told_for_each_of_its_names() {
    let lab = Lab::shared("why-deployment");
    let pod = pods::with_profile(pods::busybox(""), "short");
    lab.create(DEPLOYMENT, &pods::workload("ide", &pod));
    let ready = || {
        let pod = eventually("a ready pod", || {
            lab.list(POD, "").into_iter().find(pods::is_ready)
        });
        (pod["metadata"]["name"].as_str().unwrap().to_owned(), pod)
    };
    let (old, first) = ready();
    lab.start_work(&old);
    lab.wait_reason(POD, &old, BUSY, "Working");
    lab.evict(&old);
    lab.wait_gone(POD, &first);
    let (new, second) = ready();

    for name in [&old, &new, "deploy/ide", "ide"] {
        let told = wait_why(&lab, name, "still running: dd");
        says(&told, &format!("Last pod:  Pod {old} was evicted"));
    }
    lab.patch(DEPLOYMENT, "ide", &json!({"spec": {"replicas": 0}}));
    lab.wait_gone(POD, &second);
    let told = wait_why(
        &lab,
        "deploy/ide",
        &format!("Last pod:  Pod {new} was deleted"),
    );
    says(&told, "Deployment/ide is scaled to zero");
    never_says(&told, &["still running"]);
}

#[test]
fn an_idle_pod_that_ignores_sigterm_is_not_said_to_wait_for_work_or_a_node() {
    let lab = Lab::shared("why-sigterm");
    let beside = json!({"labelSelector": {"matchLabels": {"late": "yes"}}, "topologyKey": "kubernetes.io/hostname"});
    let spec = json!({
        "terminationGracePeriodSeconds": 600,
        "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [beside]}},
    });
    let mut pod = with_spec(running("trap '' TERM; sleep inf & wait"), &spec);
    pod["metadata"]["name"] = "ada".into();
    lab.create(POD, &pod);
    lab.wait_event("ada", "FailedScheduling");
    let mut late = pods::busybox("late");
    late["metadata"]["labels"] = json!({"late": "yes"});
    lab.create(POD, &late);
    lab.wait_ready("ada");

    lab.delete(POD, "ada");
    lab.wait_event("ada", "StoppedIdle");
    let told = wait_why(
        &lab,
        "ada",
        "container terminal has not exited: it ignores SIGTERM",
    );
    never_says(&told, &["its work ends", "nodes are available"]);
}

#[test]
fn status_selects_by_the_labels_of_a_pod_and_of_its_resource() {
    let lab = Lab::shared("status-labels");
    let mut ada = pods::busybox("ada");
    ada["metadata"]["labels"]["team"] = "a".into();
    lab.create(POD, &ada);
    lab.create(POD, &lab.terminal("bob", pods::busybox("")));
    lab.patch(
        TERMINAL,
        "bob",
        &json!({"metadata": {"labels": {"team": "b"}}}),
    );
    for (selector, expected) in [
        ("team=a", "pod/ada\n"),
        (
            "team!=a,lastcall.dev/inject",
            "terminal.openwebui.com/bob\n",
        ),
    ] {
        assert_eq!(
            run(&lab, &format!("status -o name -l {selector}"), 0),
            expected
        );
    }
    says(&run(&lab, "status -l =a", 1), "expected KEY=VALUE");
}
