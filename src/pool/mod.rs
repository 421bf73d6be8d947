//! The scheduler. `docs/architecture.md` tells how its parts work together.
//!
//! From the bottom up: `task`, `queue`, `sleep` and `driver` are mechanisms, `policy` holds the
//! decisions, `runtime` joins them into workers, and `api` is what users call.

mod api;
mod class;
mod clock;
mod driver;
mod group;
#[cfg(all(test, numapool_loom))]
mod models;
mod node_box;
mod policy;
mod queue;
mod runtime;
mod sleep;
mod stats;
mod sync;
mod task;

pub use api::block_on::block_on;
pub use api::builder::{Builder, Pool};
pub use api::current::{
    current_node, reset_run_time, spawn, spawn_blocking, yield_if_needed, yield_now,
};
pub use api::handle::Handle;
pub use api::map::OrderedMap;
pub use api::per_node::PerNode;
pub use api::spawn::{Refused, TaskBuilder};
pub use api::time;
pub use class::Priority;
pub(crate) use driver::Direction;
pub use group::Group;
pub use runtime::admit::{Refusal, RefusalReason};
pub use runtime::roster::BuildError;
pub(crate) use runtime::socket::Registration;
pub use stats::{Bucket, Histogram, NodeStats, Refusals, Samples, Stats, TaskCounts};
pub use task::{JoinError, JoinHandle};
