//! The way from a finished transaction to a published snapshot.
//!
//! A writer starts from the head: the latest commit, durable or not. So it need not wait for the
//! fsync of the one before it, and commits that queue up behind one fsync share the next. If a
//! commit fails, all that built on it fail too, and the head goes back to the published snapshot.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::Instant;

use futures_channel::oneshot;
use parking_lot::Mutex;

use super::disk::Disk;
use super::error::{Error, ErrorKind, Result};
use super::memory::Memory;
use super::snapshot::Snapshot;
use super::table::TableId;
use super::versions::Published;

/// The most commits that join another's fsync, so that a stream of them cannot put it off.
const LARGEST_GROUP: usize = 4096;

/// A transaction's result on its way to the disk.
pub(super) struct Commit {
    snapshot: Arc<Snapshot>,
    changed: BTreeSet<TableId>,
    /// Whether it only waits for those before it.
    is_empty: bool,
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
    /// Whether the disk failed the last write, and has not taken one since.
    pub disk_has_failed: AtomicBool,
    pub failed_commits: AtomicU64,
    head: Mutex<Head>,
}

fn closed() -> Error {
    Error::new(ErrorKind::Storage, "The store is closed and takes no more writes")
}

/// The error for a commit that was never written, because the one that it built on had `failure`.
fn not_written(failure: &Error) -> Error {
    if failure.kind() != ErrorKind::CommitUnknown {
        return failure.clone();
    }
    Error::new(ErrorKind::Storage, "The write was not made, since the disk failed an earlier one")
}

impl Pipeline {
    pub fn new(snapshot: Snapshot, memory: Arc<Memory>, route: Route) -> Arc<Self> {
        let snapshot = Arc::new(snapshot);
        let published = Published::new(snapshot.clone());
        Arc::new(Self {
            published,
            memory,
            disk_has_failed: false.into(),
            failed_commits: 0.into(),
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
        changed: BTreeSet<TableId>,
    ) -> impl Future<Output = Result<()>> + Send + use<> {
        let (done, outcome) = oneshot::channel();
        let head = &mut *self.head.lock();
        match &head.route {
            _ if !Arc::ptr_eq(base, &head.snapshot) => {
                _ = done.send(Err(head.last_failure.clone().unwrap_or_else(closed)))
            }
            _ if std::ptr::eq(&*snapshot, &*self.published.read()) => _ = done.send(Ok(())),
            Route::Closed => _ = done.send(Err(closed())),
            Route::Memory => {
                head.snapshot = snapshot.clone();
                self.published.publish(snapshot, &self.memory);
                _ = done.send(Ok(()));
            }
            Route::Disk(queue) => {
                let is_empty = Arc::ptr_eq(base, &snapshot);
                match queue.send(Commit { snapshot: snapshot.clone(), changed, is_empty, done }) {
                    Ok(()) => head.snapshot = snapshot,
                    Err(unsent) => _ = unsent.0.done.send(Err(closed())),
                }
            }
        }
        let message = "The commit's outcome is unknown: the thread that writes it has ended";
        async move {
            outcome.await.unwrap_or_else(|_| Err(Error::new(ErrorKind::CommitUnknown, message)))
        }
    }

    /// The disk thread's loop.
    pub fn write_commits(&self, mut disk: Disk, queue: &Receiver<Commit>) {
        let mut is_idle = false;
        loop {
            self.disk_has_failed.store(disk.has_failed(), Relaxed);
            let received = match disk.patience(is_idle) {
                Some(patience) => queue.recv_timeout(patience),
                None => queue.recv().map_err(RecvTimeoutError::from),
            };
            is_idle = received.is_err();
            match received {
                Ok(first) => {
                    self.write_group(&mut disk, first, queue);
                    self.memory.free_discarded();
                    disk.after_commit(&self.published.read());
                }
                Err(RecvTimeoutError::Timeout) => disk.while_idle(&self.published.read()),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        if let Err(error) = disk.close() {
            tracing::warn!(%error, "cannot write the last checkpoint; the journal has every commit");
        }
    }

    /// Writes `first` and the commits that wait behind it as one, and answers them.
    fn write_group(&self, disk: &mut Disk, first: Commit, queue: &Receiver<Commit>) {
        let (mut latest, mut changed) = (first.snapshot, first.changed);
        let mut waiting = vec![(first.done, first.is_empty)];
        for next in queue.try_iter().take(LARGEST_GROUP) {
            latest = next.snapshot;
            changed.extend(next.changed);
            waiting.push((next.done, next.is_empty));
        }
        let (durable, started) = (self.published.read().share(), Instant::now());
        let outcome = disk.write(&durable, &latest, &changed);
        if !changed.is_empty() {
            metrics::histogram!("numapool_commit_duration_seconds").record(started.elapsed());
        }
        self.disk_has_failed.store(disk.has_failed(), Relaxed);
        let Err(error) = outcome else {
            self.published.publish(latest, &self.memory);
            // The answers do not wait for it to be freed, but a writer that needs its memory does.
            self.memory.set_aside(durable);
            waiting.into_iter().for_each(|(done, _)| _ = done.send(Ok(())));
            return;
        };
        tracing::error!(%error, "the disk has refused a commit; reads go on");
        self.failed_commits.fetch_add(1, Relaxed);
        let mut head = self.head.lock();
        waiting.extend(queue.try_iter().map(|commit| (commit.done, true)));
        head.snapshot = durable;
        head.last_failure = Some(not_written(&error));
        drop(head);
        for (done, wrote_nothing) in waiting {
            _ = done.send(Err(if wrote_nothing { not_written(&error) } else { error.clone() }));
        }
    }
}
