//! Gathers the facts about a terminal: from the caches, or from the API server itself.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Node};
use lastcall_api::Ending;
use lastcall_api::names;
use lastcall_status::{Error, Target};

use super::children::{Child, Ownership};
use super::plan::{Facts, Quorum};
use super::reconciler::Reconciler;
use crate::cache::Object;
use crate::cache::node::{NodeState, WatchedNode};
use crate::cache::pod::{PodSummary, WatchedPod};
use crate::cache::terminal::TerminalSummary;
use crate::cache::{Table, key};

impl Reconciler<'_> {
    /// What the caches know about `terminal`, given the pod that has its name.
    pub(super) fn facts(&self, terminal: &TerminalSummary, pod: Option<Arc<PodSummary>>) -> Facts {
        let pod = pod.filter(|pod| pod.belongs_to(terminal.uid()));
        let nodes = &self.cache.nodes;
        let node = pod.as_ref().and_then(|pod| pod.node.as_deref());
        let node = node.map_or(NodeState::NONE, |node| {
            nodes.get(node).unwrap_or(NodeState::Fenced)
        });
        let recorded = terminal.status.pod_uid.as_ref();
        let gone = recorded.filter(|&uid| pod.as_ref().is_none_or(|pod| pod.uid != *uid));
        let gone = gone.and_then(|uid| self.gone_pod(terminal, uid));
        let children = Child::WATCHED.into_iter();
        let busy = terminal.status.condition(names::BUSY).map(Into::into);
        let agents = &self.cache.agents;
        Facts {
            hearing: pod
                .as_ref()
                .and_then(|pod| agents.hearing_beside(pod, busy.as_ref())),
            nodes_heard_since: (node
                .is_lost()
                .then(|| nodes.filter(|_| true))
                .into_iter()
                .flatten())
            .filter_map(NodeState::ready_since)
            .min(),
            node,
            gone: gone.map(Arc::new),
            pace: self
                .managed
                .paces
                .lock()
                .get(terminal.uid())
                .copied()
                .unwrap_or_default(),
            quorum: self.quorums.get(terminal.namespace()).unwrap_or_default(),
            children: children
                .filter_map(|child| Some((child, self.ownership(terminal, child)?)))
                .collect(),
            pod,
        }
    }

    /// The terminal and the facts that a step could hinge on, from the API server itself.
    pub(super) async fn read_live(
        &self,
        cached: &TerminalSummary,
    ) -> Result<Option<(TerminalSummary, Facts)>, Error> {
        let client = &self.cluster.client;
        self.managed.metrics.live_reads.inc();
        let live = cached.target().get::<TerminalSummary>(client).await?;
        let Some(terminal) = live.filter(|live| live.uid() == cached.uid()) else {
            return Ok(None);
        };
        // Second, so that the pod is no older than what the agent has written about it.
        let pod = terminal.pod("").get::<WatchedPod>(client).await?;
        let earlier = self.cache.labelled_pod(&terminal.key());
        let pod = pod.map(|pod| PodSummary::new(&pod, earlier.as_deref(), Timestamp::now()).into());
        let mut facts = self.facts(&terminal, pod);
        if facts.pod.as_ref().is_some_and(|pod| pod.lacks_config) {
            let secret = Child::Secret.target(&terminal).get(client).await?;
            facts
                .children
                .extend(secret.map(|secret| (Child::Secret, Ownership::of(&secret))));
        }
        match facts.pod.as_ref().map(|pod| &pod.node) {
            None => {
                let namespace = Target::of::<Namespace>("", terminal.namespace());
                let namespace = namespace.get::<Object>(client).await?;
                // One that is being deleted takes nothing new, and takes the terminal with it.
                let Some(namespace) =
                    namespace.filter(|live| live.metadata.deletion_timestamp.is_none())
                else {
                    return Ok(None);
                };
                facts.quorum = Quorum::of(&namespace.metadata);
            }
            Some(Some(node)) if facts.node.is_lost() => {
                let node = Target::of::<Node>("", node)
                    .get::<WatchedNode>(client)
                    .await?;
                facts.node = node.map_or(NodeState::Fenced, |node| node.state());
            }
            Some(_) => {}
        }
        Ok(Some((terminal, facts)))
    }

    /// What the cache knows of one of `terminal`'s children.
    pub(super) fn ownership(&self, terminal: &TerminalSummary, child: Child) -> Option<Ownership> {
        self.table(child)?
            .get(&key(terminal.namespace(), &child.name(terminal)))
    }

    /// Changes the cache ahead of the watch, or the next round would take the same step again.
    pub(super) fn assume(
        &self,
        terminal: &TerminalSummary,
        child: Child,
        ownership: Option<Ownership>,
    ) {
        if let Some(table) = self.table(child) {
            table.set(&key(terminal.namespace(), &child.name(terminal)), ownership);
        }
    }

    fn table(&self, child: Child) -> Option<&Table<Ownership>> {
        self.children
            .iter()
            .find_map(|(kind, table)| (*kind == child).then_some(table))
    }

    /// The last that we saw of a pod that has gone.
    fn gone_pod(&self, terminal: &TerminalSummary, uid: &str) -> Option<PodSummary> {
        if let Some((pod, _)) = self.gone_pods.lock().get(uid) {
            return Some(PodSummary::clone(pod));
        }
        // A live read can know that the pod has gone before the watch says so.
        let cached = self
            .cache
            .labelled_pod(&terminal.key())
            .filter(|pod| pod.uid == uid)?;
        let mut pod = Arc::unwrap_or_clone(cached);
        pod.ending.get_or_insert(Ending::Deleted);
        Some(pod)
    }
}
