//! One node's memory, cut into immutable, shared blocks.
//!
//! Blocks never move. To give a sparse chunk back, the arena closes it to new blocks, and the trees
//! are rewritten with copies of the blocks that they have there.
#![allow(unsafe_code)]

use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering, fence};
use std::{io, slice};

use parking_lot::Mutex;

use super::space::{Place, Space};
use crate::topology::{NodeBuffer, NodeId};

const LINE: usize = 64;
/// Sizes are rounded up to this, so that a freed block usually fits the next one.
const GRANULE: usize = 256;
/// A block of over this share of a chunk gets one to itself. In a shared one it could leave a large gap.
const OWN_CHUNK_SHARE: usize = 16;
const PAGE: usize = 4096;
/// A smaller arena is not worth a spare chunk.
const LARGE_ARENA: usize = 32 << 20;

/// A best-fit allocator over huge-page chunks that prefer one node.
pub(super) struct Arena {
    memory: Option<NodeId>,
    used: AtomicU64,
    mapped: AtomicU64,
    space: Mutex<Space>,
}

impl Arena {
    pub fn new(memory: Option<NodeId>) -> Arc<Self> {
        Arc::new(Self { memory, used: 0.into(), mapped: 0.into(), space: Mutex::default() })
    }

    /// Bytes in live blocks.
    pub fn used(&self) -> u64 {
        self.used.load(Ordering::Relaxed)
    }

    /// Bytes in its chunks, which is the most that it has resident.
    pub fn mapped(&self) -> u64 {
        self.mapped.load(Ordering::Relaxed)
    }

    /// The free bytes beyond those that growth leaves: the newest chunk's rest, and a spare chunk.
    pub fn waste(&self) -> u64 {
        let mapped = self.mapped();
        mapped.saturating_sub(self.used() + 2 * Space::chunk_len(mapped as usize) as u64)
    }

    /// Runs `change` under the lock. Chunks that it returns are unmapped after it, as that is slow.
    fn change<T>(&self, change: impl FnOnce(&mut Space) -> T) -> T {
        let mut space = self.space.lock();
        let result = change(&mut space);
        self.mapped.store(space.mapped() as u64, Ordering::Relaxed);
        result
    }

    /// Adds a chunk whose pages are already there, unless some chunk holds no block.
    pub fn add_spare_chunk(&self) {
        if self.space.lock().has_empty_chunk() {
            return;
        }
        let len = Space::chunk_len(self.mapped() as usize);
        if let Ok(mut chunk) = NodeBuffer::new(len, self.memory) {
            chunk.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
            self.change(|space| space.add_chunk(chunk));
        }
    }

    /// Gives back the chunks that hold no block.
    pub fn release_empty_chunks(&self) {
        drop(self.change(Space::remove_empty_chunks));
    }

    /// Closes the sparsest chunks, whose blocks come to about `budget` bytes, and gives their addresses.
    pub fn begin_evacuation(&self, budget: u64) -> Vec<Range<usize>> {
        self.change(|space| space.close_sparsest(budget as usize))
    }

    /// Lets new blocks into the closed chunks again, where the other choice is to map more.
    pub fn end_evacuation(&self) {
        self.space.lock().allow_reopening();
    }

    /// Makes a block of `len` bytes, aligned to a cache line. `fill` finds old contents in it.
    /// Also says whether the arena is large and has started on a new chunk.
    pub fn build(
        self: &Arc<Self>,
        len: usize,
        birth: u64,
        fill: impl FnOnce(&mut [u8]),
    ) -> io::Result<(Block, bool)> {
        u32::try_from(len).map_err(|_| io::ErrorKind::OutOfMemory)?;
        let chunk_len = Space::chunk_len(self.mapped() as usize);
        let is_alone = len > chunk_len / OWN_CHUNK_SHARE;
        let size = (LINE + len).next_multiple_of(if is_alone { PAGE } else { GRANULE });
        let (place, start, grows) = self.change(|space| {
            let place = if is_alone {
                space.add_chunk(NodeBuffer::new(size, self.memory)?)
            } else if let Some(place) = space.find(size) {
                place
            } else {
                space.add_chunk(NodeBuffer::new(chunk_len, self.memory)?)
            };
            let grows = !is_alone && space.is_empty_chunk(place.0) && space.mapped() >= LARGE_ARENA;
            self.used.fetch_add(size as u64, Ordering::Relaxed);
            io::Result::Ok((place, space.take(place, size), grows))
        })?;

        let header = NonNull::new(start.cast::<Header>()).expect("a mapping is not null");
        let owners = AtomicUsize::new(1);
        // SAFETY: the `size` bytes at `start` just left the free list, so they are ours alone, and
        // their chunk stays mapped until they return. They are aligned to `GRANULE`.
        unsafe { header.write(Header { owners, arena: self.clone(), place, size, birth }) };
        let block = Block { header, len };
        // SAFETY: as above, and nobody else has `block` yet. A mapping's bytes are initialised, and
        // `Block::drop` leaves them so.
        fill(unsafe { slice::from_raw_parts_mut(start.add(LINE), len) });
        Ok((block, grows))
    }

    fn put_back(&self, place: Place, size: usize) {
        self.used.fetch_sub(size as u64, Ordering::Relaxed);
        drop(self.change(|space| space.put_back(place, size)));
    }
}

/// On a cache line of its own, so that counting owners does not disturb readers.
struct Header {
    owners: AtomicUsize,
    arena: Arc<Arena>,
    place: Place,
    size: usize,
    birth: u64,
}

const _: () = assert!(size_of::<Header>() <= LINE);

/// Like an `Arc<[u8]>` whose bytes are in an [`Arena`].
pub struct Block {
    header: NonNull<Header>,
    len: usize,
}

// SAFETY: the bytes never change, and the header changes only through its atomic.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    /// Starts to load what a clone or a drop changes.
    pub fn prefetch_owners(&self) {
        prefetch_item(slice::from_ref(self.owners()), 0);
    }

    /// The store's clock when the block was made.
    pub fn birth(&self) -> u64 {
        self.header().birth
    }

    fn owners(&self) -> &AtomicUsize {
        &self.header().owners
    }

    fn header(&self) -> &Header {
        // SAFETY: the header lives as long as any owner.
        unsafe { self.header.as_ref() }
    }
}

impl Deref for Block {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: `build` filled these bytes, and they stay untouched while there is an owner.
        unsafe { slice::from_raw_parts(self.header.cast::<u8>().add(LINE).as_ptr(), self.len) }
    }
}

impl Clone for Block {
    fn clone(&self) -> Self {
        self.owners().fetch_add(1, Ordering::Relaxed);
        Self { header: self.header, len: self.len }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // Release pairs with the fence below: every owner's reads precede the block's reuse.
        if self.owners().fetch_sub(1, Ordering::Release) == 1 {
            fence(Ordering::Acquire);
            // SAFETY: we were the last owner, so the header is ours to move out and then to zero.
            let Header { arena, place, size, .. } = unsafe {
                let header = self.header.read();
                self.header.write_bytes(0, 1);
                header
            };
            arena.put_back(place, size);
        }
    }
}

/// Asks the processor to load the cache line of item `at`, which need not exist.
#[inline(always)]
pub fn prefetch_item<T>(items: &[T], at: usize) {
    let address = items.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch changes nothing and never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    if at < items.len() && size_of::<T>() > 0 {
        // SAFETY: the item exists, and its first byte may be uninitialised.
        unsafe { address.cast::<std::mem::MaybeUninit<u8>>().read_volatile() };
    }
}

/// Asks the processor to load the cache lines of a part of `bytes`, which starts on a line.
#[inline(always)]
pub fn prefetch(bytes: &[u8], part: Range<usize>) {
    let mut line = part.start & !(LINE - 1);
    while line < part.end {
        prefetch_item(bytes, line);
        line += LINE;
    }
}
