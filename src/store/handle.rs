//! The store itself: opening it, and starting reads and writes.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use super::commit::{Pipeline, Route};
use super::disk::Disk;
use super::error::{Error, ErrorKind, Result};
use super::memory::Memory;
use super::pager;
use super::placement::{self, NodeBytes};
use super::snapshot::Snapshot;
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

/// A handle to the store. Dropping the last one closes it.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    pipeline: Arc<Pipeline>,
    writer: Arc<async_lock::Mutex<()>>,
    disk_thread: Mutex<Option<JoinHandle<()>>>,
}

impl Store {
    /// Loads the store in `directory`, or starts one there. It blocks until all is in memory.
    ///
    /// # Errors
    /// A directory that is in use, damaged or from a later version is refused and left as it is.
    pub fn open(directory: &Path, plan: &Plan, options: Options) -> Result<Self> {
        let refused =
            |cause| Error::new(ErrorKind::Storage, format!("cannot start a thread: {cause}"));
        let memory = Memory::new(plan, Some(pager::start(plan).map_err(refused)?));
        let (disk, snapshot) =
            Disk::open(directory, &memory, options.progress.as_deref().unwrap_or(&|_, _| ()))?;
        let (sender, queue) = mpsc::channel();
        let store = Self::new(Pipeline::new(snapshot, memory, Route::Disk(sender)), &options);
        let (pipeline, plan) = (store.0.pipeline.clone(), plan.clone());
        let thread = thread::Builder::new().name("store-commit".into()).spawn(move || {
            plan.release_thread();
            pipeline.write_commits(disk, &queue);
        });
        *store.0.disk_thread.lock() = Some(thread.map_err(refused)?);
        Ok(store)
    }

    /// An empty store that keeps nothing on disk.
    pub fn in_memory(plan: &Plan, options: Options) -> Self {
        let memory = Memory::new(plan, None);
        Self::new(Pipeline::new(Snapshot::default(), memory, Route::Memory), &options)
    }

    fn new(pipeline: Arc<Pipeline>, options: &Options) -> Self {
        pipeline.memory.set_limit(options.memory_limit);
        Self(Arc::new(Inner { pipeline, writer: Arc::default(), disk_thread: Mutex::default() }))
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
        let lock = self.0.writer.lock_arc().await;
        Transaction::new(self.0.pipeline.clone(), lock)
    }

    /// Changes [`Options::memory_limit`].
    pub fn set_memory_limit(&self, limit: Option<u64>) {
        self.0.pipeline.memory.set_limit(limit);
    }

    /// The bytes of all tables, with their copies and the old versions that are still read.
    pub fn memory_used(&self) -> u64 {
        self.0.pipeline.memory.used()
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
