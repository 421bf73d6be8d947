//! When a node's work may go to other nodes.
//!
//! The other nodes stand in tiers by distance, and tier 1 is the nearest. A node's [`Reach`] says
//! how many tiers may take its tasks. Tier `n` needs `n` times the thresholds of tier 1.

use crate::pool::class::Mobility;
use crate::pool::clock::{MILLISECOND, Nanos, nanos};
use crate::topology::{Steal, StealMode};

/// Less than one queued task for each worker is what random arrivals leave on a healthy node, so
/// such a backlog must wait this many times longer.
const SHALLOW_FACTOR: u64 = 10;
/// Once opened, a node stays open this long, and for as long again if that proved useful.
const HOLD: Nanos = 20 * MILLISECOND;
/// Useful means that others ran one task for this many that the node ran itself.
const USEFUL_ONE_IN: u64 = 8;
/// The rate of progress is measured over about this long.
const RATE_WINDOW: Nanos = 4 * MILLISECOND;

/// How many tiers may take each kind of task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reach {
    pub movable: u8,
    pub memory_bound: u8,
}

impl Reach {
    pub const CLOSED: Self = Self { movable: 0, memory_bound: 0 };
    pub const EVERYONE: Self = Self { movable: u8::MAX, memory_bound: u8::MAX };

    /// What a thief in `tier` may take.
    pub fn allows(self, tier: u8) -> Option<Mobility> {
        let class =
            if tier <= self.memory_bound { Mobility::MemoryBound } else { Mobility::Movable };
        (tier <= self.movable).then_some(class)
    }

    fn or(self, other: Self) -> Self {
        Self {
            movable: self.movable.max(other.movable),
            memory_bound: self.memory_bound.max(other.memory_bound),
        }
    }
}

/// The backlog of a node that has no idle worker.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub workers: u64,
    /// Queued tasks, with those whose sockets are ready.
    pub depth: u64,
    /// For how long there has been a backlog without a break.
    pub lasted: Nanos,
    /// How long a task waits in it.
    pub wait: Nanos,
}

/// The imbalance rule: how far `load` calls for help.
pub fn reach_for(load: Load, steal: &Steal) -> Reach {
    let tiers = |value: u64, threshold: u64| value.checked_div(threshold).unwrap_or(u64::MAX);
    let patience = if load.depth < load.workers { SHALLOW_FACTOR } else { 1 };
    let by_wait = |factor: u64| {
        let threshold = nanos(steal.wait).saturating_mul(factor);
        tiers(load.wait, threshold.saturating_mul(patience)).min(tiers(load.lasted, threshold))
    };
    let by_depth = tiers(load.depth, u64::from(steal.depth) * load.workers)
        .min(tiers(load.lasted, nanos(steal.wait)));
    let narrow = |tiers: u64| tiers.min(u64::from(Reach::EVERYONE.movable) - 1) as u8;
    Reach {
        movable: narrow(by_wait(1).max(by_depth)),
        memory_bound: narrow(by_wait(steal.memory_bound_factor.max(1).into())),
    }
}

/// A node's counters at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub now: Nanos,
    pub workers: u64,
    pub depth: u64,
    /// Whether a worker is idle, or has been since the last sample.
    pub relieved: bool,
    /// The polls that the node's workers have begun.
    pub polls: u64,
    /// The tasks that other nodes have taken.
    pub exported: u64,
}

/// Turns a series of samples into a [`Load`], and gives the rule its hysteresis.
#[derive(Debug, Default)]
pub struct Tracker {
    backlog: Option<Backlog>,
    /// The reach in force, and the sample with which its present hold began.
    open: Option<(Reach, Sample)>,
    /// The widest reach that the rule has called for during that hold.
    called_for: Reach,
}

#[derive(Debug)]
struct Backlog {
    began: Nanos,
    last_progress: Nanos,
    /// Tasks that have left the queue: in all, and at the start of the rate's window.
    served: u64,
    window: (Nanos, u64),
}

impl Tracker {
    pub fn update(&mut self, sample: Sample, steal: &Steal) -> Reach {
        let called_for = match steal.mode {
            StealMode::Never => return self.reset(Reach::CLOSED),
            StealMode::Always => return self.reset(Reach::EVERYONE),
            StealMode::Imbalance => {
                self.load(sample).map_or(Reach::CLOSED, |l| reach_for(l, steal))
            }
        };
        self.called_for = self.called_for.or(called_for);
        let (mut reach, mut since) = self.open.unwrap_or((Reach::CLOSED, sample));
        if sample.now.saturating_sub(since.now) >= HOLD {
            let exported = sample.exported - since.exported;
            if exported == 0 || exported * USEFUL_ONE_IN < sample.polls - since.polls {
                reach = self.called_for;
            }
            (since, self.called_for) = (sample, called_for);
        }
        reach = reach.or(called_for);
        self.open = (reach != Reach::CLOSED).then_some((reach, since));
        reach
    }

    fn reset(&mut self, reach: Reach) -> Reach {
        *self = Self::default();
        reach
    }

    fn load(&mut self, sample: Sample) -> Option<Load> {
        let Sample { now, workers, depth, .. } = sample;
        if sample.relieved || depth == 0 {
            self.backlog = None;
        }
        let served = sample.polls + sample.exported;
        let fresh = Backlog { began: now, last_progress: now, served, window: (now, served) };
        let backlog = (depth > 0).then(|| self.backlog.get_or_insert(fresh))?;
        if served != backlog.served {
            (backlog.served, backlog.last_progress) = (served, now);
        }
        let (elapsed, count) = (now.saturating_sub(backlog.window.0), served - backlog.window.1);
        if elapsed > RATE_WINDOW && count >= 2 * workers {
            backlog.window = (now - elapsed / 2, served - count / 2);
        }
        // Little's law, or the time since anything moved if that is longer.
        let by_rate = depth.saturating_mul(elapsed) / (count + 1);
        let wait = by_rate.max(now.saturating_sub(backlog.last_progress));
        Some(Load { workers, depth, lasted: now.saturating_sub(backlog.began), wait })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pool::clock::MICROSECOND;
    use crate::topology::Tuning;

    fn reach(depth: u64, lasted_us: u64, wait_us: u64) -> (u8, u8) {
        let (lasted, wait) = (lasted_us * MICROSECOND, wait_us * MICROSECOND);
        let reach = reach_for(Load { workers: 36, depth, lasted, wait }, &Tuning::default().steal);
        (reach.movable, reach.memory_bound)
    }

    #[test]
    fn a_backlog_must_last_however_deep_it_is() {
        assert_eq!(reach(100_000, 199, 50_000), (0, 0));
        assert_eq!(reach(100_000, 200, 50_000), (1, 0));
    }

    #[test]
    fn depth_or_waiting_time_is_enough() {
        assert_eq!(reach(143, 300, 199), (0, 0));
        assert_eq!(reach(144, 300, 10), (1, 0));
        assert_eq!(reach(36, 300, 200), (1, 0));
    }

    #[test]
    fn a_shallow_backlog_waits_longer() {
        assert_eq!(reach(35, 5000, 1999), (0, 0));
        assert_eq!(reach(1, 5000, 2000), (1, 0));
    }

    #[test]
    fn farther_nodes_and_memory_bound_tasks_need_more() {
        assert_eq!(reach(36, 5000, 399), (1, 0));
        assert_eq!(reach(36, 5000, 400), (2, 0));
        assert_eq!(reach(36, 5000, 2000), (10, 1));
        assert_eq!(Reach { movable: 2, memory_bound: 1 }.allows(1), Some(Mobility::MemoryBound));
        assert_eq!(Reach { movable: 2, memory_bound: 1 }.allows(2), Some(Mobility::Movable));
        assert_eq!(Reach { movable: 2, memory_bound: 1 }.allows(3), None);
    }

    /// Feeds a sample each millisecond, and says after which of them the node was open.
    fn run(tracker: &mut Tracker, at: &mut Sample, ms: u32, step: Sample) -> Vec<bool> {
        let one = |_| {
            let (polls, exported) = (at.polls + step.polls, at.exported + step.exported);
            *at = Sample { now: at.now + MILLISECOND, workers: 4, polls, exported, ..step };
            tracker.update(*at, &Tuning::default().steal) != Reach::CLOSED
        };
        (0..ms).map(one).collect()
    }

    #[test]
    fn a_node_stays_open_while_help_is_used_and_closes_once_when_it_is_not() {
        let (tracker, at) = (&mut Tracker::default(), &mut Sample::default());
        let overloaded = Sample { depth: 40, polls: 4, ..Sample::default() };
        assert_eq!(run(tracker, at, 2, overloaded), [false, true]);
        let helped = Sample { relieved: true, polls: 4, exported: 2, ..Sample::default() };
        assert!(run(tracker, at, 500, helped).iter().all(|&open| open));
        let calm = run(tracker, at, 500, Sample { exported: 0, ..helped });
        assert!(calm[41..].iter().all(|&open| !open));
        assert!(calm.is_sorted_by(|earlier, later| earlier >= later));
    }

    #[test]
    fn a_lone_task_behind_blocked_workers_opens_the_node() {
        let (tracker, at) = (&mut Tracker::default(), &mut Sample::default());
        run(tracker, at, 50, Sample { depth: 1, polls: 100_000, ..Sample::default() });
        assert_eq!(run(tracker, at, 2, Sample { depth: 1, ..Sample::default() }), [false, true]);
    }
}
