//! Runs `UPDATE`, `DELETE` and locking reads: a read of the latest commit, under the writer's lock.

use std::sync::Arc;

use super::inserter::Updater;
use super::review::Review;
use super::state::{Session, Warnings};
use super::write::{ROWS_PER_SLICE, Write};
use crate::sql::error::{Result, SqlError};
use crate::sql::exec::emit::Results;
use crate::sql::exec::pooled::Host;
use crate::sql::exec::run::{Settings, Step};
use crate::sql::offload::{self, Heavy};
use crate::sql::plan::bind::Scope;
use crate::sql::plan::change::assigns_key;
use crate::sql::plan::expr::Expr;
use crate::sql::plan::query::{Action, Query, Source};
use crate::sql::process::Watch;
use crate::sql::report::StatementKind;
use crate::sql::sink::{Outcome, ResultColumn, RowSink, Status};
use crate::sql::text::cursor::Cursor;
use crate::sql::text::parser::Extent;
use crate::sql::values::Params;
use crate::store::{OwnedValue, Snapshot, TableDef, TableWriter, Value};

impl Session {
    pub(super) async fn run_locked(
        &mut self,
        query: Arc<Query>,
        cursor: Cursor<'_>,
        extent: Extent,
        scope: &Scope,
        watch: &Watch,
        sink: &mut impl RowSink,
    ) -> Result<()> {
        let kind = match query.action {
            Action::Update(_) => StatementKind::Update,
            Action::Delete => StatementKind::Delete,
            Action::Read | Action::Lock => StatementKind::RangeSelect,
        };
        self.execution.report.kind = kind;
        let mut write = self.begin_write(watch).await?;
        let snapshot = write.transaction.snapshot().clone();
        let is_current = query.schema_version == snapshot.schema_version();
        let result = match if is_current {
            Ok(query)
        } else {
            self.compile(cursor, extent, scope, &query.signature, &snapshot)
        } {
            Ok(query) if matches!(query.action, Action::Lock) => {
                sink.begin_rows(&query.columns, self.status());
                let settings = self.settings();
                self.read_all(&query, snapshot.clone(), settings, watch, sink).await.map(|()| None)
            }
            Ok(query) => {
                let heavy = Heavy::new(moves_rows(&query));
                heavy.run(self.change(&query, &mut write, &heavy, watch)).await.map(Some)
            }
            Err(error) => Err(error),
        };
        // The commit thread frees what this statement replaces, after it has sent the answer on.
        drop(snapshot);
        self.execution.report.kind = kind;
        match self.end_write(write, result).await? {
            Some(outcome) => sink.done(outcome, self.status()),
            None => sink.end_rows(self.status()),
        }
        Ok(())
    }

    async fn read_all(
        &mut self,
        query: &Arc<Query>,
        snapshot: Arc<Snapshot>,
        settings: Settings,
        watch: &Watch,
        sink: &mut impl RowSink,
    ) -> Result<()> {
        let step = self.execution.start(query, &snapshot, settings, sink)?;
        if step == Step::Done {
            return Ok(());
        }
        let host = Host {
            engine: &self.engine,
            watch: watch.clone(),
            max_queue_wait: self.limits.max_queue_wait,
        };
        self.execution.resume(step, query, snapshot, host, sink).await
    }

    async fn change(
        &mut self,
        query: &Arc<Query>,
        write: &mut Write,
        heavy: &Heavy,
        watch: &Watch,
    ) -> Result<Outcome> {
        let Source::Table { id, def } = &query.source else {
            unreachable!("only a table can be changed")
        };
        let snapshot = write.transaction.snapshot().clone();
        let writer = self.table_writer(
            write,
            snapshot.table_by_id(*id).expect("the plan is for this snapshot"),
        )?;
        let now = self.execution.params.now();
        offload::hold(self.execution.params.slots.memory())?;
        let mut params = Params { strict: true, ..self.execution.params.clone() };
        params.bind(&query.constants, &mut Default::default())?;
        let assignments = if let Action::Update(list) = &query.action { &list[..] } else { &[] };
        let mut apply = Apply {
            query,
            def,
            writer,
            params,
            updater: Updater::new(def, assignments, Review::new(self, false), now),
            heavy,
            warnings: Warnings::default(),
            row: vec![Value::Null.into(); def.width()],
            row_bytes: 0,
            matched: 0,
            changed: 0,
            flushed: 0,
            error: None,
        };
        let settings =
            Settings { select_limit: u64::MAX, results: Results::Stored, ..self.settings() };
        let read = self.read_all(query, snapshot, settings, watch, &mut apply).await;
        self.execution.forget_rows_sent();
        let Apply { writer, matched, changed, error, warnings, .. } = apply;
        error.map_or(read, Err)?;
        self.warnings = warnings;
        if !writer.is_small() {
            heavy.begin().await;
        }
        write.transaction.finish(writer)?;
        let is_update = matches!(query.action, Action::Update(_));
        Ok(Outcome {
            affected_rows: if self.found_rows { matched } else { changed },
            last_insert_id: 0,
            info: if is_update {
                let warnings = self.warnings.count();
                format!("Rows matched: {matched}  Changed: {changed}  Warnings: {warnings}")
            } else {
                String::new()
            },
        })
    }
}

fn moves_rows(query: &Query) -> bool {
    match (&query.source, &query.action) {
        (Source::Table { def, .. }, Action::Update(assignments)) => assigns_key(def, assignments),
        _ => false,
    }
}

/// A sink that changes each row that it is sent. The rows come from a snapshot, so none is met twice.
struct Apply<'a> {
    query: &'a Query,
    def: &'a TableDef,
    writer: TableWriter,
    params: Params,
    updater: Updater,
    heavy: &'a Heavy,
    warnings: Warnings,
    /// By the table's columns, of which the plan reads only some.
    row: Vec<OwnedValue>,
    row_bytes: usize,
    matched: u64,
    changed: u64,
    flushed: u64,
    error: Option<SqlError>,
}

impl Apply<'_> {
    fn apply(&mut self) -> Result<bool> {
        let Self { def, row, params, writer, warnings, .. } = self;
        match &self.query.action {
            Action::Update(assignments) => {
                self.updater.update(def, assignments, (row, self.matched), params, writer, warnings)
            }
            _ => Ok(writer.remove(|column| row[column].as_value()).map(|()| true)?),
        }
    }
}

impl RowSink for Apply<'_> {
    fn begin_rows(&mut self, _: &Arc<[ResultColumn]>, _: Status) {}

    fn begin_row(&mut self, _: usize) {
        self.row_bytes = 0;
    }

    fn value(&mut self, index: usize, _: &ResultColumn, value: Value<'_>) {
        self.row_bytes += value.string_len();
        if let Err(error) = offload::hold(self.row_bytes) {
            self.error.get_or_insert(error);
        } else if let Expr::Column(column) = self.query.outputs[index] {
            self.row[column] = value.into();
        }
    }

    fn end_row(&mut self) {
        if self.error.is_none() {
            self.matched += 1;
            match self.apply() {
                Ok(changed) => self.changed += u64::from(changed),
                Err(error) => self.error = Some(error),
            }
        }
    }

    fn cancel_row(&mut self) {}

    fn end_rows(&mut self, _: Status) {}

    fn done(&mut self, _: Outcome, _: Status) {}

    fn is_full(&self) -> bool {
        self.error.is_some()
            || self.matched >= self.flushed + ROWS_PER_SLICE as u64
            || !self.heavy.has_begun() && !self.writer.is_small()
    }

    async fn flush(&mut self) -> Result<()> {
        self.flushed = self.matched;
        if !self.writer.is_small() {
            self.heavy.begin().await;
        }
        self.error.clone().map_or(Ok(()), Err)
    }
}
