//! What workers count, and the snapshot that sums it.

mod counters;
mod histogram;
mod snapshot;

pub(super) use counters::{Census, Ending, Tally, WorkerCounters};
pub use histogram::{Bucket, Histogram};
pub use snapshot::{NodeStats, Refusals, Samples, Stats, TaskCounts};
