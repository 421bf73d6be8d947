//! Building the tables in memory from their stored form.

use std::sync::Arc;

use super::catalog::{Catalog, StoredTable};
use super::fault::{Fault, Result};
use super::merge::{Source, StoredRow, read_rows};
use super::volume::Volume;
use crate::store::error::{Error, ErrorKind};
use crate::store::index::Index;
use crate::store::index_build::build_indexes;
use crate::store::interrupt::Interrupt;
use crate::store::memory::Memory;
use crate::store::model::{Cell, read_record};
use crate::store::pending::{Entry, Pending};
use crate::store::snapshot::Snapshot;
use crate::store::table::{Table, TableId};
use crate::store::tree::{Change, Edit, Sharing};

/// Rows go to their tree this many bytes at a time.
const BATCH_BYTES: u64 = 512 << 10;
/// An index is sorted in runs of this share of the memory in use, which bounds a start's peak.
const RUN_SHARE: u64 = 14;

/// Loads every table. One that is damaged comes up empty and out of service, and costs no other.
pub(in crate::store) fn load(
    volume: &dyn Volume,
    catalog: &Catalog,
    memory: &Arc<Memory>,
    progress: &dyn Fn(u64, u64),
) -> Result<Snapshot> {
    let mut snapshot = Snapshot::default();
    snapshot.next_table_id = catalog.next_table_id;
    snapshot.metadata = catalog.metadata.clone().into();
    for (name, collation) in &catalog.databases {
        snapshot.add_database(name, *collation)?;
    }
    let work = |table: &StoredTable| table.counts.rows * (1 + table.def.indexes.len() as u64);
    let (total, mut done) = (catalog.tables.values().map(work).sum(), 0);
    let mut tables = Vec::new();
    for (&id, stored) in &catalog.tables {
        let mut table = empty(id, stored, memory);
        match load_rows(volume, stored, &mut table, &|rows| progress(done + rows, total)) {
            Err(Fault::Damage(what)) => {
                table = empty(id, stored, memory);
                table.damage = Some(damaged(stored, &what));
            }
            loaded => loaded?,
        }
        done += stored.counts.rows;
        tables.push(table);
    }
    // Indexes come last, when the most memory is in use and their runs can be longest.
    for mut table in tables {
        let run_bytes = || (memory.used() / RUN_SHARE).max(BATCH_BYTES);
        build_indexes(&mut table, run_bytes, &Interrupt::default())?;
        done += table.rows() * table.def.indexes.len() as u64;
        progress(done, total);
        snapshot.add_table(table)?;
    }
    Ok(snapshot)
}

fn empty(id: TableId, stored: &StoredTable, memory: &Arc<Memory>) -> Table {
    let mut table = Table::new(id, stored.def.clone(), stored.counts.auto_increment, memory);
    table.definition_version = stored.definition_version;
    table
}

fn damaged(stored: &StoredTable, what: &str) -> Error {
    let message = format!(
        "Table '{}' is damaged: {what}. Drop and restore it, or see what `numapool check` can salvage",
        stored.name()
    );
    tracing::error!(table = stored.name(), damage = what, "a table is damaged, and out of service");
    Error::new(ErrorKind::Damaged, message)
}

fn load_rows(
    volume: &dyn Volume,
    stored: &StoredTable,
    table: &mut Table,
    progress: &dyn Fn(u64),
) -> Result<()> {
    let mut source = Source::open(volume, table.id(), stored)?;
    let (primary, mut batch) = (&mut table.indexes[0], Pending::default());
    read_rows(&mut source, stored, |row, source| {
        if row.large.is_empty() {
            batch.push(&row.key, Entry::Put(&row.record));
        }
        if batch.bytes() >= BATCH_BYTES || !row.large.is_empty() {
            batch.apply(primary, |_, _| Ok(0))?;
            progress(primary.len());
        }
        if row.large.is_empty() { Ok(()) } else { load_large_row(row, source, primary) }
    })?;
    if let Some(damage) = source.mended {
        tracing::warn!(table = stored.name(), damage, "a second copy has made good some damage");
    }
    Ok(batch.apply(primary, |_, _| Ok(0))?)
}

/// Reads each large value straight into the block that it stays in.
fn load_large_row(row: &StoredRow, source: &Source, primary: &mut Index) -> Result<()> {
    let (memory, mut blocks) = (primary.tree.memory(), Vec::new());
    let home = primary.len() as usize % memory.homes();
    for (_, frame) in &row.large {
        let mut read = Ok(());
        blocks.push(memory.build(home, frame.header.len as usize, |out| {
            read = source.payload(frame, out);
        })?);
        read?;
    }
    let mut cells = Vec::new();
    read_record(&row.record, primary.columns().len(), &mut cells).expect("it has been decoded");
    for (&(column, _), block) in row.large.iter().zip(&blocks) {
        cells[column] = Cell::Bytes(block);
    }
    let edit = Edit { key: &row.key, change: Change::Put(&cells) };
    Ok(primary.tree.apply(&[edit], Sharing { mark_before: 0, blocks: &blocks })?)
}
