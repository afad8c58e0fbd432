//! The fields of a pod that injection reads, borrowed from its JSON. All else is skipped unread,
//! and a patch never rewrites it, so fields newer than this code pass through.

use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::borrowed::{List, Map, Text, or_default};
use crate::environment::{Environment, Variable};

/// A pod, as far as injection depends on it. Only `serde_json` can read one, from a string or a slice.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod<'a> {
    #[serde(borrow, deserialize_with = "or_default")]
    pub(crate) metadata: Metadata<'a>,
    #[serde(borrow, deserialize_with = "or_default")]
    pub(crate) spec: Spec<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct Metadata<'a> {
    pub labels: Map<'a>,
    #[serde(deserialize_with = "Annotations::measured")]
    pub annotations: Annotations<'a>,
}

/// serde takes only literals, so a test ties these to `lastcall_api::names`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct Annotations<'a> {
    #[serde(rename = "lastcall.dev/profile")]
    pub profile: Text<'a>,
    #[serde(rename = "lastcall.dev/container")]
    pub container: Text<'a>,
    #[serde(rename = "kubectl.kubernetes.io/default-container")]
    pub default_container: Text<'a>,
    #[serde(rename = "kubernetes.io/config.mirror")]
    pub mirror: Option<IgnoredAny>,
    #[serde(rename = "lastcall.dev/link")]
    pub link: Text<'a>,
    /// The length of the whole map as JSON, which is never less than what it holds; 0 if it is absent.
    #[serde(skip)]
    pub json_bytes: usize,
}

impl<'a> Annotations<'a> {
    fn measured<'de: 'a, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Some(json) = Option::<&RawValue>::deserialize(deserializer)? else {
            return Ok(Self::default());
        };
        Ok(Self {
            json_bytes: json.get().len(),
            ..serde_json::from_str(json.get()).map_err(de::Error::custom)?
        })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct Spec<'a> {
    pub containers: List<Container<'a>>,
    pub init_containers: List<Container<'a>>,
    pub volumes: List<Volume<'a>>,
    pub image_pull_secrets: List<Named<'a>>,
    pub termination_grace_period_seconds: Option<i64>,
    pub restart_policy: Text<'a>,
    pub node_name: Text<'a>,
    pub node_selector: Map<'a>,
    pub affinity: Option<Affinity<'a>>,
    pub tolerations: List<Toleration<'a>>,
    pub os: Option<Named<'a>>,
    pub resources: Option<Resources<'a>>,
    #[serde(deserialize_with = "or_default")]
    pub security_context: SecurityContext,
    pub share_process_namespace: Option<bool>,
    #[serde(rename = "hostPID")]
    pub host_pid: Option<bool>,
    pub host_network: Option<bool>,
    pub runtime_class_name: Text<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct Named<'a> {
    pub name: Text<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct Container<'a> {
    pub name: Text<'a>,
    pub image: Text<'a>,
    pub stdin: Option<bool>,
    pub tty: Option<bool>,
    pub command: List<Text<'a>>,
    pub args: List<Text<'a>>,
    pub working_dir: Text<'a>,
    pub restart_policy: Text<'a>,
    pub volume_mounts: List<Mount<'a>>,
    pub volume_devices: List<Mount<'a>>,
    pub lifecycle: Option<Box<Lifecycle<'a>>>,
    pub liveness_probe: Option<Probe<'a>>,
    pub readiness_probe: Option<Probe<'a>>,
    pub startup_probe: Option<Probe<'a>>,
    #[serde(deserialize_with = "or_default")]
    pub resources: Resources<'a>,
    #[serde(deserialize_with = "or_default")]
    pub security_context: SecurityContext,
    pub env: Option<Environment<'a>>,
    // Seldom needed, so it is read on demand.
    ports: Option<&'a RawValue>,
}

#[derive(Debug, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(crate) struct Mount<'a> {
    pub name: Text<'a>,
    #[serde(rename = "mountPath", alias = "devicePath")]
    pub path: Text<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct Header<'a> {
    pub name: Text<'a>,
    pub value: Text<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Port<'a> {
    name: Text<'a>,
    container_port: u16,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct Lifecycle<'a> {
    pub pre_stop: Option<Handler<'a>>,
    pub post_start: Option<Handler<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct Handler<'a> {
    pub exec: Option<Exec<'a>>,
    pub http_get: Option<HttpGet<'a>>,
    pub sleep: Option<Sleep>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct Probe<'a> {
    #[serde(rename = "terminationGracePeriodSeconds")]
    pub grace: Option<i64>,
    pub exec: Option<Exec<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct Exec<'a> {
    pub command: List<Text<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct HttpGet<'a> {
    pub scheme: Text<'a>,
    pub host: Text<'a>,
    pub port: Option<&'a RawValue>,
    pub path: Text<'a>,
    pub http_headers: List<Header<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Sleep {
    pub seconds: i64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct Resources<'a> {
    #[serde(deserialize_with = "or_default")]
    pub requests: Amounts<'a>,
    #[serde(deserialize_with = "or_default")]
    pub limits: Amounts<'a>,
}

/// Raw, because a quantity is a string or a number.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct Amounts<'a> {
    pub cpu: Option<&'a RawValue>,
    pub memory: Option<&'a RawValue>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SecurityContext {
    pub run_as_user: Option<i64>,
    pub windows_options: Option<WindowsOptions>,
    pub seccomp_profile: Option<Seccomp>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Seccomp {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    localhost_profile: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WindowsOptions {
    pub host_process: Option<bool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct Volume<'a> {
    pub name: Text<'a>,
    pub empty_dir: Option<EmptyDir<'a>>,
    pub projected: Option<IgnoredAny>,
    pub host_path: Option<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct EmptyDir<'a> {
    pub medium: Text<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct Toleration<'a> {
    pub key: Text<'a>,
    pub operator: Text<'a>,
    pub value: Text<'a>,
    pub effect: Text<'a>,
    #[serde(rename = "tolerationSeconds")]
    pub seconds: Option<i64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct Affinity<'a> {
    node_affinity: Option<NodeAffinity<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct NodeAffinity<'a> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Terms<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Terms<'a> {
    node_selector_terms: List<Term<'a>>,
}

/// One of the alternatives that a required node affinity offers.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct Term<'a> {
    pub match_expressions: List<Requirement<'a>>,
    pub match_fields: List<Requirement<'a>>,
}

#[derive(Debug, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(crate) struct Requirement<'a> {
    pub key: Text<'a>,
    pub operator: Text<'a>,
    #[serde(default)]
    pub values: List<Text<'a>>,
}

impl<'a> Spec<'a> {
    /// The init containers, then the others.
    pub fn all_containers(&self) -> impl Iterator<Item = &Container<'a>> + Clone {
        self.init_containers.iter().chain(self.containers.iter())
    }

    /// Whether its containers see each other's processes.
    pub fn shares_processes(&self) -> bool {
        self.share_process_namespace == Some(true) || self.host_pid == Some(true)
    }

    /// The terms of the required node affinity. A node must match one of them, if there are any.
    pub fn required_terms(&self) -> &[Term<'a>] {
        let required = self
            .affinity
            .as_ref()
            .and_then(|affinity| affinity.node_affinity.as_ref()?.required.as_ref());
        required.map_or(&[], |required| &required.node_selector_terms)
    }
}

impl<'a> Container<'a> {
    pub fn pre_stop(&self) -> Option<&Handler<'a>> {
        self.lifecycle.as_ref()?.pre_stop.as_ref()
    }

    pub fn post_start(&self) -> Option<&Handler<'a>> {
        self.lifecycle.as_ref()?.post_start.as_ref()
    }

    pub fn probes(&self) -> impl Iterator<Item = &Probe<'a>> + Clone {
        [
            &self.liveness_probe,
            &self.readiness_probe,
            &self.startup_probe,
        ]
        .into_iter()
        .flatten()
    }

    /// The variable that gives a sidecar its plan.
    pub fn plan_variable(&self) -> Option<Variable<'a>> {
        self.env.as_ref()?.plan
    }

    /// The number of the port with this name.
    pub fn port(&self, name: &str) -> Option<u16> {
        let ports: List<Port<'_>> = serde_json::from_str(self.ports?.get()).ok()?;
        ports
            .iter()
            .find(|port| port.name == name)
            .map(|port| port.container_port)
    }
}

#[cfg(test)]
mod tests {
    use lastcall_api::names;

    #[test]
    fn annotations_are_read_under_their_shared_names() {
        let text = serde_json::json!({
            names::PROFILE_ANNOTATION: "a", names::CONTAINER_ANNOTATION: "b",
            names::DEFAULT_CONTAINER_ANNOTATION: "c", names::MIRROR_ANNOTATION: "d",
        })
        .to_string();
        let read: super::Annotations<'_> = serde_json::from_str(&text).unwrap();
        let values = [&*read.profile, &*read.container, &*read.default_container];
        assert_eq!((values, read.mirror.is_some()), (["a", "b", "c"], true));
    }
}
