//! The store's memory as a whole: an arena for each node, and the limit on their sum.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::arena::{Arena, Block, Pager};
use super::error::{Error, ErrorKind, Result};
use crate::topology::{NodeId, Plan, TablePlacement, TablePolicy};

/// Something that keeps old data alive and can be made to let go.
pub(super) trait Reclaim: Send + Sync {
    fn reclaim(&self);
}

/// The nodes are known by their position in the plan, which is called a home.
pub(super) struct Memory {
    nodes: Vec<(NodeId, Arc<Arena>)>,
    placement: TablePlacement,
    limit: AtomicU64,
    /// Oldest first.
    reclaimable: Mutex<VecDeque<Weak<dyn Reclaim>>>,
}

impl Memory {
    pub fn new(plan: &Plan, pager: Option<Pager>) -> Arc<Self> {
        let arena = |memory| Arena::new(memory, pager.clone());
        Arc::new(Self {
            nodes: plan.nodes.iter().map(|node| (node.id, arena(node.memory))).collect(),
            placement: plan.tables.clone(),
            limit: AtomicU64::new(u64::MAX),
            reclaimable: Mutex::default(),
        })
    }

    pub fn homes(&self) -> usize {
        self.nodes.len()
    }

    pub fn node(&self, home: usize) -> NodeId {
        self.nodes[home].0
    }

    pub fn build(&self, home: usize, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<Block> {
        let built = self.nodes[home].1.build(len, fill);
        built.map_err(|cause| Error::new(ErrorKind::OutOfMemory, format!("Out of memory: {cause}")))
    }

    /// Whether a table belongs on every node. One that was dealt out must first shrink to half the
    /// threshold, so that a table near it does not move at each commit.
    pub fn replicates(&self, database: &str, table: &str, bytes: u64, replicated: bool) -> bool {
        let bytes = if replicated { bytes } else { bytes * 2 };
        self.homes() > 1 && self.placement.policy(database, table, bytes) == TablePolicy::Replicate
    }

    pub fn used(&self) -> u64 {
        self.nodes.iter().map(|(_, arena)| arena.used()).sum()
    }

    pub fn set_limit(&self, limit: Option<u64>) {
        self.limit.store(limit.unwrap_or(u64::MAX), Ordering::Relaxed);
    }

    /// Notes a holder of old data, to be reclaimed if the limit is reached.
    pub fn offer(&self, holder: Weak<dyn Reclaim>) {
        let mut reclaimable = self.reclaimable.lock();
        if reclaimable.len() == reclaimable.capacity() {
            reclaimable.retain(|holder| holder.strong_count() > 0);
        }
        reclaimable.push_back(holder);
    }

    /// Fails unless the arenas and `outside` more bytes fit in the limit, old snapshots aside.
    pub fn ensure_room(&self, outside: u64) -> Result<()> {
        let limit = self.limit.load(Ordering::Relaxed);
        while self.used() + outside > limit {
            let oldest = self.reclaimable.lock().pop_front().ok_or_else(|| {
                let message = format!(
                    "Out of memory: this write would pass the limit of {limit} bytes; delete data or raise the limit"
                );
                Error::new(ErrorKind::OutOfMemory, message)
            })?;
            oldest.upgrade().inspect(|holder| holder.reclaim());
        }
        Ok(())
    }
}
