//! When to make the pod again, and what the resource's phase should be meanwhile. No I/O.

#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use lastcall_api::Reason;
use lastcall_api::platform::Recreate;

use super::manifest::Manifest;
use crate::backstop::resource::Status;
use crate::cache::pod::PodSummary;
use crate::clock::after;
use crate::conditions::StoredCondition;
use crate::pace::Pace;

/// How many pods in a row may end without ever being ready.
const TRIES: u32 = 3;
/// How long the operator may take to notice a ready pod by itself.
const OPERATOR_TURN: Duration = Duration::from_secs(2);
/// How long the operator may take to make a pod when asked again.
const PROVISION_TIME: Duration = Duration::from_secs(10);
/// A user waits for a stranded resource, so its predecessor's pod is looked for often…
const STRANDED_POLL: Duration = Duration::from_secs(1);
/// …until that user has surely left, as when the pod is stuck on a lost node.
const STRANDED_PATIENCE: Duration = Duration::from_secs(150);

/// What is remembered of one resource between looks.
#[derive(Clone, Debug, Default)]
pub struct Recreation {
    /// The pod that went last, until it has been made again or is known to be unwanted.
    pub manifest: Option<Manifest>,
    tries: u32,
    pace: Pace,
    /// Since when a pod of its predecessor has had its pod's name.
    stranded_since: Option<Timestamp>,
    missing_since: Option<Timestamp>,
    ready_since: Option<Timestamp>,
    asked_at: Option<Timestamp>,
}

/// Who has the name of the resource's pod.
#[derive(Clone, Copy, Debug)]
pub enum Occupant<'a> {
    Own(&'a PodSummary),
    /// A pod of an earlier resource of the same name.
    Foreign,
    Nobody,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Rest,
    Wait(Timestamp),
    /// Set the phase in which users wait.
    Suspend,
    /// Set the phase in which users are served, and drop our message.
    Resume,
    /// Set the phase in which the platform provisions anew, for this cause.
    Fail(String),
    /// The same, for the cause already given: the operator has changed the phase back.
    FailAgain,
    DeletePod,
    CreatePod,
    /// Have the operator provision the resource again.
    AskAgain,
}

impl Recreation {
    pub fn next_action(
        &mut self,
        how: &Recreate,
        status: &Status,
        pod: Occupant,
        last: Option<&PodSummary>,
        now: Timestamp,
    ) -> Action {
        if status.deleted {
            self.manifest = None;
            return Action::Rest;
        }
        if how.phases.stopped.contains(&status.phase) {
            self.manifest = None;
            // The operator was slower to say so than `settle_seconds` allows.
            let undone =
                matches!(pod, Occupant::Own(pod) if pod.replacement && pod.deleted.is_none());
            return if undone {
                Action::DeletePod
            } else {
                Action::Rest
            };
        }
        match pod {
            Occupant::Own(pod) => self.with_pod(how, status, pod, now),
            Occupant::Foreign => self.stranded(how, status, now),
            Occupant::Nobody => self.without_pod(how, status, last, now),
        }
    }

    fn with_pod(
        &mut self,
        how: &Recreate,
        status: &Status,
        pod: &PodSummary,
        now: Timestamp,
    ) -> Action {
        (self.stranded_since, self.missing_since, self.asked_at) = (None, None, None);
        // A create may have landed although its answer did not.
        self.manifest.take_if(|_| pod.is_live());
        if pod.verdict.is_serving() {
            self.tries = 0;
            // The operator acts on the pod's events. One that fell between our look and our write
            // is not repeated, and would leave users waiting for a pod that is ready.
            if !(status.given_up || status.provisioned && status.phase == how.phases.waiting) {
                self.ready_since = None;
                return Action::Rest;
            }
            let due = after(*self.ready_since.get_or_insert(now), OPERATOR_TURN);
            return if now < due {
                Action::Wait(due)
            } else {
                Action::Resume
            };
        }
        self.ready_since = None;
        if status.given_up {
            return stay_failed(how, status);
        }
        let finished = pod.finished && pod.deleted.is_none();
        if finished && self.tries >= TRIES {
            return Action::Fail(format!(
                "{TRIES} pods in a row ended before they were ready. {}",
                pod.verdict.message
            ));
        }
        // The operator calls the resource failed when its pod exits, but we are about to fix that.
        let ending = !pod.is_live();
        if status.phase == how.phases.serving || ending && status.phase == how.phases.failed {
            return Action::Suspend;
        }
        if finished {
            return Action::DeletePod;
        }
        let timed = match pod.verdict.reason {
            // The first start is the operator's business, and may install packages for minutes.
            Reason::Starting => pod.replacement,
            // A pod whose user's container has exited for good is finished once its sidecar stops.
            Reason::Unschedulable | Reason::Terminating | Reason::Completed | Reason::PodGone => {
                false
            }
            _ => true,
        };
        // A job can starve the readiness probe, and running work is never the price.
        let is_busy = status.busy.as_ref().is_some_and(|it| it.status == "True");
        let Some(since) = pod
            .unready_since
            .filter(|_| timed && !pod.agent_down && !is_busy)
        else {
            return Action::Rest;
        };
        // Work that had stopped the clock may run on behind a cut link.
        let unheard = (status.busy.as_ref()).and_then(StoredCondition::unheard_since);
        let since = unheard.map_or(since, |unheard| unheard.max(since));
        let due = after(since, seconds(how.ready_timeout_seconds));
        if now < due {
            return Action::Wait(due);
        }
        Action::Fail(format!(
            "it has not been ready for {} s. {}",
            how.ready_timeout_seconds, pod.verdict.message
        ))
    }

    fn stranded(&mut self, how: &Recreate, status: &Status, now: Timestamp) -> Action {
        let since = *self.stranded_since.get_or_insert(now);
        self.missing_since = None;
        // The operator matches pods by label, and reports the old pod's state as this resource's.
        // Failing now would only strand the next resource too.
        if status.phase == how.phases.serving || status.phase == how.phases.failed {
            return Action::Suspend;
        }
        let patient = now < after(since, STRANDED_PATIENCE);
        Action::Wait(after(
            now,
            if patient {
                STRANDED_POLL
            } else {
                STRANDED_PATIENCE
            },
        ))
    }

    fn without_pod(
        &mut self,
        how: &Recreate,
        status: &Status,
        last: Option<&PodSummary>,
        now: Timestamp,
    ) -> Action {
        let (phases, settle) = (&how.phases, seconds(how.settle_seconds));
        if status.given_up {
            self.manifest = None;
            return stay_failed(how, status);
        }
        if let Some(last) = last.filter(|_| self.manifest.is_some()) {
            let ended = last.deleted.unwrap_or(now);
            let settled = after(ended, settle).max(self.pace.next_pod_at(ended).unwrap_or(ended));
            return if status.phase == phases.serving || status.phase == phases.failed {
                Action::Suspend
            } else if now < settled {
                Action::Wait(settled)
            } else {
                Action::CreatePod
            };
        }

        let expects_pod = status.phase == phases.serving || status.phase == phases.waiting;
        if !status.provisioned || !expects_pod && self.stranded_since.is_none() {
            return Action::Rest;
        }
        let settled = after(*self.missing_since.get_or_insert(now), settle);
        let never_had_one =
            last.is_none() && status.serving.is_none() && status.phase == phases.waiting;
        if self.stranded_since.is_none() && now < settled {
            return Action::Wait(settled);
        }
        if self.stranded_since.is_none() && !never_had_one {
            return Action::Fail(
                "it went while Lastcall's controller was not watching, so its spec is unknown."
                    .into(),
            );
        }
        match self.asked_at.map(|asked| after(asked, PROVISION_TIME)) {
            None if how.provisioned_annotation.is_some() => Action::AskAgain,
            Some(due) if now < due => Action::Wait(due),
            _ => Action::Fail("its operator made none, because the pod of an earlier resource still had the name.".into()),
        }
    }

    /// Records that [`Action::CreatePod`] was carried out.
    pub fn created(&mut self, last: Option<&PodSummary>, now: Timestamp) {
        self.pace.made(last.and_then(|last| last.deleted), now);
        self.manifest = None;
        self.tries += 1;
    }

    /// Records that [`Action::AskAgain`] was carried out.
    pub fn asked(&mut self, now: Timestamp) {
        self.asked_at = Some(now);
    }
}

fn stay_failed(how: &Recreate, status: &Status) -> Action {
    if status.phase == how.phases.failed {
        Action::Rest
    } else {
        Action::FailAgain
    }
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}
