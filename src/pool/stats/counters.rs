//! What each worker counts.

use super::histogram::{COUNT_UNIT, Recorder, TIME_UNIT};
use super::snapshot::Samples;
use crate::counter::Counter;
use crate::pool::class::Priority;

/// How a task ended.
#[derive(Clone, Copy)]
pub enum Ending {
    Completed,
    Panicked,
    Cancelled,
    Expired,
}

/// Tasks by state. A task may enter a state in one census and leave it in another, so only the
/// sum over a pool has a meaning.
#[derive(Default)]
pub struct Census {
    pub ended: [Counter; 4],
    pub suspended: [Counter; 3],
    /// Normal priority is left out, and is what remains of the queues' lengths.
    pub queued: [Counter; 3],
}

/// Writes a census: a worker's own, or the one that a node keeps for all other threads.
#[derive(Clone, Copy)]
pub enum Tally<'a> {
    Own(&'a Census),
    Shared(&'a Census),
}

impl Tally<'_> {
    #[inline]
    fn add(self, counter: impl FnOnce(&Census) -> &Counter, change: i64) {
        match self {
            Self::Own(census) => counter(census).add(change as u64),
            Self::Shared(census) => counter(census).add_shared(change as u64),
        }
    }

    #[inline]
    pub fn queued(self, priority: Priority, change: i64) {
        if priority != Priority::Normal {
            self.add(|census| &census.queued[priority as usize], change);
        }
    }

    #[inline]
    pub fn suspended(self, priority: Priority, change: i64) {
        self.add(|census| &census.suspended[priority as usize], change);
    }

    #[inline]
    pub fn ended(self, ending: Ending) {
        self.add(|census| &census.ended[ending as usize], 1);
    }
}

#[derive(Default)]
pub struct WorkerCounters {
    pub polls: Counter,
    pub census: Census,
    /// Nanoseconds, and the polls that took them, at each level.
    pub busy: [Counter; 3],
    pub polls_at: [Counter; 3],
    pub spinning: Counter,
    pub parked: Counter,
    pub wakeups: Counter,
    pub local_steals: Counter,
    pub queue_wait: Recorder<TIME_UNIT>,
    pub poll_time: [Recorder<TIME_UNIT>; 3],
    pub task_time: Recorder<TIME_UNIT>,
    pub task_polls: Recorder<COUNT_UNIT>,
}

impl WorkerCounters {
    pub fn add_samples_to(&self, samples: &mut Samples) {
        self.queue_wait.add_to(&mut samples.queue_wait);
        self.poll_time.iter().zip(&mut samples.poll_time).for_each(|(own, sum)| own.add_to(sum));
        self.task_time.add_to(&mut samples.task_time);
        self.task_polls.add_to(&mut samples.task_polls);
    }
}
