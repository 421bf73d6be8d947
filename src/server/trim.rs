//! Gives freed memory back to the kernel after heavy work.
//!
//! The allocator does so only in the course of later allocations, and a server that is idle or
//! serves point selects makes none.

use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;
use std::{io, thread};

use crate::topology::{CpuSet, pin};

/// A statement that ran this long may have freed much.
pub(super) const HEAVY: Duration = Duration::from_millis(10);
/// Under a steady load, memory is given back no more often than this.
const PAUSE: Duration = Duration::from_secs(2);

/// A thread that sleeps until it is asked to trim, and ends when this is dropped.
pub(super) struct Trimmer(SyncSender<()>);

impl Trimmer {
    pub(super) fn start(cpus: CpuSet) -> io::Result<Self> {
        let (sender, requests) = mpsc::sync_channel(1);
        thread::Builder::new().name("trim".into()).spawn(move || {
            pin::pin_current(&cpus).ok();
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
