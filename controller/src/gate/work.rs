//! What the gate takes a terminal to be doing, also when no look comes in time. No I/O.

use lastcall_api::Busy;

/// What a terminal is doing at this moment.
#[derive(Debug, PartialEq)]
pub enum Work {
    Running(Vec<String>),
    /// With the grace period that it needs, if its agent knows.
    Idle(Option<u32>),
    /// Its agent is slow or between two replicas, and there may well be work.
    Awaited,
    Unknown,
}

/// What is known of a terminal that has not answered.
pub struct Clues {
    /// Its agent's last word.
    pub word: Option<Busy>,
    pub word_is_current: bool,
    /// A hold runs, so an earlier look found work. A word can lag behind that.
    pub is_held: bool,
    /// This replica may not have heard from every agent yet.
    pub replica_is_new: bool,
}

impl Clues {
    /// A watcher on a swamped node can be too slow, and that is when work is most likely.
    pub fn presume(self) -> Work {
        match (self.word, self.word_is_current) {
            (Some(Busy::Working(programs)), true) => Work::Running(programs),
            (Some(Busy::Working(_)), false) => Work::Awaited,
            (Some(Busy::Idle | Busy::InUse), true) if self.is_held => Work::Awaited,
            (None, _) | (_, false) if self.is_held || self.replica_is_new => Work::Awaited,
            _ => Work::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Work::{Awaited, Running, Unknown};
    use super::*;

    #[test]
    fn a_terminal_that_does_not_answer_is_waited_for_only_with_a_reason() {
        let make = || vec!["make".to_owned()];
        // The word, and whether it is current, a hold runs, and the replica is new.
        for (word, flags, expected) in [
            (Some(Busy::Working(make())), [1, 0, 0], Running(make())),
            (Some(Busy::Working(make())), [0, 0, 0], Awaited),
            (Some(Busy::Idle), [1, 1, 0], Awaited),
            (Some(Busy::InUse), [1, 1, 0], Awaited),
            (Some(Busy::Idle), [1, 0, 1], Unknown),
            (Some(Busy::Idle), [0, 0, 0], Unknown),
            (Some(Busy::Idle), [0, 1, 0], Awaited),
            (Some(Busy::NoWatcher), [1, 1, 1], Unknown),
            (None, [0, 0, 0], Unknown),
            (None, [0, 1, 0], Awaited),
            (None, [0, 0, 1], Awaited),
        ] {
            let [word_is_current, is_held, replica_is_new] = flags.map(|it| it == 1);
            let clues = Clues {
                word: word.clone(),
                word_is_current,
                is_held,
                replica_is_new,
            };
            assert_eq!(clues.presume(), expected, "{word:?} {flags:?}");
        }
    }
}
