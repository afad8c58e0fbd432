//! Accepts connections, and bounds those that have not yet proved who they are.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use lastcall_api::link::{Down, HELLO_TIMEOUT, Hello, MAX_LINE};
use lastcall_daemon::json_lines::JsonLines;
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tracing::{debug, warn};

use super::identify::{Peer, identify};
use super::replicas;
use super::session::{self, Lines};
use super::shared::Link;

/// Connections that have not proved who they are. Further ones wait in the kernel's queue.
const MAX_STRANGERS: usize = 256;
/// The length of that queue. When a fleet returns at once, an agent that is turned away tries again
/// at no cost. One that waits here for most of [`HELLO_TIMEOUT`] gives up while its token is reviewed.
const BACKLOG: i32 = 64;
/// For the handshake and the first line.
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
/// The same while others wait, so that a few idle sockets cannot keep everyone out.
const GREETING_TIMEOUT_WHEN_CROWDED: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(100);

/// What a connection needs until it is admitted.
struct Stranger {
    tcp: TcpStream,
    tls: TlsAcceptor,
    crowded: Arc<Notify>,
    place: OwnedSemaphorePermit,
}

pub async fn run(link: &Arc<Link>, listener: TcpListener, tls: ServerConfig) {
    if let Err(error) = rustix::net::listen(&listener, BACKLOG) {
        warn!("cannot shorten the queue of new links: {error}");
    }
    let tls = TlsAcceptor::from(Arc::new(tls));
    let places = Arc::new(Semaphore::new(MAX_STRANGERS));
    let crowded = Arc::new(Notify::new());
    link.agents.listed().await;
    loop {
        let Ok(Ok(place)) = timeout(PAUSE, Arc::clone(&places).acquire_owned()).await else {
            crowded.notify_waiters();
            continue;
        };
        match listener.accept().await {
            Ok((tcp, _)) => {
                let stranger = Stranger {
                    tcp,
                    tls: tls.clone(),
                    crowded: Arc::clone(&crowded),
                    place,
                };
                tokio::spawn(serve(Arc::clone(link), stranger));
            }
            Err(error) => {
                warn!("cannot accept a link: {error}");
                sleep(PAUSE * 10).await;
            }
        }
    }
}

// Each stage is boxed, so that a link at rest does not pay for the room that the others need.
async fn serve(link: Arc<Link>, stranger: Stranger) {
    let admitted = Box::pin(timeout(HELLO_TIMEOUT, admit(&link, stranger))).await;
    let Err(error) = match admitted.unwrap_or_else(|late| Err(late.into())) {
        Ok((lines, Peer::Agent { uid, follow_owner })) => {
            session::run(&link, lines, &uid, follow_owner).await
        }
        Ok((lines, Peer::Replica)) => Box::pin(replicas::lead(&link, *lines)).await,
        Err(error) => Err(error),
    };
    debug!("a link has ended: {error}");
}

/// Reads a connection's [`Hello`], and answers it.
async fn admit(link: &Link, stranger: Stranger) -> io::Result<(Box<Lines>, Peer)> {
    let Stranger {
        tcp,
        tls,
        crowded,
        place: _place,
    } = stranger;
    tcp.set_nodelay(true)?;
    let greeting = async {
        let mut lines = Box::new(JsonLines::new(tls.accept(tcp).await?, MAX_LINE));
        let hello: Hello = lines.receive().await?;
        io::Result::Ok((lines, hello))
    };
    let displaced = async {
        sleep(GREETING_TIMEOUT_WHEN_CROWDED).await;
        crowded.notified().await;
    };
    let (mut lines, hello) = tokio::select! {
        biased;
        greeting = timeout(GREETING_TIMEOUT, greeting) => greeting??,
        () = displaced => return Err(io::ErrorKind::TimedOut.into()),
    };
    match identify(link, hello).await.map_err(io::Error::other)? {
        Ok(peer) => lines.send(&Down::Ack).await.map(|()| (lines, peer)),
        Err(refusal) => {
            lines.send(&refusal).await?;
            Err(io::ErrorKind::PermissionDenied.into())
        }
    }
}
