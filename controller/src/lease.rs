//! Leader election on a Lease.
//!
//! It saves work, and safety does not rest on it: every write names the UID or `resourceVersion`
//! that it was decided on, so two leaders at once only race.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Client;
use lastcall_api::names;
use lastcall_status::{Error, Target};
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// How long a Lease must be left unchanged before another replica takes it.
const EXPIRY: Duration = Duration::from_secs(15);
/// Shorter than [`EXPIRY`], so that a leader that cannot renew stops before another starts.
const GIVE_UP: Duration = Duration::from_secs(12);
/// Several of these fit into [`GIVE_UP`].
const RETRY: Duration = Duration::from_secs(2);
/// Well inside the time for which the gate waits for a look.
const OBSERVE_INTERVAL: Duration = Duration::from_millis(250);

/// One replica's part in the election.
pub struct Election {
    client: Client,
    lease: Target,
    identity: String,
    seen: Arc<AtomicBool>,
    leading: Gauge,
    other_leader: watch::Sender<Option<String>>,
}

/// When this replica first saw the Lease as it is now. The holder's own `renewTime` is by
/// another machine's clock.
struct Observation {
    version: Option<String>,
    since: Instant,
}

impl Election {
    /// Registers the gauge that says who leads.
    pub fn new(client: Client, namespace: &str, identity: &str, registry: &mut Registry) -> Self {
        let leading = Gauge::default();
        registry.register(
            "lastcall_controller_leader",
            "Whether this replica holds the Lease",
            leading.clone(),
        );
        Self {
            client,
            lease: Target::of::<Lease>(namespace, names::CONTROLLER),
            identity: identity.into(),
            seen: Arc::default(),
            leading,
            other_leader: watch::Sender::default(),
        }
    }

    /// The readiness check: a replica that has reached the Lease could lead, if it had to.
    pub fn has_seen_the_lease(&self) -> impl Fn() -> bool + Clone + Send + Sync + use<> {
        let seen = Arc::clone(&self.seen);
        move || seen.load(Ordering::Relaxed)
    }

    /// The name of the replica that leads, while that is another.
    pub fn other_leader(&self) -> watch::Receiver<Option<String>> {
        self.other_leader.subscribe()
    }

    /// Returns once this replica leads.
    pub async fn win(&self) {
        let mut observed = Observation {
            version: None,
            since: Instant::now(),
        };
        loop {
            match self.claim(&mut observed).await {
                Ok(true) => break,
                Ok(false) => {}
                Err(error) => tracing::warn!("cannot contend for the lease: {error}"),
            }
            sleep(RETRY).await;
        }
        // Replicas that followed each other would pass their lines round for ever.
        self.other_leader.send_replace(None);
        self.leading.set(1);
    }

    /// Renews the Lease, and returns once this replica no longer leads.
    pub async fn keep(&self) {
        let mut observed = Observation {
            version: None,
            since: Instant::now(),
        };
        let mut deadline = Instant::now() + GIVE_UP;
        while Instant::now() < deadline {
            sleep(RETRY).await;
            let asked = Instant::now();
            match timeout_at(deadline, self.claim(&mut observed)).await {
                Ok(Ok(true)) => deadline = asked + GIVE_UP,
                Ok(Err(error)) => tracing::warn!("cannot renew the lease: {error}"),
                Ok(Ok(false)) | Err(_) => break,
            }
        }
        self.leading.set(0);
    }

    /// Frees the Lease if this replica holds it, so that another need not wait for it to expire.
    pub async fn resign(&self) {
        // Not by `resourceVersion`, which a claim that is still on its way would change.
        let release = json!([
            {"op": "test", "path": "/spec/holderIdentity", "value": self.identity},
            {"op": "remove", "path": "/spec/holderIdentity"},
        ]);
        let request = self.lease.edit(&self.client, names::CONTROLLER, &release);
        match timeout(RETRY, request).await {
            Ok(Ok(_)) => {}
            Ok(Err(error)) if matches!(error.code(), Some(404 | 422)) => {}
            _ => tracing::warn!("cannot free the lease; it expires in {EXPIRY:?}"),
        }
    }

    /// Keeps [`other_leader`](Self::other_leader) up to date, for the few seconds between
    /// resigning and exiting. It never returns.
    pub async fn observe(&self) {
        loop {
            if let Err(error) = self.read().await {
                tracing::debug!("cannot read the lease: {error}");
            }
            sleep(OBSERVE_INTERVAL).await;
        }
    }

    /// Reads the Lease, and notes who holds it.
    async fn read(&self) -> Result<Option<Lease>, Error> {
        let lease = self.lease.get::<Lease>(&self.client).await?;
        self.seen.store(true, Ordering::Relaxed);
        let other = lease.as_ref().map(holder);
        let other = other.filter(|&holder| !holder.is_empty() && holder != self.identity);
        self.other_leader.send_if_modified(|known| {
            std::mem::replace(known, other.map(Into::into)).as_deref() != other
        });
        Ok(lease)
    }

    /// Takes or renews the Lease; `false` if another replica holds it.
    async fn claim(&self, observed: &mut Observation) -> Result<bool, Error> {
        let lease = self.read().await?;
        let version = lease
            .as_ref()
            .and_then(|lease| lease.metadata.resource_version.clone());
        if version != observed.version {
            *observed = Observation {
                version: version.clone(),
                since: Instant::now(),
            };
        }
        let Some(spec) = next_spec(
            lease.as_ref(),
            &self.identity,
            observed.since.elapsed(),
            Timestamp::now(),
        ) else {
            return Ok(false);
        };
        let body = json!({"metadata": {"name": names::CONTROLLER, "resourceVersion": version}, "spec": spec});
        let written = match lease {
            Some(_) => {
                self.lease
                    .merge::<IgnoredAny>(&self.client, names::CONTROLLER, &body)
                    .await
            }
            None => {
                self.lease
                    .create(&self.client, names::CONTROLLER, body.to_string())
                    .await
            }
        };
        match written {
            Err(error) if error.code() == Some(409) => Ok(false),
            written => written.map(|_| true),
        }
    }
}

fn holder(lease: &Lease) -> &str {
    lease
        .spec
        .as_ref()
        .and_then(|spec| spec.holder_identity.as_deref())
        .unwrap_or_default()
}

/// What `me` may write, given for how long the Lease has been `unchanged`. A restarted container
/// has its old name, and so carries on at once.
fn next_spec(
    lease: Option<&Lease>,
    me: &str,
    unchanged: Duration,
    now: Timestamp,
) -> Option<LeaseSpec> {
    let holder = lease.map_or("", holder);
    let mut spec = lease
        .and_then(|lease| lease.spec.clone())
        .unwrap_or_default();
    if holder != me {
        if !holder.is_empty() && unchanged < EXPIRY {
            return None;
        }
        spec.holder_identity = Some(me.into());
        spec.acquire_time = Some(MicroTime(now));
        spec.lease_transitions = Some(
            spec.lease_transitions
                .map_or(0, |count| count.saturating_add(1)),
        );
    }
    spec.lease_duration_seconds = EXPIRY.as_secs().try_into().ok();
    spec.renew_time = Some(MicroTime(now));
    Some(spec)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_is_taken_only_when_free_ours_or_left_unchanged() {
        // The holder, seconds unchanged, and the transitions that we write, if we may write.
        for (holder, unchanged, transitions) in [
            ("", 0, Some(4)),
            ("me", 0, Some(3)),
            ("other", 14, None),
            ("other", 15, Some(4)),
        ] {
            let spec = LeaseSpec {
                holder_identity: Some(holder.into()),
                lease_transitions: Some(3),
                // Long ago by the holder's clock, which must not matter.
                renew_time: Some(MicroTime(Timestamp::UNIX_EPOCH)),
                ..LeaseSpec::default()
            };
            let lease = Lease {
                spec: Some(spec),
                ..Lease::default()
            };
            let next = next_spec(
                Some(&lease),
                "me",
                Duration::from_secs(unchanged),
                Timestamp::MAX,
            );
            assert_eq!(
                next.and_then(|spec| spec.lease_transitions),
                transitions,
                "{holder} {unchanged}"
            );
        }
    }
}
