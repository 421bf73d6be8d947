//! A worker's own queue: a ring for each level, and a slot for the task to run next.
//!
//! The slot is how a task hands off to another without waking a peer. Thieves leave it alone;
//! only the watchdog empties it, when the worker is stuck. The rings hold movable tasks only, so
//! a thief from another node may take whatever it finds there.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;

use super::ring::{MAX_BATCH, Ring};
use crate::pool::class::Level;
use crate::pool::sync::{AtomicPtr, store_among_swaps};
use crate::pool::task::Task;

const SLOTS: usize = if cfg!(numapool_loom) { 4 } else { 1024 };
/// How often in a row the slot may go before the ring, so that two tasks cannot starve the rest.
const MAX_HAND_OFFS: u8 = 4;

pub struct LocalQueue {
    next: CachePadded<AtomicPtr<u8>>,
    rings: [Ring<SLOTS>; 3],
    owned: AtomicBool,
}

impl LocalQueue {
    pub fn new() -> Self {
        Self {
            next: CachePadded::new(AtomicPtr::new(ptr::null_mut())),
            rings: std::array::from_fn(|_| Ring::new()),
            owned: AtomicBool::new(false),
        }
    }

    /// The right to push.
    ///
    /// # Panics
    /// If somebody has it.
    pub fn own(&self) -> LocalOwner<'_> {
        assert!(!self.owned.swap(true, Acquire), "two workers share one queue");
        LocalOwner { queue: self, next_level: Cell::new(Level::Top), hand_offs: Cell::new(0) }
    }

    /// Takes the older half of a level's ring, up to `limit`, and says how many that was.
    pub fn steal(&self, level: Level, limit: usize, receive: impl FnMut(Task)) -> usize {
        let ring = &self.rings[level as usize];
        match ring.len().div_ceil(2).min(limit) {
            0 => 0,
            half => ring.take(half, receive),
        }
    }

    /// Takes what is queued, the slot included, and says how many that was.
    pub fn drain(&self, mut receive: impl FnMut(Task)) -> usize {
        let mut count = self.take_next().map(&mut receive).iter().len();
        for ring in &self.rings {
            for _ in 0..ring.len().div_ceil(MAX_BATCH) {
                count += ring.take(MAX_BATCH, &mut receive);
            }
        }
        count
    }

    #[inline]
    fn has_next(&self) -> bool {
        !self.next.load(Relaxed).is_null()
    }

    /// The `Acquire` pairs with the `Release` in [`LocalOwner::put_next`].
    #[inline]
    fn take_next(&self) -> Option<Task> {
        let raw = self.has_next().then(|| self.next.swap(ptr::null_mut(), Acquire))?;
        // SAFETY: the slot holds null or a task, and the swap made that ours alone.
        (!raw.is_null()).then(|| unsafe { Task::from_raw(raw) })
    }

    #[inline]
    pub fn stealable_at(&self, level: Level) -> usize {
        self.rings[level as usize].len()
    }

    #[inline]
    pub fn stealable(&self) -> usize {
        self.rings.iter().map(Ring::len).sum()
    }

    pub fn len(&self) -> usize {
        self.stealable() + usize::from(self.has_next())
    }
}

/// The worker's end of its queue.
pub struct LocalOwner<'a> {
    queue: &'a LocalQueue,
    /// The level of the task in the slot, which may not be read through the shared address.
    next_level: Cell<Level>,
    hand_offs: Cell<u8>,
}

impl LocalOwner<'_> {
    /// Gives the task back if the slot is taken.
    #[inline]
    pub fn put_next(&self, task: Task) -> Result<(), Task> {
        if self.queue.has_next() {
            return Err(task);
        }
        self.next_level.set(task.ticket.level.get());
        store_among_swaps(&self.queue.next, task.into_raw(), Release);
        Ok(())
    }

    pub fn take_next(&self) -> Option<Task> {
        self.hand_offs.set(0);
        self.queue.take_next()
    }

    /// Gives the task back if the ring is full.
    #[inline]
    pub fn push(&self, task: Task, level: Level) -> Result<(), Task> {
        // SAFETY: a queue has one owner, which cannot be shared between threads.
        unsafe { self.queue.rings[level as usize].push_alone(task) }
    }

    #[inline]
    fn has_next_at(&self, level: Level) -> bool {
        self.queue.has_next() && self.next_level.get() == level
    }

    #[inline]
    pub fn pop(&self, level: Level) -> Option<Task> {
        let ring = &self.queue.rings[level as usize];
        if self.has_next_at(level) {
            if self.hand_offs.get() < MAX_HAND_OFFS {
                self.hand_offs.set(self.hand_offs.get() + 1);
                return self.queue.take_next().or_else(|| ring.pop());
            }
            self.hand_offs.set(0);
            return ring.pop().or_else(|| self.queue.take_next());
        }
        self.hand_offs.set(0);
        ring.pop()
    }

    #[inline]
    pub fn has(&self, level: Level) -> bool {
        self.has_next_at(level) || self.queue.stealable_at(level) > 0
    }
}

impl Drop for LocalOwner<'_> {
    fn drop(&mut self) {
        self.queue.owned.store(false, Release);
    }
}
