//! The published snapshot, and the ways that readers hold one.
//!
//! A reader notes the snapshot in a slot of its own thread, so reading takes no lock and writes no
//! shared cache line, and an idle thread holds nothing.

use std::ops::Deref;
use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption, Guard};

use super::error::{Error, ErrorKind, Result};
use super::memory::{Memory, Reclaim};
use super::snapshot::Snapshot;

/// A snapshot that can be taken away from those who hold it.
struct Lease(ArcSwapOption<Snapshot>);

impl Reclaim for Lease {
    fn reclaim(&self) {
        self.0.store(None);
    }
}

struct Version {
    snapshot: Arc<Snapshot>,
    lease: Arc<Lease>,
}

impl Version {
    fn new(snapshot: Arc<Snapshot>) -> Arc<Self> {
        Arc::new(Self { lease: Arc::new(Lease(Some(snapshot.clone()).into())), snapshot })
    }
}

/// The latest durable commit.
pub(super) struct Published(ArcSwap<Version>);

impl Published {
    pub fn new(snapshot: Arc<Snapshot>) -> Self {
        Self(ArcSwap::new(Version::new(snapshot)))
    }

    #[inline]
    pub fn read(&self) -> Reader {
        Reader(Held::Latest(self.0.load()))
    }

    pub fn pin(&self) -> Pinned {
        Pinned(self.0.load().lease.clone())
    }

    pub fn publish(&self, snapshot: Arc<Snapshot>, memory: &Memory) {
        let old = self.0.swap(Version::new(snapshot));
        memory.offer(Arc::downgrade(&old.lease) as _);
    }
}

/// The snapshot of a reading transaction. It lasts until a writer needs the memory that it keeps.
#[derive(Clone)]
pub struct Pinned(Arc<Lease>);

impl Pinned {
    /// Holds it for one statement.
    #[inline]
    pub fn read(&self) -> Result<Reader> {
        let guard = self.0.0.load();
        guard.is_some().then_some(Reader(Held::Pinned(guard))).ok_or_else(|| {
            let message =
                "The transaction's snapshot expired to free memory; try restarting transaction";
            Error::new(ErrorKind::SnapshotExpired, message)
        })
    }
}

enum Held {
    Latest(Guard<Arc<Version>>),
    /// Never `None`.
    Pinned(Guard<Option<Arc<Snapshot>>>),
    Shared(Arc<Snapshot>),
}

/// A snapshot, held for one statement.
pub struct Reader(Held);

impl Reader {
    /// The snapshot, for other tasks or for a long time.
    pub fn share(&self) -> Arc<Snapshot> {
        self.arc().clone()
    }

    #[inline]
    fn arc(&self) -> &Arc<Snapshot> {
        match &self.0 {
            Held::Latest(version) => &version.snapshot,
            Held::Pinned(snapshot) => snapshot.as_ref().expect("checked when it was made"),
            Held::Shared(snapshot) => snapshot,
        }
    }
}

impl From<Arc<Snapshot>> for Reader {
    fn from(snapshot: Arc<Snapshot>) -> Self {
        Self(Held::Shared(snapshot))
    }
}

impl Deref for Reader {
    type Target = Snapshot;

    #[inline]
    fn deref(&self) -> &Snapshot {
        self.arc()
    }
}
