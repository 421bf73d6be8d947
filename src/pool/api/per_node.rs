//! One value for each node.

use std::{fmt, panic, thread};

use super::current::current_node;
use super::handle::Handle;
use crate::pool::node_box::NodeBox;
use crate::topology::{CpuSet, NodeId, pin};

/// A copy of something for each node of a pool, in that node's memory: a cache, a counter, a
/// read-only table.
///
/// ```
/// use std::sync::Arc;
/// use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
/// use numapool::{NodeId, PerNode, Pool, Topology};
///
/// let pool = Pool::builder().topology(Topology::synthetic(2, 2, 1)).build()?;
/// let hits = Arc::new(PerNode::new(&pool, |_| AtomicU64::new(0)));
/// let counter = hits.clone();
/// pool.block_on(pool.task().strict(NodeId(1)).spawn_fn(move || counter.local().fetch_add(1, Relaxed)))?;
/// let counts: Vec<_> = hits.iter().map(|(_, count)| count.load(Relaxed)).collect();
/// assert_eq!(counts, [0, 1]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct PerNode<T> {
    copies: Vec<Replica<T>>,
}

struct Replica<T> {
    node: NodeId,
    cpus: CpuSet,
    value: NodeBox<T>,
}

impl<T> PerNode<T> {
    /// Calls `make` for each node in turn, on a thread pinned to that node, so that what it
    /// allocates and fills lands there too. The caller is blocked meanwhile.
    ///
    /// # Panics
    /// If `make` does, or if the system has no thread or no page to give.
    pub fn new(pool: &Handle, mut make: impl FnMut(NodeId) -> T + Send) -> Self
    where
        T: Send,
    {
        let plan = pool.plan();
        let copies = plan.nodes.iter().map(|node| {
            let on_node = || {
                if plan.pinned
                    && let Err(error) = pin::pin_current(&node.cpus)
                {
                    tracing::debug!(node = %node.id, %error, "making a node's value elsewhere");
                }
                NodeBox::new(make(node.id), node.memory).expect("no memory for a node's value")
            };
            let made = thread::scope(|scope| scope.spawn(on_node).join());
            let value = made.unwrap_or_else(|payload| panic::resume_unwind(payload));
            Replica { node: node.id, cpus: node.cpus.clone(), value }
        });
        Self { copies: copies.collect() }
    }

    /// The value of the caller's node, or of the first node if the caller is on none of them.
    #[inline]
    pub fn local(&self) -> &T {
        let own = match current_node() {
            Some(node) => self.get(node),
            None => pin::current_cpu()
                .and_then(|cpu| self.copies.iter().find(|copy| copy.cpus.contains(cpu)))
                .map(|copy| &*copy.value),
        };
        own.unwrap_or(&self.copies[0].value)
    }

    /// The value of `node`, if the pool has workers there.
    #[inline]
    pub fn get(&self, node: NodeId) -> Option<&T> {
        self.iter().find_map(|(id, value)| (id == node).then_some(value))
    }

    /// Every node's value, by rising id.
    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &T)> {
        self.copies.iter().map(|copy| (copy.node, &*copy.value))
    }
}

impl<T: fmt::Debug> fmt::Debug for PerNode<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
