//! What the API server stores, and what it would refuse.

use lastcall_api::names::{LINK_ANNOTATION, TOKEN_VOLUME};
use lastcall_inject::{Config, inject_own};
use lastcall_protocol::paths::{COMPANION_HOOK, HOOK};
use lastcall_tests::{Kind, POD, eventually, stdout};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use super::*;

const LIMIT_RANGE: Kind = Kind::namespaced("v1", "limitranges");
const QUOTA: Kind = Kind::namespaced("v1", "resourcequotas");
const RUNTIME_CLASS: Kind = Kind::cluster("node.k8s.io/v1", "runtimeclasses");

/// Panics unless `after` has all that `before` had, in the same places, but for the values
/// that injection builds on and the names that the API server draws at random.
fn assert_kept(before: &Value, after: &Value, path: &str) {
    match before {
        _ if path.ends_with("/preStop") || path.ends_with("/terminationGracePeriodSeconds") => {}
        _ if path.ends_with("/postStart") && after.to_string().contains("lastcall-hook") => {}
        Value::Array(own) if path.ends_with("/command") => {
            assert!(items(after).ends_with(own), "{path}: {after}");
        }
        Value::String(name) if name.starts_with("kube-api-access-") => {}
        Value::Object(members) => members
            .iter()
            .for_each(|(key, value)| assert_kept(value, &after[key], &format!("{path}/{key}"))),
        Value::Array(list) => list
            .iter()
            .enumerate()
            .for_each(|(index, item)| assert_kept(item, &after[index], &format!("{path}/{index}"))),
        _ => assert_eq!(before, after, "{path}"),
    }
}

/// The warnings that kubectl shows whoever creates `pod`.
fn warnings(lab: &Lab, pod: &Value) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, pod.to_string()).unwrap();
    let output = lab
        .kubectl_command()
        .args(["create", "--dry-run=server", "-f"])
        .arg(file.path())
        .output()
        .unwrap();
    stdout(&output);
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn every_sample_is_admitted_with_all_that_it_had() {
    let lab = Lab::shared("pods");
    let files = fs::read_dir(root().join("tests/pods"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = files
        .filter_map(|file| Some(file.strip_suffix(".json")?.to_owned()))
        .collect();
    assert!(names.len() >= 31);
    let address = lab.wait_until_addressing();
    for name in names {
        let pod = sample(&name);
        let admitted = lab
            .dry_run(POD, &pod)
            .unwrap_or_else(|refusal| panic!("{name}: {refusal:?}"));
        let plain = lab.dry_run(POD, &opted_out(pod.clone())).unwrap();
        assert_kept(&plain["spec"], &admitted["spec"], &name);
        let mut annotations = plain["metadata"]["annotations"].clone();
        if (items(&admitted["spec"]["volumes"]).iter()).any(|it| it["name"] == TOKEN_VOLUME) {
            annotations[LINK_ANNOTATION] = address.as_str().into();
        }
        assert_eq!(admitted["metadata"]["annotations"], annotations, "{name}");
        assert_eq!(
            admitted["status"]["qosClass"], plain["status"]["qosClass"],
            "{name}"
        );
        if ["mirror-pod", "name-collision", "windows-os-field"].contains(&name.as_str()) {
            assert!(
                admitted["spec"]["initContainers"].is_null()
                    && admitted["spec"]["nodeSelector"].is_null(),
                "{name}"
            );
            continue;
        }
        assert_eq!(
            items(&admitted["spec"]["initContainers"]).last(),
            Some(sidecar(&admitted)),
            "{name}"
        );
        assert_eq!(
            admitted["spec"]["nodeSelector"]["lab.invalid/node"] == "2",
            pod["spec"]["nodeName"].is_null(),
            "{name}"
        );
        let hooked = items(&admitted["spec"]["containers"])
            .iter()
            .filter(|container| container["lifecycle"]["preStop"]["exec"]["command"][0] == HOOK);
        let own_grace = plain["spec"]["terminationGracePeriodSeconds"]
            .as_i64()
            .unwrap();
        let expected = if own_grace == 0 {
            (vec![], 0)
        } else {
            (vec!["terminal"], own_grace + 5)
        };
        let found = (
            hooked
                .map(|container| container["name"].as_str().unwrap())
                .collect(),
            admitted["spec"]["terminationGracePeriodSeconds"]
                .as_i64()
                .unwrap(),
        );
        assert_eq!(found, expected, "{name}");
        assert!(
            !sidecar(&admitted).to_string().contains("kube-api-access")
                && !sidecar(&admitted).to_string().contains("ephemeral-storage"),
            "{name}"
        );

        // As a copy is made: the stored spec, created anew.
        let mut copy = pod;
        copy["spec"] = admitted["spec"].clone();
        assert_eq!(
            lab.dry_run(POD, &copy).unwrap()["spec"],
            admitted["spec"],
            "{name}"
        );
    }
}

#[test]
fn a_pods_creator_is_told_what_was_left_out() {
    let lab = Lab::shared("pods");
    let mut conflicting = sample("selector-conflict");
    conflicting["spec"]["nodeSelector"] = json!({"lab.invalid/node": "1"});
    for (pod, warning) in [
        (sample("grace-zero"), "nothing can be waited for"),
        (sample("name-collision"), "container \"lastcall\""),
        (sample("node-name-set"), "tied to a node"),
        (sample("windows-os-field"), "Windows"),
        (conflicting, "lab.invalid/node"),
        (
            pods::with_profile(sample("absent-parents"), "gone"),
            "known profiles: agent-sandbox, ",
        ),
    ] {
        let said = warnings(&lab, &pod);
        assert!(
            said.contains("Warning: lastcall: ") && said.contains(warning),
            "{warning}: {said}"
        );
    }
    assert_eq!(warnings(&lab, &sample("keep-existing")), "");
}

#[test]
fn a_container_put_first_after_us_is_a_companion_and_not_the_terminal() {
    let lab = Lab::shared("pods");
    let mut pod = sample("reinvocation");
    pod["spec"] = lab.dry_run(POD, &pod).unwrap()["spec"].take();
    assert!(pods::is_injected(&pod));
    pod["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .insert(0, json!({"name": "proxy", "image": pods::BUSYBOX}));
    let mut again = lab.dry_run(POD, &pod).unwrap()["spec"].take();
    let proxy = again["containers"][0].as_object_mut().unwrap();
    let hooks = proxy.remove("lifecycle").unwrap();
    assert_eq!(hooks["preStop"]["exec"]["command"][0], COMPANION_HOOK);
    assert!(hooks["postStart"].is_null());
    proxy.remove("volumeMounts");
    let mut plain = lab.dry_run(POD, &opted_out(pod)).unwrap()["spec"].take();
    let proxy = plain["containers"][0].as_object_mut().unwrap();
    proxy.remove("volumeMounts");
    assert_eq!(again, plain);
}

#[test]
fn an_update_gets_no_patch() {
    let lab = Lab::shared("pods");
    let at_creation = lab.dry_run(POD, &sample("update-immutable")).unwrap();
    assert!(pods::is_injected(&at_creation));
    lab.create(POD, &opted_out(sample("update-immutable")));
    let labelled =
        json!({"metadata": {"labels": {"lastcall.dev/inject": "true"}, "finalizers": null}});
    assert!(!pods::is_injected(&lab.patch(
        POD,
        "update-immutable",
        &labelled
    )));
    assert!(!pods::is_injected(&lab.patch(
        POD,
        "update-immutable/status",
        &json!({"status": {"message": "m"}})
    )));
}

#[test]
fn a_big_pod_is_injected() {
    let lab = Lab::shared("pods");
    let mut pod = sample("big-pod");
    pod["spec"]["containers"][0]["env"][0]["value"] = "<".repeat(400_000).into();
    assert!(pods::is_injected(&lab.dry_run(POD, &pod).unwrap()));
}

#[test]
fn under_a_limit_range_the_resources_setting_makes_a_pod_pass() {
    let lab = Lab::shared("pods");
    let limits = json!([{"type": "Container", "min": {"cpu": "100m", "memory": "128Mi"}}]);
    lab.create(
        LIMIT_RANGE,
        &json!({"metadata": {"name": "minimum"}, "spec": {"limits": limits}}),
    );
    let refusal = eventually("the LimitRange to apply", || {
        lab.dry_run(POD, &sample("limitrange-minimum")).err()
    });
    assert!(refusal.message.contains("minimum cpu usage"), "{refusal:?}");
    assert!(pods::is_injected(
        &lab.dry_run(
            POD,
            &pods::with_profile(sample("limitrange-minimum"), "roomy")
        )
        .unwrap()
    ));
}

#[test]
fn the_sidecars_resources_fit_a_quota_and_a_pods_own_total() {
    let lab = Lab::shared("pods");
    let mut bounded = sample("guaranteed-qos");
    bounded["spec"]["resources"] = bounded["spec"]["containers"][0]["resources"].clone();
    assert!(pods::is_injected(&lab.dry_run(POD, &bounded).unwrap()));

    let hard = json!({"requests.cpu": "9", "requests.memory": "9Gi", "limits.cpu": "9", "limits.memory": "9Gi"});
    lab.create(
        QUOTA,
        &json!({"metadata": {"name": "all"}, "spec": {"hard": hard}}),
    );
    eventually("the quota to apply", || {
        lab.dry_run(POD, &opted_out(sample("absent-parents")))
            .err()
            .filter(|refusal| refusal.message.contains("must specify"))
    });
    for name in ["guaranteed-qos", "limitrange-minimum"] {
        let admitted = eventually("the quota's usage to be known", || {
            lab.dry_run(POD, &sample(name)).ok()
        });
        assert!(pods::is_injected(&admitted));
    }
}

#[test]
fn a_runtime_classs_selector_wins() {
    let lab = Lab::shared("pods");
    let class = json!({"metadata": {"name": lab.namespace}, "handler": "runc", "scheduling": {"nodeSelector": {"lab.invalid/node": "1"}}});
    lab.create(RUNTIME_CLASS, &class);
    let mut pod = sample("absent-parents");
    pod["spec"]["runtimeClassName"] = lab.namespace.clone().into();
    let admitted = lab.dry_run(POD, &pod);
    lab.delete(RUNTIME_CLASS, &lab.namespace);
    let admitted = admitted.unwrap();
    assert!(pods::is_injected(&admitted));
    assert_eq!(
        admitted["spec"]["nodeSelector"],
        json!({"lab.invalid/node": "1"})
    );
}

#[test]
fn generated_pods_are_admitted_under_generated_profiles() {
    let lab = Lab::shared("pods");
    let mut runner = TestRunner::deterministic();
    let cases = (generate::pod(), generate::configuration());
    for _ in 0..100 {
        let (pod, config) = cases.new_tree(&mut runner).unwrap().current();
        let admit = |pod: &Value| {
            lab.dry_run(POD, pod)
                .unwrap_or_else(|refusal| panic!("{refusal:?}\n{pod}\n{config}"))
        };
        assert!(pods::is_injected(&admit(&pod)), "{pod}");

        let mut own = opted_out(pod);
        let class = admit(&own)["status"]["qosClass"].take();
        inject_own(
            &Config::parse(config.to_string().as_bytes()).unwrap(),
            &mut own,
        )
        .unwrap();
        let admitted = admit(&own);
        assert!(
            class == "BestEffort" || admitted["status"]["qosClass"] == class,
            "{own}"
        );
    }
}
