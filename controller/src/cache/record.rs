//! What has been heard from one agent, and how far it can still be believed. No I/O.

use std::time::Duration;

use jiff::Timestamp;
use lastcall_api::Busy;
use lastcall_api::link::{BusyUpdate, Word};

use crate::clock::{after, before};
use crate::conditions::StoredCondition;
use crate::hearing::{AGENTS_TURN, Contact, Hearing};

/// A heartbeat, and time for it to be late.
const CURRENT: Duration = Duration::from_secs(15);
/// Longer than an agent takes to notice that its replica is lost, and to reach another.
const UNLINKED: Duration = Duration::from_secs(30);
/// Inside a minute, and leaves an agent with rights the time to speak through the API server.
const SILENT: Duration = Duration::from_secs(50);

/// All that is kept of what one agent has said.
#[derive(Debug, Default)]
pub struct Record {
    heard: Option<Heard>,
    /// From when its silence counts: its own start, or that of our term as leader.
    expected: Option<Timestamp>,
    stored: Option<Stored>,
    /// When we saw it give `Busy` a new date.
    renewed: Option<Timestamp>,
}

#[derive(Debug)]
struct Heard {
    word: Word,
    at: Timestamp,
    /// When we first heard this of `Busy`.
    changed: Timestamp,
    /// Since when every word has been of work. A word's own age starts again with each program.
    working_since: Option<Timestamp>,
}

/// `Busy` on the resource, as a reconciler last saw it.
#[derive(Debug)]
struct Stored {
    fingerprint: Option<u64>,
    dated: Option<Timestamp>,
    /// When we first saw it so, if the agent may have written it.
    seen: Option<Timestamp>,
}

impl Record {
    /// Counts the agent's silence from `now`, unless it is being counted already.
    pub fn expect(&mut self, now: Timestamp) {
        self.expected.get_or_insert(now);
    }

    /// Forgives the silence so far: nobody may have been listening.
    pub fn start_afresh(&mut self, now: Timestamp) {
        self.expected = self.expected.map(|_| now);
        self.stored = None;
    }

    /// Takes in a word that reached some replica `at` that time. Returns whether it says something
    /// new, or `None` if a later word is known.
    pub fn hear(&mut self, word: Word, at: Timestamp) -> Option<bool> {
        let old = self.heard.as_ref();
        if old.is_some_and(|old| at < old.at) {
            return None;
        }
        let same = old.filter(|old| (&old.word.busy, old.word.writes) == (&word.busy, word.writes));
        let changed = same.map(|old| old.changed);
        let is_working = word.busy.as_ref().is_some_and(|busy| {
            !busy.only_corrects && matches!(busy.state, Busy::Working(_) | Busy::Waiting { .. })
        });
        let began = before(at, Duration::from_secs(word.age.into()));
        let earlier = old.filter(|old| at <= after(old.at, SILENT));
        let working_since = earlier.and_then(|old| old.working_since).unwrap_or(began);
        self.heard = Some(Heard {
            working_since: is_working.then_some(working_since),
            word,
            at,
            changed: changed.unwrap_or(at),
        });
        Some(changed.is_none())
    }

    /// The last word, and when it was heard.
    pub fn word(&self) -> Option<(&Word, Timestamp)> {
        self.heard.as_ref().map(|heard| (&heard.word, heard.at))
    }

    /// The last word on `Busy`, unless so long a silence has followed that it no longer counts.
    pub fn last_busy(&self, now: Timestamp) -> Option<&BusyUpdate> {
        let heard = self.heard.as_ref().filter(|it| now <= after(it.at, SILENT));
        heard?.word.busy.as_ref()
    }

    /// Since when work has run, while the agent can be believed.
    pub fn working_since(&self, now: Timestamp) -> Option<Timestamp> {
        let is_heard = matches!(self.contact(now), Contact::Linked | Contact::Awaited);
        self.heard.as_ref()?.working_since.filter(|_| is_heard)
    }

    /// Takes in `Busy` as the pod's resource has it.
    pub fn see_stored(&mut self, busy: Option<&StoredCondition>, now: Timestamp) {
        let fingerprint = busy.map(|busy| busy.fingerprint);
        let (old, dated) = (self.stored.as_ref(), busy.and_then(|busy| busy.dated));
        if old.is_some_and(|old| old.fingerprint == fingerprint) {
            return;
        }
        // A date is by the node's clock. That it moves on is all that we take from it.
        if old.is_some_and(|old| old.dated < dated) {
            self.renewed = Some(now);
        }
        self.stored = Some(Stored {
            fingerprint,
            dated: dated.max(old.and_then(|old| old.dated)),
            seen: busy.filter(|busy| !busy.is_controllers()).map(|_| now),
        });
    }

    pub fn contact(&self, now: Timestamp) -> Contact {
        let heard = self.heard.as_ref().map(|heard| heard.at);
        let within = |time: Option<Timestamp>, span| time.is_some_and(|it| now <= after(it, span));
        let counted_from = heard.max(self.expected);
        if within(heard, CURRENT) {
            Contact::Linked
        } else if counted_from.is_none() || within(counted_from, UNLINKED) {
            Contact::Awaited
        } else if within(counted_from.max(self.renewed), SILENT) {
            Contact::Unlinked
        } else {
            Contact::Silent
        }
    }

    pub fn its_turn(&self, now: Timestamp) -> bool {
        let stored = self.stored.as_ref().and_then(|stored| stored.seen);
        self.heard.as_ref().is_some_and(|heard| {
            heard.word.writes
                && (now < after(heard.changed, AGENTS_TURN) || Some(heard.at) < stored)
        })
    }

    pub fn hearing(&self, now: Timestamp) -> Hearing {
        let contact = self.contact(now);
        let current = self.heard.as_ref().filter(|_| contact == Contact::Linked);
        let renewed = self.renewed.filter(|&at| now <= after(at, CURRENT));
        let age = |heard: &Heard| Duration::from_secs(heard.word.age.into());
        Hearing {
            contact,
            busy: current.and_then(|heard| heard.word.busy.clone()),
            since: current.map(|heard| before(heard.at, age(heard))),
            vouched: current.map(|heard| heard.at).or(renewed),
            leaves_it_to_us: self.heard.as_ref().is_some_and(|heard| !heard.word.writes),
            its_turn: self.its_turn(now),
        }
    }
}

#[cfg(test)]
mod tests {
    use lastcall_api::link::dated;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn word(state: Busy, writes: bool) -> Word {
        let busy = BusyUpdate {
            state,
            volume_full: None,
            keep_alive: None,
            only_corrects: false,
        };
        Word {
            busy: Some(busy),
            age: 0,
            writes,
        }
    }

    fn idle_as_of(second: i64) -> StoredCondition {
        let message = dated("No work is running.", at(second));
        StoredCondition::new("False", "Idle", &message, None)
    }

    #[test]
    fn a_spell_of_work_outlasts_its_programs_and_ends_with_idleness_or_silence() {
        let mut record = Record::default();
        let working = |program: &str| Busy::Working(vec![program.into()]);
        for (second, state, since) in [
            (0, working("make"), Some(0)),
            (10, working("cc"), Some(0)),
            (20, Busy::InUse, None),
            (30, working("make"), Some(30)),
            (200, working("make"), Some(200)),
        ] {
            record.hear(word(state, false), at(second));
            assert_eq!(record.working_since(at(second)), since.map(at), "{second}");
        }
        assert_eq!(record.working_since(at(300)), None);
    }

    #[test]
    fn silence_is_counted_from_the_last_word() {
        let mut record = Record::default();
        assert_eq!(record.contact(at(9999)), Contact::Awaited);
        record.expect(at(0));
        record.hear(word(Busy::Idle, false), at(100));
        for (second, contact) in [
            (115, Contact::Linked),
            (116, Contact::Awaited),
            (131, Contact::Unlinked),
            (151, Contact::Silent),
        ] {
            let hearing = record.hearing(at(second));
            assert_eq!(hearing.contact, contact, "at {second}");
            assert_eq!(hearing.busy.is_some(), contact == Contact::Linked);
            assert_eq!(hearing.vouched.is_some(), contact == Contact::Linked);
            let last = record.last_busy(at(second));
            assert_eq!(last.is_some(), contact != Contact::Silent);
        }
    }

    #[test]
    fn a_new_leader_holds_no_silence_against_an_agent_and_believes_no_old_word() {
        let mut record = Record::default();
        record.expect(at(0));
        record.hear(word(Busy::Idle, false), at(0));
        record.start_afresh(at(500));
        let hearing = record.hearing(at(529));
        assert_eq!((hearing.contact, hearing.busy), (Contact::Awaited, None));
        assert_eq!(record.contact(at(551)), Contact::Silent);
    }

    #[test]
    fn a_word_that_took_a_longer_way_does_not_undo_a_later_one() {
        let mut record = Record::default();
        assert_eq!(record.hear(word(Busy::InUse, false), at(10)), Some(true));
        assert_eq!(record.hear(word(Busy::Idle, false), at(9)), None);
        assert_eq!(record.hear(word(Busy::InUse, false), at(20)), Some(false));
    }

    #[test]
    fn only_a_date_that_we_see_move_on_is_a_sign_of_life() {
        let mut record = Record::default();
        record.expect(at(0));
        record.see_stored(Some(&idle_as_of(7000)), at(1));
        assert_eq!(record.hearing(at(1)).vouched, None);

        record.see_stored(Some(&idle_as_of(7030)), at(40));
        assert_eq!(record.hearing(at(41)).vouched, Some(at(40)));
        // A cache that lags, and then catches up.
        record.see_stored(Some(&idle_as_of(7000)), at(60));
        record.see_stored(Some(&idle_as_of(7030)), at(61));
        assert_eq!(record.contact(at(90)), Contact::Unlinked);
        assert_eq!(record.contact(at(91)), Contact::Silent);
    }

    #[test]
    fn what_an_agent_wrote_after_its_last_word_is_not_overwritten() {
        let mut record = Record::default();
        record.hear(word(Busy::Idle, true), at(0));
        assert!(record.its_turn(at(1)));
        assert!(!record.its_turn(at(2)));

        let working = StoredCondition::new("True", "Working", "Running: make.", None);
        record.see_stored(Some(&working), at(5));
        assert!(record.its_turn(at(14)));
        record.hear(word(Busy::Idle, true), at(14));
        assert!(!record.its_turn(at(14)));
    }
}
