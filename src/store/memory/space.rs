//! An arena's books: its chunks, and which pieces of them are free.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::topology::NodeBuffer;

const HUGE_PAGE: usize = 2 << 20;
const LARGEST_CHUNK: usize = 512 << 20;

/// Where a piece of the arena is: a chunk's number, and an offset in it.
pub type Place = (u64, usize);

struct Chunk {
    buffer: NodeBuffer,
    /// Kept here, since asking the buffer would borrow bytes that blocks own.
    len: usize,
    used: usize,
    /// Whether its free pieces are withheld from new blocks.
    closed: bool,
}

/// Free pieces never overlap each other or a block, and neighbours are always merged.
#[derive(Default)]
pub struct Space {
    chunks: BTreeMap<u64, Chunk>,
    mapped: usize,
    used: usize,
    free: BTreeMap<Place, usize>,
    /// The free pieces of the chunks that are open.
    free_by_size: BTreeSet<(usize, Place)>,
    /// Whether blocks are being copied out of the closed chunks, which must not get the copies.
    evacuating: bool,
}

impl Space {
    /// The length of the next chunk. Chunks grow with the arena, to stay far below the kernel's
    /// limit on mappings.
    pub fn chunk_len(mapped: usize) -> usize {
        (mapped / 64).clamp(1, LARGEST_CHUNK).next_multiple_of(HUGE_PAGE)
    }

    pub fn mapped(&self) -> usize {
        self.mapped
    }

    pub fn is_empty_chunk(&self, number: u64) -> bool {
        self.chunks[&number].used == 0
    }

    pub fn has_empty_chunk(&self) -> bool {
        self.chunks.values().any(|chunk| chunk.used == 0)
    }

    pub fn add_chunk(&mut self, buffer: NodeBuffer) -> Place {
        let number = self.chunks.last_key_value().map_or(0, |(last, _)| last + 1);
        let len = buffer.len();
        self.mapped += len;
        self.chunks.insert(number, Chunk { buffer, len, used: 0, closed: false });
        self.add_free((number, 0), len);
        (number, 0)
    }

    pub fn remove_empty_chunks(&mut self) -> Vec<NodeBuffer> {
        let empty = self.numbers_of(|chunk| chunk.used == 0);
        empty.into_iter().filter_map(|number| self.remove_chunk(number)).collect()
    }

    /// The smallest free piece that has `size` bytes.
    pub fn find(&mut self, size: usize) -> Option<Place> {
        let best = |space: &Self| Some(space.free_by_size.range((size, (0, 0))..).next()?.1);
        best(self).or_else(|| {
            if !self.evacuating {
                for number in self.numbers_of(|chunk| chunk.closed) {
                    self.set_closed(number, false);
                }
            }
            best(self)
        })
    }

    /// Takes the first `size` bytes of the free piece at `place`, and gives their address.
    pub fn take(&mut self, place: Place, size: usize) -> *mut u8 {
        let found = self.remove_free(place);
        self.add_free((place.0, place.1 + size), found - size);
        self.used += size;
        let chunk = self.chunk(place.0);
        chunk.used += size;
        chunk.buffer.as_mut_ptr().wrapping_add(place.1)
    }

    /// Frees a piece. If that leaves its chunk without use, the chunk is returned.
    pub fn put_back(&mut self, (number, mut offset): Place, mut size: usize) -> Option<NodeBuffer> {
        self.used -= size;
        self.chunk(number).used -= size;
        size += self.remove_free((number, offset + size));
        if let Some((&(_, before), &len)) =
            self.free.range((number, 0)..(number, offset)).next_back()
            && before + len == offset
        {
            (offset, size) = (before, size + self.remove_free((number, before)));
        }
        self.add_free((number, offset), size);
        // An empty chunk stays if it is all the room there is, or each commit would map it again.
        let room_elsewhere = self.mapped - self.used - size >= HUGE_PAGE / 2;
        let chunk = self.chunk(number);
        if chunk.used == 0 && (room_elsewhere || chunk.closed || size != HUGE_PAGE) {
            return self.remove_chunk(number);
        }
        None
    }

    /// Closes the sparsest chunk, and more while their blocks come to no more than `budget` bytes.
    /// Gives the addresses of those chunks.
    pub fn close_sparsest(&mut self, budget: usize) -> Vec<Range<usize>> {
        // Blocks that fill a chunk well would fill their new one no better.
        let mut sparse =
            self.numbers_of(|chunk| chunk.used > 0 && chunk.used < chunk.len - chunk.len / 32);
        sparse.sort_by_key(|number| self.chunks[number].used * 1024 / self.chunks[number].len);
        let (mut addresses, mut moved) = (Vec::new(), 0);
        for number in sparse {
            let Chunk { buffer, len, used, .. } = &self.chunks[&number];
            moved += used;
            if moved > budget && !addresses.is_empty() {
                break;
            }
            let start = buffer.as_mut_ptr().addr();
            addresses.push(start..start + len);
            self.set_closed(number, true);
        }
        self.evacuating = true;
        addresses
    }

    pub fn allow_reopening(&mut self) {
        self.evacuating = false;
    }

    fn chunk(&mut self, number: u64) -> &mut Chunk {
        self.chunks.get_mut(&number).expect("a chunk outlives its pieces")
    }

    fn numbers_of(&self, wanted: impl Fn(&Chunk) -> bool) -> Vec<u64> {
        self.chunks.iter().filter(|(_, chunk)| wanted(chunk)).map(|(&number, _)| number).collect()
    }

    fn set_closed(&mut self, number: u64, closed: bool) {
        self.chunk(number).closed = closed;
        for (&place, &size) in self.free.range((number, 0)..(number + 1, 0)) {
            if closed {
                self.free_by_size.remove(&(size, place));
            } else {
                self.free_by_size.insert((size, place));
            }
        }
    }

    fn remove_chunk(&mut self, number: u64) -> Option<NodeBuffer> {
        self.mapped -= self.remove_free((number, 0));
        self.chunks.remove(&number).map(|chunk| chunk.buffer)
    }

    fn add_free(&mut self, place: Place, size: usize) {
        if size > 0 {
            self.free.insert(place, size);
            if !self.chunks[&place.0].closed {
                self.free_by_size.insert((size, place));
            }
        }
    }

    fn remove_free(&mut self, place: Place) -> usize {
        let Some(size) = self.free.remove(&place) else { return 0 };
        self.free_by_size.remove(&(size, place));
        size
    }
}
