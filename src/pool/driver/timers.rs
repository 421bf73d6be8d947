//! One worker's timers.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use slab::Slab;

use crate::pool::clock::{NEVER, Nanos};
use crate::pool::sync::{AtomicU64, Mutex};
use crate::pool::task::contain;

/// The most timers in a batch. A look fires about one, so a million do not hold up short work.
const BATCH: usize = 256;
/// The coarsest grid for deadlines, about a millisecond.
const MAX_GRAIN: Nanos = 1 << 20;

/// When to fire a timer that is `due`: later by less than its length and than [`MAX_GRAIN`], so
/// that many timers share one wake-up.
pub fn coalesce(due: Nanos, now: Nanos) -> Nanos {
    let grain = 1 << due.saturating_sub(now).clamp(1, MAX_GRAIN).ilog2();
    due.checked_next_multiple_of(grain).unwrap_or(NEVER)
}

/// A deadline, and a number that sets a batch apart from every other.
type BatchKey = (Nanos, u64);

#[derive(Clone, Copy)]
pub struct TimerKey(BatchKey, usize);

pub struct Timers {
    /// The earliest deadline, for a look without the lock.
    next_due: AtomicU64,
    pending: Mutex<Pending>,
}

#[derive(Default)]
struct Pending {
    batches: BTreeMap<BatchKey, Slab<Waker>>,
    issued: u64,
    open: bool,
}

fn wake_all(batch: Slab<Waker>) {
    batch.into_iter().for_each(|(_, waker)| contain(|| waker.wake()));
}

impl Timers {
    pub fn new() -> Self {
        Self { next_due: AtomicU64::new(NEVER), pending: Mutex::default() }
    }

    #[inline]
    pub fn next_due(&self) -> Nanos {
        self.next_due.load(Relaxed)
    }

    /// Fails if there is no worker. Calls `now_first` if the worker may be sleeping too long.
    pub fn insert(&self, due: Nanos, waker: &Waker, now_first: impl FnOnce()) -> Option<TimerKey> {
        let waker = waker.clone();
        let mut pending = self.pending.lock();
        if !pending.open {
            return None;
        }
        let latest = pending.batches.range_mut(..=(due, u64::MAX)).next_back();
        let key = match latest.filter(|(key, batch)| key.0 == due && batch.len() < BATCH) {
            Some((&key, batch)) => TimerKey(key, batch.insert(waker)),
            None => {
                pending.issued += 1;
                let key = (due, pending.issued);
                TimerKey(key, pending.batches.entry(key).or_default().insert(waker))
            }
        };
        if due < self.next_due() {
            self.next_due.store(due, Relaxed);
            drop(pending);
            now_first();
        }
        Some(key)
    }

    /// Whether the timer is still set, to wake the same task as `waker`.
    pub fn will_wake(&self, key: TimerKey, waker: &Waker) -> bool {
        self.pending.lock().batches.get(&key.0).is_some_and(|batch| batch[key.1].will_wake(waker))
    }

    pub fn remove(&self, key: TimerKey) {
        // A timer that has fired needs no lock.
        if self.next_due() > key.0.0 {
            return;
        }
        let mut pending = self.pending.lock();
        let Entry::Occupied(mut batch) = pending.batches.entry(key.0) else { return };
        let waker = batch.get_mut().remove(key.1);
        if batch.get().is_empty() {
            batch.remove();
            self.publish(&pending);
        }
        // A waker's destructor is user code.
        drop(pending);
        drop(waker);
    }

    fn publish(&self, pending: &Pending) {
        self.next_due
            .store(pending.batches.first_key_value().map_or(NEVER, |(key, _)| key.0), Relaxed);
    }

    /// Wakes tasks whose time has come.
    #[inline]
    pub fn fire(&self, now: Nanos) {
        if self.next_due() <= now {
            self.fire_batch(now);
        }
    }

    fn fire_batch(&self, now: Nanos) {
        let mut pending = self.pending.lock();
        let (mut due, mut count) = (Vec::new(), 0);
        while count < BATCH
            && let Some(first) = pending.batches.first_entry().filter(|first| first.key().0 <= now)
        {
            count += first.get().len();
            due.push(first.remove());
        }
        self.publish(&pending);
        drop(pending);
        due.into_iter().for_each(wake_all);
    }

    /// Refuses new timers and wakes every task early, so that it sets its timer elsewhere.
    pub fn close(&self) {
        let mut pending = self.pending.lock();
        pending.open = false;
        let batches = std::mem::take(&mut pending.batches);
        self.publish(&pending);
        drop(pending);
        batches.into_values().for_each(wake_all);
    }

    pub fn open(&self) {
        self.pending.lock().open = true;
    }
}
