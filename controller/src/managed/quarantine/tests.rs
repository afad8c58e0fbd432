use serde_json::json;

use super::*;
use crate::cache::node::NodeState;
use crate::hearing::{Contact, Hearing};
use crate::managed::scene::Scene;
use crate::testing::at;

fn handling(scene: &Scene) -> (&str, HandlingState, u8) {
    let handling = scene.terminal.status.handling.as_ref().unwrap();
    (&handling.step, handling.state, handling.tries)
}

fn fail(scene: &mut Scene, reason: ReadyReason, second: i64) {
    scene.attempt.end(
        Err(StepError {
            reason,
            message: "No.".into(),
        }),
        at(second),
    );
}

#[test]
fn a_step_that_keeps_killing_the_controller_is_tried_alone_and_then_not_at_all() {
    let mut scene = Scene::new(json!({}));
    for tries in 1..=MAX_TRIES {
        assert!(scene.step(0).is_some());
        assert_eq!(
            (handling(&scene), scene.alone),
            (("CreatePod", HandlingState::InProgress, tries), tries > 1)
        );
        scene.attempt = Attempt::default();
    }
    assert_eq!(
        (scene.step(0), scene.step(9999), scene.writes),
        (None, None, 4)
    );
    assert_eq!(
        (scene.state(), handling(&scene)),
        (
            (Phase::Error, "Quarantined"),
            ("CreatePod", HandlingState::Failed, 3)
        )
    );

    let fresh_starts: [fn(&mut Scene); 2] = [
        |scene| scene.terminal.retry = Some("now".into()),
        |scene| scene.edit(&json!({"port": 80})),
    ];
    for fresh_start in fresh_starts {
        let mut scene = scene.clone();
        fresh_start(&mut scene);
        scene.start_pod(9999);
        assert_eq!(handling(&scene), ("CreatePod", HandlingState::Done, 1));
    }
}

#[test]
fn a_step_keeps_its_tries_while_each_new_process_waits_for_the_agent() {
    let idle = Hearing {
        vouched: Some(at(60)),
        ..Hearing::default()
    };
    let silent = Hearing {
        contact: Contact::Silent,
        ..Hearing::default()
    };
    for (node, hearing) in [(NodeState::NONE, idle), (NodeState::Silent(at(0)), silent)] {
        let mut scene = Scene::running(json!({"idleTimeout": "1m"}));
        (scene.facts.node, scene.pod().agent_started) = (node, true);
        scene.step(1);
        for tries in 1..=MAX_TRIES + 1 {
            scene.attempt = Attempt::default();
            scene.facts.hearing = Some(Hearing::default());
            assert_eq!(scene.step(60), None);
            scene.facts.hearing = Some(hearing.clone());
            assert_eq!(scene.step(60).is_some(), tries <= MAX_TRIES, "{node:?}");
        }
        assert_eq!(scene.state(), (Phase::Error, "Quarantined"));
    }
}

#[test]
fn a_try_whose_record_lost_a_race_is_still_counted_and_still_alone() {
    let mut scene = Scene::new(json!({}));
    scene.step(0);
    scene.attempt = Attempt::default();
    let stored = scene.terminal.status.clone();
    scene.step(1);
    scene.terminal.status = stored;
    scene.step(1);
    assert_eq!((handling(&scene).2, scene.alone), (2, true));
}

#[test]
fn a_step_that_took_effect_before_the_controller_died_is_done() {
    let mut scene = Scene::new(json!({}));
    scene.step(0);
    scene.create_pod();
    scene.attempt = Attempt::default();
    assert_eq!(
        (scene.step(1), handling(&scene)),
        (None, ("CreatePod", HandlingState::Done, 1))
    );
}

#[test]
fn three_panics_set_a_terminal_aside_in_a_step_or_before_one() {
    for step in ["CreatePod", "Plan"] {
        let mut scene = Scene::new(json!({}));
        scene.attempt = Attempt::of(&scene.terminal, None);
        for _ in 0..MAX_TRIES {
            assert!(step == "Plan" || scene.step(0).is_some());
            scene.attempt.panic();
        }
        assert_eq!((scene.step(0), scene.step(1)), (None, None));
        assert_eq!(
            (scene.state().0, handling(&scene)),
            (Phase::Error, (step, HandlingState::Failed, 3))
        );
    }
}

#[test]
fn an_outage_or_a_refusal_is_never_counted_and_costs_no_more_writes() {
    for reason in [
        ReadyReason::ApiUnavailable,
        ReadyReason::Refused,
        ReadyReason::NameTaken,
    ] {
        let mut scene = Scene::new(json!({}));
        for second in (0..20).map(|round| round * 16) {
            assert!(scene.step(second).is_some() && !scene.alone);
            fail(&mut scene, reason, second);
            assert_eq!(scene.step(second), None, "it waits first");
        }
        assert_eq!(
            (scene.state(), scene.message(READY), scene.writes),
            ((Phase::Provisioning, reason.as_str()), "No.", 2)
        );

        scene.attempt = Attempt::default();
        scene.start_pod(999);
        assert_eq!(handling(&scene), ("CreatePod", HandlingState::Done, 1));
    }
}

#[test]
fn an_invalid_pod_is_not_tried_again_even_after_a_restart() {
    let mut scene = Scene::new(json!({}));
    scene.step(0);
    fail(&mut scene, ReadyReason::Invalid, 0);
    scene.step(0);
    scene.attempt = Attempt::default();
    assert_eq!(
        (scene.step(9999), scene.state()),
        (None, (Phase::Error, "Invalid"))
    );
}

#[test]
fn a_terminal_that_does_not_decode_keeps_its_pod_and_a_true_status() {
    let mut scene = Scene::running(json!({}));
    scene.terminal.spec = Err("it has no spec".into());
    assert_eq!(
        (scene.step(1), scene.state()),
        (None, (Phase::Error, "Invalid"))
    );
    assert_eq!(handling(&scene), ("Decode", HandlingState::Failed, 1));

    scene.vanish(None);
    assert_eq!(
        (scene.step(2), scene.reason(lastcall_api::names::SERVING)),
        (None, "PodGone")
    );
}
