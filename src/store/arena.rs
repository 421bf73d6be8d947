//! One node's memory, cut into immutable, shared blocks.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering, fence};
use std::sync::mpsc::Sender;
use std::{io, slice};

use parking_lot::Mutex;

use crate::topology::{NodeBuffer, NodeId};

const LINE: usize = 64;
/// Sizes are rounded up to this, so that a freed block usually fits the next one.
const GRANULE: usize = 256;
const HUGE_PAGE: usize = 2 << 20;
const LARGEST_CHUNK: usize = 256 << 20;
/// A smaller arena is not worth a spare chunk.
const LARGE_ARENA: usize = 32 << 20;
/// An arena that has shrunk by less is not worth a trim.
const LARGE_LOSS: u64 = 8 << 20;

/// What an arena tells the thread that sees to its pages.
#[derive(PartialEq, Eq)]
pub(super) enum Change {
    /// It is large, and has started on a new chunk.
    Grew,
    Shrank,
}

/// The way to that thread.
pub(super) type Pager = Sender<(Arc<Arena>, Change)>;

/// Where a piece of the arena is: a chunk's number, and an offset in it.
type Place = (u64, usize);

/// A best-fit allocator over huge-page chunks that prefer one node.
pub(super) struct Arena {
    memory: Option<NodeId>,
    used: AtomicU64,
    space: Mutex<Space>,
    pager: Option<Pager>,
}

/// Free pieces never overlap each other or a block, and neighbours are always merged.
#[derive(Default)]
struct Space {
    /// Each with its length, since asking the buffer would borrow bytes that blocks own.
    chunks: BTreeMap<u64, (NodeBuffer, usize)>,
    mapped: usize,
    /// The most bytes that blocks have held since the arena last said that it shrank.
    most_used: u64,
    free: BTreeMap<Place, usize>,
    free_by_size: BTreeSet<(usize, Place)>,
}

impl Space {
    fn add_free(&mut self, place: Place, size: usize) {
        if size > 0 {
            self.free.insert(place, size);
            self.free_by_size.insert((size, place));
        }
    }

    fn remove_free(&mut self, place: Place) -> usize {
        self.free
            .remove(&place)
            .inspect(|&size| _ = self.free_by_size.remove(&(size, place)))
            .unwrap_or(0)
    }

    /// Chunks grow with the arena, to stay far below the kernel's limit on mappings.
    fn next_chunk_len(&self, least: usize) -> usize {
        (self.mapped / 32).min(LARGEST_CHUNK).max(least).next_multiple_of(HUGE_PAGE)
    }

    fn add_chunk(&mut self, chunk: NodeBuffer) -> Place {
        let number = self.chunks.last_key_value().map_or(0, |(last, _)| last + 1);
        let len = chunk.len();
        self.mapped += len;
        self.add_free((number, 0), len);
        self.chunks.insert(number, (chunk, len));
        (number, 0)
    }

    /// Drop the result outside the lock: unmapping is slow.
    fn remove_chunk(&mut self, number: u64) -> Option<NodeBuffer> {
        self.mapped -= self.remove_free((number, 0));
        self.chunks.remove(&number).map(|(chunk, _)| chunk)
    }

    fn is_free(&self, number: u64) -> bool {
        self.free.get(&(number, 0)) == Some(&self.chunks[&number].1)
    }

    fn has_free_chunk(&self) -> bool {
        self.chunks.keys().any(|&number| self.is_free(number))
    }
}

impl Arena {
    pub fn new(memory: Option<NodeId>, pager: Option<Pager>) -> Arc<Self> {
        Arc::new(Self { memory, used: AtomicU64::new(0), space: Mutex::default(), pager })
    }

    /// Bytes in live blocks.
    pub fn used(&self) -> u64 {
        self.used.load(Ordering::Relaxed)
    }

    /// Adds a chunk whose pages are already there, unless some chunk holds no block.
    pub fn add_spare_chunk(&self) {
        let len = match &*self.space.lock() {
            space if space.has_free_chunk() => return,
            space => space.next_chunk_len(HUGE_PAGE),
        };
        if let Ok(mut chunk) = NodeBuffer::new(len, self.memory) {
            chunk.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
            self.space.lock().add_chunk(chunk);
        }
    }

    /// Gives back the chunks that hold no block, and the huge pages that lie between blocks.
    /// Splitting one of those would slow its readers.
    pub fn trim(self: &Arc<Self>) {
        let holes: Vec<_> =
            self.space.lock().free_by_size.range((HUGE_PAGE, (0, 0))..).copied().collect();
        for (size, place @ (chunk, offset)) in holes {
            let mut space = self.space.lock();
            if space.free.get(&place) != Some(&size) {
                continue;
            } else if space.is_free(chunk) {
                let _chunk = space.remove_chunk(chunk);
                drop(space);
                continue;
            }
            space.remove_free(place);
            let first = offset.next_multiple_of(HUGE_PAGE);
            let start = space.chunks[&chunk].0.as_mut_ptr().wrapping_add(first);
            drop(space);
            let len = (offset + size - first) / HUGE_PAGE * HUGE_PAGE;
            // SAFETY: the pages are in a piece that has left the free list, so they are ours alone
            // and stay mapped. They read as zeros afterwards.
            unsafe { libc::madvise(start.cast(), len, libc::MADV_DONTNEED) };
            self.put_back(place, size);
        }
    }

    /// Makes a block of `len` bytes, aligned to a cache line. `fill` finds old contents in it.
    pub fn build(self: &Arc<Self>, len: usize, fill: impl FnOnce(&mut [u8])) -> io::Result<Block> {
        u32::try_from(len).map_err(|_| io::ErrorKind::OutOfMemory)?;
        let size = (LINE + len).next_multiple_of(GRANULE);
        let mut space = self.space.lock();
        let place = match space.free_by_size.range((size, (0, 0))..).next() {
            Some(&(_, place)) => place,
            None => {
                let len = space.next_chunk_len(size);
                space.add_chunk(NodeBuffer::new(len, self.memory)?)
            }
        };
        let grows = place.1 == 0 && space.is_free(place.0) && space.mapped >= LARGE_ARENA;
        let found = space.remove_free(place);
        space.add_free((place.0, place.1 + size), found - size);
        let start = space.chunks[&place.0].0.as_mut_ptr().wrapping_add(place.1);
        let used = self.used.fetch_add(size as u64, Ordering::Relaxed) + size as u64;
        space.most_used = space.most_used.max(used);
        drop(space);
        if grows {
            self.report(Change::Grew);
        }

        let header = NonNull::new(start.cast::<Header>()).expect("a mapping is not null");
        // SAFETY: the `size` bytes at `start` just left the free list, so they are ours alone, and
        // their chunk stays mapped until they return. They are aligned to `GRANULE`.
        unsafe {
            header.write(Header { owners: AtomicUsize::new(1), arena: self.clone(), place, size })
        };
        let block = Block { header, len };
        // SAFETY: as above, and nobody else has `block` yet. A mapping's bytes are initialised, and
        // `Block::drop` leaves them so.
        fill(unsafe { slice::from_raw_parts_mut(start.add(LINE), len) });
        Ok(block)
    }

    fn report(self: &Arc<Self>, change: Change) {
        if let Some(pager) = &self.pager {
            _ = pager.send((self.clone(), change));
        }
    }

    fn put_back(self: &Arc<Self>, (chunk, mut offset): Place, mut size: usize) {
        let mut space = self.space.lock();
        let used = self.used();
        if space.most_used >= used + LARGE_LOSS {
            space.most_used = used;
            self.report(Change::Shrank);
        }
        size += space.remove_free((chunk, offset + size));
        if let Some((&(_, before), &len)) =
            space.free.range((chunk, 0)..(chunk, offset)).next_back()
            && before + len == offset
        {
            (offset, size) = (before, size + space.remove_free((chunk, before)));
        }
        // An empty chunk stays if it is all the room there is, or each commit would map it again.
        let room_elsewhere = space.mapped.saturating_sub(used as usize + size) >= HUGE_PAGE / 2;
        space.add_free((chunk, offset), size);
        if space.is_free(chunk) && (room_elsewhere || size > HUGE_PAGE) {
            let _chunk = space.remove_chunk(chunk);
            drop(space);
        }
    }
}

/// On a cache line of its own, so that counting owners does not disturb readers.
struct Header {
    owners: AtomicUsize,
    arena: Arc<Arena>,
    place: Place,
    size: usize,
}

const _: () = assert!(size_of::<Header>() <= LINE);

/// Like an `Arc<[u8]>` whose bytes are in an [`Arena`].
pub(super) struct Block {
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

    fn owners(&self) -> &AtomicUsize {
        // SAFETY: the header lives as long as any owner.
        unsafe { &self.header.as_ref().owners }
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
            arena.used.fetch_sub(size as u64, Ordering::Relaxed);
            arena.put_back(place, size);
        }
    }
}

/// Asks the processor to load the cache line of item `at`, which need not exist.
#[inline(always)]
pub(super) fn prefetch_item<T>(items: &[T], at: usize) {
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
pub(super) fn prefetch(bytes: &[u8], part: Range<usize>) {
    let mut line = part.start & !(LINE - 1);
    while line < part.end {
        prefetch_item(bytes, line);
        line += LINE;
    }
}
