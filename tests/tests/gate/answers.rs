//! What the gate answers to single evictions, on a node that nobody has marked.

use std::time::Duration;

use lastcall_api::names::EVICTION_HELD;
use lastcall_api::reason::HoldReason;
use lastcall_tests::{BUDGET, BUSY, Lab, POD, eventually, pods, takes_at_least, throughout};
use serde_json::json;

use crate::support::{dry_run_in_options, held, hold, start, start_busy, terminal, wait_evicted};

const HOOK: &str = "/.lastcall/lastcall-hook";

#[test]
fn work_of_a_second_is_held_until_it_ends_and_its_user_is_warned() {
    let lab = Lab::shared("gate-busy");
    let (pod, mut user) = start_busy(&lab, "ada", "held");

    let message = held(lab.try_evict("ada"));
    // Between two sleeps, the job is only its shell.
    let names = |program| message.contains(&format!("terminal ada is running {program};"));
    assert!(names("sleep") || names("sh"), "{message}");
    assert!(
        message.contains("or in 1 h") || message.contains("or in 59 min"),
        "{message}"
    );
    user.wait_text("This terminal's pod is being evicted. This terminal stops when its running work ends, or in");
    lab.wait_event("ada", "Requested");

    lab.end_job("ada");
    wait_evicted(&lab, "ada");
    user.wait_text("job-finished");
    lab.wait_gone(POD, &pod);
}

#[test]
fn an_idle_terminal_goes_at_once_with_the_grace_period_of_its_plain_twin() {
    let lab = Lab::shared("gate-idle");
    let mut labelled = terminal(&lab, "labelled", "held");
    labelled["spec"]["containers"][0]["command"] = json!(["sleep", "inf"]);
    let mut plain = labelled.clone();
    plain["metadata"] = json!({"name": "plain"});
    lab.create(POD, &plain);
    let labelled = lab.start(&labelled);
    lab.wait_ready("plain");
    lab.wait_reason(POD, "labelled", BUSY, "Idle");
    assert_eq!(labelled["spec"]["terminationGracePeriodSeconds"], 36);

    for name in ["labelled", "plain"] {
        lab.evict(name);
        let grace = &lab.get(POD, name).unwrap()["metadata"]["deletionGracePeriodSeconds"];
        assert_eq!(grace, 30, "{name}");
        assert_eq!(hold(&lab, name), None);
    }
}

#[test]
fn a_callers_grace_period_stands_unless_it_only_repeats_the_pods_as_the_autoscaler_does() {
    let lab = Lab::shared("gate-grace");
    for (name, asked, expected) in [("repeated", 36, 30), ("chosen", 35, 35)] {
        let mut pod = terminal(&lab, name, "held");
        pod["spec"]["containers"][0]["command"] = json!(["sleep", "inf"]);
        lab.start(&pod);
        lab.wait_reason(POD, name, BUSY, "Idle");
        let options = json!({"deleteOptions": {"gracePeriodSeconds": asked}});
        lab.try_evict_with(name, "", &options).unwrap();
        let grace = &lab.get(POD, name).unwrap()["metadata"]["deletionGracePeriodSeconds"];
        assert_eq!(grace, expected, "{name}");
    }
}

#[test]
fn a_hold_ends_at_its_bound_whatever_the_user_does_and_the_hook_still_waits() {
    let lab = Lab::shared("gate-bound");
    let _user = start_busy(&lab, "ada", "briefly-held");
    lab.exec("ada", &[HOOK, "hold", "1h"]);

    takes_at_least(Duration::from_secs(18), "the hold", || {
        held(lab.try_evict("ada"));
        let first = hold(&lab, "ada").unwrap();
        assert_eq!(first.until.duration_since(first.since).as_secs(), 20);
        lab.patch(
            POD,
            "ada",
            &json!({"metadata": {"annotations": {"lastcall.dev/profile": "held"}}}),
        );
        let longer = json!({"metadata": {"annotations": {"lastcall.dev/notice": "1h"}}});
        held(lab.try_evict_with("ada", "", &longer));
        assert_eq!(hold(&lab, "ada").unwrap().until, first.until);
        wait_evicted(&lab, "ada");
    });
    lab.wait_event("ada", "DeadlineReached");
}

#[test]
fn a_dry_run_gets_the_true_answer_and_leaves_no_trace() {
    let lab = Lab::shared("gate-dry");
    let (_, user) = start_busy(&lab, "ada", "held");
    let forms = [("?dryRun=All", json!({})), ("", dry_run_in_options())];

    for (query, changes) in &forms {
        held(lab.try_evict_with("ada", query, changes));
    }
    throughout(Duration::from_secs(3), "no clock and no warning", || {
        hold(&lab, "ada").is_none() && !user.output().contains("lastcall")
    });

    lab.end_job("ada");
    for (query, changes) in &forms {
        eventually("a yes", || lab.try_evict_with("ada", query, changes).ok());
    }
    assert!(!pods::is_stopping(&lab.get(POD, "ada").unwrap()));
}

#[test]
fn the_cluster_autoscalers_older_eviction_is_held_too() {
    let lab = Lab::shared("gate-v1beta1");
    let _user = start_busy(&lab, "ada", "held");
    let older = json!({"apiVersion": "policy/v1beta1"});
    held(lab.try_evict_with("ada", "", &older));
    lab.end_job("ada");
    eventually("a yes", || lab.try_evict_with("ada", "", &older).ok());
}

#[test]
fn a_descheduler_warns_once_and_does_not_win_by_having_asked() {
    let lab = Lab::shared("gate-cycle");
    let (_, mut user) = start_busy(&lab, "ada", "briefly-held");

    held(lab.try_evict("ada"));
    user.wait_text("is being evicted");
    lab.wait_reason(POD, "ada", EVICTION_HELD, "CalledOff");
    user.wait_text("The eviction is called off");

    // Its next cycle, after the first hold's 20 s would have run out.
    held(lab.try_evict("ada"));
    assert_eq!(hold(&lab, "ada").unwrap().reason, HoldReason::Deferred);
    throughout(Duration::from_secs(3), "no second warning", || {
        user.output().matches("is being evicted").count() == 1
    });
}

#[test]
fn a_terminal_whose_state_is_unknown_is_not_held_and_gets_its_hook() {
    let lab = Lab::shared("gate-unknown");
    let (_, mut user) = start_busy(&lab, "ada", "held");
    lab.exec("ada", &["killall", "-KILL", "lastcall-hook"]);
    lab.wait_for(POD, "ada", "unknown", |pod| {
        lastcall_tests::condition(pod, BUSY)["status"] == "Unknown"
    });

    lab.evict("ada");
    user.wait_text("This terminal is stopping");
}

#[test]
fn work_whose_agent_falls_silent_is_held_until_that_counts_as_cut_off() {
    let lab = Lab::shared("gate-silent");
    let (pod, mut user) = start_busy(&lab, "ada", "held");
    lab.wait_reason(POD, "ada", BUSY, "Working");
    lab.iptables_in(&pod, "-A OUTPUT -p tcp --dport 9443 -j DROP");

    // Dry runs, since a stored hold would be a reason of its own to wait.
    eventually("its last word to be too old", || {
        let why = held(lab.try_evict_with("ada", "", &dry_run_in_options()));
        why.contains("is about to say").then_some(())
    });
    wait_evicted(&lab, "ada");
    user.wait_text("This terminal is stopping");
}

#[test]
fn a_budget_is_never_overridden_and_starts_no_second_hold() {
    let lab = Lab::shared("gate-budget");
    let _user = start_busy(&lab, "ada", "held");
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"run": lab.namespace}}});
    lab.create(BUDGET, &json!({"metadata": {"name": "keep"}, "spec": spec}));
    lab.wait_for(BUDGET, "keep", "counting its pod", |it| {
        it["status"]["currentHealthy"] == 1
    });

    held(lab.try_evict("ada"));
    let until = hold(&lab, "ada").unwrap().until;
    lab.end_job("ada");
    eventually("the budget's refusal", || {
        let refusal = lab.try_evict("ada").unwrap_err();
        refusal.message.contains("disruption budget").then_some(())
    });
    lab.start_work("ada");
    held(lab.try_evict("ada"));
    assert_eq!(hold(&lab, "ada").unwrap().until, until);

    lab.end_work("ada");
    lab.delete(BUDGET, "keep");
    wait_evicted(&lab, "ada");
}

#[test]
fn a_users_hold_counts_as_work_within_the_profiles_bound_until_they_end_it() {
    let lab = Lab::shared("gate-user");
    start(&lab, "ada", "briefly-held");

    let granted = lab.exec("ada", &[HOOK, "hold", "2h"]);
    assert!(
        granted.contains("1 h, the most that its profile allows"),
        "{granted}"
    );
    let busy = lab.exec("ada", &[HOOK, "busy"]);
    assert!(busy.starts_with("busy: hold"), "{busy}");
    held(lab.try_evict_with("ada", "?dryRun=All", &json!({})));

    lab.exec("ada", &[HOOK, "hold", "--end"]);
    eventually("a yes", || {
        lab.try_evict_with("ada", "?dryRun=All", &json!({})).ok()
    });

    takes_at_least(Duration::from_secs(4), "a short hold", || {
        lab.exec("ada", &[HOOK, "hold", "5s"]);
        eventually("a yes", || {
            lab.try_evict_with("ada", "?dryRun=All", &json!({})).ok()
        })
    });
}
