//! The reasons of our conditions, which the controller writes and the plugin explains.
//!
//! Each is spelt as its variant is. The plugin's `why` matches on all of them, so a new one does
//! not compile until it has advice.

use crate::names;

/// An enum of reasons, with its spelling both ways. `..V(T)` takes in another such enum.
macro_rules! reasons {
    ($(#[$doc:meta])* pub enum $name:ident {
        $($(#[$each:meta])* $variant:ident,)*
        $(..$(#[$rest_doc:meta])* $rest:ident($inner:ty))?
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $($(#[$each])* $variant,)*
            $($(#[$rest_doc])* $rest($inner),)?
        }

        impl $name {
            /// As the condition spells it.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($variant),)*
                    $(Self::$rest(reason) => reason.as_str(),)?
                }
            }

            /// The reason that is spelt so. One from a newer release is `None`.
            pub fn parse(text: &str) -> Option<Self> {
                match text {
                    $(stringify!($variant) => Some(Self::$variant),)*
                    _ => None$(.or(<$inner>::parse(text).map(Self::$rest)))?,
                }
            }
        }
    };
}

reasons! {
    /// The reasons of `lastcall.dev/Serving`.
    pub enum Reason {
        /// The terminal can be used. The only reason with status `True`.
        Ready,
        /// The pod has not been ready yet.
        Starting,
        /// The pod has started, and is not ready now.
        NotReady,
        /// A container keeps exiting.
        CrashLooping,
        /// The pod is being deleted.
        Terminating,
        /// No node has room, or none matches.
        Unschedulable,
        /// An image cannot be pulled.
        ImagePullFailed,
        /// The pod's node does not answer.
        NodeLost,
        /// The user's container exited with code 0, for good.
        Completed,
        /// The pod no longer exists, or has failed for good.
        PodGone,
    }
}

reasons! {
    /// The reasons of `lastcall.dev/Busy`.
    pub enum BusyReason {
        /// Work is running.
        Working,
        /// The pod is stopping, and the hook waits for work.
        Waiting,
        /// No work is running, but someone is typing.
        InUse,
        /// No work is running.
        Idle,
        /// The watcher has not reported, or has died.
        NoWatcher,
        /// The pod has gone, and its work with it.
        PodGone,
        /// The pod's node does not answer.
        NodeLost,
        /// Nothing has been heard from the pod's agent for most of a minute.
        AgentSilent,
    }
}

reasons! {
    /// The reasons of a pod's `lastcall.dev/Linked`. A pod whose link never failed has none.
    pub enum LinkReason {
        /// The agent reaches the controller again.
        Connected,
        /// The agent does not reach the controller.
        ControllerUnreachable,
        /// The same, on a node that has stopped answering.
        NodeLost,
    }
}

reasons! {
    /// The reasons of a pod's `lastcall.dev/KeptAlive`, which is `False` or absent.
    pub enum KeepAliveReason {
        /// The culler cannot be told of the work.
        KeepAliveFailed,
        /// The work has outlasted the cap.
        KeepAliveCapped,
    }
}

reasons! {
    /// The reasons of a pod's `lastcall.dev/EvictionHeld`.
    pub enum HoldReason {
        /// An eviction is held, on a node that is cordoned or tainted for a drain.
        Draining,
        /// An eviction is held, on a node that shows no sign of a drain.
        Requested,
        /// A lone attempt, after an earlier one came to nothing. No clock runs, and nobody is warned.
        Deferred,
        /// The attempts have ended.
        CalledOff,
        /// An administrator has ended the hold.
        Released,
        /// The node is about to go.
        NodeVanishing,
    }
}

reasons! {
    /// The reasons of a ManagedTerminal's `Ready`.
    pub enum ReadyReason {
        /// It has too few approvals.
        AwaitingApproval,
        /// It has too few approvals, and the placeholder that would hold its room cannot be made.
        CapacityNotHeld,
        /// Its pod is being deleted to make way for another.
        Replacing,
        /// Its last pods failed or went in quick succession, so the next one is delayed.
        BackingOff,
        /// Its node is silent and its pod may still write to a volume, so an administrator must
        /// delete the node or taint it out of service.
        AwaitingFence,
        /// Its pod is unready only because Lastcall's own sidecar is down. The pod is kept.
        AgentDown,
        /// A quota or a policy refuses one of its objects. It is tried again.
        Refused,
        /// Something that is not its own has the name of one of its objects.
        NameTaken,
        /// The API server failed, or did not answer. It is tried again.
        ApiUnavailable,
        /// `spec.stopped` is set, and its pod has not gone yet.
        Stopping,
        /// `spec.stopped` is set.
        Stopped,
        /// It was unused for `idleTimeout`.
        Idle,
        /// Its lifetime, or its request for approval, has run out.
        Expired,
        /// It is being deleted.
        Deleted,
        /// Too many pods in a row have failed.
        PodsKeepFailing,
        /// Its template cannot make a valid pod, or it does not decode.
        Invalid,
        /// Its template is past the size limit. It is served again once that is smaller; a retry
        /// does not help.
        TooLarge,
        /// A Service of its name would hide the API server from the namespace's pods. It needs
        /// another name or no `port`; a retry does not help.
        NameReserved,
        /// Handling it killed the controller too often.
        Quarantined,
        ..
        /// It is as its pod is.
        Pod(Reason)
    }
}

reasons! {
    /// The reasons of the agent's Events on how the hook's wait ended.
    pub enum OutcomeReason {
        /// There was nothing to wait for.
        StoppedIdle,
        /// The work ran to its end.
        WorkFinished,
        /// The work was cut off.
        DeadlineReached,
        /// The terminal's own API did not answer.
        ApiUnreachable,
        /// The work was killed before its time was up.
        WorkKilled,
        /// Nobody saw how the work ended.
        OutcomeUnknown,
    }
}

/// Whether nobody need look into this reason of the condition `kind`: its Event is no warning.
pub fn is_routine(kind: &str, reason: &str) -> bool {
    use {BusyReason as Busy, ReadyReason as Ready};
    if kind == names::BUSY {
        return !matches!(
            Busy::parse(reason),
            Some(Busy::NoWatcher | Busy::NodeLost | Busy::AgentSilent) | None
        );
    }
    if kind == names::EVICTION_HELD {
        return HoldReason::parse(reason) != Some(HoldReason::NodeVanishing);
    }
    if kind == names::LINKED {
        return LinkReason::parse(reason) == Some(LinkReason::Connected);
    }
    matches!(
        Ready::parse(reason),
        Some(
            Ready::Pod(Reason::Ready | Reason::Starting | Reason::Terminating | Reason::Completed)
                | Ready::AwaitingApproval
                | Ready::Replacing
                | Ready::Stopping
                | Ready::Stopped
                | Ready::Idle
                | Ready::Expired
                | Ready::Deleted
        )
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_reads_back_as_it_is_spelt() {
        for (text, reason) in [
            ("NameTaken", ReadyReason::NameTaken),
            ("NodeLost", ReadyReason::Pod(Reason::NodeLost)),
        ] {
            assert_eq!(
                (reason.as_str(), ReadyReason::parse(text)),
                (text, Some(reason))
            );
        }
        assert_eq!(ReadyReason::parse("Dozing"), None);
    }
}
