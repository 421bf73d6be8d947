//! How workers go to sleep without missing work.
//!
//! A producer queues its task, then reads the idle counts. A sleeper changes the idle counts, then
//! reads the queues. Both do so in `SeqCst` order, so at least one sees the other: the producer
//! wakes the sleeper, or the sleeper stays up.
//!
//! A producer wakes nobody while some worker is searching. The last searcher to stop therefore
//! reads the queues in the same way, and wakes a successor if there is more to do.

mod alarm;
mod idle;
mod parker;

pub(super) use alarm::Alarm;
pub(super) use idle::Idle;
pub(super) use parker::{Bed, Parker};
