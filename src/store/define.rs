//! A transaction's changes to definitions: databases, tables and indexes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::error::{Error, ErrorKind, Result};
use super::model::{Collation, ForeignKey, IndexDef, TableDef, check_name};
use super::snapshot::{Database, Snapshot, no_database};
use super::table::{Table, TableId};
use super::transaction::Transaction;

impl Transaction {
    /// Runs `change` on a copy of the snapshot, and keeps the copy if it succeeds.
    fn define<T>(&mut self, change: impl FnOnce(&mut Snapshot) -> Result<T>) -> Result<T> {
        let mut changed = Snapshot::clone(&self.snapshot);
        change(&mut changed).inspect(|_| self.snapshot = changed.into())
    }

    /// Gives a table another definition, and builds the indexes that this adds.
    fn redefine(
        &mut self,
        database: &str,
        name: &str,
        change: impl FnOnce(&mut TableDef, &mut Table) -> Result<()>,
    ) -> Result<()> {
        self.define(|snapshot| {
            let mut table = snapshot.remove_table(database, name)?;
            let mut def = TableDef::clone(&table.def);
            change(&mut def, &mut table)?;
            table.def = def.validated()?.into();
            table.build_indexes()?;
            table.order_indexes();
            snapshot.add_table(table)
        })
    }

    /// CREATE DATABASE.
    pub fn create_database(&mut self, name: &str, collation: Collation) -> Result<()> {
        check_name("database", name)?;
        let database = Database { name: name.into(), collation, tables: BTreeMap::new() };
        self.define(|snapshot| match snapshot.databases_mut().insert(name.into(), database) {
            None => Ok(()),
            Some(_) => Err(Error::new(
                ErrorKind::DatabaseExists,
                format!("Can't create database '{name}'; database exists"),
            )),
        })
    }

    /// DROP DATABASE, with its tables.
    pub fn drop_database(&mut self, name: &str) -> Result<()> {
        self.define(|snapshot| {
            snapshot.tables.retain(|table| table.def.database != name);
            snapshot.databases_mut().remove(name).map(drop).ok_or_else(|| no_database(name))
        })
    }

    /// CREATE TABLE, with the first value for its AUTO_INCREMENT column.
    pub fn create_table(&mut self, def: TableDef, auto_increment: u64) -> Result<TableId> {
        let (def, memory) = (def.validated()?, self.pipeline.memory.clone());
        self.define(|snapshot| {
            let id = TableId(snapshot.next_table_id);
            snapshot.next_table_id += 1;
            let mut table = Table::new(id, def.into(), auto_increment, &memory);
            table.build_indexes()?;
            table.order_indexes();
            snapshot.add_table(table).map(|()| id)
        })
    }

    /// DROP TABLE.
    pub fn drop_table(&mut self, database: &str, name: &str) -> Result<()> {
        self.define(|snapshot| snapshot.remove_table(database, name).map(drop))
    }

    /// TRUNCATE TABLE.
    pub fn truncate_table(&mut self, database: &str, name: &str) -> Result<()> {
        let (def, before) =
            (TableDef::clone(self.snapshot.table(database, name)?.def()), self.savepoint());
        self.drop_table(database, name)?;
        self.create_table(def, 1).map(drop).inspect_err(|_| self.rollback_to(&before))
    }

    /// RENAME TABLE. Foreign keys that lead to the table follow it.
    pub fn rename_table(
        &mut self,
        database: &str,
        name: &str,
        new_database: &str,
        new_name: &str,
    ) -> Result<()> {
        self.redefine(database, name, |def, _| {
            (def.database, def.name) = (new_database.into(), new_name.into());
            Ok(())
        })?;
        let leads_here =
            |key: &ForeignKey| key.parent_database == database && key.parent_table == name;
        let tables = Arc::make_mut(&mut self.snapshot).tables.iter_mut();
        for child in tables.filter(|table| table.def.foreign_keys.iter().any(leads_here)) {
            let keys = &mut Arc::make_mut(&mut Arc::make_mut(child).def).foreign_keys;
            for key in keys.iter_mut().filter(|key| leads_here(key)) {
                (key.parent_database, key.parent_table) = (new_database.into(), new_name.into());
            }
        }
        Ok(())
    }

    /// CREATE INDEX. It sorts the whole table on the calling thread.
    pub fn create_index(&mut self, database: &str, table: &str, index: IndexDef) -> Result<()> {
        self.redefine(database, table, |def, _| {
            def.indexes.push(index);
            Ok(())
        })
    }

    /// DROP INDEX.
    pub fn drop_index(&mut self, database: &str, table: &str, name: &str) -> Result<()> {
        if name.eq_ignore_ascii_case("PRIMARY") {
            return Err(Error::unsupported("dropping a primary key"));
        }
        self.redefine(database, table, |def, table| {
            let missing = || {
                Error::new(
                    ErrorKind::NoIndex,
                    format!("Can't DROP '{name}'; check that column/key exists"),
                )
            };
            let position = def.index(name).ok_or_else(missing)?;
            def.indexes.remove(position);
            table.indexes.remove(position + 1);
            Ok(())
        })
    }
}
