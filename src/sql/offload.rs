//! Keeps work that cannot yield off the workers.
//!
//! Parsing a huge statement or matching one huge value is a single call, which would hold a worker
//! for as long as it takes. A statement borrows its session and its client's buffers, so it cannot be
//! sent to another thread by itself. Instead its task runs under [`host`], which lends the whole task
//! to a blocking thread for each poll that [`off_worker`] asks for.
//!
//! A scan weighs its rows before it reads them. Any other step that may be long calls [`spend`] first,
//! at a point where the statement has had no effect yet, and the statement is then started again off the
//! workers. There it is [`watched`], so that [`check`] can stop it in the middle of a row.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use super::error::{Result, SqlError};
use super::memory::{Reservation, WorkingMemory};
use super::process::Watch;
use crate::{JoinError, spawn_blocking, yield_now};

/// An estimate of how long some work takes at worst, in nanoseconds.
pub(super) type Cost = f32;

/// The most work that a worker does without a chance to yield.
pub(super) const SLICE: Cost = 4e6;

/// A statement or a packet of more bytes than this may take more than a slice just to be read.
pub const LONG_INPUT: usize = 32 << 10;

/// Where the current poll runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// Not under [`host`], so all work is done where it is.
    Unhosted,
    Worker,
    /// On a worker, and to be polled again on a blocking thread.
    Leaving,
    Blocking,
}

thread_local! {
    static PLACE: Cell<Place> = const { Cell::new(Place::Unhosted) };
    /// What the current poll has spent.
    static SPENT: Cell<Cost> = const { Cell::new(0.0) };
    static WATCH: RefCell<Option<Watch>> = const { RefCell::new(None) };
    /// What [`hold`] has reserved under that watch.
    static HELD: RefCell<Reservation> = RefCell::default();
}

/// Calls `restore` when dropped, so that a panic leaves no thread-local behind.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// The waker of a poll on a blocking thread. It tells the work's wakes from that of the thread's end.
struct Relay {
    woken: AtomicBool,
    task: Waker,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Ordering::SeqCst);
        self.task.wake_by_ref();
    }
}

/// Polls `work` at `place`, and says where its next poll should be.
#[inline]
fn poll_at<F: Future>(
    place: Place,
    work: Pin<&mut F>,
    cx: &mut Context<'_>,
) -> (Poll<F::Output>, Place) {
    let outer = PLACE.replace(place);
    let _restore = OnDrop(|| PLACE.set(outer));
    SPENT.set(0.0);
    (work.poll(cx), PLACE.get())
}

/// Runs `work` in the calling task, and on a blocking thread for as long as it asks for that.
///
/// # Errors
/// If no such thread can be started, or `work` panics on one.
pub async fn host<F>(mut work: Pin<Box<F>>) -> Result<F::Output, JoinError>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    loop {
        let on_worker = poll_fn(|cx| match poll_at(Place::Worker, work.as_mut(), cx) {
            (Poll::Pending, Place::Leaving) => Poll::Ready(Err(cx.waker().clone())),
            (polled, _) => polled.map(Ok),
        });
        let relay = match on_worker.await {
            Ok(output) => return Ok(output),
            Err(task) => Arc::new(Relay { woken: AtomicBool::new(false), task }),
        };
        let waker = Waker::from(relay.clone());
        let polled;
        (polled, work) = spawn_blocking(move || {
            (poll_at(Place::Blocking, work.as_mut(), &mut Context::from_waker(&waker)).0, work)
        })
        .await?;
        if let Poll::Ready(output) = polled {
            return Ok(output);
        }
        let mut is_due = relay.woken.load(Ordering::SeqCst);
        poll_fn(
            |_| if std::mem::replace(&mut is_due, true) { Poll::Ready(()) } else { Poll::Pending },
        )
        .await;
    }
}

/// Runs `work` on blocking threads, and then brings its task back to the workers.
pub async fn off_worker<F: Future>(work: F) -> F::Output {
    Heavy::new(true).run(work).await
}

/// Says whether some work has proved too heavy for the workers. Several tasks may share it.
#[derive(Debug, Default)]
pub(super) struct Heavy(AtomicBool);

impl Heavy {
    pub fn new(has_begun: bool) -> Self {
        Self(AtomicBool::new(has_begun))
    }

    pub fn has_begun(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Called inside [`Heavy::run`], whose work goes on from here off the workers.
    pub async fn begin(&self) {
        self.0.store(true, Ordering::Relaxed);
        if is_on_worker() {
            yield_now().await;
        }
    }

    /// Runs `work` where it is until [`Heavy::begin`], and at its end brings its task back to the workers.
    pub async fn run<F: Future>(&self, work: F) -> F::Output {
        let (mut work, mut has_left) = (pin!(work), false);
        let output = poll_fn(|cx| {
            if self.has_begun() && is_on_worker() {
                PLACE.set(Place::Leaving);
                has_left = true;
                return Poll::Pending;
            }
            work.as_mut().poll(cx)
        })
        .await;
        if has_left {
            yield_now().await;
        }
        output
    }
}

fn is_on_worker() -> bool {
    matches!(PLACE.get(), Place::Worker | Place::Leaving)
}

/// Whether the caller is on a blocking thread that its task was lent to.
#[inline]
pub(super) fn is_off_worker() -> bool {
    PLACE.get() == Place::Blocking
}

/// Calls `work`, during which [`check`] asks `watch`.
pub(super) fn watching<T>(watch: Watch, work: impl FnOnce() -> T) -> T {
    let mut outer = WATCH.replace(Some(watch));
    let _restore = OnDrop(|| {
        if outer.is_none() {
            HELD.take();
        }
        WATCH.set(outer.take());
    });
    work()
}

/// Runs `work`, during which [`check`] asks `watch`.
pub(super) async fn watched<F: Future>(watch: &Watch, work: F) -> F::Output {
    let mut work = pin!(work);
    poll_fn(|cx| watching(watch.clone(), || work.as_mut().poll(cx))).await
}

/// Fails if the caller is part of long work that is to stop.
#[inline(never)]
pub(super) fn check() -> Result<()> {
    WATCH.with_borrow(|watch| watch.as_ref().map_or(Ok(()), Watch::check))
}

/// Counts `bytes`, which one row needs for a moment, against the working memory. On a worker nothing is
/// counted, since rows there are small and workers are few. Any number of statements may be off them.
#[inline]
pub(super) fn hold(bytes: usize) -> Result<()> {
    if bytes <= WorkingMemory::UNCOUNTED {
        return Ok(());
    }
    WATCH.with_borrow(|watch| {
        let Some(watch) = watch else { return Ok(()) };
        HELD.with_borrow_mut(|held| held.grow_to(bytes, watch.account()))
    })
}

/// Announces work that cannot yield. It fails with [`SqlError::heavy`] if that is too much for a worker,
/// so the statement must have had no effect so far.
pub(super) fn spend(cost: Cost) -> Result<()> {
    if PLACE.get() == Place::Unhosted || WATCH.with_borrow(Option::is_some) {
        return check();
    }
    let spent = SPENT.get() + cost;
    SPENT.set(if spent > SLICE { 0.0 } else { spent });
    if spent > SLICE { Err(SqlError::heavy()) } else { Ok(()) }
}

/// [`spend`]s on reading the `bytes` of a statement or of its parameters.
#[inline]
pub(super) fn spend_on_input(bytes: usize) -> Result<()> {
    if bytes > LONG_INPUT { spend(Cost::INFINITY) } else { Ok(()) }
}
