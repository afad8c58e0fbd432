//! Accepts connections, keeps their number and their stalls bounded, and stops without a failed
//! call.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use crate::connection::{Endpoint, Progress, Stage};

/// An API server keeps 25 idle connections, and opens one more for each review in flight. With
/// the buffers of each, this bounds the memory that stalled clients can hold.
pub(crate) const MAX_CONNECTIONS: usize = 512;

/// How long the requests in flight get when the server stops: as long as the API server waits
/// for the gate, whose answers are the slowest.
const LAST_ANSWERS: Duration = Duration::from_secs(8);

/// How late a stalled connection may be dropped.
const SWEEP: Duration = Duration::from_millis(500);

/// The pause after a failed accept, which otherwise fails again at once.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

/// Serves `routes` in HTTP/1.1. When `stop` yields a delay, it goes on answering for that long but
/// keeps no connection open. Then it finishes the requests in flight, and tells idle clients to try
/// again. `dropped` is told why each connection was given up.
pub async fn serve(
    listener: TcpListener,
    tls: Option<ServerConfig>,
    routes: Router,
    dropped: impl Fn(&'static str) + Send + Sync + 'static,
    stop: impl Future<Output = Duration>,
) {
    let endpoint = Arc::new(Endpoint {
        tls: tls.map(|config| Arc::new(config).into()),
        routes: TowerToHyperService::new(routes),
        dropped: Box::new(dropped),
        stage: watch::Sender::new(Stage::Serving),
    });
    let mut connections = Connections {
        endpoint: Arc::clone(&endpoint),
        tasks: JoinSet::new(),
        open: HashMap::new(),
    };
    let drained = async {
        let delay = stop.await;
        tracing::info!("stopping in {delay:?}, once out of the endpoints");
        endpoint.stage.send_replace(Stage::Draining);
        sleep(delay).await;
    };
    tokio::select! {
        () = connections.accept_from(listener) => {}
        () = drained => {}
    }
    endpoint.stage.send_replace(Stage::Closing);
    let finished = async { while connections.tasks.join_next().await.is_some() {} };
    _ = timeout(LAST_ANSWERS, finished).await;
}

struct Connections {
    endpoint: Arc<Endpoint>,
    tasks: JoinSet<()>,
    open: HashMap<Id, (AbortHandle, Arc<Progress>)>,
}

impl Connections {
    async fn accept_from(&mut self, listener: TcpListener) {
        let mut sweep = interval(SWEEP);
        sweep.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((socket, _)) => self.admit(socket),
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        self.drop_stalest();
                        sleep(ACCEPT_BACKOFF).await;
                    }
                },
                Some(ended) = self.tasks.join_next_with_id() => {
                    self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                }
                _ = sweep.tick(), if !self.open.is_empty() => self.drop_overdue(),
            }
        }
    }

    /// When full, makes room: turning newcomers away would let stalled clients lock the API
    /// server out.
    fn admit(&mut self, socket: TcpStream) {
        if self.open.len() >= MAX_CONNECTIONS {
            self.drop_stalest();
        }
        let progress = Arc::new(Progress::new());
        let serving = Arc::clone(&self.endpoint).serve(socket, Arc::clone(&progress));
        let task = self.tasks.spawn(serving);
        self.open.insert(task.id(), (task, progress));
    }

    fn drop_stalest(&mut self) {
        let stalest = (self.open.values()).min_by_key(|(_, progress)| progress.since());
        if let Some((task, _)) = stalest {
            task.abort();
            self.open.remove(&task.id());
            (self.endpoint.dropped)("evicted");
        }
    }

    fn drop_overdue(&mut self) {
        let now = Instant::now();
        self.open.retain(|_, (task, progress)| {
            let Some(reason) = progress.overdue(now) else {
                return true;
            };
            task.abort();
            (self.endpoint.dropped)(reason);
            false
        });
    }
}
