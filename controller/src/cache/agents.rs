//! The table of all agents: each one's pod, its last word, and its link if this replica has it.

mod looks;
mod names;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use lastcall_api::link::{Address, BusyUpdate, Look, Word};
use lastcall_daemon::rate_limit::RateLimit;
use lastcall_inject::{Config, Policy, policy};
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::{Notify, SetOnce, watch};
use tokio::time::{Instant, interval};

use self::names::Names;
use super::inbox::{Inbox, Topic, Uid};
use super::leaving::{LeavingNodes, Signs};
use super::pod::PodSummary;
use super::pod_event::{PodEvent, PodEventKind, watch_of};
use super::record::Record;
use crate::conditions::StoredCondition;
use crate::hearing::{Contact, Hearing};

/// More messages than an honest start or stop needs. After those, one each [`MESSAGE_INTERVAL`].
const BURST: u32 = 12;
const MESSAGE_INTERVAL: Duration = Duration::from_secs(2);
/// How often the leader looks for agents whose silence has grown.
const COUNT_INTERVAL: Duration = Duration::from_secs(1);

/// A link's view of its pod: `None` once no watch shows it. It closes when a newer link takes over.
pub type PodNews = watch::Receiver<Option<Arc<PodSummary>>>;

/// The address, as it goes on pods.
#[derive(Debug, PartialEq)]
pub struct Published {
    pub address: Address,
    pub annotation: String,
    pub fingerprint: u64,
}

/// Where the link is off this stays empty, and so has no opinion on any pod.
#[derive(Default)]
pub struct Agents {
    table: Mutex<HashMap<Uid, Box<Agent>>>,
    names: Mutex<Names>,
    looked: Notify,
    /// Here because it too outlasts a term.
    pub nodes: LeavingNodes,
    address: watch::Sender<Option<Arc<Published>>>,
    /// One for each other replica, which is to get every word.
    peers: Mutex<Vec<Weak<Inbox>>>,
    /// For the reconcilers, which get only what is new.
    changed: Inbox,
    listed: SetOnce<()>,
    pub links: Gauge,
    unlinked: Gauge,
}

struct Agent {
    pod: Arc<PodSummary>,
    /// The watch that speaks for the pod; `None` until the present cache has shown it.
    watch: Option<usize>,
    record: Record,
    /// What the reconcilers were last told of: the contact, and whether it is the agent's turn.
    told: (Contact, bool),
    link: Option<watch::Sender<Option<Arc<PodSummary>>>>,
    /// Outlasts a link, so that connecting again gains nothing.
    limit: RateLimit,
    policy: Policy,
    /// Wakes its link, to ask for a look.
    asked: Arc<Notify>,
    look: Option<Box<(Look, Timestamp)>>,
}

impl Agents {
    pub fn new(signs: Signs, registry: &mut Registry) -> Self {
        let agents = Self {
            nodes: LeavingNodes::new(signs),
            ..Self::default()
        };
        let help = "Agents that have a link to this replica";
        registry.register("lastcall_links", help, agents.links.clone());
        let help = "Running agents that reach no replica, as the leader counts them";
        registry.register("lastcall_unlinked_agents", help, agents.unlinked.clone());
        agents
    }

    /// Keeps the table in step with a new cache, which calls [`pod_changed`](Self::pod_changed).
    /// The pods that it has not shown when it is `listed` have gone in between.
    pub async fn follow_cache(&self, listed: impl Future<Output = ()>) {
        self.unlinked.set(0);
        listed.await;
        let mut table = self.table.lock();
        table.retain(|_, agent| agent.watch.is_some());
        self.names.lock().retain(|uid| table.contains_key(uid));
        self.changed.clear();
        let _again = self.listed.set(());
    }

    /// To be called before a new cache shows its first pod.
    pub fn forget_cache(&self) {
        for agent in self.table.lock().values_mut() {
            agent.watch = None;
            agent.record.start_afresh(Timestamp::now());
        }
    }

    pub fn pod_changed(&self, config: &Config, &PodEvent { watch, pod, kind }: &PodEvent) {
        let mut table = self.table.lock();
        match kind {
            PodEventKind::Applied(object) => {
                if !pod.linkable || watch_of(config, &object.view.metadata) != watch {
                    return;
                }
                let agent = table
                    .entry(pod.uid.as_str().into())
                    .or_insert_with_key(|uid| {
                        self.names.lock().insert(pod, uid.clone());
                        Agent::new(pod).into()
                    });
                agent.policy = policy(config, &object.view);
                agent.watch = Some(watch);
                agent.see(pod);
            }
            PodEventKind::Deleted(_) | PodEventKind::Relabelled => {
                let agent = table.get(pod.uid.as_str());
                if agent.is_some_and(|agent| agent.watch == Some(watch)) {
                    table.remove(pod.uid.as_str());
                    let now = Timestamp::now();
                    let marked = self.nodes.get(pod.node.as_deref(), now).marked;
                    self.names.lock().remove(pod, marked, now);
                }
            }
        }
    }

    /// The terminal that has this name, and the node of a drained one that had it until just now.
    pub fn named(
        &self,
        namespace: &str,
        name: &str,
        now: Timestamp,
    ) -> (Option<(Arc<PodSummary>, Policy)>, Option<String>) {
        let (uid, departed) = self.names.lock().get(namespace, name, now);
        let found = uid.and_then(|uid| {
            (self.table.lock().get(&uid)).map(|it| (it.pod.clone(), it.policy.clone()))
        });
        (found, departed)
    }

    fn tell_peers(&self, uid: &Uid, topic: Topic, from: Option<&Arc<Inbox>>) {
        let peers = self.peers.lock();
        let others = peers.iter().filter_map(Weak::upgrade);
        others
            .filter(|peer| from.is_none_or(|from| !Arc::ptr_eq(from, peer)))
            .for_each(|peer| peer.add(uid, topic));
    }

    /// For the leader: tells `changed` of each pod whose agent says something new or falls silent.
    pub async fn announce(&self, changed: impl Fn(&PodSummary)) {
        let mut looks = interval(COUNT_INTERVAL);
        loop {
            tokio::select! {
                _ = looks.tick() => self.count_silences(Timestamp::now()),
                uids = self.changed.take() => {
                    uids.iter().filter_map(|(uid, _)| self.pod(uid)).for_each(|pod| changed(&pod));
                }
            }
        }
    }

    fn count_silences(&self, now: Timestamp) {
        let mut unlinked = 0;
        for (uid, agent) in self.table.lock().iter_mut() {
            let state = (agent.record.contact(now), agent.record.its_turn(now));
            if std::mem::replace(&mut agent.told, state) != state {
                self.changed.add(uid, Topic::Word);
            }
            let is_unlinked = matches!(state.0, Contact::Unlinked | Contact::Silent);
            unlinked += i64::from(is_unlinked && agent.pod.is_live());
        }
        self.unlinked.set(unlinked);
    }

    /// The pods that hold off their eviction, each with the time at which that ends.
    pub fn holding(&self, now: Timestamp) -> Vec<(Timestamp, Arc<PodSummary>)> {
        self.times(|Agent { pod, .. }| {
            (pod.hold.as_ref().filter(|_| pod.is_live())?).holds_until(now)
        })
    }

    /// The pods in which work runs, each with the time since which it has.
    pub fn working(&self, now: Timestamp) -> Vec<(Timestamp, Arc<PodSummary>)> {
        self.times(|Agent { pod, record, .. }| {
            let heard = record.working_since(now)?;
            // The pod's own condition remembers the time before this replica began.
            let stored = pod.busy.as_ref().filter(|busy| busy.status == "True");
            Some(
                stored
                    .and_then(|it| it.since)
                    .map_or(heard, |it| it.min(heard)),
            )
        })
    }

    fn times(&self, of: impl Fn(&Agent) -> Option<Timestamp>) -> Vec<(Timestamp, Arc<PodSummary>)> {
        let table = self.table.lock();
        let unfinished = table.values().filter(|agent| !agent.pod.finished);
        unfinished
            .filter_map(|agent| Some((of(agent)?, agent.pod.clone())))
            .collect()
    }

    /// What `pod`'s agent last said of `Busy`, while that counts.
    pub fn last_busy(&self, pod: &PodSummary) -> Option<BusyUpdate> {
        let table = self.table.lock();
        let record = &table.get(pod.uid.as_str())?.record;
        record.last_busy(Timestamp::now()).cloned()
    }

    /// What has been heard from `pod`'s agent; `None` if that can have no link.
    pub fn hearing(&self, pod: &PodSummary) -> Option<Hearing> {
        let table = self.table.lock();
        Some(
            table
                .get(pod.uid.as_str())?
                .record
                .hearing(Timestamp::now()),
        )
    }

    /// The same, for a pod whose agent may write to its resource, where `Busy` is `stored` so.
    pub fn hearing_beside(
        &self,
        pod: &PodSummary,
        stored: Option<&StoredCondition>,
    ) -> Option<Hearing> {
        let (mut table, now) = (self.table.lock(), Timestamp::now());
        let agent = table.get_mut(pod.uid.as_str())?;
        agent.record.see_stored(stored, now);
        let hearing = agent.record.hearing(now);
        // So that the end of a turn is announced, however short it was.
        agent.told.1 |= hearing.its_turn;
        Some(hearing)
    }

    /// What pods should be told, once it is known.
    pub fn address(&self) -> Option<Arc<Published>> {
        self.address.borrow().clone()
    }

    /// The same, as it changes.
    pub fn addresses(&self) -> watch::Receiver<Option<Arc<Published>>> {
        self.address.subscribe()
    }

    pub fn publish(&self, address: Arc<Published>) {
        let old = self.address.send_replace(Some(Arc::clone(&address)));
        if old != Some(address) {
            self.table
                .lock()
                .keys()
                .for_each(|it| self.changed.add(it, Topic::Word));
        }
    }

    /// Whether all pods and nodes have been listed, so that the gate can tell a terminal.
    pub fn is_ready(&self) -> bool {
        self.listed.initialized() && self.nodes.nodes_listed.initialized()
    }

    /// Returns once all pods have been listed. Until then, any agent may exist.
    pub async fn listed(&self) {
        self.listed.wait().await;
    }

    pub fn pod(&self, uid: &str) -> Option<Arc<PodSummary>> {
        Some(self.table.lock().get(uid)?.pod.clone())
    }

    /// Enters a new link of this pod, which ends any other that it has here. The second
    /// part wakes it to ask for a look.
    pub fn attach(&self, uid: &str) -> Option<(PodNews, Arc<Notify>)> {
        let mut table = self.table.lock();
        let agent = table.get_mut(uid)?;
        let link = agent
            .link
            .insert(watch::Sender::new(Some(agent.pod.clone())));
        Some((link.subscribe(), Arc::clone(&agent.asked)))
    }

    /// Counts a message of this pod's, and returns when its next may be read.
    pub fn count_message(&self, uid: &str) -> Instant {
        let (mut table, now) = (self.table.lock(), Instant::now());
        table.get_mut(uid).map_or(now + MESSAGE_INTERVAL, |agent| {
            agent.limit.spend(now);
            agent.limit.ready_at(now)
        })
    }

    /// Takes in a word that was heard `at` that time, here or by the replica that reads `from`.
    pub fn hear(&self, uid: &str, word: Word, at: Timestamp, from: Option<&Arc<Inbox>>) {
        let mut table = self.table.lock();
        let Some(uid) = table.get_key_value(uid).map(|(uid, _)| uid.clone()) else {
            return;
        };
        let Some(is_new) = table.get_mut(&uid).and_then(|it| it.record.hear(word, at)) else {
            return;
        };
        if is_new {
            self.changed.add(&uid, Topic::Word);
        }
        self.tell_peers(&uid, Topic::Word, from);
    }

    pub fn word(&self, uid: &str) -> Option<(Word, Timestamp)> {
        let table = self.table.lock();
        let (word, at) = table.get(uid)?.record.word()?;
        Some((word.clone(), at))
    }

    /// An inbox for another replica, which starts with every agent in it.
    pub fn subscribe(&self) -> Arc<Inbox> {
        let inbox = Arc::<Inbox>::default();
        self.table
            .lock()
            .keys()
            .for_each(|uid| inbox.add(uid, Topic::Word));
        let mut peers = self.peers.lock();
        peers.retain(|peer| peer.strong_count() > 0);
        peers.push(Arc::downgrade(&inbox));
        inbox
    }
}

impl Agent {
    fn new(pod: &Arc<PodSummary>) -> Self {
        Self {
            pod: pod.clone(),
            watch: None,
            record: Record::default(),
            told: Default::default(),
            link: None,
            limit: RateLimit::new(BURST, MESSAGE_INTERVAL, Instant::now()),
            policy: Policy::default(),
            asked: Arc::default(),
            look: None,
        }
    }

    fn see(&mut self, pod: &Arc<PodSummary>) {
        self.pod = pod.clone();
        if pod.agent_started {
            self.record.expect(Timestamp::now());
        }
        if let Some(link) = &self.link {
            link.send_replace(Some(pod.clone()));
        }
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if let Some(link) = &self.link {
            link.send_replace(None);
        }
    }
}
