//! When a pod may be forced off a node that has stopped answering.

use std::time::Duration;

use lastcall_api::names;
use lastcall_api::terminal::Span;

use super::draft::{Plan, Step};
use super::facts::Planner;
use crate::cache::node::NodeState;
use crate::cache::pod::PodSummary;
use crate::clock::after;
use crate::hearing::Contact;

/// Long enough for a restarted kubelet to report again, and half of the minute that we promise.
const NODE_PATIENCE: Span = Span::seconds(30);
/// An agent's silence is no event.
const LOOK_AGAIN: Span = Span::seconds(5);

impl Planner<'_> {
    /// Whether the pod's node is past waiting for.
    pub(super) fn must_force(&self, plan: &mut Plan, pod: &PodSummary) -> bool {
        match self.facts.node {
            NodeState::Ready(_) | NodeState::NotReady => false,
            NodeState::Fenced => true,
            NodeState::Silent(_) if pod.has_volume => false,
            NodeState::Silent(_) if self.lives_on(plan, pod) => {
                plan.postponed
                    .get_or_insert(Step::ForcePod(pod.uid.clone()));
                plan.has_come(LOOK_AGAIN.after(plan.now));
                false
            }
            NodeState::Silent(since) => (self.facts.nodes_heard_since)
                .is_some_and(|heard| plan.has_come(NODE_PATIENCE.after(since.max(heard)))),
        }
    }

    /// Whether a pod on a silent node may still run, and should stay. After an outage of the API
    /// server, a sound node can be slow to report. Once the pod is deleted, only its work keeps it.
    fn lives_on(&self, plan: &Plan, pod: &PodSummary) -> bool {
        let may_run = (self.facts.hearing.as_ref()).is_some_and(|it| match it.contact {
            Contact::Linked => true,
            // A cut link or a new leader proves nothing. An agent that never ran is awaited for ever.
            Contact::Awaited | Contact::Unlinked => pod.agent_started,
            Contact::Silent => false,
        });
        let is_idle = (plan.status.condition(names::BUSY)).is_some_and(|it| it.status == "False");
        let grace = Duration::from_secs(pod.grace.into());
        let is_owed_time = |deleted| !is_idle && plan.now < after(deleted, grace);
        may_run && pod.deleted.is_none_or(is_owed_time)
    }
}
