use lastcall_api::Ending;
use lastcall_api::platform::Phases;
use serde_json::json;

use super::*;
use crate::conditions::StoredCondition;
use crate::testing::{at, gone_pod, pod, pod_json, watched};

fn how() -> Recreate {
    Recreate {
        phases: Phases {
            serving: "Running".into(),
            waiting: "Pending".into(),
            failed: "Error".into(),
            stopped: vec!["Idle".into()],
        },
        pod_suffix: "-pod".into(),
        settle_seconds: 3,
        ready_timeout_seconds: 60,
        provisioned_annotation: Some("done".into()),
    }
}

fn phase(phase: &str) -> Status {
    Status::new(
        json!({"phase": phase, "podName": "ada-pod"}).as_object(),
        false,
    )
}

fn given_up(name: &str) -> Status {
    Status {
        given_up: true,
        ..phase(name)
    }
}

fn busy(name: &str) -> Status {
    Status {
        busy: Some(StoredCondition::new("True", "Working", "", None)),
        ..phase(name)
    }
}

/// `Busy` has been unknown since second 9.
fn unknown(reason: &str) -> Status {
    Status {
        busy: Some(StoredCondition::new("Unknown", reason, "", Some(at(9)))),
        ..phase("Pending")
    }
}

fn replacement(state: &str) -> PodSummary {
    PodSummary {
        replacement: true,
        ..pod(state)
    }
}

fn with_manifest() -> Recreation {
    Recreation {
        manifest: Manifest::new(&watched(&pod_json("stopping"))),
        ..Recreation::default()
    }
}

#[track_caller]
fn assert_fails(action: &Action, cause: &str) {
    assert!(
        matches!(action, Action::Fail(message) if message.contains(cause)),
        "{action:?}"
    );
}

#[test]
fn the_phase_follows_the_pod() {
    for (status, pod, expected) in vec![
        (phase("Running"), pod("ready"), Action::Rest),
        (phase("Running"), pod("stopping"), Action::Suspend),
        (phase("Running"), pod("lost"), Action::Suspend),
        (phase("Running"), pod("unready"), Action::Suspend),
        (phase("Error"), pod("stopping"), Action::Suspend),
        (phase("Error"), pod("evicted"), Action::Suspend),
        (phase("Pending"), pod("stopping"), Action::Rest),
        (phase("Pending"), pod("evicted"), Action::DeletePod),
        (phase("Pending"), pod("exited"), Action::Rest),
        (phase("Pending"), pod("starting"), Action::Rest),
        (
            phase("Pending"),
            replacement("starting"),
            Action::Wait(at(60)),
        ),
        (phase("Pending"), replacement("unschedulable"), Action::Rest),
        (phase("Pending"), pod("unready"), Action::Wait(at(60))),
        (busy("Pending"), pod("unready"), Action::Rest),
        (unknown("AgentSilent"), pod("unready"), Action::Wait(at(69))),
        (unknown("NodeLost"), pod("unready"), Action::Wait(at(69))),
        (unknown("NoWatcher"), pod("unready"), Action::Wait(at(60))),
        (
            phase("Pending"),
            PodSummary {
                agent_down: true,
                ..pod("unready")
            },
            Action::Rest,
        ),
        (phase("Pending"), pod("ready"), Action::Wait(at(12))),
        (phase("Idle"), pod("stopping"), Action::Rest),
        (phase("Idle"), pod("evicted"), Action::Rest),
        (phase("Idle"), pod("ready"), Action::Rest),
        (phase("Idle"), replacement("starting"), Action::DeletePod),
        (phase("Idle"), replacement("stopping"), Action::Rest),
        (given_up("Error"), pod("evicted"), Action::Rest),
        (given_up("Pending"), pod("starting"), Action::FailAgain),
        (
            Status {
                deleted: true,
                ..phase("Running")
            },
            pod("evicted"),
            Action::Rest,
        ),
    ] {
        let action =
            Recreation::default().next_action(&how(), &status, Occupant::Own(&pod), None, at(10));
        assert_eq!(action, expected, "{} with {:?}", status.phase, pod.verdict);
    }
}

#[test]
fn a_pod_comes_back_once_a_cull_would_have_shown_itself() {
    let last = gone_pod(Some(Ending::Deleted));
    for (status, now, expected) in [
        (phase("Running"), 0, Action::Suspend),
        (phase("Error"), 0, Action::Suspend),
        (phase("Pending"), 2, Action::Wait(at(3))),
        (phase("Pending"), 3, Action::CreatePod),
        (phase("Idle"), 3, Action::Rest),
        (given_up("Error"), 3, Action::Rest),
        (
            Status {
                deleted: true,
                ..phase("Pending")
            },
            3,
            Action::Rest,
        ),
    ] {
        let mut recreation = with_manifest();
        let action =
            recreation.next_action(&how(), &status, Occupant::Nobody, Some(&last), at(now));
        assert_eq!(action, expected, "{} at {now}", status.phase);
        assert_eq!(
            recreation.manifest.is_none(),
            action == Action::Rest,
            "an API key is kept only while it is needed"
        );
    }
}

#[test]
fn pods_that_keep_being_deleted_come_back_more_slowly() {
    let (mut recreation, last) = (Recreation::default(), gone_pod(Some(Ending::Deleted)));
    let actions = [(); 5].map(|()| {
        recreation.created(Some(&last), at(0));
        recreation.manifest = with_manifest().manifest;
        recreation.next_action(
            &how(),
            &phase("Pending"),
            Occupant::Nobody,
            Some(&last),
            at(0),
        )
    });
    assert_eq!(
        actions,
        [3, 3, 3, 4, 8].map(|second| Action::Wait(at(second)))
    );
}

#[test]
fn a_pod_that_went_unseen_fails_its_resource() {
    let mut recreation = Recreation::default();
    let mut action =
        |status, now| recreation.next_action(&how(), &status, Occupant::Nobody, None, at(now));
    assert_eq!(
        action(
            Status {
                provisioned: false,
                ..phase("Pending")
            },
            0
        ),
        Action::Rest
    );
    assert_eq!(action(phase("Error"), 0), Action::Rest);
    assert_eq!(action(phase("Running"), 0), Action::Wait(at(3)));
    assert_fails(&action(phase("Running"), 3), "was not watching");
}

#[test]
fn a_pod_that_never_gets_ready_fails_its_resource_until_it_does() {
    let mut recreation = Recreation::default();
    let mut action = |status, pod, now| {
        recreation.next_action(&how(), &status, Occupant::Own(&pod), None, at(now))
    };
    assert_fails(
        &action(phase("Pending"), replacement("starting"), 60),
        "not been ready for 60 s",
    );
    assert_eq!(
        action(given_up("Error"), replacement("ready"), 70),
        Action::Wait(at(72))
    );
    assert_eq!(
        action(given_up("Running"), replacement("ready"), 72),
        Action::Resume
    );
}

#[test]
fn pods_that_keep_ending_are_not_made_for_ever() {
    let mut recreation = Recreation::default();
    let action = |recreation: &mut Recreation, state| {
        recreation.next_action(
            &how(),
            &phase("Pending"),
            Occupant::Own(&replacement(state)),
            None,
            at(0),
        )
    };
    for _ in 0..TRIES {
        assert_eq!(action(&mut recreation, "evicted"), Action::DeletePod);
        recreation.created(None, at(0));
    }
    assert_fails(&action(&mut recreation, "evicted"), "low on memory");
    action(&mut recreation, "ready");
    assert_eq!(action(&mut recreation, "evicted"), Action::DeletePod);
}

#[test]
fn a_stranded_resource_waits_for_the_name_and_then_for_its_operator() {
    let mut recreation = Recreation::default();
    let action = |recreation: &mut Recreation, name, pod, now| {
        recreation.next_action(&how(), &phase(name), pod, None, at(now))
    };
    assert_eq!(
        action(&mut recreation, "Running", Occupant::Foreign, 0),
        Action::Suspend
    );
    assert_eq!(
        action(&mut recreation, "Pending", Occupant::Foreign, 20),
        Action::Wait(at(21))
    );
    assert_eq!(
        action(&mut recreation, "Pending", Occupant::Foreign, 200),
        Action::Wait(at(350))
    );
    assert_eq!(
        action(&mut recreation, "Error", Occupant::Nobody, 210),
        Action::AskAgain
    );
    recreation.asked(at(210));
    assert_eq!(
        action(&mut recreation, "Pending", Occupant::Nobody, 211),
        Action::Wait(at(220))
    );
    assert_fails(
        &action(&mut recreation, "Pending", Occupant::Nobody, 220),
        "earlier resource",
    );
}
