//! The configuration file, and the two variables that set the default profile's placement.

mod header;
mod keep_alive;
mod placement;
mod profile;
mod resources;
mod snapshot;
mod values;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use lastcall_api::platform::{OwnerKind, Platform};
use lastcall_protocol::text;
use serde::Deserialize;
use serde::de::{self, Deserializer};

pub use self::keep_alive::Refresh;
pub(crate) use self::placement::{Selector, Toleration};
pub use self::profile::Policy;
use self::profile::WrittenProfile;
pub(crate) use self::profile::{ExistingHook, Profile};
use self::resources::Resources;
pub use self::snapshot::own_revision;
use self::values::{Checked, Image, ObjectName, PullPolicy, Rule};
use crate::link::LinkAddress;
use crate::yaml::{self, quoted};

/// The profile of a pod that names none.
pub const DEFAULT_PROFILE: &str = "default";
/// Sets the default profile's node selector: a JSON object, or `k=v,k2=v2`.
pub const NODE_SELECTOR_VARIABLE: &str = "TERMINALS_KUBERNETES_NODE_SELECTOR";
/// Sets the default profile's tolerations: a JSON array.
pub const TOLERATIONS_VARIABLE: &str = "TERMINALS_KUBERNETES_TOLERATIONS";

/// Twice what a ConfigMap holds, for UTF-16.
const MAX_BYTES: usize = 2 << 20;

/// A configuration that has passed every check, so that nothing later can fail on it.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The sidecar's image.
    pub agent: Agent,
    /// The kinds of resource that may carry our conditions.
    pub owners: Vec<OwnerKind>,
    /// The platforms whose pods are terminals with no label of ours.
    pub platforms: Vec<Platform>,
    /// What pods are told of the controller. No configuration file has it: the webhook learns it.
    pub link_address: Option<LinkAddress>,
    pub(crate) profiles: BTreeMap<String, Profile>,
}

/// Where the sidecar's image comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Agent {
    /// The image.
    pub image: String,
    /// Its pull policy; Kubernetes' default if absent.
    pub image_pull_policy: Option<String>,
    /// Secrets to pull it with, which must exist in each terminal's namespace.
    pub image_pull_secrets: Vec<String>,
}

/// Why a configuration cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// The file cannot be read.
    #[error("cannot read the configuration {}: {cause}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The text is wrong.
    #[error("{file}: {fault}{}", text.as_ref().map(|text| format!("\n    {text}")).unwrap_or_default())]
    Invalid {
        /// The file's name.
        file: String,
        /// The line and the cause.
        fault: yaml::Error,
        /// That line's text. Whoever wrote chart values has never seen the file that they became.
        text: Option<String>,
    },
    /// A variable is wrong.
    #[error("{name}: {cause}")]
    Variable {
        /// The variable.
        name: &'static str,
        /// What was expected.
        cause: String,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    agent: WrittenAgent,
    profiles: Option<BTreeMap<String, Option<WrittenProfile>>>,
    owners: Option<Vec<OwnerKind>>,
    platforms: Option<Vec<Platform>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct WrittenAgent {
    image: Checked<Image>,
    image_pull_policy: Option<Checked<PullPolicy>>,
    image_pull_secrets: Option<Vec<PullSecret>>,
    resources: Option<Resources>,
}

/// A Secret's name, bare or as the `{name: …}` that a pod has.
struct PullSecret(String);

impl<'de> Deserialize<'de> for PullSecret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Reference {
            name: Checked<ObjectName>,
        }
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = String;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(ObjectName::EXPECTED)
            }
            fn visit_str<E: de::Error>(self, name: &str) -> Result<String, E> {
                ObjectName::check(name).map_err(E::custom)
            }
            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<String, A::Error> {
                Ok(
                    Reference::deserialize(de::value::MapAccessDeserializer::new(map))?
                        .name
                        .0,
                )
            }
        }
        deserializer.deserialize_any(Visitor).map(Self)
    }
}

impl Config {
    /// Reads the file at `path`, then this process's two placement variables.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let mut bytes = Vec::new();
        fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|cause| ConfigError::Read {
                path: path.into(),
                cause,
            })?;
        Self::parse_file(&path.display().to_string(), &bytes)?.with_variables(std::env::var_os)
    }

    /// Reads a configuration, with no regard for the environment.
    pub fn parse(bytes: &[u8]) -> Result<Self, ConfigError> {
        Self::parse_file("configuration", bytes)
    }

    /// Lets the two variables replace the default profile's placement. An empty one is not set.
    pub fn with_variables(
        mut self,
        variable: impl Fn(&'static str) -> Option<OsString>,
    ) -> Result<Self, ConfigError> {
        let text = |name| {
            Some(variable(name)?.to_string_lossy().into_owned())
                .filter(|text| !text.trim().is_empty())
        };
        let blame = |name| move |cause| ConfigError::Variable { name, cause };
        if let Some(default) = self.profiles.get_mut(DEFAULT_PROFILE) {
            if let Some(text) = text(NODE_SELECTOR_VARIABLE) {
                default.selector =
                    Selector::from_text(&text).map_err(blame(NODE_SELECTOR_VARIABLE))?;
            }
            if let Some(text) = text(TOLERATIONS_VARIABLE) {
                default.tolerations =
                    placement::tolerations_from_text(&text).map_err(blame(TOLERATIONS_VARIABLE))?;
            }
        }
        Ok(self)
    }

    /// Each profile's name, and the most seconds for which its pod keeps a drain waiting: its hold,
    /// which is `hold` unless it has its own, and then its hook's deadline.
    pub fn longest_waits(&self, hold: u32) -> impl Iterator<Item = (&str, u32)> {
        self.profiles.iter().map(move |(name, profile)| {
            let hold = profile.policy.hold.unwrap_or(hold);
            (name.as_str(), hold.saturating_add(profile.plan.deadline))
        })
    }

    /// The profiles' names, in order. `default` is always among them.
    pub fn profile_names(&self) -> impl Iterator<Item = &str> {
        self.profiles.keys().map(String::as_str)
    }

    fn parse_file(file: &str, bytes: &[u8]) -> Result<Self, ConfigError> {
        let invalid = |fault, text| ConfigError::Invalid {
            file: file.into(),
            fault,
            text,
        };
        if bytes.len() > MAX_BYTES {
            return Err(invalid(
                yaml::Error::of_file("the file is over the limit of 2 MiB"),
                None,
            ));
        }
        let source = yaml::decode(bytes).map_err(|fault| invalid(fault, None))?;
        Self::from_text(&source).map_err(|fault| {
            let line = (1..)
                .zip(source.lines())
                .find(|(number, _)| Some(*number) == fault.line);
            invalid(fault, line.map(|(_, line)| text::line(line, 160)))
        })
    }

    fn from_text(source: &str) -> Result<Self, yaml::Error> {
        let [written] =
            <[Written; 1]>::try_from(yaml::documents(source)?).map_err(|documents| {
                yaml::Error::of_file(match documents.len() {
                    0 => "the file is empty; it needs at least agent.image".into(),
                    count => format!("expected one YAML document, found {count}"),
                })
            })?;

        let resources = written.agent.resources.unwrap_or_default();
        let mut written_profiles = written.profiles.unwrap_or_default();
        written_profiles.entry(DEFAULT_PROFILE.into()).or_default();
        let mut profiles = BTreeMap::new();
        for (name, profile) in written_profiles {
            let profile =
                Profile::new(profile.unwrap_or_default(), &resources).map_err(|cause| {
                    yaml::Error::of_file(format!("profile {}: {cause}", quoted(&name)))
                })?;
            profiles.insert(name, profile);
        }

        let mut image_pull_secrets = Vec::new();
        for PullSecret(name) in written.agent.image_pull_secrets.into_iter().flatten() {
            if !image_pull_secrets.contains(&name) {
                image_pull_secrets.push(name);
            }
        }
        let config = Self {
            agent: Agent {
                image: written.agent.image.0,
                image_pull_policy: written.agent.image_pull_policy.and_then(|policy| policy.0),
                image_pull_secrets,
            },
            owners: written.owners.unwrap_or_default(),
            platforms: written.platforms.unwrap_or_default(),
            link_address: None,
            profiles,
        };
        for platform in &config.platforms {
            if let Some(name) = platform
                .profile
                .as_ref()
                .filter(|name| !config.profiles.contains_key(*name))
            {
                let known = config.profile_names().collect::<Vec<_>>().join(", ");
                return Err(yaml::Error::of_file(format!(
                    "platform {} names the unknown profile {} (known: {known})",
                    quoted(&platform.name),
                    quoted(name)
                )));
            }
        }
        Ok(config)
    }
}
