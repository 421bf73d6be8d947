//! All databases and tables at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::error::{Error, ErrorKind, Result};
use super::model::Collation;
use super::table::{Table, TableId};

/// A named group of tables.
#[derive(Clone, Debug)]
pub struct Database {
    /// Its name, in which case matters.
    pub name: String,
    /// The default for its new tables.
    pub collation: Collation,
    pub(super) tables: BTreeMap<String, TableId>,
}

/// An immutable version of the whole store.
#[derive(Clone, Default)]
pub struct Snapshot {
    schema_version: u64,
    databases: Arc<BTreeMap<String, Database>>,
    /// By rising id.
    pub(super) tables: Vec<Arc<Table>>,
    pub(super) next_table_id: u64,
}

pub(super) fn no_database(name: &str) -> Error {
    Error::new(ErrorKind::NoDatabase, format!("Unknown database '{name}'"))
}

impl Snapshot {
    /// A number that two snapshots share only if they have the same definitions.
    #[inline]
    pub fn schema_version(&self) -> u64 {
        self.schema_version
    }

    /// The databases, by name.
    pub fn databases(&self) -> impl Iterator<Item = &Database> {
        self.databases.values()
    }

    /// The database of this name.
    pub fn database(&self, name: &str) -> Option<&Database> {
        self.databases.get(name)
    }

    /// The tables of a database, by name.
    pub fn tables<'a>(&'a self, database: &str) -> impl Iterator<Item = &'a Table> + use<'a> {
        self.tables_named(database, |_| true)
    }

    /// Those whose names are `wanted`.
    pub fn tables_named<'a, F: Fn(&str) -> bool>(
        &'a self,
        database: &str,
        wanted: F,
    ) -> impl Iterator<Item = &'a Table> + use<'a, F> {
        let all = self.database(database).into_iter().flat_map(|database| &database.tables);
        all.filter(move |(name, _)| wanted(name)).filter_map(|(_, &id)| self.table_by_id(id))
    }

    /// The table of this name.
    pub fn table(&self, database: &str, name: &str) -> Result<&Table> {
        let found = self
            .database(database)
            .and_then(|database| self.table_by_id(*database.tables.get(name)?));
        found.ok_or_else(|| {
            Error::new(ErrorKind::NoTable, format!("Table '{database}.{name}' doesn't exist"))
        })
    }

    /// The table with this id.
    #[inline]
    pub fn table_by_id(&self, id: TableId) -> Option<&Table> {
        Some(&self.tables[self.position(id).ok()?])
    }

    /// Whether a foreign key starts from this table or leads to it.
    pub fn in_foreign_key(&self, table: &Table) -> bool {
        let def = table.def();
        let mut keys = self.tables.iter().flat_map(|child| &child.def.foreign_keys);
        !def.foreign_keys.is_empty()
            || keys.any(|key| key.parent_table == def.name && key.parent_database == def.database)
    }

    #[inline]
    pub(super) fn position(&self, id: TableId) -> Result<usize, usize> {
        self.tables.binary_search_by_key(&id, |table| table.id())
    }

    /// The databases, to be changed. Every change of a definition comes through here.
    pub(super) fn databases_mut(&mut self) -> &mut BTreeMap<String, Database> {
        static VERSIONS: AtomicU64 = AtomicU64::new(1);
        self.schema_version = VERSIONS.fetch_add(1, Ordering::Relaxed);
        Arc::make_mut(&mut self.databases)
    }

    /// Adds a table under the name in its definition, which must be free.
    pub(super) fn add_table(&mut self, table: Table) -> Result<()> {
        let def = table.def();
        let database = self
            .databases_mut()
            .get_mut(&def.database)
            .ok_or_else(|| no_database(&def.database))?;
        if database.tables.contains_key(&def.name) {
            return Err(Error::new(
                ErrorKind::TableExists,
                format!("Table '{}' already exists", def.name),
            ));
        }
        database.tables.insert(def.name.clone(), table.id());
        let (Ok(position) | Err(position)) = self.position(table.id());
        self.tables.insert(position, table.into());
        Ok(())
    }

    pub(super) fn remove_table(&mut self, database: &str, name: &str) -> Result<Table> {
        let table = self.table(database, name)?.clone();
        self.tables.retain(|other| other.id() != table.id());
        self.databases_mut().get_mut(database).map(|database| database.tables.remove(name));
        Ok(table)
    }
}
