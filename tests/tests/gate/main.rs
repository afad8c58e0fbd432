//! The gate on evictions, on the lab. Its own hold there is 0s; the profiles `held` and
//! `briefly-held` have 1 h and 20 s.
#![expect(
    clippy::indexing_slicing,
    clippy::unwrap_used,
    reason = "a panic is how a test fails"
)]

mod answers;
mod dashboard;
mod drains;
mod plugin;
mod replicas;
mod support;
mod vanishing;
