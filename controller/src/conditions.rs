//! Our conditions as they are stored, and what the controller makes `Busy` say.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1;
use lastcall_api::condition::agent_silent;
use lastcall_api::link::date_of;
use lastcall_api::pod::PodCondition;
use lastcall_api::{Busy, BusyReason, Condition, Reason};

use crate::hearing::{Contact, Hearing};

/// What decisions need of a stored condition.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredCondition {
    pub status: String,
    pub reason: String,
    pub since: Option<Timestamp>,
    /// Of its message.
    pub fingerprint: u64,
    /// The date in its message, if it has one.
    pub dated: Option<Timestamp>,
}

/// A change to `Busy`.
#[derive(Clone, Debug, PartialEq)]
pub enum BusyCorrection {
    Set(Condition),
    /// Remove it, until the agent speaks again.
    Withdraw,
}

/// Stands in for a text that is only ever compared. It is never stored.
pub fn fingerprint(text: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(text)
}

impl StoredCondition {
    pub fn new(status: &str, reason: &str, message: &str, since: Option<Timestamp>) -> Self {
        Self {
            status: status.into(),
            reason: reason.into(),
            since,
            fingerprint: fingerprint(message),
            dated: date_of(message),
        }
    }

    pub fn says(&self, wanted: &Condition) -> bool {
        self.status == wanted.status.as_str() && self.reason == wanted.reason
    }

    /// Whether it has the message of `wanted` too.
    pub fn says_in_full(&self, wanted: &Condition) -> bool {
        self.says(wanted) && self.fingerprint == fingerprint(&wanted.message)
    }

    /// For `Busy`: since when nobody can tell if work runs, because the agent is not heard.
    pub fn unheard_since(&self) -> Option<Timestamp> {
        use BusyReason::{AgentSilent, NodeLost};
        let reason = BusyReason::parse(&self.reason);
        self.since
            .filter(|_| matches!(reason, Some(AgentSilent | NodeLost)))
    }

    /// Whether this is a `Busy` that no agent says.
    pub fn is_controllers(&self) -> bool {
        use BusyReason::{AgentSilent, NodeLost, PodGone};
        let reason = BusyReason::parse(&self.reason);
        matches!(reason, Some(PodGone | NodeLost | AgentSilent))
    }
}

/// What is wrong with `Busy` as it is `stored`, given the verdict on the terminal, when its pod was
/// `created`, and what has been heard from its agent, if that can have a link.
pub fn next_busy(
    stored: Option<&StoredCondition>,
    verdict: Reason,
    created: Option<Timestamp>,
    hearing: Option<&Hearing>,
) -> Option<BusyCorrection> {
    let set = |wanted: Condition| {
        let is_stored = stored.is_some_and(|it| it.says_in_full(&wanted));
        (!is_stored).then_some(BusyCorrection::Set(wanted))
    };
    let hearing = hearing.filter(|_| !matches!(verdict, Reason::PodGone | Reason::Completed));
    let Some(hearing) = hearing else {
        return correct_busy(stored?, verdict, created);
    };
    match (&hearing.busy, hearing.contact) {
        // An agent that we hear is alive, whatever is said of its node.
        (Some(word), _) if word.only_corrects && stored?.is_controllers() => {
            Some(BusyCorrection::Withdraw)
        }
        (Some(word), _) => set(word.condition()).filter(|_| !hearing.its_turn),
        // So is one that still dates its own word.
        (None, Contact::Unlinked) if verdict == Reason::NodeLost && stored?.dated.is_some() => None,
        (None, Contact::Silent) if verdict != Reason::NodeLost => set(agent_silent()),
        // Only a word ends a silence, unless the silence was an earlier pod's.
        (None, _)
            if verdict != Reason::NodeLost
                && stored?.says(&agent_silent())
                && stored?.since >= created =>
        {
            None
        }
        (None, _) => correct_busy(stored?, verdict, created),
    }
}

/// The part that needs no word from the agent: whether anyone can still say that work is running.
fn correct_busy(
    busy: &StoredCondition,
    verdict: Reason,
    created: Option<Timestamp>,
) -> Option<BusyCorrection> {
    let truth = match (verdict, BusyReason::parse(&busy.reason)) {
        (Reason::PodGone | Reason::Completed, _) => Busy::PodGone,
        (Reason::NodeLost, _) => Busy::NodeLost,
        // Our own word, about an earlier pod or a node that is back.
        _ if busy.is_controllers() => return Some(BusyCorrection::Withdraw),
        // A successor can come so quickly that the terminal is never seen without a pod, and
        // unless it has a watcher, nothing would end its predecessor's wait.
        (verdict, Some(BusyReason::Waiting))
            if verdict != Reason::Terminating && busy.since? < created? =>
        {
            return Some(BusyCorrection::Withdraw);
        }
        _ => return None,
    };
    let truth = truth.condition();
    (!busy.says(&truth)).then_some(BusyCorrection::Set(truth))
}

impl From<&PodCondition> for StoredCondition {
    fn from(it: &PodCondition) -> Self {
        let since = it.last_transition_time.as_ref().map(|time| time.0);
        Self::new(&it.status, &it.reason, &it.message, since)
    }
}

impl From<&v1::Condition> for StoredCondition {
    fn from(it: &v1::Condition) -> Self {
        let since = Some(it.last_transition_time.0);
        Self::new(&it.status, &it.reason, &it.message, since)
    }
}

#[cfg(test)]
mod tests {
    use lastcall_api::link::{BusyUpdate, dated};

    use super::*;

    fn at(second: i64) -> Option<Timestamp> {
        Timestamp::from_second(second).ok()
    }

    fn working(program: &str) -> Busy {
        Busy::Working(vec![program.into()])
    }

    fn says(state: Busy) -> Hearing {
        let busy = BusyUpdate {
            state,
            volume_full: None,
            keep_alive: None,
            only_corrects: false,
        };
        Hearing {
            busy: Some(busy),
            ..quiet(Contact::Linked)
        }
    }

    fn quiet(contact: Contact) -> Hearing {
        Hearing {
            contact,
            ..Hearing::default()
        }
    }

    /// The new message, for a condition that was stored at 100 and a pod that was made at 0.
    fn next(stored: Option<Condition>, verdict: Reason, hearing: &Hearing) -> String {
        let stored = stored
            .map(|it| StoredCondition::new(it.status.as_str(), it.reason, &it.message, at(100)));
        match next_busy(stored.as_ref(), verdict, at(0), Some(hearing)) {
            None => "as it is".into(),
            Some(BusyCorrection::Withdraw) => "withdrawn".into(),
            Some(BusyCorrection::Set(it)) => format!("{}: {}", it.reason, it.message),
        }
    }

    #[test]
    fn busy_follows_a_current_word_and_nothing_older() {
        use Reason::{NodeLost, PodGone, Ready};
        let make = || Some(working("make").condition());
        let renewed = || {
            let message = dated("Running: make.", Timestamp::UNIX_EPOCH);
            make().map(|busy| Condition { message, ..busy })
        };
        let (lost, silent) = (Some(Busy::NodeLost.condition()), Some(agent_silent()));
        let its_turn = Hearing {
            its_turn: true,
            ..says(Busy::Idle)
        };
        let mut unwatched = says(Busy::NoWatcher);
        unwatched.busy.as_mut().unwrap().only_corrects = true;
        for (stored, verdict, hearing, expected) in [
            (None, Ready, says(working("make")), "Working: Running: make"),
            (make(), Ready, says(working("make")), "as it is"),
            (make(), Ready, says(working("dd")), "Working: Running: dd"),
            (make(), Ready, its_turn, "as it is"),
            (make(), NodeLost, says(working("make")), "as it is"),
            (lost.clone(), Ready, says(working("make")), "Working"),
            (make(), PodGone, says(working("make")), "PodGone"),
            (make(), Ready, quiet(Contact::Awaited), "as it is"),
            (make(), Ready, quiet(Contact::Unlinked), "as it is"),
            (make(), Ready, quiet(Contact::Silent), "AgentSilent"),
            (None, Ready, quiet(Contact::Silent), "AgentSilent"),
            (make(), NodeLost, quiet(Contact::Silent), "NodeLost"),
            (make(), NodeLost, quiet(Contact::Unlinked), "NodeLost"),
            (renewed(), NodeLost, quiet(Contact::Unlinked), "as it is"),
            (renewed(), NodeLost, quiet(Contact::Silent), "NodeLost"),
            (lost, Ready, quiet(Contact::Awaited), "withdrawn"),
            (silent.clone(), Ready, quiet(Contact::Awaited), "as it is"),
            (silent.clone(), Ready, says(Busy::Idle), "Idle"),
            (None, Ready, unwatched.clone(), "as it is"),
            (make(), Ready, unwatched.clone(), "NoWatcher"),
            (silent, Ready, unwatched, "withdrawn"),
        ] {
            let case = format!("{stored:?}, {verdict:?}, {hearing:?}");
            let got = next(stored, verdict, &hearing);
            assert!(got.starts_with(expected), "{case}: {got}");
        }
    }

    #[test]
    fn a_successor_does_not_inherit_a_silence() {
        let silent = StoredCondition::new("Unknown", "AgentSilent", "", at(100));
        let hearing = quiet(Contact::Awaited);
        assert_eq!(
            next_busy(Some(&silent), Reason::Starting, at(200), Some(&hearing)),
            Some(BusyCorrection::Withdraw)
        );
    }
}
