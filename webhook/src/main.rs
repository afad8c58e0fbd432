//! `lastcall-webhook`: parses the flags and joins the parts.

mod flags;

use std::future::pending;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use clap::Parser;
use jiff::Timestamp;
use lastcall_certs::{Lifetimes, Managed, Mounted, Serving, Settings};
use lastcall_daemon::{listen, logging, monitor, shutdown};
use lastcall_inject::config::{Config, own_revision};
use lastcall_status::counting_client;
use lastcall_webhook::live_config::LiveConfig;
use lastcall_webhook::metrics::Metrics;
use lastcall_webhook::mutate;
use lastcall_webhook::server::serve;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::flags::Flags;

// One thread answers more reviews than an API server can send, at the least CPU for each.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let flags = Flags::parse();
    logging::init();
    match run(flags).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("lastcall-webhook: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(flags: Flags) -> anyhow::Result<()> {
    let stop = shutdown::requested();
    let config = Config::load(&own_revision(
        &flags.config,
        flags.config_snapshot.as_deref(),
    ))?;
    let config = LiveConfig::from(config);
    if let Some(file) = &flags.link_address {
        tokio::spawn(config.follow_address(file));
    }
    let serving = Arc::new(Serving::default());
    let (metrics, mut registry) = Metrics::new(Arc::clone(&serving));
    keep_certificates(&flags, Arc::clone(&serving), &mut registry)?;

    let tls = Arc::clone(&serving).server_config()?;
    let health = monitor::routes(registry.into(), move || serving.is_ready(Timestamp::now()));
    let routes = mutate::route(config, metrics.clone()).merge(health.clone());

    let listener = bind(flags.listen, "reviews")?;
    if let Some(address) = flags.monitor_listen {
        let plain = bind(address, "health and metrics")?;
        tokio::spawn(serve(plain, None, health, metrics.clone(), pending()));
    }
    let stop = async {
        stop.await;
        flags.shutdown_delay
    };
    serve(listener, Some(tls), routes, metrics, stop).await;
    Ok(())
}

fn keep_certificates(
    flags: &Flags,
    serving: Arc<Serving>,
    registry: &mut Registry,
) -> anyhow::Result<()> {
    if let (Some(certificate), Some(key)) = (&flags.tls_cert, &flags.tls_key) {
        tokio::spawn(Mounted::load(certificate.clone(), key.clone(), serving)?.keep());
        return Ok(());
    }
    let lifetimes = Lifetimes::new(flags.ca_lifetime, flags.leaf_lifetime)?;
    // Never a kubeconfig: run by hand, this would rewrite the caBundle of the current context.
    let cluster = kube::Config::incluster()
        .context("outside a pod, give --tls-cert and --tls-key; cannot find the cluster")?;
    let settings = Settings {
        namespace: cluster.default_namespace.clone(),
        secret: flags.ca_secret.clone(),
        service: flags.service.clone(),
        configuration: flags.webhook_configuration.clone(),
        lifetimes,
    };
    let client = counting_client(cluster, registry).context("cannot make an API client")?;
    tokio::spawn(Managed::new(client, settings, serving).keep());
    Ok(())
}

fn bind(address: SocketAddr, purpose: &str) -> anyhow::Result<TcpListener> {
    let listener = listen::on(address).with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!("listening for {purpose} on {}", listener.local_addr()?);
    Ok(listener)
}
