//! The open connections: which node each lives on, and how to stop them.

use std::collections::{BTreeMap, HashMap};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Poll, Waker};
use std::time::Duration;

use crate::topology::{NodeId, Plan};

#[derive(Default)]
pub(super) struct Registry {
    open: Mutex<Open>,
    emptied: Condvar,
}

#[derive(Default)]
struct Open {
    controls: HashMap<u32, Arc<Control>>,
    per_node: BTreeMap<NodeId, usize>,
}

/// One connection's place in the registry, given up on drop.
pub(super) struct Ticket {
    registry: Arc<Registry>,
    pub(super) id: u32,
    pub(super) node: NodeId,
    pub(super) control: Arc<Control>,
}

/// Tells one connection to end. Its own task only reads it, so queries share no written line.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Control {
    killed: AtomicBool,
    draining: AtomicBool,
    task: OnceLock<Waker>,
}

impl Registry {
    fn open(&self) -> MutexGuard<'_, Open> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives connection `id` the node with the fewest connections for each worker, unless `limit`
    /// are open already.
    pub(super) fn admit(self: &Arc<Self>, id: u32, plan: &Plan, limit: usize) -> Option<Ticket> {
        let mut open = self.open();
        if open.controls.len() >= limit || open.controls.contains_key(&id) {
            return None;
        }
        let loads = plan.nodes.iter().map(|node| {
            (node.id, open.per_node.get(&node.id).copied().unwrap_or(0), node.workers.len())
        });
        let (node, ..) = loads.min_by(|a, b| (a.1 * b.2).cmp(&(b.1 * a.2)))?;
        *open.per_node.entry(node).or_default() += 1;
        let control = Arc::<Control>::default();
        open.controls.insert(id, Arc::clone(&control));
        Some(Ticket { registry: Arc::clone(self), id, node, control })
    }

    pub(super) fn count(&self) -> usize {
        self.open().controls.len()
    }

    pub(super) fn count_on(&self, node: NodeId) -> usize {
        self.open().per_node.get(&node).copied().unwrap_or(0)
    }

    /// Asks every connection to end after its statement, and blocks until all have or `limit`
    /// has passed. Returns how many are left.
    pub(super) fn drain(&self, limit: Duration) -> usize {
        let controls: Vec<_> = self.open().controls.values().cloned().collect();
        controls.iter().for_each(|control| control.raise(&control.draining));
        let waited =
            self.emptied.wait_timeout_while(self.open(), limit, |open| !open.controls.is_empty());
        waited.unwrap_or_else(PoisonError::into_inner).0.controls.len()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut open = self.registry.open();
        open.controls.remove(&self.id);
        open.per_node.entry(self.node).and_modify(|count| *count -= 1);
        if open.controls.is_empty() {
            self.registry.emptied.notify_all();
        }
    }
}

impl Control {
    pub(super) fn kill(&self) {
        self.raise(&self.killed);
    }

    pub(super) fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    fn raise(&self, flag: &AtomicBool) {
        flag.store(true, Ordering::Relaxed);
        // Pairs with the fence in `run`: either the task sees the flag, or this sees its waker.
        std::sync::atomic::fence(Ordering::SeqCst);
        if let Some(task) = self.task.get() {
            task.wake_by_ref();
        }
    }

    /// Runs the connection's whole `work` until it ends or is killed.
    pub(super) async fn run(&self, mut work: Pin<&mut impl Future<Output = ()>>) {
        let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        self.task.get_or_init(|| task);
        std::sync::atomic::fence(Ordering::SeqCst);
        poll_fn(|cx| match self.killed.load(Ordering::Relaxed) {
            true => Poll::Ready(()),
            false => work.as_mut().poll(cx),
        })
        .await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Topology;

    #[test]
    fn connections_follow_the_workers_and_refill_the_node_that_lost_some() {
        let file = "[[node]]\nid = 1\nworkers = 4".parse().unwrap();
        let plan = Plan::new(&Topology::synthetic(2, 2, 1), &file).unwrap();
        let registry = Arc::<Registry>::default();
        let counts = || [0, 1].map(|node| registry.count_on(NodeId(node)));
        let admit = |ids: std::ops::Range<u32>| ids.filter_map(|id| registry.admit(id, &plan, 30));

        let mut tickets: Vec<_> = admit(0..40).collect();
        assert_eq!(counts(), [10, 20]);
        tickets.retain(|ticket| ticket.node == NodeId(1));
        tickets.extend(admit(40..50));
        assert_eq!(counts(), [10, 20]);
        drop(tickets);
        assert_eq!(registry.drain(Duration::ZERO), 0);
    }
}
