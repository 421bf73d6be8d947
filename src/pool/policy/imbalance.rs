//! When a node's work may go to other nodes.
//!
//! The other nodes stand in tiers by distance, and tier 1 is the nearest. A node's [`Reach`] says
//! how many tiers may take its tasks. Tier `n` needs `n` times the thresholds of tier 1.

use crate::pool::class::Mobility;
use crate::pool::clock::{MILLISECOND, Nanos, nanos};
use crate::topology::{Steal, StealMode};

/// Workers are stuck when none has started a task for as long as a poll usually takes, within
/// these multiples of the waiting threshold.
const STUCK_AFTER: (u64, u64) = (10, 100);
/// Once opened, a node stays open this long, and for as long again while it is nearly full.
const HOLD: Nanos = 20 * MILLISECOND;
/// Nearly full means that its tasks, with those that others ran, would keep it this busy.
const NEARLY_FULL: f64 = 0.9;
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
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub workers: u64,
    /// Queued tasks, with those whose sockets are ready.
    pub depth: u64,
    /// For how long there has been a backlog without a break.
    pub lasted: Nanos,
    /// The tasks that have left it in that time.
    pub served: u64,
    /// How long a task waits in it.
    pub wait: Nanos,
    /// For how long no task has left it.
    pub stuck_for: Nanos,
    pub usual_poll: Nanos,
}

/// The imbalance rule: how far `load` calls for help.
pub fn reach_for(load: Load, steal: &Steal) -> Reach {
    let tiers = |value: u64, threshold: u64| value.checked_div(threshold).unwrap_or(u64::MAX);
    let deep = u64::from(steal.depth) * load.workers;
    // Random arrivals leave a short queue on a healthy node now and then, however long tasks are.
    let is_no_accident = tiers(load.depth, load.workers).max(tiers(load.served, deep));
    let by_time = |factor: u64| {
        let wait = nanos(steal.wait).saturating_mul(factor);
        let stuck = load
            .usual_poll
            .clamp(wait.saturating_mul(STUCK_AFTER.0), wait.saturating_mul(STUCK_AFTER.1));
        tiers(load.wait.min(load.lasted), wait)
            .min(is_no_accident)
            .max(tiers(load.stuck_for, stuck))
    };
    let by_depth = tiers(load.depth, deep).min(tiers(load.lasted, nanos(steal.wait)));
    let narrow = |tiers: u64| tiers.min(u64::from(Reach::EVERYONE.movable) - 1) as u8;
    Reach {
        movable: narrow(by_time(1).max(by_depth)),
        memory_bound: narrow(by_time(steal.memory_bound_factor.max(1).into())),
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
    /// The time for which the node's workers have been busy.
    pub busy: Nanos,
    pub usual_poll: Nanos,
}

impl Sample {
    /// Whether the node's own workers would have been nearly full since `earlier`, left alone.
    fn needed_help_since(self, earlier: Self) -> bool {
        let (polls, exported) = (self.polls - earlier.polls, self.exported - earlier.exported);
        let demand = self.busy.saturating_sub(earlier.busy) as f64 * (polls + exported) as f64;
        let capacity = ((self.now - earlier.now) * self.workers) as f64 * polls as f64;
        exported > 0 && demand >= NEARLY_FULL * capacity
    }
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
    /// Tasks that have left the queue: when it began, by now, and at the start of the rate's window.
    served_before: u64,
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
            if !sample.needed_help_since(since) {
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
        let fresh = Backlog {
            began: now,
            last_progress: now,
            served_before: served,
            served,
            window: (now, served),
        };
        let backlog = (depth > 0).then(|| self.backlog.get_or_insert(fresh))?;
        if served != backlog.served {
            (backlog.served, backlog.last_progress) = (served, now);
        }
        let (elapsed, count) = (now.saturating_sub(backlog.window.0), served - backlog.window.1);
        if elapsed > RATE_WINDOW && count >= 2 * workers {
            backlog.window = (now - elapsed / 2, served - count / 2);
        }
        let stuck_for = now.saturating_sub(backlog.last_progress);
        Some(Load {
            workers,
            depth,
            lasted: now.saturating_sub(backlog.began),
            served: served - backlog.served_before,
            // Little's law, or the time since anything moved if that is longer.
            wait: (depth.saturating_mul(elapsed) / (count + 1)).max(stuck_for),
            stuck_for,
            usual_poll: sample.usual_poll,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pool::clock::MICROSECOND;
    use crate::topology::Tuning;

    fn tiers(load: Load) -> (u8, u8) {
        let reach = reach_for(Load { workers: 36, ..load }, &Tuning::default().steal);
        (reach.movable, reach.memory_bound)
    }

    fn load(depth: u64, lasted_us: u64, wait_us: u64) -> Load {
        Load {
            depth,
            lasted: lasted_us * MICROSECOND,
            wait: wait_us * MICROSECOND,
            ..Load::default()
        }
    }

    fn reach(depth: u64, lasted_us: u64, wait_us: u64) -> (u8, u8) {
        tiers(load(depth, lasted_us, wait_us))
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
    fn a_shallow_backlog_counts_only_if_it_persists_or_is_stuck() {
        let shallow = load(35, 50_000, 1000);
        assert_eq!(tiers(Load { served: 143, ..shallow }), (0, 0));
        assert_eq!(tiers(Load { served: 144, ..shallow }), (1, 0));
        let stuck = |ms: u64, usual_ms: u64| {
            tiers(Load {
                stuck_for: ms * MILLISECOND,
                usual_poll: usual_ms * MILLISECOND,
                ..shallow
            })
            .0
        };
        assert_eq!(
            [stuck(1, 0), stuck(2, 0), stuck(4, 5), stuck(5, 5), stuck(20, 900)],
            [0, 1, 0, 1, 1]
        );
    }

    #[test]
    fn farther_nodes_and_memory_bound_tasks_need_more() {
        assert_eq!(reach(72, 5000, 399), (1, 0));
        assert_eq!(reach(71, 5000, 400), (1, 0));
        assert_eq!(reach(72, 5000, 400), (2, 0));
        assert_eq!(reach(72, 5000, 2000), (2, 1));
        assert_eq!(Reach { movable: 2, memory_bound: 1 }.allows(1), Some(Mobility::MemoryBound));
        assert_eq!(Reach { movable: 2, memory_bound: 1 }.allows(2), Some(Mobility::Movable));
        assert_eq!(Reach { movable: 2, memory_bound: 1 }.allows(3), None);
    }

    /// Feeds a sample each millisecond, and says after which of them the node was open.
    fn run(tracker: &mut Tracker, at: &mut Sample, ms: u32, step: Sample) -> Vec<bool> {
        let one = |_| {
            let (polls, exported) = (at.polls + step.polls, at.exported + step.exported);
            *at = Sample {
                now: at.now + MILLISECOND,
                workers: 4,
                polls,
                exported,
                busy: at.busy + step.busy,
                ..step
            };
            tracker.update(*at, &Tuning::default().steal) != Reach::CLOSED
        };
        (0..ms).map(one).collect()
    }

    #[test]
    fn a_node_stays_open_while_it_needs_help_and_then_closes_once() {
        let (tracker, at) = (&mut Tracker::default(), &mut Sample::default());
        let overloaded = Sample { depth: 40, polls: 4, ..Sample::default() };
        assert_eq!(run(tracker, at, 2, overloaded), [false, true]);
        let helped = Sample {
            relieved: true,
            polls: 4,
            exported: 2,
            busy: 3 * MILLISECOND,
            ..Sample::default()
        };
        assert!(run(tracker, at, 500, helped).iter().all(|&open| open));
        let calm = run(tracker, at, 500, Sample { exported: 1, busy: 2 * MILLISECOND, ..helped });
        assert!(calm[41..].iter().all(|&open| !open));
        assert!(calm.is_sorted_by(|earlier, later| earlier >= later));
    }

    #[test]
    fn a_lone_task_behind_blocked_workers_opens_the_node() {
        let (tracker, at) = (&mut Tracker::default(), &mut Sample::default());
        run(tracker, at, 50, Sample { polls: 100_000, ..Sample::default() });
        assert_eq!(
            run(tracker, at, 3, Sample { depth: 1, ..Sample::default() }),
            [false, false, true]
        );
    }
}
