//! A NUMA-aware async thread pool.

pub mod net;
mod pool;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod store;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod sql;
pub mod telemetry;
pub mod topology;

#[cfg(feature = "server")]
#[doc(hidden)]
pub mod cli;

pub use pool::{
    Bucket, BuildError, Builder, Group, Handle, Histogram, JoinError, JoinHandle, NodeStats,
    OrderedMap, PerNode, Pool, Priority, Refusal, RefusalReason, Refusals, Refused, Samples, Stats,
    TaskBuilder, TaskCounts, block_on, current_node, reset_run_time, spawn, spawn_blocking, time,
    yield_if_needed, yield_now,
};
pub use topology::{NodeId, Topology};
