//! What the run saw happen, for [`verdict`](crate::verdict) to judge afterwards.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use jiff::Timestamp;
use lastcall_api::reason::OutcomeReason;
use serde_json::Value;

/// A length of time, or a moment as the time since the run began.
pub type Seconds = f64;
pub type Span = Range<Seconds>;

/// As in `values.yaml`.
pub const DEADLINE: Seconds = 15.0;
/// As in `values.yaml`.
pub const HOLD: Seconds = 20.0;
/// How long a culler leaves a pod of which it hears nothing.
pub const CULL_AFTER: Seconds = 30.0;

/// What makes a terminal's pods, and what culls them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Bare,
    Deployment,
    /// A `ManagedTerminal` with a real server and its key.
    Managed,
    /// A `ManagedTerminal` that Lastcall itself stops when it is idle.
    Dozing,
    /// A bare pod whose culler takes requests, as a hub does.
    Requesting,
    /// A resource's pod, whose culler reads a time in that resource.
    Stamping,
}

/// Something that the run did to the cluster, or that followed from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    NoApiServer,
    NoController,
    /// The agent of the pod with this UID is dead or cut off.
    NoAgent(String),
    Unplugged(String),
    /// On this node, the controller's Service leads to no ready replica.
    NoRoute(String),
    Drain(String),
    /// The drain of this node asks for less than the whole hold.
    ShortNotice(String),
    /// This calls off the holds on a node.
    Uncordon(String),
}

#[derive(Clone, Debug)]
pub struct Job {
    pub ran: Span,
    /// How long it needed.
    pub length: Seconds,
    /// Or was left running at the end.
    pub finished: bool,
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a job of {} s that ran in {:.1?}", self.length, self.ran)
    }
}

/// What stopped a pod, if its `DisruptionTarget` condition says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disruption {
    Eviction,
    /// Kubernetes took its node for lost for as long as the pod would tolerate.
    Taint,
}

/// A pod's stop.
#[derive(Clone, Debug, Default)]
pub struct Stop {
    /// After one look, and before the next.
    pub began: Span,
    pub disruption: Option<Disruption>,
    /// What ran in its containers then, and still does.
    pub processes: Vec<u32>,
    /// When the last of those ended. What follows is the kubelet's tidying, at the machine's pace.
    pub ended: Seconds,
    pub gone: Option<Seconds>,
}

/// One pod, from its first sight to its last.
#[derive(Clone, Debug, Default)]
pub struct Life {
    pub name: String,
    pub node: String,
    pub kind: Kind,
    pub is_injected: bool,
    pub born: Seconds,
    /// When it was last seen unready, before any job.
    pub starting: Seconds,
    pub has_restarted: bool,
    pub jobs: Vec<Job>,
    pub was_deleted: bool,
    /// The first attempt to evict it, other than by a drain.
    pub first_asked: Option<Seconds>,
    /// For each caller that was told of a hold, from the first time to the last.
    pub held: Vec<Span>,
    /// Each time that its culler took it for unused.
    pub culls: Vec<Seconds>,
    pub stop: Option<Stop>,
    pub outcomes: Vec<OutcomeReason>,
    /// What Events said under its name, and when they last did.
    pub events: Vec<(Seconds, String)>,
}

#[derive(Default)]
pub struct Record {
    /// By UID.
    pub lives: HashMap<String, Life>,
    pub troubles: Vec<(Trouble, Span)>,
    /// As of the latest look.
    pub pods: Vec<Value>,
    /// For each time that the webhook was killed, why a new pod was refused, if it was.
    pub admissions: Vec<Option<String>>,
}

impl Record {
    pub fn life(&mut self, pod: &Value) -> &mut Life {
        self.lives.entry(uid(pod).into()).or_default()
    }
}

/// The [`Record`] and its clock, for all of the run's threads.
pub struct Recorder {
    start: Instant,
    record: Mutex<Record>,
}

impl Recorder {
    pub fn start() -> Self {
        Self {
            start: Instant::now(),
            record: Mutex::default(),
        }
    }

    pub fn now(&self) -> Seconds {
        self.start.elapsed().as_secs_f64()
    }

    /// The moment of the run at which the machine's clock showed `time`.
    pub fn at(&self, time: Timestamp) -> Seconds {
        self.now() - Timestamp::now().duration_since(time).as_secs_f64()
    }

    pub fn open(&self) -> MutexGuard<'_, Record> {
        self.record.lock().expect("the record")
    }

    /// Notes `trouble` as lasting for as long as `work` takes.
    pub fn during<T>(&self, trouble: Trouble, work: impl FnOnce() -> T) -> T {
        let from = self.now();
        let result = work();
        self.open().troubles.push((trouble, from..self.now()));
        result
    }

    /// Notes `trouble` as lasting for a moment.
    pub fn note(&self, trouble: Trouble) {
        self.during(trouble, || ());
    }
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}
