//! The pool's statistics, as plain data.

use std::time::Duration;

use super::histogram::{COUNT_UNIT, Histogram, TIME_UNIT};
use crate::topology::NodeId;

/// What a pool has done since it began, and what it holds now.
///
/// Arrays by priority are in the order of [`Priority::ALL`](crate::Priority::ALL), so
/// `priority as usize` indexes them. Counts are exact, though they are not read at one instant.
///
/// ```
/// let pool = numapool::Pool::builder().workers(2).build()?;
/// pool.block_on(pool.spawn(async {}))?;
/// let stats = pool.stats();
/// assert_eq!(stats.sum(|node| node.tasks.completed), 1);
/// assert_eq!(stats.queued, [0, 0, 0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// Each node that has workers, by rising id.
    pub nodes: Vec<NodeStats>,
    /// Tasks that wait for a worker, by priority.
    pub queued: [u64; 3],
    /// Tasks that are being polled, by priority.
    pub running: [u64; 3],
    /// Tasks that wait for a wake, by priority.
    pub suspended: [u64; 3],
    /// Timings of a sample of the work.
    pub samples: Samples,
    /// Threads that run or await blocking closures.
    pub blocking_threads: u64,
    /// Blocking closures that wait for a thread.
    pub blocking_queued: u64,
}

impl Stats {
    /// Adds up one figure over the nodes.
    pub fn sum<T: std::iter::Sum>(&self, figure: impl Fn(&NodeStats) -> T) -> T {
        self.nodes.iter().map(figure).sum()
    }
}

/// One node's part of [`Stats`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NodeStats {
    /// The kernel's id.
    pub id: NodeId,
    /// Worker threads that are alive.
    pub workers: u64,
    /// Tasks in the node's queue and in its workers' queues.
    pub queue_depth: u64,
    /// Tasks that `try_spawn` admitted and that have yet to start, by priority.
    pub admitted: [u64; 3],
    /// Work that was not admitted.
    pub refusals: Refusals,
    /// Tasks that ended here.
    pub tasks: TaskCounts,
    /// Polls begun.
    pub polls: u64,
    /// Time spent running tasks, at each level.
    pub busy: [Duration; 3],
    /// Time spent awake and looking for work.
    pub spinning: Duration,
    /// Time spent asleep.
    pub parked: Duration,
    /// How often a worker came out of sleep.
    pub wakeups: u64,
    /// Tasks that this node's workers took from each other.
    pub local_steals: u64,
    /// Tasks that this node's workers took from each other node.
    pub remote_steals: Vec<(NodeId, u64)>,
    /// Time for which other nodes were allowed to take this node's tasks.
    pub imbalanced: Duration,
    /// Polls that held a worker past the stall threshold.
    pub stalls: u64,
    /// How often a worker was found with other CPUs than the plan gives it.
    pub lost_pins: u64,
    /// Workers whose CPUs could not be restored.
    pub unpinned_workers: u64,
    /// Sockets that each worker watches.
    pub sockets: Vec<u64>,
    /// Where the kernel has the node's queue and each worker's, as far as it will say.
    pub queue_memory: Vec<Option<NodeId>>,
}

/// Tasks, by how they ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskCounts {
    /// Gave an output.
    pub completed: u64,
    /// Panicked.
    pub panicked: u64,
    /// Were aborted, or dropped at shutdown.
    pub cancelled: u64,
    /// Were dropped unpolled at their deadline.
    pub expired: u64,
}

/// Refusals, by reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusals {
    /// The priority's quota was used up.
    pub queue_full: u64,
    /// The estimated wait was over the caller's limit.
    pub wait_too_long: u64,
}

/// Histograms of one in [`Samples::ONE_IN`] polls and tasks. Times are in nanoseconds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Samples {
    /// From being queued to being polled.
    pub queue_wait: Histogram,
    /// The length of a poll, at each level.
    pub poll_time: [Histogram; 3],
    /// The run time of a task that has ended.
    pub task_time: Histogram,
    /// The polls of a task that has ended.
    pub task_polls: Histogram,
}

impl Samples {
    /// How thin the sample is. It is a prime, so as not to fall in step with a workload.
    pub const ONE_IN: u32 = 61;
}

impl Default for Samples {
    fn default() -> Self {
        let times = || Histogram::new(TIME_UNIT);
        Self {
            queue_wait: times(),
            poll_time: [times(), times(), times()],
            task_time: times(),
            task_polls: Histogram::new(COUNT_UNIT),
        }
    }
}
