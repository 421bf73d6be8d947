//! What is stored where. A change here needs a new format version.

use redb::{TableDefinition, TableError};
use serde::{Deserialize, Serialize};

use crate::store::model::{Collation, TableDef};
use crate::store::snapshot::Snapshot;
use crate::store::table::{Table, TableId};

pub const VERSION: u32 = 2;

/// The [`Generations`] as of the latest commit to `tables.redb`.
pub const GENERATIONS: TableDefinition<(), [u64; 2]> = TableDefinition::new("generations");

/// What each file is at. Each commit to `tables.redb` draws a random number, since a count would
/// also match the files of another store, or of a copy that went its own way.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Generations {
    pub tables: u64,
    pub recent: u64,
}

/// One [`Catalog`], as JSON.
pub const CATALOG: TableDefinition<(), &[u8]> = TableDefinition::new("catalog");

/// A [`CatalogTable`] for each table id, as JSON.
pub const DEFINITIONS: TableDefinition<u64, &[u8]> = TableDefinition::new("definitions");

/// A table's log: pieces by rising number, each led by a [`Header`].
pub type LogTable<'a> = TableDefinition<'a, u64, &'static [u8]>;

/// A piece for each of some table ids.
pub type Pieces<'a> = Vec<(u64, &'a [u8])>;

/// All that `recent.redb` holds: a generation, and the pieces that follow it.
pub const RECENT: TableDefinition<(), (u64, Pieces<'static>)> = TableDefinition::new("recent");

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
    pub next_table_id: u64,
    pub databases: Vec<(String, Collation)>,
    /// Format 1 has them here, until the first change of a definition.
    #[serde(default, skip_serializing)]
    pub tables: Vec<CatalogTable>,
}

#[derive(Serialize, Deserialize)]
pub struct CatalogTable {
    pub id: TableId,
    pub auto_increment: u64,
    pub def: TableDef,
}

impl Catalog {
    /// All but the tables.
    pub fn of(snapshot: &Snapshot) -> Self {
        let databases =
            snapshot.databases().map(|database| (database.name.clone(), database.collation));
        Self {
            next_table_id: snapshot.next_table_id,
            databases: databases.collect(),
            tables: Vec::new(),
        }
    }
}

impl CatalogTable {
    pub fn of(table: &Table) -> Self {
        let def = TableDef::clone(table.def());
        Self { id: table.id(), auto_increment: table.auto_increment(), def }
    }
}

/// The table as it was after the commit that wrote a piece.
pub struct Header {
    pub rows: u64,
    pub auto_increment: u64,
}

impl Header {
    pub const BYTES: usize = 16;

    /// A piece of `operations`, in a commit that leads to `table`.
    pub fn piece(table: &Table, operations: &[u8]) -> Vec<u8> {
        let [rows, auto_increment] = [table.rows(), table.auto_increment()].map(u64::to_le_bytes);
        [&rows, &auto_increment, operations].concat()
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
