//! A thread that gives memory back after writes: it purges marks from leaves, and empties sparse chunks.
//!
//! Each step is a commit that changes no row, so it writes nothing to disk and readers notice
//! nothing. Steps are small, since the old blocks stay until the step is published.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, thread};

use futures_channel::oneshot;

use super::commit::Pipeline;
use super::error::Result;
use super::memory::Memory;
use super::transaction::Transaction;
use crate::block_on;
use crate::topology::Plan;

/// How long after a write the tidying starts, unless a writer waits for it.
const DELAY: Duration = Duration::from_secs(1);
/// The bytes that one step copies, by how much room there is.
const STEP_BYTES: std::ops::RangeInclusive<u64> = 256 << 10..=64 << 20;
/// Emptying one chunk may only start another, so a few steps may pass without a gain.
const FUTILE_STEPS: u32 = 8;
/// Less waste is not worth a step.
const LEAST_WASTE: u64 = 2 << 20;

/// A writer that waits for the tidying, if there is one.
type Request = Option<oneshot::Sender<()>>;

/// The way to the thread, which ends when this is dropped.
pub(super) struct Tidier {
    requests: Sender<Request>,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    is_requested: AtomicBool,
    /// The waste that the last tidying could not remove. Another is tried only when it has grown.
    lasting_waste: AtomicU64,
}

impl State {
    fn has_waste(&self, memory: &Memory, least: u64) -> bool {
        let lasting = self.lasting_waste.load(Relaxed);
        memory.waste() > least.max(LEAST_WASTE).max(lasting + lasting / 4)
    }

    /// Whether gaps too small to use could make a write fail well short of the limit.
    fn is_cramped(&self, memory: &Memory) -> bool {
        let unmapped = memory.limit().saturating_sub(memory.mapped());
        self.has_waste(memory, unmapped.max(memory.limit() / 32))
    }
}

impl Tidier {
    pub fn start(
        plan: &Plan,
        pipeline: &Arc<Pipeline>,
        writer: &Arc<async_lock::Mutex<()>>,
    ) -> io::Result<Self> {
        let (state, (requests, queue)) = (Arc::<State>::default(), mpsc::channel());
        let mut work =
            Work { pipeline: Arc::downgrade(pipeline), writer: writer.clone(), ceiling: None };
        let (plan, shared) = (plan.clone(), state.clone());
        thread::Builder::new().name("store-tidier".into()).spawn(move || {
            plan.release_thread();
            work.serve(&shared, &queue);
        })?;
        Ok(Self { requests, state })
    }

    /// Tells of a write. If that should wait for the tidying first, gives what to wait for.
    pub fn before_write(&self, pipeline: &Pipeline) -> Option<oneshot::Receiver<()>> {
        if pipeline.head().has_marks() || self.state.is_cramped(&pipeline.memory) {
            let (done, waiting) = oneshot::channel();
            _ = self.requests.send(Some(done));
            return Some(waiting);
        }
        if !self.state.is_requested.swap(true, Relaxed) {
            _ = self.requests.send(None);
        }
        None
    }
}

struct Work {
    pipeline: Weak<Pipeline>,
    writer: Arc<async_lock::Mutex<()>>,
    /// Set while there are marks: the most that a full store may use as they are purged. A reader
    /// that cannot be made to let go keeps every old block, and the steps must then stop.
    ceiling: Option<u64>,
}

impl Work {
    fn serve(&mut self, state: &State, queue: &Receiver<Request>) {
        while let Ok(mut waiting) = queue.recv() {
            loop {
                if waiting.is_none() {
                    match queue.recv_timeout(DELAY) {
                        Ok(request) => waiting = request,
                        Err(RecvTimeoutError::Timeout) => {}
                        Err(RecvTimeoutError::Disconnected) => return,
                    }
                }
                state.is_requested.store(false, Relaxed);
                let Some(is_settled) = self.tidy(state, waiting.is_some()) else { return };
                // Dropping it lets the writer go on.
                waiting = None;
                if is_settled {
                    break;
                }
            }
        }
    }

    /// Says whether nothing is left to do later, or gives `None` if the store is gone.
    fn tidy(&mut self, state: &State, is_urgent: bool) -> Option<bool> {
        let memory = self.pipeline.upgrade()?.memory.clone();
        let mut ceiling = self.ceiling;
        while self.step(|transaction| purge(transaction, &mut ceiling))? {}
        self.ceiling = ceiling;

        let is_due = |share: u64| {
            state.is_cramped(&memory)
                || !is_urgent && state.has_waste(&memory, memory.used() / share)
        };
        if is_due(8) {
            let (mut least, mut futile) = (memory.waste(), 0);
            while is_due(32) && futile < FUTILE_STEPS && self.step(compact)? {
                futile = if memory.waste() < least { 0 } else { futile + 1 };
                least = least.min(memory.waste());
            }
            state.lasting_waste.store(if is_due(32) { memory.waste() } else { 0 }, Relaxed);
        }
        state.lasting_waste.fetch_min(memory.waste(), Relaxed);
        Some(!memory.has_old_versions() && self.ceiling.is_none())
    }

    /// Commits what `change` does, and frees what that replaces. Says whether it did anything.
    fn step(&self, change: impl FnOnce(&mut Transaction) -> Result<bool>) -> Option<bool> {
        let lock = block_on(self.writer.lock_arc());
        let pipeline = self.pipeline.upgrade()?;
        let mut transaction = Transaction::new(pipeline.clone(), lock);
        let has_changed = change(&mut transaction) == Ok(true);
        // Even an empty commit waits for those before it, whose garbage is then known.
        let committed = block_on(transaction.commit());
        pipeline.memory.free_discarded();
        Some(has_changed && committed.is_ok())
    }
}

fn step_bytes(room: u64) -> u64 {
    (room / 2).clamp(*STEP_BYTES.start(), *STEP_BYTES.end())
}

fn purge(transaction: &mut Transaction, ceiling: &mut Option<u64>) -> Result<bool> {
    let (memory, snapshot) = (transaction.memory().clone(), transaction.snapshot().clone());
    if !snapshot.has_marks() {
        *ceiling = None;
        return Ok(false);
    }
    let ceiling = *ceiling.get_or_insert(memory.used().saturating_add(memory.slack() / 2));
    // Past the limit this ends the leases on old snapshots, which would keep the marked pages.
    if memory.ensure_room(0).is_err() && memory.used() > ceiling {
        return Ok(false);
    }
    let mut budget = step_bytes(memory.room());
    for mut table in snapshot.marked_tables().cloned() {
        table.indexes.iter_mut().try_for_each(|index| index.tree.purge_marks(&mut budget))?;
        transaction.replace_table(table);
    }
    Ok(true)
}

fn compact(transaction: &mut Transaction) -> Result<bool> {
    let (memory, snapshot) = (transaction.memory().clone(), transaction.snapshot().clone());
    let ceiling = memory.limit().saturating_add(memory.slack());
    // Past the limit this ends the leases on old snapshots, which would keep the sparse chunks.
    _ = memory.ensure_room(0);
    let budget = step_bytes(ceiling.saturating_sub(memory.mapped())).min(memory.used() / 8);
    let (evacuation, mut has_moved) = (memory.evacuate(budget), false);
    for table in snapshot.all_tables() {
        if let Some(moved) = table.evacuated(&evacuation)? {
            transaction.replace_table(moved);
            has_moved = true;
        }
    }
    Ok(has_moved)
}
