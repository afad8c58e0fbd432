//! The Unix socket on which hooks and the watcher report. All that arrives here is untrusted.

use std::collections::VecDeque;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use lastcall_protocol::cue::{Alarm, Cue, Looked};
use lastcall_protocol::keep_alive::Dial;
use lastcall_protocol::line::{FromAgent, ToAgent};
use lastcall_protocol::message::MAX_LINE;
use lastcall_protocol::{Notice, Report};
use serde::Serialize;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::WriteHalf;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::codec::{FramedRead, LinesCodec};
use tracing::warn;

use crate::activity::Connection;
use crate::state::{Shared, State};
use crate::tunnel::Tunnels;

/// A hook and a watcher need two, and each companion one. Past this the oldest is dropped; honest
/// ones connect again.
const MAX_CONNECTIONS: usize = 16;
/// After each connection and each report, so that a flood costs us little CPU.
const PAUSE: Duration = Duration::from_millis(5);
/// How long a hook's first notice waits for the API server, so that the first warning has the cause.
const FIRST_NOTICE: Duration = Duration::from_millis(200);

/// Serves for ever, on an abstract socket if `path` starts with a NUL. Without the socket, the hook
/// does its job alone.
pub async fn serve(path: PathBuf, state: Shared, tunnels: Option<Arc<Tunnels>>) {
    let listener = match listen(&path) {
        Ok(listener) => listener,
        Err(error) => return warn!("cannot listen on {}: {error}", path.display()),
    };
    let mut open = VecDeque::<JoinHandle<_>>::new();
    for connection in 0.. {
        if let Ok((stream, _)) = listener.accept().await {
            open.retain(|task| !task.is_finished());
            if open.len() == MAX_CONNECTIONS
                && let Some(oldest) = open.pop_front()
            {
                oldest.abort();
            }
            open.push_back(tokio::spawn(
                Peer {
                    connection,
                    state: state.clone(),
                }
                .serve(stream, tunnels.clone()),
            ));
        }
        sleep(PAUSE).await;
    }
}

fn listen(path: &Path) -> io::Result<UnixListener> {
    if path.as_os_str().as_encoded_bytes().starts_with(b"\0") {
        return UnixListener::bind(path);
    }
    // An earlier run of this container may have left one.
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path)?;
    // The user's container may run as any UID.
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    Ok(listener)
}

/// What the watcher has had from us.
struct Cued {
    /// The alarm as of a fixed moment, so that the mere passing of time is no news.
    alarm: Option<Alarm>,
    looks: u64,
}

impl Cued {
    fn next(&mut self, state: &State) -> Vec<Cue> {
        let alarm = state.alarm(Timestamp::MIN);
        let is_news = self.alarm.replace(alarm.clone()) != Some(alarm);
        let is_asked = std::mem::replace(&mut self.looks, state.looks_asked) != state.looks_asked;
        let alarm = is_news.then(|| Cue::Alarm(state.alarm(Timestamp::now())));
        is_asked
            .then_some(Cue::Look)
            .into_iter()
            .chain(alarm)
            .collect()
    }
}

/// One connection. Dropping it withdraws what it reported.
struct Peer {
    connection: Connection,
    state: Shared,
}

impl Peer {
    async fn serve(self, mut stream: UnixStream, tunnels: Option<Arc<Tunnels>>) -> Option<()> {
        let dial = self.converse(&mut stream).await?;
        Box::pin(tunnels?.serve(dial, stream)).await.ok()
    }

    /// Ends when the other side hangs up, sends a line that we do not know, or asks for a tunnel.
    async fn converse(&self, stream: &mut UnixStream) -> Option<Dial> {
        let (reader, mut writer) = stream.split();
        let mut lines =
            FramedRead::with_capacity(reader, LinesCodec::new_with_max_length(MAX_LINE), MAX_LINE);
        let mut changes = self.state.subscribe();
        // What a hook was last told, as of a fixed moment, so that the mere passing of time is no news.
        let since = Timestamp::now();
        let mut told: Option<Vec<FromAgent>> = None;
        let mut follows_since = None;
        let looks = self.state.borrow().looks_asked;
        let mut cued = Cued { alarm: None, looks };
        loop {
            let is_watcher = self.state.borrow().activity.watcher() == Some(self.connection);
            if is_watcher {
                let due = cued.next(&self.state.borrow());
                for cue in due {
                    tell(&mut writer, cue).await;
                }
            }
            tokio::select! {
                line = lines.next() => {
                    let line: ToAgent = serde_json::from_str(&line?.ok()?).ok()?;
                    if let ToAgent::Dial { dial } = line {
                        return Some(dial);
                    } else if let ToAgent::Looked(Looked { looked }) = line {
                        self.state.send_modify(|state| state.looked = (cued.looks, Some(looked)));
                    } else if matches!(line, ToAgent::Follow { .. }) {
                        (follows_since, told) = (Some(since), Some(Vec::new()));
                    } else {
                        let stopping = line == Report::Stopping.into();
                        let ended = matches!(line, ToAgent::Mishap { .. } | ToAgent::Report { report: Report::Ended { .. }, .. });
                        self.state.send_modify(|state| state.apply(self.connection, line, Timestamp::now()));
                        if stopping {
                            let settled = |state: &State| !state.in_doubt || state.pod.is_none() && !state.linked || state.is_deleted() || state.gone;
                            let _ = timeout(FIRST_NOTICE, changes.wait_for(settled)).await;
                            told = Some(Vec::new());
                        } else if ended {
                            tell(&mut writer, Notice::Recorded).await;
                        }
                    }
                }
                news = changes.changed(), if told.is_some() || is_watcher => news.ok()?,
            }
            if let Some(told) = &mut told {
                let (current, notices) = {
                    let state = self.state.borrow();
                    let at = |now| state.briefing(follows_since, now);
                    (at(since), at(Timestamp::now()))
                };
                if *told != current {
                    *told = current;
                    for notice in notices {
                        tell(&mut writer, notice).await;
                    }
                }
            }
            sleep(PAUSE).await;
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.state
            .send_modify(|state| state.disconnect(self.connection, Timestamp::now()));
    }
}

/// A failure ends nothing: the other side has hung up, and its last words are still to be read.
async fn tell(writer: &mut WriteHalf<'_>, message: impl Serialize) {
    if let Ok(mut line) = serde_json::to_vec(&message) {
        line.push(b'\n');
        let _hung_up = writer.write_all(&line).await;
    }
}

#[cfg(test)]
mod tests {
    use lastcall_api::link::Incident;
    use lastcall_protocol::Outcome;
    use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

    use super::*;

    const STOPPING: &[u8] = b"{\"report\":\"stopping\"}\n";

    async fn agent() -> (tempfile::TempDir, Shared) {
        let (volume, state) = (tempfile::tempdir().unwrap(), Shared::new(State::new(false)));
        tokio::spawn(serve(volume.path().join("socket"), state.clone(), None));
        tokio::task::yield_now().await;
        (volume, state)
    }

    async fn connect(volume: &tempfile::TempDir, says: &[u8]) -> BufReader<UnixStream> {
        let mut stream = UnixStream::connect(volume.path().join("socket"))
            .await
            .unwrap();
        stream.write_all(says).await.unwrap();
        BufReader::new(stream)
    }

    async fn next(stream: &mut BufReader<UnixStream>) -> Notice {
        let mut line = String::new();
        timeout(Duration::from_secs(60), stream.read_line(&mut line))
            .await
            .unwrap()
            .unwrap();
        serde_json::from_str(&line).unwrap()
    }

    async fn is_dropped(stream: &mut BufReader<UnixStream>) -> bool {
        timeout(Duration::from_secs(60), stream.read(&mut [0]))
            .await
            .is_ok_and(|read| read.unwrap_or(0) == 0)
    }

    #[tokio::test]
    async fn a_hook_is_told_at_once_and_again_on_each_change() {
        let (volume, state) = agent().await;
        let mut hook = connect(&volume, STOPPING).await;
        assert_eq!(next(&mut hook).await, Notice::Unknown);

        state.send_modify(|_| ());
        state.send_modify(|state| state.gone = true);
        assert_eq!(next(&mut hook).await, Notice::Gone);
    }

    /// A hook does not wait long for a starved agent.
    #[tokio::test]
    async fn the_outcome_is_heard_from_a_hook_that_left_before_our_first_answer() {
        let (volume, state) = agent().await;
        let mut hook =
            std::os::unix::net::UnixStream::connect(volume.path().join("socket")).unwrap();
        let ended = Report::Ended {
            outcome: Outcome::Idle,
        };
        for report in [Report::Stopping, ended] {
            let line = serde_json::to_string(&report).unwrap() + "\n";
            io::Write::write_all(&mut hook, line.as_bytes()).unwrap();
        }
        drop(hook);

        let mut changes = state.subscribe();
        let heard = changes.wait_for(|state| !state.activity.incidents.is_empty());
        let state = timeout(Duration::from_secs(60), heard)
            .await
            .unwrap()
            .unwrap();
        assert_eq!(state.activity.incidents, [Incident::Stopped(Outcome::Idle)]);
    }

    #[tokio::test]
    async fn garbage_and_endless_lines_are_hung_up_on() {
        let (volume, _state) = agent().await;
        for garbage in [
            &b"hello\n"[..],
            b"\xff\xfe\n",
            b"{\"report\":\"other\"}\n",
            &[b'x'; 3 * MAX_LINE],
        ] {
            assert!(is_dropped(&mut connect(&volume, garbage).await).await);
        }
    }

    #[tokio::test]
    async fn idle_connections_cannot_lock_the_hook_out() {
        let (volume, _state) = agent().await;
        let mut squatters = Vec::new();
        for _ in 0..MAX_CONNECTIONS {
            squatters.push(connect(&volume, b"").await);
        }
        assert_eq!(
            next(&mut connect(&volume, STOPPING).await).await,
            Notice::Unknown
        );
        assert!(is_dropped(&mut squatters[0]).await);
    }
}
