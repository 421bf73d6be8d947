//! Reading the stored form back into memory.

use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use redb::{ReadTransaction, ReadableTable, ReadableTableMetadata, TableError};

use super::format::{CATALOG, Catalog, CatalogTable, Header, LogTable, log_name};
use crate::store::log::read_piece;
use crate::store::memory::Memory;
use crate::store::pending::Pending;
use crate::store::snapshot::{Database, Snapshot};
use crate::store::table::{Table, TableId};
use crate::store::writer::worth_applying;

pub type Result<T> = std::result::Result<T, Box<dyn StdError + Send + Sync>>;

/// What the disk holds of one table's log.
#[derive(Clone, Copy, Default)]
pub struct LogSize {
    pub next_piece: u64,
    pub bytes: u64,
}

pub struct Loaded {
    pub snapshot: Snapshot,
    pub generation: u64,
    pub logs: BTreeMap<TableId, LogSize>,
}

/// Opens a table of redb's, which exists only once something was written to it.
fn existing<T>(opened: std::result::Result<T, TableError>) -> Result<Option<T>> {
    match opened {
        Err(TableError::TableDoesNotExist(_)) => Ok(None),
        opened => Ok(Some(opened?)),
    }
}

pub fn read_catalog(stored: &ReadTransaction) -> Result<Catalog> {
    let Some(table) = existing(stored.open_table(CATALOG))? else { return Ok(Catalog::default()) };
    Ok(serde_json::from_slice(table.get(())?.ok_or("the catalogue is missing")?.value())?)
}

pub fn open_log(
    stored: &ReadTransaction,
    id: TableId,
) -> Result<Option<redb::ReadOnlyTable<u64, &'static [u8]>>> {
    existing(stored.open_table(LogTable::new(&log_name(id))))
}

pub fn load(
    stored: &ReadTransaction,
    memory: &Arc<Memory>,
    progress: &dyn Fn(u64, u64),
) -> Result<Loaded> {
    let catalog = read_catalog(stored)?;
    let (mut snapshot, mut logs) = (Snapshot::default(), BTreeMap::new());
    snapshot.next_table_id = catalog.next_table_id;
    for (name, collation) in catalog.databases {
        snapshot
            .databases_mut()
            .insert(name.clone(), Database { name, collation, tables: BTreeMap::new() });
    }
    let (mut done, mut pieces) = (0, 0);
    for table in &catalog.tables {
        pieces += open_log(stored, table.id)?.map_or(Ok(0), |log| log.len())?;
    }
    for CatalogTable { id, auto_increment, def } in catalog.tables {
        let mut table = Table::new(id, def.into(), auto_increment, memory);
        if let Some(log) = open_log(stored, id)? {
            let size = replay(&log, &mut table, || {
                done += 1;
                progress(done, pieces);
            })?;
            logs.insert(id, size);
        }
        table.build_indexes()?;
        snapshot.add_table(table)?;
    }
    Ok(Loaded { snapshot, generation: catalog.generation, logs })
}

/// Fills the primary index from the table's log.
fn replay(
    log: &impl ReadableTable<u64, &'static [u8]>,
    table: &mut Table,
    mut after_piece: impl FnMut(),
) -> Result<LogSize> {
    let (mut size, mut rows) = (LogSize::default(), 0);
    let (mut pending, mut key) = ([Pending::default()], Vec::new());
    let malformed =
        format!("the rows of `{}`.`{}` are malformed", table.def.database, table.def.name);
    for entry in log.iter()? {
        let (number, piece) = entry?;
        let (header, operations) = Header::read(piece.value()).ok_or(&*malformed)?;
        let read = read_piece(operations, table.def.width(), |cells, record| {
            key.clear();
            table.primary().write_key(|column| cells[column], &mut key);
            pending[0].push(&key, record.unwrap_or_default());
        });
        read.ok_or(&*malformed)?;
        if worth_applying(table, &pending) {
            pending[0].apply(&mut table.indexes[0], || Ok(()))?;
        }
        size = LogSize {
            next_piece: number.value() + 1,
            bytes: size.bytes + piece.value().len() as u64,
        };
        rows = header.rows;
        table.next_ids.auto_increment.store(header.auto_increment, Ordering::Relaxed);
        after_piece();
    }
    pending[0].apply(&mut table.indexes[0], || Ok(()))?;
    if table.rows() == rows { Ok(size) } else { Err(malformed.into()) }
}
