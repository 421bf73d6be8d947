//! Reading the stored form back into memory.

use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use redb::{ReadTransaction, ReadableTable};

use super::format::{CATALOG, Catalog, CatalogTable, Header, existing};
use super::table_log::{StoredLog, TableLog};
use crate::store::log::read_piece;
use crate::store::memory::Memory;
use crate::store::pending::Pending;
use crate::store::snapshot::{Database, Snapshot};
use crate::store::table::{Table, TableId};
use crate::store::writer::worth_applying;

pub type Result<T> = std::result::Result<T, Box<dyn StdError + Send + Sync>>;

pub struct Loaded {
    pub snapshot: Snapshot,
    pub generation: u64,
    pub logs: BTreeMap<TableId, TableLog>,
}

pub fn read_catalog(stored: &ReadTransaction) -> Result<Catalog> {
    let Some(table) = existing(stored.open_table(CATALOG))? else { return Ok(Catalog::default()) };
    Ok(serde_json::from_slice(table.get(())?.ok_or("the catalogue is missing")?.value())?)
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
        pieces += StoredLog::open(stored, table.id)?.pieces()?;
    }
    for CatalogTable { id, auto_increment, def } in catalog.tables {
        let mut table = Table::new(id, def.into(), auto_increment, memory);
        let log = replay(StoredLog::open(stored, id)?, &mut table, || {
            done += 1;
            progress(done, pieces);
        })?;
        logs.insert(id, log);
        table.build_indexes()?;
        snapshot.add_table(table)?;
    }
    Ok(Loaded { snapshot, generation: catalog.generation, logs })
}

/// Fills the primary index from the table's log.
fn replay(stored: StoredLog, table: &mut Table, mut after_piece: impl FnMut()) -> Result<TableLog> {
    let (mut pending, mut key, mut rows) = ([Pending::default()], Vec::new(), 0);
    let malformed =
        format!("the rows of `{}`.`{}` are malformed", table.def.database, table.def.name);
    let log = stored.read(|piece| {
        let (header, operations) = Header::read(piece).ok_or(&*malformed)?;
        let read = read_piece(operations, table.def.width(), |cells, record| {
            key.clear();
            table.primary().write_key(|column| cells[column], &mut key);
            pending[0].push(&key, record.unwrap_or_default());
        });
        read.ok_or(&*malformed)?;
        if worth_applying(table, &pending) {
            pending[0].apply(&mut table.indexes[0], || Ok(()))?;
        }
        rows = header.rows;
        table.next_ids.auto_increment.fetch_max(header.auto_increment, Ordering::Relaxed);
        after_piece();
        Result::Ok(())
    })?;
    pending[0].apply(&mut table.indexes[0], || Ok(()))?;
    if table.rows() == rows { Ok(log) } else { Err(malformed.into()) }
}
