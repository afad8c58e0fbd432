//! One connection, from its handshake to its close, and how far along it is.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::CONNECTION;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

/// How long a handshake, a request's headers, or the sending of an answer may take.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);

/// Longer than the API server's 90 s. If we closed first, it could be sending a review just then,
/// and it does not send one twice.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// How long a client that is still sending gets to read our last answer.
const LINGER: Duration = Duration::from_secs(2);

/// Bounds a request's headers, and what one read can bring.
const MAX_BUFFER_BYTES: usize = 32 << 10;

/// Sent on a connection that has no request as we exit. One may be on its way, and the API server
/// would take a plain close for a failed call. Given this, it sends the request to another replica.
const TRY_ANOTHER: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\n\
    retry-after: 0\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// How far the server is from exiting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Serving,
    /// Each answer closes its connection, so that the next review goes to another replica.
    Draining,
    Closing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Handshake,
    Idle,
    Headers,
    Answering,
    /// The client is not reading its answer.
    Blocked,
}

/// What a connection is doing, and since when. The server sweeps these, which costs a review no
/// timer; hyper's own header timeout cannot tell an idle connection from a stalled request.
pub(crate) struct Progress(Mutex<(Phase, Instant)>);

impl Progress {
    pub fn new() -> Self {
        Self(Mutex::new((Phase::Handshake, Instant::now())))
    }

    pub fn since(&self) -> Instant {
        self.lock().1
    }

    /// The metric's reason to drop the connection, if it has outstayed its phase.
    pub fn overdue(&self, now: Instant) -> Option<&'static str> {
        let (phase, since) = *self.lock();
        let (limit, reason) = match phase {
            Phase::Handshake => (STALL_TIMEOUT, "stalled_handshake"),
            Phase::Headers => (STALL_TIMEOUT, "stalled_headers"),
            Phase::Blocked => (STALL_TIMEOUT, "unread_answer"),
            // A slow body is refused by its handler, which can say why.
            Phase::Idle | Phase::Answering => (IDLE_TIMEOUT, "idle"),
        };
        (now.duration_since(since) >= limit).then_some(reason)
    }

    fn awaits_request(&self) -> bool {
        matches!(self.lock().0, Phase::Idle | Phase::Headers)
    }

    fn enter(&self, phase: Phase) {
        *self.lock() = (phase, Instant::now());
    }

    fn advance(&self, from: Phase, to: Phase) {
        if self.lock().0 == from {
            self.enter(to);
        }
    }

    fn lock(&self) -> MutexGuard<'_, (Phase, Instant)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What every connection needs.
pub(crate) struct Endpoint {
    pub tls: Option<TlsAcceptor>,
    pub routes: TowerToHyperService<Router>,
    pub dropped: Box<dyn Fn(&'static str) + Send + Sync>,
    pub stage: watch::Sender<Stage>,
}

impl Endpoint {
    pub async fn serve(self: Arc<Self>, mut socket: TcpStream, progress: Arc<Progress>) {
        // An answer is one small write, which must not wait for the last one's acknowledgement.
        _ = socket.set_nodelay(true);
        match &self.tls {
            None => self.converse(&mut socket, &progress).await,
            Some(tls) => match tls.accept(&mut socket).await {
                Ok(stream) => self.converse(stream, &progress).await,
                Err(error) => {
                    tracing::debug!("a TLS handshake failed: {error}");
                    return (self.dropped)("failed_handshake");
                }
            },
        }
        // Closing with bytes unread would reset the connection, and lose a refusal on its way.
        _ = timeout(LINGER, tokio::io::copy(&mut socket, &mut tokio::io::sink())).await;
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin, progress: &Progress) {
        progress.enter(Phase::Idle);
        let service = service_fn(|request| async {
            progress.enter(Phase::Answering);
            let mut response = self.routes.call(request).await?;
            if *self.stage.borrow() != Stage::Serving {
                let close = HeaderValue::from_static("close");
                response.headers_mut().insert(CONNECTION, close);
            }
            progress.enter(Phase::Idle);
            Ok::<_, Infallible>(response)
        });
        let mut http = http1::Builder::new()
            .header_read_timeout(None)
            .auto_date_header(false)
            .max_buf_size(MAX_BUFFER_BYTES)
            // Queued, not copied: a copy would escape the budget for large bodies.
            .writev(true)
            .serve_connection(TokioIo::new(Watched { stream, progress }), service);
        let mut stage = self.stage.subscribe();
        let closing = async {
            stage
                .wait_for(|&stage| stage == Stage::Closing)
                .await
                .is_ok()
        };
        let ended = tokio::select! {
            biased;
            ended = &mut http => ended,
            true = closing => {
                if progress.awaits_request() {
                    return send_away(http.into_parts().io.into_inner()).await;
                }
                Pin::new(&mut http).graceful_shutdown();
                http.await
            }
        };
        if let Err(error) = ended {
            tracing::debug!("a connection failed: {error}");
        }
    }
}

async fn send_away(mut stream: impl AsyncWrite + Unpin) {
    if stream.write_all(TRY_ANOTHER).await.is_ok() {
        _ = stream.shutdown().await;
    }
}

/// A stream that notes when a request begins to arrive, and when an answer cannot leave.
struct Watched<'a, S> {
    stream: S,
    progress: &'a Progress,
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.stream).poll_read(context, buffer);
        if polled.is_ready() {
            self.progress.advance(Phase::Idle, Phase::Headers);
        }
        polled
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<'_, S> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let polled = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        if polled.is_pending() {
            self.progress.advance(Phase::Idle, Phase::Blocked);
        }
        polled
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.stream).poll_flush(context);
        match polled {
            Poll::Pending => self.progress.advance(Phase::Idle, Phase::Blocked),
            Poll::Ready(_) => self.progress.advance(Phase::Blocked, Phase::Idle),
        }
        polled
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
