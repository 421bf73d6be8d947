//! A bounded first-in, first-out ring of tasks, from which any thread may take a batch.
//!
//! A slot holds a task's address, and in its lowest bit the parity of the lap that wrote it. A
//! consumer so learns from the slots alone what is ready, and leaves the tail's cache line to the
//! producers. It reads first and claims afterwards, by moving the head; if the head has moved
//! meanwhile, what it read is thrown away.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use crossbeam_utils::CachePadded;

use crate::pool::sync::{AtomicPtr, AtomicUsize};
use crate::pool::task::Task;

/// The most tasks that one call takes.
pub const MAX_BATCH: usize = 256;
/// In the tail: nothing more may be pushed.
const CLOSED: usize = 1 << (usize::BITS - 1);

pub struct Ring<const SLOTS: usize> {
    head: CachePadded<AtomicUsize>,
    producers: CachePadded<Producers>,
    slots: [AtomicPtr<u8>; SLOTS],
}

#[derive(Default)]
struct Producers {
    tail: AtomicUsize,
    /// A past value of the head, so that producers seldom read the consumers' cache line.
    head_seen: AtomicUsize,
}

impl<const SLOTS: usize> Ring<SLOTS> {
    pub fn new() -> Self {
        let slots = std::array::from_fn(|_| AtomicPtr::new(std::ptr::null_mut()));
        Self { head: CachePadded::default(), producers: CachePadded::default(), slots }
    }

    /// An empty slot has parity 0, so the first lap has 1.
    #[inline]
    fn parity(position: usize) -> usize {
        !(position / SLOTS) & 1
    }

    /// The `Release` pairs with the `Acquire` in [`Self::read`].
    #[inline]
    fn write(&self, position: usize, task: Task) {
        let tagged = task.into_raw().map_addr(|address| address | Self::parity(position));
        self.slots[position % SLOTS].store(tagged, Release);
    }

    #[inline]
    fn read(&self, position: usize) -> Option<*mut u8> {
        let tagged = self.slots[position % SLOTS].load(Acquire);
        (tagged.addr() & 1 == Self::parity(position)).then(|| tagged.map_addr(|bits| bits & !1))
    }

    /// Each `Acquire` pairs with the claim of the consumer that last read the slot at `tail`.
    #[inline]
    fn has_room(&self, tail: usize) -> bool {
        tail < self.producers.head_seen.load(Acquire) + SLOTS || {
            let head = self.head.load(Acquire);
            self.producers.head_seen.store(head, Release);
            tail < head + SLOTS
        }
    }

    /// Pushes with no atomic update. Gives the task back if the ring is full.
    ///
    /// # Safety
    /// No other thread may push at the same time.
    #[inline]
    pub unsafe fn push_alone(&self, task: Task) -> Result<(), Task> {
        let tail = self.producers.tail.load(Relaxed);
        if !self.has_room(tail) {
            return Err(task);
        }
        self.write(tail, task);
        self.producers.tail.store(tail + 1, Relaxed);
        Ok(())
    }

    /// Gives the task back if the ring is full or closed. The `SeqCst` pairs with a sleeper's fence.
    #[inline]
    pub fn push(&self, task: Task) -> Result<(), Task> {
        let advance = |tail| self.has_room(tail).then_some(tail + 1);
        match self.producers.tail.fetch_update(SeqCst, Relaxed, advance) {
            Ok(position) => {
                self.write(position, task);
                Ok(())
            }
            Err(_) => Err(task),
        }
    }

    /// Makes the ring look full for ever.
    pub fn close(&self) {
        self.producers.tail.fetch_or(CLOSED, SeqCst);
    }

    #[inline]
    pub fn pop(&self) -> Option<Task> {
        let mut head = self.head.load(Acquire);
        loop {
            let Some(raw) = self.read(head) else {
                // A slot that a later lap has written looks empty to a stale head.
                let (stale, fresh) = (head, self.head.load(Acquire));
                head = (fresh != stale).then_some(fresh)?;
                continue;
            };
            match self.head.compare_exchange_weak(head, head + 1, AcqRel, Acquire) {
                // SAFETY: the head passes each position once, so the task is ours alone.
                Ok(_) => return Some(unsafe { Task::from_raw(raw) }),
                Err(moved) => head = moved,
            }
        }
    }

    /// Hands up to `limit` of the oldest tasks to `receive`, and says how many.
    #[inline]
    pub fn take(&self, limit: usize, mut receive: impl FnMut(Task)) -> usize {
        let mut batch = [MaybeUninit::uninit(); MAX_BATCH];
        let limit = limit.min(MAX_BATCH).min(SLOTS);
        let mut head = self.head.load(Acquire);
        let count = loop {
            let ready = (head..head + limit).map_while(|position| self.read(position));
            let count = batch.iter_mut().zip(ready).map(|(place, raw)| place.write(raw)).count();
            let claimed = match count {
                0 => {
                    Some(self.head.load(Acquire)).filter(|&fresh| fresh != head).map_or(Ok(0), Err)
                }
                _ => self.head.compare_exchange(head, head + count, AcqRel, Acquire),
            };
            match claimed {
                Ok(_) => break count,
                Err(moved) => head = moved,
            }
        };
        for raw in &batch[..count] {
            // SAFETY: the last round wrote these places, and its claim made the tasks ours alone.
            receive(unsafe { Task::from_raw(raw.assume_init()) });
        }
        count
    }

    /// Whether a task can be taken. It leaves the tail alone.
    #[inline]
    pub fn has_ready(&self) -> bool {
        self.read(self.head.load(Relaxed)).is_some()
    }

    /// Counts a task too whose producer has its position but has yet to write the slot.
    #[inline]
    pub fn len(&self) -> usize {
        let head = self.head.load(Relaxed);
        (self.producers.tail.load(Relaxed) & !CLOSED).saturating_sub(head).min(SLOTS)
    }
}
