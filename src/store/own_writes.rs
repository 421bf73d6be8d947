//! Shows a transaction its own writes on top of a snapshot that it took before it became the writer.
//!
//! Its writes went to the latest version of each table. For a read, the rows that it wrote are
//! copied from there into the snapshot's version.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::error::{Error, ErrorKind, Result};
use super::interrupt::Interrupt;
use super::memory::Allowance;
use super::table::{Table, TableId};
use super::write::{Staged, WrittenKeys};

/// The most bytes of keys that a transaction keeps.
const MAX_KEPT: usize = 4 * WrittenKeys::MOST;

/// So many index entries are copied in about a millisecond.
const FEW_ENTRIES: usize = 64;

#[derive(Default)]
pub(super) struct OwnWrites {
    /// What each statement wrote.
    statements: Vec<(TableId, WrittenKeys)>,
    kept_bytes: usize,
    /// Tables of the earlier snapshot, each with the writes of so many statements.
    copies: BTreeMap<TableId, (Table, usize)>,
}

impl OwnWrites {
    pub fn statements(&self) -> usize {
        self.statements.len()
    }

    pub fn push(&mut self, id: TableId, keys: WrittenKeys) {
        let Some(size) = keys.size().filter(|size| self.kept_bytes + size <= MAX_KEPT) else {
            // One entry says as much as many would, so a long transaction does not grow.
            let is_noted = |(of, keys): &(TableId, WrittenKeys)| *of == id && keys.size().is_none();
            if !self.statements.last().is_some_and(is_noted) {
                self.statements.push((id, WrittenKeys::too_many()));
            }
            return;
        };
        if size > 0 {
            self.kept_bytes += size;
            self.statements.push((id, keys));
        }
    }

    /// Forgets all but the first `statements`.
    pub fn truncate(&mut self, statements: usize) {
        assert!(statements <= self.statements.len(), "the savepoint was itself rolled back");
        let undone = self.statements.drain(statements..);
        self.kept_bytes -= undone.filter_map(|(_, keys)| keys.size()).sum::<usize>();
        self.copies.retain(|_, (_, done)| *done <= statements);
    }

    /// Whether [`over`](Self::over) has no more than a few small rows to copy.
    pub fn are_few(&self, old: Option<&Table>, base: Option<&Table>, latest: &Table) -> bool {
        if old.zip(base).is_some_and(|(old, base)| old.rows_version == base.rows_version) {
            return true;
        }
        let done = self.copies.get(&latest.id()).map_or(0, |(_, done)| *done);
        let written = self.statements[done..].iter().filter(|(id, _)| *id == latest.id());
        let mut keys = written.flat_map(|(_, keys)| keys.iter());
        let is_small = |key| latest.primary().get(key).is_none_or(|row| !row.has_large_values());
        keys.by_ref().take(FEW_ENTRIES / latest.indexes.len()).all(is_small)
            && keys.next().is_none()
    }

    /// The table `old` with the writes that lead from `base` to `latest`, unless that is `latest`.
    pub fn over(
        &mut self,
        old: Option<&Table>,
        base: Option<&Table>,
        latest: &Table,
        allowance: Allowance,
        interrupt: Interrupt,
    ) -> Result<Option<Table>> {
        let lost = |why: &str| {
            let name = &latest.def.name;
            let message = format!(
                "The transaction's snapshot cannot show '{name}', since {why}; try restarting transaction"
            );
            Error::new(ErrorKind::SnapshotExpired, message)
        };
        let old = old
            .filter(|old| Arc::ptr_eq(&old.def, &latest.def))
            .ok_or_else(|| lost("its definition is newer"))?;
        if base.is_some_and(|base| base.rows_version == old.rows_version) {
            return Ok(None);
        }
        let (table, done) = self.copies.entry(old.id()).or_insert_with(|| (old.clone(), 0));
        let written = self.statements[*done..].iter().filter(|(id, _)| *id == old.id());
        let written = written.map(|(_, keys)| keys);
        let size: Option<usize> = written.clone().map(WrittenKeys::size).sum();
        if size.is_none_or(|size| size > WrittenKeys::MOST) {
            return Err(lost("others changed it before this transaction's large write"));
        }
        let mut staged = Staged::new(table, allowance, interrupt);
        staged.copy_rows(table, latest, written.flat_map(WrittenKeys::iter)).map_err(|error| {
            match error.kind() {
                ErrorKind::Duplicate => lost("two of its rows would share a unique key"),
                _ => error,
            }
        })?;
        if let Some(changed) = staged.finish(table.clone())?.table {
            *table = changed;
        }
        *done = self.statements.len();
        Ok(Some(table.clone()))
    }
}
