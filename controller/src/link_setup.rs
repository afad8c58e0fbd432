//! Starts the link and the gate as the flags ask: their certificate and their listeners.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
use jiff::Timestamp;
use kube::Client;
use lastcall_api::names;
use lastcall_certs::{Lifetimes, Managed, Mounted, Serving, Settings};
use lastcall_controller::{Cluster, Election, Gate, Link, LinkSettings, Signs};
use lastcall_daemon::{listen, server, shutdown};
use prometheus_client::registry::Registry;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::task::JoinHandle;

use crate::flags::LinkFlags;

/// The webhook's parts, as the chart names them.
const WEBHOOK_SERVICE: &str = "lastcall-webhook";
const CA_SECRET: &str = "lastcall-webhook-ca";
const WEBHOOK_CONFIGURATION: &str = "lastcall";
const LEAF_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// For the API server to learn that we are leaving. An eviction that found us gone would go through.
/// It ends between two attempts of the drain that evicted us, which come every 5 s or 10 s.
const SHUTDOWN_DELAY: Duration = Duration::from_secs(8);

/// What has been started.
#[derive(Default)]
pub struct Started {
    pub link: Option<Arc<Link>>,
    /// Ends a little after the request to stop, with its last answer.
    pub gate: Option<JoinHandle<()>>,
    serving: Arc<Serving>,
}

impl Started {
    /// Whether the Service may lead here. An eviction whose handshake failed would go through.
    pub fn readiness(&self) -> impl Fn() -> bool + Clone + use<> {
        let (link, serving) = (self.link.clone(), Arc::clone(&self.serving));
        move || (link.as_ref()).is_none_or(|it| it.is_ready() && serving.is_ready(Timestamp::now()))
    }
}

pub struct LinkSetup<'a> {
    pub flags: &'a LinkFlags,
    pub client: &'a Client,
    pub namespace: &'a str,
    pub cluster: &'a Cluster,
    pub election: &'a Election,
}

impl LinkSetup<'_> {
    pub fn start(&self, registry: &mut Registry) -> anyhow::Result<Started> {
        let Some(address) = self.flags.link_listen else {
            return Ok(Started::default());
        };
        allow_all_sockets();
        let listener =
            listen::on(address).with_context(|| format!("cannot listen on {address}"))?;
        let serving = Arc::<Serving>::default();
        let service = self.keep_certificate(Arc::clone(&serving))?;
        let settings = LinkSettings {
            namespace: self.namespace.into(),
            webhook_configuration: WEBHOOK_CONFIGURATION.into(),
            server_name: format!("{service}.{}.svc", self.namespace),
            token: self.flags.link_token.clone(),
            signs: Signs {
                drain_taints: self.flags.drain_taint.clone(),
                vanishing: self.flags.vanishing.clone(),
            },
        };
        let link = Link::new(self.cluster.clone(), settings, registry);
        let tls = Arc::clone(&serving).server_config()?;
        let leader = self.election.other_leader();
        tokio::spawn(Arc::clone(&link).serve(listener, tls.clone(), leader));

        let mut gate = None;
        if let Some(hold) = self.flags.eviction_hold {
            let address = self.flags.gate_listen;
            let listener =
                listen::on(address).with_context(|| format!("cannot listen on {address}"))?;
            let routes = Gate::new(&link, hold, registry).routes();
            let stop = shutdown::requested().map(|()| SHUTDOWN_DELAY);
            gate = Some(tokio::spawn(server::serve(
                listener,
                Some(tls),
                routes,
                |_| {},
                stop,
            )));
        }
        Ok(Started {
            link: Some(link),
            gate,
            serving,
        })
    }

    /// Returns the Service that the certificate names. A mounted one is the webhook's own, so that
    /// whoever issues it need not add a name.
    fn keep_certificate(&self, serving: Arc<Serving>) -> anyhow::Result<&'static str> {
        if let (Some(certificate), Some(key)) = (&self.flags.tls_cert, &self.flags.tls_key) {
            tokio::spawn(Mounted::load(certificate.clone(), key.clone(), serving)?.keep());
            return Ok(WEBHOOK_SERVICE);
        }
        let settings = Settings {
            namespace: self.namespace.into(),
            secret: CA_SECRET.into(),
            service: names::CONTROLLER.into(),
            configuration: WEBHOOK_CONFIGURATION.into(),
            // The first is for whoever makes a CA, which we never do.
            lifetimes: Lifetimes::new(LEAF_LIFETIME * 365, LEAF_LIFETIME)?,
        };
        let keeper = Managed::new(self.client.clone(), settings, serving);
        tokio::spawn(keeper.read_only().keep());
        Ok(names::CONTROLLER)
    }
}

/// Each agent takes a socket, and containerd 2 starts a container with a soft limit of 1,024.
fn allow_all_sockets() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}
