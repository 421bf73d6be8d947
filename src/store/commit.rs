//! The way from a finished transaction to a published snapshot.
//!
//! A writer starts from the head: the latest commit, durable or not. So it need not wait for the
//! fsync of the one before it, and commits that queue up behind one fsync share the next. If a
//! commit fails, all that built on it fail too, and the head goes back to the published snapshot.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Instant;

use futures_channel::oneshot;
use parking_lot::Mutex;

use super::disk::Disk;
use super::error::{Error, ErrorKind, Result};
use super::log::Log;
use super::memory::Memory;
use super::snapshot::Snapshot;
use super::table::TableId;
use super::versions::Published;

/// The most commits that join another's fsync, so that a stream of them cannot put it off.
const LARGEST_GROUP: usize = 4096;

/// A transaction's result on its way to the disk.
pub(super) struct Commit {
    snapshot: Arc<Snapshot>,
    logs: Vec<(TableId, Log)>,
    done: oneshot::Sender<Result<()>>,
}

/// Where commits go.
pub(super) enum Route {
    Memory,
    Disk(Sender<Commit>),
    Closed,
}

struct Head {
    snapshot: Arc<Snapshot>,
    route: Route,
    last_failure: Option<Error>,
}

pub(super) struct Pipeline {
    pub published: Published,
    pub memory: Arc<Memory>,
    head: Mutex<Head>,
}

fn closed() -> Error {
    Error::new(ErrorKind::Storage, "The store is closed and takes no more writes")
}

impl Pipeline {
    pub fn new(snapshot: Snapshot, memory: Arc<Memory>, route: Route) -> Arc<Self> {
        let snapshot = Arc::new(snapshot);
        let published = Published::new(snapshot.clone());
        Arc::new(Self {
            published,
            memory,
            head: Mutex::new(Head { snapshot, route, last_failure: None }),
        })
    }

    pub fn head(&self) -> Arc<Snapshot> {
        self.head.lock().snapshot.clone()
    }

    /// Refuses later commits. The disk's thread ends when it has written the earlier ones.
    pub fn close(&self) {
        self.head.lock().route = Route::Closed;
    }

    /// Makes `snapshot`, which was built on `base`, the head. The caller holds the writer's lock.
    pub fn submit(
        &self,
        base: &Arc<Snapshot>,
        snapshot: Arc<Snapshot>,
        logs: Vec<(TableId, Log)>,
    ) -> impl Future<Output = Result<()>> + Send + use<> {
        let (done, outcome) = oneshot::channel();
        let head = &mut *self.head.lock();
        match &head.route {
            _ if !Arc::ptr_eq(base, &head.snapshot) => {
                _ = done.send(Err(head.last_failure.clone().unwrap_or_else(closed)))
            }
            _ if std::ptr::eq(&*snapshot, &*self.published.read()) => _ = done.send(Ok(())),
            Route::Closed => {}
            Route::Memory => {
                head.snapshot = snapshot.clone();
                self.published.publish(snapshot, &self.memory);
                _ = done.send(Ok(()));
            }
            Route::Disk(queue) => {
                if queue.send(Commit { snapshot: snapshot.clone(), logs, done }).is_ok() {
                    head.snapshot = snapshot;
                }
            }
        }
        async { outcome.await.unwrap_or_else(|_| Err(closed())) }
    }

    /// The disk thread's loop.
    pub fn write_commits(&self, mut disk: Disk, queue: &Receiver<Commit>) {
        while let Ok(first) = queue.recv() {
            let (mut latest, mut logs, mut waiting) =
                (first.snapshot, first.logs, vec![first.done]);
            for next in queue.try_iter().take(LARGEST_GROUP) {
                latest = next.snapshot;
                logs.extend(next.logs);
                waiting.push(next.done);
            }
            let durable = self.published.read().share();
            let started = Instant::now();
            let outcome = disk.write(&durable, &latest, logs);
            metrics::histogram!("numapool_commit_duration_seconds").record(started.elapsed());
            match &outcome {
                Ok(()) => self.published.publish(latest, &self.memory),
                Err(error) => {
                    tracing::error!(%error, "a commit failed; reads go on");
                    let mut head = self.head.lock();
                    waiting.extend(queue.try_iter().map(|commit| commit.done));
                    (head.snapshot, head.last_failure) = (durable.clone(), Some(error.clone()));
                }
            }
            waiting.into_iter().for_each(|done| _ = done.send(outcome.clone()));
        }
        if let Err(error) = disk.close(&self.published.read().share()) {
            tracing::warn!(%error, "cannot tidy the data files; they still hold every commit");
        }
    }
}
