//! A terminal and its surroundings, for tests of decisions. Times are seconds since its creation.

use std::sync::Arc;

use jiff::Timestamp;
use lastcall_api::terminal::{Phase, READY, Span};
use lastcall_api::{Busy, Ending, Reason, Verdict};
use serde_json::{Value, json};

use super::children::Child;
use super::plan::{Facts, Plan, Quorum, Step};
use super::quarantine::{Attempt, guarded_plan};
use super::settings::Settings;
use crate::cache::node::NodeState;
use crate::cache::pod::PodSummary;
use crate::cache::terminal::TerminalSummary;
use crate::pace::Pace;
use crate::testing::{at, pod};

#[derive(Clone)]
pub struct Scene {
    pub terminal: TerminalSummary,
    pub facts: Facts,
    pub attempt: Attempt,
    pub settings: Settings,
    /// The status writes so far.
    pub writes: usize,
    /// When the last plan wanted to be looked at again.
    pub due: Option<Timestamp>,
    /// Whether the last plan's step had to run alone.
    pub alone: bool,
    pods_made: usize,
}

impl Scene {
    /// Terminal `ada`, just created, with `spec` merged into the smallest one.
    pub fn new(spec: Value) -> Self {
        let mut object = json!({
            "metadata": {"name": "ada", "namespace": "team", "uid": "t", "generation": 1, "creationTimestamp": at(0)},
            "spec": {"template": {"spec": {"containers": [{"name": "terminal", "image": "image"}]}}},
        });
        json_patch::merge(&mut object, &Value::from_iter([("spec", spec)]));
        Self {
            terminal: serde_json::from_str(&object.to_string()).unwrap(),
            facts: Facts {
                hearing: None,
                pod: None,
                gone: None,
                pace: Pace::default(),
                node: NodeState::NONE,
                nodes_heard_since: Some(Timestamp::UNIX_EPOCH),
                quorum: Quorum::Of(0),
                children: vec![],
            },
            attempt: Attempt::default(),
            settings: Settings {
                sweep: Span::seconds(15),
                ready_timeout: Span::seconds(120),
                request_ttl: Span::seconds(3600),
                pending_capacity: None,
            },
            writes: 0,
            due: None,
            alone: false,
            pods_made: 0,
        }
    }

    /// As [`new`](Self::new), with a pod that has been ready and idle since second 0.
    pub fn running(spec: Value) -> Self {
        let mut scene = Self::new(spec);
        scene.start_pod(0);
        scene.become_(Reason::Ready, 0);
        scene.agent_says(&Busy::Idle, 0);
        assert_eq!(scene.step(0), None);
        scene
    }

    /// Plans, stores the status as the controller would, and returns the step.
    pub fn step(&mut self, second: i64) -> Option<Step> {
        self.attempt = Attempt::of(&self.terminal, Some(&self.attempt));
        let plan = guarded_plan(
            &self.terminal,
            &self.facts,
            &self.attempt,
            &self.settings,
            at(second),
        );
        self.writes += usize::from(plan.status != self.terminal.status);
        // Through JSON, which drops whatever a stored status cannot hold.
        self.terminal.status = serde_json::from_value(json!(plan.status)).unwrap();
        (self.due, self.alone) = (plan.due, plan.alone);
        self.attempt.begin(&plan);
        plan.step
    }

    /// Expects the step that makes a pod, and takes it.
    #[track_caller]
    pub fn start_pod(&mut self, second: i64) {
        assert!(
            matches!(self.step(second), Some(Step::CreatePod(_))),
            "{:?}",
            self.terminal.status
        );
        self.create_pod();
        let ended = self
            .terminal
            .status
            .last_exit
            .as_ref()
            .map(|exit| exit.time.0);
        self.facts.pace.made(ended, at(second));
        assert_eq!(self.step(second), None);
    }

    /// What taking [`Step::CreatePod`] leaves behind.
    pub fn create_pod(&mut self) {
        let (terminal, spec) = (&self.terminal, self.terminal.spec.as_ref().unwrap());
        self.facts.children = Child::WATCHED
            .into_iter()
            .filter_map(|child| Some((child, child.wanted(terminal, spec)?)))
            .collect();
        self.pods_made += 1;
        self.facts.pod = Some(Arc::new(PodSummary {
            uid: format!("pod-{}", self.pods_made),
            name: terminal.name().into(),
            fingerprint: terminal.fingerprint,
            node: Some("node".into()),
            labelled: true,
            has_volume: spec.storage.is_some(),
            has_deadline: terminal.status.approvals_needed.is_some(),
            agent_runs: true,
            ..pod("starting")
        }));
    }

    pub fn pod(&mut self) -> &mut PodSummary {
        Arc::make_mut(self.facts.pod.as_mut().unwrap())
    }

    /// Gives the pod this verdict from `second` on.
    pub fn become_(&mut self, reason: Reason, second: i64) {
        let pod = self.pod();
        pod.verdict = Verdict {
            reason,
            message: format!("{reason:?}."),
        };
        pod.started = !matches!(reason, Reason::Unschedulable | Reason::ImagePullFailed);
        pod.never_ready &= reason != Reason::Ready;
        pod.ready_since = (reason == Reason::Ready).then_some(at(second));
        pod.started_unready_since = (pod.started && reason != Reason::Ready).then_some(at(second));
    }

    /// The pod is being deleted.
    pub fn terminate(&mut self, ending: Ending) {
        self.become_(Reason::Terminating, 0);
        (self.pod().deleted, self.pod().ending) = (Some(at(0)), Some(ending));
    }

    /// The pod has gone.
    pub fn vanish(&mut self, ending: Option<Ending>) {
        self.facts.gone = self.facts.pod.take();
        if let Some(pod) = &mut self.facts.gone {
            Arc::make_mut(pod).ending = ending;
        }
        self.facts.node = NodeState::NONE;
    }

    pub fn agent_says(&mut self, busy: &Busy, second: i64) {
        let mut plan = Plan::from_status(&self.terminal, at(second));
        plan.set(busy.condition());
        self.terminal.status.conditions = plan.status.conditions;
    }

    /// Changes the spec by a merge patch.
    pub fn edit(&mut self, patch: &Value) {
        let mut spec = json!(self.terminal.spec.as_ref().unwrap());
        spec["template"] = self.terminal.template.parse().unwrap_or_default();
        json_patch::merge(&mut spec, patch);
        let edited = Self::new(spec).terminal;
        (
            self.terminal.spec,
            self.terminal.template,
            self.terminal.fingerprint,
        ) = (edited.spec, edited.template, edited.fingerprint);
        *self.terminal.metadata.generation.as_mut().unwrap() += 1;
    }

    /// The phase, and the reason of `Ready`.
    pub fn state(&self) -> (Phase, &str) {
        (self.terminal.status.phase.unwrap(), self.reason(READY))
    }

    pub fn reason(&self, kind: &str) -> &str {
        self.terminal
            .status
            .condition(kind)
            .map_or("", |condition| &condition.reason)
    }

    pub fn message(&self, kind: &str) -> &str {
        &self.terminal.status.condition(kind).unwrap().message
    }

    pub fn last_exit(&self) -> &str {
        &self.terminal.status.last_exit.as_ref().unwrap().reason
    }
}
