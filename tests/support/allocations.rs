//! An allocator that counts, for a test binary that takes this file as a module of its own.
#![allow(unsafe_code)]
#![allow(dead_code, reason = "each test binary uses a part")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The calling thread's allocations, their bytes, and the bytes that it has freed.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub calls: usize,
    pub bytes: usize,
    pub freed: usize,
    /// The most bytes that it held at once.
    pub peak: usize,
}

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(Usage { calls: 0, bytes: 0, freed: 0, peak: 0 }) };
}

static ON_WORKERS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if numapool::current_node().is_some() {
            ON_WORKERS.fetch_add(1, Relaxed);
        }
        let usage = USAGE.get();
        let bytes = usage.bytes + layout.size();
        let peak = usage.peak.max(bytes.saturating_sub(usage.freed));
        USAGE.set(Usage { calls: usage.calls + 1, bytes, peak, ..usage });
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        USAGE.set(Usage { freed: USAGE.get().freed + layout.size(), ..USAGE.get() });
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The allocations of the calling thread so far.
pub fn on_this_thread() -> usize {
    USAGE.get().calls
}

/// The allocations of every pool's workers so far.
pub fn on_workers() -> usize {
    ON_WORKERS.load(Relaxed)
}

pub fn usage_of(work: impl FnOnce()) -> Usage {
    let before = Usage { bytes: 0, freed: 0, peak: 0, ..USAGE.get() };
    USAGE.set(before);
    work();
    let after = USAGE.get();
    Usage { calls: after.calls - before.calls, ..after }
}
