//! Sends dry-run pods through the real admission path: the webhook, then LimitRange, quota, Pod
//! Security and whatever policies the cluster has.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use kube::api::{ListParams, PostParams};
use lastcall_api::{PodView, names};
use lastcall_inject::config::DEFAULT_PROFILE;
use lastcall_inject::{Config, Decision};
use serde_json::{Value, json};

use super::report::{Findings, some_of};
use crate::failure;
use crate::installation::Installation;

/// One kind of pod to try.
struct Trial<'a> {
    /// `profile default`, or `platform jupyterhub`.
    what: String,
    namespace: &'a str,
    labels: BTreeMap<String, String>,
    profile: Option<&'a str>,
}

/// A pod that passes Pod Security `restricted`, and that the webhook leaves alone.
pub fn plain_pod(config: &Config, with_resources: bool) -> Value {
    let amounts = if with_resources {
        json!({"cpu": "100m", "memory": "128Mi"})
    } else {
        json!({})
    };
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "lastcall-check-", "labels": {names::INJECT_LABEL: "false"}},
        "spec": {
            "automountServiceAccountToken": false,
            "containers": [{
                "name": "check",
                "image": config.agent.image,
                "resources": {"requests": amounts, "limits": amounts},
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "capabilities": {"drop": ["ALL"]},
                    "readOnlyRootFilesystem": true,
                    "runAsNonRoot": true,
                    "seccompProfile": {"type": "RuntimeDefault"},
                },
            }],
        },
    })
}

/// A plain pod that the namespace admits. Most need no resources; under a quota it does.
pub async fn admitted_pod(api: &Api<Pod>, config: &Config) -> kube::Result<Pod> {
    let mut pod = typed(plain_pod(config, false))?;
    if dry_run(api, &pod).await.is_err() {
        pod = typed(plain_pod(config, true))?;
        dry_run(api, &pod).await?;
    }
    Ok(pod)
}

fn typed(pod: Value) -> kube::Result<Pod> {
    serde_json::from_value(pod).map_err(kube::Error::SerdeError)
}

async fn dry_run(api: &Api<Pod>, pod: &Pod) -> kube::Result<Pod> {
    api.create(
        &PostParams {
            dry_run: true,
            field_manager: None,
        },
        pod,
    )
    .await
}

/// Tries every profile and platform in the first of `namespaces`, and the default profile in the rest.
pub async fn check(
    installation: &Installation,
    config: &Config,
    namespaces: &[&str],
    findings: &mut Findings,
) -> kube::Result<()> {
    let opt_in = || BTreeMap::from([(names::INJECT_LABEL.to_owned(), "true".to_owned())]);
    let mut passed = Vec::new();
    let mut untried = true;
    for &namespace in namespaces {
        if installation.excludes(namespace) {
            findings.warn(
                format!("the webhook leaves out the namespace {namespace}"),
                "Name a namespace of terminals with -n.",
            );
            continue;
        }
        let api = Api::namespaced(installation.client.clone(), namespace);
        let plain = match admitted_pod(&api, config).await {
            Ok(plain) => plain,
            Err(error) if failure::is_transient(&error) => return Err(error),
            Err(error) => {
                findings.warn(
                    format!("nothing could be tried in {namespace}, which refuses even a pod that is not injected: {}", failure::describe(&error)),
                    "Name another namespace with -n, or run the check as someone who may create pods there.",
                );
                continue;
            }
        };
        let first = std::mem::take(&mut untried);
        let others = config
            .profile_names()
            .filter(|&name| first && name != DEFAULT_PROFILE);
        let profiles = [DEFAULT_PROFILE]
            .into_iter()
            .chain(others)
            .map(|name| Trial {
                what: format!("profile {name}"),
                namespace,
                labels: opt_in(),
                profile: Some(name),
            });
        let platforms = config
            .platforms
            .iter()
            .filter(|_| first)
            .map(|platform| Trial {
                what: format!("platform {}", platform.name),
                namespace,
                labels: platform.selector.example(),
                profile: None,
            });
        let mut all_passed = true;
        for trial in profiles.chain(platforms) {
            // One cause would fail them all, each perhaps only after the webhook's timeout.
            let Some(admitted) = trial.run(&api, config, plain.clone(), findings).await else {
                all_passed = false;
                break;
            };
            if first {
                check_nodes(installation, &trial.what, admitted, findings).await;
            }
        }
        if all_passed {
            passed.push(namespace.to_owned());
        }
    }
    if !passed.is_empty() {
        findings.ok(format!(
            "dry-run pods are injected and admitted in {}",
            some_of(&passed)
        ));
    }
    Ok(())
}

impl Trial<'_> {
    /// The pod as it would be stored, if all went well.
    async fn run(
        &self,
        api: &Api<Pod>,
        config: &Config,
        mut pod: Pod,
        findings: &mut Findings,
    ) -> Option<Pod> {
        let subject = format!("a dry-run pod of {} in {}", self.what, self.namespace);
        pod.metadata.labels = Some(self.labels.clone());
        pod.metadata.annotations = self
            .profile
            .map(|name| [(names::PROFILE_ANNOTATION.into(), name.into())].into());
        let admitted = match dry_run(api, &pod).await {
            Ok(admitted) => admitted,
            Err(error) => {
                let why = failure::describe(&error);
                findings.fail(
                    format!("{subject} is refused once it is injected: {why}"),
                    fix_for_refusal(&why),
                );
                return None;
            }
        };
        // Whatever a second pass would add, the first did not.
        let json = serde_json::to_string(&admitted).ok()?;
        if !matches!(
            lastcall_inject::inject(config, &json),
            Ok(Decision::Inject(_))
        ) {
            return Some(admitted);
        }
        if serde_json::from_str::<PodView>(&json).is_ok_and(|pod| pod.sidecar().is_some()) {
            findings.warn(
                format!("{subject} lacks part of what the configuration says"),
                "Just after an upgrade, check again: old replicas answer for 5 s more. Restart the webhook if the ConfigMap was edited by hand. Otherwise another webhook undoes our change.",
            );
            return Some(admitted);
        }
        findings.fail(
            format!("{subject} is admitted, but not injected"),
            "If the webhook is ready, has its certificates and was restarted since its configuration changed, the API server cannot reach it: open webhook.port from the control plane to pods, or set webhook.hostNetwork.",
        );
        None
    }
}

fn fix_for_refusal(why: &str) -> &'static str {
    if why.contains("failed calling webhook") {
        "Bring the webhook back. With webhook.failurePolicy: Fail, no terminal starts without it."
    } else if why.contains("usage per") || why.contains("limit to request ratio") {
        "Set the chart's agent.resources, or a profile's resources, to values that the namespace's LimitRange allows."
    } else if why.contains("quota") {
        "Raise the namespace's quota, or lower the chart's agent.resources."
    } else {
        "Allow the sidecar and the annotation lastcall.dev/link in the policy that refuses the pod. `kubectl lastcall inject -o diff` shows the sidecar and the hooks."
    }
}

async fn check_nodes(installation: &Installation, what: &str, pod: Pod, findings: &mut Findings) {
    let Some(selector) = pod.spec.and_then(|spec| spec.node_selector) else {
        return;
    };
    let labels = selector
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect::<Vec<_>>()
        .join(",");
    let nodes = Api::<Node>::all(installation.client.clone());
    match nodes.list_metadata(&ListParams::default().labels(&labels).limit(1)).await {
        Ok(nodes) if nodes.items.is_empty() => findings.warn(
            format!("no node has the labels that {what} selects: {labels}"),
            "Label a node, or correct the nodeSelector. If an autoscaler adds such nodes on demand, all is well.",
        ),
        Ok(_) => {}
        Err(error) => findings.interrupted(&error),
    }
}
