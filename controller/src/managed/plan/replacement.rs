//! When a terminal's pod is made, replaced, forced away or given up.

use jiff::Timestamp;
use lastcall_api::terminal::{Phase, READY, Span};
use lastcall_api::{Ending, ReadyReason, Reason, Verdict, names};

use super::draft::{Plan, Step};
use super::facts::Planner;
use super::intent::Down;
use super::report::{MAX_FAILURES, Tally, has_recorded_end, record_end, verdict, withdraw_end};
use crate::cache::node::NodeState;
use crate::cache::pod::PodSummary;
use crate::clock::after;
use crate::conditions::StoredCondition;
use crate::pace::HEALTHY_SPELL;

/// The wait before the next pod grows by this with each failure after the first.
const BACKOFF: Span = Span::seconds(10);
/// The reason for the end of a pod that was unready for too long.
const NOT_READY: &str = "NotReady";
/// The same for an unready one that made way for a new spec.
const REPLACED: &str = "Replaced";

impl Planner<'_> {
    /// For a terminal that should run.
    pub(super) fn keep_up(&self, plan: &mut Plan, deadline: Option<Span>) {
        let name = self.terminal.name();
        let second_chance =
            self.terminal.has_unobserved_change() && plan.status.failures >= MAX_FAILURES;
        if self.terminal.has_unobserved_change() {
            plan.status.failures = 0;
        }
        let Some(pod) = &self.facts.pod else {
            return self.make_pod(plan, deadline);
        };
        let verdict = verdict(pod, self.facts.node);
        self.reconsider_end(plan, pod, &verdict);

        let outdated = !pod.started
            && pod
                .fingerprint
                .zip(self.terminal.fingerprint)
                .is_some_and(|(made, now)| made != now);
        if !verdict.is_serving() && (second_chance || outdated) {
            let message =
                format!("Pod {name} was not ready, and made way for one from the present spec.");
            record_end(plan, &pod.uid, REPLACED, message, Tally::Nothing);
        }
        if plan.status.failures > 0
            && pod
                .ready_since
                .is_some_and(|since| plan.has_come(after(since, HEALTHY_SPELL)))
        {
            plan.status.failures = 0;
        }
        let overdue = self.overdue(plan, pod, &verdict);
        match &overdue {
            Some(why) if plan.status.failures < MAX_FAILURES - 1 => {
                record_end(plan, &pod.uid, NOT_READY, why.clone(), Tally::Failure);
            }
            Some(_) => plan.status.failures = MAX_FAILURES,
            None => {}
        }

        if plan.status.failures >= MAX_FAILURES && !verdict.is_serving() {
            // The last pod is kept, for its logs and in case it recovers.
            self.give_up(plan, overdue.as_ref().unwrap_or(&verdict.message));
        } else if has_recorded_end(plan, &pod.uid) || verdict.reason == Reason::NodeLost {
            match plan
                .status
                .last_exit
                .clone()
                .filter(|_| pod.ending.is_none() && verdict.reason != Reason::NodeLost)
            {
                Some(exit) => plan.say(Phase::Provisioning, ReadyReason::Replacing, exit.message),
                None => say_verdict(plan, pod, verdict),
            }
            self.remove(plan, pod);
        } else {
            say_verdict(plan, pod, verdict);
            plan.step = (!pod.labelled).then(|| Step::Relabel(pod.uid.clone()));
        }
    }

    /// For a terminal that should not. The phase is written before the pod is deleted, so the
    /// pod's going is never taken for an accident.
    pub(super) fn bring_down(&self, plan: &mut Plan, down: &Down) {
        plan.status.failures = 0;
        let Some(pod) = &self.facts.pod else {
            return plan.say(down.phase, down.reason, &down.message);
        };
        if down.phase == Phase::Stopped {
            plan.say(
                Phase::Stopping,
                ReadyReason::Stopping,
                "Stopped on request; waiting for the pod to go.",
            );
        } else {
            plan.say(down.phase, down.reason, &down.message);
        }
        let message = format!(
            "Pod {} was deleted because the terminal is {}.",
            self.terminal.name(),
            down.reason.as_str().to_lowercase()
        );
        record_end(
            plan,
            &pod.uid,
            down.reason.as_str(),
            message,
            Tally::Nothing,
        );
        self.remove(plan, pod);
    }

    /// Takes back an end that we decided on and could not yet carry out, if the grounds have gone.
    fn reconsider_end(&self, plan: &mut Plan, pod: &PodSummary, verdict: &Verdict) {
        use ReadyReason::{Expired, Idle, Stopped};
        let is_pending = pod.ending.is_none() && has_recorded_end(plan, &pod.uid);
        let Some(exit) = plan.status.last_exit.clone().filter(|_| is_pending) else {
            return;
        };
        let is_usable = verdict.is_serving() || is_busy(plan);
        let tally = match exit.reason.as_str() {
            NOT_READY if is_usable => Tally::Failure,
            REPLACED if is_usable => Tally::Nothing,
            lost if lost == Ending::NodeLost.word() && !self.must_force(plan, pod) => {
                Tally::of(Some(&Ending::NodeLost), Some(pod))
            }
            down if matches!(ReadyReason::parse(down), Some(Idle | Stopped | Expired)) => {
                Tally::Nothing
            }
            _ => return,
        };
        withdraw_end(plan, tally);
    }

    /// Takes the next step towards being rid of a pod whose end is on record, or that is lost.
    pub(super) fn remove(&self, plan: &mut Plan, pod: &PodSummary) {
        let (name, node) = (
            self.terminal.name(),
            pod.node.as_deref().unwrap_or_default(),
        );
        if matches!(self.facts.node, NodeState::Silent(_)) && pod.has_volume {
            let message = format!(
                "Node {node} has stopped answering, and pod {name} may still be writing to its volume. Once the machine is off, delete the node or taint it node.kubernetes.io/out-of-service."
            );
            plan.say(
                plan.status.phase.unwrap_or(Phase::Provisioning),
                ReadyReason::AwaitingFence,
                message,
            );
        }
        if self.must_force(plan, pod) {
            let lost = Some(&Ending::NodeLost);
            let message = if pod.never_ready && self.facts.node == NodeState::Fenced {
                format!("Pod {name} never ran: node {node} does not exist, or is out of service.")
            } else {
                Verdict::gone(name, lost).message
            };
            record_end(
                plan,
                &pod.uid,
                &Ending::NodeLost.word(),
                message,
                Tally::of(lost, Some(pod)),
            );
            plan.step = Some(Step::ForcePod(pod.uid.clone()));
        } else if has_recorded_end(plan, &pod.uid) && pod.deleted.is_none() {
            let delete = Some(Step::DeletePod(pod.uid.clone()));
            plan.step = delete.filter(|it| plan.postponed.as_ref() != Some(it));
        }
    }

    fn make_pod(&self, plan: &mut Plan, deadline: Option<Span>) {
        let failures = plan.status.failures;
        let last = plan.status.last_exit.clone();
        let why = last.as_ref().map_or("", |exit| &exit.message);
        if failures >= MAX_FAILURES {
            return self.give_up(plan, why);
        }
        let not_before = last.as_ref().and_then(|exit| {
            let after_failures = (1..failures).fold(exit.time.0, |time, _| BACKOFF.after(time));
            (failures > 1)
                .then_some(after_failures)
                .max(self.facts.pace.next_pod_at(exit.time.0))
        });
        if let Some(time) = not_before.filter(|&time| !plan.has_come(time)) {
            return plan.say(
                Phase::Provisioning,
                ReadyReason::BackingOff,
                format!("{why} The next pod is made at {time:.0}."),
            );
        }
        plan.say(
            Phase::Provisioning,
            ReadyReason::Pod(Reason::Starting),
            format!("Pod {} is starting.", self.terminal.name()),
        );
        plan.step = Some(Step::CreatePod(deadline));
    }

    fn give_up(&self, plan: &mut Plan, why: &str) {
        let message = format!(
            "{MAX_FAILURES} pods in a row have failed. {why} To try again, change the spec. Or: {}",
            self.how_to("retry")
        );
        plan.say(Phase::Error, ReadyReason::PodsKeepFailing, message);
        plan.keep_wording(READY);
    }

    /// Why the pod has been unready for too long, if it has. Running work is never the price.
    fn overdue(&self, plan: &mut Plan, pod: &PodSummary, verdict: &Verdict) -> Option<String> {
        let unready = matches!(
            verdict.reason,
            Reason::Starting | Reason::NotReady | Reason::CrashLooping
        );
        let since = pod
            .started_unready_since
            .filter(|_| unready && !is_busy(plan) && !has_recorded_end(plan, &pod.uid))?;
        // Work may run on behind a cut link, and a node that is back has yet to report on its pods.
        let unheard = (plan.status.condition(names::BUSY))
            .and_then(|busy| StoredCondition::from(busy).unheard_since());
        let restarts = [unheard, self.facts.node.ready_since()];
        let since = restarts.into_iter().flatten().fold(since, Timestamp::max);
        let timeout = self
            .spec
            .ready_timeout
            .unwrap_or(self.settings.ready_timeout);
        plan.has_come(timeout.after(since))
            .then(|| format!("Not ready within {timeout}. {}", verdict.message))
    }
}

fn is_busy(plan: &Plan) -> bool {
    (plan.status.condition(names::BUSY)).is_some_and(|busy| busy.status == "True")
}

fn say_verdict(plan: &mut Plan, pod: &PodSummary, verdict: Verdict) {
    let phase = if verdict.is_serving() {
        Phase::Running
    } else {
        Phase::Provisioning
    };
    let reason = match verdict.reason {
        Reason::Starting | Reason::NotReady | Reason::CrashLooping if pod.agent_down => {
            ReadyReason::AgentDown
        }
        reason => ReadyReason::Pod(reason),
    };
    plan.say(phase, reason, verdict.message);
    if !pod.wording_matters() {
        plan.keep_wording(READY);
    }
}
