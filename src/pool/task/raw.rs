//! The part of a task that does not depend on its future's type: polling, waking and freeing.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::task::{Context, RawWaker, RawWakerVTable, Waker};

use super::error::{Cause, contain};
use super::recycle;
use super::state::{State, Woken};
use super::ticket::{Extras, Ticket};
use crate::pool::sync::{UnsafeCell, per_thread};

/// The start of every task's allocation. The first cache line holds what is seldom used.
#[repr(C)]
pub struct Header {
    pub extras: Extras,
    pub(super) join_waker: UnsafeCell<Option<Waker>>,
    pub(super) padding: [u8; 8],
    pub(super) state: State,
    pub(super) vtable: &'static Vtable,
    /// The address of the [`Home`](super::Home) that the task was made with.
    pub home: NonNull<()>,
    pub ticket: Ticket,
}

#[cfg(all(not(numapool_loom), target_pointer_width = "64"))]
const _: () = assert!(std::mem::offset_of!(Header, state) == 64 && size_of::<Header>() == 104);

/// The operations that depend on the future's type. Each takes the address of the header.
pub(super) struct Vtable {
    pub poll: unsafe fn(TaskRef, &mut Context<'_>) -> Polled,
    /// Drops the future, and leaves an error as the output.
    pub cancel: unsafe fn(TaskRef, Cause),
    /// Moves the output into the `Option<Result<T, JoinError>>` given, or drops it for null.
    pub take_output: unsafe fn(TaskRef, *mut ()),
    pub schedule: unsafe fn(Task),
    pub layout: Layout,
    pub size_class: Option<usize>,
}

/// How a poll ended.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Polled {
    Ready,
    Panicked,
    /// It was aborted, and has been dropped unpolled.
    Aborted,
    Pending,
    /// Pending, and it woke itself.
    Yielded,
}

per_thread! {
    /// The task whose future this thread is polling or dropping.
    static CURRENT: Cell<*const Header> = Cell::new(ptr::null());
    static WOKE_ITSELF: Cell<bool> = Cell::new(false);
}

/// Shows the task whose code this thread is running.
#[inline]
pub fn with_current<R>(look: impl FnOnce(Option<&Header>) -> R) -> R {
    // SAFETY: a caller up the stack holds the `Task`, and clears the pointer before it lets go.
    look(unsafe { CURRENT.with(Cell::get).as_ref() })
}

/// The address of a task. It carries no right by itself.
#[derive(Clone, Copy)]
pub struct TaskRef(pub(super) NonNull<Header>);

// SAFETY: futures and outputs are `Send`, and every use of the address is `unsafe`.
unsafe impl Send for TaskRef {}

impl TaskRef {
    /// # Safety
    /// The allocation must outlive the reference.
    #[inline]
    pub(super) unsafe fn header<'a>(self) -> &'a Header {
        // SAFETY: the caller's promise.
        unsafe { self.0.as_ref() }
    }

    /// The `Task`, if the task is suspended.
    ///
    /// # Safety
    /// The task must not be freed during the call.
    pub unsafe fn claim(self) -> Option<Task> {
        // SAFETY: the caller's promise.
        unsafe { self.header() }.state.claim().then_some(Task(self))
    }

    /// # Safety
    /// The caller must have made the task active.
    #[inline]
    pub(super) unsafe fn schedule(self) {
        // SAFETY: an active task is allocated, and its right passes to the `Task`.
        unsafe { (self.header().vtable.schedule)(Task(self)) }
    }

    /// # Safety
    /// The caller must be the last owner, and the future, output, group and join waker be gone.
    #[inline]
    pub(super) unsafe fn free(self) {
        // SAFETY: the caller's promise; the vtable describes how the cell was allocated.
        unsafe {
            let vtable = self.header().vtable;
            #[cfg(numapool_loom)] // Shows loom a write, which must come after every other access.
            self.header().join_waker.with_mut(|_| ());
            recycle::free(self.0.cast(), vtable.layout, vtable.size_class);
        }
    }
}

/// The sole right to poll a task. It must end in [`Task::suspend`] or [`Task::finish`].
#[must_use]
pub struct Task(pub(super) TaskRef);

impl Deref for Task {
    type Target = Header;

    #[inline]
    fn deref(&self) -> &Header {
        // SAFETY: an active task is allocated.
        unsafe { self.0.header() }
    }
}

impl Task {
    #[inline]
    pub fn address(&self) -> TaskRef {
        self.0
    }

    /// An address whose low six bits are zero.
    #[inline]
    pub fn into_raw(self) -> *mut u8 {
        self.0.0.as_ptr().cast()
    }

    /// # Safety
    /// `raw` must come from [`Self::into_raw`], and be turned back only once.
    #[inline]
    pub unsafe fn from_raw(raw: *mut u8) -> Self {
        // SAFETY: the caller's promise.
        Self(TaskRef(unsafe { NonNull::new_unchecked(raw.cast()) }))
    }

    /// Starts to fetch the line that a poll needs first, which another core may have written.
    #[inline]
    pub fn prefetch(&self) {
        recycle::prefetch_for_write(self.0.0.cast());
    }

    /// Runs the task's own code. Polls nest when a task starts another inline.
    #[inline]
    fn enter<R>(&self, code: impl FnOnce() -> R) -> (R, bool) {
        let outer = CURRENT.with(|current| current.replace(self.0.0.as_ptr()));
        let outer_woke = WOKE_ITSELF.with(Cell::take);
        let result = code();
        CURRENT.with(|current| current.set(outer));
        (result, WOKE_ITSELF.with(|woke| woke.replace(outer_woke)))
    }

    #[inline]
    pub fn poll(&mut self) -> Polled {
        if self.state.begin_poll().is_aborted() {
            self.cancel(Cause::Aborted);
            return Polled::Aborted;
        }
        // SAFETY: the vtable below keeps the contract. This waker is only lent, and not counted.
        let waker = ManuallyDrop::new(unsafe { Waker::new(self.0.0.as_ptr().cast(), &WAKER) });
        // SAFETY: the stage is ours.
        let poll = || unsafe { (self.vtable.poll)(self.0, &mut Context::from_waker(&waker)) };
        match self.enter(poll) {
            (Polled::Pending, true) => Polled::Yielded,
            (polled, _) => polled,
        }
    }

    #[cold]
    pub fn cancel(&mut self, cause: Cause) {
        // SAFETY: the stage is ours.
        self.enter(|| unsafe { (self.vtable.cancel)(self.0, cause) });
    }

    /// Leaves the task to its wakers, or gives it back if one of them has called already.
    #[inline]
    pub fn suspend(self) -> Option<Self> {
        if self.state.try_suspend() { None } else { Some(self) }
    }

    /// Hands over the output of a task that is ready or cancelled. Its group must be gone.
    #[inline]
    pub fn finish(self) {
        if self.state.load().is_unshared() {
            // SAFETY: nobody else has the address, so the output and the allocation are ours.
            unsafe {
                (self.vtable.take_output)(self.0, ptr::null_mut());
                self.0.free();
            }
        } else if !self.state.try_complete_and_release() {
            self.finish_in_steps();
        }
    }

    fn finish_in_steps(self) {
        let before = self.state.complete();
        if !before.has_handle() {
            // SAFETY: without a handle the output is ours.
            unsafe { (self.vtable.take_output)(self.0, ptr::null_mut()) };
        }
        // SAFETY: the flag was set at completion, so the handle will not touch the slot again.
        let take = || self.join_waker.with_mut(|slot| unsafe { (*slot).take() });
        let join_waker = before.has_join_waker().then(take).flatten();
        if self.state.release_task().is_dead() {
            // SAFETY: we were the last owner.
            unsafe { self.0.free() };
        }
        if let Some(waker) = join_waker {
            contain(|| waker.wake());
        }
    }
}

static WAKER: RawWakerVTable = RawWakerVTable::new(clone_waker, wake, wake_by_ref, drop_waker);

/// # Safety
/// `data` must be that of a live waker, which keeps the task allocated. So for all that follow.
unsafe fn task_of(data: *const ()) -> TaskRef {
    // SAFETY: a waker's data is the address of a header.
    TaskRef(unsafe { NonNull::new_unchecked(data.cast_mut().cast()) })
}

unsafe fn clone_waker(data: *const ()) -> RawWaker {
    // SAFETY: see `task_of`.
    unsafe { task_of(data).header() }.state.add_waker();
    RawWaker::new(data, &WAKER)
}

unsafe fn wake(data: *const ()) {
    // SAFETY: see `task_of`.
    unsafe { notify(task_of(data), true) }
}

unsafe fn wake_by_ref(data: *const ()) {
    // Only the polling thread takes the short way. Any other may hold the same `&Waker`.
    if ptr::eq(CURRENT.with(Cell::get).cast(), data) {
        WOKE_ITSELF.with(|woke| woke.set(true));
    } else {
        // SAFETY: see `task_of`.
        unsafe { notify(task_of(data), false) }
    }
}

#[inline]
unsafe fn notify(task: TaskRef, dropping_waker: bool) {
    // SAFETY: the waker keeps the task allocated for the update, which grants what follows.
    unsafe {
        match task.header().state.wake(dropping_waker) {
            Woken::Schedule => task.schedule(),
            Woken::Free => task.free(),
            Woken::Nothing => {}
        }
    }
}

unsafe fn drop_waker(data: *const ()) {
    // SAFETY: the waker keeps the task allocated for the update, and only the last owner frees.
    unsafe {
        let task = task_of(data);
        if task.header().state.drop_waker().is_dead() {
            task.free();
        }
    }
}
