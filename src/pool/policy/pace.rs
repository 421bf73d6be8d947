//! How often a worker looks up from its tasks, and whether it spins.

use crate::pool::clock::{MICROSECOND, Nanos};

/// A worker reads the clock, and looks at its node's queue, sockets and timers, about this often.
pub const WINDOW: Nanos = 50 * MICROSECOND;
/// The most polls in a window.
const MAX_STRIDE: u32 = 256;

/// Turns the window into a number of polls, so that short polls need no clock.
#[derive(Clone, Copy)]
pub struct Pace {
    pub mean_poll: Nanos,
    /// The polls in a window. It is also how many tasks the worker takes from others at once, so
    /// long tasks are taken singly and start in order.
    pub stride: u32,
}

impl Pace {
    pub const INITIAL: Self = Self { mean_poll: WINDOW / 2, stride: 1 };

    /// Slows down at once, and speeds up by steps.
    pub fn after(self, polls: u32, elapsed: Nanos) -> Self {
        let Some(sample) = elapsed.checked_div(polls.into()) else { return self };
        let mean_poll = sample.max((self.mean_poll + sample) / 2).max(1);
        Self { mean_poll, stride: (WINDOW / mean_poll).clamp(1, MAX_STRIDE.into()) as u32 }
    }

    /// Whether `tasks` will keep the worker busy for long enough to be worth a peer's wake-up.
    pub fn is_backlog(self, tasks: usize) -> bool {
        tasks as Nanos * self.mean_poll > WINDOW
    }
}

/// How long a worker has lately had to wait for work. Spinning pays only when that is short.
#[derive(Clone, Copy)]
pub struct Gaps(Nanos);

impl Gaps {
    pub const LONG: Self = Self(Nanos::MAX);
    pub const SHORT: Self = Self(0);

    /// One long gap counts only so much, so that a busy spell is soon recognised.
    pub fn after(self, gap: Nanos, max_spin: Nanos) -> Self {
        let cap = |time: Nanos| time.min(max_spin.saturating_mul(3));
        Self(cap(self.0) / 4 * 3 + cap(gap) / 4)
    }

    pub fn spin_for(self, max_spin: Nanos) -> Nanos {
        if self.0 < max_spin { max_spin } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_window_ends_a_long_stride() {
        let fast = (0..20).fold(Pace::INITIAL, |pace, _| pace.after(pace.stride, 20));
        assert_eq!(fast.stride, MAX_STRIDE);
        assert_eq!(fast.after(2, 1000 * MICROSECOND).stride, 1);
    }

    #[test]
    fn a_worker_spins_only_while_gaps_are_short() {
        let max = 50 * MICROSECOND;
        let settle = |from: Gaps, gap| (0..10).fold(from, |gaps, _| gaps.after(gap, max));
        let busy = settle(Gaps::LONG, 5 * MICROSECOND);
        assert_eq!(busy.spin_for(max), max);
        assert_eq!(settle(busy, 100 * MICROSECOND).spin_for(max), 0);
        assert_eq!(busy.spin_for(0), 0);
    }
}
