//! Makes tasks, and gets new and woken ones into the right queue.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use super::context::{enter, with_worker_of};
use super::shared::{Domain, Shared};
use super::worker::Worker;
use crate::pool::clock;
use crate::pool::policy::placement::{self, Room};
use crate::pool::stats::Samples;
use crate::pool::task::{self, Header, Home, JoinHandle, Marks, Task, Ticket, recycle};
use crate::topology::{NodeId, pin};

thread_local! {
    /// The tasks that this thread is to queue before it samples one.
    static UNTIL_SAMPLE: Cell<u32> = const { Cell::new(0) };
}

/// Picks a few of the tasks that are being queued, to have their wait and their poll timed.
#[inline]
pub fn sample(task: &Header) {
    match UNTIL_SAMPLE.get().checked_sub(1) {
        Some(left) => UNTIL_SAMPLE.set(left),
        None => stamp(task),
    }
}

#[cold]
fn stamp(task: &Header) {
    UNTIL_SAMPLE.set(Samples::ONE_IN - 1);
    let is_new = task.ticket.polls.get() == 0;
    task.ticket.mark(if is_new { Marks::STAMPED.and(Marks::TRACED) } else { Marks::STAMPED });
    task.extras.queued_at.set(clock::now());
}

impl Domain {
    /// A task at home here. The caller has a share in the pool, and queues or ends the task.
    #[inline(always)]
    pub fn new_task<F>(&self, future: F, ticket: Ticket) -> (Task, JoinHandle<F::Output>)
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        // SAFETY: a pool is freed only after its shutdown has completed every task.
        unsafe { task::new(future, self, ticket) }
    }

    fn room(&self) -> Room {
        Room { workers: self.workers(), idle: self.idle.counts().total(), queued: self.queue.len() }
    }
}

impl Worker<'_> {
    #[inline]
    pub fn submit(&self, home: &Domain, task: Task) {
        sample(&task);
        self.tally().queued(task.ticket.priority, 1);
        if ptr::eq(home, self.domain) {
            self.push_handed_off(task);
        } else {
            self.shared.enqueue(home, task, self.tally());
        }
    }
}

impl Shared {
    /// Queues a task from any thread.
    #[inline]
    pub fn submit(&self, home: &Domain, task: Task) {
        with_worker_of(self, |worker| match worker {
            Some(worker) => worker.submit(home, task),
            None => self.submit_as_guest(home, task),
        });
    }

    #[inline]
    fn submit_as_guest(&self, home: &Domain, task: Task) {
        sample(&task);
        home.guest_tally().queued(task.ticket.priority, 1);
        self.enqueue(home, task, home.guest_tally());
    }

    /// The home for a task that the calling thread makes. It is on `node`, if the pool has that.
    #[inline]
    pub fn place(&self, node: Option<NodeId>) -> &Domain {
        let own = with_worker_of(self, |worker| worker.map(|worker| worker.domain.index));
        let home = match own.map(|own| &self.domains[own]) {
            Some(own) if node.is_none_or(|node| node == own.key.node) => own,
            _ if self.domains.len() == 1 => &self.domains[0],
            _ => &self.domains[self.choose_domain(node, own)],
        };
        if own.is_none() {
            recycle::trade_with(home.key.node);
        }
        home
    }

    fn choose_domain(&self, node: Option<NodeId>, own: Option<usize>) -> usize {
        let on_node = node.map_or(0..0, |node| {
            let first = self.domains.partition_point(|domain| domain.key.node < node);
            first..self.domains.partition_point(|domain| domain.key.node <= node)
        });
        let candidates = match (on_node.len(), own) {
            (1, _) => return on_node.start,
            (0, Some(own)) => return own,
            (0, None) => 0..self.domains.len(),
            _ => on_node,
        };
        let own = self.domain_under_caller().filter(|own| candidates.contains(own));
        placement::choose(own, candidates, |index| self.domains[index].room()).unwrap_or(0)
    }

    /// The domain of the CPU that the calling thread is on.
    pub fn domain_under_caller(&self) -> Option<usize> {
        self.domain_of_cpu.get(pin::current_cpu()?.0 as usize)?.map(usize::from)
    }

    pub fn spawn_blocking<T: Send + 'static>(
        self: &Arc<Self>,
        closure: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let (task, handle) = closure_task(closure);
        self.blocking.push(task, || {
            let pool = self.clone();
            self.options.spawn("np-blocking".into(), move || {
                pool.plan().release_thread();
                enter(&pool, || {
                    pool.options.started();
                    pool.blocking.serve();
                    pool.options.stopping();
                });
            })
        });
        handle
    }

    /// Gives each worker an errand that calls `closure`.
    pub fn broadcast<T: Send + 'static>(
        &self,
        closure: impl Fn() -> T + Send + Sync + 'static,
    ) -> Vec<JoinHandle<T>> {
        let (closure, mut handles) = (Arc::new(closure), Vec::new());
        for domain in &self.domains {
            for (index, seat) in domain.seats().enumerate() {
                let pin = seat.pin.lock();
                if pin.thread.is_some() && self.wants(domain, index) {
                    let closure = Arc::clone(&closure);
                    let (task, handle) = closure_task(move || closure());
                    seat.errands.lock().push(task);
                    drop(pin);
                    seat.summon();
                    handles.push(handle);
                }
            }
        }
        handles
    }
}

impl Home for Domain {
    unsafe fn schedule(home: NonNull<Self>, task: Task) {
        // SAFETY: the task was suspended, so it is listed, and shutdown waits for it. Once it is
        // queued, the pool is kept by the calling worker, or else by the count of visitors.
        let (home, pool) = unsafe { (home.as_ref(), &*home.as_ref().pool.as_ptr()) };
        let priority = task.ticket.priority;
        with_worker_of(pool, |worker| match worker {
            Some(worker) => {
                worker.tally().suspended(priority, -1);
                worker.submit(home, task);
            }
            None => {
                home.guests.visitors.arrive();
                home.guest_tally().suspended(priority, -1);
                pool.submit_as_guest(home, task);
                home.guests.visitors.leave();
            }
        });
    }
}

fn closure_task<T: Send + 'static>(
    closure: impl FnOnce() -> T + Send + 'static,
) -> (Task, JoinHandle<T>) {
    // SAFETY: the home is a constant.
    unsafe { task::new(async { closure() }, &NeverSuspends, Ticket::default()) }
}

/// The home of blocking closures and errands.
struct NeverSuspends;

impl Home for NeverSuspends {
    unsafe fn schedule(_: NonNull<Self>, _: Task) {
        unreachable!("a closure finishes in its first poll, so it is never woken");
    }
}
