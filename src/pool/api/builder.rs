//! Builds a pool, and owns it.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use super::handle::Handle;
use crate::pool::runtime::roster::BuildError;
use crate::pool::runtime::shared::Shared;
use crate::pool::runtime::threads::ThreadOptions;
use crate::pool::runtime::watchdog;
use crate::topology::{Plan, Topology, TopologyFile, Tuning};

const MAX_BLOCKING_THREADS: usize = 512;

/// A running pool. It dereferences to its [`Handle`], and dropping it shuts it down with no grace.
///
/// ```
/// let pool = numapool::Pool::builder().build()?;
/// let task = pool.spawn(async { 1 });
/// assert_eq!(pool.block_on(task)?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Pool {
    handle: Handle,
    grace: Duration,
}

impl Pool {
    /// By default: this machine, with one worker for each allowed CPU, pinned to its node.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A handle to clone and pass around.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Lets tasks run until none is left or `grace` is over, and drops the rest.
    ///
    /// On return every task has finished or been dropped, exactly once, and every thread has
    /// ended. So it waits past `grace` for a poll or a blocking closure that has begun. Called
    /// from the pool's own task, it returns at once and the rest follows.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let pool = numapool::Pool::builder().workers(1).build()?;
    /// let brief = pool.spawn(numapool::time::sleep(Duration::from_millis(5)));
    /// pool.shutdown(Duration::from_secs(60));
    /// assert!(numapool::block_on(brief).is_ok());
    /// # Ok::<(), numapool::BuildError>(())
    /// ```
    pub fn shutdown(mut self, grace: Duration) {
        self.grace = grace;
    }
}

impl Deref for Pool {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.handle.shared.clone().shut_down(self.grace);
    }
}

/// The settings for a new [`Pool`].
///
/// ```
/// use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
/// use std::time::Duration;
///
/// static STARTED: AtomicUsize = AtomicUsize::new(0);
/// let pool = numapool::Pool::builder()
///     .file("[levels]\nshares = [90, 8, 2]".parse()?)
///     .workers(2)
///     .tune(|tuning| tuning.stall_after = Duration::from_millis(20))
///     .stack_size(8 << 20)
///     .on_thread_start(|| _ = STARTED.fetch_add(1, Relaxed))
///     .build()?;
/// assert_eq!(STARTED.load(Relaxed), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Builder {
    topology: Option<Topology>,
    file: TopologyFile,
    workers: Option<usize>,
    plan: Option<Plan>,
    changes: Vec<TuningChange>,
    options: ThreadOptions,
    max_blocking_threads: Option<usize>,
}

type TuningChange = Box<dyn FnOnce(&mut Tuning) + Send>;

impl Builder {
    /// Plans for this machine instead of the one that is discovered.
    pub fn topology(self, topology: Topology) -> Self {
        Self { topology: Some(topology), ..self }
    }

    /// Follows a topology file.
    pub fn file(self, file: TopologyFile) -> Self {
        Self { file, ..self }
    }

    /// Runs this many workers in all, spread over the nodes by their CPUs.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers: Some(workers), ..self }
    }

    /// Follows a finished plan, in place of a topology, a file and a number of workers.
    pub fn plan(self, plan: Plan) -> Self {
        Self { plan: Some(plan), ..self }
    }

    /// Changes the scheduler's settings, after the file or the plan has had its say.
    pub fn tune(mut self, change: impl FnOnce(&mut Tuning) + Send + 'static) -> Self {
        self.changes.push(Box::new(change));
        self
    }

    /// The stack size of workers and blocking threads, in bytes. The default is Rust's, 2 MiB.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.options.stack_size = Some(bytes);
        self
    }

    /// The most threads that run blocking closures at once. The default is 512.
    pub fn max_blocking_threads(self, threads: usize) -> Self {
        Self { max_blocking_threads: Some(threads), ..self }
    }

    /// Runs on each new worker, once it is pinned, and on each new blocking thread.
    /// It must not resize the pool, which is waiting for it.
    pub fn on_thread_start(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.options.on_start = Some(Box::new(hook));
        self
    }

    /// Runs on each worker and blocking thread after its last task.
    pub fn on_thread_stop(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.options.on_stop = Some(Box::new(hook));
        self
    }

    /// Starts the pool. Every worker is running and pinned on return.
    ///
    /// # Errors
    /// Fails if the file does not fit the machine, if a thread cannot start, or if the file is
    /// strict and pinning or binding fails.
    pub fn build(self) -> Result<Pool, BuildError> {
        let mut plan = match self.plan {
            Some(plan) => plan,
            None => {
                let file = self.workers.into_iter().fold(self.file, TopologyFile::with_workers);
                Plan::new(&self.topology.map_or_else(Topology::discover, Ok)?, &file)?
            }
        };
        self.changes.into_iter().for_each(|change| change(&mut plan.tuning));
        let max_blocking = self.max_blocking_threads.unwrap_or(MAX_BLOCKING_THREADS);
        let shared = Shared::new(plan, self.options, max_blocking)?;
        // From here on, a failure drops the pool and so stops what has started.
        let pool = Pool { handle: Handle { shared: shared.clone() }, grace: Duration::ZERO };
        let watchdog = watchdog::start(&shared)?;
        shared.threads.lock().push(watchdog);
        shared.apply(Ok)?;
        Ok(pool)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("workers", &self.workers).finish_non_exhaustive()
    }
}
