//! `SHOW`, `DESCRIBE` and `EXPLAIN`.

use std::iter::once;
use std::sync::Arc;

use bumpalo::Bump;

use super::listing::{Listing, maybe_text, number, text};
use super::prepared::is_planned;
use super::state::Session;
use super::wanted::Wanted;
use super::{catalog, describe, variables};
use crate::sql::error::{Result, SqlError};
use crate::sql::exec::eval::{Frame, Row};
use crate::sql::exec::weight::{spend_on_describing, spend_on_listing, spend_on_match};
use crate::sql::exec::{explain, like};
use crate::sql::offload::{self, Cost};
use crate::sql::plan::bind::{Binder, Environment, Scope};
use crate::sql::plan::expr::Constants;
use crate::sql::sink::ResultColumn;
use crate::sql::text::cursor::{Cursor, no_database};
use crate::sql::text::lexer::Kind;
use crate::sql::text::literal::quote_name;
use crate::sql::text::parser::Extent;
use crate::sql::values::Values;
use crate::store::{Collation, Snapshot, Table};

/// Where each column of `DESCRIBE` and of `SHOW FULL COLUMNS` is in `information_schema.COLUMNS`.
#[rustfmt::skip]
const BRIEF_COLUMNS: &[(usize, &str)] = &[(3, "Field"), (11, "Type"), (6, "Null"), (12, "Key"), (5, "Default"), (13, "Extra")];
#[rustfmt::skip]
const FULL_COLUMNS: &[(usize, &str)] = &[
    (3, "Field"), (11, "Type"), (10, "Collation"), (6, "Null"), (12, "Key"), (5, "Default"), (13, "Extra"),
    (14, "Privileges"), (15, "Comment"),
];
#[rustfmt::skip]
const INDEX_COLUMNS: &[(usize, &str)] = &[
    (2, "Table"), (3, "Non_unique"), (4, "Key_name"), (5, "Seq_in_index"), (6, "Column_name"), (7, "Collation"),
    (8, "Cardinality"), (9, "Sub_part"), (10, "Packed"), (11, "Null"), (12, "Index_type"), (13, "Comment"), (14, "Index_comment"),
];
#[rustfmt::skip]
const STATUS_COLUMNS: &[(usize, &str)] = &[
    (2, "Name"), (4, "Engine"), (5, "Rows"), (6, "Data_length"), (7, "Auto_increment"), (8, "Collation"), (9, "Create_options"),
    (10, "Comment"),
];

impl Session {
    pub(super) fn show(&mut self, mut cursor: Cursor<'_>, scope: &Scope) -> Result<Listing> {
        let snapshot =
            self.transaction.read(self.engine.store(), self.transaction.pinned.is_some())?;
        if !cursor.peek()?.is_any(&["WARNINGS", "ERRORS"]) {
            self.warnings.clear();
        }
        let mut limit = self.variables.select_limit;
        let mut listing = if cursor.take()?.is("SHOW") {
            // MySQL runs the others as queries, which `sql_select_limit` applies to.
            let unlimited = ["CREATE", "WARNINGS", "ERRORS", "PROCESSLIST"];
            let subject = if cursor.token.is_any(&["FULL", "SESSION", "LOCAL", "GLOBAL"]) {
                cursor.peek()?
            } else {
                cursor.token
            };
            if subject.is_any(&unlimited) {
                limit = u64::MAX;
            }
            let listing = self.listing(&mut cursor, scope, &snapshot)?;
            self.narrow(listing, &mut cursor, scope)?
        } else if is_planned(&cursor.token) {
            // This and a `WHERE` evaluate expressions that nothing has weighed.
            offload::spend(Cost::INFINITY)?;
            let query = self.compile(
                cursor,
                Extent::Statement,
                scope,
                &self.execution.params.slots.tags(),
                &snapshot,
            )?;
            let row = self.execution.explain(&query, &snapshot, self.settings())?;
            return Ok(Listing::new(&explain::COLUMNS, [row.map(maybe_text).into()]));
        } else if cursor.token.is_any(&["ANALYZE", "INSERT", "REPLACE", "FOR", "WITH"])
            || cursor.peek()?.is("=")
        {
            return Err(cursor.unexpected("EXPLAIN"));
        } else {
            catalog::columns(once(table(&mut cursor, scope, &snapshot)?)).project(BRIEF_COLUMNS)
        };
        cursor.finish("SHOW ...")?;
        listing.rows.truncate(limit.try_into().unwrap_or(usize::MAX));
        Ok(listing)
    }

    /// The columns that `show` would give. It changes nothing. Every parameter must have a value.
    pub(super) fn show_columns(
        &self,
        mut cursor: Cursor<'_>,
        scope: &Scope,
    ) -> Result<Arc<[ResultColumn]>> {
        let (snapshot, verb) = (self.engine.store().read(), cursor.take()?);
        let listing = if verb.is("SHOW") {
            self.listing(&mut cursor, scope, &snapshot)?
        } else if is_planned(&cursor.token) {
            Listing::new(&explain::COLUMNS, [])
        } else {
            catalog::columns(std::iter::empty()).project(BRIEF_COLUMNS)
        };
        Ok(listing.result_columns())
    }

    fn listing(
        &self,
        cursor: &mut Cursor<'_>,
        scope: &Scope,
        snapshot: &Snapshot,
    ) -> Result<Listing> {
        let full = cursor.eat("FULL")?;
        let global = !cursor.eat_any(&["SESSION", "LOCAL"])? && cursor.eat("GLOBAL")?;
        let subject = *cursor;
        Ok(match cursor.take()?.upper().as_str() {
            "DATABASES" | "SCHEMAS" => {
                spend_on_listing(snapshot.databases().count())?;
                // MySQL's dump tool sets this variable first, and MariaDB's does not know it.
                let is_mysqldump = self.variables.was_set("information_schema_stats_expiry");
                catalog::schemata(snapshot, is_mysqldump).project(&[(1, "Database")])
            }
            "TABLES" => {
                let database = database(cursor, scope, snapshot)?;
                let title = format!("Tables_in_{database}");
                self.tables(&database, *cursor, scope, snapshot)?
                    .project(&[(2, title.as_str()), (3, "Table_type")][..1 + usize::from(full)])
            }
            "TABLE" if cursor.eat("STATUS")? => {
                let database = database(cursor, scope, snapshot)?;
                self.tables(&database, *cursor, scope, snapshot)?.project(STATUS_COLUMNS)
            }
            "COLUMNS" | "FIELDS" if cursor.eat_any(&["FROM", "IN"])? => {
                catalog::columns(once(table(cursor, scope, snapshot)?)).project(if full {
                    FULL_COLUMNS
                } else {
                    BRIEF_COLUMNS
                })
            }
            "INDEX" | "INDEXES" | "KEYS" if cursor.eat_any(&["FROM", "IN"])? => {
                catalog::statistics(once(table(cursor, scope, snapshot)?)).project(INDEX_COLUMNS)
            }
            "CREATE" if cursor.eat("TABLE")? => {
                let table = table(cursor, scope, snapshot)?;
                Listing::new(
                    &["Table", "Create Table"],
                    [vec![text(&table.def().name), text(&describe::create_table(table))]],
                )
            }
            "CREATE" if cursor.eat_any(&["DATABASE", "SCHEMA"])? => {
                create_database(cursor, snapshot)?
            }
            "CREATE" => return Err(cursor.unexpected("SHOW CREATE")),
            "VARIABLES" => {
                let scope = if global { "global" } else { "session" };
                let rows = variables::list(|name| self.variable(&format!("@@{scope}.{name}")))?;
                Listing::new(&["Variable_name", "Value"], rows)
            }
            "STATUS" => Listing::new(
                &["Variable_name", "Value"],
                [vec![text("Threads_connected"), text(&self.engine.session_count().to_string())]],
            ),
            "WARNINGS" => self.warnings.listing(false),
            "ERRORS" => self.warnings.listing(true),
            "PROCESSLIST" => {
                spend_on_listing(self.engine.session_count())?;
                self.process_list(full)
            }
            "COLLATION" => {
                let row = |collation: &Collation| {
                    vec![
                        text(collation.name()),
                        text(collation.charset()),
                        number(u64::from(collation.id())),
                    ]
                };
                Listing::new(&["Collation", "Charset", "#Id"], Collation::ALL.iter().map(row))
            }
            "TRIGGERS" => database(cursor, scope, snapshot)
                .map(|_| Listing::new(&["Trigger", "Event", "Table", "Statement", "Timing"], []))?,
            "EVENTS" => {
                database(cursor, scope, snapshot).map(|_| Listing::new(&["Db", "Name"], []))?
            }
            "FUNCTION" | "PROCEDURE" if cursor.eat("STATUS")? => {
                Listing::new(&["Db", "Name", "Type"], [])
            }
            _ => return Err(subject.unexpected("SHOW")),
        })
    }

    /// The tables of `database`, less those that a `LIKE` at `cursor` is going to drop.
    fn tables(
        &self,
        database: &str,
        mut cursor: Cursor<'_>,
        scope: &Scope,
        snapshot: &Snapshot,
    ) -> Result<Listing> {
        let wanted = match cursor.eat("LIKE")? {
            true => Wanted::Like(self.value(&mut cursor, scope)?, Some('\\')),
            false => Wanted::Any,
        };
        Ok(catalog::tables(wanted.tables(snapshot, database)?.into_iter()))
    }

    /// Applies a `LIKE`, which tests the first column, or a `WHERE`.
    fn narrow(
        &self,
        mut listing: Listing,
        cursor: &mut Cursor<'_>,
        scope: &Scope,
    ) -> Result<Listing> {
        let mut kept = Vec::new();
        if cursor.eat("LIKE")? {
            let pattern = self.value(cursor, scope)?.as_value().to_string();
            let title = &mut listing.columns[0].name;
            if title == "Database" || title.starts_with("Tables_in_") {
                *title = format!("{title} ({pattern})");
            }
            let collation = listing.columns[0].ty.collation().unwrap_or_default();
            for row in std::mem::take(&mut listing.rows) {
                let name = row[0].as_value().bytes().unwrap_or_default();
                spend_on_match(name, pattern.as_bytes())?;
                if like::matches(collation, name, pattern.as_bytes(), Some('\\'))? {
                    kept.push(row);
                }
            }
        } else if cursor.eat("WHERE")? {
            offload::spend(Cost::INFINITY)?;
            let mut params = self.execution.params.clone();
            let signature = params.slots.tags();
            let mut binder = Binder::new(scope, self, &signature);
            (binder.table, binder.clause) =
                (Some(Arc::new(listing.definition(""))), "where clause");
            let mut test =
                self.expression(cursor, &mut binder, |binder, test| binder.condition(test))?;
            let mut constants = Constants::after(signature.len());
            constants.hoist(&mut test);
            params.bind(&constants, &mut Values::default())?;
            for row in std::mem::take(&mut listing.rows) {
                if (Frame { row: Row::Owned(&row), params: &params, arena: &Bump::new() })
                    .passes([&test])?
                {
                    kept.push(row);
                }
            }
        }
        listing.rows.append(&mut kept);
        Ok(listing)
    }

    fn process_list(&self, full: bool) -> Listing {
        let lock_holder = self.writer_lock_holder();
        let rows = self.engine.processes(&self.process.login).into_iter().map(|process| {
            let (login, activity) = (&process.login, process.activity().clone());
            let (command, state, time) = match &activity.running {
                Some((_, since)) => ("Query", "executing", since.elapsed()),
                None => ("Sleep", "", process.idle_time()),
            };
            let holding = (lock_holder == Some(login.id)).then_some("Holding the writer's lock");
            let (state, seconds) = (activity.state.or(holding).unwrap_or(state), time.as_secs());
            let sql = activity
                .running
                .map(|(sql, _)| if full { sql } else { sql.chars().take(100).collect() });
            let who = [
                number(u64::from(login.id)),
                text(&login.user),
                text(&login.host),
                maybe_text(activity.database),
            ];
            who.into_iter()
                .chain([text(command), number(seconds), text(state), maybe_text(sql)])
                .collect()
        });
        Listing::new(&["#Id", "User", "Host", "db", "Command", "#Time", "State", "Info"], rows)
    }
}

/// Reads `[FROM database]`.
fn database(cursor: &mut Cursor<'_>, scope: &Scope, snapshot: &Snapshot) -> Result<String> {
    let name = if cursor.eat_any(&["FROM", "IN"])? {
        cursor.name()?
    } else {
        scope.database.clone().ok_or_else(no_database)?
    };
    if !catalog::has_database(snapshot, &name) {
        return Err(SqlError::unknown_database(&name));
    }
    Ok(name)
}

/// Reads `table [FROM database]`.
fn table<'a>(cursor: &mut Cursor<'_>, scope: &Scope, snapshot: &'a Snapshot) -> Result<&'a Table> {
    let table = if matches!(cursor.token.kind, Kind::Word | Kind::Name)
        && cursor.peek()?.is_any(&["FROM", "IN"])
    {
        let name = cursor.name()?;
        snapshot.table(&database(cursor, scope, snapshot)?, &name)?
    } else {
        let name = cursor.table_name(scope.database.as_deref())?;
        snapshot.table(&name.database, &name.name)?
    };
    spend_on_describing(table).map(|()| table)
}

fn create_database(cursor: &mut Cursor<'_>, snapshot: &Snapshot) -> Result<Listing> {
    let condition =
        if cursor.eat_all(&["IF", "NOT", "EXISTS"])? { "/*!32312 IF NOT EXISTS*/ " } else { "" };
    let name = cursor.name()?;
    let collation = catalog::database_collation(snapshot, &name)
        .ok_or_else(|| SqlError::unknown_database(&name))?;
    let options = format!(
        "/*!40100 DEFAULT CHARACTER SET {} COLLATE {} */",
        collation.charset(),
        collation.name()
    );
    let statement = format!("CREATE DATABASE {condition}{} {options}", quote_name(&name));
    Ok(Listing::new(&["Database", "Create Database"], [vec![text(&name), text(&statement)]]))
}
