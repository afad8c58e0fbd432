//! Gives a pod the controller's address from its start.
//!
//! The controller can write it later, but that needs a leader, and the kubelet refreshes no file
//! of a pod that is stopping.

use lastcall_api::link::Address;
use lastcall_api::names::LINK_ANNOTATION;

use crate::patch::{Json, Patch};
use crate::pod::Annotations;

/// The API server refuses a pod whose annotations hold over 256 KiB. The rest is for later webhooks.
const MAX_ANNOTATION_BYTES: usize = 240 << 10;
const POINTER: &str = "/metadata/annotations/lastcall.dev~1link";

/// The annotation's value, ready for a patch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinkAddress {
    text: String,
    as_json: String,
}

impl LinkAddress {
    /// Checks that `text` is an [`Address`]. It is kept as it is, since the controller would
    /// write it again if it were spelt otherwise.
    pub fn parse(text: &str) -> Result<Self, serde_json::Error> {
        serde_json::from_str::<Address>(text)?;
        Ok(Self {
            text: text.into(),
            as_json: Json(text).to_string(),
        })
    }

    /// Sets it, also over the address that a copy has brought from another time or cluster.
    pub(crate) fn add(&self, annotations: &Annotations<'_>, patch: &mut Patch) {
        let bytes = annotations.json_bytes + LINK_ANNOTATION.len() + self.text.len();
        if *annotations.link == self.text || bytes > MAX_ANNOTATION_BYTES {
            return;
        }
        let value = &self.as_json;
        if annotations.json_bytes == 0 {
            let whole = format_args!(r#"{{"{LINK_ANNOTATION}":{value}}}"#);
            patch.set("/metadata/annotations", whole);
        } else {
            patch.set(POINTER, value);
        }
    }
}
