//! How long a new task would wait.

use crate::pool::class::Level;
use crate::pool::clock::Nanos;

/// A node's queues, as a newcomer finds them.
pub struct Backlog {
    pub workers: usize,
    pub idle: usize,
    /// The tasks that wait at each level.
    pub queued: [usize; 3],
    /// The mean length of a poll at each level.
    pub mean_poll: [Nanos; 3],
    /// How long the worker that came up for air last has been in its poll.
    pub stuck_for: Nanos,
}

/// The time until a task that is queued now at `level` would start.
///
/// The tasks ahead of it at its own level must run first. Meanwhile the other levels run as far as
/// their `shares` and their backlogs go.
pub fn estimated_wait(backlog: &Backlog, level: Level, shares: [u32; 3]) -> Nanos {
    if backlog.queued.iter().sum::<usize>() < backlog.idle {
        return 0;
    }
    let work =
        |level: usize| (backlog.queued[level] as Nanos).saturating_mul(backlog.mean_poll[level]);
    let (own, own_share) = (work(level as usize), Nanos::from(shares[level as usize].max(1)));
    let ahead =
        (0..3).map(|other| work(other).min(own.saturating_mul(shares[other].into()) / own_share));
    (ahead.fold(0, Nanos::saturating_add) / backlog.workers.max(1) as Nanos).max(backlog.stuck_for)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHARES: [u32; 3] = [80, 16, 4];

    fn backlog(queued: [usize; 3]) -> Backlog {
        Backlog { workers: 2, idle: 0, queued, mean_poll: [100, 1000, 1000], stuck_for: 0 }
    }

    #[test]
    fn long_work_delays_short_work_by_its_share_only() {
        assert_eq!(estimated_wait(&backlog([0, 0, 500]), Level::Top, SHARES), 0);
        assert_eq!(estimated_wait(&backlog([80, 0, 500]), Level::Top, SHARES), 4200);
        assert_eq!(estimated_wait(&backlog([80, 0, 500]), Level::Bottom, SHARES), 254_000);
    }

    #[test]
    fn stuck_workers_mean_a_wait_even_with_an_empty_queue() {
        let stuck = Backlog { stuck_for: 9000, ..backlog([0; 3]) };
        assert_eq!(estimated_wait(&stuck, Level::Top, SHARES), 9000);
        assert_eq!(estimated_wait(&Backlog { idle: 1, ..stuck }, Level::Top, SHARES), 0);
    }
}
