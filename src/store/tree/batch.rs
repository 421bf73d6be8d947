//! What readers are handed: rows, and batches of rows from one leaf.

use std::ops::Range;

use super::extras::Extras;
use super::leaf::Leaf;
use super::page::{Page, Plain, Strings};
use crate::store::memory::prefetch;
use crate::store::model::{Cell, ColumnType, Value, Width};

/// A row of a table, or an entry of an index. Columns go by their number in the table.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(super) page: Page<'a>,
    pub(super) at: usize,
}

impl<'a> Row<'a> {
    /// The value of a column, which the index must cover.
    #[inline(always)]
    pub fn get(&self, column: usize) -> Value<'a> {
        #[inline(never)]
        fn convert<'a>(ty: &'a ColumnType, cell: Cell<'a>) -> Value<'a> {
            ty.value(cell)
        }
        let field = self.page.layout.field(column);
        match (self.page.cell(field, self.at), field.plain) {
            (Cell::Fixed(number), Some(Plain::Int)) => Value::Int(number),
            (Cell::Bytes(text), Some(Plain::Text)) => Value::Text(text),
            (cell, _) => convert(&field.ty, cell),
        }
    }

    pub(in crate::store) fn has_large_values(&self) -> bool {
        !self.page.large().is_empty()
    }

    #[inline]
    pub(in crate::store) fn cell(&self, column: usize) -> Cell<'a> {
        self.page.cell(self.page.layout.field(column), self.at)
    }
}

/// One column of a batch, as it is stored. A NULL reads as 0 or as an empty string.
#[derive(Clone, Copy)]
pub enum Lane<'a> {
    /// Integers that fit, YEAR, ENUM numbers, and the bits of FLOAT.
    I32(&'a [i32]),
    /// Other integers, the bits of DOUBLE, the units of a DECIMAL of up to 18 digits, packed dates
    /// and times.
    I64(&'a [i64]),
    /// Strings, and the keys of wider decimals.
    Bytes(Strings<'a>),
}

/// Consecutive rows of one leaf: at least one, and at most 256.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub(super) page: Page<'a>,
    /// Narrow, since a scan moves a batch around for each leaf.
    pub(super) start: u16,
    pub(super) end: u16,
    /// A leaf that the scan is about to reach.
    pub(super) ahead: Option<&'a Leaf>,
}

#[allow(clippy::len_without_is_empty)]
impl<'a> Batch<'a> {
    #[inline(always)]
    fn entries(&self) -> Range<usize> {
        self.start.into()..self.end.into()
    }

    /// A bound on the bytes of its strings.
    #[inline]
    pub fn most_bytes(&self) -> usize {
        self.page.bytes.len() + self.page.extras.map_or(0, Extras::large_bytes)
    }

    /// The number of rows.
    #[inline]
    pub fn len(&self) -> usize {
        self.entries().len()
    }

    /// Row number `row` of the batch.
    #[inline]
    pub fn row(&self, row: usize) -> Row<'a> {
        debug_assert!(row < self.len());
        Row { page: self.page, at: usize::from(self.start) + row }
    }

    /// Its rows.
    #[inline]
    pub fn rows(self) -> impl DoubleEndedIterator<Item = Row<'a>> + ExactSizeIterator + Clone {
        let page = self.page;
        self.entries().map(move |at| Row { page, at })
    }

    /// A column as an array. The same column of a later batch starts to load meanwhile.
    #[inline]
    pub fn lane(&self, column: usize) -> Lane<'a> {
        let (field, rows) = (self.page.layout.field(column), self.entries());
        if let Some(ahead) = self.ahead {
            let size = if field.width == Width::Eight { 8 } else { 4 };
            let start = (ahead.stored() + 1) * field.values;
            prefetch(ahead.bytes(), start..start + ahead.stored() * size);
        }
        match field.width {
            Width::Four => Lane::I32(self.page.array(field.values, rows)),
            Width::Eight => Lane::I64(self.page.array(field.values, rows)),
            Width::Varying => Lane::Bytes(self.page.column_strings(field, rows)),
        }
    }

    /// The lane of a column without NULLs here, whose cells are signed integers or text as they stand.
    #[inline]
    pub fn plain_lane(&self, column: usize) -> Option<Lane<'a>> {
        let has_nulls = || self.nulls(column).is_some_and(|nulls| nulls.contains(&1));
        (self.page.layout.field(column).plain.is_some() && !has_nulls()).then(|| self.lane(column))
    }

    /// For a column that allows NULL, a byte for each row: 1 if it is NULL, else 0.
    #[inline]
    pub fn nulls(&self, column: usize) -> Option<&'a [u8]> {
        let nulls = self.page.layout.field(column).nulls?;
        Some(self.page.array(nulls, self.entries()))
    }
}
