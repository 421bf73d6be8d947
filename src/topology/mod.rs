//! What the machine is, and where workers and memory go on it.
//!
//! A [`Topology`] describes a machine and a [`TopologyFile`] holds an operator's choices.
//! [`Plan::new`] makes of the two a place for every worker.

mod cpuset;
mod discover;
mod error;
mod file;
mod hwloc;
mod ids;
pub(crate) mod machine;
mod mask;
pub mod memory;
#[doc(hidden)]
pub mod pin;
mod plan;
mod schema;
mod select;
pub(crate) mod source;
mod tables;
mod tuning;
mod xml;

pub use cpuset::{CpuListError, CpuSet};
pub use error::TopologyError;
pub use file::TopologyFile;
pub use ids::{CpuId, NodeId};
pub use machine::Topology;
pub use memory::NodeBuffer;
pub use plan::{NodePlan, Plan, WorkerPlan};
pub use select::Unused;
pub use tables::{TablePlacement, TablePolicy};
pub use tuning::{Admission, Levels, Spin, Steal, StealMode, Tuning};
