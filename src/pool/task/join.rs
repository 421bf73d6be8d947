//! The spawner's end of a task.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::{fmt, ptr};

use super::error::JoinError;
use super::raw::{Header, TaskRef};

/// Gives a task's output when awaited, on any executor. Dropping it lets the task run on.
///
/// ```
/// let pool = numapool::Pool::builder().workers(1).build()?;
/// let endless = pool.spawn(std::future::pending::<()>());
/// endless.abort();
/// assert!(pool.block_on(endless).unwrap_err().is_cancelled());
/// # Ok::<(), numapool::BuildError>(())
/// ```
pub struct JoinHandle<T> {
    pub(super) task: TaskRef,
    pub(super) output: PhantomData<T>,
}

// SAFETY: a shared handle reaches only the atomic state.
unsafe impl<T: Send> Sync for JoinHandle<T> {}
impl<T> Unpin for JoinHandle<T> {}
impl<T> std::panic::UnwindSafe for JoinHandle<T> {}
impl<T> std::panic::RefUnwindSafe for JoinHandle<T> {}

impl<T> JoinHandle<T> {
    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the handle keeps the task allocated.
        unsafe { self.task.header() }
    }

    /// Has the task dropped in place of its next poll. One that finishes first keeps its output.
    pub fn abort(&self) {
        if self.header().state.abort() {
            // SAFETY: the update made the task active.
            unsafe { self.task.schedule() };
        }
    }

    /// Whether awaiting the handle would return at once.
    pub fn is_finished(&self) -> bool {
        self.header().state.load().is_complete()
    }

    /// Replaces the join waker. Fails if the task is complete.
    fn set_waker(&mut self, waker: Option<Waker>) -> bool {
        let header = self.header();
        let state = header.state.load();
        if state.is_complete() || state.has_join_waker() && !header.state.try_set_join_waker(false)
        {
            return false;
        }
        // SAFETY: both uses come while the flag is clear, when the slot is the handle's.
        let replace = |new| header.join_waker.with_mut(|slot| unsafe { slot.replace(new) });
        let wanted = waker.is_some();
        let _earlier = replace(waker);
        if wanted && !header.state.try_set_join_waker(true) {
            replace(None);
            return false;
        }
        true
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if !self.is_finished() && self.set_waker(Some(context.waker().clone())) {
            return Poll::Pending;
        }
        let mut output: Option<Self::Output> = None;
        // SAFETY: the task is complete, so its output, which is a `T`, is the handle's.
        unsafe { (self.header().vtable.take_output)(self.task, (&raw mut output).cast()) };
        Poll::Ready(output.expect("a JoinHandle was polled again after it gave its output"))
    }
}

impl<T> Drop for JoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        let state = self.header().state.load();
        if !state.is_complete() {
            if state.has_join_waker() {
                self.set_waker(None);
            }
            if self.header().state.try_detach() {
                return;
            }
        }
        // SAFETY: the task is complete, so its output is the handle's. Only the last owner frees.
        unsafe {
            (self.header().vtable.take_output)(self.task, ptr::null_mut());
            if self.header().state.release_handle().is_dead() {
                self.task.free();
            }
        }
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").field("finished", &self.is_finished()).finish()
    }
}
