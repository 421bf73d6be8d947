//! Spawning with options: node, priority, group, deadline, admission, and starting inline.

use std::cell::Cell;
use std::fmt;
use std::time::{Duration, Instant};

use super::handle::Handle;
use crate::pool::class::{Level, Mobility, Priority};
use crate::pool::clock::{self, nanos};
use crate::pool::group::Group;
use crate::pool::policy::levels::level_of;
use crate::pool::runtime::admit::{Refusal, Request};
use crate::pool::runtime::context::with_worker_of;
use crate::pool::runtime::shared::Domain;
use crate::pool::task::{Cause, JoinHandle, Marks, Task, Ticket};
use crate::topology::NodeId;

const INLINE_BUDGET: Duration = Duration::from_micros(100);

impl Handle {
    /// Begins a task with options.
    pub fn task(&self) -> TaskBuilder<'_> {
        TaskBuilder {
            handle: self,
            node: None,
            mobility: Mobility::Movable,
            priority: Priority::Normal,
            group: None,
            deadline: None,
            max_wait: None,
            inline_budget: INLINE_BUDGET,
        }
    }
}

/// The options for a task. It is `Copy`, so one set can serve many tasks.
///
/// ```
/// use std::time::{Duration, Instant};
/// use numapool::{NodeId, Pool, Priority, Topology};
///
/// let pool = Pool::builder().topology(Topology::synthetic(2, 2, 1)).build()?;
/// let task = pool
///     .task()
///     .strict(NodeId(1))
///     .priority(Priority::High)
///     .deadline(Instant::now() + Duration::from_secs(60))
///     .spawn(async { numapool::current_node() });
/// assert_eq!(pool.block_on(task)?, Some(NodeId(1)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct TaskBuilder<'a> {
    handle: &'a Handle,
    node: Option<NodeId>,
    mobility: Mobility,
    priority: Priority,
    group: Option<&'a Group>,
    deadline: Option<Instant>,
    max_wait: Option<Duration>,
    inline_budget: Duration,
}

/// A future that was not admitted, untouched, and the reason.
#[non_exhaustive]
pub struct Refused<F> {
    /// The future, to run elsewhere or to drop.
    pub future: F,
    /// Why, and the estimated wait.
    pub refusal: Refusal,
}

impl<'a> TaskBuilder<'a> {
    /// Runs on `node`, unless that is overloaded or has no workers.
    pub fn prefer(self, node: NodeId) -> Self {
        Self { node: Some(node), ..self }
    }

    /// Runs on `node` and nowhere else. If the pool has no workers there, the task is cancelled.
    pub fn strict(self, node: NodeId) -> Self {
        Self { node: Some(node), mobility: Mobility::Strict, ..self }
    }

    /// Marks a task that streams through its node's memory, as a scan does. It would run much
    /// slower elsewhere, so it waits longer before another node may take it.
    pub fn memory_bound(self) -> Self {
        Self { mobility: self.mobility.max(Mobility::MemoryBound), ..self }
    }

    /// The default is [`Priority::Normal`].
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Charges the task's run time to `group`, whose level it then has.
    pub fn group(self, group: &'a Group) -> Self {
        Self { group: Some(group), ..self }
    }

    /// Drops the task unpolled if its turn comes after `deadline`, with an error that
    /// [`is_expired`](crate::JoinError::is_expired). A task that has started runs on.
    ///
    /// ```
    /// let pool = numapool::Pool::builder().workers(1).build()?;
    /// let late = pool.task().deadline(std::time::Instant::now()).spawn(async {});
    /// assert!(pool.block_on(late).unwrap_err().is_expired());
    /// # Ok::<(), numapool::BuildError>(())
    /// ```
    pub fn deadline(self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Has [`Self::try_spawn`] refuse the task if it would wait longer than this.
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait: Some(max_wait), ..self }
    }

    /// How long [`Self::spawn_inline_first`] keeps a task that yields. The default is 100 µs.
    pub fn inline_budget(self, inline_budget: Duration) -> Self {
        Self { inline_budget, ..self }
    }

    /// Queues `future`, whatever the load.
    #[inline]
    pub fn spawn<F>(self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let home = self.handle.shared.place(self.node);
        let (task, handle) = home.new_task(future, self.ticket());
        self.queue(home, task);
        handle
    }

    /// Queues a closure that computes and does not block.
    pub fn spawn_fn<T: Send + 'static>(
        self,
        closure: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        self.spawn(async { closure() })
    }

    /// Queues `future` if its node has room.
    ///
    /// Each node has a quota for each priority. A task holds a place in it from this call until it
    /// starts or is dropped; tasks that are running, suspended or spawned otherwise hold none.
    ///
    /// # Errors
    /// Hands the future back if the quota is used up, the estimated wait is over
    /// [`Self::max_wait`], or the pool is shutting down.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let pool = numapool::Pool::builder().workers(1).build()?;
    /// let answer = match pool.task().max_wait(Duration::from_secs(1)).try_spawn(async { "row" }) {
    ///     Ok(task) => pool.block_on(task)?.to_owned(),
    ///     Err(refused) => format!("busy, retry in {:?}", refused.refusal.estimated_wait),
    /// };
    /// assert_eq!(answer, "row");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn try_spawn<F>(self, future: F) -> Result<JoinHandle<F::Output>, Refused<F>>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let shared = &self.handle.shared;
        let (home, ticket) = (shared.place(self.node), self.ticket());
        let class = (ticket.priority, ticket.level.get());
        if let Err(refusal) = shared.admit(home, class, self.max_wait, Request::Reserve) {
            return Err(Refused { future, refusal });
        }
        let (task, handle) = home.new_task(future, ticket);
        task.ticket.mark(Marks::ADMITTED);
        self.queue(home, task);
        Ok(handle)
    }

    /// Polls `future` on the calling thread, and leaves it to the pool only if it suspends, or
    /// yields after its [`Self::inline_budget`]. Small work so costs no hand-off at all.
    ///
    /// A strict task starts inline only on a worker of its node.
    ///
    /// ```
    /// let pool = numapool::Pool::builder().workers(1).build()?;
    /// let small = pool.task().spawn_inline_first(async { numapool::current_node() });
    /// assert!(small.is_finished());
    /// assert_eq!(pool.block_on(small)?, None); // No worker was involved.
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn spawn_inline_first<F>(self, future: F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let home = self.handle.shared.place(self.node);
        let (task, handle) = home.new_task(future, self.ticket());
        self.start_inline(home, task);
        handle
    }

    fn ticket(&self) -> Ticket {
        let level = level_of(self.priority, self.group.map_or(Level::Top, Group::level));
        // With one queue there is nowhere to go, and the task may use the faster rings.
        let mobility =
            if self.handle.shared.domains.len() > 1 { self.mobility } else { Mobility::Movable };
        Ticket { level: Cell::new(level), priority: self.priority, mobility, ..Ticket::default() }
    }

    fn attach_extras(&self, task: &Task) {
        if let Some(group) = self.group {
            task.extras.group.set(Some(group.clone()));
            task.ticket.mark(Marks::GROUPED);
        }
        if let Some(deadline) = self.deadline {
            task.extras.deadline.set(clock::moment(deadline));
            task.ticket.mark(Marks::DEADLINE);
        }
    }

    fn strict_node(&self) -> Option<NodeId> {
        self.node.filter(|_| self.mobility == Mobility::Strict)
    }

    fn queue(&self, home: &Domain, task: Task) {
        let shared = &self.handle.shared;
        self.attach_extras(&task);
        match self.strict_node().filter(|&node| node != home.key.node) {
            Some(missing) => shared.discard(task, Cause::NoSuchNode(missing), home.guest_tally()),
            None => shared.submit(home, task),
        }
    }

    fn start_inline(&self, home: &Domain, task: Task) {
        let shared = &self.handle.shared;
        let here = with_worker_of(shared, |worker| worker.map(|worker| worker.domain.key.node));
        if self.strict_node().is_some_and(|node| here != Some(node)) {
            return self.queue(home, task);
        }
        self.attach_extras(&task);
        shared.run_inline(home, task, nanos(self.inline_budget));
    }
}

impl<F> fmt::Debug for Refused<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refused").field("refusal", &self.refusal).finish_non_exhaustive()
    }
}

impl<F> fmt::Display for Refused<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.refusal.fmt(f)
    }
}

impl<F> std::error::Error for Refused<F> {}
