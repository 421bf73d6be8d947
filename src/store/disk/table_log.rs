//! One table's log on disk: appending to it, and cleaning it.
//!
//! Once a log is mostly garbage, later commits also append the table's live rows, a few at a time.
//! When those have all been copied, the pieces from before the copying are deleted.

use std::mem::take;
use std::ops::Bound;

use redb::{ReadTransaction, ReadableTable, ReadableTableMetadata, WriteTransaction};

use super::format::{Header, LogTable, existing, log_name};
use crate::store::log::{Log, PIECE_BYTES};
use crate::store::table::{Table, TableId};

/// A log is cleaned once it passes twice the size of its table by this much.
const GARBAGE_ALLOWED: u64 = 1 << 20;

type Result<T, E = redb::Error> = std::result::Result<T, E>;

/// What the writer needs to know of a log.
#[derive(Clone, Default)]
pub struct TableLog {
    size: Size,
    sweep: Option<Sweep>,
}

/// The extent of a log.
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

impl TableLog {
    /// The number of pieces in a table's log.
    pub fn count_pieces(stored: &ReadTransaction, id: TableId) -> Result<u64> {
        let pieces = existing(stored.open_table(LogTable::new(&log_name(id))))?;
        Ok(pieces.map_or(Ok(0), |pieces| pieces.len())?)
    }

    /// Calls `each` with the pieces of a table's log, in order.
    pub fn read<E: From<redb::StorageError> + From<redb::TableError>>(
        stored: &ReadTransaction,
        id: TableId,
        mut each: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<Self, E> {
        let mut log = Self::default();
        if let Some(pieces) = existing(stored.open_table(LogTable::new(&log_name(id))))? {
            for entry in pieces.iter()? {
                let (number, piece) = entry?;
                log.size.add(number.value(), piece.value());
                each(piece.value())?;
            }
        }
        Ok(log)
    }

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

        let mut stored = transaction.open_table(LogTable::new(&log_name(table.id())))?;
        for operations in log.pieces {
            let (number, piece) = (self.size.next_piece, Header::piece(table, &operations));
            stored.insert(number, &*piece)?;
            self.size.add(number, &piece);
        }
        if let Some(garbage) = garbage {
            stored.retain_in(..garbage.next_piece, |_, _| false)?;
            self.size.bytes -= garbage.bytes;
        }
        Ok(())
    }

    /// Removes the log of a dropped table.
    pub fn delete(transaction: &WriteTransaction, id: TableId) -> Result<()> {
        transaction.delete_table(LogTable::new(&log_name(id)))?;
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
