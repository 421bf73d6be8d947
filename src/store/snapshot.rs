//! All databases and tables at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rpds::{RedBlackTreeMapSync as Map, RedBlackTreeSetSync as Set};

use super::error::{Error, ErrorKind, Result};
use super::model::{Collation, TableDef};
use super::table::{Table, TableId};

/// A named group of tables.
#[derive(Clone, Debug)]
pub struct Database {
    /// Its name, in which case matters.
    pub name: String,
    /// The default for its new tables.
    pub collation: Collation,
    tables: Map<String, TableId>,
}

/// An immutable version of the whole store. Its maps share their nodes with other versions, so a
/// change to one table costs about the same among thousands.
#[derive(Clone, Default)]
pub struct Snapshot {
    schema_version: u64,
    databases: Map<String, Database>,
    tables: Map<TableId, Arc<Table>>,
    /// For each database and table that foreign keys lead to, how many do.
    references: Map<(String, String), usize>,
    /// The tables that have leaves with marks.
    marked: Set<TableId>,
    pub(super) metadata: Arc<Metadata>,
    pub(super) next_table_id: u64,
}

/// Small values that commits carry beside their rows, by name.
pub(super) type Metadata = BTreeMap<String, Vec<u8>>;

fn no_database(name: &str) -> Error {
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
        self.tables_starting(database, "")
    }

    /// Those whose names start with `prefix`.
    pub fn tables_starting<'a, 'p>(
        &'a self,
        database: &str,
        prefix: &'p str,
    ) -> impl Iterator<Item = &'a Table> + use<'a, 'p> {
        let from = move |database: &'a Database| database.tables.range(prefix.to_owned()..);
        let named = self.database(database).into_iter().flat_map(from);
        let named = named.take_while(move |(name, _)| name.starts_with(prefix));
        named.filter_map(|(_, &id)| self.table_by_id(id))
    }

    /// The table of this name, unless it is damaged.
    pub fn table(&self, database: &str, name: &str) -> Result<&Table> {
        let table = self.listed_table(database, name)?;
        table.damage().map_or(Ok(table), |damage| Err(damage.clone()))
    }

    /// The table of this name, even if it is damaged.
    pub fn listed_table(&self, database: &str, name: &str) -> Result<&Table> {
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
        self.tables.get(&id).map(|table| &**table)
    }

    /// The tables of all databases, oldest first.
    pub fn all_tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.values().map(|table| &**table)
    }

    /// Whether a foreign key starts from this table or leads to it.
    pub fn in_foreign_key(&self, table: &Table) -> bool {
        !table.def.foreign_keys.is_empty() || self.is_referenced(table.def())
    }

    /// Whether a foreign key leads to this table.
    pub fn is_referenced(&self, def: &TableDef) -> bool {
        !self.references.is_empty()
            && self.references.contains_key(&(def.database.clone(), def.name.clone()))
    }

    /// What the latest commit that set `name` gave it.
    pub fn metadata(&self, name: &str) -> Option<&[u8]> {
        self.metadata.get(name).map(Vec::as_slice)
    }

    /// Puts in another version of a table, with the same definition.
    pub(super) fn replace_table(&mut self, table: Table) {
        if table.marked() > 0 {
            self.marked.insert_mut(table.id());
        } else {
            self.marked.remove_mut(&table.id());
        }
        self.tables.insert_mut(table.id(), table.into());
    }

    /// The tables that have leaves with marks.
    pub(super) fn marked_tables(&self) -> impl Iterator<Item = &Table> {
        self.marked.iter().filter_map(|&id| self.table_by_id(id))
    }

    pub(super) fn has_marks(&self) -> bool {
        !self.marked.is_empty()
    }

    /// Every change of a definition comes through here.
    fn databases_mut(&mut self) -> &mut Map<String, Database> {
        static VERSIONS: AtomicU64 = AtomicU64::new(1);
        self.schema_version = VERSIONS.fetch_add(1, Ordering::Relaxed);
        &mut self.databases
    }

    pub(super) fn add_database(&mut self, name: &str, collation: Collation) -> Result<()> {
        if self.databases.contains_key(name) {
            let message = format!("Can't create database '{name}'; database exists");
            return Err(Error::new(ErrorKind::DatabaseExists, message));
        }
        let database = Database { name: name.into(), collation, tables: Map::default() };
        self.databases_mut().insert_mut(name.into(), database);
        Ok(())
    }

    /// Removes a database with its tables, and gives their ids.
    pub(super) fn remove_database(&mut self, name: &str) -> Result<Vec<TableId>> {
        let tables = self.database(name).ok_or_else(|| no_database(name))?.tables.clone();
        for table in tables.keys() {
            self.remove_table(name, table)?;
        }
        self.databases_mut().remove_mut(name);
        Ok(tables.values().copied().collect())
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
        database.tables.insert_mut(def.name.clone(), table.id());
        self.count_references(def, 1);
        self.replace_table(table);
        Ok(())
    }

    pub(super) fn remove_table(&mut self, database: &str, name: &str) -> Result<Table> {
        let table = self.listed_table(database, name)?.clone();
        self.tables.remove_mut(&table.id());
        self.marked.remove_mut(&table.id());
        if let Some(database) = self.databases_mut().get_mut(database) {
            database.tables.remove_mut(name);
        }
        self.count_references(table.def(), -1);
        Ok(table)
    }

    fn count_references(&mut self, child: &TableDef, change: isize) {
        for key in &child.foreign_keys {
            let parent = (key.parent_database.clone(), key.parent_table.clone());
            match self.references.get(&parent).unwrap_or(&0).saturating_add_signed(change) {
                0 => _ = self.references.remove_mut(&parent),
                count => self.references.insert_mut(parent, count),
            }
        }
    }
}
