//! Decides whether a node takes more work.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::shared::{Domain, Shared, Stage};
use crate::pool::class::{Level, Priority};
use crate::pool::policy::admission::{Backlog, estimated_wait};

/// Why work was not admitted, and how long it would have waited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the pool is busy: {reason} (estimated wait {estimated_wait:?})")]
#[non_exhaustive]
pub struct Refusal {
    /// The limit that was met.
    pub reason: RefusalReason,
    /// The time after which the work would have started.
    pub estimated_wait: Duration,
}

/// The limit that a [`Refusal`] met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RefusalReason {
    /// As many admitted tasks of this priority wait on the node as it allows.
    QueueFull,
    /// The estimated wait is over the caller's limit.
    WaitTooLong,
    /// The pool is shutting down.
    ShuttingDown,
}

impl fmt::Display for RefusalReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::QueueFull => "the node's queue is full",
            Self::WaitTooLong => "the wait is over the limit",
            Self::ShuttingDown => "it is shutting down",
        })
    }
}

/// Whether admission is only asked about, or a place is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Request {
    Ask,
    Reserve,
}

impl Domain {
    /// Work that ranks lower is never told of a shorter wait, so that it is the first to be refused.
    pub fn estimated_wait(&self, level: Level) -> Duration {
        let outlook = &self.outlook;
        let backlog = Backlog {
            workers: self.workers(),
            idle: self.idle.counts().total(),
            queued: Level::ALL
                .map(|l| self.queue.len_at(l) + outlook.queued[l as usize].load(Relaxed)),
            mean_poll: outlook.mean_poll.each_ref().map(|mean| mean.load(Relaxed)),
            stuck_for: outlook.stuck_for.load(Relaxed),
        };
        let shares = self.shares.each_ref().map(|share| share.load(Relaxed) as u32);
        let levels = Level::ALL.into_iter().filter(|&other| other <= level);
        let waits = levels.map(|level| estimated_wait(&backlog, level, shares));
        Duration::from_nanos(waits.max().unwrap_or(0))
    }
}

impl Shared {
    pub fn admit(
        &self,
        domain: &Domain,
        (priority, level): (Priority, Level),
        max_wait: Option<Duration>,
        request: Request,
    ) -> Result<(), Refusal> {
        let refuse = |reason| Err(Refusal { reason, estimated_wait: domain.estimated_wait(level) });
        if self.has_reached(Stage::Draining) {
            return refuse(RefusalReason::ShuttingDown);
        }
        if let Some(max_wait) = max_wait
            && let estimated_wait = domain.estimated_wait(level)
            && estimated_wait > max_wait
        {
            domain.incidents.wait_too_long.add_shared(1);
            return Err(Refusal { reason: RefusalReason::WaitTooLong, estimated_wait });
        }
        let quota = domain.max_queued_per_worker.load(Relaxed).saturating_mul(domain.workers());
        let (admitted, one_more) =
            (&domain.admitted[priority as usize], |n| (n < quota).then_some(n + 1));
        let has_room = match request {
            Request::Ask => one_more(admitted.load(Relaxed)).is_some(),
            Request::Reserve => admitted.fetch_update(Relaxed, Relaxed, one_more).is_ok(),
        };
        if !has_room {
            domain.incidents.queue_full.add_shared(1);
            return refuse(RefusalReason::QueueFull);
        }
        Ok(())
    }
}
