//! The controller's half of a keep-alive: it refreshes the fields that a culler reads, and says on
//! the pod when running work is not being kept alive.

use std::time::Duration;

use jiff::Timestamp;
use lastcall_api::reason::KeepAliveReason;
use lastcall_api::{Condition, Truth, names};
use lastcall_inject::Refresh;
use lastcall_protocol::keep_alive::KeepAliveState;
use lastcall_protocol::text;
use lastcall_status::{Error, Event, Target};
use serde_json::{Map, Value, json};

use super::catalog::Owner;
use super::item::{Member, Refreshed, WorkItem};
use super::reconciler::{Again, Lapse, Reconciler};
use super::report::pod_condition;
use crate::cache::pod::PodSummary;
use crate::clock::after;
use crate::conditions::fingerprint;

/// After a write that failed.
const RETRY: Duration = Duration::from_secs(5);
const CAUSE_CHARS: usize = 300;

impl Reconciler<'_> {
    pub(super) async fn keep_alive(&self, item: &mut WorkItem<'_>) -> Again {
        let resource = match &item.owner {
            Owner::Resource { target, .. } => Some(&**target),
            _ => None,
        };
        let mut again = None;
        for Member { pod, policy, .. } in item.members.iter().filter(|it| it.pod.is_live()) {
            // A short break in the link stops nothing. A long silence has a condition of its own.
            let Some(busy) = self.cache.agents.last_busy(pod) else {
                continue;
            };
            let mut state = busy.keep_alive;
            if let Some(refresh) = &policy.refresh
                && state
                    .as_ref()
                    .is_some_and(|it| *it != KeepAliveState::Capped)
            {
                let last = item.memory.refreshed.take();
                let last = match last.filter(|last| Timestamp::now() < last.next) {
                    Some(last) => last,
                    None => self.refresh(resource, refresh).await.into(),
                };
                again = Some(last.next);
                state = last.failure.clone().map(KeepAliveState::Failing).or(state);
                item.memory.refreshed = Some(last);
            }
            self.report_lapse(pod, resource, state.and_then(lapse))
                .await?;
        }
        Ok(again)
    }

    async fn refresh(&self, resource: Option<&Target>, refresh: &Refresh) -> Refreshed {
        let (now, seconds) = (Timestamp::now(), |it: u32| Duration::from_secs(it.into()));
        let time = format!("{:.0}", after(now, seconds(refresh.ahead)));
        let written = match resource {
            Some(resource) => self.write_fields(resource, refresh, &time).await,
            None => Ok(Some("the pod has no resource of its platform".into())),
        };
        let failure = written.unwrap_or_else(|error| Some(error.to_string()));
        let every = seconds(refresh.every);
        let pause = failure.as_ref().map_or(every, |_| RETRY.min(every));
        let next = after(now, pause);
        Refreshed { next, failure }
    }

    /// Returns a complaint if the resource does not keep a field, as its schema may not.
    async fn write_fields(
        &self,
        resource: &Target,
        refresh: &Refresh,
        time: &str,
    ) -> Result<Option<String>, Error> {
        let (client, manager) = (&self.cluster.client, names::CONTROLLER);
        let stamped = |keys: &[String]| -> Map<_, _> {
            keys.iter().map(|key| (key.clone(), time.into())).collect()
        };
        if !refresh.annotations.is_empty() {
            let metadata =
                json!({"uid": resource.uid, "annotations": stamped(&refresh.annotations)});
            let patch = json!({"metadata": metadata});
            let _: serde::de::IgnoredAny = resource.merge(client, manager, &patch).await?;
        }
        if refresh.status_fields.is_empty() {
            return Ok(None);
        }
        let fields = stamped(&refresh.status_fields);
        let stored: Value = resource.merge_fields(client, manager, fields).await?;
        let is_dropped = |key: &&String| stored.get("status").and_then(|it| it.get(key)).is_none();
        let dropped = refresh.status_fields.iter().find(is_dropped);
        Ok(dropped.map(|key| format!("a {}'s status does not keep {key}", resource.kind)))
    }

    async fn report_lapse(
        &self,
        pod: &PodSummary,
        resource: Option<&Target>,
        lapse: Option<Condition>,
    ) -> Result<(), Error> {
        let stored = pod.kept_alive.as_deref();
        let entry = match (&lapse, stored) {
            (None, None) => return Ok(()),
            (Some(it), Some(stored)) if stored.fingerprint == fingerprint(&it.message) => {
                return Ok(());
            }
            (Some(lapse), _) => pod_condition(lapse, stored),
            (None, Some(_)) => json!({"type": names::KEPT_ALIVE, "$patch": "delete"}),
        };
        if self.cluster.write_pod_conditions(pod, vec![entry]).await?
            && let Some(lapse) = lapse.filter(|it| !stored.is_some_and(|stored| stored.says(it)))
        {
            let (reason, namespace) = (lapse.reason, pod.namespace.clone());
            self.lapses
                .get_or_create(&Lapse { reason, namespace })
                .inc();
            let about = resource.cloned().unwrap_or_else(|| pod.target());
            self.cluster.record(&about, Event::from(&lapse)).await;
        }
        Ok(())
    }
}

/// What `lastcall.dev/KeptAlive` says. It is absent while all is well.
fn lapse(state: KeepAliveState) -> Option<Condition> {
    let (reason, cause) = match state {
        KeepAliveState::Active => return None,
        KeepAliveState::Failing(cause) => (
            KeepAliveReason::KeepAliveFailed,
            format!("The keep-alive fails ({})", text::line(&cause, CAUSE_CHARS)),
        ),
        KeepAliveState::Capped => (
            KeepAliveReason::KeepAliveCapped,
            "The work has outlasted the keep-alive's cap".into(),
        ),
    };
    Some(Condition {
        kind: names::KEPT_ALIVE,
        status: Truth::False,
        reason: reason.as_str(),
        message: format!("{cause}, so an idle culler may stop this terminal while it works."),
    })
}
