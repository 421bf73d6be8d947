//! A NUMA-aware async thread pool.

pub mod topology;

#[cfg(feature = "server")]
#[doc(hidden)]
pub mod cli;

pub use topology::{NodeId, Topology};
