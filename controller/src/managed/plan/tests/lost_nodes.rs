//! A pod is forced off its node only when nothing can still run there.

use lastcall_api::link::BusyUpdate;

use super::*;
use crate::hearing::{Contact, Hearing};

#[test]
fn a_scheduler_that_keeps_choosing_a_lost_node_uses_up_no_tries() {
    for is_forced in [true, false] {
        let mut scene = Scene::new(json!({}));
        for start in [100, 200, 300] {
            scene.start_pod(start);
            scene.pod().scheduled = true;
            if is_forced {
                scene.facts.node = NodeState::Silent(at(0));
                assert!(matches!(scene.step(start), Some(Step::ForcePod(_))));
            }
            scene.vanish(Some(Ending::NodeLost));
            scene.step(start);
        }
        let status = &scene.terminal.status;
        assert_eq!((status.restarts, status.failures), (3, 0), "{is_forced}");
        scene.start_pod(400);
    }
}

#[test]
fn a_pod_on_a_lost_node_is_forced_only_when_it_can_write_to_nothing() {
    let lost = NodeState::Silent(at(100));
    for (volume, node, others, second, forced, reason) in [
        (false, lost, Some(0), 129, false, "NodeLost"),
        (false, lost, Some(0), 130, true, "NodeLost"),
        (false, lost, None, YEAR, false, "NodeLost"),
        // The first node is back after an outage of the control plane.
        (false, lost, Some(200), 229, false, "NodeLost"),
        (false, lost, Some(200), 230, true, "NodeLost"),
        (true, lost, Some(0), YEAR, false, "AwaitingFence"),
        (true, NodeState::Fenced, Some(0), 101, true, "NodeLost"),
    ] {
        let mut scene = Scene::running(json!({}));
        (
            scene.pod().has_volume,
            scene.facts.node,
            scene.facts.nodes_heard_since,
        ) = (volume, node, others.map(at));
        assert_eq!(
            scene.step(second),
            forced.then(|| Step::ForcePod("pod-1".into())),
            "{volume} {node:?} {second}"
        );
        assert_eq!(
            (scene.state(), scene.reason(SERVING), scene.reason(BUSY)),
            ((Phase::Provisioning, reason), "NodeLost", "NodeLost")
        );
    }
}

#[test]
fn a_pod_whose_agent_is_heard_outlives_its_nodes_silence() {
    let working = || Busy::Working(vec!["make".into()]);
    for (state, deleted, second, forced) in [
        (Busy::Idle, None, YEAR, false),
        (Busy::Idle, Some(400), 401, true),
        (working(), Some(400), 669, false),
        (working(), Some(400), 670, true),
    ] {
        let mut scene = Scene::running(json!({}));
        scene.facts.node = NodeState::Silent(at(100));
        (scene.pod().deleted, scene.pod().grace) = (deleted.map(at), 270);
        scene.facts.hearing = Some(Hearing {
            contact: Contact::Linked,
            busy: Some(BusyUpdate {
                state,
                volume_full: None,
                only_corrects: false,
                keep_alive: None,
            }),
            vouched: Some(at(second)),
            ..Hearing::default()
        });
        let force = Step::ForcePod("pod-1".into());
        assert_eq!(scene.step(second) == Some(force), forced, "{second}");
    }
}

#[test]
fn a_pod_on_a_silent_node_is_forced_away_only_once_its_agent_is_silent_too() {
    for (contact, agent_started, deleted, forced) in [
        (Contact::Awaited, true, None, false),
        (Contact::Unlinked, true, None, false),
        (Contact::Silent, true, None, true),
        (Contact::Awaited, false, None, true),
        (Contact::Awaited, true, Some(400), false),
        (Contact::Awaited, true, Some(130), true),
        (Contact::Silent, true, Some(400), true),
    ] {
        let mut scene = Scene::running(json!({}));
        scene.facts.node = NodeState::Silent(at(100));
        scene.facts.hearing = Some(Hearing {
            contact,
            ..Hearing::default()
        });
        let pod = scene.pod();
        (pod.agent_started, pod.deleted, pod.grace) = (agent_started, deleted.map(at), 270);
        assert_eq!(
            scene.step(401),
            forced.then(|| Step::ForcePod("pod-1".into())),
            "{contact:?} {agent_started} {deleted:?}"
        );
    }
}

#[test]
fn a_node_whose_kubelet_reports_keeps_its_pod_however_unready() {
    let mut scene = Scene::running(json!({}));
    scene.facts.node = NodeState::NotReady;
    assert_eq!((scene.step(YEAR), scene.state().0), (None, Phase::Running));
}

#[test]
fn a_node_that_comes_back_in_time_keeps_its_pod() {
    let mut scene = Scene::running(json!({}));
    scene.facts.node = NodeState::Silent(at(100));
    scene.step(110);
    scene.facts.node = NodeState::NONE;
    assert_eq!(
        (
            scene.step(200),
            scene.state().0,
            scene.terminal.status.restarts
        ),
        (None, Phase::Running, 0)
    );
}
