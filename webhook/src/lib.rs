//! The mutating webhook: TLS and AdmissionReview around `lastcall_inject`.
//!
//! From the socket inwards: [`server`] bounds connections, [`mutate`] bounds bodies, and
//! [`review`] turns bytes into bytes, as `restore` does for a restored Secret or claim. None of
//! them calls the API server.

pub mod live_config;
mod managed_fields;
pub mod metrics;
pub mod mutate;
mod nesting;
pub mod refusal;
mod restore;
pub mod review;
pub mod server;
