//! What is stored where. A change here needs a new format version.

use std::sync::Arc;

use redb::{TableDefinition, TableError};
use serde::{Deserialize, Serialize};

use crate::store::model::{Collation, TableDef};
use crate::store::snapshot::Snapshot;
use crate::store::table::{Table, TableId};

pub const VERSION: u32 = 1;

/// One [`Catalog`], as JSON.
pub const CATALOG: TableDefinition<(), &[u8]> = TableDefinition::new("catalog");

/// A table's log: pieces by rising number, each led by a [`Header`].
pub type LogTable<'a> = TableDefinition<'a, u64, &'static [u8]>;

/// By table id, the piece that follows all those in the table's log, or nothing.
pub const TAILS: TableDefinition<u64, &[u8]> = TableDefinition::new("tails");

/// One of redb's tables, which exists only once something was written to it.
pub fn existing<T>(opened: Result<T, TableError>) -> Result<Option<T>, TableError> {
    match opened {
        Err(TableError::TableDoesNotExist(_)) => Ok(None),
        opened => opened.map(Some),
    }
}

pub fn log_name(id: TableId) -> String {
    format!("log-{}", id.0)
}

#[derive(Default, Serialize, Deserialize)]
pub struct Catalog {
    /// Counts the catalogues written, to tell whether a failed commit reached the disk.
    pub generation: u64,
    pub next_table_id: u64,
    pub databases: Vec<(String, Collation)>,
    pub tables: Vec<CatalogTable>,
}

#[derive(Serialize, Deserialize)]
pub struct CatalogTable {
    pub id: TableId,
    pub auto_increment: u64,
    pub def: TableDef,
}

impl Catalog {
    pub fn of(snapshot: &Snapshot, generation: u64) -> Self {
        let table = |table: &Arc<Table>| CatalogTable {
            id: table.id(),
            auto_increment: table.auto_increment(),
            def: TableDef::clone(table.def()),
        };
        Self {
            generation,
            next_table_id: snapshot.next_table_id,
            databases: snapshot
                .databases()
                .map(|database| (database.name.clone(), database.collation))
                .collect(),
            tables: snapshot.tables.iter().map(table).collect(),
        }
    }
}

/// The table as it was after the commit that wrote a piece.
pub struct Header {
    pub rows: u64,
    pub auto_increment: u64,
}

impl Header {
    pub const BYTES: usize = 16;

    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        bytemuck::cast([self.rows, self.auto_increment].map(u64::to_le_bytes))
    }

    pub fn read(piece: &[u8]) -> Option<(Self, &[u8])> {
        let (rows, rest) = piece.split_first_chunk()?;
        let (auto_increment, rest) = rest.split_first_chunk()?;
        Some((
            Self {
                rows: u64::from_le_bytes(*rows),
                auto_increment: u64::from_le_bytes(*auto_increment),
            },
            rest,
        ))
    }
}
