//! A run-time account that several tasks share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::time::Duration;

use super::class::Level;
use super::clock::Nanos;

/// Tasks whose run time adds up, so that they sink through the levels together.
///
/// Give the pieces of one large query a group, and they give way to short work even though each
/// piece is short. A group is freed with its last clone and its last task: there is no table of
/// groups to fill up.
///
/// ```
/// let pool = numapool::Pool::builder().workers(2).build()?;
/// let query = numapool::Group::new();
/// let piece = pool.task().group(&query).spawn(async { (0..1000).sum::<u32>() });
/// assert_eq!(pool.block_on(piece)?, 499_500);
/// assert!(!query.run_time().is_zero());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Group(Arc<Account>);

#[derive(Debug, Default)]
struct Account {
    run_time: AtomicU64,
    level: AtomicU8,
}

impl Group {
    /// An empty account.
    pub fn new() -> Self {
        Self::default()
    }

    /// An account for work that is known to be bulky. It starts at level 1, so that short work
    /// overtakes it from its first task, and sinks to level 2 as any other does.
    pub fn bulk() -> Self {
        Self(Arc::new(Account { level: AtomicU8::new(Level::Middle as u8), ..Account::default() }))
    }

    /// The time for which the group's tasks have run. An unfinished task reports every 50 µs.
    pub fn run_time(&self) -> Duration {
        Duration::from_nanos(self.0.run_time.load(Relaxed))
    }

    pub(super) fn level(&self) -> Level {
        Level::ALL[usize::from(self.0.level.load(Relaxed))]
    }

    pub(super) fn charge(&self, time: Nanos, level_for: impl FnOnce(Nanos) -> Level) {
        let level = level_for(self.0.run_time.fetch_add(time, Relaxed) + time);
        if level > self.level() {
            self.0.level.fetch_max(level as u8, Relaxed);
        }
    }
}
