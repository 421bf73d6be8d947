//! Gives freed memory back to the kernel after heavy work.
//!
//! The allocator does so only in the course of later allocations, and a server that is idle or
//! serves point selects makes none.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;
use std::{io, thread};

use super::mysql::{compressed, frame};
use super::process::memory_available;
use crate::topology::memory;
use crate::{Handle, block_on, sql};

/// A statement that ran this long may have freed much.
pub(super) const HEAVY: Duration = Duration::from_millis(10);
/// Under a steady load, memory is given back no more often than this.
const PAUSE: Duration = Duration::from_secs(2);
/// The allocator keeps what is freed for a while, and many sorts at once leave more of that than
/// they hold. With less memory than this there is no room for it, so it goes back at once.
const SMALL_MEMORY: u64 = 8 << 30;

/// A bound on the addresses that the heap reserves, for a host whose memory is not known.
const MOST_ADDRESSES: u64 = 1 << 40;

/// Keeps the heap on small pages: one live block holds a whole huge page, and the kernel fills in
/// again what was given back of one. Call it before tables and queues ask for their own huge pages.
pub(super) fn keep_heap_returnable() {
    // At run time this only stops the allocator from asking. Its `no_thp` feature would turn huge
    // pages off for the tables too.
    mimalloc::option_set_enabled(mimalloc::sys::mi_option_allow_thp, false);
    // Only addresses that are mapped can be marked, so the heap gets all that it will need now.
    let available = memory_available();
    let addresses = (available / 2).min(MOST_ADDRESSES) as usize;
    mimalloc::Arena::reserve_from_os(addresses, mimalloc::ReserveOptions::default());
    memory::refuse_huge_pages_so_far();
    if available < SMALL_MEMORY {
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    }
}

/// Gives back the calling thread's empty pages, and those that no thread owns. A page stays its
/// thread's until that thread looks at it, even when others have freed all that was in it.
pub(super) fn trim_own_pages() {
    mimalloc::collect(true);
}

/// A spare buffer keeps its whole page, which may be many times its size.
fn trim_worker() {
    frame::free_spare_buffer();
    compressed::free_spare_compressors();
    sql::free_spare_buffers();
    trim_own_pages();
}

/// Asks for trims. The thread that makes them ends when this is dropped.
pub(super) struct Trimmer(Arc<SyncSender<()>>);

/// The other end of a [`Trimmer`].
pub(super) struct Requests(Receiver<()>);

impl Trimmer {
    pub(super) fn new() -> (Self, Requests) {
        let (sender, receiver) = mpsc::sync_channel(1);
        (Self(Arc::new(sender)), Requests(receiver))
    }

    pub(super) fn request(&self) {
        self.0.try_send(()).ok();
    }

    /// For the end of a thread, which lets go of its pages but does not give them back.
    pub(super) fn hook(&self) -> impl Fn() + Send + Sync + use<> {
        let trimmer = Arc::downgrade(&self.0);
        move || trimmer.upgrade().into_iter().for_each(|sender| Self(sender).request())
    }
}

impl Requests {
    /// Starts a thread that sleeps until it is asked to trim.
    pub(super) fn serve(self, pool: Handle) -> io::Result<()> {
        let serve = move || {
            pool.plan().release_thread();
            for () in self.0 {
                thread::sleep(PAUSE);
                // First here, so that no worker spends its time on the pages that nobody owns.
                trim_own_pages();
                pool.broadcast(trim_worker).into_iter().for_each(|call| _ = block_on(call));
                // A worker leaves its pages behind if another is giving some back just then.
                trim_own_pages();
            }
        };
        thread::Builder::new().name("trim".into()).spawn(serve).map(drop)
    }
}
