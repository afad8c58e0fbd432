//! The controller's end of the [link](lastcall_api::link).
//!
//! ```text
//! agent ══ any replica: listen ─> identify ─> session ─> agents <─ replicas ══ the other replicas
//!                                                          └─> hearing ─> the leader's reconcilers
//! ```
//!
//! All of it lasts as long as the process, so no link is disturbed by a change of leader.

mod address;
mod address_map;
mod identify;
mod incidents;
mod listen;
mod replicas;
mod session;
mod shared;
mod stops;
mod unreported;
mod work_metrics;

use std::sync::Arc;

use rustls::ServerConfig;
use tokio::net::TcpListener;
use tokio::sync::watch;

pub use self::shared::{Link, Settings};

impl Link {
    /// Takes links for ever. `leader` names the replica that leads, while that is another.
    pub async fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        tls: ServerConfig,
        leader: watch::Receiver<Option<String>>,
    ) {
        let port = listener.local_addr().map_or(0, |address| address.port());
        futures::join!(
            listen::run(&self, listener, tls),
            address::watch(&self),
            replicas::follow(&self, leader, port),
        );
    }
}
