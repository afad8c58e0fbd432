//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;

const OWN_CA: &str = "Own CA (used without --tls-cert; needs a cluster)";
/// Some 20,000 years, which a clock can still add.
const LONGEST_SECONDS: u64 = 631_107_417_600;

/// Injects Lastcall into terminal pods. Serves POST /mutate, /healthz, /readyz and /metrics.
#[derive(Parser)]
#[command(version)]
pub struct Flags {
    /// The configuration file, read once at start
    #[arg(long, value_name = "FILE")]
    pub config: PathBuf,

    /// A folder with this replica's own copy, for when that file is of another revision
    #[arg(long, value_name = "FOLDER")]
    pub config_snapshot: Option<PathBuf>,

    /// A file with the controller's address, to put on pods; reloaded when it changes
    #[arg(long, value_name = "FILE")]
    pub link_address: Option<PathBuf>,

    /// Where to serve over TLS; [::] takes IPv4 too
    #[arg(long, value_name = "ADDR", default_value = "[::]:10250", value_parser = address)]
    pub listen: SocketAddr,

    /// Also serve health and metrics here, in plain HTTP
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub monitor_listen: Option<SocketAddr>,

    /// How long to keep answering after SIGTERM: longer than endpoints take to drop this pod
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = duration)]
    pub shutdown_delay: Duration,

    /// A PEM certificate chain to serve, reloaded when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// Its PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// The Secret, in this pod's namespace, that holds the CA
    #[arg(long, value_name = "NAME", default_value = "lastcall-webhook-ca", help_heading = OWN_CA)]
    pub ca_secret: String,

    /// The Service, in this pod's namespace, that the API server calls
    #[arg(long, value_name = "NAME", default_value = "lastcall-webhook", help_heading = OWN_CA)]
    pub service: String,

    /// The MutatingWebhookConfiguration whose caBundle to keep
    #[arg(long, value_name = "NAME", default_value = "lastcall", help_heading = OWN_CA)]
    pub webhook_configuration: String,

    /// How long a CA lives; it is replaced after two thirds of that
    #[arg(long, value_name = "TIME", default_value = "365d", value_parser = duration, help_heading = OWN_CA)]
    pub ca_lifetime: Duration,

    /// How long a serving certificate lives; it is replaced after two thirds of that
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = duration, help_heading = OWN_CA)]
    pub leaf_lifetime: Duration,
}

/// `:8443` means every address, as it does to Kubernetes' own programs.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let host = match text.rsplit_once(':') {
        Some(("", port)) => format!("[::]:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        _ => text.to_owned(),
    };
    host.parse().or(Err(
        "expected an address such as 127.0.0.1:8443 or [::]:8443",
    ))
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    lastcall_api::duration::parse(text)
        .filter(|duration| duration.as_secs() <= LONGEST_SECONDS)
        .ok_or("expected a duration such as 90, 90s, 1h30m or 365d")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_leave_out_its_host() {
        assert_eq!(address(":1"), address("[::]:1"));
        assert_eq!(address("localhost:1"), Ok(([127, 0, 0, 1], 1).into()));
        assert!(address("8443").is_err());
    }
}
