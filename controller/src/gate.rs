//! The gate: an admission webhook on `pods/eviction` that answers 429 while a terminal is busy.
//!
//! Any replica answers. A pod that is no terminal costs one look-up in memory. For a terminal the
//! gate asks the agent for a look, and [`eviction`](crate::eviction) rules. Whatever goes wrong, the
//! eviction goes through, and the hook still waits.

mod review;
mod work;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use jiff::Timestamp;
use lastcall_api::eviction::{Hold, PROBE};
use lastcall_api::reason::HoldReason;
use lastcall_protocol::text;
use lastcall_status::Error;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use tokio::time::{Instant, timeout};
use tracing::warn;

use self::review::{Answer, Request};
use self::work::{Clues, Work};
use crate::cache::agents::Agents;
use crate::cache::pod::{PodSummary, WatchedPod};
use crate::clock::seconds_until;
use crate::cluster::Cluster;
use crate::eviction::{Attempt, RETRIES_WITHIN, rule};
use crate::hearing::Contact;
use crate::link::Link;

/// An Eviction is a name and a few options.
const MAX_REVIEW_BYTES: usize = 256 << 10;
/// For the requests that store a hold. With a look, that stays inside the webhook's timeout.
const STORE_WITHIN: Duration = Duration::from_secs(5);
/// A write can lose a race to the kubelet, or to another replica.
const TRIES: usize = 4;

/// One replica's gate.
pub struct Gate {
    cluster: Cluster,
    agents: Arc<Agents>,
    hold: Duration,
    started: Instant,
    answers: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Gate {
    /// A gate that holds for `hold`, where a pod's profile sets nothing else.
    pub fn new(link: &Link, hold: Duration, registry: &mut Registry) -> Self {
        let answers = Family::default();
        let help = "Attempts to evict a terminal, by this replica's answer";
        registry.register("lastcall_evictions", help, answers.clone());
        Self {
            cluster: link.cluster.clone(),
            agents: Arc::clone(&link.agents),
            hold,
            started: Instant::now(),
            answers,
        }
    }

    /// The route `/evict`.
    pub fn routes(self) -> Router {
        Router::new()
            .route("/evict", post(evict))
            .layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
            .with_state(Arc::new(self))
    }

    async fn answer(&self, request: &Request) -> Answer {
        if request.name == PROBE {
            return Answer::NotFound;
        }
        let (now, nodes) = (Timestamp::now(), &self.agents.nodes);
        let (found, drained_from) = self.agents.named(&request.namespace, &request.name, now);
        let node = found.as_ref().and_then(|(pod, _)| pod.node.as_deref());
        let leaving = nodes.get(node, now);
        if drained_from.is_some_and(|old| node != Some(&old))
            && !leaving.marked
            && request.uid().is_none()
        {
            self.count("replaced");
            return Answer::NotFound;
        }
        let Some((pod, policy)) = found
            .filter(|(pod, _)| pod.is_live() && request.uid().is_none_or(|uid| uid == pod.uid))
        else {
            return Answer::allow();
        };
        let usual = policy.hold_or(self.hold);
        let work = self.work(&pod).await;
        let attempt = Attempt {
            is_busy: matches!(work, Work::Running(_) | Work::Awaited),
            marked: leaving.marked,
            usual,
            notice: request.notice().filter(|_| !usual.is_zero()),
            note: &request.note(),
        };
        let refusal = match (&work, pod.hold.as_deref()) {
            _ if leaving.vanishes.is_some() => None,
            // Bounded by the time that an agent is awaited, so it needs no clock.
            (Work::Awaited, stored) if !stored.is_some_and(Hold::is_running) => {
                let ruling = rule(stored, &attempt, now);
                ruling.refuses.then(|| Hold::new(HoldReason::Deferred, now))
            }
            _ => self.refusal(&pod, &attempt, request.is_dry_run()).await,
        };
        self.count(match (&refusal, &work) {
            _ if request.is_dry_run() => "dryRun",
            (Some(_), _) => "held",
            (None, Work::Running(_)) => "busy",
            (None, Work::Idle(_)) => "idle",
            (None, Work::Awaited | Work::Unknown) => "unknown",
        });
        // The cluster autoscaler names the pod's period, which is no choice of its own.
        let chose_grace = request.grace().is_some_and(|it| it != i64::from(pod.grace));
        match (refusal, work) {
            (Some(hold), work) => Answer::Hold(explain(&pod, &work, &hold)),
            (None, work) => Answer::Allow {
                // A first process that ignores SIGTERM would sit out the time that we added.
                grace: match work {
                    Work::Idle(own) if !chose_grace => {
                        own.filter(|own| (1..pod.grace).contains(own))
                    }
                    _ => None,
                },
                // Our watch may not have shown yet that its name has passed to another pod.
                uid: pod.hold.as_ref().map(|_| pod.uid.clone()),
            },
        }
    }

    async fn work(&self, pod: &PodSummary) -> Work {
        let contact = || self.agents.hearing(pod).map(|hearing| hearing.contact);
        let is_cut_off = pod.linked.as_ref().is_some_and(|it| it.status == "False");
        let may_answer = match contact() {
            Some(Contact::Linked) => true,
            Some(Contact::Awaited) => pod.agent_runs && !is_cut_off,
            _ => false,
        };
        if !may_answer {
            return Work::Unknown;
        }
        if let Some(look) = self.agents.look(&pod.uid).await {
            return match look.programs {
                None => Work::Unknown,
                Some(programs) if programs.is_empty() => Work::Idle(look.own_grace),
                Some(programs) => Work::Running(programs),
            };
        }
        let last = self.agents.word(&pod.uid).and_then(|(word, _)| word.busy);
        let clues = Clues {
            word: last.map(|busy| busy.state),
            word_is_current: contact() == Some(Contact::Linked),
            is_held: pod.hold.as_deref().is_some_and(Hold::is_running),
            replica_is_new: self.started.elapsed() < RETRIES_WITHIN,
        };
        clues.presume()
    }

    /// The hold under which `attempt` is refused. One that cannot be stored would have no bound.
    async fn refusal(
        &self,
        pod: &PodSummary,
        attempt: &Attempt<'_>,
        is_dry_run: bool,
    ) -> Option<Hold> {
        let stored = pod.hold.as_deref();
        let ruling = rule(stored, attempt, Timestamp::now());
        if is_dry_run || ruling.hold.as_ref() == stored {
            return ruling.hold.filter(|_| ruling.refuses);
        }
        let problem = match timeout(STORE_WITHIN, self.store(pod, attempt)).await {
            Ok(Ok(Some(held))) => return held,
            Ok(Ok(None)) => "the pod keeps changing".into(),
            Ok(Err(error)) => error.to_string(),
            Err(late) => late.to_string(),
        };
        warn!(
            "cannot store the hold on {}/{}: {problem}",
            pod.namespace, pod.name
        );
        let is_bounded =
            |hold: &Hold| stored.is_some_and(|it| it.is_running() && it.since == hold.since);
        ruling
            .hold
            .filter(|hold| ruling.refuses && is_bounded(hold))
    }

    /// Rules again on the live pod, since a stale watch must not start a hold over. `None` if
    /// every write lost a race.
    async fn store(
        &self,
        seen: &PodSummary,
        attempt: &Attempt<'_>,
    ) -> Result<Option<Option<Hold>>, Error> {
        for _ in 0..TRIES {
            let live = seen
                .target()
                .get::<WatchedPod>(&self.cluster.client)
                .await?;
            let live = live.map(|pod| PodSummary::new(&pod, None, Timestamp::now()));
            let Some(live) = live.filter(|live| live.uid == seen.uid) else {
                return Ok(Some(None));
            };
            let ruling = rule(live.hold.as_deref(), attempt, Timestamp::now());
            let news = ruling
                .hold
                .as_ref()
                .filter(|&it| Some(it) != live.hold.as_deref());
            if let Some(hold) = news
                && !self.cluster.write_hold(&live, hold).await?
            {
                continue;
            }
            return Ok(Some(ruling.hold.filter(|_| ruling.refuses)));
        }
        Ok(None)
    }

    fn count(&self, answer: &'static str) {
        self.answers.get_or_create(&[("answer", answer)]).inc();
    }
}

async fn evict(State(gate): State<Arc<Gate>>, body: Bytes) -> Response {
    match Request::parse(&body) {
        Ok(request) => {
            let answer = gate.answer(&request).await;
            ([(CONTENT_TYPE, "application/json")], request.reply(answer)).into_response()
        }
        Err(error) => {
            let why = format!("not an AdmissionReview of an eviction: {error}\n");
            (StatusCode::BAD_REQUEST, why).into_response()
        }
    }
}

/// The message of a 429, which a drain prints.
fn explain(pod: &PodSummary, work: &Work, hold: &Hold) -> String {
    let name = &pod.name;
    let Work::Running(programs) = work else {
        return format!("terminal {name} is about to say whether it is busy; try again");
    };
    let running = format!("terminal {name} is running {}", text::programs(programs));
    if !hold.is_running() {
        return format!("{running}; keep trying, or cordon its node, and its user is given notice");
    }
    let left = text::span(seconds_until(hold.until, Timestamp::now()));
    format!(
        "{running}; it goes when that ends, or in {left} (at {}). To end the wait: kubectl lastcall release -n {} {name}",
        hold.until.strftime("%H:%M:%S UTC"),
        pod.namespace,
    )
}
