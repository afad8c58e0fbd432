//! The configuration, with the one part that changes while we run: the controller's address.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use lastcall_inject::{Config, LinkAddress};
use parking_lot::RwLock;
use tracing::{info, warn};

/// The file is read, not watched: the kubelet updates it by swapping a symlink above it.
const POLL: Duration = Duration::from_secs(1);

/// What reviews are answered by. Its clones share it.
#[derive(Clone)]
pub struct LiveConfig(pub(crate) Arc<RwLock<Config>>);

impl From<Config> for LiveConfig {
    fn from(config: Config) -> Self {
        Self(Arc::new(config.into()))
    }
}

impl LiveConfig {
    /// Takes the address from `file` at once, and again whenever that changes while the result
    /// runs. With no address, pods are injected all the same, and wait for the controller's.
    pub fn follow_address(&self, file: &Path) -> impl Future<Output = Infallible> + use<> {
        let (config, file, mut last) = (Arc::clone(&self.0), file.to_owned(), None);
        let mut look = move || {
            let now = read_address(&file);
            if last.as_ref() == Some(&now) {
                return;
            }
            let file = file.display();
            match &now {
                Ok(Some(_)) => info!("new pods get the controller's address from {file}"),
                Ok(None) => info!("there is no address of the controller in {file} yet"),
                Err(cause) => warn!("cannot use the controller's address in {file}: {cause}"),
            }
            config.write().link_address = now.clone().unwrap_or_default();
            last = Some(now);
        };
        look();
        async move {
            loop {
                tokio::time::sleep(POLL).await;
                look();
            }
        }
    }
}

fn read_address(file: &Path) -> Result<Option<LinkAddress>, String> {
    match fs::read_to_string(file) {
        Ok(text) => (LinkAddress::parse(&text).map(Some)).map_err(|error| error.to_string()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.to_string()),
    }
}
