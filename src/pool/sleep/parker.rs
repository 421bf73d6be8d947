//! Puts one worker to sleep, on a futex or in its epoll, and never loses a wake.

use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::time::Duration;

use crate::pool::sync::{AtomicU8, Mutex, thread};

const AWAKE: u8 = 0;
const NOTIFIED: u8 = 1;

/// Where a worker sleeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bed {
    Futex = 2,
    Epoll = 3,
}

#[derive(Default)]
pub struct Parker {
    state: AtomicU8,
    thread: Mutex<Option<thread::Thread>>,
}

impl Parker {
    /// Makes the calling thread the one that sleeps here.
    pub fn attach(&self) {
        *self.thread.lock() = Some(thread::current());
    }

    /// Runs `wait`, unless a wake has come since the last call. Either way the caller then sees
    /// all that was written before that wake.
    pub fn park_in<R>(&self, bed: Bed, wait: impl FnOnce() -> R) -> Option<R> {
        let unwoken = self.state.compare_exchange(AWAKE, bed as u8, AcqRel, Acquire).is_ok();
        let result = unwoken.then(wait);
        self.state.swap(AWAKE, AcqRel);
        result
    }

    /// Sleeps on the futex. It may return early.
    pub fn park(&self, timeout: Option<Duration>) {
        self.park_in(Bed::Futex, || match timeout {
            #[cfg(not(numapool_loom))]
            Some(timeout) => thread::park_timeout(timeout),
            _ => thread::park(),
        });
    }

    /// Makes a system call only if the worker is asleep.
    pub fn unpark(&self, wake_epoll: impl FnOnce()) {
        let before = self.state.swap(NOTIFIED, AcqRel);
        if before == Bed::Futex as u8 {
            self.thread.lock().iter().for_each(thread::Thread::unpark);
        } else if before == Bed::Epoll as u8 {
            wake_epoll();
        }
    }
}
