//! One version of a table: its definition, rows and indexes.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::error::{Error, ErrorKind, Result};
use super::index::Index;
use super::memory::{Evacuation, Memory};
use super::model::{Cell, Column, ColumnType, IndexDef, KeyPart, TableDef, read_record};
use super::tree::{OVERLAP, Probe, Row};

/// Names a table for as long as it has the same rows under it: through a rename, not a TRUNCATE.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableId(pub(super) u64);

/// A table as one snapshot has it.
#[derive(Clone)]
pub struct Table {
    id: TableId,
    pub(super) def: Arc<TableDef>,
    pub(super) indexes: Vec<Index>,
    pub(super) next_ids: Arc<NextIds>,
    /// Rises with each change of the definition. Stored rows name the one that they were written under.
    pub(super) definition_version: u64,
    /// Rises with each statement that changes rows, and not when they only move in memory.
    pub(super) rows_version: u64,
    pub(super) damage: Option<Error>,
}

/// Shared by all versions of a table, so that a rollback gives no id out again. The writer's lock
/// orders the changes to them.
pub(super) struct NextIds {
    pub auto_increment: AtomicU64,
    /// For a table without a primary key. Each writer first raises it past the last row.
    pub hidden: AtomicI64,
}

/// The columns of a table's rows and their primary key, with a hidden id if it declares none.
pub(super) fn stored_columns(def: &TableDef) -> (Vec<Column>, Vec<KeyPart>) {
    let (mut columns, mut parts) = (def.columns.clone(), def.primary_key.clone());
    if parts.is_empty() {
        let ty = ColumnType::Int { bytes: 8, unsigned: false, boolean: false };
        parts.push(KeyPart::whole(columns.len()));
        columns.push(Column { nullable: false, ..Column::new("", ty) });
    }
    (columns, parts)
}

impl Table {
    /// An empty table without its secondary indexes, which `index_build` adds.
    pub(super) fn new(
        id: TableId,
        def: Arc<TableDef>,
        auto_increment: u64,
        memory: &Arc<Memory>,
    ) -> Self {
        let (columns, parts) = stored_columns(&def);
        let primary = IndexDef { name: "PRIMARY".into(), parts, unique: true };
        let indexes = vec![Index::new(&primary, None, &columns.into(), memory, id.0 as usize)];
        let next_ids = NextIds { auto_increment: auto_increment.max(1).into(), hidden: 0.into() };
        let next_ids = next_ids.into();
        Self { id, def, indexes, next_ids, definition_version: 1, rows_version: 0, damage: None }
    }

    /// Why its rows could not be loaded. Such a table can only be dropped, emptied or renamed.
    pub fn damage(&self) -> Option<&Error> {
        self.damage.as_ref()
    }

    /// Its id.
    #[inline]
    pub fn id(&self) -> TableId {
        self.id
    }

    /// Its definition.
    #[inline]
    pub fn def(&self) -> &Arc<TableDef> {
        &self.def
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> u64 {
        self.primary().len()
    }

    /// The bytes in one copy of its rows and indexes.
    pub fn bytes(&self) -> u64 {
        self.indexes.iter().map(|index| index.tree.bytes()).sum()
    }

    /// The next value of its AUTO_INCREMENT column.
    pub fn auto_increment(&self) -> u64 {
        self.next_ids.auto_increment.load(Relaxed)
    }

    /// The primary index, then one for each of the definition's.
    #[inline]
    pub fn indexes(&self) -> &[Index] {
        &self.indexes
    }

    /// The rows.
    #[inline]
    pub fn primary(&self) -> &Index {
        &self.indexes[0]
    }

    /// The row that an entry of one of its indexes stands for.
    pub fn fetch(&self, entry: Row<'_>, key_buffer: &mut Vec<u8>) -> Row<'_> {
        key_buffer.clear();
        self.primary().write_key(|column| entry.cell(column), key_buffer);
        self.primary().get(key_buffer).expect("each index entry has a row")
    }

    /// Calls `each` with what [`fetch`](Self::fetch) gives for each entry, but waits less for memory.
    pub fn fetch_many<'a, 'e>(
        &'a self,
        entries: impl Iterator<Item = Row<'e>>,
        key_buffer: &mut Vec<u8>,
        mut each: impl FnMut(Row<'a>),
    ) {
        self.with_primary_keys(entries, key_buffer, |keys| {
            let found = |row: Option<Row<'a>>| each(row.expect("each index entry has a row"));
            self.primary().tree.get_many(keys, found);
        });
    }

    /// Calls `each` with the position in the primary index of each entry's row.
    pub fn positions<'e>(
        &self,
        entries: impl Iterator<Item = Row<'e>>,
        key_buffer: &mut Vec<u8>,
        mut each: impl FnMut(u64),
    ) {
        self.with_primary_keys(entries, key_buffer, |keys| {
            self.primary().tree.ranks::<OVERLAP>(keys, |rank| each(rank - 1));
        });
    }

    /// Calls `each` with the primary keys of as many entries at a time as a tree looks up together.
    #[inline]
    fn with_primary_keys<'e>(
        &self,
        mut entries: impl Iterator<Item = Row<'e>>,
        key_buffer: &mut Vec<u8>,
        mut each: impl FnMut(&[Probe<'_>]),
    ) {
        loop {
            key_buffer.clear();
            let (mut ends, mut count) = ([0; OVERLAP + 1], 0);
            for entry in entries.by_ref().take(OVERLAP) {
                self.primary().write_key(|column| entry.cell(column), key_buffer);
                count += 1;
                ends[count] = key_buffer.len();
            }
            let mut keys = [Probe::at(&[]); OVERLAP];
            for (key, &[start, end]) in keys.iter_mut().zip(ends[..=count].array_windows()) {
                *key = Probe::at(&key_buffer[start..end]);
            }
            each(&keys[..count]);
            if count < OVERLAP {
                return;
            }
        }
    }

    /// How many of its leaves have marks.
    pub(super) fn marked(&self) -> u64 {
        self.indexes.iter().map(|index| index.tree.marked()).sum()
    }

    /// The table with copies of the blocks that `evacuation` holds, if it has any.
    pub(super) fn evacuated(&self, evacuation: &Evacuation<'_>) -> Result<Option<Self>> {
        let (mut table, mut has_moved) = (self.clone(), false);
        for index in &mut table.indexes {
            has_moved |= index.tree.evacuate(evacuation)?;
        }
        Ok(has_moved.then_some(table))
    }

    pub(super) fn memory(&self) -> &Arc<Memory> {
        self.primary().tree.memory()
    }

    /// The cells of a record that the store made.
    pub(super) fn cells<'a>(&self, record: &'a [u8]) -> Vec<Cell<'a>> {
        let mut cells = Vec::with_capacity(self.def.width());
        read_record(record, self.def.width(), &mut cells).expect("the store wrote this record");
        cells
    }

    /// Puts the indexes in MySQL's order, which decides the row that a duplicate is found in.
    pub(super) fn order_indexes(&mut self) {
        let def = Arc::make_mut(&mut self.def);
        let mut both: Vec<_> = def.indexes.drain(..).zip(self.indexes.drain(1..)).collect();
        both.sort_by_key(|(index, _)| {
            let nullable = index.parts.iter().any(|part| def.columns[part.column].nullable);
            let partial = index.parts.iter().any(|part| part.prefix.is_some());
            (!index.unique, index.unique && nullable, index.unique && partial)
        });
        for (definition, index) in both {
            def.indexes.push(definition);
            self.indexes.push(index);
        }
    }

    /// Copies the table to every node or deals it out, as its name and size now call for.
    pub(super) fn place(&mut self) -> Result<()> {
        let replicated = self.primary().tree.is_replicated() || self.rows() == 0;
        let wanted =
            self.memory().replicates(&self.def.database, &self.def.name, self.bytes(), replicated);
        self.indexes.iter_mut().try_for_each(|index| index.tree.set_replicated(wanted))
    }

    pub(super) fn duplicate<'a>(&self, index: &Index, cell: impl Fn(usize) -> Cell<'a>) -> Error {
        let text = |part: &KeyPart| {
            let value = index.columns()[part.column].ty.value(cell(part.column));
            format!("{value:.*}", part.prefix.unwrap_or(64) as usize)
        };
        let entry =
            index.parts()[..index.declared_parts()].iter().map(text).collect::<Vec<_>>().join("-");
        Error::new(
            ErrorKind::Duplicate,
            format!("Duplicate entry '{entry}' for key '{}.{}'", self.def.name, index.name()),
        )
    }
}
