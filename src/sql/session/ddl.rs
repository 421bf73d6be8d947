//! `CREATE`, `DROP`, `TRUNCATE` and `RENAME`. Each commits what came before it, and is atomic.

use super::clauses::{CollationClauses, IndexSpec, skip_index_options};
use super::create_table;
use super::state::Session;
use super::warnings::Level;
use crate::spawn_blocking;
use crate::sql::error::{Result, SqlError, refuse};
use crate::sql::plan::bind::Scope;
use crate::sql::process::Watch;
use crate::sql::sink::Outcome;
use crate::sql::text::cursor::{CATALOG, Cursor, TableName};
use crate::store::{Collation, ErrorKind, Snapshot, TableDef, Transaction};

enum Change {
    CreateDatabase {
        name: String,
        collation: Collation,
        if_absent: bool,
    },
    DropDatabase {
        name: String,
        if_present: bool,
    },
    CreateTable {
        def: TableDef,
        auto_increment: u64,
        if_absent: bool,
    },
    DropTables {
        names: Vec<TableName>,
        if_present: bool,
    },
    Truncate(TableName),
    Rename(Vec<(TableName, TableName)>),
    CreateIndex(TableName, IndexSpec),
    DropIndex(TableName, String),
    /// `DISABLE KEYS` and `ENABLE KEYS`, which InnoDB ignores too.
    Nothing(TableName),
}

impl Session {
    pub(super) async fn change_schema(
        &mut self,
        mut cursor: Cursor<'_>,
        scope: &Scope,
        watch: &Watch,
    ) -> Result<Outcome> {
        let verb = cursor.token.upper();
        let change = parse(&mut cursor, scope.database.as_deref(), &self.engine.store().read())?;
        cursor.finish(&format!("{verb} ..."))?;
        if self.transaction.options.read_only != Some(true) {
            self.commit().await?;
        }
        let mut transaction = self.begin_write(watch).await?.transaction;
        self.check_references(&change, transaction.snapshot())?;
        let drops_current =
            matches!(&change, Change::DropDatabase { name, .. } if self.database() == Some(name));
        // Building an index takes time in proportion to the table.
        let applied = spawn_blocking(move || {
            let mut notes = Vec::new();
            apply(change, &mut transaction, &mut notes)
                .map(|affected| (transaction, affected, notes))
        });
        let (transaction, affected_rows, notes) = applied.await??;
        if self.variables.keeps_notes {
            notes.into_iter().for_each(|note| self.warnings.add_with(Level::Note, || note));
        }
        transaction.commit().await?;
        if drops_current {
            self.set_database(None);
        }
        Ok(Outcome { affected_rows, ..Outcome::default() })
    }

    /// Refuses a change that could leave a foreign key pointing at nothing.
    fn check_references(&self, change: &Change, snapshot: &Snapshot) -> Result<()> {
        let check = |name: &TableName| {
            snapshot
                .listed_table(&name.database, &name.name)
                .map_or(Ok(()), |table| self.check_foreign_keys(snapshot, table))
        };
        let is_dropped = |database: &str, table: &str| match change {
            Change::DropDatabase { name, .. } => name == database,
            Change::DropTables { names, .. } => {
                names.iter().any(|name| name.database == database && name.name == table)
            }
            _ => false,
        };
        match change {
            Change::Truncate(name) => check(name),
            Change::Rename(pairs) => pairs.iter().try_for_each(|(from, _)| check(from)),
            Change::DropDatabase { .. } | Change::DropTables { .. }
                if self.variables.foreign_key_checks =>
            {
                let kept = snapshot.all_tables().map(|table| table.def());
                let mut keys = kept
                    .filter(|def| !is_dropped(&def.database, &def.name))
                    .flat_map(|def| &def.foreign_keys);
                let Some(key) =
                    keys.find(|key| is_dropped(&key.parent_database, &key.parent_table))
                else {
                    return Ok(());
                };
                let (table, key) = (&key.parent_table, &key.name);
                let message = format!(
                    "Cannot drop table '{table}' referenced by a foreign key constraint '{key}'"
                );
                Err(SqlError::general(3730, message))
            }
            _ => Ok(()),
        }
    }
}

fn parse(cursor: &mut Cursor<'_>, current: Option<&str>, snapshot: &Snapshot) -> Result<Change> {
    let verb = cursor.take()?.upper();
    let is_database = cursor.eat_any(&["DATABASE", "SCHEMA"])?;
    let is_table = !is_database && cursor.eat_any(&["TABLE", "TABLES"])?;
    Ok(match verb.as_str() {
        "CREATE" if is_database => create_database(cursor)?,
        "DROP" if is_database => Change::DropDatabase {
            if_present: cursor.eat_all(&["IF", "EXISTS"])?,
            name: cursor.name()?,
        },
        "CREATE" if is_table => create_table(cursor, current, snapshot)?,
        "DROP" if is_table => {
            let change = Change::DropTables {
                if_present: cursor.eat_all(&["IF", "EXISTS"])?,
                names: cursor.list(|cursor| cursor.table_name(current))?,
            };
            cursor.eat_any(&["RESTRICT", "CASCADE"])?;
            change
        }
        "TRUNCATE" if !is_database => Change::Truncate(cursor.table_name(current)?),
        "RENAME" if is_table => Change::Rename(cursor.list(|cursor| {
            let from = cursor.table_name(current)?;
            cursor.expect("TO")?;
            Ok((from, cursor.table_name(current)?))
        })?),
        "ALTER" if is_table => {
            let name = cursor.table_name(current)?;
            if !cursor.eat_all(&["DISABLE", "KEYS"])? && !cursor.eat_all(&["ENABLE", "KEYS"])? {
                return Err(cursor.unexpected("ALTER TABLE ..."));
            }
            Change::Nothing(name)
        }
        "CREATE" if cursor.token.is_any(&["UNIQUE", "INDEX"]) => {
            let unique = cursor.eat("UNIQUE")?;
            cursor.expect("INDEX")?;
            let name = cursor.name()?;
            skip_index_options(cursor)?;
            cursor.expect("ON")?;
            Change::CreateIndex(
                cursor.table_name(current)?,
                IndexSpec::parse(cursor, name, unique)?,
            )
        }
        "DROP" if cursor.eat("INDEX")? => {
            let name = cursor.name()?;
            cursor.expect("ON")?;
            let table = cursor.table_name(current)?;
            skip_index_options(cursor)?;
            Change::DropIndex(table, name)
        }
        _ if is_database => return Err(SqlError::unsupported(format_args!("{verb} DATABASE"))),
        _ => return Err(cursor.unexpected(&verb)),
    })
}

fn create_database(cursor: &mut Cursor<'_>) -> Result<Change> {
    let (if_absent, name) = (cursor.eat_all(&["IF", "NOT", "EXISTS"])?, cursor.name()?);
    refuse(&[(name.eq_ignore_ascii_case(CATALOG), "another database of this name")])?;
    let mut clauses = CollationClauses::default();
    loop {
        if cursor.eat("ENCRYPTION")? {
            cursor.eat("=")?;
            refuse(&[(!cursor.text()?.eq_ignore_ascii_case("N"), "ENCRYPTION")])?;
        } else if !cursor.eat("DEFAULT")? && !clauses.eat(cursor)? {
            return Ok(Change::CreateDatabase {
                name,
                collation: clauses.collation()?.unwrap_or_default(),
                if_absent,
            });
        }
    }
}

fn create_table(
    cursor: &mut Cursor<'_>,
    current: Option<&str>,
    snapshot: &Snapshot,
) -> Result<Change> {
    let (if_absent, name) =
        (cursor.eat_all(&["IF", "NOT", "EXISTS"])?, cursor.table_name(current)?);
    let collation = snapshot
        .database(&name.database)
        .ok_or_else(|| SqlError::unknown_database(&name.database))?
        .collation;
    let (def, auto_increment) = if cursor.eat("LIKE")? {
        let model = cursor.table_name(current)?;
        let model = TableDef::clone(snapshot.listed_table(&model.database, &model.name)?.def());
        (
            TableDef {
                database: name.database,
                name: name.name,
                foreign_keys: Vec::new(),
                ..model
            },
            1,
        )
    } else {
        create_table::parse(cursor, name, collation)?
    };
    Ok(Change::CreateTable { def, auto_increment, if_absent })
}

/// Returns the count that MySQL reports as affected rows. The errors that `IF [NOT] EXISTS` excuses
/// go to `notes`.
fn apply(change: Change, transaction: &mut Transaction, notes: &mut Vec<SqlError>) -> Result<u64> {
    let mut excuse = |is_excused: bool, error: SqlError| {
        if !is_excused {
            return Err(error);
        }
        notes.push(error);
        Ok(())
    };
    let before = transaction.snapshot().clone();
    let exists = |database: &str, name: &str| before.listed_table(database, name).is_ok();
    match change {
        Change::CreateDatabase { name, collation, if_absent } => {
            if let Err(error) = transaction.create_database(&name, collation) {
                excuse(if_absent && error.kind() == ErrorKind::DatabaseExists, error.into())?;
            }
            return Ok(1);
        }
        Change::DropDatabase { name, .. } if before.database(&name).is_some() => {
            transaction.drop_database(&name)?;
            return Ok(before.tables(&name).count() as u64);
        }
        Change::DropDatabase { name, if_present } => {
            let message = format!("Can't drop database '{name}'; database doesn't exist");
            excuse(if_present, SqlError::general(1008, message))?;
        }
        Change::CreateTable { def, if_absent: true, .. } if exists(&def.database, &def.name) => {
            let message = format!("Table '{}' already exists", def.name);
            excuse(true, SqlError::new(1050, "42S01", message))?;
        }
        Change::CreateTable { def, auto_increment, .. } => {
            transaction.create_table(def, auto_increment)?;
        }
        Change::DropTables { names, if_present } => {
            for TableName { database, name } in names {
                if exists(&database, &name) {
                    transaction.drop_table(&database, &name)?;
                } else {
                    let message = format!("Unknown table '{database}.{name}'");
                    excuse(if_present, SqlError::new(1051, "42S02", message))?;
                }
            }
        }
        Change::Truncate(table) => transaction.truncate_table(&table.database, &table.name)?,
        Change::Rename(pairs) => {
            for (from, to) in pairs {
                transaction.rename_table(&from.database, &from.name, &to.database, &to.name)?;
            }
        }
        Change::CreateIndex(table, index) => {
            let index = index.resolve(before.table(&table.database, &table.name)?.def())?;
            transaction.create_index(&table.database, &table.name, index)?;
        }
        Change::DropIndex(table, name) => {
            transaction.drop_index(&table.database, &table.name, &name)?
        }
        Change::Nothing(table) => drop(before.table(&table.database, &table.name)?),
    }
    Ok(0)
}
