//! A terminal's pod ends, and another takes its place.

use std::time::Duration;

use lastcall_tests::{
    Lab, MANAGED_TERMINAL, OpenTerminal, POD, SERVING, condition, eventually, pods, throughout,
};
use serde_json::{Value, json};

use crate::support::{Terminals, message, terminal, text, uid};

/// The real server, with a key.
pub fn open_terminal(name: &str) -> Value {
    let template = json!({"spec": {"containers": [pods::open_terminal_container()]}});
    terminal(
        name,
        &json!({"template": template, "port": 8000, "apiKey": {"env": "OPEN_TERMINAL_API_KEY"}}),
    )
}

/// Asserts that the server in the terminal's pod takes `key`, and no other.
#[track_caller]
pub fn assert_opens(lab: &Lab, name: &str, key: &str) {
    let pod = lab.wait_ready(name);
    let run =
        |key| OpenTerminal::new(&pod, key).post("/execute?wait=0", &json!({"command": "true"}));
    run(key).expect("the old key works");
    assert!(matches!(
        run("another key"),
        Err(ureq::Error::StatusCode(401))
    ));
}

#[test]
fn a_deleted_evicted_or_oom_killed_terminal_comes_back_with_its_key_and_says_why() {
    let lab = Lab::shared("back");
    let mut ada = open_terminal("ada");
    let pod = &mut ada["spec"]["template"]["spec"];
    pod["restartPolicy"] = "Never".into();
    pod["containers"][0]["resources"] = json!({"limits": {"memory": "200Mi"}});
    lab.create(MANAGED_TERMINAL, &ada);
    let mut ada = lab.wait_phase("ada", "Running");
    let key = lab.api_key(&ada);
    assert_eq!(
        text(&ada["status"]["serviceUrl"]),
        format!("http://ada.{}.svc:8000", lab.namespace)
    );
    assert!(
        !lab.wait_ready("ada").to_string().contains(&key),
        "the key is passed by reference"
    );

    // Many small processes, so that the kernel picks the server also where it kills only the largest.
    let exhaust = "for n in $(seq 99); do (x=$(head -c 4M /dev/zero | tr '\\0' x); sleep 99; echo $x) & done; wait";
    let faults: [(&str, &str, &dyn Fn()); 3] = [
        ("Deleted", "was deleted", &|| lab.delete(POD, "ada")),
        ("Evicted", "was evicted", &|| lab.evict("ada")),
        ("OOMKilled", "out of memory", &|| {
            drop(
                lab.kubectl_command()
                    .args(["exec", "ada", "--", "bash", "-c", exhaust])
                    .output(),
            );
        }),
    ];
    for (restarts, (reason, said, fault)) in (1..).zip(faults) {
        fault();
        ada = lab.wait_back(&ada);
        let status = &ada["status"];
        assert_eq!(
            (text(&status["lastExit"]["reason"]), &status["restarts"]),
            (reason, &json!(restarts)),
            "{status}"
        );
        assert!(
            text(&status["lastExit"]["message"]).contains(said),
            "{status}"
        );
        assert!(
            lab.events("ada")
                .iter()
                .any(|event| text(&event["message"]).contains(said))
        );
        assert_opens(&lab, "ada", &key);
    }
    let table = lab.kubectl(&["get", "mterm", "--no-headers"]);
    let row: Vec<_> = table.split_whitespace().collect();
    assert!(
        row.starts_with(&["ada", "Running", "Ready"])
            && row.contains(&"3")
            && row.contains(&"OOMKilled"),
        "{table}"
    );
}

#[test]
fn a_container_that_restarts_in_place_shows_in_the_status() {
    let lab = Lab::shared("in-place");
    lab.create(MANAGED_TERMINAL, &terminal("ada", &json!({})));
    let before = lab.wait_phase("ada", "Running");

    drop(
        lab.kubectl_command()
            .args(["exec", "ada", "--", "kill", "1"])
            .output(),
    );

    let after = lab.wait_for(MANAGED_TERMINAL, "ada", "restarted", |ada| {
        ada["status"]["restarts"] == 1 && ada["status"]["phase"] == "Running"
    });
    assert_eq!(after["status"]["podUID"], before["status"]["podUID"]);
    assert!(text(&after["status"]["lastExit"]["reason"]).starts_with("Exit:"));
    lab.wait_event("ada", "Restarted");
}

#[test]
fn a_pod_that_never_gets_ready_is_replaced_until_error_and_a_new_spec_mends_it() {
    let lab = Lab::shared("unready");
    let good = terminal("ada", &json!({"readyTimeout": "120s"}));
    let mut bad = terminal("ada", &json!({"readyTimeout": "1s"}));
    bad["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] =
        json!({"tcpSocket": {"port": 1}});
    lab.create(MANAGED_TERMINAL, &bad);

    let failed = lab.wait_phase("ada", "Error");
    assert!(
        message(&failed).contains("3 pods in a row")
            && message(&failed).contains("Not ready within 1s"),
        "{failed}"
    );
    assert_eq!(
        (
            &failed["status"]["restarts"],
            text(&failed["status"]["lastExit"]["reason"])
        ),
        (&json!(2), "NotReady")
    );
    lab.wait_event("ada", "PodsKeepFailing");

    lab.edit("ada", &good["spec"]);
    assert_eq!(lab.wait_back(&failed)["status"]["failures"], 0);
}

#[test]
fn a_scheduler_that_keeps_choosing_a_node_that_has_gone_does_not_end_the_terminal() {
    let lab = Lab::shared("misplaced");
    let mut ada = terminal("ada", &json!({}));
    ada["spec"]["template"]["spec"]["schedulerName"] = "this-test".into();
    lab.create(MANAGED_TERMINAL, &ada);

    for node in ["gone", "gone", "gone", "node1"] {
        let binding = json!({"metadata": {"name": "ada"}, "target": {"name": node}});
        eventually("a pod to place", || {
            (lab.request("POST", &lab.path(POD, "ada/binding"), Some(&binding))).ok()
        });
    }
    let status = &lab.wait_phase("ada", "Running")["status"];
    assert_eq!(status["restarts"], 3, "{status}");
}

#[test]
fn a_pod_that_waits_for_its_image_is_not_timed_out_and_a_running_one_outlives_a_new_template() {
    let lab = Lab::shared("pulling");
    let mut ada = terminal("ada", &json!({"readyTimeout": "1s"}));
    let good = ada["spec"]["template"].clone();
    ada["spec"]["template"]["spec"]["containers"][0]["image"] = "lab.invalid/absent:1".into();
    ada["spec"]["template"]["spec"]["containers"][0]["imagePullPolicy"] = "Never".into();
    // With no agent, whose own start would be timed too.
    ada["spec"]["template"]["metadata"] =
        json!({"annotations": {"lastcall.dev/profile": "absent"}});
    lab.create(MANAGED_TERMINAL, &ada);
    let stuck = lab.wait_ready_reason("ada", "ImagePullFailed");
    assert!(text(&condition(&stuck, SERVING)["message"]).contains("lab.invalid/absent:1"));
    assert!(text(&lab.wait_event("ada", "InjectionWarning")["message"]).contains("absent"));
    let stays = |terminal: &Value| {
        throughout(Duration::from_secs(3), "the pod stays", || {
            lab.get(POD, "ada").is_some_and(|pod| {
                uid(&pod) == terminal["status"]["podUID"] && !pods::is_stopping(&pod)
            })
        });
    };
    stays(&stuck);

    lab.edit("ada", &json!({"template": good, "readyTimeout": null}));
    let running = lab.wait_back(&stuck);

    lab.edit(
        "ada",
        &json!({"template": {"metadata": {"labels": {"version": "2"}}}}),
    );
    lab.wait_for(MANAGED_TERMINAL, "ada", "generation 3", |ada| {
        ada["status"]["observedGeneration"] == 3
    });
    stays(&running);
}
