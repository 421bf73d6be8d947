//! The part of a task that depends on its future's type.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll};

use super::error::{Cause, JoinError, contain};
use super::join::JoinHandle;
use super::raw::{Header, Polled, Task, TaskRef, Vtable};
use super::recycle;
use super::state::State;
use super::ticket::{Extras, Ticket};
use crate::pool::sync::UnsafeCell;

/// Where a task goes when it is woken.
pub trait Home: Sync {
    /// Queues `task`. From that moment the task may complete, and so `home` may be freed.
    ///
    /// # Safety
    /// `home` must be the one that `task` was made with.
    unsafe fn schedule(home: NonNull<Self>, task: Task);
}

/// The header comes first, so that the two have one address.
#[repr(C, align(64))]
struct Cell<F: Future> {
    header: Header,
    stage: UnsafeCell<Stage<F>>,
}

/// With a tag of its own in front, so that a poll does not look for it deep in a large future.
#[repr(u8)]
enum Stage<F: Future> {
    Running(F),
    Finished(Result<F::Output, JoinError>),
    Empty,
}

/// Makes a task with one allocation at most.
///
/// # Safety
/// `home` must live until the task is complete.
#[inline(always)]
pub unsafe fn new<F, H>(future: F, home: &H, ticket: Ticket) -> (Task, JoinHandle<F::Output>)
where
    F: Future<Output: Send + 'static> + Send + 'static,
    H: Home,
{
    let vtable = Typed::<F, H>::VTABLE;
    let cell = recycle::allocate(vtable.layout, vtable.size_class).cast::<Cell<F>>();
    let header = Header {
        extras: Extras::default(),
        join_waker: UnsafeCell::new(None),
        padding: [0; 8],
        state: State::new(),
        vtable,
        home: NonNull::from(home).cast(),
        ticket,
    };
    // SAFETY: the allocation has the layout of a `Cell<F>`.
    unsafe {
        (&raw mut (*cell.as_ptr()).header).write(header);
        (&raw mut (*cell.as_ptr()).stage).write(UnsafeCell::new(Stage::Running(future)));
    }
    let task = TaskRef(cell.cast());
    (Task(task), JoinHandle { task, output: PhantomData })
}

/// Every function here needs the address of a `Cell<F>` whose stage the caller may touch.
struct Typed<F, H>(PhantomData<(F, H)>);

impl<F: Future, H: Home> Typed<F, H> {
    const VTABLE: &'static Vtable = &Vtable {
        poll: Self::poll,
        cancel: Self::cancel,
        take_output: Self::take_output,
        schedule: Self::schedule,
        layout: Layout::new::<Cell<F>>(),
        size_class: recycle::size_class(Layout::new::<Cell<F>>()),
    };

    #[inline(always)]
    unsafe fn with_stage<R>(task: TaskRef, access: impl FnOnce(*mut Stage<F>) -> R) -> R {
        // SAFETY: the caller's promise.
        unsafe { &(*task.0.cast::<Cell<F>>().as_ptr()).stage }.with_mut(access)
    }

    /// Drops the future where it was pinned, and says whether its destructor panicked.
    #[inline(always)]
    unsafe fn finish(stage: *mut Stage<F>, output: Result<F::Output, JoinError>) -> bool {
        // SAFETY: the stage is ours, and is written again below whether or not this unwinds.
        let dropped = catch_unwind(AssertUnwindSafe(|| unsafe { stage.drop_in_place() }));
        let panicked = dropped.is_err();
        let output = match dropped {
            Ok(()) => output,
            Err(payload) => {
                contain(|| drop(output));
                Err(JoinError::panicked(payload))
            }
        };
        // SAFETY: as above.
        unsafe { stage.write(Stage::Finished(output)) };
        panicked
    }

    unsafe fn poll(task: TaskRef, context: &mut Context<'_>) -> Polled {
        // SAFETY: the stage is ours, and the future stays in it until it is dropped there.
        unsafe {
            Self::with_stage(task, |stage| {
                let Stage::Running(future) = &mut *stage else { return Polled::Ready };
                let poll = || Pin::new_unchecked(future).poll(context);
                let output = match catch_unwind(AssertUnwindSafe(poll)) {
                    Ok(Poll::Pending) => return Polled::Pending,
                    Ok(Poll::Ready(output)) => Ok(output),
                    Err(payload) => Err(JoinError::panicked(payload)),
                };
                let panicked = output.is_err() | Self::finish(stage, output);
                if panicked { Polled::Panicked } else { Polled::Ready }
            })
        }
    }

    unsafe fn cancel(task: TaskRef, cause: Cause) {
        // SAFETY: the stage is ours.
        unsafe { Self::with_stage(task, |stage| Self::finish(stage, Err(JoinError(cause)))) };
    }

    unsafe fn take_output(task: TaskRef, destination: *mut ()) {
        // SAFETY: the stage is ours. The output is read once, as the stage is emptied at once.
        let output = unsafe {
            Self::with_stage(task, |stage| {
                let Stage::Finished(output) = &*stage else { return None };
                let output = std::ptr::read(output);
                stage.write(Stage::Empty);
                Some(output)
            })
        };
        // SAFETY: the caller passes null, or a place of this type.
        match unsafe { destination.cast::<Option<Result<F::Output, JoinError>>>().as_mut() } {
            Some(destination) => *destination = output,
            None => contain(|| drop(output)),
        }
    }

    unsafe fn schedule(task: Task) {
        // SAFETY: `new` stored the address of an `H`.
        unsafe { H::schedule(task.home.cast(), task) }
    }
}
