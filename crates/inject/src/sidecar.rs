//! Adds the agent, its two volumes and its pull secrets, and our mount in the user's container.

use std::fmt;

use lastcall_api::names::{SIDECAR, TOKEN_MOUNT, TOKEN_VOLUME, VOLUME};
use lastcall_protocol::Instructions;
use lastcall_protocol::paths::{AGENT_IN_IMAGE, MOUNT, env};

use crate::config::{Agent, Profile};
use crate::decision::Warning;
use crate::injected::{InjectedParts, has_our_mount};
use crate::patch::{Json, Patch, Place, embedded};
use crate::pod::{Container, Seccomp, Spec};
use crate::quantity::amount;

/// What the API server itself projects, but that a missing CA does not hold the pod back. 3607 s is
/// the lifetime that it stretches, so the token outlasts a long stop in which it is not renewed.
/// Then the [link](lastcall_api::link)'s token, which lasts a day for that reason, and its address.
const TOKEN_SOURCES: &str = concat!(
    r#"[{"serviceAccountToken":{"path":"token","expirationSeconds":3607}},"#,
    // Without `items`, Kubernetes 1.33 warns of overlapping paths on every pod.
    r#"{"configMap":{"name":"kube-root-ca.crt","optional":true,"items":[{"key":"ca.crt","path":"ca.crt"}]}},"#,
    r#"{"downwardAPI":{"items":[{"path":"namespace","fieldRef":{"fieldPath":"metadata.namespace"}},"#,
    r#"{"path":"link","fieldRef":{"fieldPath":"metadata.annotations['lastcall.dev/link']"}}]}},"#,
    r#"{"serviceAccountToken":{"path":"link-token","audience":"lastcall.dev","expirationSeconds":86400}}]"#,
);
/// With the pod's seccomp profile, enough for Pod Security `restricted`.
const CONFINEMENT: &str = concat!(
    r#""allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true,"#,
    r#""runAsNonRoot":true"#,
);
/// The user of the agent's image.
const AGENT_UID: i64 = 65532;

/// The sidecar that one pod is to have.
pub(crate) struct Sidecar<'p, 'a> {
    pub agent: &'p Agent,
    pub profile: &'p Profile,
    pub spec: &'p Spec<'a>,
    pub index: usize,
    pub user: &'p Container<'a>,
    pub plan: &'p Instructions,
}

impl Sidecar<'_, '_> {
    /// Adds what is missing, and returns whether the agent has its tokens. A sidecar that is there
    /// stays as it is: another webhook may have pointed its image at a mirror.
    pub fn add(
        &self,
        parts: &InjectedParts<'_, '_>,
        patch: &mut Patch,
        warnings: &mut Vec<Warning>,
    ) -> bool {
        let spec = self.spec;
        let has_token = if let Some((index, sidecar)) = parts.sidecar {
            self.update(index, sidecar, parts.sidecar_plan().as_ref(), patch);
            sidecar
                .volume_mounts
                .iter()
                .any(|mount| mount.name == TOKEN_VOLUME)
        } else {
            // The user could read the token through /proc.
            let shared = spec.shares_processes();
            if shared {
                warnings.push(Warning::SharedProcesses);
            }
            let container = fmt::from_fn(|f| self.write(!shared, f));
            patch.append(
                "/spec/initContainers",
                !spec.init_containers.is_empty(),
                &[container],
            );
            !shared
        };

        let mut volumes = Vec::new();
        if !parts.has_volume {
            // In memory, it counts against no storage limit and does not hold the autoscaler back.
            volumes.push(format!(
                r#"{{"name":"{VOLUME}","emptyDir":{{"medium":"Memory"}}}}"#
            ));
        }
        if has_token && !parts.has_token_volume {
            volumes.push(format!(
                r#"{{"name":"{TOKEN_VOLUME}","projected":{{"sources":{TOKEN_SOURCES}}}}}"#
            ));
        }
        patch.append("/spec/volumes", !spec.volumes.is_empty(), &volumes);

        if !has_our_mount(self.user) {
            mount(Place::Main(self.index), self.user, MOUNT, patch);
        }

        let secrets = self.agent.image_pull_secrets.iter();
        let missing = secrets.filter(|name| {
            !spec
                .image_pull_secrets
                .iter()
                .any(|secret| *secret.name == **name)
        });
        let missing: Vec<_> = missing
            .map(|name| format!(r#"{{"name":{}}}"#, Json(name)))
            .collect();
        patch.append(
            "/spec/imagePullSecrets",
            !spec.image_pull_secrets.is_empty(),
            &missing,
        );
        has_token
    }

    /// Keeps a sidecar in step with hooks that were added after it.
    fn update(
        &self,
        index: usize,
        sidecar: &Container<'_>,
        earlier: Option<&Instructions>,
        patch: &mut Patch,
    ) {
        let at = format!("/spec/initContainers/{index}");
        if earlier != Some(self.plan)
            && let Some(variable) = sidecar.plan_variable()
        {
            let place = variable.index;
            patch.replace(format_args!("{at}/env/{place}"), self.plan_variable());
        }
        if self.plan.watch.is_some() && sidecar.post_start().is_none() {
            if sidecar.lifecycle.is_some() {
                patch.set(format_args!("{at}/lifecycle/postStart"), install());
            } else {
                patch.set(
                    format_args!("{at}/lifecycle"),
                    format_args!(r#"{{"postStart":{}}}"#, install()),
                );
            }
        }
    }

    /// It has no probe and no port: an unready sidecar would take the pod out of its Service.
    fn write(&self, has_token: bool, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            r#"{{"name":"{SIDECAR}","image":{},"restartPolicy":"Always""#,
            Json(&self.agent.image)
        )?;
        if let Some(policy) = &self.agent.image_pull_policy {
            write!(f, r#","imagePullPolicy":{}"#, Json(policy))?;
        }
        f.write_str(r#","env":["#)?;
        for (name, field) in [
            (env::POD_NAME, "name"),
            (env::POD_NAMESPACE, "namespace"),
            (env::POD_UID, "uid"),
        ] {
            write!(
                f,
                r#"{{"name":"{name}","valueFrom":{{"fieldRef":{{"fieldPath":"metadata.{field}"}}}}}},"#
            )?;
        }
        write!(f, "{}]", self.plan_variable())?;
        if let Some(resources) = self.resources() {
            write!(f, r#","resources":{resources}"#)?;
        }
        if self.plan.watch.is_some() {
            write!(f, r#","lifecycle":{{"postStart":{}}}"#, install())?;
        }
        write!(f, r#","securityContext":{{{CONFINEMENT}"#)?;
        if let Some(profile) = self.seccomp() {
            write!(f, r#","seccompProfile":{}"#, Json(profile))?;
        }
        if let Some(uid) = self.uid() {
            write!(f, r#","runAsUser":{uid}"#)?;
        }
        // With no token of its own, it has the shared volume there, to keep the pod's token out.
        let token = if has_token { TOKEN_VOLUME } else { VOLUME };
        write!(
            f,
            r#"}},"volumeMounts":[{{"name":"{VOLUME}","mountPath":"{MOUNT}"}},"#
        )?;
        write!(
            f,
            r#"{{"name":"{token}","mountPath":"{TOKEN_MOUNT}","readOnly":true}}]}}"#
        )
    }

    fn plan_variable(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            write!(
                f,
                r#"{{"name":"{}","value":{}}}"#,
                env::PLAN,
                Json(embedded(self.plan))
            )
        })
    }

    /// A user that the pod already names is one that the namespace's UID range allows. Root will
    /// not do: the kubelet refuses it beside `runAsNonRoot`.
    fn uid(&self) -> Option<i64> {
        let containers = [self.user].into_iter().chain(self.spec.all_containers());
        let named = containers
            .filter_map(|container| container.security_context.run_as_user)
            .find(|&uid| uid > 0);
        match self.spec.security_context.run_as_user {
            Some(0) => named.or(Some(AGENT_UID)),
            Some(_inherited) => None,
            None => named,
        }
    }

    /// Only a profile that the pod already names is sure to be allowed: some of OpenShift's
    /// constraints refuse a container that names any. The pod's own is inherited.
    fn seccomp(&self) -> Option<&Seccomp> {
        let is = |profile: &Seccomp, kind| profile.kind.as_deref() == Some(kind);
        let inherited = self.spec.security_context.seccomp_profile.as_ref();
        if inherited.is_some_and(|it| !is(it, "Unconfined")) {
            return None;
        }
        let all = self.spec.all_containers();
        let named = all.filter_map(|it| it.security_context.seccomp_profile.as_ref());
        let mut kinds = ["RuntimeDefault", "Localhost"].into_iter();
        kinds.find_map(|kind| named.clone().find(|it| is(it, kind)))
    }

    /// Resources that leave the pod in its QoS class.
    fn resources(&self) -> Option<&str> {
        let choices = &self.profile.resources;
        let pairs = |container: &Container<'_>| {
            let (requests, limits) = (&container.resources.requests, &container.resources.limits);
            // An absent request defaults to the limit.
            [(requests.cpu, limits.cpu), (requests.memory, limits.memory)]
                .map(|(request, limit)| (amount(request.or(limit)), amount(limit)))
        };
        let mut all = self.spec.all_containers().flat_map(pairs);
        // The containers' sum must fit in resources set for the whole pod, so we share those.
        let for_whole_pod = self
            .spec
            .resources
            .iter()
            .flat_map(|pod| [&pod.requests, &pod.limits]);
        if for_whole_pod
            .flat_map(|amounts| [amounts.cpu, amounts.memory])
            .any(|amount| amount.is_some())
        {
            None
        } else if all
            .clone()
            .all(|(request, limit)| limit > 0 && request == limit)
        {
            Some(&choices.guaranteed)
        } else if all.all(|pair| pair == (0, 0)) {
            choices.best_effort.as_deref()
        } else if self.user.resources.limits.cpu.is_some() {
            Some(&choices.limited)
        } else {
            Some(&choices.burstable)
        }
    }
}

/// Mounts the shared volume in a container.
pub(crate) fn mount(place: Place, container: &Container<'_>, folder: &str, patch: &mut Patch) {
    patch.append(
        format_args!("{place}/volumeMounts"),
        !container.volume_mounts.is_empty(),
        &[format_args!(
            r#"{{"name":"{VOLUME}","mountPath":"{folder}","readOnly":true}}"#
        )],
    );
}

/// Holds the user's container back until the hook is there: a postStart that cannot run kills it.
fn install() -> impl fmt::Display {
    fmt::from_fn(|f| {
        write!(
            f,
            r#"{{"exec":{{"command":["{AGENT_IN_IMAGE}","install"]}}}}"#
        )
    })
}
