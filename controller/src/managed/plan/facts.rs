//! What a decision reads.

use std::sync::Arc;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use lastcall_api::names;
use lastcall_api::terminal::ManagedTerminalSpec;

use crate::cache::node::NodeState;
use crate::cache::pod::PodSummary;
use crate::cache::terminal::TerminalSummary;
use crate::hearing::Hearing;
use crate::managed::children::{Child, Ownership};
use crate::managed::settings::Settings;
use crate::pace::Pace;

/// Everything that one decision reads.
pub struct Planner<'a> {
    pub terminal: &'a TerminalSummary,
    pub spec: &'a ManagedTerminalSpec,
    pub facts: &'a Facts,
    pub settings: &'a Settings,
    pub now: Timestamp,
}

/// What is known about a terminal besides the resource itself.
#[derive(Clone, Debug)]
pub struct Facts {
    /// Its own pod. One that merely has its name is not here.
    pub pod: Option<Arc<PodSummary>>,
    /// What has been heard from that pod's agent, if it can have a link.
    pub hearing: Option<Hearing>,
    /// The pod that the status names, as it was last seen, if it has gone and anyone saw.
    pub gone: Option<Arc<PodSummary>>,
    /// How quickly its pods have been made.
    pub pace: Pace,
    /// The state of the pod's node.
    pub node: NodeState,
    /// If that node is lost: since when some other has been ready. While none was, the fault was
    /// likelier the control plane's, and nodes come back from that one by one.
    pub nodes_heard_since: Option<Timestamp>,
    /// What its namespace asks for.
    pub quorum: Quorum,
    /// The labelled objects that have the names of its children.
    pub children: Vec<(Child, Ownership)>,
}

/// How many approvals a namespace asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Quorum {
    /// This many; 0 where there is no label.
    Of(u16),
    /// The label is not a number. That must not be a way to need none.
    Unreadable(String),
}

impl Default for Quorum {
    fn default() -> Self {
        Self::Of(0)
    }
}

impl Quorum {
    /// What the labels of a namespace say.
    pub fn of(namespace: &ObjectMeta) -> Self {
        let label = namespace
            .labels
            .as_ref()
            .and_then(|labels| labels.get(names::APPROVALS_LABEL));
        label.map_or_else(Self::default, |label| {
            label
                .parse()
                .map_or_else(|_| Self::Unreadable(label.clone()), Self::Of)
        })
    }
}
