//! What all sessions share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::backlog::Backlog;
use super::error::{Result, SqlError};
use super::limits::Limits;
use super::locks::Locks;
use super::memory::{Accounts, WorkingMemory};
use super::process::{Login, Process};
use crate::Handle;
use crate::store::Store;

/// The version that clients are told. They choose their dialect by its first part.
pub const SERVER_VERSION: &str = concat!("8.0.40-numapool-", env!("CARGO_PKG_VERSION"));

/// Rows read by scan tasks, by whether the task ran on the node that holds them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ScanCounts {
    /// Rows read on their own node.
    pub local_rows: u64,
    /// Rows read from another node.
    pub remote_rows: u64,
}

/// A store, the pool that reads it, and the list of sessions.
pub struct Engine {
    /// Tells this engine's plans from another's in a worker's cache.
    pub(super) id: u64,
    store: Store,
    pool: Handle,
    limits_version: AtomicU64,
    locks: Locks,
    memory: CachePadded<Accounts>,
    /// Kept off the cache lines above, which every statement reads.
    busy: CachePadded<Busy>,
}

#[derive(Default)]
struct Busy {
    limits: Mutex<Limits>,
    processes: Mutex<BTreeMap<u32, Arc<Process>>>,
    last_connection_id: AtomicU32,
    backlog: Arc<Backlog>,
    local_rows: AtomicU64,
    remote_rows: AtomicU64,
}

impl Engine {
    /// An engine over `store` whose large reads run on `pool`.
    pub fn new(store: Store, pool: Handle, limits: Limits) -> Arc<Self> {
        static ENGINES: AtomicU64 = AtomicU64::new(0);
        let memory = CachePadded::new(Accounts::new(&limits));
        let busy = CachePadded::new(Busy { limits: Mutex::new(limits), ..Busy::default() });
        Arc::new(Self {
            id: ENGINES.fetch_add(1, Ordering::Relaxed),
            store,
            pool,
            limits_version: AtomicU64::new(0),
            memory,
            locks: Locks::default(),
            busy,
        })
    }

    /// The tables.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The budgets that all buffers draw on, as root sees them. A session uses its own account's.
    pub fn working_memory(&self) -> &Arc<WorkingMemory> {
        self.memory.root()
    }

    pub(super) fn memory_of(&self, login: &Login) -> Arc<WorkingMemory> {
        self.memory.of(login)
    }

    pub(super) fn pool(&self) -> &Handle {
        &self.pool
    }

    pub(super) fn backlog(&self) -> &Arc<Backlog> {
        &self.busy.backlog
    }

    /// Changes the limits. Each session follows them from its next statement.
    pub fn set_limits(&self, limits: Limits) {
        self.memory.set_limits(&limits);
        *self.busy.limits.lock() = limits;
        self.limits_version.fetch_add(1, Ordering::Release);
    }

    pub(super) fn limits(&self) -> Limits {
        self.busy.limits.lock().clone()
    }

    #[inline]
    pub(super) fn limits_version(&self) -> u64 {
        self.limits_version.load(Ordering::Acquire)
    }

    /// An id that is not 0 and that no open session has.
    pub fn next_connection_id(&self) -> u32 {
        loop {
            let id = self.busy.last_connection_id.fetch_add(1, Ordering::Relaxed).wrapping_add(1);
            if id != 0 && !self.busy.processes.lock().contains_key(&id) {
                return id;
            }
        }
    }

    /// How many sessions are open.
    pub fn session_count(&self) -> usize {
        self.busy.processes.lock().len()
    }

    /// The work of all pooled scans so far.
    pub fn scan_counts(&self) -> ScanCounts {
        ScanCounts {
            local_rows: self.busy.local_rows.load(Ordering::Relaxed),
            remote_rows: self.busy.remote_rows.load(Ordering::Relaxed),
        }
    }

    pub(super) fn count_scan(&self, counts: ScanCounts) {
        self.busy.local_rows.fetch_add(counts.local_rows, Ordering::Relaxed);
        self.busy.remote_rows.fetch_add(counts.remote_rows, Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn locks(&self) -> &Locks {
        &self.locks
    }

    pub(super) fn register(&self, process: &Arc<Process>) {
        self.busy.processes.lock().insert(process.login.id, process.clone());
    }

    pub(super) fn unregister(&self, id: u32) {
        self.busy.processes.lock().remove(&id);
    }

    pub(super) fn processes(&self, viewer: &Login) -> Vec<Arc<Process>> {
        self.busy
            .processes
            .lock()
            .values()
            .filter(|process| process.is_visible_to(viewer))
            .cloned()
            .collect()
    }

    pub(super) fn kill(&self, by: &Login, id: u32, query_only: bool) -> Result<()> {
        let process = self.busy.processes.lock().get(&id).cloned();
        let process =
            process.ok_or_else(|| SqlError::general(1094, format!("Unknown thread id: {id}")))?;
        if !process.is_visible_to(by) {
            return Err(SqlError::general(1095, format!("You are not owner of thread {id}")));
        }
        process.kill(query_only);
        Ok(())
    }
}
