//! Which terminal has which name, since an eviction gives only that.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::cache::inbox::Uid;
use crate::cache::pod::PodSummary;
use crate::cache::table::{Key, key};
use crate::clock::after;

/// For how long after a pod's end a drain may still ask for it by name.
const REMEMBERED: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Names {
    present: HashMap<Key, Uid>,
    /// The node of each pod that has gone lately under a drain, and when it went.
    departed: HashMap<Key, (String, Timestamp)>,
    /// When `departed` was last cleared of the old. A drain of many pods must not do so for each.
    swept: Timestamp,
}

impl Names {
    pub fn insert(&mut self, pod: &PodSummary, uid: Uid) {
        self.present.insert(key(&pod.namespace, &pod.name), uid);
    }

    /// A drain that was refused asks again by name, and not every refusal leaves a hold on the
    /// pod. So any pod counts that goes from a node which is `marked` for a drain.
    pub fn remove(&mut self, pod: &PodSummary, marked: bool, now: Timestamp) {
        let name = key(&pod.namespace, &pod.name);
        if self.present.get(&name).is_some_and(|uid| **uid == pod.uid) {
            self.present.remove(&name);
        }
        if let Some(node) = &pod.node
            && (marked || pod.hold.as_ref().is_some_and(|hold| hold.is_running()))
        {
            if !is_recent(self.swept, now) {
                self.departed.retain(|_, (_, went)| is_recent(*went, now));
                self.swept = now;
            }
            self.departed.insert(name, (node.clone(), now));
        }
    }

    pub fn retain(&mut self, exists: impl Fn(&Uid) -> bool) {
        self.present.retain(|_, uid| exists(uid));
    }

    /// The pod that has this name, and the node of a drained one that had it until just now.
    pub fn get(
        &self,
        namespace: &str,
        name: &str,
        now: Timestamp,
    ) -> (Option<Uid>, Option<String>) {
        let name = key(namespace, name);
        let departed = self.departed.get(&name);
        let departed = departed.filter(|(_, went)| is_recent(*went, now));
        (
            self.present.get(&name).cloned(),
            departed.map(|(node, _)| node.clone()),
        )
    }
}

fn is_recent(then: Timestamp, now: Timestamp) -> bool {
    now < after(then, REMEMBERED)
}
