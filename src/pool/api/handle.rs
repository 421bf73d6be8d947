//! The cloneable way into a pool.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::block_on::{block_on, refuse_on_worker};
use crate::pool::class::{Level, Priority};
use crate::pool::policy::levels::level_of;
use crate::pool::runtime::admit::{Refusal, Request};
use crate::pool::runtime::context::{enter, with_pool};
use crate::pool::runtime::roster::BuildError;
use crate::pool::runtime::shared::Shared;
use crate::pool::stats::Stats;
use crate::pool::task::{JoinHandle, Ticket};
use crate::topology::{NodeId, Plan};

/// Spawns on a pool, and tunes and watches it, from any thread.
///
/// A handle does not keep its [`Pool`](crate::Pool) running. What is spawned after the pool has
/// gone is dropped unpolled, and its [`JoinHandle`] says so.
///
/// ```
/// let pool = numapool::Pool::builder().workers(2).build()?;
/// let handle = pool.handle().clone();
/// let task = std::thread::spawn(move || handle.spawn(async { 7 })).join().unwrap();
/// assert_eq!(pool.block_on(task)?, 7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Handle {
    pub(super) shared: Arc<Shared>,
}

impl Handle {
    /// The pool that the caller runs in: as a task, a blocking closure or a future in `block_on`.
    ///
    /// # Panics
    /// Outside any pool.
    #[track_caller]
    pub fn current() -> Self {
        Self::try_current().expect(OUTSIDE)
    }

    /// Like [`Self::current`], with `None` outside any pool.
    pub fn try_current() -> Option<Self> {
        with_pool(|pool| pool.cloned()).map(|shared| Self { shared })
    }

    /// Runs `future` on the caller's node, or on the least loaded one if the caller is not a
    /// worker and its node has none to spare.
    #[inline]
    pub fn spawn<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        spawn_plain(&self.shared, None, future)
    }

    /// Runs `future` on `node`, unless that is overloaded or has no workers.
    ///
    /// ```
    /// use numapool::{NodeId, Pool, Topology};
    ///
    /// let pool = Pool::builder().topology(Topology::synthetic(2, 2, 1)).build()?;
    /// let task = pool.spawn_on(NodeId(1), async { numapool::current_node() });
    /// assert_eq!(pool.block_on(task)?, Some(NodeId(1)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn spawn_on<F>(&self, node: NodeId, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        spawn_plain(&self.shared, Some(node), future)
    }

    /// Runs a closure that computes and does not block, as a task.
    ///
    /// ```
    /// let pool = numapool::Pool::builder().workers(1).build()?;
    /// assert_eq!(pool.block_on(pool.spawn_fn(|| 6 * 7))?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn spawn_fn<T: Send + 'static>(
        &self,
        closure: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        self.spawn(async { closure() })
    }

    /// Runs a closure that may block, on a thread apart from the workers.
    ///
    /// ```
    /// let pool = numapool::Pool::builder().workers(1).build()?;
    /// let listing = pool.spawn_blocking(|| std::fs::read_dir("/").map(Iterator::count));
    /// assert!(pool.block_on(listing)?? > 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn spawn_blocking<T: Send + 'static>(
        &self,
        closure: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        self.shared.spawn_blocking(closure)
    }

    /// Runs a closure once on each worker, ahead of its queue, to reach what the threads keep for
    /// themselves: an allocator's cache, a batch of metrics. It gives a handle for each worker.
    ///
    /// Sleeping workers are woken, and a worker that is told to leave meanwhile runs it first.
    ///
    /// ```
    /// use std::collections::HashSet;
    ///
    /// let pool = numapool::Pool::builder().workers(3).build()?;
    /// let calls = pool.broadcast(|| std::thread::current().id());
    /// let threads: HashSet<_> = calls.into_iter().flat_map(numapool::block_on).collect();
    /// assert_eq!(threads.len(), 3);
    /// # Ok::<(), numapool::BuildError>(())
    /// ```
    pub fn broadcast<T: Send + 'static>(
        &self,
        closure: impl Fn() -> T + Send + Sync + 'static,
    ) -> Vec<JoinHandle<T>> {
        self.shared.broadcast(closure)
    }

    /// Runs `future` to its end on the calling thread. It may spawn, and use timers and sockets.
    ///
    /// # Panics
    /// On a worker, where it would hold up other tasks. Use `.await` there.
    #[track_caller]
    pub fn block_on<F: IntoFuture>(&self, future: F) -> F::Output {
        refuse_on_worker();
        enter(&self.shared, || block_on(future))
    }

    /// How long a task of `priority` would wait on `node` before it started. For
    /// [`Priority::Low`] it is the longest wait at any level.
    pub fn estimated_wait(&self, node: NodeId, priority: Priority) -> Duration {
        self.shared.place(Some(node)).estimated_wait(level_of(priority, Level::Top))
    }

    /// Applies the limits of [`TaskBuilder::try_spawn`](crate::TaskBuilder::try_spawn) to work
    /// that the caller is about to do itself.
    ///
    /// # Errors
    /// Says which limit was met. The refusal is counted.
    pub fn admit(
        &self,
        node: NodeId,
        priority: Priority,
        max_wait: Duration,
    ) -> Result<(), Refusal> {
        let class = (priority, level_of(priority, Level::Top));
        self.shared.admit(self.shared.place(Some(node)), class, Some(max_wait), Request::Ask)
    }

    /// The plan in force.
    pub fn plan(&self) -> Arc<Plan> {
        self.shared.plan()
    }

    /// Changes the number of workers on `node`. New ones have started on return. Surplus ones leave
    /// after their present poll, and their tasks, sockets and timers pass to those that stay.
    ///
    /// # Errors
    /// Fails if the pool has no such node, `workers` is out of range, or a thread cannot start.
    /// The pool is then as it was.
    ///
    /// ```
    /// let pool = numapool::Pool::builder().workers(1).build()?;
    /// pool.resize(pool.plan().nodes[0].id, 3)?;
    /// assert_eq!(pool.stats().nodes[0].workers, 3);
    /// # Ok::<(), numapool::BuildError>(())
    /// ```
    pub fn resize(&self, node: NodeId, workers: usize) -> Result<(), BuildError> {
        self.shared.resize(node, workers)
    }

    /// Adopts the worker counts, pins and tuning of `plan` while tasks run.
    ///
    /// # Errors
    /// As for [`Self::resize`], and if `plan` puts workers on other nodes than the pool has.
    pub fn reconfigure(&self, plan: Plan) -> Result<(), BuildError> {
        self.shared.apply(|_| Ok(plan))
    }

    /// Sums the workers' counters, and checks their pins on the way. It waits for no worker.
    pub fn stats(&self) -> Stats {
        self.shared.stats()
    }
}

pub(super) const OUTSIDE: &str =
    "this must be called inside a numapool task or `Handle::block_on`; elsewhere, use a `Handle`";

#[inline(always)]
pub(super) fn spawn_plain<F>(
    shared: &Shared,
    node: Option<NodeId>,
    future: F,
) -> JoinHandle<F::Output>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    let home = shared.place(node);
    let (task, handle) = home.new_task(future, Ticket::default());
    shared.submit(home, task);
    handle
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("workers", &self.plan().workers()).finish_non_exhaustive()
    }
}
