//! The link to the controller: a second source of news of our pod, and a way to report that needs
//! no rights. Without it, everything else goes on as it would.

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use lastcall_api::link::{
    ACK_TIMEOUT, ADDRESS_FILE, Address, Down, HEARTBEAT, HELLO_TIMEOUT, Hello, LONGEST_PAUSE,
    MAX_LINE, TOKEN_FILE, Up, Word,
};
use lastcall_api::names::TOKEN_MOUNT;
use lastcall_daemon::dial;
use lastcall_daemon::json_lines::JsonLines;
use lastcall_daemon::rate_limit::Backoff;
use lastcall_protocol::text;
use lastcall_status::Target;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};

use crate::alarm::Countdown;
use crate::state::{Seen, Shared, State};

/// Each try costs the API server a review.
const LONGEST_PAUSE_WHEN_REFUSED: Duration = Duration::from_secs(60);

type Lines = JsonLines<dial::Stream>;

/// Keeps a link open until the pod is gone.
pub async fn run(me: Target, follow_owner: bool, state: Shared) {
    if !Path::new(TOKEN_MOUNT).join(TOKEN_FILE).exists() {
        return info!("this pod has no token for the link, so it makes none");
    }
    let new_backoff = || Backoff::up_to(LONGEST_PAUSE, LONGEST_PAUSE_WHEN_REFUSED);
    let mut backoff = new_backoff();
    let mut warned = false;
    while !state.borrow().gone {
        let Some(address) = read_address() else {
            sleep(backoff.next(false)).await;
            continue;
        };
        let opened = timeout(HELLO_TIMEOUT, open(&address, &me, follow_owner)).await;
        let (problem, refused) = match opened.unwrap_or_else(|late| Err(late.into())) {
            Ok((lines, Down::Ack)) => {
                info!("linked to the controller at {}", address.address);
                state.send_modify(|state| (state.linked, state.sighted) = (true, true));
                let began = Instant::now();
                let Err(error) = talk(lines, &state).await;
                state.send_modify(|state| state.linked = false);
                if began.elapsed() > HEARTBEAT {
                    (backoff, warned) = (new_backoff(), false);
                }
                (error.to_string(), false)
            }
            Ok((_, Down::Gone)) => return state.send_modify(|state| state.gone = true),
            Ok((_, Down::Refused { why })) => (text::line(&why, 200), true),
            Ok(_) => ("it did not answer our greeting".into(), false),
            Err(error) => (error.to_string(), false),
        };
        if !std::mem::replace(&mut warned, true) {
            warn!(
                "no link to the controller at {}: {problem}; will keep trying, and the hook still waits and warns",
                address.address
            );
        }
        sleep(backoff.next(refused)).await;
    }
}

/// Resolves when the controller has all that we had to say, or cannot get it.
pub async fn flushed(state: &Shared) {
    let done = |state: &State| !state.linked || state.activity.incidents.is_empty();
    let _ = state.subscribe().wait_for(done).await;
}

/// If the webhook had no address for the pod, the file is empty until the controller gives it one.
fn read_address() -> Option<Address> {
    serde_json::from_slice(&std::fs::read(Path::new(TOKEN_MOUNT).join(ADDRESS_FILE)).ok()?).ok()
}

/// Greets the controller, once it has proved to be that. Returns its answer.
async fn open(address: &Address, me: &Target, follow_owner: bool) -> io::Result<(Lines, Down)> {
    let stream = dial::tls(address.address, &address.name, &address.ca).await?;
    let mut lines = JsonLines::new(stream, MAX_LINE);
    let hello = Hello::Agent {
        namespace: me.namespace.clone(),
        name: me.name.clone(),
        uid: me.uid.clone(),
        token: std::fs::read_to_string(Path::new(TOKEN_MOUNT).join(TOKEN_FILE))?,
        follow_owner,
    };
    lines.send(&hello).await?;
    let answer = lines.receive().await?;
    Ok((lines, answer))
}

/// Talks until the link fails. One message is on its way at a time, so a flood of reports from
/// the user's container comes down to the latest.
async fn talk(mut lines: Lines, state: &Shared) -> io::Result<Infallible> {
    let mut changes = state.subscribe();
    let mut said = Said {
        looks: state.borrow().looked.0,
        ..Said::default()
    };
    let mut unanswered: Option<Up> = None;
    // Only a word is a heartbeat, however much else is said.
    let mut next_beat = Instant::now();
    let mut due = next_beat;
    loop {
        if unanswered.is_none() {
            unanswered = said.next(&changes.borrow_and_update(), due <= Instant::now());
            if let Some(message) = &unanswered {
                timeout(ACK_TIMEOUT, lines.send(message)).await??;
                due = Instant::now() + ACK_TIMEOUT;
            }
        }
        tokio::select! {
            biased;
            message = lines.receive() => match message? {
                Down::Ack => {
                    if matches!(unanswered, Some(Up::Word(_))) {
                        next_beat = Instant::now() + HEARTBEAT;
                    }
                    due = next_beat;
                    if let Some(Up::Incident { incident, writes }) = unanswered.take() {
                        state.send_modify(|state| state.activity.delivered(&incident, writes));
                    }
                }
                news => state.send_modify(|state| hear(state, &news)),
            },
            _ = changes.changed(), if unanswered.is_none() => {}
            () = sleep_until(due) => {
                if unanswered.is_some() {
                    return Err(io::ErrorKind::TimedOut.into());
                }
            }
        }
    }
}

fn hear(state: &mut State, news: &Down) {
    match news {
        Down::NotDeleted => state.in_doubt = false,
        Down::Deleted { deletion, live } => {
            let seen = if *live { Seen::Live } else { Seen::Late };
            state.see_deletion(*deletion, seen, Timestamp::now());
        }
        Down::OwnerDeleted => state.owner_deleted = true,
        Down::Gone => state.gone = true,
        Down::Look => state.ask_for_look(),
        Down::Alarm { alarm } => state.countdown = Countdown::new(alarm.clone(), Timestamp::now()),
        Down::Ack | Down::Refused { .. } | Down::Other => {}
    }
}

/// What the controller has had from us on this link.
#[derive(Default)]
struct Said {
    word: Option<Word>,
    /// We have asked about the present doubt.
    asked: bool,
    /// The requests for a look that have been answered.
    looks: u64,
}

impl Said {
    /// The most urgent thing that the controller has not heard.
    fn next(&mut self, state: &State, heartbeat: bool) -> Option<Up> {
        if std::mem::replace(&mut self.looks, state.looked.0) != state.looked.0 {
            return Some(Up::Looked(state.look()));
        }
        let writes = state.pod.is_some();
        let doubts = state.in_doubt && !state.is_deleted() && !writes;
        // A question whose answer was lost is asked again with the heartbeat.
        if !std::mem::replace(&mut self.asked, doubts && !heartbeat) && doubts && !heartbeat {
            return Some(Up::Ask);
        }
        let word = state.word(Timestamp::now());
        let is_news = |said: &Word| (&said.busy, said.writes) != (&word.busy, word.writes);
        if let Some(incident) = state.activity.incidents.front().filter(|_| !heartbeat) {
            let incident = incident.clone();
            return Some(Up::Incident { incident, writes });
        }
        (heartbeat || self.word.as_ref().is_none_or(is_news))
            .then(|| Up::Word(self.word.insert(word).clone()))
    }
}

#[cfg(test)]
mod tests {
    use lastcall_api::link::Incident;
    use lastcall_protocol::{Outcome, Report};

    use super::*;

    fn report(state: &mut State, report: Report) {
        state.apply(1, report, Timestamp::now());
    }

    #[test]
    fn only_news_and_heartbeats_are_sent() {
        let (mut said, mut state) = (Said::default(), State::new(true));
        assert!(matches!(said.next(&state, true), Some(Up::Word(_))));
        assert_eq!(said.next(&state, false), None);
        assert!(matches!(said.next(&state, true), Some(Up::Word(_))));

        let activity = Report::Activity {
            programs: vec!["make".into()],
            volume_full: None,
        };
        report(&mut state, activity);
        let Some(Up::Word(word)) = said.next(&state, false) else {
            panic!("new work is news");
        };
        assert_eq!(word.busy.unwrap().condition().message, "Running: make.");
        assert_eq!(said.next(&state, false), None);
    }

    #[test]
    fn a_doubt_is_asked_about_once_a_heartbeat() {
        let (mut said, mut state) = (Said::default(), State::new(true));
        said.next(&state, true);
        report(&mut state, Report::Stopping);
        assert_eq!(said.next(&state, false), Some(Up::Ask));
        assert_eq!(said.next(&state, false), None);
        assert!(matches!(said.next(&state, true), Some(Up::Word(_))));
        assert_eq!(said.next(&state, false), Some(Up::Ask));
    }

    #[test]
    fn an_outcome_is_sent_until_it_is_acknowledged_and_then_recorded_by_one_side() {
        let (mut said, mut state) = (Said::default(), State::new(true));
        said.next(&state, true);
        let outcome = Outcome::Idle;
        let incident = Incident::Stopped(outcome.clone());
        report(&mut state, Report::Ended { outcome });
        let message = Up::Incident {
            incident: incident.clone(),
            writes: false,
        };
        assert_eq!(said.next(&state, false), Some(message.clone()));
        assert_eq!(said.next(&state, false), Some(message));

        state.activity.delivered(&incident, false);
        assert_eq!(said.next(&state, false), None);
        assert!(state.activity.events.is_empty());
    }
}
