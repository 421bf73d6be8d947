//! Writing a page from runs of old pages and from new entries.

use std::ops::Range;

use super::extras::LargeValue;
use super::leaf::Leaf;
use super::page::{Field, Layout, Page, Strings, head};
use crate::store::error::Result;
use crate::store::memory::{Block, Memory};
use crate::store::model::{Cell, Width};

/// A one-row write copies a leaf, and a scan pays a cache miss for each. This balances the two.
pub(super) const LEAF_BYTES: usize = 16 << 10;
/// In a row too large to share a leaf, a string of this size gets a block of its own.
const LARGE_VALUE: usize = 4 << 10;

/// Some consecutive entries of a page to be.
#[derive(Clone)]
pub(super) enum Piece<'a> {
    Old(Page<'a>, Range<usize>),
    /// A key, and cells by the table's column number.
    New(&'a [u8], &'a [Cell<'a>]),
}

fn string_of(cell: Cell<'_>) -> &[u8] {
    if let Cell::Bytes(bytes) = cell { bytes } else { &[] }
}

fn number_of(cell: Cell<'_>) -> i64 {
    if let Cell::Fixed(bits) = cell { bits } else { 0 }
}

pub(super) fn trim_zeros(key: &[u8]) -> &[u8] {
    &key[..key.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

impl<'a> Piece<'a> {
    /// The live entries of `page`.
    pub fn all_of(page: Page<'a>) -> impl Iterator<Item = Self> {
        page.live_runs(0..page.len).map(move |run| Self::Old(page, run))
    }

    /// Its entry number `at`.
    pub fn entry(&self, at: usize) -> Self {
        match self {
            Self::Old(page, run) => Self::Old(*page, run.start + at..run.start + at + 1),
            Self::New(..) => self.clone(),
        }
    }

    /// Where it is in its page, if it is old.
    pub fn old_run(&self) -> Option<Range<usize>> {
        match self {
            Self::Old(_, run) => Some(run.clone()),
            Self::New(..) => None,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Old(_, run) => run.len(),
            Self::New(..) => 1,
        }
    }

    fn string_bytes(&self, layout: &Layout) -> usize {
        let of_field = |field: &Field| match self {
            Self::Old(page, run) => page.column_strings(field, run.clone()).joined().len(),
            Self::New(_, cells) => string_of(cells[field.column]).len(),
        };
        layout.string_fields().map(of_field).sum()
    }

    /// About the room that it will take.
    pub fn bytes(&self, layout: &Layout) -> usize {
        let tails = layout.tails.map_or(0, |tails| match self {
            Self::Old(page, run) => page.strings(tails, run.clone()).joined().len(),
            Self::New(key, _) => key.len().saturating_sub(8),
        });
        self.len() * layout.entry_bytes + self.string_bytes(layout) + tails
    }

    /// The key of its entry number `at`, without trailing zeros.
    fn key<'k>(&'k self, at: usize, buffer: &'k mut Vec<u8>) -> &'k [u8] {
        trim_zeros(match self {
            Self::Old(page, run) => {
                buffer.clear();
                page.write_key(run.start + at, buffer);
                buffer
            }
            Self::New(key, _) => key,
        })
    }
}

/// Long keys, cut up before the page's size is known.
#[derive(Default)]
struct CutKeys {
    heads: Vec<u64>,
    /// The shared prefix, then the tails.
    bytes: Vec<u8>,
    offsets: Vec<u32>,
}

/// Where each of `strings` will end once they are copied to `start`.
fn moved_ends<'a>(strings: Strings<'a>, start: usize) -> impl Iterator<Item = u32> + 'a {
    let shift = (start as u32).wrapping_sub(strings.offsets[0]);
    strings.offsets[1..].iter().map(move |end| end.wrapping_add(shift))
}

impl CutKeys {
    fn new(pieces: &[Piece<'_>], tails: usize, len: usize) -> Self {
        let (mut buffer, last) = (Vec::new(), &pieces[pieces.len() - 1]);
        let mut bytes = pieces[0].key(0, &mut buffer).to_vec();
        let last = last.key(last.len() - 1, &mut buffer);
        let shared = bytes.iter().zip(last).take_while(|(a, b)| a == b).count();
        bytes.truncate(shared);
        let (mut heads, mut offsets) = (Vec::with_capacity(len), Vec::with_capacity(len + 1));
        offsets.push(shared as u32);
        for piece in pieces {
            match piece {
                Piece::Old(page, run) if page.prefix().len() == shared => {
                    let strings = page.strings(tails, run.clone());
                    heads.extend_from_slice(&page.heads()[run.clone()]);
                    offsets.extend(moved_ends(strings, bytes.len()));
                    bytes.extend_from_slice(strings.joined());
                }
                _ => {
                    for at in 0..piece.len() {
                        let rest = piece.key(at, &mut buffer).get(shared..).unwrap_or_default();
                        heads.push(head(rest, 0));
                        bytes.extend_from_slice(rest.get(8..).unwrap_or_default());
                        offsets.push(bytes.len() as u32);
                    }
                }
            }
        }
        Self { heads, bytes, offsets }
    }
}

/// A page being written.
struct Writer<'a> {
    pieces: &'a [Piece<'a>],
    items: usize,
    arrays: &'a mut [u8],
    /// The room left for strings, and its offset in the page.
    heap: &'a mut [u8],
    heap_offset: usize,
}

fn array<T: bytemuck::Pod>(arrays: &mut [u8], items: usize, before: usize) -> &mut [T] {
    bytemuck::cast_slice_mut(&mut arrays[items * before..][..items * size_of::<T>()])
}

impl Writer<'_> {
    fn numbers<T: bytemuck::Pod>(
        &mut self,
        before: usize,
        of_new: impl Fn(&[u8], &[Cell<'_>]) -> T,
    ) {
        let (out, mut at) = (array(self.arrays, self.items, before), 0);
        for piece in self.pieces {
            match piece {
                Piece::Old(page, run) => {
                    out[at..][..run.len()].copy_from_slice(page.array(before, run.clone()))
                }
                Piece::New(key, cells) => out[at] = of_new(key, cells),
            }
            at += piece.len();
        }
    }

    fn keys(&mut self, keys: &CutKeys, tails: usize) {
        array(self.arrays, self.items, 0)[..keys.heads.len()].copy_from_slice(&keys.heads);
        for (out, offset) in
            array::<u32>(self.arrays, self.items, tails).iter_mut().zip(&keys.offsets)
        {
            *out = offset + self.heap_offset as u32;
        }
        self.heap.split_off_mut(..keys.bytes.len()).expect("measured").copy_from_slice(&keys.bytes);
        self.heap_offset += keys.bytes.len();
    }

    fn strings(&mut self, field: &Field) {
        let (offsets, mut at) = (array(self.arrays, self.items, field.values), 1);
        offsets[0] = self.heap_offset as u32;
        for piece in self.pieces {
            let bytes = match piece {
                Piece::Old(page, run) => {
                    let strings = page.column_strings(field, run.clone());
                    let ends = moved_ends(strings, self.heap_offset);
                    offsets[at..].iter_mut().zip(ends).for_each(|(out, end)| *out = end);
                    strings.joined()
                }
                Piece::New(_, cells) => {
                    let bytes = string_of(cells[field.column]);
                    offsets[at] = (self.heap_offset + bytes.len()) as u32;
                    bytes
                }
            };
            self.heap.split_off_mut(..bytes.len()).expect("measured").copy_from_slice(bytes);
            self.heap_offset += bytes.len();
            at += piece.len();
        }
    }
}

/// Writes one leaf on `home`. There is at least one piece, and none is empty. A large value that
/// is the whole of one of `blocks`, or that an old page keeps apart, is not copied.
pub(super) fn build_leaf<'a>(
    memory: &Memory,
    home: usize,
    layout: &Layout,
    pieces: &[Piece<'a>],
    blocks: impl Iterator<Item = &'a Block> + Clone,
) -> Result<Leaf> {
    let piece = match pieces {
        [only] if only.len() == 1 && only.bytes(layout) > LEAF_BYTES => only,
        _ => return write_page(memory, home, layout, pieces, Vec::new()),
    };
    let (mut cells, old) = match piece {
        Piece::Old(page, run) => (page.cells(run.start), page.large()),
        Piece::New(_, cells) => (cells.to_vec(), &[][..]),
    };
    let mut large = Vec::new();
    for field in layout.string_fields() {
        let bytes = string_of(cells[field.column]);
        if bytes.len() >= LARGE_VALUE {
            let mut known = blocks.clone().chain(old.iter().map(|value| &value.block));
            let block = match known.find(|block| std::ptr::eq(&***block, bytes)) {
                Some(block) => block.clone(),
                None => memory.copy(home, bytes)?,
            };
            large.push(LargeValue::new(field.column, block));
            cells[field.column] = Cell::Bytes(&[]);
        }
    }
    write_page(memory, home, layout, &[Piece::New(piece.key(0, &mut Vec::new()), &cells)], large)
}

/// A copy of `page` in which some entries have other cells. All of those must have a fixed width.
pub(super) fn patch_leaf<'a>(
    memory: &Memory,
    home: usize,
    page: Page<'_>,
    patches: impl Iterator<Item = (usize, &'a [(usize, Cell<'a>)])>,
) -> Result<Leaf> {
    let block = memory.build(home, page.bytes.len(), |out| {
        out.copy_from_slice(page.bytes);
        let items = page.len + 1;
        for (at, cells) in patches {
            for &(column, cell) in cells {
                let field = page.layout.field(column);
                match field.width {
                    Width::Four => array(out, items, field.values)[at] = number_of(cell) as i32,
                    _ => array(out, items, field.values)[at] = number_of(cell),
                }
                if let Some(nulls) = field.nulls {
                    array(out, items, nulls)[at] = u8::from(cell == Cell::Null);
                }
            }
        }
    })?;
    Ok(Leaf::new(block, page.large().to_vec(), page.layout, home, page.len))
}

fn write_page(
    memory: &Memory,
    home: usize,
    layout: &Layout,
    pieces: &[Piece<'_>],
    large: Vec<LargeValue>,
) -> Result<Leaf> {
    let len: usize = pieces.iter().map(Piece::len).sum();
    let keys = layout.tails.map(|tails| CutKeys::new(pieces, tails, len)).unwrap_or_default();
    let heap_offset = (len + 1) * layout.entry_bytes;
    let strings: usize = pieces.iter().map(|piece| piece.string_bytes(layout)).sum();
    let block = memory.build(home, heap_offset + keys.bytes.len() + strings, |out| {
        let (arrays, heap) = out.split_at_mut(heap_offset);
        let mut writer = Writer { pieces, items: len + 1, arrays, heap, heap_offset };
        match layout.tails {
            Some(tails) => writer.keys(&keys, tails),
            None => writer.numbers(0, |key, _| head(key, 0)),
        }
        for field in layout.fields() {
            match field.width {
                Width::Four => {
                    writer.numbers(field.values, |_, cells| number_of(cells[field.column]) as i32)
                }
                Width::Eight => {
                    writer.numbers(field.values, |_, cells| number_of(cells[field.column]))
                }
                Width::Varying => writer.strings(field),
            }
            if let Some(nulls) = field.nulls {
                writer.numbers(nulls, |_, cells| u8::from(cells[field.column] == Cell::Null));
            }
        }
    })?;
    Ok(Leaf::new(block, large, layout, home, len))
}
