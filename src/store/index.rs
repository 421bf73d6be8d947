//! An index: a tree, and the rule that makes its keys from rows.

use std::ops::{Bound, Range};
use std::sync::Arc;

use super::memory::{Charge, Memory};
use super::model::{Cell, Column, Fit, IndexDef, KeyPart, Value, Width};
use super::tree::{Batch, Layout, OVERLAP, Probe, Row, Segment, Tree};
use crate::topology::NodeId;

struct Shape {
    name: String,
    unique: bool,
    parts: Vec<KeyPart>,
    declared: usize,
    /// The table's columns, with its hidden id.
    columns: Arc<[Column]>,
    /// For the heap that the index's description takes. That of the primary index covers the table's too.
    _charge: Charge,
}

/// About the heap that an index takes apart from its columns, and the same for a table.
const INDEX_BYTES: usize = 512;
const TABLE_BYTES: usize = 1536;

/// The rows of a table in the order of its primary key, or one of its secondary indexes.
///
/// Each entry has a position, from 0 to [`len`](Self::len), that holds for as long as the snapshot.
#[derive(Clone)]
pub struct Index {
    shape: Arc<Shape>,
    pub(super) tree: Tree,
}

#[inline]
fn low_end(bound: Bound<&[u8]>) -> Probe<'_> {
    match bound {
        Bound::Included(prefix) => Probe::before(prefix),
        Bound::Excluded(prefix) => Probe::after(prefix),
        Bound::Unbounded => Probe::before(&[]),
    }
}

#[inline]
fn high_end(bound: Bound<&[u8]>) -> Probe<'_> {
    match bound {
        Bound::Included(prefix) => Probe::after(prefix),
        Bound::Excluded(prefix) => Probe::before(prefix),
        Bound::Unbounded => Probe::after(&[]),
    }
}

impl Index {
    /// An empty index. `primary` is the table's primary key, or `None` if this is it.
    pub(super) fn new(
        def: &IndexDef,
        primary: Option<&[KeyPart]>,
        columns: &Arc<[Column]>,
        memory: &Arc<Memory>,
        seed: usize,
    ) -> Self {
        let whole =
            |column| def.parts.iter().any(|part| part.column == column && part.prefix.is_none());
        let suffix = primary.unwrap_or_default().iter().filter(|part| !whole(part.column));
        let parts: Vec<KeyPart> = def.parts.iter().chain(suffix).copied().collect();
        let key_bytes = |part: &KeyPart| {
            let column = &columns[part.column];
            let value = if column.ty.width() == Width::Four { 4 } else { 8 };
            value + usize::from(column.nullable) + usize::from(column.ty.width() == Width::Varying)
        };
        let always_unique =
            def.unique && def.parts.iter().all(|part| !columns[part.column].nullable);
        let long_keys =
            if always_unique { &def.parts } else { &parts }.iter().map(key_bytes).sum::<usize>()
                > 8;
        let holds = |column| {
            primary.is_none_or(|key| whole(column) || key.iter().any(|part| part.column == column))
        };
        let tree = Tree::new(Layout::new(columns, holds, long_keys), memory, seed);
        // The definition, the stored columns and the layout each have a copy of a column's type.
        let table_bytes = || TABLE_BYTES + 3 * columns.iter().map(Column::memory).sum::<usize>();
        let heap = INDEX_BYTES + tree.layout().memory() + primary.map_or_else(table_bytes, |_| 0);
        let (name, declared) = (def.name.clone(), def.parts.len());
        Self {
            shape: Arc::new(Shape {
                name,
                unique: def.unique,
                parts,
                declared,
                columns: columns.clone(),
                _charge: memory.charge(heap),
            }),
            tree,
        }
    }

    /// Its name; `PRIMARY` for the rows themselves.
    pub fn name(&self) -> &str {
        &self.shape.name
    }

    /// Its whole order: the declared parts, then those of the primary key.
    #[inline]
    pub fn parts(&self) -> &[KeyPart] {
        &self.shape.parts
    }

    /// How many of [`parts`](Self::parts) were declared.
    #[inline]
    pub fn declared_parts(&self) -> usize {
        self.shape.declared
    }

    /// Whether the declared parts, with no NULL among them, pick one row at most.
    #[inline]
    pub fn is_unique(&self) -> bool {
        self.shape.unique
    }

    /// Whether its entries hold this column.
    pub fn covers(&self, column: usize) -> bool {
        self.tree.layout().holds(column)
    }

    /// The number of entries.
    #[inline]
    pub fn len(&self) -> u64 {
        self.tree.len()
    }

    /// Whether it has no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Appends to `key` the key of `value` as part number `part`. NULL sorts first.
    ///
    /// Of a unique index, push only declared parts. An ENUM's keys are in the order of its list.
    #[inline]
    pub fn push_key(&self, part: usize, value: Value<'_>, key: &mut Vec<u8>) -> Fit {
        let part = self.shape.parts[part];
        self.shape.columns[part.column].push_key(part.prefix, value, key)
    }

    /// Appends a prefix of the keys of all strings that match `LIKE 'text%'`, if there is one.
    pub fn push_like_prefix(&self, part: usize, text: &[u8], key: &mut Vec<u8>) -> bool {
        let part = self.shape.parts[part];
        self.shape.columns[part.column].push_like_prefix(part.prefix, text, key)
    }

    /// The positions between two key prefixes. A bound includes or excludes all keys that start with it.
    pub fn span(&self, low: Bound<&[u8]>, high: Bound<&[u8]>) -> Range<u64> {
        let mut span = 0..0;
        self.tree.spans::<1>(&[low_end(low)], &[high_end(high)], |found| span = found);
        span
    }

    /// Calls `each` with the [`span`](Self::span) of each pair of bounds, but waits less for memory.
    #[inline]
    pub fn spans<'k>(
        &self,
        mut bounds: impl ExactSizeIterator<Item = (Bound<&'k [u8]>, Bound<&'k [u8]>)>,
        mut each: impl FnMut(Range<u64>),
    ) {
        while bounds.len() > 1 {
            let count = bounds.len().min(OVERLAP);
            let [mut lows, mut highs] = [[Probe::before(&[]); OVERLAP]; 2];
            for (at, (low, high)) in bounds.by_ref().take(count).enumerate() {
                (lows[at], highs[at]) = (low_end(low), high_end(high));
            }
            self.tree.spans::<OVERLAP>(&lows[..count], &highs[..count], &mut each);
        }
        bounds.for_each(|(low, high)| each(self.span(low, high)));
    }

    /// The entry with this whole key, in a unique index.
    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<Row<'_>> {
        self.tree.get(key)
    }

    /// The entries in `span`, a leaf at a time.
    #[inline]
    pub fn batches(&self, span: Range<u64>) -> impl DoubleEndedIterator<Item = Batch<'_>> + Clone {
        self.tree.batches(span)
    }

    /// The entries in `span`.
    #[inline]
    pub fn rows(&self, span: Range<u64>) -> impl DoubleEndedIterator<Item = Row<'_>> + Clone {
        self.tree.batches(span).flat_map(Batch::rows)
    }

    /// `span`, cut where it passes from one segment to the next.
    pub fn segments(&self, span: Range<u64>) -> impl DoubleEndedIterator<Item = Segment> + Clone {
        self.tree.segments(span)
    }

    /// Calls `each` with every block of memory that holds `span`, and the node it is meant to be on.
    pub fn visit_blocks<'a>(&'a self, span: Range<u64>, each: impl FnMut(NodeId, &'a [u8])) {
        self.tree.visit_blocks(span, each);
    }

    pub(super) fn columns(&self) -> &Arc<[Column]> {
        &self.shape.columns
    }

    /// Appends the key of a row's entry. Returns whether no other row may have the same one.
    #[inline]
    pub(super) fn write_key<'a>(
        &self,
        cell: impl Fn(usize) -> Cell<'a>,
        key: &mut Vec<u8>,
    ) -> bool {
        let mut unique = self.shape.unique;
        for (number, part) in self.shape.parts.iter().enumerate() {
            if unique && number == self.shape.declared {
                break;
            }
            let cell = cell(part.column);
            unique &= cell != Cell::Null;
            self.shape.columns[part.column].push_cell_key(part.prefix, cell, key);
        }
        unique
    }

    /// Sets `record` to that of a row's entry, with NULL for the columns that are not covered.
    #[inline]
    pub(super) fn write_record<'a>(&self, cell: impl Fn(usize) -> Cell<'a>, record: &mut Vec<u8>) {
        record.clear();
        for column in 0..self.shape.columns.len() {
            if self.covers(column) { cell(column) } else { Cell::Null }.write(record);
        }
    }
}
