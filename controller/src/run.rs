//! One term in one role. The leader watches each kind once, and its changes go to both
//! reconcilers. A replica that stands by watches only what its links and its gate need.

use std::sync::Arc;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use lastcall_inject::Config;

use crate::backstop::Backstop;
use crate::cache::pod::PodSummary;
use crate::cache::{Cache, PodEvent};
use crate::cluster::Cluster;
use crate::link::Link;
use crate::managed::Managed;

/// Watches and reconciles until it is dropped. Each call starts afresh from the cluster's state.
pub async fn run(cluster: &Cluster, backstop: &Backstop, managed: Option<&Managed>) {
    lead(cluster, backstop, managed, None).await;
}

/// As [`run`], and with a `link` also acts on what agents say.
pub async fn lead(
    cluster: &Cluster,
    backstop: &Backstop,
    managed: Option<&Managed>,
    link: Option<&Link>,
) {
    let catalog = backstop.catalog();
    let config = &catalog.settings.config;
    let agents = link.map(|link| Arc::clone(&link.agents));
    let cache = Cache::with_agents(config, agents.unwrap_or_default());
    let backstop = backstop.reconciler(cluster, &cache, &catalog);
    let managed = managed.map(|managed| managed.reconciler(cluster, &cache));
    let client = &cluster.client;

    let pods = cache.watch_pods(client, |event| {
        if link.is_some() {
            cache.agents.pod_changed(config, event);
        }
        backstop.pod_changed(event);
        if let Some(managed) = &managed {
            managed.pod_changed(event);
        }
    });
    let look_again = |pod: &PodSummary| {
        backstop.enqueue_owner_of(pod);
        if let Some(managed) = &managed {
            managed.enqueue_owner_of(pod);
        }
    };
    let nodes = cache.watch_nodes(client, look_again);
    let agents = async {
        cache.agents.follow_cache(cache.pods_listed()).await;
        cache.agents.announce(look_again).await;
    };
    let terminals = cache.watch_terminals(client, |change| {
        backstop.terminal_changed(change);
        if let Some(managed) = &managed {
            managed.terminal_changed(change);
        }
    });
    let tasks = [
        pods.boxed(),
        nodes.boxed(),
        terminals.boxed(),
        backstop.run().boxed(),
    ];
    // Unlike `join!`, this polls only the task that has something to do.
    let tasks: FuturesUnordered<_> = tasks
        .into_iter()
        .chain(link.map(|_| agents.boxed()))
        .chain(link.map(|it| it.keep_address_map().boxed()))
        .chain(managed.as_ref().map(|it| it.run().boxed()))
        .collect();
    tasks.collect::<()>().await;
}

/// Keeps the pods of `link`'s agents up to date until it is dropped, and writes nothing.
pub async fn stand_by(cluster: &Cluster, config: &Config, link: Option<&Link>) {
    if let Some(link) = link {
        let cache = Cache::with_agents(config, Arc::clone(&link.agents));
        let changed = |event: &PodEvent| cache.agents.pod_changed(config, event);
        futures::join!(
            cache.watch_pods(&cluster.client, changed),
            cache.watch_nodes(&cluster.client, |_| {}),
            cache.agents.follow_cache(cache.pods_listed()),
        );
    }
    std::future::pending::<()>().await;
}
