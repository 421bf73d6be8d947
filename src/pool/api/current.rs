//! What a task can ask of the pool that it runs in.

use std::future::poll_fn;
use std::task::Poll;

use super::handle::{OUTSIDE, spawn_plain};
use crate::pool::runtime::context::{with_pool, with_worker};
use crate::pool::runtime::preempt;
use crate::pool::task::JoinHandle;
use crate::topology::NodeId;

/// Runs `future` on the caller's pool and node.
///
/// # Panics
/// Outside any pool.
///
/// ```
/// let pool = numapool::Pool::builder().workers(2).build()?;
/// let parent = pool.spawn(async { numapool::spawn(async { 2 }).await });
/// assert_eq!(pool.block_on(parent)??, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[inline]
pub fn spawn<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    with_pool(|pool| spawn_plain(pool.expect(OUTSIDE), None, future))
}

/// Runs a closure that may block, on a thread apart from the workers of the caller's pool.
///
/// # Panics
/// Outside any pool.
pub fn spawn_blocking<T: Send + 'static>(
    closure: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    with_pool(|pool| pool.expect(OUTSIDE).spawn_blocking(closure))
}

/// The node of the worker that runs the caller, or `None` on any other thread.
#[inline]
pub fn current_node() -> Option<NodeId> {
    with_worker(|worker| worker.map(|worker| worker.domain.key.node))
}

/// Yields once, if `wanted` says so when first polled.
#[inline]
fn yield_when(wanted: impl Fn() -> bool) -> impl Future<Output = ()> {
    let mut yielded = false;
    poll_fn(move |context| {
        if std::mem::replace(&mut yielded, true) || !wanted() {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}

/// Lets the tasks that wait at the caller's level run first.
#[inline]
pub fn yield_now() -> impl Future<Output = ()> {
    yield_when(|| true)
}

/// Yields if shorter work waits, or if the caller has had its turn. It is cheap enough to call
/// every microsecond, and on another executor it does nothing.
///
/// These calls are also when a worker in a long task looks at its sockets and timers.
///
/// ```
/// let pool = numapool::Pool::builder().workers(1).build()?;
/// let scan = pool.spawn(async {
///     let mut sum = 0u64;
///     for block in 0..1000u64 {
///         sum += (block * 1000..(block + 1) * 1000).sum::<u64>();
///         numapool::yield_if_needed().await;
///     }
///     sum
/// });
/// assert_eq!(pool.block_on(scan)?, 499_999_500_000);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[inline]
pub fn yield_if_needed() -> impl Future<Output = ()> {
    yield_when(preempt::should_yield)
}

/// Forgets the calling task's run time, which brings it back to level 0.
///
/// A task that serves one request after another calls this between them, or their run times would
/// add up and sink it. A task in a [`Group`](crate::Group) keeps the group's level.
#[inline]
pub fn reset_run_time() {
    preempt::reset_run_time();
}
