//! A plan while it is drawn up: the status as it should be, starting from the status as it is.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1;
use lastcall_api::terminal::{ManagedTerminalStatus, Phase, READY, Span};
use lastcall_api::{Condition, ReadyReason, Truth, names};

use crate::cache::terminal::TerminalSummary;
use crate::managed::children::Child;

/// A change to the cluster. Each can be taken twice, or cut short, with no harm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Make whatever the pod needs, then the pod. The kubelet ends it after the span, if any.
    CreatePod(Option<Span>),
    /// Delete the pod with this UID, with its grace period.
    DeletePod(String),
    /// Delete the pod with this UID without waiting for its lost node.
    ForcePod(String),
    /// Put our labels and owner reference back on the pod with this UID.
    Relabel(String),
    /// Make, repair or remove these, to match the spec.
    Restore(Vec<Child>),
    /// Make the placeholder, with this deadline.
    HoldCapacity(Span),
    /// Delete the placeholder.
    ReleaseCapacity,
}

impl Step {
    /// As the status and the metrics spell it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::CreatePod(_) => "CreatePod",
            Self::DeletePod(_) => "DeletePod",
            Self::ForcePod(_) => "ForcePod",
            Self::Relabel(_) => "Relabel",
            Self::Restore(_) => "Restore",
            Self::HoldCapacity(_) => "HoldCapacity",
            Self::ReleaseCapacity => "ReleaseCapacity",
        }
    }
}

/// What to write, what to do, and when to look again.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Written before the step is taken, if it differs from the stored one.
    pub status: ManagedTerminalStatus,
    pub step: Option<Step>,
    /// Whether no other terminal's step may run beside this one.
    pub alone: bool,
    /// A step that waits for the agent's word, or for its silence.
    pub postponed: Option<Step>,
    /// When the passing of time will change the plan.
    pub due: Option<Timestamp>,
    /// In whole seconds, as a status stores it.
    pub now: Timestamp,
    /// The stored conditions, for their times and wording.
    before: Vec<v1::Condition>,
}

impl Plan {
    /// The plan that changes nothing, and only notes that the spec was seen.
    pub fn from_status(terminal: &TerminalSummary, now: Timestamp) -> Self {
        let mut status = terminal.status.clone();
        status.observed_generation = terminal.metadata.generation;
        status.observed_retry = terminal.retry.clone().or(status.observed_retry);
        let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
        Self {
            before: status.conditions.clone(),
            status,
            step: None,
            alone: false,
            postponed: None,
            due: None,
            now,
        }
    }

    /// Whether `moment` has come. If not, the terminal is looked at again when it does.
    pub fn has_come(&mut self, moment: Timestamp) -> bool {
        // Rounded up as `now` is rounded down, so that the look is not too early.
        let second = moment
            .as_second()
            .saturating_add((moment.subsec_nanosecond() > 0).into());
        let moment = Timestamp::from_second(second).unwrap_or(Timestamp::MAX);
        if moment > self.now {
            self.due = Some(self.due.map_or(moment, |due| due.min(moment)));
        }
        moment <= self.now
    }

    /// Sets the phase, and the `Ready` condition that explains it.
    pub fn say(&mut self, phase: Phase, reason: ReadyReason, message: impl Into<String>) {
        self.status.phase = Some(phase);
        let status = if phase == Phase::Running {
            Truth::True
        } else {
            Truth::False
        };
        self.set(Condition {
            kind: READY,
            status,
            reason: reason.as_str(),
            message: message.into(),
        });
    }

    /// Keeps the stored message of a condition whose reason has not changed. A pod's own wording
    /// changes often as it starts, and the agent words the same verdict at another moment.
    pub fn keep_wording(&mut self, kind: &str) {
        let new = self
            .status
            .conditions
            .iter_mut()
            .find(|condition| condition.type_ == kind);
        let old = self.before.iter().find(|condition| condition.type_ == kind);
        if let (Some(new), Some(old)) = (new, old)
            && (&new.status, &new.reason) == (&old.status, &old.reason)
        {
            new.message.clone_from(&old.message);
        }
    }

    pub fn set(&mut self, condition: Condition) {
        let Condition {
            kind,
            status,
            reason,
            message,
        } = condition;
        let unchanged = self
            .before
            .iter()
            .find(|old| old.type_ == kind && old.status == status.as_str())
            // As when the agent writes it: its time says how long the terminal has been idle.
            .filter(|old| kind != names::BUSY || old.reason == reason);
        let new = v1::Condition {
            type_: kind.into(),
            status: status.as_str().into(),
            reason: reason.into(),
            message,
            last_transition_time: unchanged
                .map_or(self.now.into(), |old| old.last_transition_time.clone()),
            observed_generation: self.status.observed_generation.filter(|_| kind == READY),
        };
        match self
            .status
            .conditions
            .iter_mut()
            .find(|old| old.type_ == kind)
        {
            Some(old) => *old = new,
            None => self.status.conditions.push(new),
        }
    }

    /// The reason of a condition as it stands in the plan; empty if there is none.
    pub fn reason(&self, kind: &str) -> &str {
        self.status
            .condition(kind)
            .map_or("", |condition| &condition.reason)
    }

    /// Withdraws `Busy` until the agent speaks again.
    pub fn forget_busy(&mut self) {
        self.status
            .conditions
            .retain(|condition| condition.type_ != names::BUSY);
    }
}

/// The whole seconds from `now` to `until`, if there are any.
pub fn span_until(until: Timestamp, now: Timestamp) -> Option<Span> {
    let seconds = until.as_second().saturating_sub(now.as_second());
    (seconds > 0).then(|| Span::seconds(seconds.try_into().unwrap_or(u32::MAX)))
}
