//! What is stored where. A change here needs a new format version.

use std::sync::Arc;

use redb::TableDefinition;
use serde::{Deserialize, Serialize};

use crate::store::model::{Collation, TableDef};
use crate::store::snapshot::Snapshot;
use crate::store::table::{Table, TableId};

pub const VERSION: u32 = 1;

/// One [`Catalog`], as JSON.
pub const CATALOG: TableDefinition<(), &[u8]> = TableDefinition::new("catalog");

/// A table's log: pieces by rising number, each led by a [`Header`].
pub type LogTable<'a> = TableDefinition<'a, u64, &'static [u8]>;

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

    /// Writes the header, and returns the room after it.
    pub fn write<'a>(&self, out: &'a mut [u8]) -> &'a mut [u8] {
        out[..8].copy_from_slice(&self.rows.to_le_bytes());
        out[8..Self::BYTES].copy_from_slice(&self.auto_increment.to_le_bytes());
        &mut out[Self::BYTES..]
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
