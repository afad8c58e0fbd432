//! Keeps our address in a ConfigMap, which the webhook mounts so that it needs no rights to learn it.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use lastcall_api::names::{CONTROLLER, LINK_CONFIG_MAP, LINK_CONFIG_MAP_KEY};
use lastcall_status::Target;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::warn;

use super::shared::Link;
use crate::cache::{Update, Watch, Watched};
use crate::cluster::was_written;

/// Between two writes: our watch may lag, or someone may be erasing the address.
const PAUSE: Duration = Duration::from_secs(5);

impl Link {
    /// For the leader. The chart makes the ConfigMap, empty; without it there is nothing to do.
    pub(crate) async fn keep_address_map(&self) {
        let client = &self.cluster.client;
        let map = Target::of::<ConfigMap>(&self.settings.namespace, LINK_CONFIG_MAP);
        let (seen, mut stored) = watch::channel(None);
        let follow = Watch::one(&map).run(client, |update| match update {
            Update::Applied(ConfigMap { data, .. }) => {
                let address = data.and_then(|mut data| data.remove(LINK_CONFIG_MAP_KEY));
                seen.send_replace(Some(address.unwrap_or_default()));
            }
            Update::Deleted(_) | Update::ListBegins => _ = seen.send_replace(None),
            Update::ListEnds => {}
        });
        let mut wanted = self.agents.addresses();
        let repair = async {
            loop {
                let address = wanted.borrow_and_update().clone();
                let both = address.zip(stored.borrow_and_update().clone());
                if let Some((address, _)) = both.filter(|(it, stored)| it.annotation != *stored) {
                    let patch = json!({"data": {LINK_CONFIG_MAP_KEY: address.annotation}});
                    if let Err(error) = was_written(map.merge(client, CONTROLLER, &patch).await) {
                        warn!("{error}");
                    }
                    sleep(PAUSE).await;
                    continue;
                }
                tokio::select! {
                    _ = wanted.changed() => {}
                    _ = stored.changed() => {}
                }
            }
        };
        futures::join!(follow, repair);
    }
}

impl Watched for ConfigMap {
    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}
