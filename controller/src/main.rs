//! `lastcall-controller`: the backstop for every terminal's status, and ManagedTerminal.

mod flags;
mod link_setup;

use std::sync::Arc;

use anyhow::Context;
use clap::Parser;
use futures::FutureExt;
use lastcall_controller::{Backstop, BackstopSettings, Cluster, Election, Managed, lead, stand_by};
use lastcall_daemon::{listen, logging, monitor, shutdown};
use lastcall_inject::config::{Config, own_revision};
use lastcall_status::counting_client;
use prometheus_client::registry::Registry;

use crate::flags::Flags;
use crate::link_setup::{LinkSetup, Started};

// The work is all waiting for the API server, and each further thread would cost a heap of its own.
#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    logging::init();
    let flags = Flags::parse();
    // Shared, since it is awaited again if the Lease is lost while a stop is under way.
    let stop = shutdown::requested().shared();
    let file = own_revision(&flags.config, flags.config_snapshot.as_deref());
    let config = Arc::new(Config::load(&file)?);
    let mut registry = Registry::default();
    let client = (kube::Config::infer().await)
        .map_err(kube::Error::InferConfig)
        .and_then(|cluster| counting_client(cluster, &mut registry))
        .context("cannot find a cluster to connect to")?;
    let namespace = flags
        .namespace
        .as_deref()
        .unwrap_or(client.default_namespace());

    let backstop = BackstopSettings {
        config: Arc::clone(&config),
        hold_cap: flags.autoscaler_hold_cap,
        eviction_hold: flags.link.eviction_hold,
        excluded_namespaces: flags.excluded_namespaces.clone(),
    };
    let backstop = Backstop::new(backstop, &mut registry);
    let managed = Managed::new(
        Arc::clone(&config),
        flags.terminal_settings(),
        &mut registry,
    );
    let cluster = Cluster::new(client.clone(), &flags.identity);
    let election = Election::new(client.clone(), namespace, &flags.identity, &mut registry);
    let link = LinkSetup {
        flags: &flags.link,
        client: &client,
        namespace,
        cluster: &cluster,
        election: &election,
    };
    let started = link.start(&mut registry)?;

    let listener =
        listen::on(flags.listen).with_context(|| format!("cannot listen on {}", flags.listen))?;
    let (could_lead, could_serve) = (election.has_seen_the_lease(), started.readiness());
    let ready = move || could_lead() && could_serve();
    tokio::spawn(monitor::serve(listener, Arc::new(registry), ready));

    let Started { link, gate, .. } = started;
    loop {
        tokio::select! {
            () = election.win() => tracing::info!("leading as {}", flags.identity),
            () = stand_by(&cluster, &config, link.as_deref()) => {}
            () = stop.clone() => break,
        }
        let stopped = async {
            stop.clone().await;
            managed.pause().await
        };
        tokio::select! {
            () = election.keep() => tracing::warn!("lost the lease; standing by"),
            () = lead(&cluster, &backstop, Some(&managed), link.as_deref()) => {}
            _ = stopped => break,
        }
    }
    // One that stands by may hold the Lease too, if the stop came before the answer to its claim.
    election.resign().await;
    if let Some(gate) = gate {
        tokio::select! {
            _ = gate => {}
            // The next leader's gate reaches the agents that are linked here only if we follow it.
            () = election.observe() => {}
            () = stand_by(&cluster, &config, link.as_deref()) => {}
        }
    }
    Ok(())
}
