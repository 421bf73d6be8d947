//! A row as a statement sees it, without a copy of the cells that the statement leaves alone.

use crate::store::model::Cell;
use crate::store::tree::Row;

#[derive(Clone)]
pub enum RowVersion<'a> {
    /// A row of the tree, and the cells that replace some of its own, by rising column.
    Stored(Row<'a>, Vec<(usize, Cell<'a>)>),
    /// A row that is not in the tree, and its record if that is at hand.
    New(Vec<Cell<'a>>, Option<&'a [u8]>),
}

impl<'a> RowVersion<'a> {
    #[inline]
    pub fn cell(&self, column: usize) -> Cell<'a> {
        match self {
            Self::Stored(row, patch) => match patch.binary_search_by_key(&column, |cell| cell.0) {
                Ok(at) => patch[at].1,
                Err(_) => row.cell(column),
            },
            Self::New(cells, _) => cells[column],
        }
    }

    /// The bytes of the strings in its first so many `columns`.
    pub fn string_bytes(&self, columns: usize) -> usize {
        let length =
            |column| if let Cell::Bytes(bytes) = self.cell(column) { bytes.len() } else { 0 };
        (0..columns).map(length).sum()
    }

    pub fn set(&mut self, column: usize, cell: Cell<'a>) {
        match self {
            Self::Stored(_, patch) => match patch.binary_search_by_key(&column, |cell| cell.0) {
                Ok(at) => patch[at].1 = cell,
                Err(at) => patch.insert(at, (column, cell)),
            },
            Self::New(cells, record) => {
                cells[column] = cell;
                *record = None;
            }
        }
    }
}
