//! The store itself: opening it, and starting reads and writes.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use super::commit::{Pipeline, Route};
use super::disk::{Directory, Disk, Volume};
use super::error::{Error, ErrorKind, Result};
use super::memory::Memory;
use super::placement::{self, NodeBytes};
use super::snapshot::Snapshot;
use super::tidier::Tidier;
use super::transaction::Transaction;
use super::versions::{Pinned, Reader};
use crate::topology::Plan;

/// Settings for a store.
#[derive(Default)]
pub struct Options {
    /// Writes that would take tables and uncommitted changes past this many bytes fail. Loading is
    /// exempt, so that a store over its limit can still be read and trimmed.
    pub memory_limit: Option<u64>,
    /// Called during the load with the work done and the work in all.
    pub progress: Option<Box<dyn Fn(u64, u64) + Send + Sync>>,
}

/// What stands in the way of reads and writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Health {
    /// Whether the disk failed the last write, and has not taken one since.
    pub disk_has_failed: bool,
    /// How many times the disk has refused a commit.
    pub failed_commits: u64,
    /// How many tables are out of service.
    pub damaged_tables: usize,
}

/// A handle to the store. Dropping the last one closes it.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    pipeline: Arc<Pipeline>,
    writer: Arc<async_lock::Mutex<()>>,
    tidier: Tidier,
    disk_thread: Mutex<Option<JoinHandle<()>>>,
}

fn no_thread(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Storage, format!("cannot start a thread: {cause}"))
}

impl Store {
    /// Loads the store in `directory`, or starts one there. It blocks until all is in memory.
    ///
    /// # Errors
    /// A directory that is in use or from a later version is refused and left as it is. So is one
    /// with damage that cannot be laid to particular tables.
    pub fn open(directory: &Path, plan: &Plan, options: Options) -> Result<Self> {
        Self::open_volume(Arc::new(Directory::lock(directory)?), plan, options)
    }

    /// As [`open`](Self::open), on files that the caller supplies and keeps others away from.
    pub fn open_volume(volume: Arc<dyn Volume>, plan: &Plan, options: Options) -> Result<Self> {
        let memory = Memory::start(plan).map_err(no_thread)?;
        let (disk, snapshot) =
            Disk::open(volume, &memory, options.progress.as_deref().unwrap_or(&|_, _| ()))?;
        let (sender, queue) = mpsc::channel();
        let pipeline = Pipeline::new(snapshot, memory, Route::Disk(sender));
        pipeline.disk_has_failed.store(disk.has_failed(), Relaxed);
        let (store, plan) = (Self::new(pipeline.clone(), plan, &options)?, plan.clone());
        let thread = thread::Builder::new().name("store-commit".into()).spawn(move || {
            plan.release_thread();
            pipeline.write_commits(disk, &queue);
        });
        *store.0.disk_thread.lock() = Some(thread.map_err(no_thread)?);
        Ok(store)
    }

    /// An empty store that keeps nothing on disk.
    ///
    /// # Panics
    /// Panics if a thread cannot be started.
    pub fn in_memory(plan: &Plan, options: Options) -> Self {
        let store = Memory::start(plan).map_err(no_thread).and_then(|memory| {
            Self::new(Pipeline::new(Snapshot::default(), memory, Route::Memory), plan, &options)
        });
        store.unwrap_or_else(|error| panic!("{error}"))
    }

    fn new(pipeline: Arc<Pipeline>, plan: &Plan, options: &Options) -> Result<Self> {
        pipeline.memory.set_limit(options.memory_limit);
        let writer = Arc::default();
        let tidier = Tidier::start(plan, &pipeline, &writer).map_err(no_thread)?;
        Ok(Self(Arc::new(Inner { pipeline, writer, tidier, disk_thread: Mutex::default() })))
    }

    /// The latest durable commit, for one statement.
    #[inline]
    pub fn read(&self) -> Reader {
        self.0.pipeline.published.read()
    }

    /// The latest durable commit, for a reading transaction.
    pub fn pin(&self) -> Pinned {
        self.0.pipeline.published.pin()
    }

    /// Waits to be the one writer. Dropping the future gives up the place in the queue.
    pub async fn begin(&self) -> Transaction {
        let mut lock = self.0.writer.lock_arc().await;
        // What earlier writes have freed must be there for this one.
        if let Some(tidied) = self.0.tidier.before_write(&self.0.pipeline) {
            drop(lock);
            _ = tidied.await;
            lock = self.0.writer.lock_arc().await;
        }
        Transaction::new(self.0.pipeline.clone(), lock)
    }

    /// Whether a transaction is open just now.
    pub fn has_writer(&self) -> bool {
        self.0.writer.try_lock().is_none()
    }

    /// Changes [`Options::memory_limit`].
    pub fn set_memory_limit(&self, limit: Option<u64>) {
        self.0.pipeline.memory.set_limit(limit);
    }

    /// The bytes of all tables, with their copies and the old versions that are still read.
    pub fn memory_used(&self) -> u64 {
        self.0.pipeline.memory.used()
    }

    /// The most that is resident for those bytes, with the gaps between them.
    pub fn memory_mapped(&self) -> u64 {
        self.0.pipeline.memory.mapped()
    }

    /// The state of the disk and of the tables.
    pub fn health(&self) -> Health {
        Health {
            disk_has_failed: self.0.pipeline.disk_has_failed.load(Relaxed),
            failed_commits: self.0.pipeline.failed_commits.load(Relaxed),
            damaged_tables: self.read().all_tables().filter_map(|table| table.damage()).count(),
        }
    }

    /// The bytes on each node.
    pub fn placement(&self) -> Vec<NodeBytes> {
        placement::measure(&self.read(), &self.0.pipeline.memory)
    }

    /// Waits for the commits under way, then unlocks the directory. Later commits fail; reads work.
    pub fn close(&self) {
        self.0.close();
    }
}

impl Inner {
    fn close(&self) {
        self.pipeline.close();
        // The disk's thread can itself drop the last handle, when it wakes a task of a stopped pool.
        if let Some(disk_thread) = self.disk_thread.lock().take()
            && disk_thread.thread().id() != thread::current().id()
        {
            _ = disk_thread.join();
        }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.close();
    }
}
