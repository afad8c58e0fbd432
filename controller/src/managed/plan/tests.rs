mod approval;
mod lost_nodes;
mod properties;
mod replacing;
mod resting;

use lastcall_api::names::{BUSY, SERVING};
use lastcall_api::terminal::{Phase, READY, Span};
use lastcall_api::{Busy, Ending, Reason};
use serde_json::json;

use super::{Quorum, Step};
use crate::cache::node::NodeState;
use crate::managed::children::{Child, Ownership};
use crate::managed::scene::Scene;
use crate::testing::at;

const YEAR: i64 = 365 * 24 * 3600;

fn delete(pod: usize) -> Step {
    Step::DeletePod(format!("pod-{pod}"))
}
