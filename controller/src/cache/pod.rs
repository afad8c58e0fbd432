//! What the controller keeps of a terminal's pod: conclusions, a fraction of the size of the facts.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ProjectedVolumeSource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use lastcall_api::eviction::Hold;
use lastcall_api::link::{self, Deletion};
use lastcall_api::platform::{Standing, is_custom};
use lastcall_api::pod::{self, ContainerStatus};
use lastcall_api::terminal::Span;
use lastcall_api::{Ending, PodView, Reason, Verdict, ending, health, names};
use lastcall_status::Target;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::watch::Watched;
use crate::autoscaler::HoldAnnotations;
use crate::conditions::{StoredCondition, fingerprint};

/// A container with no probe is ready between crashes. So short a spell does not reset the clock.
const FLICKER: Span = Span::seconds(10);
/// Volume sources that end with the pod or are read-only, so that two pods cannot both write them.
const PASSING_VOLUMES: [&str; 6] = [
    "emptyDir",
    "configMap",
    "secret",
    "projected",
    "downwardAPI",
    "image",
];

/// A pod, reduced to what decisions depend on.
#[derive(Clone, Debug, PartialEq)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "independent facts, not a state"
)]
pub struct PodSummary {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub version: String,
    /// Its direct owner.
    pub owner: Option<OwnerReference>,
    pub created: Option<Timestamp>,
    /// When we first knew of its delete.
    pub deleted: Option<Timestamp>,
    pub deletion: Option<Deletion>,
    pub finished: bool,
    pub standing: Standing,
    /// Its own `lastcall.dev/Serving`.
    pub condition: Option<StoredCondition>,
    /// Its own `lastcall.dev/Busy`, `lastcall.dev/Linked` and `lastcall.dev/KeptAlive`.
    pub busy: Option<Box<StoredCondition>>,
    pub linked: Option<Box<StoredCondition>>,
    pub kept_alive: Option<Box<StoredCondition>>,
    pub autoscaler: HoldAnnotations,
    /// Its held eviction.
    pub hold: Option<Box<Hold>>,
    /// Its grace period, in seconds.
    pub grace: u32,
    /// Whether it has an agent.
    pub injected: bool,
    /// Whether that has a token for the link, as one from 0.1.0 has not.
    pub linkable: bool,
    /// The fingerprint of the address that it has been given for the link.
    pub link_address: Option<u64>,
    /// Whether we made it in place of a platform's pod.
    pub replacement: bool,
    /// Of the template that it was made from.
    pub fingerprint: Option<u64>,
    pub node: Option<String>,
    /// Whether a scheduler or a kubelet has accepted it for that node.
    pub scheduled: bool,
    pub verdict: Verdict,
    pub ending: Option<Ending>,

    /// Whether it has the labels that a ManagedTerminal's Service and our watch select.
    pub labelled: bool,
    /// Whether it mounts anything that a replacement could write to as well.
    pub has_volume: bool,
    /// Whether the kubelet ends it after a time, as it does one that was made under an approval.
    pub has_deadline: bool,
    pub agent_runs: bool,
    pub agent_started: bool,
    /// Whether our own sidecar is all that keeps it unready.
    pub agent_down: bool,
    /// Whether the kubelet has had something to say about a container that it cannot start.
    pub has_complained: bool,
    /// Whether the user's container lacks a Secret or a ConfigMap.
    pub lacks_config: bool,
    /// Whether it is past waiting for a node and for images.
    pub started: bool,
    /// Whether we know that it has not been ready yet.
    pub never_ready: bool,
    pub ready_since: Option<Timestamp>,
    /// Since when its node has called it unready.
    pub unready_since: Option<Timestamp>,
    /// When we first saw it started and unready. A pod does not record when its pulls ended, so
    /// this is by our own watch; a restart of the controller only grants more time.
    pub started_unready_since: Option<Timestamp>,
    /// Restarts of the user's container, and the cause of the last.
    pub restarts: u16,
    pub last_restart: Option<Ending>,
}

impl PodSummary {
    /// `pod` as seen at `now`, with what only an `earlier` summary of the same pod can tell.
    pub fn new(pod: &WatchedPod, earlier: Option<&Self>, now: Timestamp) -> Self {
        let WatchedPod {
            view,
            has_volume,
            has_deadline,
            has_link_token,
            grace,
            ..
        } = pod;
        let metadata = &view.metadata;
        let earlier = earlier.filter(|earlier| earlier.uid == view.uid());
        let (mut verdict, mut ending) = (health(view, now), ending(view));
        if let Some(earlier) = earlier {
            ending::keep_settled(
                (&mut ending, &mut verdict),
                (earlier.ending.as_ref(), &earlier.verdict),
            );
        }
        let (serving, started) = (verdict.is_serving(), has_started(view, verdict.reason));
        let ready = view
            .condition("Ready")
            .map(StoredCondition::from)
            .unwrap_or_default();
        let unrecovered = earlier.filter(|earlier| {
            earlier
                .ready_since
                .is_none_or(|since| now < FLICKER.after(since))
        });
        let started_unready_since = unrecovered.and_then(|earlier| earlier.started_unready_since);
        let (user, agent) = (view.user_status(), view.sidecar_status());
        let agent_down = ending.is_none() && health::is_agent_down(view);

        let own = |kind| Some(Box::new(view.condition(kind)?.into()));

        Self {
            namespace: metadata.namespace.clone().unwrap_or_default(),
            name: view.name().into(),
            uid: view.uid().into(),
            version: metadata.resource_version.clone().unwrap_or_default(),
            owner: pod::owner(metadata).cloned(),
            created: metadata.creation_timestamp.as_ref().map(|time| time.0),
            deleted: earlier
                .and_then(|earlier| earlier.deleted)
                .or(metadata.deletion_timestamp.as_ref().map(|_| now)),
            deletion: Deletion::of(view),
            finished: view.is_finished(),
            standing: view.into(),
            condition: view.condition(names::SERVING).map(StoredCondition::from),
            busy: own(names::BUSY),
            linked: own(names::LINKED),
            kept_alive: own(names::KEPT_ALIVE),
            autoscaler: HoldAnnotations::read(|key| view.annotation(key)),
            hold: Hold::of(view).map(Box::new),
            grace: *grace,
            injected: view.sidecar().is_some(),
            linkable: *has_link_token && view.sidecar().is_some(),
            link_address: view.annotation(names::LINK_ANNOTATION).map(fingerprint),
            replacement: view.annotation(names::REPLACES_ANNOTATION).is_some(),
            fingerprint: view
                .annotation(names::TEMPLATE_HASH_ANNOTATION)
                .and_then(|text| text.parse().ok()),
            node: view.spec.node_name.clone(),
            scheduled: view.true_condition("PodScheduled").is_some(),
            verdict,
            ending,
            labelled: view.label(names::TERMINAL_LABEL) == Some(view.name())
                && view.label(names::INJECT_LABEL) == Some("true"),
            has_volume: *has_volume,
            has_deadline: *has_deadline,
            agent_down,
            agent_runs: agent.is_some_and(|agent| agent.state.running.is_some()),
            agent_started: agent
                .is_some_and(|it| it.state.running.is_some() || it.restart_count > 0),
            has_complained: earlier.is_some_and(|earlier| earlier.has_complained)
                || view
                    .statuses()
                    .filter_map(|status| status.state.waiting.as_ref())
                    .any(|waiting| !waiting.message.is_empty()),
            lacks_config: user
                .and_then(|user| user.state.waiting.as_ref())
                .is_some_and(|waiting| waiting.reason == "CreateContainerConfigError"),
            started,
            never_ready: !serving && earlier.map_or(!started, |earlier| earlier.never_ready),
            ready_since: ready.since.filter(|_| serving),
            unready_since: ready.since.filter(|_| ready.status != "True"),
            started_unready_since: started_unready_since
                .or((!serving).then_some(now))
                .filter(|_| started && !agent_down),
            restarts: user.map_or(0, |user| user.restart_count.try_into().unwrap_or(u16::MAX)),
            last_restart: user
                .and_then(|user| user.last_state.terminated.as_deref())
                .map(Ending::from),
        }
    }

    /// This pod, with the verdict that its node is `lost` if it is. A pod that was unready already
    /// shows no sign of that.
    pub fn on_node(self: Arc<Self>, lost: bool) -> Arc<Self> {
        if !lost || matches!(self.verdict.reason, Reason::PodGone | Reason::Completed) {
            return self;
        }
        let verdict = Verdict::node_lost(&self.name, self.node.as_deref().unwrap_or_default());
        Arc::new(Self {
            verdict,
            ..Arc::unwrap_or_clone(self)
        })
    }

    /// Whether a new message is worth a write, with no new reason: it says what the start waits for.
    pub fn wording_matters(&self) -> bool {
        self.has_complained && self.verdict.reason == Reason::Starting
    }

    /// Whether it has neither ended nor been deleted.
    pub fn is_live(&self) -> bool {
        !self.finished && self.deleted.is_none()
    }

    /// Whether the object with this UID owns it directly. A namesake of that object does not.
    pub fn belongs_to(&self, uid: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.uid == uid)
    }

    /// Its direct owner, if that is a custom resource.
    pub fn custom_owner(&self) -> Option<&OwnerReference> {
        self.owner.as_ref().filter(|owner| is_custom(owner))
    }

    pub fn target(&self) -> Target {
        Target::pod(&self.namespace, &self.name, &self.uid)
    }
}

fn has_started(pod: &PodView, reason: Reason) -> bool {
    let is_being_made = |status: &ContainerStatus| {
        let waiting = status
            .state
            .waiting
            .as_ref()
            .map(|waiting| waiting.reason.as_str());
        status.restart_count == 0
            && matches!(waiting, Some("ContainerCreating" | "PodInitializing"))
    };
    if reason == Reason::ImagePullFailed {
        return false;
    }
    // Containers start in order. Whoever holds up the next one is either still being made, or is
    // an init container that has its image and does not get done.
    let mut statuses = pod.statuses().peekable();
    let mut any = false;
    while let Some(status) = statuses.next() {
        if is_being_made(status) {
            return false;
        }
        any = true;
        let is_init = pod
            .spec
            .init_containers
            .iter()
            .any(|init| init.name == status.name);
        if is_init && !status.ready && statuses.peek().is_some() {
            return true;
        }
    }
    any
}

/// A pod on its way from the API server to a [`PodSummary`].
#[derive(Clone, Deserialize)]
#[serde(try_from = "Box<RawValue>")]
pub struct WatchedPod {
    pub view: PodView,
    /// All of it, secrets included.
    pub raw: Box<RawValue>,
    has_volume: bool,
    has_deadline: bool,
    has_link_token: bool,
    grace: u32,
}

impl Watched for WatchedPod {
    fn metadata(&self) -> &ObjectMeta {
        &self.view.metadata
    }
}

fn is_link_token(projected: &RawValue) -> bool {
    let volume = serde_json::from_str::<ProjectedVolumeSource>(projected.get());
    let sources = volume.ok().and_then(|volume| volume.sources);
    let mut tokens = sources.into_iter().flatten();
    tokens.any(|source| {
        let audience = source.service_account_token.and_then(|it| it.audience);
        audience.as_deref() == Some(link::AUDIENCE)
    })
}

impl TryFrom<Box<RawValue>> for WatchedPod {
    type Error = serde_json::Error;

    fn try_from(raw: Box<RawValue>) -> Result<Self, Self::Error> {
        #[derive(Deserialize)]
        struct Pod<'a> {
            #[serde(borrow)]
            spec: Spec<'a>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec<'a> {
            active_deadline_seconds: Option<IgnoredAny>,
            termination_grace_period_seconds: Option<i64>,
            #[serde(default, borrow)]
            volumes: Vec<BTreeMap<String, &'a RawValue>>,
        }

        let view: PodView = serde_json::from_str(raw.get())?;
        let spec = serde_json::from_str::<Pod>(raw.get())?.spec;
        let passes = |volume: &BTreeMap<_, _>| {
            PASSING_VOLUMES
                .iter()
                .any(|&source| volume.contains_key(source))
        };
        let mut projected = spec.volumes.iter().filter_map(|it| it.get("projected"));
        Ok(Self {
            has_volume: !spec.volumes.iter().all(passes),
            has_deadline: spec.active_deadline_seconds.is_some(),
            has_link_token: projected.any(|volume| is_link_token(volume)),
            grace: (spec.termination_grace_period_seconds)
                .map_or(0, |it| it.try_into().unwrap_or(0)),
            raw,
            view,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{at, watched};

    fn seen_after(
        earlier: Option<&PodSummary>,
        spec: &Value,
        status: &Value,
        second: i64,
    ) -> PodSummary {
        let pod = json!({"metadata": {"name": "ada", "uid": "p"}, "spec": spec, "status": status});
        PodSummary::new(&watched(&pod), earlier, at(second))
    }

    fn seen(spec: &Value, status: &Value) -> PodSummary {
        seen_after(None, spec, status, 0)
    }

    fn status(name: &str, state: &str, ready: bool) -> Value {
        let state = if state == "running" {
            json!({"running": {}})
        } else {
            json!({"waiting": {"reason": state}})
        };
        json!({"name": name, "state": state, "ready": ready})
    }

    #[test]
    fn waiting_for_a_node_or_an_image_is_not_having_started() {
        let spec = json!({"initContainers": [{"name": "init"}], "containers": [{"name": "main"}]});
        assert!(!seen(&spec, &json!({})).started);
        for (init, init_done, main, started) in [
            ("PodInitializing", false, "PodInitializing", false),
            ("ErrImagePull", false, "PodInitializing", false),
            ("running", false, "PodInitializing", true),
            ("running", true, "PodInitializing", false),
            ("running", true, "ImagePullBackOff", false),
            ("running", true, "CreateContainerConfigError", true),
            ("running", true, "running", true),
        ] {
            let status = json!({
                "initContainerStatuses": [status("init", init, init_done)],
                "containerStatuses": [status("main", main, false)],
            });
            assert_eq!(
                seen(&spec, &status).started,
                started,
                "{init} {init_done} {main}"
            );
        }
    }

    #[test]
    fn only_a_real_spell_of_readiness_resets_the_clock() {
        let spec = json!({"containers": [{"name": "main"}]});
        let sight = |ready: &str, second, earlier: Option<&PodSummary>| {
            let status = json!({
                "containerStatuses": [status("main", "running", false)],
                "conditions": [{"type": "Ready", "status": ready, "reason": "r", "lastTransitionTime": at(second)}],
            });
            seen_after(earlier, &spec, &status, second)
        };
        let ready = sight("True", 20, Some(&sight("False", 5, None)));
        assert_eq!(
            sight("False", 22, Some(&ready)).started_unready_since,
            Some(at(5))
        );
        assert_eq!(
            sight("False", 40, Some(&ready)).started_unready_since,
            Some(at(40))
        );
    }

    #[test]
    fn our_agents_trouble_is_named_as_ours_and_starts_no_clock() {
        let mount = json!([{"name": names::VOLUME, "mountPath": lastcall_protocol::paths::MOUNT}]);
        let spec = json!({"initContainers": [{"name": names::SIDECAR, "volumeMounts": mount}], "containers": [{"name": "main"}]});
        for (restarts, main, main_ready, ours) in [
            (2, "running", true, true),
            (2, "PodInitializing", false, true),
            (2, "running", false, false),
            (0, "PodInitializing", false, false),
        ] {
            let mut agent = status(names::SIDECAR, "running", false);
            agent["restartCount"] = restarts.into();
            let pod = seen(
                &spec,
                &json!({"initContainerStatuses": [agent], "containerStatuses": [status("main", main, main_ready)]}),
            );
            let found = [
                pod.agent_down,
                pod.verdict.message.contains("Lastcall's own agent"),
                pod.started_unready_since.is_none(),
            ];
            assert_eq!(found, [ours; 3], "{restarts} {main} {main_ready}");
        }
    }

    #[test]
    fn a_volume_of_an_unknown_kind_counts_as_one_that_may_be_written() {
        for (source, counts) in [
            ("emptyDir", false),
            ("projected", false),
            ("persistentVolumeClaim", true),
            ("nfs", true),
            ("future", true),
        ] {
            let spec = json!({"volumes": [{"name": "a", "secret": {}}, {"name": "b", source: {}}]});
            assert_eq!(seen(&spec, &json!({})).has_volume, counts, "{source}");
        }
    }
}
