//! A terminal that should run gets its pod back.

use super::*;
use crate::hearing::{Contact, Hearing};

#[test]
fn the_cause_of_death_outlives_the_pod_and_counts_once() {
    for (ending, word, said) in [
        (Some(Ending::Deleted), "Deleted", "was deleted"),
        (Some(Ending::Drained), "Evicted", "was evicted"),
        (Some(Ending::Preempted), "Preempted", "was preempted"),
        (Some(Ending::OutOfMemory), "OOMKilled", "out of memory"),
        (Some(Ending::Exited(3)), "Exit:3", "code 3"),
        (None, "Unknown", "nobody saw why"),
    ] {
        let mut scene = Scene::running(json!({}));
        if let Some(ending) = &ending {
            scene.terminate(ending.clone());
            assert_eq!(scene.step(10), None, "its name is still taken");
            assert_eq!(scene.state(), (Phase::Provisioning, "Terminating"));
        }
        // As after a restart of the controller: only the status remembers.
        scene.vanish(None);
        assert_eq!(scene.step(11), Some(Step::CreatePod(None)));
        assert_eq!(
            (scene.reason(SERVING), scene.reason(BUSY)),
            ("PodGone", "PodGone")
        );
        assert!(
            scene.message(SERVING).contains(said),
            "{}",
            scene.message(SERVING)
        );

        scene.start_pod(11);
        assert_eq!(
            (
                scene.last_exit(),
                scene.terminal.status.restarts,
                scene.reason(BUSY)
            ),
            (word, 1, "")
        );
    }
}

#[test]
fn a_finished_pod_is_removed_first() {
    let mut scene = Scene::running(json!({}));
    scene.become_(Reason::Completed, 5);
    scene.pod().ending = Some(Ending::Exited(0));
    assert_eq!(scene.step(5), Some(delete(1)));
    scene.vanish(Some(Ending::Exited(0)));
    scene.start_pod(5);
}

#[test]
fn a_container_that_restarts_in_place_is_counted_and_its_pod_left_alone() {
    let mut scene = Scene::running(json!({}));
    (scene.pod().restarts, scene.pod().last_restart) = (1, Some(Ending::OutOfMemory));
    assert_eq!((scene.step(5), scene.step(6)), (None, None));
    assert_eq!(
        (
            scene.state().0,
            scene.last_exit(),
            scene.terminal.status.restarts
        ),
        (Phase::Running, "OOMKilled", 1)
    );
}

#[test]
fn an_unready_pod_that_could_not_be_deleted_yet_is_kept_if_work_begins_in_it() {
    let mut scene = Scene::running(json!({"readyTimeout": "20s"}));
    scene.become_(Reason::NotReady, 0);
    assert_eq!(scene.step(20), Some(delete(1)));

    scene.agent_says(&Busy::Working(vec![]), 21);
    assert_eq!((scene.step(21), scene.step(YEAR)), (None, None));
    let status = &scene.terminal.status;
    assert_eq!(
        (&status.last_exit, status.restarts, status.failures),
        (&None, 0, 0)
    );

    scene.agent_says(&Busy::Idle, YEAR);
    assert_eq!(scene.step(YEAR), Some(delete(1)));
    assert_eq!(scene.terminal.status.restarts, 1);
}

#[test]
fn a_pod_that_recovers_before_it_could_be_removed_is_kept_and_nothing_is_counted() {
    let endings: [(_, fn(&mut Scene)); 3] = [
        ("NotReady", |scene| scene.become_(Reason::NotReady, 0)),
        ("NodeLost", |scene| {
            scene.facts.node = NodeState::Silent(at(0));
        }),
        ("Replaced", |scene| {
            scene.become_(Reason::ImagePullFailed, 0);
            scene.edit(&json!({"template": {"spec": {"hostname": "new"}}}));
        }),
    ];
    for (reason, befall) in endings {
        let mut scene = Scene::running(json!({}));
        befall(&mut scene);
        let step = scene.step(200);
        assert_eq!((step.is_some(), scene.last_exit()), (true, reason));
        let writes = scene.writes;
        assert_eq!((scene.step(201), scene.writes), (step, writes), "{reason}");

        scene.facts.node = NodeState::NONE;
        scene.become_(Reason::Ready, 202);
        assert_eq!((scene.step(202), scene.state().0), (None, Phase::Running));
        let status = &scene.terminal.status;
        assert_eq!(
            (&status.last_exit, status.restarts, status.failures),
            (&None, 0, 0)
        );
    }
}

#[test]
fn an_unready_pods_clock_starts_again_when_its_agent_falls_silent_or_its_node_is_back() {
    let changes: [fn(&mut Scene); 2] = [
        |scene| {
            scene.facts.hearing = Some(Hearing {
                contact: Contact::Silent,
                ..Hearing::default()
            });
        },
        |scene| {
            scene.facts.node = NodeState::Ready(at(500));
            scene.agent_says(&Busy::Idle, 500);
        },
    ];
    for change in changes {
        let mut scene = Scene::running(json!({}));
        scene.become_(Reason::NotReady, 0);
        scene.agent_says(&Busy::Working(vec![]), 0);
        assert_eq!(scene.step(499), None);
        change(&mut scene);
        assert_eq!((scene.step(500), scene.step(619)), (None, None));
        assert_eq!(scene.step(620), Some(delete(1)));
    }
}

#[test]
fn a_pod_that_never_gets_ready_is_replaced_with_backoff_and_then_given_up() {
    let mut scene = Scene::new(json!({"readyTimeout": "20s"}));
    for (pod, start, next) in [(1, 0, 20), (2, 20, 50)] {
        scene.start_pod(start);
        scene.become_(Reason::CrashLooping, start);
        assert_eq!(
            (scene.step(start + 19), scene.due),
            (None, Some(at(start + 20)))
        );
        assert_eq!(scene.step(start + 20), Some(delete(pod)));
        scene.vanish(Some(Ending::Deleted));
        if next > start + 20 {
            assert_eq!(
                (scene.step(next - 1), scene.state().1),
                (None, "BackingOff")
            );
        }
    }
    scene.start_pod(50);
    scene.become_(Reason::CrashLooping, 50);
    assert_eq!((scene.step(70), scene.step(YEAR)), (None, None));
    assert_eq!(scene.state(), (Phase::Error, "PodsKeepFailing"));
    assert!(
        scene
            .message(READY)
            .contains("Not ready within 20s. CrashLooping.")
    );

    let mut recovered = scene.clone();
    recovered.become_(Reason::Ready, YEAR);
    assert_eq!(
        (
            recovered.step(YEAR + 30),
            recovered.state().0,
            recovered.terminal.status.failures
        ),
        (None, Phase::Running, 0)
    );

    scene.terminal.retry = Some("now".into());
    assert_eq!(scene.step(YEAR), Some(delete(3)));
    scene.vanish(Some(Ending::Deleted));
    scene.start_pod(YEAR);
}

#[test]
fn pods_that_cannot_run_end_in_error_but_deleted_ones_never_do() {
    for (ending, phase) in [
        (Ending::Exited(1), Phase::Error),
        (Ending::Evicted("a taint".into()), Phase::Error),
        (Ending::NodeLost, Phase::Error),
        (Ending::Preempted, Phase::Provisioning),
        (Ending::Deleted, Phase::Provisioning),
    ] {
        let mut scene = Scene::new(json!({}));
        for start in [0, 100, 200] {
            scene.start_pod(start);
            scene.vanish(Some(ending.clone()));
            scene.step(start);
        }
        assert_eq!(scene.state().0, phase, "{ending:?}");
    }
}

#[test]
fn a_new_template_replaces_only_a_pod_that_has_not_started() {
    for (reason, step) in [
        (Reason::Ready, None),
        (Reason::NotReady, None),
        (Reason::ImagePullFailed, Some(delete(1))),
    ] {
        let mut scene = Scene::running(json!({}));
        scene.become_(reason, 0);
        scene.edit(&json!({"idleTimeout": "1h"}));
        assert_eq!(scene.step(1), None, "{reason:?}");
        scene.edit(&json!({"template": {"spec": {"containers": [{"name": "terminal", "image": "other"}]}}}));
        assert_eq!(scene.step(1), step, "{reason:?}");
        assert_eq!(
            (
                scene.terminal.status.observed_generation,
                scene.terminal.status.restarts
            ),
            (Some(3), 0)
        );
    }
}

#[test]
fn waiting_for_a_node_an_image_or_running_work_never_times_out() {
    for reason in [
        Reason::Unschedulable,
        Reason::ImagePullFailed,
        Reason::NotReady,
    ] {
        let mut scene = Scene::running(json!({}));
        scene.become_(reason, 0);
        if reason == Reason::NotReady {
            scene.agent_says(&Busy::Working(vec!["make".into()]), 0);
        }
        assert_eq!(
            (scene.step(YEAR), scene.state()),
            (None, (Phase::Provisioning, reason.as_str()))
        );
    }
}

#[test]
fn the_fourth_short_lived_pod_is_not_replaced_at_once() {
    let mut scene = Scene::new(json!({}));
    for second in 0..4 {
        scene.start_pod(second);
        scene.vanish(Some(Ending::Deleted));
    }
    assert_eq!((scene.step(4), scene.due), (None, Some(at(8))));
    assert_eq!(scene.state(), (Phase::Provisioning, "BackingOff"));
    scene.start_pod(8);
}

#[test]
fn children_follow_the_spec() {
    let restore = |child| Some(Step::Restore(vec![child]));
    let spec = json!({"port": 8000, "storage": {"size": "1Gi", "mountPath": "/h", "deleteWithTerminal": true}});
    for (edit, lost, step) in [
        (json!({}), None, None),
        (json!({}), Some(Child::Service), restore(Child::Service)),
        (json!({}), Some(Child::Account), restore(Child::Account)),
        (json!({"port": 9000}), None, restore(Child::Service)),
        (json!({"port": null}), None, restore(Child::Service)),
        (json!({"storage": null}), None, None),
        (
            json!({"storage": {"deleteWithTerminal": false}}),
            None,
            restore(Child::Claim),
        ),
    ] {
        let mut scene = Scene::running(spec.clone());
        scene.edit(&edit);
        scene
            .facts
            .children
            .retain(|(child, _)| Some(*child) != lost);
        assert_eq!(scene.step(1), step, "{edit} {lost:?}");
    }
}

#[test]
fn a_spec_that_would_harm_others_keeps_its_pod_and_gets_no_other() {
    let ballast = "x".repeat(lastcall_api::terminal::MAX_SPEC_BYTES);
    for (edit, reason) in [
        (json!({"template": {"ballast": ballast}}), "TooLarge"),
        (json!({"port": 80}), "NameReserved"),
    ] {
        let mut scene = Scene::running(json!({}));
        scene.terminal.metadata.name = Some("kubernetes".into());
        scene.edit(&edit);
        assert_eq!(
            (scene.step(1), scene.state()),
            (None, (Phase::Running, reason))
        );
        scene.vanish(Some(Ending::Deleted));
        assert_eq!(
            (scene.step(2), scene.state()),
            (None, (Phase::Error, reason))
        );
        assert_eq!(scene.terminal.status.service_url, None);

        scene.edit(&json!({"port": null, "template": {"spec": {"containers": []}}}));
        scene.start_pod(3);
    }
}
