//! Loom runs the shipped queues, task states, sleep protocol and shutdown through their
//! interleavings, with rings of two and four slots. It reports a race, a leak or a deadlock.
#![allow(unsafe_code)]

mod queues;
mod shutdown;
mod sleeping;
mod tasks;

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::queue::{NodeQueue, Registry, Visitors};
use super::sync::UnsafeCell;
use super::task::{self, Home, JoinHandle, Polled, Task, Ticket};

fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(model);
}

/// As much of a domain as the models need.
struct Node {
    queue: NodeQueue,
    registry: Registry,
    visitors: Visitors,
    /// Stands for the pool's memory, which a waker reads after its push and shutdown frees.
    memory: UnsafeCell<()>,
}

// SAFETY: loom checks each access to the one field that is not `Sync`.
unsafe impl Sync for Node {}

impl Home for Node {
    unsafe fn schedule(home: NonNull<Self>, task: Task) {
        // SAFETY: each model keeps its node until its threads have ended.
        let node = unsafe { home.as_ref() };
        node.visitors.arrive();
        assert!(node.queue.push(task).is_ok(), "a waker met a closed queue");
        node.memory.with(|_| ());
        node.visitors.leave();
    }
}

impl Node {
    fn new() -> Arc<Self> {
        let (registry, visitors, memory) =
            (Registry::default(), Visitors::default(), UnsafeCell::new(()));
        Arc::new(Self { queue: NodeQueue::new(), registry, visitors, memory })
    }

    fn task<F>(&self, future: F) -> (Task, JoinHandle<F::Output>)
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        // SAFETY: as above.
        unsafe { task::new(future, self, Ticket::default()) }
    }

    /// A detached task that adds one to `count`.
    fn counting(&self, count: &Count) -> Task {
        let counted = Counted(count.clone());
        self.task(async { drop(counted) }).0
    }
}

fn run_to_end(mut task: Task) {
    assert_eq!(task.poll(), Polled::Ready);
    task.finish();
}

/// Not loom's atomic, so that counting orders nothing.
type Count = Arc<AtomicUsize>;

struct Counted(Count);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
    }
}
