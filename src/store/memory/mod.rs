//! The store's memory as a whole: an arena for each node, and the limit on their sum.
//!
//! Two sums are limited. The bytes in blocks may reach the limit. The bytes in the chunks that hold
//! those blocks, gaps included, may pass it by a small slack, which bounds what is resident.

mod allowance;
mod arena;
mod pager;
mod scratch;
mod space;

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Weak};

pub(super) use allowance::{Allowance, Mark};
use arena::Arena;
pub(super) use arena::{Block, prefetch, prefetch_item};
use pager::Job;
use parking_lot::Mutex;
pub(super) use scratch::Scratch;

use super::error::{Error, ErrorKind, Result};
use crate::topology::{NodeId, Plan, TablePlacement, TablePolicy};

/// Each arena may have this much mapped beyond its share of the slack: two of its smallest chunks.
const SLACK_PER_ARENA: u64 = 4 << 20;

/// Something that keeps old data alive and can be made to let go.
pub(super) trait Reclaim: Send + Sync {
    fn reclaim(&self);
}

/// The nodes are known by their position in the plan, which is called a home.
pub(super) struct Memory {
    nodes: Vec<(NodeId, Arc<Arena>)>,
    placement: TablePlacement,
    limit: AtomicU64,
    /// The bytes of all [`Charge`]s.
    charged: AtomicU64,
    /// Moves on with each [`Mark`], so that a block's birth says whether it is older than one.
    clock: AtomicU64,
    /// Oldest first.
    reclaimable: Mutex<VecDeque<Weak<dyn Reclaim>>>,
    discarded: Mutex<Vec<Box<dyn Send>>>,
    /// Held while discarded things are freed, so that a writer can wait for their memory.
    freeing: Mutex<()>,
    pager: Sender<Job>,
}

/// Memory outside the arenas that counts against the limit.
pub(super) struct Charge {
    memory: Arc<Memory>,
    bytes: u64,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.memory.charged.fetch_sub(self.bytes, Relaxed);
    }
}

/// The chunks that blocks are to be copied out of. Dropping it ends their evacuation.
pub(super) struct Evacuation<'a> {
    memory: &'a Memory,
    /// Sorted.
    addresses: Vec<Range<usize>>,
}

impl Memory {
    /// Memory with no limit yet, and its pager.
    pub fn start(plan: &Plan) -> io::Result<Arc<Self>> {
        let (pager, jobs) = mpsc::channel();
        let memory = Arc::new(Self {
            nodes: plan.nodes.iter().map(|node| (node.id, Arena::new(node.memory))).collect(),
            placement: plan.tables.clone(),
            limit: u64::MAX.into(),
            charged: 0.into(),
            clock: 0.into(),
            reclaimable: Mutex::default(),
            discarded: Mutex::default(),
            freeing: Mutex::default(),
            pager,
        });
        pager::start(plan, Arc::downgrade(&memory), jobs).map(|()| memory)
    }

    pub fn homes(&self) -> usize {
        self.nodes.len()
    }

    pub fn node(&self, home: usize) -> NodeId {
        self.nodes[home].0
    }

    fn arenas(&self) -> impl Iterator<Item = &Arena> {
        self.nodes.iter().map(|(_, arena)| &**arena)
    }

    pub fn build(&self, home: usize, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<Block> {
        let built = self.nodes[home].1.build(len, self.clock.load(Relaxed), fill);
        let (block, grows) = built.map_err(|cause| {
            Error::new(ErrorKind::OutOfMemory, format!("Out of memory: {cause}"))
        })?;
        if grows {
            _ = self.pager.send(Job::Prefault(home));
        }
        Ok(block)
    }

    pub fn copy(&self, home: usize, bytes: &[u8]) -> Result<Block> {
        self.build(home, bytes.len(), |out| out.copy_from_slice(bytes))
    }

    /// Whether a table belongs on every node. One that was dealt out must first shrink to half the
    /// threshold, so that a table near it does not move at each commit.
    pub fn replicates(&self, database: &str, table: &str, bytes: u64, replicated: bool) -> bool {
        let bytes = if replicated { bytes } else { bytes * 2 };
        self.homes() > 1 && self.placement.policy(database, table, bytes) == TablePolicy::Replicate
    }

    /// Counts `bytes` of the heap as used, for as long as the result is kept.
    pub fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        self.charged.fetch_add(bytes as u64, Relaxed);
        Charge { memory: self.clone(), bytes: bytes as u64 }
    }

    /// The bytes in blocks and charges.
    pub fn used(&self) -> u64 {
        self.arenas().map(Arena::used).sum::<u64>() + self.charged.load(Relaxed)
    }

    /// The bytes in chunks and charges.
    pub fn mapped(&self) -> u64 {
        self.arenas().map(Arena::mapped).sum::<u64>() + self.charged.load(Relaxed)
    }

    /// The bytes in gaps between blocks, beyond those that growth leaves.
    pub fn waste(&self) -> u64 {
        self.arenas().map(Arena::waste).sum()
    }

    pub fn limit(&self) -> u64 {
        self.limit.load(Relaxed)
    }

    pub fn set_limit(&self, limit: Option<u64>) {
        self.limit.store(limit.unwrap_or(u64::MAX), Relaxed);
    }

    /// How far the bytes in chunks may pass the limit.
    pub fn slack(&self) -> u64 {
        self.limit() / 32 + SLACK_PER_ARENA * self.homes() as u64
    }

    /// The bytes that blocks may still take.
    pub fn room(&self) -> u64 {
        self.limit().saturating_sub(self.used())
    }

    /// Notes the present, for a transaction or a statement that starts now.
    pub fn mark(&self) -> Mark {
        Mark { time: self.clock.fetch_add(1, Relaxed) + 1, used: self.used() }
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
        let limit = self.limit();
        let fits = || {
            self.used() + outside <= limit
                && self.mapped() + outside <= limit.saturating_add(self.slack())
        };
        while !fits() {
            self.free_discarded();
            self.release_empty_chunks();
            if fits() {
                break;
            }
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

    /// Whether some reader keeps an old snapshot.
    pub fn has_old_versions(&self) -> bool {
        self.reclaimable.lock().iter().any(|holder| holder.strong_count() > 0)
    }

    /// Drops `garbage` on the pager's thread.
    pub fn discard(&self, garbage: impl Send + 'static) {
        self.set_aside(garbage);
        _ = self.pager.send(Job::FreeDiscarded);
    }

    /// Keeps `garbage` until the next [`free_discarded`](Self::free_discarded).
    pub fn set_aside(&self, garbage: impl Send + 'static) {
        self.discarded.lock().push(Box::new(garbage));
    }

    /// Returns when all that was discarded is free.
    pub fn free_discarded(&self) {
        let _turn = self.freeing.lock();
        // Freeing one thing can discard another.
        while let Some(garbage) = { self.discarded.lock().pop() } {
            drop(garbage);
        }
    }

    pub fn release_empty_chunks(&self) {
        self.arenas().for_each(Arena::release_empty_chunks);
    }

    /// Closes the sparsest chunks of the arena with the most waste. Their blocks come to about `budget` bytes.
    pub fn evacuate(&self, budget: u64) -> Evacuation<'_> {
        let arena = self.arenas().max_by_key(|arena| arena.waste()).expect("a plan has a node");
        let mut addresses = arena.begin_evacuation(budget);
        addresses.sort_by_key(|chunk| chunk.start);
        Evacuation { memory: self, addresses }
    }

    /// Near the limit an arena does without a spare chunk.
    fn add_spare_chunk(&self, home: usize) {
        if self.mapped() < self.limit() - self.limit() / 8 {
            self.nodes[home].1.add_spare_chunk();
        }
    }
}

impl Evacuation<'_> {
    /// Whether `block` is to move.
    pub fn holds(&self, block: &[u8]) -> bool {
        let address = block.as_ptr().addr();
        let next = self.addresses.partition_point(|chunk| chunk.end <= address);
        self.addresses.get(next).is_some_and(|chunk| chunk.contains(&address))
    }
}

impl Drop for Evacuation<'_> {
    fn drop(&mut self) {
        self.memory.arenas().for_each(Arena::end_evacuation);
    }
}
