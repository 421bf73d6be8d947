//! The bytes of a leaf, and the search in them.
//!
//! A page of `n` entries starts with arrays of `n + 1` items each, widest first, so that their
//! places follow from `n` alone. First come the heads: 8 bytes of each key, as integers. A column
//! has an array of numbers or of offsets, and one of NULL flags if it needs it. Strings follow the
//! arrays. Where keys can be longer than a head, the prefix that they share is kept once, heads
//! start after it, and what is left of each key is its tail, kept like a string column.
//!
//! Keys that differ only in trailing zeros count as equal. No two real keys do, as none is a
//! prefix of another.

use std::cmp::Ordering;
use std::ops::Range;

use crate::store::arena::prefetch;
use crate::store::model::{Cell, Column, ColumnType, Width};

/// Where one column's arrays are, in bytes per entry before them.
pub(super) struct Field {
    pub column: usize,
    pub ty: ColumnType,
    pub width: Width,
    pub values: usize,
    pub nulls: Option<usize>,
}

/// The arrays that each page of a tree has.
pub struct Layout {
    /// By the table's column number; `None` for a column that the tree does not hold.
    fields: Vec<Option<Field>>,
    pub(super) tails: Option<usize>,
    /// Bytes per entry in all arrays.
    pub(super) entry_bytes: usize,
}

impl Layout {
    pub fn new(columns: &[Column], holds: impl Fn(usize) -> bool, long_keys: bool) -> Self {
        let mut entry_bytes = 8;
        let mut take = |bytes: usize| {
            entry_bytes += bytes;
            entry_bytes - bytes
        };
        let mut held: Vec<usize> = (0..columns.len()).filter(|&column| holds(column)).collect();
        held.sort_by_key(|&column| columns[column].ty.width() != Width::Eight);
        let mut fields: Vec<_> = columns.iter().map(|_| None).collect();
        for column in held {
            let ty = columns[column].ty.clone();
            let values = take(if ty.width() == Width::Eight { 8 } else { 4 });
            fields[column] = Some(Field { column, width: ty.width(), ty, values, nulls: None });
        }
        let tails = long_keys.then(|| take(4));
        for field in fields.iter_mut().flatten() {
            field.nulls = columns[field.column].nullable.then(|| take(1));
        }
        Self { fields, tails, entry_bytes }
    }

    /// The layout of the first keys that a branch keeps for its children.
    pub(super) fn keys_only(&self) -> &'static Self {
        static SHORT: Layout = Layout { fields: Vec::new(), tails: None, entry_bytes: 8 };
        static LONG: Layout = Layout { fields: Vec::new(), tails: Some(8), entry_bytes: 12 };
        if self.tails.is_some() { &LONG } else { &SHORT }
    }

    pub fn holds(&self, column: usize) -> bool {
        self.fields.get(column).is_some_and(Option::is_some)
    }

    #[inline]
    pub(super) fn field(&self, column: usize) -> &Field {
        self.fields[column].as_ref().expect("the index covers the column")
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().flatten()
    }

    pub(super) fn string_fields(&self) -> impl Iterator<Item = &Field> {
        self.fields().filter(|field| field.width == Width::Varying)
    }
}

/// The first 8 bytes of `key` as a number, filled out with `pad`.
#[inline]
pub fn head(key: &[u8], pad: u8) -> u64 {
    match key.first_chunk() {
        Some(&bytes) => u64::from_be_bytes(bytes),
        None => key
            .iter()
            .rev()
            .fold(u64::from_ne_bytes([pad; 8]), |head, &byte| head >> 8 | u64::from(byte) << 56),
    }
}

/// Orders a stored tail, followed by zeros, against a probe. Starting with the probe is `Equal`.
fn compare_start(stored: &[u8], probe: &[u8]) -> Ordering {
    let (start, rest) = probe.split_at(stored.len().min(probe.len()));
    let beyond =
        || if rest.iter().all(|&byte| byte == 0) { Ordering::Equal } else { Ordering::Less };
    stored[..start.len()].cmp(start).then_with(beyond)
}

/// The strings of one column in a batch.
#[derive(Clone, Copy)]
pub struct Strings<'a> {
    pub(super) offsets: &'a [u32],
    bytes: &'a [u8],
}

impl<'a> Strings<'a> {
    /// The string of row `row` in the batch.
    #[inline]
    pub fn get(&self, row: usize) -> &'a [u8] {
        &self.bytes[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }

    /// All of them, end to end.
    pub(super) fn joined(&self) -> &'a [u8] {
        &self.bytes[self.offsets[0] as usize..self.offsets[self.offsets.len() - 1] as usize]
    }
}

/// A view of one leaf's bytes.
#[derive(Clone, Copy)]
pub(super) struct Page<'a> {
    pub bytes: &'a [u8],
    pub layout: &'a Layout,
    pub len: usize,
}

impl<'a> Page<'a> {
    /// Some items of the array that has `before` bytes per entry before it.
    #[inline]
    pub fn array<T: bytemuck::Pod>(&self, before: usize, items: Range<usize>) -> &'a [T] {
        let start = (self.len + 1) * before;
        bytemuck::cast_slice(
            &self.bytes[start + items.start * size_of::<T>()..start + items.end * size_of::<T>()],
        )
    }

    #[inline]
    fn item<T: bytemuck::Pod>(&self, before: usize, at: usize) -> T {
        self.array(before, at..at + 1)[0]
    }

    #[inline]
    pub fn strings(&self, before: usize, entries: Range<usize>) -> Strings<'a> {
        Strings { offsets: self.array(before, entries.start..entries.end + 1), bytes: self.bytes }
    }

    #[inline]
    pub fn string(&self, before: usize, at: usize) -> &'a [u8] {
        self.strings(before, at..at + 1).get(0)
    }

    #[inline]
    pub fn cell(&self, field: &Field, at: usize) -> Cell<'a> {
        match field.width {
            _ if field.nulls.is_some_and(|nulls| self.item::<u8>(nulls, at) != 0) => Cell::Null,
            Width::Four => Cell::Fixed(self.item::<i32>(field.values, at).into()),
            Width::Eight => Cell::Fixed(self.item(field.values, at)),
            Width::Varying => Cell::Bytes(self.string(field.values, at)),
        }
    }

    #[inline]
    pub fn heads(&self) -> &'a [u64] {
        self.array(0, 0..self.len)
    }

    /// What all keys start with. It lies between the arrays and the first tail.
    #[inline]
    pub fn prefix(&self) -> &'a [u8] {
        let start = (self.len + 1) * self.layout.entry_bytes;
        self.layout
            .tails
            .map_or(&[], |tails| &self.bytes[start..self.item::<u32>(tails, 0) as usize])
    }

    /// Appends the key of an entry, perhaps with other trailing zeros than it came with.
    pub fn write_key(&self, at: usize, out: &mut Vec<u8>) {
        out.extend_from_slice(self.prefix());
        out.extend_from_slice(&self.heads()[at].to_be_bytes());
        if let Some(tails) = self.layout.tails {
            out.extend_from_slice(self.string(tails, at));
        }
    }

    /// How many keys are below `probe`. With `inclusive`, keys that start with it count too.
    #[inline]
    pub fn rank(&self, probe: &[u8], inclusive: bool) -> usize {
        let (heads, pad) = (self.heads(), if inclusive { 0xFF } else { 0 });
        let counts = |order: Ordering| order.is_lt() || inclusive && order.is_eq();
        let Some(tails) = self.layout.tails else {
            let wanted = head(probe, pad);
            return search(heads, wanted, |at| counts(heads[at].cmp(&wanted)));
        };
        let prefix = self.prefix();
        let (start, rest) = probe.split_at(prefix.len().min(probe.len()));
        match prefix[..start.len()].cmp(start) {
            Ordering::Less => self.len,
            Ordering::Greater => 0,
            Ordering::Equal => {
                let (wanted, tail) = (head(rest, pad), rest.get(8..).unwrap_or_default());
                let by_tail = |at| compare_start(self.string(tails, at), tail);
                search(heads, wanted, |at| counts(heads[at].cmp(&wanted).then_with(|| by_tail(at))))
            }
        }
    }

    /// How many keys are below a whole key, and whether the next one equals it.
    #[inline]
    pub fn find(&self, key: &[u8]) -> (usize, bool) {
        let at = self.rank(key, false);
        let prefix = self.prefix();
        let found = at < self.len
            && key.strip_prefix(prefix).is_some_and(|rest| {
                let tail = rest.get(8..).unwrap_or_default();
                self.heads()[at] == head(rest, 0)
                    && self
                        .layout
                        .tails
                        .is_none_or(|tails| compare_start(self.string(tails, at), tail).is_eq())
            });
        (at, found)
    }

    /// Starts to load what a search reads first.
    #[inline]
    pub fn prefetch_keys(&self) {
        for at in [0, self.len - 1] {
            prefetch(&self.bytes[at * 8..][..1]);
        }
    }

    /// Starts to load what a search for `probe` reads next, and the items of its likely entry.
    #[inline]
    pub fn prefetch_around(&self, probe: &[u8]) {
        let rest = probe.get(self.prefix().len()..).unwrap_or_default();
        let at = guess(self.heads(), head(rest, 0));
        prefetch(&self.bytes[at.saturating_sub(8) * 8..self.len.min(at + 8) * 8]);
        self.prefetch_items(at);
    }

    /// Starts to load all the arrays, if they are short. A lone lookup then waits for them once,
    /// and not in turn for the ends of the heads, the key's head and its row's items.
    #[inline]
    pub fn prefetch_arrays(&self) {
        let arrays = &self.bytes[..(self.len + 1) * self.layout.entry_bytes];
        if arrays.len() <= 2048 {
            prefetch(arrays);
        }
    }

    /// Starts to load an entry's items in the first few arrays.
    #[inline]
    pub fn prefetch_items(&self, at: usize) {
        for field in self.layout.fields().take(8) {
            let size = if field.width == Width::Eight { 8 } else { 4 };
            prefetch(&self.bytes[(self.len + 1) * field.values + at * size..][..1]);
        }
    }

    /// Starts to load the beginning of an entry's first few strings.
    #[inline]
    pub fn prefetch_strings(&self, at: usize) {
        for field in self.layout.string_fields().take(4) {
            let string = self.string(field.values, at);
            prefetch(&string[..string.len().min(192)]);
        }
    }
}

/// Where `wanted` would be if the heads were evenly spread.
#[inline]
fn guess(heads: &[u64], wanted: u64) -> usize {
    let last = heads.len() - 1;
    // Halved, because signed integers convert faster.
    let distance = |head: u64| (head.saturating_sub(heads[0]) >> 1) as i64 as f32;
    ((distance(wanted) / distance(heads[last]) * last as f32 + 0.5) as usize).min(last)
}

/// The first position that is not `before`. It starts at a [`guess`] and gallops from there, which
/// reads fewer cache lines than halving does.
#[inline]
fn search(heads: &[u64], wanted: u64, before: impl Fn(usize) -> bool) -> usize {
    let guess = guess(heads, wanted);
    let (mut low, mut high, mut step) = (0, heads.len(), 1);
    if before(guess) {
        low = guess + 1;
        while low + step <= high && before(low + step - 1) {
            (low, step) = (low + step, step * 2);
        }
        high = high.min(low + step - 1);
    } else {
        high = guess;
        while step <= high && !before(high - step) {
            (high, step) = (high - step, step * 2);
        }
        low = low.max((high + 1).saturating_sub(step));
    }
    while low < high {
        let middle = low.midpoint(high);
        (low, high) =
            std::hint::select_unpredictable(before(middle), (middle + 1, high), (low, middle));
    }
    low
}
