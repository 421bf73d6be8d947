//! What wakes tasks from outside: each worker's sockets and timers.

mod reactor;
mod source;
mod timers;

pub(super) use reactor::{Eviction, Reactor};
pub(crate) use source::Direction;
pub(super) use source::{Readiness, Source};
pub(super) use timers::{TimerKey, Timers, coalesce};
