//! A transaction's changes to definitions: databases, tables and indexes.

use super::error::{Error, ErrorKind, Result};
use super::index_build::build_indexes;
use super::model::{Collation, ForeignKey, IndexDef, TableDef, check_name};
use super::snapshot::Snapshot;
use super::table::{Table, TableId};
use super::transaction::Transaction;

/// The least that an index build sorts at a time, however full the store is.
const LEAST_RUN: u64 = 1 << 20;

impl Transaction {
    /// Builds the indexes that `table` lacks, and adds it to `snapshot`.
    fn add_defined(&self, mut table: Table, snapshot: &mut Snapshot) -> Result<TableId> {
        let (id, memory) = (table.id(), table.memory().clone());
        let run_bytes = || (memory.room() / 3).max(LEAST_RUN);
        build_indexes(&mut table, run_bytes, &self.interrupt())?;
        table.order_indexes();
        snapshot.add_table(table).map(|()| id)
    }

    /// Gives a table another definition, and builds the indexes that this adds.
    fn redefine(
        &mut self,
        database: &str,
        name: &str,
        change: impl FnOnce(&mut TableDef, &mut Table) -> Result<()>,
    ) -> Result<()> {
        let mut snapshot = Snapshot::clone(self.snapshot());
        let mut table = snapshot.remove_table(database, name)?;
        let mut def = TableDef::clone(&table.def);
        change(&mut def, &mut table)?;
        table.def = def.validated()?.into();
        table.definition_version += 1;
        let changed = self.add_defined(table, &mut snapshot)?;
        self.advance(snapshot, [changed]);
        Ok(())
    }

    /// CREATE DATABASE.
    pub fn create_database(&mut self, name: &str, collation: Collation) -> Result<()> {
        check_name("database", name)?;
        let mut snapshot = Snapshot::clone(self.snapshot());
        snapshot.add_database(name, collation)?;
        self.advance(snapshot, []);
        Ok(())
    }

    /// DROP DATABASE, with its tables.
    pub fn drop_database(&mut self, name: &str) -> Result<()> {
        let mut snapshot = Snapshot::clone(self.snapshot());
        let dropped = snapshot.remove_database(name)?;
        self.advance(snapshot, dropped);
        Ok(())
    }

    /// CREATE TABLE, with the first value for its AUTO_INCREMENT column.
    pub fn create_table(&mut self, def: TableDef, auto_increment: u64) -> Result<TableId> {
        self.memory().ensure_room(0)?;
        self.add_empty(def, auto_increment)
    }

    fn add_empty(&mut self, def: TableDef, auto_increment: u64) -> Result<TableId> {
        let mut snapshot = Snapshot::clone(self.snapshot());
        let id = TableId(snapshot.next_table_id);
        snapshot.next_table_id += 1;
        let table = Table::new(id, def.validated()?.into(), auto_increment, self.memory());
        let created = self.add_defined(table, &mut snapshot)?;
        self.advance(snapshot, [created]);
        Ok(id)
    }

    /// DROP TABLE.
    pub fn drop_table(&mut self, database: &str, name: &str) -> Result<()> {
        let mut snapshot = Snapshot::clone(self.snapshot());
        let dropped = snapshot.remove_table(database, name)?.id();
        self.advance(snapshot, [dropped]);
        Ok(())
    }

    /// TRUNCATE TABLE.
    pub fn truncate_table(&mut self, database: &str, name: &str) -> Result<()> {
        let def = TableDef::clone(self.snapshot().listed_table(database, name)?.def());
        let before = self.savepoint();
        self.drop_table(database, name)?;
        self.add_empty(def, 1).map(drop).inspect_err(|_| self.rollback_to(&before))
    }

    /// RENAME TABLE. Foreign keys that lead to the table follow it.
    pub fn rename_table(
        &mut self,
        database: &str,
        name: &str,
        new_database: &str,
        new_name: &str,
    ) -> Result<()> {
        let (before, old) = (self.savepoint(), self.snapshot().clone());
        let is_referenced = old.is_referenced(old.listed_table(database, name)?.def());
        let leads_here =
            |key: &ForeignKey| key.parent_database == database && key.parent_table == name;
        let children = old.all_tables().take_while(|_| is_referenced).map(Table::def);
        let mut children = children.filter(|def| def.foreign_keys.iter().any(leads_here));
        let renamed = children.try_for_each(|child| {
            self.redefine(&child.database, &child.name, |def, _| {
                for key in def.foreign_keys.iter_mut().filter(|key| leads_here(key)) {
                    key.parent_database = new_database.into();
                    key.parent_table = new_name.into();
                }
                Ok(())
            })
        });
        let rename = |def: &mut TableDef, _: &mut Table| {
            (def.database, def.name) = (new_database.into(), new_name.into());
            Ok(())
        };
        renamed
            .and_then(|()| self.redefine(database, name, rename))
            .inspect_err(|_| self.rollback_to(&before))
    }

    /// CREATE INDEX. It sorts the table on the calling thread.
    pub fn create_index(&mut self, database: &str, table: &str, index: IndexDef) -> Result<()> {
        self.snapshot().table(database, table)?;
        self.memory().ensure_room(0)?;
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
