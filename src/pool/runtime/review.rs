//! Samples a domain's load, and publishes what the imbalance rule makes of it.

use std::sync::atomic::Ordering::Relaxed;

use super::shared::{Domain, Shared};
use crate::pool::class::Level;
use crate::pool::clock::{MICROSECOND, MILLISECOND, Nanos, nanos};
use crate::pool::policy::imbalance::{Reach, Sample, Tracker};
use crate::topology::{Steal, StealMode};

impl Domain {
    /// Notes that a worker has run out of work.
    pub fn relieve(&self) {
        if !self.neighbours.is_empty() && !self.pressure.relieved.load(Relaxed) {
            self.pressure.relieved.store(true, Relaxed);
        }
    }

    /// Whether a busy worker should call [`Shared::review`].
    #[inline]
    pub fn is_due_for_review(&self, now: Nanos) -> bool {
        !self.neighbours.is_empty()
            && self.idle.counts().total() == 0
            && now >= self.pressure.next_review.load(Relaxed)
    }

    /// Forgets the load so far, as when the pool has gone idle or the thresholds have changed.
    pub fn reset_pressure(&self, steal: &Steal) {
        let mut tracker = self.pressure.tracker.lock();
        tracker.0 = Tracker::default();
        let blind = steal.mode == StealMode::Always && !self.neighbours.is_empty();
        self.set_reach(if blind { Reach::EVERYONE } else { Reach::CLOSED });
    }
}

impl Shared {
    pub fn review(&self, domain: &Domain, now: Nanos, steal: &Steal) {
        let pressure = &domain.pressure;
        let Some(mut guard) = pressure.tracker.try_lock() else { return };
        let (tracker, last_review) = &mut *guard;
        let now = now.max(*last_review);
        let interval = (nanos(steal.wait) / 2).clamp(50 * MICROSECOND, MILLISECOND);
        pressure.next_review.store(now + interval, Relaxed);

        let has_idle = domain.idle.counts().total() > 0;
        let sample = Sample {
            now,
            workers: domain.workers() as u64,
            depth: if has_idle { 0 } else { domain.depth() as u64 },
            relieved: has_idle || pressure.relieved.swap(false, Relaxed),
            polls: domain.seats().map(|seat| seat.counters.polls.get()).sum(),
            exported: pressure.exported.get(),
            busy: domain.seats().map(|seat| seat.busy_time(now)).sum(),
            usual_poll: domain.outlook.mean_poll[Level::Top as usize].load(Relaxed),
        };
        if ![Reach::CLOSED, Reach::EVERYONE].contains(&domain.reach()) {
            pressure.open_time.add(now - *last_review);
        }
        *last_review = now;
        let reach = tracker.update(sample, steal);
        domain.set_reach(reach);
        drop(guard);
        if sample.depth > 0 && reach != Reach::CLOSED {
            self.notify(domain);
        }
    }
}
