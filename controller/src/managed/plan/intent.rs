//! Whether a terminal should be up: its lifetime, its approvals, `spec.stopped`, and idleness.

use std::collections::BTreeSet;

use jiff::Timestamp;

use lastcall_api::terminal::{Phase, Span};
use lastcall_api::{Busy, BusyReason, ReadyReason, names};
use lastcall_protocol::text;

use super::draft::{Plan, Step, span_until};
use super::facts::{Planner, Quorum};
use crate::hearing::Hearing;

/// What an approval covers when the request names no `maxLifetime`.
const APPROVED_LIFETIME: Span = Span::seconds(8 * 3600);
/// The kubelet ends an approved pod this long after its lifetime, should the controller be down.
const KUBELET_MARGIN: Span = Span::seconds(60);

pub enum Intent {
    /// Up. A new pod is ended by the kubelet after `deadline`.
    Run {
        deadline: Option<Span>,
    },
    /// No new pod, for this reason.
    Await(String),
    Down(Down),
    /// The resource is being deleted, and the garbage collector takes what it owns.
    Vanish,
}

/// Why a terminal is down.
pub struct Down {
    /// `Stopped`, `Idle` or `Expired`.
    pub phase: Phase,
    pub reason: ReadyReason,
    pub message: String,
}

impl Planner<'_> {
    /// Decides, and records the times that the decision rests on.
    pub(super) fn intent(&self, plan: &mut Plan) -> Intent {
        if self.terminal.metadata.deletion_timestamp.is_some() {
            return Intent::Vanish;
        }
        let idle_since = plan.status.last_activity_at.take().map(|time| time.0);
        // Once a terminal has needed approval its bounds stay, so that taking the label off a
        // namespace does not revive all that has expired there.
        plan.status.approvals_needed = match self.facts.quorum {
            Quorum::Of(0) => plan
                .status
                .approvals_needed
                .filter(|_| !self.predates_approvals())
                .map(|_| 0),
            Quorum::Of(needed) => Some(needed),
            Quorum::Unreadable(_) => Some(0),
        };
        let missing = self.missing_approvals();
        if let Some(expired) = self.expiry(plan, missing.is_none()) {
            return down(Phase::Expired, ReadyReason::Expired, expired);
        }
        if self.spec.stopped {
            return down(
                Phase::Stopped,
                ReadyReason::Stopped,
                format!("Stopped on request. {}", self.how_to("wake")),
            );
        }
        if let Some(since) = self.idleness(plan, idle_since) {
            plan.status.last_activity_at = Some(since.into());
            return down(
                Phase::Idle,
                ReadyReason::Idle,
                format!("Unused since {since:.0}. {}", self.how_to("wake")),
            );
        }
        // A new or stricter label takes nobody's running terminal away.
        if let Some(why) = missing.filter(|_| self.pod_in_use().is_none()) {
            return Intent::Await(why);
        }
        let end = plan
            .status
            .expires_at
            .as_ref()
            .filter(|_| self.is_request(plan));
        Intent::Run {
            deadline: end.and_then(|end| span_until(KUBELET_MARGIN.after(end.0), self.now)),
        }
    }

    /// The command that does `verb` to this terminal, as a sentence.
    pub(super) fn how_to(&self, verb: &str) -> String {
        format!(
            "Run `kubectl lastcall {verb} {} -n {}`.",
            self.terminal.name(),
            self.terminal.namespace()
        )
    }

    /// Whether approvals could ever let the terminal start.
    pub(super) fn may_be_approved(&self) -> bool {
        self.spec.requester.is_some() && matches!(self.facts.quorum, Quorum::Of(_))
    }

    fn is_request(&self, plan: &Plan) -> bool {
        self.spec.requester.is_some()
            && plan.status.approvals_needed.is_some()
            && !self.predates_approvals()
    }

    /// Whether its pod was made before it needed any approval. An approval's bounds are not that
    /// pod's. The pod tells, and not the status, which grants nothing.
    fn predates_approvals(&self) -> bool {
        // Ours comes only with approvals or with no need for any, so then a deadline is the template's.
        let unapproved = self.spec.approved_by.is_empty() && self.facts.quorum != Quorum::Of(0);
        self.pod_in_use()
            .is_some_and(|pod| !pod.has_deadline || unapproved)
    }

    /// What stands between the terminal and a pod. Only the spec and the namespace have a say.
    fn missing_approvals(&self) -> Option<String> {
        let needed = match &self.facts.quorum {
            Quorum::Of(0) => return None,
            Quorum::Of(needed) => usize::from(*needed),
            Quorum::Unreadable(label) => {
                let label = text::line(label, 63);
                return Some(format!(
                    "The namespace's label {} must be a number, not {label:?}.",
                    names::APPROVALS_LABEL
                ));
            }
        };
        let Some(requester) = &self.spec.requester else {
            return Some("The namespace now needs approvals, and this terminal has no spec.requester. Create it again.".into());
        };
        let given = self
            .spec
            .approved_by
            .iter()
            .filter(|&name| name != requester)
            .collect::<BTreeSet<_>>()
            .len();
        (given < needed).then(|| {
            format!(
                "Has {given} of {needed} approvals. For an approver: {}",
                self.how_to("approve")
            )
        })
    }

    /// Why the terminal has expired, if it has. Starts its lifetime when it is first allowed a pod.
    fn expiry(&self, plan: &mut Plan, approved: bool) -> Option<String> {
        let created = self
            .terminal
            .metadata
            .creation_timestamp
            .as_ref()
            .map_or(plan.now, |time| time.0);
        let request_ends = self.settings.request_ttl.after(created);
        let gated = plan.status.approvals_needed.is_some();
        if plan.status.started_at.is_none() {
            if gated && (plan.status.phase == Some(Phase::Expired) || plan.has_come(request_ends)) {
                return Some("The request was not approved in time. Create it again.".into());
            }
            if !approved || self.spec.stopped && !gated {
                plan.status.expires_at = gated.then(|| request_ends.into());
                return None;
            }
        }
        let mut start = plan.status.started_at.get_or_insert(plan.now.into()).0;
        let mut lifetime = self.spec.max_lifetime;
        if self.is_request(plan) {
            // Whatever is written into the status, an approval ends by a time that the spec fixes.
            start = start.min(request_ends);
            lifetime = lifetime.or(Some(APPROVED_LIFETIME));
        }
        plan.status.expires_at = lifetime.map(|lifetime| lifetime.after(start).into());
        let lifetime = lifetime.filter(|lifetime| plan.has_come(lifetime.after(start)))?;
        Some(format!(
            "Its lifetime of {lifetime} ended at {:.0}.",
            lifetime.after(start)
        ))
    }

    /// The time of the last activity, if the terminal is idle or is to turn idle now.
    fn idleness(&self, plan: &mut Plan, idle_since: Option<Timestamp>) -> Option<Timestamp> {
        let activity = self.terminal.activity;
        let marked =
            (plan.status.phase == Some(Phase::Idle)).then(|| idle_since.unwrap_or(plan.now));
        if marked.is_some() && activity > marked {
            return None;
        }
        // A deletion can fail for minutes, and work can begin meanwhile. So the decision is made
        // anew for as long as the pod is there to be used.
        if self.pod_in_use().is_none() && marked.is_some() {
            return marked;
        }
        // Only a live agent's word that nothing runs will do. Silence may hide a long job.
        let pod = self.facts.pod.as_ref().filter(|pod| pod.agent_runs)?;
        let quiet = plan
            .status
            .condition(names::BUSY)
            .filter(|busy| busy.status == "False" && busy.reason == BusyReason::Idle.as_str())?;
        let hearing = self.facts.hearing.as_ref();
        let last = pod
            .ready_since?
            .max(quiet.last_transition_time.0)
            .max(hearing.and_then(|it| it.since).unwrap_or(Timestamp::MIN))
            .max(activity.unwrap_or(Timestamp::MIN));
        let deadline = self.spec.idle_timeout?.after(last);
        if !plan.has_come(deadline) {
            return None;
        }
        // And it must have said so since the time ran out. An agent from 0.1.0 has no way to.
        let confirms = |hearing: &Hearing| {
            hearing.vouched >= Some(deadline)
                && hearing
                    .busy
                    .as_ref()
                    .is_none_or(|it| it.state == Busy::Idle)
        };
        if hearing.is_none_or(confirms) {
            return marked.or(Some(last));
        }
        plan.postponed = Some(Step::DeletePod(pod.uid.clone()));
        plan.has_come(Span::seconds(1).after(plan.now));
        marked
    }
}

fn down(phase: Phase, reason: ReadyReason, message: String) -> Intent {
    Intent::Down(Down {
        phase,
        reason,
        message,
    })
}
