//! Checks that agents reach the controller, and gives the rule that lets them.

use k8s_openapi::api::core::v1::Service;
use kube::Api;
use lastcall_api::names;
use lastcall_api::reason::LinkReason;
use serde_json::{Value, json};

use super::pods::TerminalPod;
use super::report::{Findings, counted, some_of};
use crate::installation::Installation;
use crate::output;

/// Returns whether the installation has a link.
pub async fn check(
    installation: &Installation,
    terminals: &[TerminalPod],
    findings: &mut Findings,
) -> kube::Result<bool> {
    let services = Api::<Service>::namespaced(installation.client.clone(), &installation.namespace);
    let Some(service) = services.get_opt(names::CONTROLLER).await? else {
        findings.note("the link is off, so only agents with rights of their own report Busy");
        return Ok(false);
    };
    let is_unlinked = |terminal: &&TerminalPod| {
        let linked = terminal.pod.condition(names::LINKED);
        linked.is_some_and(|linked| linked.reason == LinkReason::ControllerUnreachable.as_str())
    };
    let unlinked: Vec<_> = (terminals.iter().filter(is_unlinked))
        .map(|terminal| output::pod_name(&terminal.pod))
        .collect();
    if unlinked.is_empty() {
        findings.ok("no agent is known to be cut off from the controller");
    } else {
        findings.warn(
            format!(
                "the agent cannot reach the controller in {}: {}",
                counted(unlinked.len(), "pod"),
                some_of(&unlinked)
            ),
            // A new policy would isolate a pod that had none.
            format!(
                "If a NetworkPolicy limits the egress of those pods, add this rule to that policy: {}",
                egress_rule(&installation.namespace, &service)
            ),
        );
    }
    Ok(true)
}

/// An entry for a network policy's `egress`. As JSON it is one line, and YAML too.
fn egress_rule(namespace: &str, service: &Service) -> Value {
    let spec = service.spec.as_ref();
    let port = spec.and_then(|spec| Some(spec.ports.as_ref()?.first()?.port));
    json!({
        "to": [{
            "namespaceSelector": {"matchLabels": {names::NAMESPACE_NAME_LABEL: namespace}},
            "podSelector": {"matchLabels": spec.and_then(|spec| spec.selector.as_ref())},
        }],
        "ports": [{"protocol": "TCP", "port": port}],
    })
}
