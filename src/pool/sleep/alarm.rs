//! Lets the watchdog sleep for as long as the pool is idle.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::parker::Parker;
use crate::pool::sync::{AtomicU8, fence};

#[derive(Default)]
pub struct Alarm {
    dormant: AtomicU8,
    parker: Parker,
}

impl Alarm {
    /// Makes the calling thread the watchdog.
    pub fn attach(&self) {
        self.parker.attach();
    }

    /// A worker calls this after it has shown itself busy and passed a `SeqCst` fence.
    #[inline]
    pub fn rouse(&self) {
        if self.dormant.load(Relaxed) != 0 && self.dormant.swap(0, Relaxed) != 0 {
            self.interrupt();
        }
    }

    pub fn interrupt(&self) {
        self.parker.unpark(|| ());
    }

    pub fn doze(&self, time: Duration) {
        self.parker.park(Some(time));
    }

    /// Sleeps until it is roused, unless a worker `is_busy`.
    pub fn lie_dormant(&self, is_busy: impl FnOnce() -> bool) {
        self.dormant.swap(1, Relaxed);
        fence(SeqCst);
        if !is_busy() {
            self.parker.park(None);
        }
        self.dormant.swap(0, Relaxed);
    }
}
