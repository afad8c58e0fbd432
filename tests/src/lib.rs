//! The harness for tests and benchmarks on the lab, a real cluster that `make cluster` starts.
//!
//! It is synchronous, takes and gives JSON, and panics with a clear message on any surprise:
//!
//! ```no_run
//! use lastcall_tests::{Lab, POD, pods};
//!
//! let lab = Lab::shared("example");
//! let pod = lab.start(&pods::busybox("ada"));
//! lab.delete(POD, "ada");
//! lab.wait_gone(POD, &pod);
//! ```
#![expect(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::missing_panics_doc,
    clippy::panic,
    reason = "a panic is how a test fails"
)]

mod api;
mod commands;
mod kinds;
mod lab;
pub mod link;
mod maintenance;
mod open_terminal;
mod outages;
pub mod pods;
mod policy;
mod processes;
mod running;
mod terminals;
pub mod twins;
mod wait;
mod work;

pub use api::{Api, Refusal};
pub use commands::{program, root, stdout};
pub use kinds::*;
pub use lab::{CONTROL_PLANE, Lab};
pub use maintenance::Maintenance;
pub use open_terminal::OpenTerminal;
pub use outages::Unplugged;
pub use processes::{kill_in, processes, processes_in};
pub use running::Running;
pub use terminals::{BUSY, SERVING, condition, reason};
pub use wait::{PATIENCE, eventually, eventually_within, takes_at_least, throughout};
