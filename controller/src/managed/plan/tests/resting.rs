//! A terminal that should not run goes down, and stays down.

use super::*;
use crate::hearing::Hearing;

#[test]
fn an_idle_terminal_is_marked_before_its_pod_goes_and_only_newer_activity_wakes_it() {
    let mut scene = Scene::running(json!({"idleTimeout": "1m"}));
    scene.terminal.activity = Some(at(30));
    assert_eq!((scene.step(89), scene.due), (None, Some(at(90))));
    assert_eq!(
        (scene.step(90), scene.state().0),
        (Some(delete(1)), Phase::Idle)
    );
    scene.vanish(Some(Ending::Deleted));

    scene.edit(&json!({"idleTimeout": "2m"}));
    for activity in [Some(at(30)), Some(at(10)), None] {
        scene.terminal.activity = activity;
        assert_eq!((scene.step(YEAR), scene.state().0), (None, Phase::Idle));
    }
    assert_eq!(
        (scene.last_exit(), scene.terminal.status.restarts),
        ("Idle", 0)
    );

    scene.terminal.activity = Some(at(31));
    scene.start_pod(YEAR);
    scene.become_(Reason::Ready, YEAR);
    scene.agent_says(&Busy::Idle, YEAR);
    assert_eq!(
        (scene.step(YEAR + 119), scene.state().0),
        (None, Phase::Running)
    );
}

#[test]
fn a_terminal_that_is_or_may_be_busy_is_never_culled() {
    let doubts: [fn(&mut Scene); 5] = [
        |scene| scene.agent_says(&Busy::InUse, 1),
        |scene| scene.agent_says(&Busy::Working(vec!["make".into()]), 1),
        |scene| scene.agent_says(&Busy::NoWatcher, 1),
        |scene| {
            scene
                .terminal
                .status
                .conditions
                .retain(|condition| condition.type_ != BUSY);
        },
        |scene| scene.pod().agent_runs = false,
    ];
    for doubt in doubts {
        let mut scene = Scene::running(json!({"idleTimeout": "1m"}));
        doubt(&mut scene);
        assert_eq!((scene.step(YEAR), scene.state().0), (None, Phase::Running));
    }
}

#[test]
fn idleness_counts_from_the_end_of_the_work() {
    let mut scene = Scene::running(json!({"idleTimeout": "1m"}));
    scene.agent_says(&Busy::Working(vec!["make".into()]), 1);
    scene.agent_says(&Busy::Idle, 500);
    assert_eq!((scene.step(559), scene.step(560)), (None, Some(delete(1))));
}

#[test]
fn nothing_is_culled_until_its_agent_has_called_it_idle_after_the_time_ran_out() {
    let mut scene = Scene::running(json!({"idleTimeout": "1m"}));
    let vouched = |second| {
        Some(Hearing {
            vouched: Some(at(second)),
            ..Default::default()
        })
    };
    scene.facts.hearing = vouched(59);
    assert_eq!((scene.step(70), scene.due), (None, Some(at(71))));
    scene.facts.hearing = vouched(71);
    assert_eq!(scene.step(71), Some(delete(1)));
}

#[test]
fn a_pod_that_could_not_be_deleted_yet_is_kept_once_the_grounds_for_that_have_gone() {
    let idle = json!({"idleTimeout": "1m"});
    let cases: [(_, fn(&mut Scene)); 6] = [
        (&idle, |scene| scene.agent_says(&Busy::Working(vec![]), 61)),
        (&idle, |scene| scene.agent_says(&Busy::InUse, 61)),
        (&idle, |scene| scene.terminal.activity = Some(at(61))),
        (&idle, |scene| scene.edit(&json!({"idleTimeout": "1h"}))),
        (&json!({"stopped": true}), |scene| {
            scene.edit(&json!({"stopped": false}));
        }),
        (&json!({"maxLifetime": "1m"}), |scene| {
            scene.edit(&json!({"maxLifetime": "1h"}));
        }),
    ];
    for (spec, change) in cases {
        let mut scene = Scene::running(json!({}));
        scene.edit(spec);
        assert_eq!(scene.step(60), Some(delete(1)));
        assert_eq!(scene.step(61), Some(delete(1)));
        let mut deleted = scene.clone();

        change(&mut scene);
        assert_eq!((scene.step(62), scene.state().0), (None, Phase::Running));
        let status = &scene.terminal.status;
        assert_eq!((&status.last_exit, status.restarts), (&None, 0));

        deleted.terminate(Ending::Deleted);
        change(&mut deleted);
        assert_eq!(deleted.step(62), None);
        assert!(matches!(
            deleted.last_exit(),
            "Idle" | "Stopped" | "Expired"
        ));
    }
}

#[test]
fn a_cull_that_was_held_up_needs_the_agents_word_again_and_wakes_nothing_meanwhile() {
    let mut scene = Scene::running(json!({"idleTimeout": "1m"}));
    assert_eq!(scene.step(60), Some(delete(1)));
    let writes = scene.writes;

    // Work may have begun behind a cut link.
    scene.facts.hearing = Some(Hearing::default());
    assert_eq!((scene.step(80), scene.writes), (None, writes));
    let mut drained = scene.clone();
    drained.vanish(Some(Ending::Drained));
    assert_eq!((drained.step(81), drained.state().0), (None, Phase::Idle));

    scene.facts.hearing = Some(Hearing {
        vouched: Some(at(90)),
        ..Hearing::default()
    });
    assert_eq!((scene.step(90), scene.writes), (Some(delete(1)), writes));
}

#[test]
fn its_lifetime_ends_even_a_busy_terminal_and_waking_does_not_renew_it() {
    let mut scene = Scene::running(json!({"maxLifetime": "1h"}));
    scene.agent_says(&Busy::Working(vec!["make".into()]), 1);
    assert_eq!(
        (scene.step(3599), scene.step(3600)),
        (None, Some(delete(1)))
    );
    scene.vanish(Some(Ending::Deleted));
    scene.terminal.activity = Some(at(4000));
    scene.terminal.retry = Some("now".into());
    assert_eq!((scene.step(4000), scene.state().0), (None, Phase::Expired));

    scene.edit(&json!({"maxLifetime": "2h"}));
    scene.start_pod(4000);
}

#[test]
fn a_whole_life_is_a_handful_of_writes_and_rest_is_none() {
    let mut scene = Scene::running(json!({"port": 8000, "apiKey": {"env": "KEY"}}));
    assert_eq!((scene.step(YEAR), scene.writes), (None, 3));

    scene.edit(&json!({"stopped": true}));
    assert_eq!(
        (scene.step(YEAR), scene.state().0),
        (Some(delete(1)), Phase::Stopping)
    );
    scene.terminate(Ending::Deleted);
    assert_eq!(scene.step(YEAR), None);
    scene.vanish(Some(Ending::Deleted));
    assert_eq!((scene.step(YEAR), scene.step(2 * YEAR)), (None, None));
    assert_eq!(
        (
            scene.state().0,
            scene.terminal.status.restarts,
            scene.writes
        ),
        (Phase::Stopped, 0, 6)
    );
}

#[test]
fn a_late_word_from_the_agent_of_a_pod_that_is_gone_is_corrected() {
    let mut scene = Scene::running(json!({}));
    let serving = scene.terminal.status.conditions.clone();
    scene.edit(&json!({"stopped": true}));
    scene.vanish(None);
    scene.step(1);
    scene.terminal.status.conditions = serving;
    scene.step(2);
    assert_eq!(
        (scene.reason(SERVING), scene.reason(BUSY)),
        ("PodGone", "PodGone")
    );
}

#[test]
fn a_terminal_that_is_being_deleted_gets_nothing_back() {
    let mut scene = Scene::running(json!({"port": 8000}));
    scene.terminal.metadata.deletion_timestamp = Some(at(1).into());
    scene.vanish(Some(Ending::Deleted));
    scene.facts.children.clear();
    assert_eq!((scene.step(2), scene.state().0), (None, Phase::Stopping));
}
