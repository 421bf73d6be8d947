//! The bytes of a leaf.
//!
//! A page of `n` entries starts with arrays of `n + 1` items each, widest first, so that their
//! places follow from `n` alone. First come the heads: 8 bytes of each key, as integers. A column
//! has an array of numbers or of offsets, and one of NULL flags if it needs it. Strings follow the
//! arrays. Where keys can be longer than a head, the prefix that they share is kept once, heads
//! start after it, and what is left of each key is its tail, kept like a string column.

use std::ops::Range;

use super::extras::{Extras, LargeValue, Live};
use crate::store::model::{Cell, Collation, Column, ColumnType, Width};

/// The commonest kinds of column, whose cells are their values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Plain {
    Int,
    Text,
}

impl Plain {
    fn of(ty: &ColumnType) -> Option<Self> {
        match ty {
            ColumnType::Int { unsigned: false, .. } => Some(Self::Int),
            ColumnType::Enum { .. } => None,
            _ => ty.collation().filter(|&own| own != Collation::Binary).map(|_| Self::Text),
        }
    }
}

/// Where one column's arrays are, in bytes per entry before them.
pub(super) struct Field {
    pub column: usize,
    pub ty: ColumnType,
    pub width: Width,
    pub plain: Option<Plain>,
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
    /// The arrays that a lookup loads ahead: their bytes per entry before them, and in them.
    pub(super) first_arrays: Vec<(u8, u8)>,
    /// Likewise the arrays of offsets whose strings it loads.
    pub(super) first_strings: Vec<usize>,
}

impl Layout {
    pub fn new(columns: &[Column], holds: impl Fn(usize) -> bool, long_keys: bool) -> Self {
        let (mut entry_bytes, mut first_arrays) = (8, Vec::new());
        let mut take = |bytes: usize| {
            if first_arrays.len() < 8 {
                first_arrays.push((entry_bytes as u8, bytes as u8));
            }
            entry_bytes += bytes;
            entry_bytes - bytes
        };
        let mut held: Vec<usize> = (0..columns.len()).filter(|&column| holds(column)).collect();
        held.sort_by_key(|&column| columns[column].ty.width() != Width::Eight);
        let mut fields: Vec<_> = columns.iter().map(|_| None).collect();
        for column in held {
            let ty = columns[column].ty.clone();
            let values = take(if ty.width() == Width::Eight { 8 } else { 4 });
            let (width, plain) = (ty.width(), Plain::of(&ty));
            fields[column] = Some(Field { column, ty, width, plain, values, nulls: None });
        }
        let tails = long_keys.then(|| take(4));
        for field in fields.iter_mut().flatten() {
            field.nulls = columns[field.column].nullable.then(|| take(1));
        }
        let strings = fields.iter().flatten().filter(|field| field.width == Width::Varying);
        let first_strings = strings.take(4).map(|field| field.values).collect();
        Self { fields, tails, entry_bytes, first_arrays, first_strings }
    }

    /// The layout of the first keys that a branch keeps for its children.
    pub(super) fn keys_only(&self) -> &'static Self {
        const fn of_keys(tails: Option<usize>, entry_bytes: usize) -> Layout {
            Layout {
                fields: Vec::new(),
                tails,
                entry_bytes,
                first_arrays: Vec::new(),
                first_strings: Vec::new(),
            }
        }
        static SHORT: Layout = of_keys(None, 8);
        static LONG: Layout = of_keys(Some(8), 12);
        if self.tails.is_some() { &LONG } else { &SHORT }
    }

    /// About the heap that it takes.
    pub fn memory(&self) -> usize {
        size_of_val(&self.fields[..])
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
    if let Some(&bytes) = key.first_chunk() {
        return u64::from_be_bytes(bytes);
    }
    let top = |bytes: &[u8; 4]| u64::from(u32::from_be_bytes(*bytes)) << 32;
    let known = match key.first_chunk().zip(key.last_chunk()) {
        Some((first, last)) => top(first) | top(last) >> (8 * (key.len() - 4)),
        None => key.iter().rev().fold(0, |head, &byte| head >> 8 | u64::from(byte) << 56),
    };
    known | u64::from_ne_bytes([pad; 8]) >> (8 * key.len())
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
    pub fn joined(&self) -> &'a [u8] {
        &self.bytes[self.offsets[0] as usize..self.offsets[self.offsets.len() - 1] as usize]
    }
}

/// A view of one leaf's bytes.
#[derive(Clone, Copy)]
pub(super) struct Page<'a> {
    pub bytes: &'a [u8],
    pub layout: &'a Layout,
    /// The entries in it, live or not.
    pub len: usize,
    pub extras: Option<&'a Extras>,
}

impl<'a> Page<'a> {
    /// Some items of the array that has `before` bytes per entry before it.
    #[inline(always)]
    pub fn array<T: bytemuck::Pod>(&self, before: usize, items: Range<usize>) -> &'a [T] {
        let start = (self.len + 1) * before;
        bytemuck::cast_slice(
            &self.bytes[start + items.start * size_of::<T>()..start + items.end * size_of::<T>()],
        )
    }

    #[inline(always)]
    pub fn item<T: bytemuck::Pod>(&self, before: usize, at: usize) -> T {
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

    /// Some strings of a column, wherever they are kept.
    #[inline(always)]
    pub fn column_strings(&self, field: &Field, entries: Range<usize>) -> Strings<'a> {
        #[cold]
        fn large<'a>(extras: &'a Extras, field: &Field) -> Option<Strings<'a>> {
            let value = extras.large().iter().find(|value| value.column == field.column)?;
            Some(Strings { offsets: &value.offsets, bytes: &value.block })
        }
        let large = self.extras.and_then(|extras| large(extras, field));
        large.unwrap_or_else(|| self.strings(field.values, entries))
    }

    pub fn large(&self) -> &'a [LargeValue] {
        self.extras.map_or(&[], Extras::large)
    }

    /// Which entries are live, unless all are.
    #[inline(always)]
    pub fn live(&self) -> Option<&'a Live> {
        self.extras?.live()
    }

    #[inline(always)]
    pub fn is_live(&self, at: usize) -> bool {
        self.live().is_none_or(|live| live.contains(at))
    }

    /// How many of the entries before `end` are live.
    #[inline(always)]
    pub fn live_before(&self, end: usize) -> u64 {
        self.live().map_or(end, |live| live.count_before(end)) as u64
    }

    /// The runs of live entries within `entries`.
    pub fn live_runs(
        &self,
        mut entries: Range<usize>,
    ) -> impl Iterator<Item = Range<usize>> + use<'a> {
        let live = self.live();
        std::iter::from_fn(move || {
            let run = live.map_or(Some(entries.clone()), |live| live.first_run(entries.clone()))?;
            entries.start = run.end;
            (!run.is_empty()).then_some(run)
        })
    }

    #[inline(always)]
    pub fn cell(&self, field: &Field, at: usize) -> Cell<'a> {
        match field.width {
            _ if field.nulls.is_some_and(|nulls| self.item::<u8>(nulls, at) != 0) => Cell::Null,
            Width::Four => Cell::Fixed(self.item::<i32>(field.values, at).into()),
            Width::Eight => Cell::Fixed(self.item(field.values, at)),
            Width::Varying => Cell::Bytes(self.column_strings(field, at..at + 1).get(0)),
        }
    }

    /// An entry's cells by the table's column number, with NULL for the columns that it lacks.
    pub fn cells(&self, at: usize) -> Vec<Cell<'a>> {
        let cell =
            |field: &Option<Field>| field.as_ref().map_or(Cell::Null, |own| self.cell(own, at));
        self.layout.fields.iter().map(cell).collect()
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
}
