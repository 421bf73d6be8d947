//! The stored definitions. Each table has its own record, so a change costs the same among many.

use std::io;
use std::sync::Arc;

use redb::{ReadTransaction, ReadableTable, ReadableTableMetadata, WriteTransaction};
use serde::Serialize;

use super::format::{CATALOG, Catalog, CatalogTable, DEFINITIONS, existing};
use super::table_log::TableLog;
use crate::store::snapshot::Snapshot;

pub fn read(stored: &ReadTransaction) -> Result<Catalog, Box<dyn std::error::Error + Send + Sync>> {
    let Some(table) = existing(stored.open_table(CATALOG))? else { return Ok(Catalog::default()) };
    let record = table.get(())?.ok_or("the catalogue is missing")?;
    let mut catalog: Catalog = serde_json::from_slice(record.value())?;
    if let Some(definitions) = existing(stored.open_table(DEFINITIONS))? {
        for record in definitions.iter()? {
            catalog.tables.push(serde_json::from_slice(record?.1.value())?);
        }
    }
    Ok(catalog)
}

/// Changes the stored definitions from those of `old` to those of `new`.
pub fn write(
    transaction: &WriteTransaction,
    old: &Snapshot,
    new: &Snapshot,
) -> Result<(), redb::Error> {
    transaction.open_table(CATALOG)?.insert((), &*json(&Catalog::of(new))?)?;
    let mut definitions = transaction.open_table(DEFINITIONS)?;
    // Format 1 kept them in the record that has just been replaced.
    let has_old_ones = !definitions.is_empty()?;
    for table in &new.tables {
        let stored = old.table_by_id(table.id()).filter(|_| has_old_ones);
        if stored.is_none_or(|stored| !Arc::ptr_eq(stored.def(), table.def())) {
            definitions.insert(table.id().0, &*json(&CatalogTable::of(table))?)?;
        }
    }
    for dropped in old.tables.iter().filter(|table| new.table_by_id(table.id()).is_none()) {
        definitions.remove(dropped.id().0)?;
        TableLog::delete(transaction, dropped.id())?;
    }
    Ok(())
}

fn json(value: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(value)?)
}
