//! Gives freed memory back to the kernel after heavy work.
//!
//! The allocator does so only in the course of later allocations, and a server that is idle or
//! serves point selects makes none.

use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;
use std::{io, thread};

use crate::topology::{Plan, memory};

/// A statement that ran this long may have freed much.
pub(super) const HEAVY: Duration = Duration::from_millis(10);
/// Under a steady load, memory is given back no more often than this.
const PAUSE: Duration = Duration::from_secs(2);

/// Keeps the heap on small pages: one live block holds a whole huge page, and the kernel fills in
/// again what was given back of one. Call it before tables and queues ask for their own huge pages.
pub(super) fn keep_heap_returnable() {
    // At run time this only stops the allocator from asking. Its `no_thp` feature would turn huge
    // pages off for the tables too.
    mimalloc::option_set_enabled(mimalloc::sys::mi_option_allow_thp, false);
    memory::refuse_huge_pages_so_far();
}

/// A thread that sleeps until it is asked to trim, and ends when this is dropped.
pub(super) struct Trimmer(SyncSender<()>);

impl Trimmer {
    pub(super) fn start(plan: Plan) -> io::Result<Self> {
        let (sender, requests) = mpsc::sync_channel(1);
        thread::Builder::new().name("trim".into()).spawn(move || {
            plan.release_thread();
            for () in requests {
                thread::sleep(PAUSE);
                mimalloc::collect(true);
            }
        })?;
        Ok(Self(sender))
    }

    pub(super) fn request(&self) {
        self.0.try_send(()).ok();
    }
}
