//! A NUMA-aware async thread pool.

pub mod topology;

pub use topology::{NodeId, Topology};
