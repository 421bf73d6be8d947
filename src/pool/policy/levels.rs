//! Which level a task is at, and which level runs next.

use crate::pool::class::{Level, LevelSet, Priority};
use crate::pool::clock::{MICROSECOND, MILLISECOND, Nanos, nanos};
use crate::topology::Levels;

/// How far a level may run ahead of its share, in time of the whole worker. It is what lets short
/// work start at once.
const CREDIT: Nanos = 2 * MILLISECOND;
/// Level 0 holds short work, so a task that stays on there soon lets the others by.
const TOP_SLICE: Nanos = 50 * MICROSECOND;
/// Long work takes turns slowly, to keep its caches.
const LOWER_SLICE: Nanos = MILLISECOND;

/// The run times at which tasks sink.
#[derive(Clone, Copy)]
pub struct Thresholds(pub [Nanos; 2]);

impl Thresholds {
    pub fn new(levels: &Levels) -> Self {
        Self(levels.sink_after.map(nanos))
    }

    #[inline]
    pub fn level_for(self, run_time: Nanos) -> Level {
        match run_time {
            time if time < self.0[0] => Level::Top,
            time if time < self.0[1] => Level::Middle,
            _ => Level::Bottom,
        }
    }
}

/// The level of a task whose run time has `earned` it one.
#[inline]
pub fn level_of(priority: Priority, earned: Level) -> Level {
    match priority {
        Priority::High => Level::Top,
        Priority::Normal => earned,
        Priority::Low => Level::Bottom,
    }
}

/// Whether a task that has run for `slice` at `running` makes way for a task waiting at `chosen`.
pub fn makes_way(running: Level, slice: Nanos, chosen: Level) -> bool {
    match running {
        Level::Top => slice >= TOP_SLICE,
        _ => chosen == Level::Top || slice >= LOWER_SLICE,
    }
}

/// Divides one worker's time among the levels.
pub struct Shares {
    shares: [u32; 3],
    /// The time that each level has had, divided by its share, counted from the least of them.
    used: [Nanos; 3],
}

impl Shares {
    pub fn new(levels: &Levels) -> Self {
        Self { shares: levels.shares.map(|share| share.max(1)), used: [0; 3] }
    }

    pub fn charge(&mut self, level: Level, time: Nanos) {
        let whole: u64 = self.shares.iter().copied().map(u64::from).sum();
        let scaled = time.saturating_mul(whole) / u64::from(self.shares[level as usize]);
        self.used[level as usize] = self.used[level as usize].saturating_add(scaled);
    }

    /// The highest of the `waiting` levels that is within its share.
    pub fn choose(&mut self, waiting: LevelSet) -> Option<Level> {
        let least = waiting.iter().map(|level| self.used[level as usize]).min()?;
        // A level with nothing to run stops at zero, so it saves up no time.
        self.used = self.used.map(|used| used.saturating_sub(least));
        waiting.iter().find(|&level| self.used[level as usize] <= CREDIT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topology::Tuning;

    fn percentages(shares: &mut Shares, waiting: LevelSet, slices: [Nanos; 3]) -> [u64; 3] {
        let mut time = [0; 3];
        while time.iter().sum::<Nanos>() < 10_000 * MILLISECOND {
            let level = shares.choose(waiting).unwrap();
            shares.charge(level, slices[level as usize]);
            time[level as usize] += slices[level as usize];
        }
        time.map(|part| (part + 50 * MILLISECOND) / (100 * MILLISECOND))
    }

    #[test]
    fn contending_levels_get_their_shares_whatever_their_slices() {
        let mut shares = Shares::new(&Tuning::default().levels);
        let slices = [10 * MICROSECOND, MILLISECOND, 3 * MILLISECOND];
        assert_eq!(percentages(&mut shares, LevelSet::of(|_| true), slices), [80, 16, 4]);
        assert_eq!(
            percentages(&mut shares, LevelSet::of(|l| l != Level::Top), slices),
            [0, 80, 20]
        );
    }

    #[test]
    fn a_level_that_ran_alone_owes_nothing() {
        let mut shares = Shares::new(&Tuning::default().levels);
        let slices = [MILLISECOND; 3];
        assert_eq!(
            percentages(&mut shares, LevelSet::of(|l| l == Level::Top), slices),
            [100, 0, 0]
        );
        assert_eq!(shares.choose(LevelSet::of(|_| true)), Some(Level::Top));
    }
}
