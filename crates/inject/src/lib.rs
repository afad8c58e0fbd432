//! Lastcall's configuration, and the patch that a profile makes of a pod.
//!
//! The webhook, the controller and `kubectl lastcall inject` all decide here. A patch that makes a
//! pod invalid refuses that pod, so wherever this crate is unsure it leaves a part out, or the whole
//! pod, and says so.

mod borrowed;
mod chain;
mod companions;
pub mod config;
mod decision;
mod entry;
mod environment;
mod hooks;
mod injected;
mod link;
mod patch;
mod placement;
mod pod;
mod policy;
mod quantity;
mod selection;
mod sidecar;
mod sleeper;
pub mod yaml;

use lastcall_api::names;
use lastcall_api::platform::Platform;
use lastcall_protocol::paths;
use serde_json::Value;

pub use config::{Config, ConfigError, Policy, Refresh};
pub use decision::{Decision, Injection, Skip, Warning};
pub use link::LinkAddress;
pub use pod::Pod;
pub use policy::policy;
pub use selection::missed;

use crate::hooks::Hooks;
use crate::injected::InjectedParts;
use crate::patch::{Patch, Place};
use crate::sidecar::Sidecar;

/// Decides on a pod that is being created, given as JSON.
pub fn inject(config: &Config, pod: &str) -> Result<Decision, serde_json::Error> {
    Ok(decide(config, &serde_json::from_str(pod)?))
}

/// Decides on a pod that is being created, read as part of something larger.
pub fn decide(config: &Config, pod: &Pod<'_>) -> Decision {
    let labels = &pod.metadata.labels;
    let platform =
        (config.platforms.iter()).find(|platform| platform.matches(|key| labels.get(key)));
    selection::check_label(labels.get(names::INJECT_LABEL), platform)
        .and_then(|()| injection(config, pod, platform))
        .map_or_else(Decision::Skip, Decision::Inject)
}

/// Why one of the controller's own pods was not injected. The pod is unchanged.
#[derive(Debug, thiserror::Error)]
pub enum OwnError {
    /// It was skipped.
    #[error("{0}")]
    Skipped(Skip),
    /// It is not in a pod's shape.
    #[error("the template is not a pod: {0}")]
    Malformed(#[from] serde_json::Error),
    /// It has something else than an object where the patch needs one.
    #[error("the template is not a pod: {0}")]
    Unpatchable(#[from] json_patch::PatchError),
}

/// Injects a pod that Lastcall itself makes, with no need for the webhook or for a label.
pub fn inject_own(config: &Config, pod: &mut Value) -> Result<Vec<Warning>, OwnError> {
    let text = pod.to_string();
    match injection(config, &serde_json::from_str(&text)?, None) {
        Ok(Injection { patch, warnings }) => {
            json_patch::patch(pod, &serde_json::from_str::<json_patch::Patch>(&patch)?)?;
            Ok(warnings)
        }
        Err(Skip::AlreadyInjected) => Ok(Vec::new()),
        Err(Skip::PlacementRefused { warnings }) => Ok(warnings),
        Err(skip) => Err(OwnError::Skipped(skip)),
    }
}

fn injection(
    config: &Config,
    pod: &Pod<'_>,
    platform: Option<&Platform>,
) -> Result<Injection, Skip> {
    let (spec, annotations) = (&pod.spec, &pod.metadata.annotations);
    if annotations.mirror.is_some() {
        return Err(Skip::MirrorPod);
    }
    if spec.containers.is_empty() {
        return Err(Skip::NoContainers);
    }
    if placement::is_windows(spec) {
        return Err(Skip::Windows);
    }
    let profile = selection::profile(config, &annotations.profile, platform)?;
    let (mut patch, mut warnings) = (Patch::new(), Vec::new());

    if !profile.placement_only {
        let parts = InjectedParts::of(spec)?;
        let (index, user) = selection::container(pod, platform, parts.user, &mut warnings)?;
        injected::check_mount_path(user)?;
        // A copy keeps the agent's image that it came with, whose hook may be older than this code.
        let is_new = parts.sidecar.is_none();
        let watch = (profile.watch).unwrap_or_else(|| is_new && !entry::is_at_risk(pod, user));
        let hooks = Hooks {
            profile,
            spec,
            place: Place::Main(index),
            container: user,
            watch,
        };
        let plan = hooks.add(parts.sidecar_plan().as_ref(), &mut patch, &mut warnings);
        if is_new && plan.watch.is_some() {
            let has_init =
                plan.deadline > 0 && entry::add_init(pod, index, user, paths::HOOK, &mut patch);
            if !has_init {
                entry::hold(pod, index, user, &mut patch);
            }
        }
        // Another webhook may add a container after our first pass.
        let has_our_hook = (parts.sidecar).is_none_or(|(_, it)| *it.image == *config.agent.image);
        companions::add(
            pod,
            &hooks,
            (&plan, has_our_hook),
            &mut patch,
            &mut warnings,
        );
        let sidecar = Sidecar {
            agent: &config.agent,
            profile,
            spec,
            index,
            user,
            plan: &plan,
        };
        let has_token = sidecar.add(&parts, &mut patch, &mut warnings);
        if has_token && let Some(address) = &config.link_address {
            address.add(annotations, &mut patch);
        }
    }
    let placement = selection::placement(config, profile, platform);
    placement::add(placement, spec, &mut patch, &mut warnings);

    match patch.finish() {
        Some(patch) => Ok(Injection { patch, warnings }),
        None if profile.placement_only && !warnings.is_empty() => {
            Err(Skip::PlacementRefused { warnings })
        }
        None => Err(Skip::AlreadyInjected),
    }
}
