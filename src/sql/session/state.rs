//! What a session holds, and what a server may ask of it between statements.

use std::sync::Arc;

use super::catalog;
use super::table_locks::TableLocks;
use super::transaction::TransactionState;
use super::variables::Variables;
pub(super) use super::warnings::Warnings;
use crate::sql::engine::Engine;
use crate::sql::error::{Result, SqlError};
use crate::sql::exec::run::{Execution, Settings};
use crate::sql::limits::Limits;
use crate::sql::memory::{Holding, Reservation, WorkingMemory};
use crate::sql::process::{Login, Process};
use crate::sql::report::Report;
use crate::sql::sink::{ResultColumn, Status};
use crate::sql::text::cursor::no_database;
use crate::sql::text::literal;
use crate::sql::values::Params;
use crate::store::Collation;

/// One client's database, variables and transaction. Dropping it rolls the transaction back.
pub struct Session {
    pub(super) engine: Arc<Engine>,
    pub(super) process: Arc<Process>,
    memory: Arc<WorkingMemory>,
    pub(super) limits: Limits,
    pub(super) limits_version: u64,
    pub(super) variables: Variables,
    pub(super) variables_memory: Holding,
    pub(super) transaction: TransactionState,
    pub(super) execution: Execution,
    /// The current text query's key in the plan cache.
    pub(super) shape: Vec<u8>,
    pub(super) warnings: Warnings,
    pub(super) last_insert_id: u64,
    pub(super) more_results: bool,
    pub(super) multi_statements: bool,
    pub(super) found_rows: bool,
    pub(super) table_locks: TableLocks,
    /// The collation of the handshake, which a reset returns to.
    client_collation: Collation,
}

impl Session {
    /// Opens a session. `KILL` calls `disconnect`, from another task, to end its connection.
    pub fn new(
        engine: &Arc<Engine>,
        login: Login,
        disconnect: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let memory = engine.memory_of(&login);
        let process = Arc::new(Process::new(login, memory.clone(), Box::new(disconnect)));
        engine.register(&process);
        Self {
            engine: engine.clone(),
            process,
            limits_version: engine.limits_version(),
            limits: engine.limits(),
            variables: Variables::default(),
            variables_memory: Holding::default(),
            transaction: TransactionState::default(),
            execution: Execution::new(&memory),
            memory,
            shape: Vec::new(),
            warnings: Warnings::default(),
            last_insert_id: 0,
            more_results: false,
            multi_statements: false,
            found_rows: false,
            table_locks: TableLocks::default(),
            client_collation: Collation::default(),
        }
    }

    /// A name that the client sent outside a statement, in its own character set.
    pub fn decode_name(&self, name: &[u8]) -> Result<String> {
        literal::decode(name.to_vec(), self.variables.scope.dialect)
    }

    /// Keeps the error that the client was sent, for `SHOW WARNINGS`.
    pub fn record_error(&mut self, error: SqlError) {
        self.warnings.fail(error);
    }

    /// Makes `name` the default database.
    pub fn use_database(&mut self, name: &str) -> Result<()> {
        if !catalog::has_database(&self.engine.store().read(), name) {
            return Err(SqlError::unknown_database(name));
        }
        self.set_database(Some(name.to_owned()));
        Ok(())
    }

    pub(super) fn set_database(&mut self, name: Option<String>) {
        self.process.activity().database.clone_from(&name);
        self.variables.scope.database = name;
    }

    pub(super) fn database(&self) -> Option<&str> {
        self.variables.scope.database.as_deref()
    }

    /// Takes the collation that the client named in its handshake.
    pub fn set_client_collation(&mut self, id: u16) -> Result<()> {
        let unknown = || {
            SqlError::invalid(
                1115,
                format!("Unsupported client collation (id {id}); connect with utf8mb4"),
            )
        };
        self.client_collation = Collation::from_id(id).ok_or_else(unknown)?;
        self.variables.set_names(self.client_collation);
        Ok(())
    }

    /// Whether `UPDATE` reports the rows that it matched rather than those that it changed.
    pub fn set_found_rows(&mut self, on: bool) {
        self.found_rows = on;
    }

    /// Whether one text may hold several statements.
    pub fn set_multi_statements(&mut self, on: bool) {
        self.multi_statements = on;
    }

    /// Rolls back and forgets everything but the default database.
    pub fn reset(&mut self) {
        self.transaction = TransactionState::default();
        self.table_locks.abandon(&self.process.login);
        let database = self.variables.scope.database.take();
        (self.variables, self.variables_memory) = Default::default();
        self.variables.scope.database = database;
        self.variables.set_names(self.client_collation);
        self.warnings.clear();
        (self.last_insert_id, self.more_results) = (0, false);
    }

    /// The state that a client is told.
    #[inline]
    pub fn status(&self) -> Status {
        Status {
            in_transaction: self.transaction.is_open(),
            autocommit: self.variables.autocommit,
            no_backslash_escapes: self.variables.scope.dialect.no_backslash_escapes,
            more_results: self.more_results,
            results: self.variables.results_collation,
            warnings: self.warnings.count().try_into().unwrap_or(u16::MAX),
        }
    }

    /// Whether this session keeps all other writers waiting.
    pub fn holds_writer(&self) -> bool {
        self.transaction.writer.is_some() || self.table_locks.is_locked()
    }

    /// Notes that a command began at this raw reading of a `quanta` clock, for `SHOW PROCESSLIST`.
    #[inline]
    pub fn note_activity(&self, raw_time: u64) {
        self.process.note_activity(raw_time);
    }

    /// The columns of a table in the default database.
    pub fn field_list(&self, table: &str) -> Result<Vec<ResultColumn>> {
        let reader = self.engine.store().read();
        let def = reader.table(self.database().ok_or_else(no_database)?, table)?.def();
        Ok((0..def.columns.len()).map(|index| ResultColumn::of_table(def, index)).collect())
    }

    /// Stops the statement of session `id`, and unless `query_only` its connection too.
    pub fn kill(&self, id: u32, query_only: bool) -> Result<()> {
        self.engine.kill(&self.process.login, id, query_only)
    }

    /// An empty list, to be filled with the parameters of the next [`Session::execute`].
    #[inline]
    pub fn params(&mut self) -> &mut Params {
        self.execution.params.slots.clear();
        &mut self.execution.params
    }

    /// What the last statement did, whether it succeeded or not.
    #[inline]
    pub fn report(&self) -> Report {
        Report { rows_sent: self.execution.rows_sent(), ..self.execution.report }
    }

    #[inline]
    pub(super) fn settings(&self) -> Settings {
        Settings {
            memory_limit: self.limits.max_query_memory,
            select_limit: self.variables.select_limit,
            results: self.variables.results,
        }
    }

    /// The account's share of the memory that all sessions' buffers draw on.
    #[inline]
    pub fn memory(&self) -> &Arc<WorkingMemory> {
        &self.memory
    }

    /// The bytes that it keeps between statements only to save allocations.
    pub fn spare_bytes(&self) -> usize {
        self.execution.memory() + self.shape.capacity()
    }

    /// Frees what [`Session::spare_bytes`] counts.
    pub fn free_spare_bytes(&mut self) {
        self.execution.shrink();
        self.shape = Vec::new();
    }

    /// Draws `bytes` from the server's working memory.
    pub(super) fn reserve(&self, bytes: usize) -> Result<Reservation> {
        let mut memory: Reservation = Reservation::default();
        memory.grow_to(bytes, &self.memory).map(|()| memory)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.table_locks.abandon(&self.process.login);
        self.engine.unregister(self.process.login.id);
    }
}
