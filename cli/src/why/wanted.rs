//! The `NAME` or `KIND/NAME` that a user asks about.

use super::history::{self, Name};
use crate::terminals::{Cache, Terminal};

const SHORT_NAMES: [(&str, &str); 6] = [
    ("po", "pod"),
    ("deploy", "deployment"),
    ("rs", "replicaset"),
    ("sts", "statefulset"),
    ("ds", "daemonset"),
    ("mterm", "managedterminal"),
];

const MAX_HINTS: usize = 3;

pub struct Wanted<'a> {
    /// In lower case and with no group; empty for any.
    kind: String,
    pub name: &'a str,
}

impl<'a> Wanted<'a> {
    pub fn new(text: &'a str) -> Self {
        let (kind, name) = text.split_once('/').unwrap_or(("", text));
        let kind = kind.split('.').next().unwrap_or_default().to_lowercase();
        let long = SHORT_NAMES.iter().find(|(short, _)| *short == kind);
        Self {
            kind: long.map_or(kind, |&(_, long)| long.into()),
            name,
        }
    }

    pub fn is(&self, (kind, name): Name) -> bool {
        let ending = self.kind.strip_prefix(&kind.to_lowercase());
        name == self.name && (self.kind.is_empty() || matches!(ending, Some("" | "s" | "es")))
    }

    /// Whether it is `terminal`, its pod, or any of that pod's owners.
    pub fn is_terminal(&self, cache: &Cache, terminal: &Terminal) -> bool {
        let owners = terminal.pod.iter().flat_map(|pod| cache.owners(pod));
        let owners = owners.map(|owner| (&*owner.kind, &*owner.name));
        owners.chain(history::roots(terminal)).any(|it| self.is(it))
    }

    /// What to try when none of `names` is it. Platforms build a pod's name around its user's.
    pub fn hint<'n>(&self, names: impl Iterator<Item = &'n str>) -> String {
        let words = format!("-{}-", self.name);
        let alike = names.filter(|name| format!("-{name}-").contains(&words));
        match alike.take(MAX_HINTS).collect::<Vec<_>>().as_slice() {
            [] => "`kubectl lastcall status -A` lists them all".into(),
            alike => format!("did you mean {}?", alike.join(" or ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_name_leads_to_the_terminals_that_are_named_after_them() {
        let names = ["jupyter-ada", "jupyter-adam", "ada-0", "coder-bob-dev"];
        for (text, expected) in [
            ("ada", "did you mean jupyter-ada or ada-0?"),
            ("pod/bob", "did you mean coder-bob-dev?"),
            ("ad", "`kubectl lastcall status -A` lists them all"),
        ] {
            assert_eq!(Wanted::new(text).hint(names.into_iter()), expected);
        }
    }

    #[test]
    fn an_object_answers_to_its_names_as_kubectl_spells_them() {
        for (kind, texts, expected) in [
            ("Pod", "ada po/ada pods/ada", true),
            ("Deployment", "deploy/ada deployments.apps/ada", true),
            ("Sandbox", "sandboxes/ada", true),
            ("ManagedTerminal", "mterm/ada ManagedTerminal/ada", true),
            ("ManagedTerminal", "managedterminal.lastcall.dev/ada", true),
            ("ManagedTerminal", "pod/ada terminal/ada bob", false),
        ] {
            for text in texts.split(' ') {
                assert_eq!(Wanted::new(text).is((kind, "ada")), expected, "{text}");
            }
        }
    }
}
