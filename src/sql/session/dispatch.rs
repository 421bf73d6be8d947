//! The way in for text and prepared statements.
//!
//! A small read or an empty transaction finishes in plain function calls. Anything that has to wait becomes a
//! [`Work`] and runs in a boxed future, which keeps a connection's own future small.

use std::sync::Arc;
use std::time::Duration;

use super::detached::DetachedRead;
use super::plans;
use super::prepared::{Form, Prepared, is_planned};
use super::state::Session;
use super::transaction::{Control, Options};
use crate::sql::error::{Result, SqlError};
use crate::sql::exec::pooled::Host;
use crate::sql::exec::run::Step;
use crate::sql::exec::weight::spend_on_start;
use crate::sql::memory::{Waiting, WorkingMemory};
use crate::sql::offload;
use crate::sql::plan::bind::Scope;
use crate::sql::plan::query::{Action, Query, Source};
use crate::sql::report::StatementKind;
use crate::sql::sink::{Outcome, RowSink};
use crate::sql::text::cursor::Cursor;
use crate::sql::text::lexer::Lexer;
use crate::sql::text::parser::Extent;
use crate::sql::text::{latin1, shape};
use crate::sql::values::Tag;
use crate::store::{Pinned, Reader};

/// The rest of a statement that could not finish inline.
enum Work {
    Read {
        step: Step,
        query: Arc<Query>,
        snapshot: Pinned,
    },
    /// A plan that needs the writer's lock.
    Locked(Arc<Query>),
    Control(Control),
    Command,
}

impl Session {
    /// One attempt at [`Session::query`].
    pub(super) async fn try_query<'q>(
        &mut self,
        sql: &'q [u8],
        sink: &mut impl RowSink,
    ) -> Result<&'q [u8]> {
        let (rest, work) = self.start_text(sql, sink)?;
        if let Some(work) = work {
            let scope = self.variables.scope.clone();
            Box::pin(self.carry_on(
                work,
                &sql[..sql.len() - rest.len()],
                Extent::Lifted,
                scope,
                sink,
            ))
            .await?;
        }
        self.trim();
        Ok(rest)
    }

    /// One attempt at [`Session::execute`].
    pub(super) async fn try_execute(
        &mut self,
        prepared: &mut Prepared,
        sink: &mut impl RowSink,
    ) -> Result<()> {
        if let Some(work) = self.start_prepared(prepared, sink)? {
            Box::pin(self.carry_on(
                work,
                &prepared.text,
                Extent::Statement,
                prepared.scope.clone(),
                sink,
            ))
            .await?;
        }
        self.trim();
        Ok(())
    }

    /// One attempt at [`Session::execute_detached`].
    pub(super) async fn try_execute_detached(
        &mut self,
        prepared: &mut Prepared,
        sink: &mut impl RowSink,
    ) -> Result<Option<DetachedRead>> {
        match self.start_prepared(prepared, sink)? {
            Some(Work::Read { step, query, snapshot }) => {
                return DetachedRead::new(self, step, query, snapshot).map(Some);
            }
            Some(work) => {
                let scope = prepared.scope.clone();
                self.carry_on(work, &prepared.text, Extent::Statement, scope, sink).await?;
            }
            None => {}
        }
        self.trim();
        Ok(None)
    }

    /// A session may choose its own limit, but only root may choose more than the server's.
    pub(super) fn read_time_limit(&self) -> Option<Duration> {
        let server = self.limits.max_execution_time.filter(|limit| !limit.is_zero());
        let Some(asked) = self.variables.max_execution_time else { return server };
        let asked = Some(asked).filter(|limit| !limit.is_zero());
        if self.process.login.root { asked } else { asked.into_iter().chain(server).min() }
    }

    #[inline]
    fn begin_statement(&mut self) {
        self.execution.begin_statement();
        self.more_results = false;
        self.refresh_limits();
    }

    #[inline]
    pub(super) fn refresh_limits(&mut self) {
        let version = self.engine.limits_version();
        if version != self.limits_version {
            (self.limits, self.limits_version) = (self.engine.limits(), version);
        }
    }

    /// Ends the text of a failed statement, and frees the large buffers that it has left.
    #[cold]
    pub fn clean_up(&mut self) {
        self.more_results = false;
        self.variables_memory.shrink_to(self.variables.memory());
        self.execution.release();
        self.trim();
    }

    #[inline]
    fn trim(&mut self) {
        if self.execution.params.slots.memory() + self.shape.len() > WorkingMemory::KEPT {
            self.free_spare_bytes();
        }
    }

    fn start_text<'q>(
        &mut self,
        sql: &'q [u8],
        sink: &mut impl RowSink,
    ) -> Result<(&'q [u8], Option<Work>)> {
        offload::spend_on_input(sql.len())?;
        let was_announced = self.more_results;
        self.begin_statement();
        self.check_length(sql)?;
        self.params();
        let cursor = Cursor::new(sql, self.variables.scope.dialect)?;
        if !is_planned(&cursor.token) {
            let rest = if was_announced && cursor.at_end() {
                // The statement that was announced is still to come. To look for it again after
                // each empty one would be quadratic.
                self.more_results = true;
                &sql[cursor.token.end..]
            } else if memchr::memchr(b';', sql).is_some() {
                self.rest_after(&cursor.end()?.lexer())?
            } else {
                &[]
            };
            return Ok((
                rest,
                Control::parse(cursor)?
                    .map_or(Some(Work::Command), |control| self.start_control(control, sink)),
            ));
        }
        let mut lexer = cursor.lexer();
        plans::start_key(&mut self.shape, self.engine.id, &self.variables.scope, Extent::Lifted);
        shape::lift(&mut lexer, cursor.token, &mut self.shape, &mut self.execution.params.slots)?;
        let rest = self.rest_after(&lexer)?;
        let (reader, was_open) = self.open_snapshot()?;
        let planned = plans::cached(&self.shape, &reader, || {
            let signature = self.execution.params.slots.tags();
            self.compile(cursor, Extent::Lifted, &self.variables.scope, &signature, &reader)
        });
        let query = self.settle_snapshot(planned, was_open)?;
        Ok((rest, self.start_query(&query, reader, was_open, sink)?))
    }

    #[inline]
    fn rest_after<'q>(&mut self, lexer: &Lexer<'q>) -> Result<&'q [u8]> {
        let rest = lexer.rest();
        if !rest.is_empty() && !self.multi_statements {
            return Err(lexer.error(lexer.sql.len() - rest.len()));
        }
        self.more_results = !rest.is_empty();
        Ok(rest)
    }

    fn start_prepared(
        &mut self,
        prepared: &mut Prepared,
        sink: &mut impl RowSink,
    ) -> Result<Option<Work>> {
        self.begin_statement();
        if self.execution.params.slots.len() != prepared.param_count() {
            return Err(SqlError::general(1210, "Incorrect arguments to EXECUTE"));
        }
        offload::spend_on_input(self.execution.params.slots.memory())?;
        let query = match &mut prepared.form {
            Form::Query(query) => query,
            Form::Control(control) => return Ok(self.start_control(*control, sink)),
            Form::Text => {
                return offload::spend_on_input(prepared.text.len()).map(|()| Some(Work::Command));
            }
        };
        let (reader, was_open) = self.open_snapshot()?;
        if !query.fits(reader.schema_version(), &self.execution.params.slots) {
            // A NULL fits any type, so it keeps the last one and the plan settles.
            let tags = self.execution.params.slots.tags().into_iter().zip(&query.signature);
            let signature: Vec<Tag> = tags
                .map(|(tag, &last)| if tag == Tag::Null && query.reusable { last } else { tag })
                .collect();
            let compiled = self.prepared_plan(&prepared.text, &prepared.scope, &signature, &reader);
            let fresh = self.settle_snapshot(compiled, was_open)?;
            let claim = prepared.claim.as_ref().map(|_| fresh.claim(self.memory()));
            match claim.transpose() {
                Ok(claim) if fresh.reusable => (*query, prepared.claim) = (fresh, claim),
                // There is no room to keep it, or the variables in it may be large by now.
                _ => return self.start_query(&fresh, reader, was_open, sink),
            }
        }
        self.start_query(query, reader, was_open, sink)
    }

    /// The snapshot that a read would see, and whether the transaction had one already.
    #[inline]
    fn open_snapshot(&mut self) -> Result<(Reader, bool)> {
        self.transaction.settle()?;
        let was_open = self.transaction.pinned.is_some();
        let (store, pin) = (self.engine.store(), self.keeps_snapshot());
        let reader = if was_open {
            self.transaction.read(store, pin)?
        } else {
            self.transaction.read_afresh(store, &self.engine.locks().holds, pin)?
        };
        Ok((reader, was_open))
    }

    #[inline]
    fn keeps_snapshot(&self) -> bool {
        self.in_transaction()
            && !self.transaction.options.read_committed.unwrap_or(self.variables.read_committed)
    }

    /// A statement that could not be planned does not fix the transaction's snapshot.
    fn settle_snapshot(
        &mut self,
        compiled: Result<Arc<Query>>,
        was_open: bool,
    ) -> Result<Arc<Query>> {
        if compiled.is_err() && !was_open {
            self.transaction.pinned = None;
        }
        compiled
    }

    #[inline]
    fn start_query(
        &mut self,
        query: &Arc<Query>,
        mut reader: Reader,
        was_open: bool,
        sink: &mut impl RowSink,
    ) -> Result<Option<Work>> {
        if let Err(error) = spend_on_start(query, &self.execution.params.slots) {
            return self.settle_snapshot(Err(error), was_open).map(|_| None);
        }
        self.warnings.clear();
        match (&query.source, &query.action) {
            (Source::Table { id, def }, Action::Read) => {
                if self.transaction.holds.is_some() {
                    self.check_holds(def, was_open)?;
                }
                if let Some(earlier) = self.transaction.read_with_writes(*id)? {
                    reader = earlier;
                } else if !self.in_transaction() {
                    // This read is the one transaction that `SET TRANSACTION` was for.
                    self.transaction.options = Options::default();
                }
            }
            _ if !was_open => self.transaction.pinned = None,
            _ => {}
        }
        if self.variables.scope.dialect.latin1
            && let Source::Table { def, .. } = &query.source
        {
            latin1::check(def, &self.execution.params.slots)?;
        }
        if !matches!(query.action, Action::Read) {
            return Ok(Some(Work::Locked(query.clone())));
        }
        sink.begin_rows(&query.columns, self.status());
        match self.execution.start(query, &reader, self.settings(), sink)? {
            Step::Done => {
                sink.end_rows(self.status());
                Ok(None)
            }
            step => {
                let snapshot = self.transaction.lease(&reader);
                Ok(Some(Work::Read { step, query: query.clone(), snapshot }))
            }
        }
    }

    /// Begins or ends a transaction, unless there are writes to commit first.
    #[inline]
    fn start_control(&mut self, control: Control, sink: &mut impl RowSink) -> Option<Work> {
        self.execution.report.kind = StatementKind::Transaction;
        self.warnings.clear();
        if self.transaction.writer.is_some() && !matches!(control, Control::Rollback) {
            return Some(Work::Control(control));
        }
        self.transaction.end();
        if let Control::Begin { read_only, snapshot } = control {
            self.table_locks.unlock();
            self.transaction.explicit = true;
            self.transaction.options.read_only = read_only.or(self.transaction.options.read_only);
            if snapshot {
                self.open_snapshot().expect("only a snapshot from earlier can have expired");
            }
        } else {
            self.transaction.options = Options::default();
        }
        sink.done(Outcome::default(), self.status());
        None
    }

    async fn carry_on(
        &mut self,
        work: Work,
        sql: &[u8],
        extent: Extent,
        scope: Scope,
        sink: &mut impl RowSink,
    ) -> Result<()> {
        let is_read = match &work {
            Work::Read { .. } => true,
            Work::Locked(query) => matches!(query.action, Action::Lock),
            Work::Control(_) | Work::Command => false,
        };
        let running = self.process.run(sql, self.read_time_limit().filter(|_| is_read));
        let cursor = Cursor::new(sql, scope.dialect)?;
        // These stay for as long as the client or the writer's lock keeps the statement waiting.
        let bytes = match &work {
            Work::Read { query, .. } => query.memory + self.execution.memory_while_waiting(),
            Work::Locked(query) => query.memory + self.execution.params.slots.memory(),
            Work::Control(_) | Work::Command => 0,
        };
        let mut memory = Waiting::default();
        memory.grow_to(bytes, self.memory())?;
        let result = match work {
            Work::Read { step, query, snapshot } => {
                let host = Host {
                    engine: &self.engine,
                    watch: running.watch.clone(),
                    max_queue_wait: self.limits.max_queue_wait,
                };
                self.execution
                    .resume(step, &query, snapshot, host, sink)
                    .await
                    .map(|()| sink.end_rows(self.status()))
                    .map_err(|error| self.transaction.fail(error))
            }
            Work::Locked(query) => {
                self.run_locked(query, cursor, extent, &scope, &running.watch, sink).await
            }
            Work::Control(control) => {
                self.commit().await.map(|()| drop(self.start_control(control, sink)))
            }
            Work::Command => self.run_command(cursor, &scope, &running.watch, sink).await,
        };
        if self.holds_writer() {
            self.engine.locks().tenure.excuse(running.start.elapsed());
        }
        if self.execution.report.pooled {
            self.execution.shrink();
        }
        result
    }
}
