//! How shutdown finds every task, while other threads still wake and spawn.
//!
//! A woken task may be on its way from a registry to a queue. So the queues stay open until every
//! registry is empty, and a waker never has to drop a future itself, perhaps under a lock that the
//! future's destructor needs. Only a spawner can meet a closed queue.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::node::NodeQueue;
use super::registry::Registry;
use crate::pool::sync::{AtomicUsize, thread};
use crate::pool::task::Task;

/// Wakers that use a node's state with no share in the pool. Shutdown waits for them.
#[derive(Default)]
pub struct Visitors(AtomicUsize);

impl Visitors {
    /// Call this while holding a listed task, which keeps shutdown from getting as far as its wait.
    pub fn arrive(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// The `Release` pairs with the `Acquire` in [`Sweep::finish`].
    pub fn leave(&self) {
        self.0.fetch_sub(1, Release);
    }
}

/// Where shutdown came upon a task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Found {
    Queued,
    Suspended,
}

pub struct Sweep<'a, Discard> {
    pub queues: Vec<(&'a NodeQueue, &'a Visitors)>,
    pub registries: Vec<&'a Registry>,
    /// Drops a task, and takes it off its registry.
    pub discard: Discard,
}

impl<Discard: FnMut(Task, Found)> Sweep<'_, Discard> {
    /// Discards the tasks that nobody holds at the moment. Workers may still be running.
    pub fn pass(&mut self) {
        for registry in &self.registries {
            for task in registry.close_and_claim() {
                (self.discard)(task, Found::Suspended);
            }
        }
        for task in self.queues.iter().flat_map(|(queue, _)| queue.drain()) {
            (self.discard)(task, Found::Queued);
        }
    }

    /// Discards the rest, once the workers have gone. Afterwards no waker touches the pool.
    pub fn finish(mut self) {
        self.pass();
        while !self.registries.iter().all(|registry| registry.is_empty()) {
            thread::yield_now();
            self.pass();
        }
        self.queues.iter().for_each(|(queue, _)| queue.close());
        self.pass();
        while self.queues.iter().any(|(_, visitors)| visitors.0.load(Acquire) > 0) {
            thread::yield_now();
        }
    }
}
