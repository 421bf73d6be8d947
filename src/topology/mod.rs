//! What the machine is, and where workers and memory go on it.

mod ids;
mod tuning;

pub use ids::{CpuId, NodeId};
pub use tuning::{Admission, Levels, Spin, Steal, StealMode, Tuning};
