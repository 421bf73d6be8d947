//! Tells one connection's task to end, or to move to another node.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Poll, Waker};

use parking_lot::Mutex;

/// A query only reads it, so queries share no written line.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Control {
    killed: AtomicBool,
    draining: AtomicBool,
    asked_to_move: AtomicBool,
    moving: AtomicBool,
    task: Mutex<Option<Waker>>,
}

/// Why [`Control::run`] has returned.
#[derive(PartialEq, Eq)]
pub(super) enum Stop {
    Ended,
    /// The work is to go on as a task of another node.
    Moving,
}

impl Control {
    pub(super) fn kill(&self) {
        self.raise(&self.killed);
    }

    pub(super) fn drain(&self) {
        self.raise(&self.draining);
    }

    pub(super) fn ask_to_move(&self) {
        self.raise(&self.asked_to_move);
    }

    pub(super) fn is_draining(&self) -> bool {
        self.draining.load(Relaxed)
    }

    /// Called as the work starts to wait for a command, which is the one place where it moves.
    #[inline]
    pub(super) fn move_if_asked(&self) {
        if self.asked_to_move.load(Relaxed) {
            self.moving.store(true, Relaxed);
        }
    }

    /// The lock sees to it that either a new task finds the flag, or this finds its waker.
    fn raise(&self, flag: &AtomicBool) {
        flag.store(true, Relaxed);
        if let Some(task) = &*self.task.lock() {
            task.wake_by_ref();
        }
    }

    /// Runs the connection's `work` in the calling task until it ends, is killed or moves.
    pub(super) async fn run(&self, mut work: Pin<&mut impl Future<Output = ()>>) -> Stop {
        let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        *self.task.lock() = Some(task);
        poll_fn(|cx| {
            if self.killed.load(Relaxed) || work.as_mut().poll(cx).is_ready() {
                Poll::Ready(Stop::Ended)
            } else if self.moving.load(Relaxed) {
                self.moving.store(false, Relaxed);
                self.asked_to_move.store(false, Relaxed);
                Poll::Ready(Stop::Moving)
            } else {
                Poll::Pending
            }
        })
        .await
    }
}
