//! The decision: what a terminal's status should say, and the one step to take next. No I/O.

mod draft;
mod events;
mod facts;
mod intent;
mod lost_node;
mod replacement;
mod report;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::Timestamp;
use lastcall_api::ReadyReason;
use lastcall_api::terminal::{MAX_SPEC_BYTES, ManagedTerminalSpec, Phase};

use self::draft::span_until;
pub use self::draft::{Plan, Step};
pub use self::events::events;
use self::facts::Planner;
pub use self::facts::{Facts, Quorum};
use self::intent::Intent;
use super::children::{Child, Ownership, is_reserved};
use super::settings::Settings;
use crate::cache::pod::PodSummary;
use crate::cache::terminal::TerminalSummary;

/// The plan for a terminal whose spec is `spec`.
pub fn next_step(
    terminal: &TerminalSummary,
    spec: &ManagedTerminalSpec,
    facts: &Facts,
    settings: &Settings,
    now: Timestamp,
) -> Plan {
    let planner = Planner {
        terminal,
        spec,
        facts,
        settings,
        now,
    };
    let mut plan = Plan::from_status(terminal, now);
    let intent = planner.intent(&mut plan);
    report::report(
        &mut plan,
        terminal,
        facts,
        matches!(intent, Intent::Run { .. }),
    );
    match &intent {
        Intent::Run { deadline } => planner.keep_up(&mut plan, *deadline),
        Intent::Await(why) => planner.await_approval(&mut plan, why),
        Intent::Down(down) => planner.bring_down(&mut plan, down),
        Intent::Vanish => plan.say(
            Phase::Stopping,
            ReadyReason::Deleted,
            "The terminal is being deleted.",
        ),
    }
    if matches!(intent, Intent::Run { .. } | Intent::Await(_)) {
        planner.refuse_spec(&mut plan);
    }
    if !matches!(intent, Intent::Vanish) {
        planner.tend_children(&mut plan, matches!(intent, Intent::Await(_)));
    }
    plan
}

/// The plan for a terminal that is not to be handled: only the truth about its pod.
pub fn report_only(terminal: &TerminalSummary, facts: &Facts, now: Timestamp) -> Plan {
    let mut plan = Plan::from_status(terminal, now);
    report::report(&mut plan, terminal, facts, false);
    plan
}

impl Planner<'_> {
    fn await_approval(&self, plan: &mut Plan, why: &str) {
        plan.say(Phase::AwaitingApproval, ReadyReason::AwaitingApproval, why);
        if let Some(pod) = &self.facts.pod {
            self.remove(plan, pod);
        }
        let Some(capacity) = self
            .settings
            .pending_capacity
            .as_ref()
            .filter(|_| self.may_be_approved())
        else {
            return;
        };
        let until = plan
            .status
            .placeholder_until
            .as_ref()
            .map_or(capacity.ttl.after(plan.now), |until| until.0);
        if self.has_placeholder() {
            plan.status.placeholder_until = Some(until.into());
        } else if let Some(left) = span_until(until, plan.now) {
            plan.step.get_or_insert(Step::HoldCapacity(left));
        }
    }

    /// Makes nothing from a spec that would harm others, and says so. A pod that exists stays.
    fn refuse_spec(&self, plan: &mut Plan) {
        let name = self.terminal.name();
        let (reason, message) = if self.terminal.is_too_large() {
            let limit = MAX_SPEC_BYTES / 1024;
            (
                ReadyReason::TooLarge,
                format!(
                    "The spec is over {limit} KiB, so no pod is made from it. Move what is large to a ConfigMap."
                ),
            )
        } else if self.spec.port.is_some() && is_reserved(name) {
            (
                ReadyReason::NameReserved,
                format!(
                    "A Service named {name} would cut this namespace's pods off from the API server, so neither it nor a new pod is made. Use another name, or remove spec.port."
                ),
            )
        } else {
            return;
        };
        plan.step
            .take_if(|step| matches!(step, Step::CreatePod(_) | Step::HoldCapacity(_)));
        let phase = plan.status.phase.filter(|_| self.facts.pod.is_some());
        plan.say(phase.unwrap_or(Phase::Error), reason, message);
    }

    /// The pod, unless it has ended or is being deleted.
    fn pod_in_use(&self) -> Option<&Arc<PodSummary>> {
        self.facts.pod.as_ref().filter(|pod| pod.ending.is_none())
    }

    fn has_placeholder(&self) -> bool {
        self.ownership(Child::Placeholder)
            .is_some_and(|job| job.is_owned_by(self.terminal))
    }

    fn ownership(&self, child: Child) -> Option<&Ownership> {
        self.facts
            .children
            .iter()
            .find_map(|(kind, ownership)| (*kind == child).then_some(ownership))
    }

    /// Names the terminal's children in the status, and repairs them when there is nothing more urgent.
    fn tend_children(&self, plan: &mut Plan, awaiting: bool) {
        let (terminal, spec) = (self.terminal, self.spec);
        let provisioned = plan.status.started_at.is_some() && !awaiting;
        if provisioned {
            let host = format!("{}.{}.svc", terminal.name(), terminal.namespace());
            plan.status.service_url = spec
                .port
                .filter(|_| !is_reserved(terminal.name()))
                .map(|port| format!("http://{host}:{port}"));
            plan.status.api_key_secret =
                spec.api_key.as_ref().map(|_| Child::Secret.name(terminal));
        }
        if plan.step.is_some() || awaiting {
            return;
        }
        if self.has_placeholder() {
            plan.step = Some(Step::ReleaseCapacity);
            return;
        }
        // With no pod, nothing is made: a claim that was deleted to start afresh stays deleted,
        // and the next pod brings all that it needs.
        let in_use = self.pod_in_use().is_some();
        let drifted = |child: &Child| match (self.ownership(*child), child.wanted(terminal, spec)) {
            (None, wanted) => wanted.is_some() && in_use,
            (Some(found), Some(wanted)) => {
                *found != wanted && (in_use || found.may_be_repaired(*child, terminal))
            }
            (Some(found), None) => *child == Child::Service && found.is_owned_by(terminal),
        };
        // The Secret is not watched, and is looked for only when the container cannot start.
        let secret = self
            .facts
            .pod
            .as_ref()
            .filter(|pod| pod.lacks_config)
            .map(|_| Child::Secret);
        let drifted: Vec<_> = Child::WATCHED
            .into_iter()
            .chain(secret)
            .filter(drifted)
            .collect();
        if drifted.contains(&Child::Account) && in_use && self.facts.hearing.is_none() {
            // The agent's token died with the old account, so its last word may be out of date.
            plan.forget_busy();
        }
        // A pod from 0.1.0 does not hold up its terminal's deletion. Nothing is less urgent.
        let holds_nothing_up = |pod: &&Arc<PodSummary>| {
            in_use
                && pod
                    .owner
                    .as_ref()
                    .is_some_and(|it| it.block_owner_deletion != Some(true))
        };
        let relabel = self
            .facts
            .pod
            .as_ref()
            .filter(holds_nothing_up)
            .map(|pod| Step::Relabel(pod.uid.clone()));
        plan.step = (!drifted.is_empty())
            .then_some(Step::Restore(drifted))
            .or(relabel);
    }
}
