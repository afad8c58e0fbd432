//! The link's two marks on a pod: the address for its agent, and a condition if that is not heard.

use std::time::Duration;

use jiff::Timestamp;
use lastcall_api::reason::LinkReason;
use lastcall_api::{Condition, Reason, Truth, names};
use lastcall_status::{Error, Event};
use serde_json::Map;

use super::item::WorkItem;
use super::reconciler::{Again, Reconciler};
use super::report::pod_condition;
use crate::cache::pod::PodSummary;
use crate::clock::after;
use crate::hearing::Contact;

/// Before the same address is written again: our watch may lag, or someone may be erasing it.
const REWRITE_AFTER: Duration = Duration::from_secs(10);

impl Reconciler<'_> {
    pub(super) async fn keep_linked(&self, item: &mut WorkItem<'_>) -> Again {
        let (agents, mut again) = (&self.cache.agents, None);
        // The webhook gives most pods their address, but it may have had none, or an old one.
        let pods = item.members.iter().map(|member| &member.pod);
        for pod in pods.filter(|pod| !pod.finished) {
            let Some(hearing) = agents.hearing(pod) else {
                continue;
            };
            self.report_contact(pod, hearing.contact).await?;
            let Some(address) = agents.address() else {
                continue;
            };
            let written = (pod.uid.clone(), address.fingerprint);
            match &item.memory.addressed {
                _ if pod.link_address == Some(address.fingerprint) => {}
                Some((last, due)) if *last == written && Timestamp::now() < *due => {
                    again = Some(*due);
                }
                _ => {
                    let value = address.annotation.as_str().into();
                    let annotation = Map::from_iter([(names::LINK_ANNOTATION.into(), value)]);
                    self.annotate(pod, None, annotation).await?;
                    item.memory.addressed = Some((written, after(Timestamp::now(), REWRITE_AFTER)));
                }
            }
        }
        Ok(again)
    }

    async fn report_contact(&self, pod: &PodSummary, contact: Contact) -> Result<(), Error> {
        let Some(condition) = linked(pod, contact) else {
            return Ok(());
        };
        let entry = pod_condition(&condition, pod.linked.as_deref());
        let is_written = self.cluster.write_pod_conditions(pod, vec![entry]).await?;
        // A lost node has its Event already.
        if is_written && condition.reason != LinkReason::NodeLost.as_str() {
            let event = Event::from(&condition);
            self.cluster.record(&pod.target(), event).await;
        }
        Ok(())
    }
}

/// What `lastcall.dev/Linked` should say, if that is not what it says.
fn linked(pod: &PodSummary, contact: Contact) -> Option<Condition> {
    // The silence of an agent that does not run has a better explanation.
    let should_be_heard = pod.is_live() && pod.agent_runs;
    let is_node_lost = pod.verdict.reason == Reason::NodeLost;
    let (status, reason, message) = match contact {
        Contact::Linked if pod.linked.is_some() => (
            Truth::True,
            LinkReason::Connected,
            "The agent reaches the controller.",
        ),
        // Said all the same: an agent with rights answers it if the node is only slow to report.
        Contact::Unlinked | Contact::Silent if should_be_heard && is_node_lost => (
            Truth::False,
            LinkReason::NodeLost,
            "The agent is not heard, and its node has stopped answering.",
        ),
        Contact::Unlinked | Contact::Silent if should_be_heard => (
            Truth::False,
            LinkReason::ControllerUnreachable,
            "The agent cannot reach the controller. The hook still waits for work. `kubectl lastcall check` prints the egress rule that a NetworkPolicy needs.",
        ),
        _ => return None,
    };
    let condition = Condition {
        kind: names::LINKED,
        status,
        reason: reason.as_str(),
        message: message.into(),
    };
    let stored = pod.linked.as_ref();
    (!stored.is_some_and(|stored| stored.says(&condition))).then_some(condition)
}
