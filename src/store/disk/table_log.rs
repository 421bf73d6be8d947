//! One table's log on disk: appending to it, and cleaning it.
//!
//! Small commits rewrite a short tail that is kept apart, so the pages that they touch are few
//! however long the log is. A full tail becomes the log's next piece.
//!
//! Once a log is mostly garbage, later commits also append the table's live rows, a few at a time.
//! When those have all been copied, the pieces from before the copying are deleted.

use std::mem::take;
use std::ops::Bound;

use redb::{
    ReadOnlyTable, ReadTransaction, ReadableTable, ReadableTableMetadata, WriteTransaction,
};

use super::format::{Header, LogTable, TAILS, existing, log_name};
use crate::store::log::{Log, PIECE_BYTES};
use crate::store::table::{Table, TableId};

/// The longest tail. With redb's own bytes it fills two pages.
const TAIL_BYTES: usize = 8100;
/// A log is cleaned once it passes twice the size of its table by this much.
const GARBAGE_ALLOWED: u64 = 1 << 20;

type Result<T> = std::result::Result<T, redb::Error>;

/// What the writer needs to know of a log.
#[derive(Clone, Default)]
pub struct TableLog {
    size: Size,
    tail: Vec<u8>,
    sweep: Option<Sweep>,
}

/// The extent of a log's numbered pieces.
#[derive(Clone, Copy, Default)]
struct Size {
    next_piece: u64,
    bytes: u64,
}

impl Size {
    fn add(&mut self, number: u64, piece: &[u8]) {
        *self = Self { next_piece: number + 1, bytes: self.bytes + piece.len() as u64 };
    }
}

/// A log as the file has it.
pub struct StoredLog {
    pieces: Option<ReadOnlyTable<u64, &'static [u8]>>,
    tail: Vec<u8>,
}

impl StoredLog {
    pub fn open(stored: &ReadTransaction, id: TableId) -> Result<Self> {
        let tails = existing(stored.open_table(TAILS))?;
        let tail = tails.as_ref().map(|tails| tails.get(id.0)).transpose()?.flatten();
        Ok(Self {
            pieces: existing(stored.open_table(LogTable::new(&log_name(id))))?,
            tail: tail.map(|tail| tail.value().to_vec()).unwrap_or_default(),
        })
    }

    /// The number of pieces, the tail included.
    pub fn pieces(&self) -> Result<u64> {
        let numbered = self.pieces.as_ref().map_or(Ok(0), |pieces| pieces.len())?;
        Ok(numbered + u64::from(!self.tail.is_empty()))
    }

    /// Calls `each` with the pieces in order.
    pub fn read<E: From<redb::StorageError>>(
        self,
        mut each: impl FnMut(&[u8]) -> std::result::Result<(), E>,
    ) -> std::result::Result<TableLog, E> {
        let mut size = Size::default();
        if let Some(pieces) = &self.pieces {
            for entry in pieces.iter()? {
                let (number, piece) = entry?;
                size.add(number.value(), piece.value());
                each(piece.value())?;
            }
        }
        if !self.tail.is_empty() {
            each(&self.tail)?;
        }
        Ok(TableLog { size, tail: self.tail, sweep: None })
    }

    /// Whether it ends where `log` does.
    pub fn ends_like(&self, log: &TableLog) -> Result<bool> {
        let last = self.pieces.as_ref().map(|pieces| pieces.last()).transpose()?.flatten();
        let next_piece = last.map_or(0, |(number, _)| number.value() + 1);
        Ok(next_piece == log.size.next_piece && self.tail == log.tail)
    }
}

impl TableLog {
    /// Appends `log`, which leads to `table`, and does a matching share of the cleaning.
    pub fn append(
        &mut self,
        transaction: &WriteTransaction,
        table: &Table,
        mut log: Log,
    ) -> Result<()> {
        if self.sweep.is_none()
            && self.size.bytes + log.bytes > 2 * table.primary().tree.bytes() + GARBAGE_ALLOWED
        {
            self.sweep = Some(Sweep { before: self.size, last_key: None, credit: 0 });
        }
        let garbage =
            self.sweep.take_if(|sweep| sweep.advance(table, &mut log)).map(|sweep| sweep.before);
        let header =
            Header { rows: table.rows(), auto_increment: table.auto_increment() }.to_bytes();
        let (bytes, mut pieces) = (log.bytes as usize, log.pieces);

        if self.tail.len().max(Header::BYTES) + bytes > TAIL_BYTES || garbage.is_some() {
            let mut stored = transaction.open_table(LogTable::new(&log_name(table.id())))?;
            let mut push = |piece: &[u8]| {
                let number = self.size.next_piece;
                self.size.add(number, piece);
                stored.insert(number, piece).map(drop)
            };
            if !self.tail.is_empty() {
                push(&take(&mut self.tail))?;
            }
            if Header::BYTES + bytes > TAIL_BYTES {
                pieces.drain(..).try_for_each(|piece| push(&[&header, &piece[..]].concat()))?;
            }
            if let Some(garbage) = garbage {
                stored.retain_in(..garbage.next_piece, |_, _| false)?;
                self.size.bytes -= garbage.bytes;
            }
        }
        for piece in pieces {
            self.tail.splice(..self.tail.len().min(Header::BYTES), header);
            self.tail.extend_from_slice(&piece);
        }
        transaction.open_table(TAILS)?.insert(table.id().0, &*self.tail)?;
        Ok(())
    }

    /// Removes the log of a dropped table.
    pub fn delete(transaction: &WriteTransaction, id: TableId) -> Result<()> {
        transaction.delete_table(LogTable::new(&log_name(id)))?;
        transaction.open_table(TAILS)?.remove(id.0)?;
        Ok(())
    }
}

/// A pass that copies a table's live rows to the end of its log.
#[derive(Clone)]
struct Sweep {
    /// The log when it began, all of which is garbage when it ends.
    before: Size,
    /// The key of the last row copied.
    last_key: Option<Vec<u8>>,
    /// The bytes that it may copy. They are earned by commits, so its cost follows theirs.
    credit: u64,
}

impl Sweep {
    /// Adds to `log` as many live rows as it has earned. Returns whether all are now copied.
    fn advance(&mut self, table: &Table, log: &mut Log) -> bool {
        self.credit += 4 * (log.bytes + Header::BYTES as u64);
        if self.credit < PIECE_BYTES as u64 {
            return false;
        }
        let (primary, limit) = (table.primary(), log.bytes + take(&mut self.credit));
        let rest = primary.span(
            self.last_key.as_deref().map_or(Bound::Unbounded, Bound::Excluded),
            Bound::Unbounded,
        );
        let mut bytes = Vec::new();
        for row in primary.rows(rest) {
            primary.write_record(|column| row.cell(column), &mut bytes);
            log.put(&bytes);
            if log.bytes >= limit {
                bytes.clear();
                primary.write_key(|column| row.cell(column), &mut bytes);
                self.last_key = Some(bytes);
                return false;
            }
        }
        true
    }
}
