//! An async thread pool for many-core, multi-socket Linux hosts.
//!
//! Workers are pinned to NUMA nodes, queues are local to a node, and work crosses nodes only when
//! one is overloaded. Short work overtakes long work, as in TiKV's multilevel read pool.
//!
//! ```
//! use numapool::{NodeId, Pool};
//!
//! let pool = Pool::builder().build()?;
//! let anywhere = pool.spawn(async { 1 });
//! let near_its_data = pool.spawn_on(NodeId(0), async {
//!     numapool::yield_if_needed().await;
//!     2
//! });
//! assert_eq!(pool.block_on(anywhere)? + pool.block_on(near_its_data)?, 3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Start, size and stop a pool | [`Builder`], [`Handle::resize`], [`Pool::shutdown`] |
//! | Run futures and closures | [`Handle`], [`spawn`], [`JoinHandle`] |
//! | Choose a node, priority, group or deadline | [`TaskBuilder`] |
//! | Refuse work under overload | [`TaskBuilder::try_spawn`] |
//! | Keep small work on its caller | [`TaskBuilder::spawn_inline_first`] |
//! | Scan data where it lies | [`Handle::map_ordered`], [`yield_if_needed`] |
//! | Place data | [`PerNode`], [`topology::NodeBuffer`] |
//! | Wait for time and sockets | [`time`], [`net`] |
//! | Watch it | [`Stats`], [`telemetry`] |
//!
//! The default feature `server` builds the `numapool` binary, a MySQL-protocol read server. Turn it
//! off to get the pool alone.

mod counter;
pub mod net;
mod pool;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod sql;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod store;
pub mod telemetry;
pub mod topology;

#[cfg(feature = "server")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod server;

pub use pool::{
    Bucket, BuildError, Builder, Group, Handle, Histogram, JoinError, JoinHandle, NodeStats,
    OrderedMap, PerNode, Pool, Priority, Refusal, RefusalReason, Refusals, Refused, Samples, Stats,
    TaskBuilder, TaskCounts, block_on, current_node, reset_run_time, spawn, spawn_blocking, time,
    yield_if_needed, yield_now,
};
pub use topology::{NodeId, Topology};
