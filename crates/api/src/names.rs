//! The names that users, manifests and running pods rely on.

/// Pod label: `"true"` opts in, `"false"` opts out of a preset.
pub const INJECT_LABEL: &str = "lastcall.dev/inject";
/// Pod annotation: the profile.
pub const PROFILE_ANNOTATION: &str = "lastcall.dev/profile";
/// Pod annotation: the user's container.
pub const CONTAINER_ANNOTATION: &str = "lastcall.dev/container";
/// kubectl's own way to name the user's container.
pub const DEFAULT_CONTAINER_ANNOTATION: &str = "kubectl.kubernetes.io/default-container";
/// ManagedTerminal annotation: an RFC 3339 time at which someone last used the terminal.
pub const ACTIVITY_ANNOTATION: &str = "lastcall.dev/activity";
/// Namespace label: how many people must approve a ManagedTerminal.
pub const APPROVALS_LABEL: &str = "lastcall.dev/approvals";
/// Label on a ManagedTerminal's pod and on the other objects made for it: the terminal's name.
pub const TERMINAL_LABEL: &str = "lastcall.dev/terminal";
/// Label on a placeholder Job and its pod: the name of the terminal that it holds room for.
pub const PLACEHOLDER_LABEL: &str = "lastcall.dev/placeholder-for";
/// Label on the objects made for a ManagedTerminal, and its value there.
pub const MANAGED_BY_LABEL: (&str, &str) = ("app.kubernetes.io/managed-by", "lastcall");
/// ManagedTerminal annotation: each new value takes it out of `Error` for another try.
pub const RETRY_ANNOTATION: &str = "lastcall.dev/retry";
/// ManagedTerminal annotation: where a debug build of the controller is to fail, for a test.
pub const FAIL_POINT_ANNOTATION: &str = "lastcall.dev/fail-point";
/// Annotation on a ManagedTerminal's pod: a hash of the template that it was made from.
pub const TEMPLATE_HASH_ANNOTATION: &str = "lastcall.dev/template-hash";
/// Annotation on a ManagedTerminal's Service: the `spec.port` that it was made for.
pub const PORT_ANNOTATION: &str = "lastcall.dev/port";
/// Annotation on a platform's pod that we made again: the UID of the one that it replaces.
pub const REPLACES_ANNOTATION: &str = "lastcall.dev/replaces";
/// Pod annotation that the cluster autoscaler obeys.
pub const SAFE_TO_EVICT_ANNOTATION: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// Pod annotation that Karpenter obeys.
pub const DO_NOT_DISRUPT_ANNOTATION: &str = "karpenter.sh/do-not-disrupt";
/// Pod annotation: which of the autoscalers' annotations we set, separated by commas.
pub const HELD_WITH_ANNOTATION: &str = "lastcall.dev/held-with";
/// Pod annotation: when this spell of work was first held for. It outlasts the cap, or the hold
/// would start again.
pub const HELD_SINCE_ANNOTATION: &str = "lastcall.dev/held-since";
/// The type of the pod condition that keeps a [held eviction](crate::eviction).
pub const EVICTION_HELD: &str = "lastcall.dev/EvictionHeld";
/// On an Eviction: the seconds from now for which to hold it, in place of the usual hold.
pub const NOTICE_ANNOTATION: &str = "lastcall.dev/notice";
/// On an Eviction: words to add to the user's warning.
pub const NOTE_ANNOTATION: &str = "lastcall.dev/message";
/// On an idle pod: it is we who marked it safe to evict.
pub const MARKED_EVICTABLE_ANNOTATION: &str = "lastcall.dev/marked-evictable";
/// On a pod, for its agent: the controller's [`Address`](crate::link::Address), as JSON.
pub const LINK_ANNOTATION: &str = "lastcall.dev/link";
/// The ConfigMap in which the controller leaves that annotation's value for the webhook.
pub const LINK_CONFIG_MAP: &str = "lastcall-link";
/// Its one key.
pub const LINK_CONFIG_MAP_KEY: &str = "address";
/// Pod annotations in which network plug-ins record one pod's addresses.
pub const NETWORK_ANNOTATIONS: [&str; 7] = [
    "cni.projectcalico.org/containerID",
    "cni.projectcalico.org/podIP",
    "cni.projectcalico.org/podIPs",
    "k8s.ovn.org/pod-networks",
    "k8s.v1.cni.cncf.io/network-status",
    "k8s.v1.cni.cncf.io/networks-status",
    "vpc.amazonaws.com/pod-eni",
];
/// Pod annotation that marks the kubelet's mirror of a static pod.
pub const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
/// Label on Lastcall's own pods: `lastcall`.
pub const APP_NAME_LABEL: &str = "app.kubernetes.io/name";
/// Label on Lastcall's own pods: `webhook` or `controller`.
pub const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
/// Namespace label: its name.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// Node label: its name.
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
/// Node label: its operating system.
pub const OS_LABEL: &str = "kubernetes.io/os";
/// A node's architecture, as images name it.
pub const ARCH_LABEL: &str = "kubernetes.io/arch";
/// That label's older name.
pub const BETA_OS_LABEL: &str = "beta.kubernetes.io/os";
/// Node label that only Windows nodes have.
pub const WINDOWS_BUILD_LABEL: &str = "node.kubernetes.io/windows-build";
/// Node taint: its kubelet says that it is not ready.
pub const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
/// Node taint: its kubelet is silent.
pub const UNREACHABLE_TAINT: &str = "node.kubernetes.io/unreachable";
/// Node taint by which an administrator vouches that the machine is off.
pub const OUT_OF_SERVICE_TAINT: &str = "node.kubernetes.io/out-of-service";

/// The sidecar container.
pub const SIDECAR: &str = "lastcall";
/// The volume that the sidecar shares with the user's container.
pub const VOLUME: &str = "lastcall";
/// The volume with the sidecar's token, which no other container mounts.
pub const TOKEN_VOLUME: &str = "lastcall-token";
/// Where the sidecar mounts that volume, which is where Kubernetes' clients look for a token. The
/// API server mounts the pod's own token in every container that has nothing here, also after us.
pub const TOKEN_MOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The condition that says whether the terminal can be used.
pub const SERVING: &str = "lastcall.dev/Serving";
/// The condition that says whether work is running.
pub const BUSY: &str = "lastcall.dev/Busy";
/// The condition of a pod that says whether its agent reaches the controller.
pub const LINKED: &str = "lastcall.dev/Linked";
/// The condition of a pod whose running work is not being kept from its idle culler.
pub const KEPT_ALIVE: &str = "lastcall.dev/KeptAlive";

/// The agent's name as a field manager and as the source of Events.
pub const AGENT: &str = "lastcall-agent";
/// The controller's name as a field manager and as the source of Events.
pub const CONTROLLER: &str = "lastcall-controller";
/// A ManagedTerminal's own account is this and the terminal's name. The chart's policy confines
/// every account with this prefix.
pub const AGENT_ACCOUNT_PREFIX: &str = "lastcall-agent-";
