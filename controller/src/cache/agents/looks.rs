//! Gets the gate a fresh look at a pod's work, from whichever replica has that pod's link.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lastcall_api::link::Look;
use tokio::time::timeout;

use super::Agents;
use crate::cache::inbox::{Inbox, Topic};
use crate::clock::after;

/// How long the gate waits for a look, and how often it asks meanwhile: the agent may be changing replicas.
const ASKS: u32 = 4;
const ASK_INTERVAL: Duration = Duration::from_millis(500);
/// For how long a look that found work is good, so that a drain which retries with no pause costs a
/// pod little.
const BUSY_LOOK_LASTS: Duration = Duration::from_secs(1);

impl Agents {
    /// A fresh look at this pod's work, whichever replica has its link. `None` if none comes in time.
    pub async fn look(&self, uid: &str) -> Option<Look> {
        let asked = Timestamp::now();
        let fresh = || {
            let (look, at) = self.last_look(uid)?;
            answers(&look, at, asked).then_some(look)
        };
        for _ in 0..ASKS {
            if let Some(look) = fresh() {
                return Some(look);
            }
            self.ask(uid, None);
            let answered = async {
                while fresh().is_none() {
                    self.looked.notified().await;
                }
            };
            let _late = timeout(ASK_INTERVAL, answered).await;
        }
        fresh()
    }

    /// Passes on a request for a look, from our own gate or from the replica that reads `from`.
    pub fn ask(&self, uid: &str, from: Option<&Arc<Inbox>>) {
        if let Some((uid, agent)) = self.table.lock().get_key_value(uid) {
            if agent.link.as_ref().is_some_and(|link| !link.is_closed()) {
                agent.asked.notify_one();
            }
            self.tell_peers(uid, Topic::Ask, from);
        }
    }

    /// Takes in a look that was heard `at` that time, as [`hear`](Self::hear) does a word.
    pub fn see_look(&self, uid: &str, look: Look, at: Timestamp, from: Option<&Arc<Inbox>>) {
        if let Some(agent) = self.table.lock().get_mut(uid) {
            agent.look = Some((look, at).into());
            self.looked.notify_waiters();
            self.tell_peers(&uid.into(), Topic::Look, from);
        }
    }

    pub fn last_look(&self, uid: &str) -> Option<(Look, Timestamp)> {
        self.table.lock().get(uid)?.look.as_deref().cloned()
    }
}

/// Whether a look that was heard `at` that time answers a question that was `asked` then. One that
/// found no work says nothing of a later moment, since a command may have begun in between.
fn answers(look: &Look, at: Timestamp, asked: Timestamp) -> bool {
    let is_busy = look.programs.as_ref().is_some_and(|it| !it.is_empty());
    asked <= at || (is_busy && asked <= after(at, BUSY_LOOK_LASTS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_look_that_found_work_answers_a_later_question() {
        let at = |millis| Timestamp::from_millisecond(millis).unwrap();
        for (programs, asked, expected) in [
            (Some(vec![]), 5000, true),
            (Some(vec![]), 5001, false),
            (None, 5001, false),
            (Some(vec!["make".to_owned()]), 6000, true),
            (Some(vec!["make".to_owned()]), 6001, false),
        ] {
            let look = Look {
                programs,
                own_grace: None,
            };
            let found = answers(&look, at(5000), at(asked));
            assert_eq!(found, expected, "{look:?} at {asked}");
        }
    }
}
