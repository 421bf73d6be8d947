//! A NUMA-aware async thread pool.

#[cfg(feature = "server")]
#[doc(hidden)]
pub mod store;
pub mod topology;

#[cfg(feature = "server")]
#[doc(hidden)]
pub mod cli;

pub use topology::{NodeId, Topology};
