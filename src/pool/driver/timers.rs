//! One worker's timers.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use crate::pool::clock::{NEVER, Nanos};
use crate::pool::sync::{AtomicU64, Mutex};
use crate::pool::task::contain;

/// The most timers fired at one look, so that a million of them do not hold up short work.
const FIRE_BATCH: usize = 256;

/// A deadline, and a number that sets it apart from its equals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimerKey(Nanos, u64);

pub struct Timers {
    /// The earliest deadline, for a look without the lock.
    next_due: AtomicU64,
    pending: Mutex<Pending>,
}

#[derive(Default)]
struct Pending {
    wakers: BTreeMap<TimerKey, Waker>,
    issued: u64,
    open: bool,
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
        pending.issued += 1;
        let key = TimerKey(due, pending.issued);
        pending.wakers.insert(key, waker);
        if due < self.next_due() {
            self.next_due.store(due, Relaxed);
            drop(pending);
            now_first();
        }
        Some(key)
    }

    /// Whether the timer is still set, to wake the same task as `waker`.
    pub fn will_wake(&self, key: TimerKey, waker: &Waker) -> bool {
        self.pending.lock().wakers.get(&key).is_some_and(|set| set.will_wake(waker))
    }

    pub fn remove(&self, key: TimerKey) {
        let mut pending = self.pending.lock();
        let waker = pending.wakers.remove(&key);
        if key.0 == self.next_due() {
            self.publish(&pending);
        }
        // A waker's destructor is user code.
        drop(pending);
        drop(waker);
    }

    fn publish(&self, pending: &Pending) {
        self.next_due
            .store(pending.wakers.first_key_value().map_or(NEVER, |(key, _)| key.0), Relaxed);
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
        let next =
            || Some(pending.wakers.first_entry().filter(|first| first.key().0 <= now)?.remove());
        let due: Vec<Waker> = std::iter::from_fn(next).take(FIRE_BATCH).collect();
        self.publish(&pending);
        drop(pending);
        due.into_iter().for_each(|waker| contain(|| waker.wake()));
    }

    /// Refuses new timers and wakes every task early, so that it sets its timer elsewhere.
    pub fn close(&self) {
        let mut pending = self.pending.lock();
        pending.open = false;
        let wakers = std::mem::take(&mut pending.wakers);
        self.publish(&pending);
        drop(pending);
        wakers.into_values().for_each(|waker| contain(|| waker.wake()));
    }

    pub fn open(&self) {
        self.pending.lock().open = true;
    }
}
