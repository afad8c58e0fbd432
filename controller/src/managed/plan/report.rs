//! What the status says about a terminal's pod: how it is, and how the last one ended.

use std::sync::Arc;

use lastcall_api::terminal::LastExit;
use lastcall_api::{Ending, Reason, Verdict, names};

use super::draft::Plan;
use super::facts::Facts;
use crate::cache::node::NodeState;
use crate::cache::pod::PodSummary;
use crate::cache::terminal::TerminalSummary;
use crate::conditions::{BusyCorrection, StoredCondition, next_busy};

/// Pods that may fail in a row before the phase is `Error`.
pub const MAX_FAILURES: u8 = 3;
/// Brings what the status says about the pod up to date. An end counts as a restart only if the
/// terminal is `meant_to_run`.
pub fn report(plan: &mut Plan, terminal: &TerminalSummary, facts: &Facts, meant_to_run: bool) {
    let name = terminal.name();
    let note_ending =
        |plan: &mut Plan, uid: &str, ending: Option<&Ending>, pod: Option<&PodSummary>| {
            let tally = if meant_to_run {
                Tally::of(ending, pod)
            } else {
                Tally::Nothing
            };
            let reason = ending.map_or_else(|| "Unknown".into(), Ending::word);
            record_end(
                plan,
                uid,
                &reason,
                Verdict::gone(name, ending).message,
                tally,
            );
        };
    let current = facts.pod.as_ref().map(|pod| &pod.uid);
    let gone = plan
        .status
        .pod_uid
        .take()
        .filter(|recorded| Some(recorded) != current);
    let seen_ending = facts.gone.as_ref().and_then(|pod| pod.ending.as_ref());
    if let Some(uid) = &gone {
        let was_lost = plan.reason(names::SERVING) == Reason::NodeLost.as_str();
        let ending = seen_ending.or(was_lost.then_some(&Ending::NodeLost));
        note_ending(plan, uid, ending, facts.gone.as_deref());
        plan.status.container_restarts = 0;
    }
    plan.status.pod_uid = current.cloned();
    plan.status.pod_name = current.map(|_| name.into());

    let Some(pod) = &facts.pod else {
        let said = plan.reason(names::SERVING);
        if gone.is_some()
            || !matches!(
                Reason::parse(said),
                None | Some(Reason::PodGone | Reason::Completed)
            )
        {
            let mut verdict = Verdict::gone(name, seen_ending);
            if let Some(exit) = plan
                .status
                .last_exit
                .as_ref()
                .filter(|exit| gone.is_some() && exit.pod_uid == gone)
            {
                verdict.message.clone_from(&exit.message);
            }
            plan.set(verdict.condition());
        }
        if plan.status.condition(names::SERVING).is_some() {
            report_busy(plan, Reason::PodGone, facts);
        }
        return;
    };
    if pod.restarts > plan.status.container_restarts {
        let new = pod.restarts - plan.status.container_restarts;
        plan.status.restarts = plan.status.restarts.saturating_add(new);
        plan.status.container_restarts = pod.restarts;
        if let Some(ending) = pod
            .last_restart
            .as_ref()
            .filter(|_| !has_recorded_end(plan, &pod.uid))
        {
            let message = format!("The container in pod {name} {ending}, and was restarted.");
            plan.status.last_exit = Some(LastExit {
                reason: ending.word(),
                message,
                time: plan.now.into(),
                pod_uid: None,
            });
        }
    }
    if pod.ending.is_some() {
        note_ending(plan, &pod.uid, pod.ending.as_ref(), Some(pod));
    }
    let verdict = verdict(pod, facts.node);
    plan.set(verdict.condition());
    plan.keep_wording(names::SERVING);
    report_busy(plan, verdict.reason, facts);
}

fn report_busy(plan: &mut Plan, verdict: Reason, facts: &Facts) {
    let busy = plan.status.condition(names::BUSY).map(Into::into);
    // That the pod has gone is said here even if nothing was said before.
    let is_over = matches!(
        verdict,
        Reason::PodGone | Reason::Completed | Reason::NodeLost
    );
    let busy = busy.or_else(|| is_over.then(StoredCondition::default));
    let created = facts.pod.as_ref().and_then(|pod| pod.created);
    match next_busy(busy.as_ref(), verdict, created, facts.hearing.as_ref()) {
        Some(BusyCorrection::Set(busy)) => plan.set(busy),
        Some(BusyCorrection::Withdraw) => plan.forget_busy(),
        None => {}
    }
}

pub fn verdict(pod: &Arc<PodSummary>, node: NodeState) -> Verdict {
    Arc::clone(pod).on_node(node.is_lost()).verdict.clone()
}

/// Whether the end of this pod is on record. Such a pod is removed.
pub fn has_recorded_end(plan: &Plan, uid: &str) -> bool {
    plan.status
        .last_exit
        .as_ref()
        .is_some_and(|exit| exit.pod_uid.as_deref() == Some(uid))
}

/// What an end is held against.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tally {
    /// It was asked for.
    Nothing,
    /// It happened to the pod.
    Restart,
    /// It was the pod's own doing, and may well happen again.
    Failure,
}

impl Tally {
    pub fn of(ending: Option<&Ending>, pod: Option<&PodSummary>) -> Self {
        let unready = pod.filter(|pod| pod.never_ready);
        match ending {
            Some(Ending::OutOfMemory | Ending::Exited(_) | Ending::Failed(_)) => Self::Failure,
            // As when the template names a node that will not have it.
            Some(Ending::Evicted(_)) if unready.is_some() => Self::Failure,
            // Only if the template names it. After an outage of the API server, a scheduler can go
            // on choosing a lost node for minutes.
            Some(Ending::NodeLost) if unready.is_some_and(|pod| !pod.scheduled) => Self::Failure,
            _ => Self::Restart,
        }
    }
}

/// Records the end of a pod, once.
pub fn record_end(plan: &mut Plan, uid: &str, reason: &str, message: String, tally: Tally) {
    if !has_recorded_end(plan, uid) {
        let status = &mut plan.status;
        status.last_exit = Some(LastExit {
            reason: reason.into(),
            message,
            time: plan.now.into(),
            pod_uid: Some(uid.into()),
        });
        status.restarts = status
            .restarts
            .saturating_add((tally != Tally::Nothing).into());
        status.failures = MAX_FAILURES.min(
            status
                .failures
                .saturating_add((tally == Tally::Failure).into()),
        );
    }
}

/// Undoes [`record_end`], which was given this `tally`.
pub fn withdraw_end(plan: &mut Plan, tally: Tally) {
    let status = &mut plan.status;
    status.last_exit = None;
    status.restarts = (status.restarts).saturating_sub((tally != Tally::Nothing).into());
    status.failures = (status.failures).saturating_sub((tally == Tally::Failure).into());
}
