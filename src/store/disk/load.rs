//! Reading the stored form back into memory.

use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use redb::{ReadTransaction, ReadableTable};

use super::catalog;
use super::format::{CatalogTable, GENERATIONS, Generations, Header, existing};
use super::recent::{self, Changes, Recent};
use super::table_log::TableLog;
use crate::store::log::read_piece;
use crate::store::memory::Memory;
use crate::store::pending::Pending;
use crate::store::snapshot::{Database, Snapshot};
use crate::store::table::{Table, TableId};
use crate::store::writer::worth_applying;

pub type Result<T> = std::result::Result<T, Box<dyn StdError + Send + Sync>>;

pub struct Loaded {
    pub snapshot: Snapshot,
    pub generations: Generations,
    pub logs: BTreeMap<TableId, TableLog>,
    pub recent: Changes,
}

pub fn read_generations(stored: &ReadTransaction) -> Result<Generations> {
    let Some(table) = existing(stored.open_table(GENERATIONS))? else {
        return Ok(Generations::default());
    };
    let [tables, recent] = table.get(())?.ok_or("the generations are missing")?.value();
    Ok(Generations { tables, recent })
}

pub fn load(
    stored: &ReadTransaction,
    recent: Recent,
    memory: &Arc<Memory>,
    progress: &dyn Fn(u64, u64),
) -> Result<Loaded> {
    let catalog = catalog::read(stored)?;
    let (generations, recent) = recent.after(read_generations(stored)?)?;
    let (mut snapshot, mut logs) = (Snapshot::default(), BTreeMap::new());
    snapshot.next_table_id = catalog.next_table_id;
    for (name, collation) in catalog.databases {
        snapshot
            .databases_mut()
            .insert(name.clone(), Database { name, collation, tables: BTreeMap::new() });
    }
    let (mut done, mut pieces) = (0, recent.len() as u64);
    for table in &catalog.tables {
        pieces += TableLog::count_pieces(stored, table.id)?;
    }
    for CatalogTable { id, auto_increment, def } in catalog.tables {
        let mut replay = Replay::new(Table::new(id, def.into(), auto_increment, memory));
        let mut add = |piece: &[u8]| {
            done += 1;
            replay.add(piece).inspect(|()| progress(done, pieces))
        };
        logs.insert(id, TableLog::read(stored, id, &mut add)?);
        recent.get(&id).map_or(Ok(()), |piece| add(piece))?;
        snapshot.add_table(replay.finish()?)?;
    }
    Ok(Loaded { snapshot, generations, logs, recent: recent::changes(&recent) })
}

/// Fills an empty table from the pieces of its log.
struct Replay {
    table: Table,
    pending: Pending,
    /// As the last piece gave them.
    rows: u64,
}

impl Replay {
    fn new(table: Table) -> Self {
        Self { table, pending: Pending::default(), rows: 0 }
    }

    fn malformed(&self) -> String {
        format!("the rows of `{}`.`{}` are malformed", self.table.def.database, self.table.def.name)
    }

    fn add(&mut self, piece: &[u8]) -> Result<()> {
        let (header, operations) = Header::read(piece).ok_or_else(|| self.malformed())?;
        let mut key = Vec::new();
        let read = read_piece(operations, self.table.def.width(), |cells, record| {
            key.clear();
            self.table.primary().write_key(|column| cells[column], &mut key);
            self.pending.push(&key, record.unwrap_or_default());
        });
        read.ok_or_else(|| self.malformed())?;
        if worth_applying(&self.table, std::slice::from_ref(&self.pending)) {
            self.pending.apply(&mut self.table.indexes[0], || Ok(()))?;
        }
        self.rows = header.rows;
        self.table.next_ids.auto_increment.fetch_max(header.auto_increment, Ordering::Relaxed);
        Ok(())
    }

    fn finish(mut self) -> Result<Table> {
        std::mem::take(&mut self.pending).apply(&mut self.table.indexes[0], || Ok(()))?;
        if self.table.rows() != self.rows {
            return Err(self.malformed().into());
        }
        self.table.build_indexes()?;
        Ok(self.table)
    }
}
