//! The published snapshot, and the ways that readers hold one.
//!
//! A reader notes the snapshot in a slot of its own thread, so reading takes no lock and writes no
//! shared cache line, and an idle thread holds nothing. Whatever waits holds only a lease, which a
//! writer that needs the memory can end.

use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, ArcSwapOption, Guard};

use super::error::{Error, ErrorKind, Result};
use super::memory::{Memory, Reclaim};
use super::snapshot::Snapshot;

/// How long a writer that ends a lease waits for the readers that are in the middle of a stride.
const STRIDE_WAIT: Duration = Duration::from_millis(10);

/// A snapshot that can be taken away from those who hold it.
struct Lease(ArcSwapOption<Leased>);

/// It has an `Arc` of its own, whose count tells whether anyone still reads through the lease.
struct Leased(Arc<Snapshot>);

impl Lease {
    fn new(snapshot: Arc<Snapshot>) -> Arc<Self> {
        Arc::new(Self(ArcSwapOption::from_pointee(Leased(snapshot))))
    }
}

impl Reclaim for Lease {
    fn reclaim(&self) {
        let Some(snapshot) = self.0.swap(None) else { return };
        let began = Instant::now();
        while Arc::strong_count(&snapshot) > 1 && began.elapsed() < STRIDE_WAIT {
            std::thread::yield_now();
        }
    }
}

struct Version {
    snapshot: Arc<Snapshot>,
    lease: Arc<Lease>,
}

impl Version {
    fn new(snapshot: Arc<Snapshot>) -> Arc<Self> {
        Arc::new(Self { lease: Lease::new(snapshot.clone()), snapshot })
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

/// The snapshot of a transaction, or of a read that waits. It lasts until a writer needs the memory
/// that it keeps.
#[derive(Clone)]
pub struct Pinned(Arc<Lease>);

impl Pinned {
    /// Holds it for one stride of work. A writer cannot take back what is held, so the reader must be
    /// dropped before any wait.
    #[inline]
    pub fn read(&self) -> Result<Reader> {
        let guard = self.0.0.load();
        guard.is_some().then_some(Reader(Held::Pinned(guard))).ok_or_else(|| {
            let message = "The snapshot being read expired, because a write needed its memory; \
                           try restarting transaction";
            Error::new(ErrorKind::SnapshotExpired, message)
        })
    }
}

/// A lease that is never ended, for the writer to read the snapshot that it is changing.
impl From<Arc<Snapshot>> for Pinned {
    fn from(snapshot: Arc<Snapshot>) -> Self {
        Self(Lease::new(snapshot))
    }
}

enum Held {
    Latest(Guard<Arc<Version>>),
    /// Never `None`.
    Pinned(Guard<Option<Arc<Leased>>>),
    Shared(Arc<Snapshot>),
}

/// A snapshot, held for as long as a statement runs without waiting.
pub struct Reader(Held);

impl Reader {
    /// The snapshot, held so that no writer can take it back.
    pub fn share(&self) -> Arc<Snapshot> {
        self.arc().clone()
    }

    /// A lease on the snapshot. One that came from a [`Pinned`] is better held by a clone of that.
    pub fn pin(&self) -> Pinned {
        if let Held::Latest(version) = &self.0 {
            return Pinned(version.lease.clone());
        }
        let lease = Lease::new(self.share());
        // All tables have the same memory, and a snapshot without any keeps none of it.
        if let Some(table) = self.all_tables().next() {
            table.memory().offer(Arc::downgrade(&lease) as _);
        }
        Pinned(lease)
    }

    #[inline]
    fn arc(&self) -> &Arc<Snapshot> {
        match &self.0 {
            Held::Latest(version) => &version.snapshot,
            Held::Pinned(leased) => &leased.as_ref().expect("checked when it was made").0,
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
