//! `POST /mutate` and `POST /restore`: reads a body within limits of size, time and memory, and
//! answers it.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::State;
use axum::http::HeaderValue;
use axum::http::header::{CONNECTION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout_at;

use crate::live_config::LiveConfig;
use crate::metrics::Metrics;
use crate::refusal::{BODY_TIMEOUT, MAX_BODY_BYTES, Refusal};
use crate::restore;
use crate::review::{self, Answer};

/// A body up to this size, as nearly every pod's is, never waits for another.
const SMALL_BODY_BYTES: usize = 64 << 10;

/// What all larger bodies may hold together.
const LARGE_BODY_BUDGET: usize = 4 * MAX_BODY_BYTES;

struct Shared {
    config: LiveConfig,
    metrics: Metrics,
    budget: Arc<Semaphore>,
}

/// A large body's share of the budget.
type Reservation = Option<OwnedSemaphorePermit>;

/// An answer can be as large as its review, so it keeps that one's share until it has been sent.
struct Outgoing {
    body: String,
    _held: Reservation,
}

impl AsRef<[u8]> for Outgoing {
    fn as_ref(&self) -> &[u8] {
        self.body.as_bytes()
    }
}

/// The routes for reviews.
pub fn route(config: impl Into<LiveConfig>, metrics: Metrics) -> Router {
    let shared = Shared {
        config: config.into(),
        metrics,
        budget: Semaphore::new(LARGE_BODY_BUDGET).into(),
    };
    Router::new()
        .route("/mutate", post(mutate))
        .route("/restore", post(restore))
        .with_state(Arc::new(shared))
}

async fn mutate(State(shared): State<Arc<Shared>>, body: Body) -> Response {
    let answer = |review: &[u8]| {
        let Answer { body, outcome } = review::answer(&shared.config.0.read(), review)?;
        tracing::debug!(?outcome, "answered a review");
        shared.metrics.reviewed_pod(outcome);
        Ok(body)
    };
    respond(&shared, body, answer).await
}

async fn restore(State(shared): State<Arc<Shared>>, body: Body) -> Response {
    let answer = |review: &[u8]| {
        let reply = restore::answer(review)?;
        shared.metrics.reviewed_restore(reply.patched);
        Ok(reply.body)
    };
    respond(&shared, body, answer).await
}

async fn respond(
    shared: &Shared,
    body: Body,
    answer: impl FnOnce(&[u8]) -> Result<String, Refusal>,
) -> Response {
    let started = Instant::now();
    let answer = read(body, &shared.budget, started + BODY_TIMEOUT)
        .await
        .and_then(|(body, held)| Ok((answer(&body)?, held)));
    match answer {
        Ok((body, held)) => {
            shared.metrics.answered(started.elapsed());
            let json = HeaderValue::from_static("application/json");
            let body = Bytes::from_owner(Outgoing { body, _held: held });
            ([(CONTENT_TYPE, json)], Body::from(body)).into_response()
        }
        Err(refusal) => {
            // Anyone who can reach the port can cause these, so they must not fill the log.
            tracing::debug!("refused a request: {refusal}");
            shared.metrics.refused(refusal);
            let close = [(CONNECTION, "close")];
            (refusal.status(), close, format!("{refusal}\n")).into_response()
        }
    }
}

/// A large body reserves all that it may need at once, so that several cannot each hold a part of
/// the budget and wait for the rest. It does so only once it is large: a header costs nothing.
async fn read(
    mut body: Body,
    budget: &Arc<Semaphore>,
    deadline: Instant,
) -> Result<(Vec<u8>, Reservation), Refusal> {
    let declared = body.size_hint().exact().unwrap_or(MAX_BODY_BYTES as u64);
    let permits = u32::try_from(declared).map_err(|_| Refusal::TooLarge)?;
    let most = permits as usize;
    if most > MAX_BODY_BYTES {
        return Err(Refusal::TooLarge);
    }
    let mut bytes = Vec::with_capacity(most.min(SMALL_BODY_BYTES));
    let mut reservation = None;
    let deadline = deadline.into();
    while let Some(frame) = (timeout_at(deadline, body.frame()).await).or(Err(Refusal::TooSlow))? {
        let Ok(data) = frame.or(Err(Refusal::Incomplete))?.into_data() else {
            continue;
        };
        let length = bytes.len() + data.len();
        if length > most {
            return Err(Refusal::TooLarge);
        }
        if length > SMALL_BODY_BYTES && reservation.is_none() {
            let turn = Arc::clone(budget).acquire_many_owned(permits);
            let Ok(Ok(reserved)) = timeout_at(deadline, turn).await else {
                return Err(Refusal::Overloaded);
            };
            reservation = Some(reserved);
            bytes.reserve_exact(most - bytes.len());
        }
        bytes.extend_from_slice(&data);
    }
    Ok((bytes, reservation))
}
