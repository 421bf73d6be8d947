//! Routes the statements that have no plan.

use super::insert::Head;
use super::state::Session;
use crate::sql::error::{Result, SqlError};
use crate::sql::exec::weight::COPY;
use crate::sql::offload::{self, Cost};
use crate::sql::plan::bind::Scope;
use crate::sql::process::Watch;
use crate::sql::report::StatementKind;
use crate::sql::sink::{Outcome, RowSink};
use crate::sql::text::cursor::Cursor;

pub(super) const LISTINGS: &[&str] = &["SHOW", "DESCRIBE", "DESC", "EXPLAIN"];
const SCHEMA_CHANGES: &[&str] = &["CREATE", "DROP", "TRUNCATE", "RENAME", "ALTER"];
const SAVEPOINTS: &[&str] = &["SAVEPOINT", "RELEASE", "ROLLBACK"];
const OTHERS: &[&str] =
    &["SET", "USE", "KILL", "LOCK", "UNLOCK", "LOAD", "BEGIN", "START", "COMMIT"];
/// Statements of MySQL that are refused by name. Any other first word is a syntax error.
#[rustfmt::skip]
const REFUSED: &[&str] = &[
    "ANALYZE", "BINLOG", "CACHE", "CALL", "CHANGE", "CHECK", "CHECKSUM", "CLONE", "DEALLOCATE", "DO", "EXECUTE", "FLUSH",
    "GET", "GRANT", "HANDLER", "HELP", "IMPORT", "INSTALL", "OPTIMIZE", "PREPARE", "PURGE", "REPAIR", "RESET", "RESTART",
    "REVOKE", "SHUTDOWN", "SIGNAL", "START", "STOP", "TABLE", "UNINSTALL", "VALUES", "WITH", "XA",
];

fn unknown(cursor: &Cursor<'_>) -> SqlError {
    match cursor.token {
        token if token.is_any(REFUSED) => SqlError::unsupported(token.upper()),
        token if token.is("(") => SqlError::unsupported("a query in parentheses"),
        _ => cursor.syntax_error(),
    }
}

impl Session {
    /// Finds what can be known to be wrong with a command before it runs.
    pub(super) fn check_command(&self, mut cursor: Cursor<'_>, scope: &Scope) -> Result<()> {
        if cursor.token.is_any(&["INSERT", "REPLACE"]) {
            let name = Head::parse(&mut cursor, scope)?.table;
            self.engine.store().read().table(&name.database, &name.name)?;
        } else if ![LISTINGS, SCHEMA_CHANGES, SAVEPOINTS, OTHERS]
            .iter()
            .any(|verbs| cursor.token.is_any(verbs))
        {
            return Err(unknown(&cursor));
        }
        Ok(())
    }

    pub(super) async fn run_command(
        &mut self,
        cursor: Cursor<'_>,
        scope: &Scope,
        watch: &Watch,
        sink: &mut impl RowSink,
    ) -> Result<()> {
        let verb = cursor.token;
        if !verb.is("INSERT") {
            self.transaction.settle()?;
        }
        if !verb.is_any(&["SET", "LOCK"]) {
            self.table_locks.release_created();
        }
        if verb.is("LOAD") {
            // Nothing in the statement tells how large its file's records are.
            offload::spend(Cost::INFINITY)?;
        }
        if verb.is_any(LISTINGS) {
            self.show(cursor, scope)?.send(self.variables.results, self.status(), sink);
            return Ok(());
        }
        self.warnings.clear();
        let kind = &mut self.execution.report.kind;
        let outcome = if verb.is_any(&["INSERT", "REPLACE"]) {
            *kind = StatementKind::Insert;
            self.insert(cursor, scope, watch).await?
        } else if verb.is("LOAD") {
            *kind = StatementKind::Load;
            self.load(cursor, scope, watch, sink).await?
        } else if verb.is_any(SCHEMA_CHANGES) {
            *kind = StatementKind::Ddl;
            let hold = self.hold_new_table(cursor, scope);
            let outcome = self.change_schema(cursor, scope, watch).await?;
            self.keep_new_table(hold);
            outcome
        } else {
            self.run_session_command(cursor, scope, watch).await?;
            Outcome::default()
        };
        sink.done(outcome, self.status());
        Ok(())
    }

    async fn run_session_command(
        &mut self,
        mut cursor: Cursor<'_>,
        scope: &Scope,
        watch: &Watch,
    ) -> Result<()> {
        if cursor.at_end() {
            let is_blank =
                cursor.lexer().sql.iter().all(|byte| byte.is_ascii_whitespace() || *byte == b';');
            return if is_blank { Err(SqlError::invalid(1065, "Query was empty")) } else { Ok(()) };
        } else if cursor.token.is_any(SAVEPOINTS) {
            return self.savepoint(cursor);
        } else if cursor.eat("SET")? {
            // The variables are changed in a copy.
            offload::spend(self.variables.memory() as Cost * COPY)?;
            self.set(cursor, scope, watch).await?;
            if !self.is_restoring() {
                self.table_locks.release_created();
            }
            return Ok(());
        } else if cursor.eat("USE")? {
            let name = cursor.name()?;
            return cursor.finish("USE ...").and_then(|()| self.use_database(&name));
        } else if cursor.eat("KILL")? {
            let query_only = !cursor.eat("CONNECTION")? && cursor.eat("QUERY")?;
            let id = self.value(&mut cursor, scope)?.as_value().to_string();
            cursor.finish("KILL ...")?;
            return self.kill(
                id.parse()
                    .map_err(|_| SqlError::general(1094, format!("Unknown thread id: {id}")))?,
                query_only,
            );
        } else if !cursor.token.is_any(&["LOCK", "UNLOCK"]) {
            return Err(unknown(&cursor));
        }
        let locks = cursor.take()?.is("LOCK");
        if !cursor.eat_any(&["TABLES", "TABLE"])? {
            return Err(cursor.unexpected("LOCK"));
        } else if !locks {
            cursor.finish("UNLOCK TABLES")?;
            let committed = if self.table_locks.is_locked() { self.commit().await } else { Ok(()) };
            self.table_locks.unlock();
            return committed;
        }
        self.lock_tables(cursor, scope, watch).await
    }

    fn savepoint(&mut self, mut cursor: Cursor<'_>) -> Result<()> {
        self.execution.report.kind = StatementKind::Transaction;
        let verb = cursor.take()?;
        if !verb.is("SAVEPOINT") {
            cursor.eat("WORK")?;
            cursor.eat("TO")?;
            cursor.eat("SAVEPOINT")?;
        }
        let name = cursor.name()?;
        cursor.finish("SAVEPOINT ...")?;
        match verb {
            _ if verb.is("RELEASE") => self.transaction.release_savepoint(&name),
            _ if verb.is("ROLLBACK") => self.transaction.rollback_to(&name),
            _ if self.in_transaction() => self.transaction.set_savepoint(name),
            _ => Ok(()),
        }
    }
}
