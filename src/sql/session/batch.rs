//! One-row inserts of a transaction, which wait to join it together.
//!
//! Applications send such inserts by the thousand. Each alone would copy a leaf and the branches above
//! it. A refused row changes nothing in its writer, so these statements can share one and stay atomic.
//! Any other statement settles the batch first.

use super::write::Write;
use crate::sql::error::{Result, SqlError};
use crate::sql::offload::{self, Cost};
use crate::store::{self, ErrorKind, TableId, TableWriter, Transaction};

#[derive(Default)]
pub struct Batch(Option<Box<TableWriter>>);

impl Batch {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.0.is_some()
    }

    /// Whether it has room for another row of `table`.
    pub fn takes(&self, table: TableId) -> bool {
        self.0.as_ref().is_some_and(|writer| writer.table_id() == table && writer.can_wait())
    }

    pub fn open(&mut self, mut writer: TableWriter) {
        writer.wait_for_finish();
        self.0 = Some(writer.into());
    }

    pub fn writer(&mut self) -> Option<&mut TableWriter> {
        self.0.as_deref_mut()
    }

    /// Moves its rows into `transaction`. The caller's statement must have had no effect so far.
    #[cold]
    pub fn settle(&mut self, transaction: &mut Transaction) -> Result<()> {
        if self.0.as_ref().is_some_and(|writer| !writer.is_small()) {
            offload::spend(Cost::INFINITY)?;
        }
        let Some(writer) = self.0.take() else { return Ok(()) };
        // There was room for them, so this fails only if the limit was lowered or the host has no memory.
        transaction.finish(*writer).map_err(|error| {
            let message = format!("{error}. Earlier inserts are lost; try restarting transaction");
            SqlError::from(store::Error::new(ErrorKind::SnapshotExpired, message))
        })
    }

    /// The same within a statement, whose failure is not to undo those rows.
    pub fn settle_within(&mut self, write: &mut Write) -> Result<()> {
        if self.is_open() {
            self.settle(&mut write.transaction)?;
            write.restart();
        }
        Ok(())
    }
}
