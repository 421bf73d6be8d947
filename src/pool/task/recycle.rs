//! Reuses task allocations.
//!
//! A task is often freed on another thread than the one that made it, which is an allocator's
//! slowest case. Here each thread keeps a few free cells of each size, and trades them in batches
//! with a depot for its node. Every cell comes from the global allocator, and can go back to it.
#![allow(unsafe_code)]

use std::alloc::{Layout, handle_alloc_error};
use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use crate::pool::sync::alloc;
use crate::topology::NodeId;

const ALIGN: usize = 64;
const SIZES: [usize; 9] = [128, 192, 256, 384, 512, 768, 1280, 1664, 2304];
/// Cells that change hands at once. A thread keeps twice as many at most.
const BATCH: usize = 64;
/// The most that a depot keeps of one size.
const DEPOT_BYTES: usize = 4 << 20;
/// Nodes whose ids differ by a multiple of this share a depot.
const DEPOT_COUNT: usize = 32;
/// How many allocations ahead a cell is fetched, to hide the trip from another core's cache.
const FETCH_AHEAD: usize = 12;

/// An unused allocation of one of the [`SIZES`].
struct Spare(NonNull<u8>);

// SAFETY: it is plain memory with one owner.
unsafe impl Send for Spare {}

struct Depot {
    stocked: AtomicBool,
    spares: Mutex<Vec<Spare>>,
}

impl Depot {
    const fn new() -> CachePadded<Self> {
        CachePadded::new(Self { stocked: AtomicBool::new(false), spares: Mutex::new(Vec::new()) })
    }
}

static DEPOTS: [[CachePadded<Depot>; SIZES.len()]; DEPOT_COUNT] =
    [const { [const { Depot::new() }; SIZES.len()] }; DEPOT_COUNT];

struct Cache([Vec<Spare>; SIZES.len()]);

impl Drop for Cache {
    fn drop(&mut self) {
        self.0.iter_mut().enumerate().for_each(|(class, bin)| release(bin.drain(..), class));
    }
}

thread_local! {
    static CACHE: RefCell<Cache> = const { RefCell::new(Cache([const { Vec::new() }; SIZES.len()])) };
    static DEPOT: Cell<usize> = const { Cell::new(0) };
}

/// Which of the [`SIZES`] holds `layout`. Checkers see more when nothing is reused.
pub const fn size_class(layout: Layout) -> Option<usize> {
    let mut class = 0;
    while class < SIZES.len() && !cfg!(any(numapool_loom, numapool_no_recycling)) {
        if layout.size() <= SIZES[class] && layout.align() <= ALIGN {
            return Some(class);
        }
        class += 1;
    }
    None
}

fn layout_of(class: usize) -> Layout {
    Layout::from_size_align(SIZES[class], ALIGN).expect("the sizes are small")
}

/// Has this thread trade with the depot of `node`.
#[inline]
pub fn trade_with(node: NodeId) {
    DEPOT.set(node.0 as usize % DEPOT_COUNT);
}

/// `class` is the [`size_class`] of `layout`, which is not empty.
#[inline]
pub(super) fn allocate(layout: Layout, class: Option<usize>) -> NonNull<u8> {
    let reuse = |class: usize| {
        let take = |cache: &RefCell<Cache>| {
            let bin = &mut cache.borrow_mut().0[class];
            if bin.len() <= FETCH_AHEAD && DEPOTS[DEPOT.get()][class].stocked.load(Relaxed) {
                restock(bin, class);
            }
            if let Some(later) = bin.len().checked_sub(FETCH_AHEAD + 1) {
                prefetch_for_write(bin[later].0);
            }
            bin.pop()
        };
        CACHE.try_with(take).ok().flatten()
    };
    match class.and_then(reuse) {
        Some(spare) => spare.0,
        None => allocate_new(class.map_or(layout, layout_of)),
    }
}

fn allocate_new(layout: Layout) -> NonNull<u8> {
    // SAFETY: every task has a header, so the size is not zero.
    NonNull::new(unsafe { alloc::alloc(layout) }).unwrap_or_else(|| handle_alloc_error(layout))
}

/// The new cells go under the thread's own, which have been fetched already.
#[cold]
fn restock(bin: &mut Vec<Spare>, class: usize) {
    let depot = &DEPOTS[DEPOT.get()][class];
    let mut spares = depot.spares.lock();
    let kept = spares.len().saturating_sub(BATCH);
    bin.splice(..0, spares.drain(kept..));
    depot.stocked.store(kept > 0, Relaxed);
}

/// # Safety
/// `cell` must come from [`allocate`] with the same arguments, and not be used again.
#[inline]
pub(super) unsafe fn free(cell: NonNull<u8>, layout: Layout, class: Option<usize>) {
    let Some(class) = class else {
        // SAFETY: the caller's promise.
        return unsafe { alloc::dealloc(cell.as_ptr(), layout) };
    };
    let keep = |cache: &RefCell<Cache>| {
        let bin = &mut cache.borrow_mut().0[class];
        bin.push(Spare(cell));
        if bin.len() >= 2 * BATCH {
            offload(bin, class);
        }
    };
    if CACHE.try_with(keep).is_err() {
        release([Spare(cell)], class);
    }
}

#[cold]
fn offload(bin: &mut Vec<Spare>, class: usize) {
    let depot = &DEPOTS[DEPOT.get()][class];
    let mut spares = depot.spares.lock();
    if spares.len() * SIZES[class] < DEPOT_BYTES {
        spares.extend(bin.drain(..BATCH));
        depot.stocked.store(true, Relaxed);
    } else {
        drop(spares);
        release(bin.drain(..BATCH), class);
    }
}

fn release(spares: impl IntoIterator<Item = Spare>, class: usize) {
    for spare in spares {
        // SAFETY: a spare of this class was allocated with this layout.
        unsafe { alloc::dealloc(spare.0.as_ptr(), layout_of(class)) };
    }
}

/// Gives the cells in the depot of `node` back to the allocator.
pub fn empty_depot(node: NodeId) {
    for (class, depot) in DEPOTS[node.0 as usize % DEPOT_COUNT].iter().enumerate() {
        release(std::mem::take(&mut *depot.spares.lock()), class);
    }
}

/// Starts to fetch the second cache line of a cell, which holds the state and the future's start.
#[inline]
pub(super) fn prefetch_for_write(cell: NonNull<u8>) {
    let line = cell.as_ptr().wrapping_add(ALIGN);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = line;
}
