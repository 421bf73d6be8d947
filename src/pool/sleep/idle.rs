//! Which of a node's workers are searching for work, and which are asleep.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crossbeam_utils::CachePadded;

use crate::pool::sync::{AtomicU32, Mutex, fence, ordered_by_seq_cst};

const SEARCHER: u32 = 1;
const SLEEPER: u32 = 1 << 16;

#[derive(Default)]
pub struct Idle {
    counts: CachePadded<AtomicU32>,
    /// The last to fall asleep is woken first, so that a light load keeps few caches warm.
    sleepers: Mutex<Vec<usize>>,
}

#[derive(Clone, Copy)]
pub struct IdleCounts(u32);

impl IdleCounts {
    #[inline]
    pub fn searching(self) -> usize {
        (self.0 % SLEEPER) as usize
    }

    #[inline]
    pub fn sleeping(self) -> usize {
        (self.0 / SLEEPER) as usize
    }

    #[inline]
    pub fn total(self) -> usize {
        self.searching() + self.sleeping()
    }

    #[inline]
    fn needs_wake(self) -> bool {
        self.searching() == 0 && self.sleeping() > 0
    }
}

impl Idle {
    #[inline]
    pub fn counts(&self) -> IdleCounts {
        IdleCounts(self.counts.load(Relaxed))
    }

    /// Sees to it that some worker will look at the queues. Says whether any is idle.
    ///
    /// `wake` gets the worker to unpark, which counts as searching from now on.
    #[inline]
    pub fn notify(&self, wake: impl FnOnce(usize)) -> bool {
        ordered_by_seq_cst();
        let counts = IdleCounts(self.counts.load(SeqCst));
        if counts.needs_wake() {
            self.pick_sleeper().map(wake);
        }
        counts.total() > 0
    }

    #[cold]
    fn pick_sleeper(&self) -> Option<usize> {
        let mut sleepers = self.sleepers.lock();
        let worker = sleepers.pop_if(|_| IdleCounts(self.counts.load(SeqCst)).needs_wake())?;
        self.counts.fetch_sub(SLEEPER - SEARCHER, SeqCst);
        Some(worker)
    }

    pub fn begin_search(&self) {
        self.counts.fetch_add(SEARCHER, SeqCst);
    }

    /// Says whether the caller must check for more work, and [`Self::notify`] if there is some.
    #[must_use]
    pub fn end_search(&self) -> bool {
        let before = IdleCounts(self.counts.fetch_sub(SEARCHER, SeqCst));
        fence(SeqCst);
        before.searching() == 1
    }

    /// Has a searcher `park`, unless it turns out to `have_work`. It is a searcher again afterwards.
    pub fn sleep<R>(
        &self,
        worker: usize,
        have_work: impl FnOnce() -> bool,
        park: impl FnOnce() -> R,
    ) -> Option<R> {
        let mut sleepers = self.sleepers.lock();
        sleepers.push(worker);
        self.counts.fetch_add(SLEEPER - SEARCHER, SeqCst);
        drop(sleepers);

        fence(SeqCst);
        let result = (!have_work()).then(park);

        let mut sleepers = self.sleepers.lock();
        if let Some(place) = sleepers.iter().rposition(|&sleeper| sleeper == worker) {
            sleepers.remove(place);
            self.counts.fetch_sub(SLEEPER - SEARCHER, SeqCst);
        }
        result
    }
}
