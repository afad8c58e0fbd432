//! The client for the API server. It is kube's own, less what an agent must not have:
//!
//! - Nagle's algorithm. A terminal is quiet for hours, so its last report needs a new connection.
//!   The first request on a resumed TLS session would wait 40 ms for a delayed acknowledgement.
//! - A proxy. Other webhooks set its variables on every container, for the way out of the cluster.
//! - Retries. We make our own, always with the newest verdict.

use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::{Builder, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

/// A client for the cluster and the token in `config`.
pub fn new(config: &Config) -> kube::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut tls = TimeoutConnector::new(config.rustls_https_connector_with_connector(tcp)?);
    tls.set_connect_timeout(config.connect_timeout);
    let http = Builder::new(TokioExecutor::new())
        // Closes an idle connection, or every agent would hold two on the API server.
        .pool_timer(TokioTimer::new())
        .build(tls);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, &config.default_namespace))
}
