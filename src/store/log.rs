//! A table's changes in their stored form: a sequence of operations, each a byte and a record.

use super::index::Index;
use super::model::{Cell, read_record};

/// Removes the row with the record's primary key, if there is one. Its other cells are NULL.
const DELETE: u8 = 0;
/// Adds the record, in place of any row with its primary key.
const PUT: u8 = 1;

/// With its header, a piece of this size just fills one of the durable library's page runs.
pub(super) const PIECE_BYTES: usize = 65_000;

/// Operations in order, cut between operations into pieces.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Log {
    pub pieces: Vec<Vec<u8>>,
    pub bytes: u64,
}

impl From<Vec<u8>> for Log {
    fn from(piece: Vec<u8>) -> Self {
        Self { bytes: piece.len() as u64, pieces: vec![piece] }
    }
}

impl Log {
    /// The piece that `len` more bytes go in.
    fn room(&mut self, len: usize) -> &mut Vec<u8> {
        self.bytes += len as u64;
        if self.pieces.last().is_none_or(|last| last.len() + len > PIECE_BYTES) {
            self.pieces.push(Vec::with_capacity(if self.pieces.is_empty() {
                len
            } else {
                PIECE_BYTES
            }));
        }
        self.pieces.last_mut().expect("just made")
    }

    fn push(&mut self, operation: u8, record: &[u8]) {
        let piece = self.room(1 + record.len());
        piece.push(operation);
        piece.extend_from_slice(record);
    }

    pub fn put(&mut self, record: &[u8]) {
        self.push(PUT, record);
    }

    pub fn delete(&mut self, primary: &Index, cells: &[Cell<'_>]) {
        let mut record = Vec::new();
        for (column, &cell) in cells.iter().enumerate() {
            let in_key = primary.parts().iter().any(|part| part.column == column);
            if in_key { cell } else { Cell::Null }.write(&mut record);
        }
        self.push(DELETE, &record);
    }

    /// Adds the operations of `later`, joining small pieces.
    pub fn append(&mut self, later: Self) {
        for piece in later.pieces {
            if piece.len() < PIECE_BYTES / 2 {
                self.room(piece.len()).extend_from_slice(&piece);
            } else {
                self.bytes += piece.len() as u64;
                self.pieces.push(piece);
            }
        }
    }
}

/// Calls `each` with the cells of each operation, and its record if it is a put. `None` if the
/// piece is malformed.
pub(super) fn read_piece(
    mut piece: &[u8],
    width: usize,
    mut each: impl FnMut(&[Cell<'_>], Option<&[u8]>),
) -> Option<()> {
    let mut cells = Vec::with_capacity(width);
    while let Some((&operation @ (DELETE | PUT), record)) = piece.split_first() {
        cells.clear();
        piece = read_record(record, width, &mut cells)?;
        each(&cells, (operation == PUT).then(|| &record[..record.len() - piece.len()]));
    }
    piece.is_empty().then_some(())
}
