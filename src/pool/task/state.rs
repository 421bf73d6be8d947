//! A task's life in one word: who owns it, and what has been asked of it.
//!
//! Every change is an `AcqRel` update, so whoever gains a right here sees all that its earlier
//! holder wrote. A task that is spawned, detached and polled once needs one update in all.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::pool::sync::AtomicUsize;

/// A `Task` exists: the task is queued or running.
const ACTIVE: usize = 1;
/// It was woken while active, and must be polled again before it may suspend.
const NOTIFIED: usize = 1 << 1;
/// The future is gone, and the output, if anyone wants it, is in its place.
const COMPLETE: usize = 1 << 2;
const ABORTED: usize = 1 << 3;
/// A `JoinHandle` exists.
const HANDLE: usize = 1 << 4;
/// The join waker is set, and belongs to whoever completes the task.
const JOIN_WAKER: usize = 1 << 5;
/// One owned waker. They are counted in the remaining bits.
const WAKER: usize = 1 << 6;

pub struct State(AtomicUsize);

/// The word at one moment.
#[derive(Clone, Copy)]
pub struct Snapshot(usize);

impl Snapshot {
    pub fn is_complete(self) -> bool {
        self.0 & COMPLETE != 0
    }

    pub fn is_aborted(self) -> bool {
        self.0 & ABORTED != 0
    }

    pub fn has_handle(self) -> bool {
        self.0 & HANDLE != 0
    }

    pub fn has_join_waker(self) -> bool {
        self.0 & JOIN_WAKER != 0
    }

    /// Whether only the `Task` can reach the allocation, now and from now on.
    pub fn is_unshared(self) -> bool {
        !self.has_handle() && self.0 < WAKER
    }

    /// Whether the last owner has gone, so that the allocation must be freed.
    pub fn is_dead(self) -> bool {
        self.0 & (COMPLETE | ACTIVE) == COMPLETE && self.is_unshared()
    }

    fn is_suspended(self) -> bool {
        self.0 & (ACTIVE | COMPLETE) == 0
    }

    fn woken(self) -> usize {
        self.0 | if self.is_suspended() { ACTIVE } else { NOTIFIED }
    }
}

/// What a waker must do next.
pub enum Woken {
    /// It has become the `Task`.
    Schedule,
    Free,
    Nothing,
}

impl State {
    #[inline]
    pub fn new() -> Self {
        Self(AtomicUsize::new(ACTIVE | HANDLE))
    }

    #[inline]
    pub fn load(&self) -> Snapshot {
        Snapshot(self.0.load(Acquire))
    }

    #[inline]
    fn update(&self, mut change: impl FnMut(Snapshot) -> Option<usize>) -> Result<Snapshot, ()> {
        self.0
            .fetch_update(AcqRel, Acquire, |word| change(Snapshot(word)))
            .map(Snapshot)
            .or(Err(()))
    }

    /// Applies `change`, and gives the word as it was before.
    #[inline]
    fn replace(&self, mut change: impl FnMut(Snapshot) -> usize) -> Snapshot {
        self.update(|before| Some(change(before))).expect("the change never declines")
    }

    #[inline]
    fn subtract(&self, owner: usize) -> Snapshot {
        Snapshot(self.0.fetch_sub(owner, AcqRel) - owner)
    }

    #[inline]
    pub fn add_waker(&self) {
        if self.0.fetch_add(WAKER, Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
    }

    #[inline]
    pub fn drop_waker(&self) -> Snapshot {
        self.subtract(WAKER)
    }

    /// Writes even when the flag is set already, so that the next poll sees the waker's data.
    #[inline]
    pub fn wake(&self, dropping_waker: bool) -> Woken {
        let next = |word: Snapshot| word.woken() - if dropping_waker { WAKER } else { 0 };
        match self.replace(next) {
            before if before.is_suspended() => Woken::Schedule,
            before if Snapshot(next(before)).is_dead() => Woken::Free,
            _ => Woken::Nothing,
        }
    }

    /// Asks for the task to be dropped. Says whether the caller has become the `Task`.
    pub fn abort(&self) -> bool {
        self.replace(|word| word.woken() | ABORTED).is_suspended()
    }

    /// Makes the caller the `Task`, if the task is suspended.
    pub fn claim(&self) -> bool {
        self.update(|word| word.is_suspended().then_some(word.0 | ACTIVE)).is_ok()
    }

    /// The coming poll answers every wake so far.
    #[inline]
    pub fn begin_poll(&self) -> Snapshot {
        let word = self.load();
        if word.0 & NOTIFIED == 0 { word } else { Snapshot(self.0.fetch_and(!NOTIFIED, AcqRel)) }
    }

    /// Gives up the `Task`, unless a wake came during the poll.
    #[inline]
    pub fn try_suspend(&self) -> bool {
        self.update(|word| (word.0 & NOTIFIED == 0).then_some(word.0 - ACTIVE)).is_ok()
    }

    /// Hands the output to the handle and gives up the `Task`, if there is nothing else to do.
    #[inline]
    pub fn try_complete_and_release(&self) -> bool {
        let is_simple = |word: Snapshot| word.has_handle() && !word.has_join_waker();
        self.update(|word| is_simple(word).then_some(word.0 + COMPLETE - ACTIVE)).is_ok()
    }

    pub fn complete(&self) -> Snapshot {
        Snapshot(self.0.fetch_or(COMPLETE, AcqRel))
    }

    pub fn release_task(&self) -> Snapshot {
        self.subtract(ACTIVE)
    }

    /// Hands the join waker over, or takes it back. Fails if the task is complete.
    pub fn try_set_join_waker(&self, set: bool) -> bool {
        let flag = if set { JOIN_WAKER } else { 0 };
        self.update(|word| (!word.is_complete()).then_some(word.0 & !JOIN_WAKER | flag)).is_ok()
    }

    /// Gives up the handle. Fails if the task is complete, since the output is then the handle's.
    #[inline]
    pub fn try_detach(&self) -> bool {
        self.update(|word| (!word.is_complete()).then_some(word.0 - HANDLE)).is_ok()
    }

    /// The last owner need not write, since nobody is left to read.
    #[inline]
    pub fn release_handle(&self) -> Snapshot {
        let after = Snapshot(self.load().0 - HANDLE);
        if after.is_dead() { after } else { self.subtract(HANDLE) }
    }
}
