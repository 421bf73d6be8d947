//! The scans that share the pool, and how much they would delay one more.
//!
//! The pool knows the wait for one turn. Scans take turns, so a long one waits that many times.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

/// So few scans for each worker are no overload, however long they are.
const HARMLESS_PER_WORKER: u64 = 4;
/// A sample moves the mean by this fraction of their difference, and counts as at most this many times the mean.
const DAMPING: u64 = 8;

/// Work is counted in strides, the rows that a scan reads between two chances to yield.
pub struct Backlog {
    /// The scans that are running, and their strides.
    running: Mutex<(u64, u64)>,
    stride_nanos: AtomicU64,
}

/// A scan's part in the backlog, until it is dropped.
pub struct Entry<'a> {
    backlog: &'a Backlog,
    strides: u64,
    /// About how much later it will end than it would on its own.
    pub delay: Duration,
}

impl Default for Backlog {
    fn default() -> Self {
        Self { running: Mutex::default(), stride_nanos: AtomicU64::new(10_000) }
    }
}

impl Backlog {
    pub fn enter(&self, strides: u64, workers: usize) -> Entry<'_> {
        let (mut running, workers) = (self.running.lock(), workers as u64);
        let (scans, their_strides) = *running;
        *running = (scans + 1, their_strides + strides);
        // While it runs, each of the others gets as much done as it does, or ends.
        let ahead = their_strides.min(scans.saturating_mul(strides));
        let nanos = ahead.saturating_mul(self.stride_nanos.load(Relaxed)) / workers;
        let is_crowded = scans >= HARMLESS_PER_WORKER * workers;
        let delay = Duration::from_nanos(if is_crowded { nanos } else { 0 });
        Entry { backlog: self, strides, delay }
    }

    /// Notes how long one stride took. Of two that come at once, one may be lost.
    pub fn sample(&self, took: Duration) {
        let mean = self.stride_nanos.load(Relaxed);
        let sample = (took.as_nanos() as u64).min(DAMPING * mean);
        self.stride_nanos.store(((DAMPING - 1) * mean + sample).div_ceil(DAMPING), Relaxed);
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let mut running = self.backlog.running.lock();
        *running = (running.0 - 1, running.1 - self.strides);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_is_delayed_by_as_much_of_each_other_as_runs_beside_it() {
        let (backlog, ms) = (Backlog::default(), Duration::from_millis(1));
        (0..200).for_each(|_| backlog.sample(ms));
        let delay_ms = |strides| backlog.enter(strides, 2).delay.div_duration_f64(ms).round();
        let mut others: Vec<_> = (0..7).map(|_| backlog.enter(100, 2)).collect();
        assert_eq!(delay_ms(100), 0.0);
        others.push(backlog.enter(100, 2));
        assert_eq!([1, 100, 10_000].map(delay_ms), [4.0, 400.0, 400.0]);
        others.clear();
        assert_eq!(*backlog.running.lock(), (0, 0));
    }
}
