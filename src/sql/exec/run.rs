//! The inline part of an execution. It never waits, and works in buffers that the session keeps.

use std::ops::Range;
use std::sync::Arc;

use super::compare::integer;
use super::emit::{Emit, Results, Window};
use super::eval::Row;
use super::gather::Gather;
use super::group::takes_columns;
use super::pace::Pace;
use super::ranges::{Locator, Spans};
use super::scan::{Consumer, Context, Route, scan};
use super::weight::{COPY, Effort, SHORT_PARAMETERS, Weight};
use crate::sql::error::{Result, SqlError};
use crate::sql::memory::WorkingMemory;
use crate::sql::offload::SLICE;
use crate::sql::plan::expr::Expr;
use crate::sql::plan::query::{Action, Query, Source};
use crate::sql::report::{Report, StatementKind};
use crate::sql::sink::RowSink;
use crate::sql::values::{Params, Values};
use crate::store::{Snapshot, Table};

/// About how much of a table goes to the sink between two looks at whether it is full.
const BYTES_PER_LOOK: u64 = 64 << 10;

/// What the session says about how to run a plan.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub memory_limit: usize,
    /// The limit of a query that has none: `@@sql_select_limit`.
    pub select_limit: u64,
    pub results: Results,
}

/// What an execution needs next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Done,
    /// The sink is full, or the worker is due a chance to yield.
    Flush,
    /// The rows left are too many to read inline.
    Scan,
    /// The rows gathered are too many to sort inline.
    Conclude,
}

/// The state of a session's current execution.
#[derive(Debug, Default)]
pub struct Execution {
    pub params: Params,
    pub report: Report,
    pub(super) route: Route,
    pub(super) spans: Spans,
    pub(super) chunk: Vec<Range<u64>>,
    pub(super) locator: Locator,
    pub(super) gather: Gather,
    pub(super) window: Window,
    /// How many more rows may be read inline.
    budget: u64,
    pub(super) effort: Effort,
    /// Once the gathered rows are in order, the next one to send.
    pub(super) sending: Option<usize>,
    staging: Values,
    /// Whether reads use the worker's buffers, because one has outgrown the session's own.
    pub(super) borrows: bool,
}

pub(super) fn table_of<'a>(query: &Query, snapshot: &'a Snapshot) -> Option<&'a Table> {
    match query.source {
        Source::Table { id, .. } => {
            Some(snapshot.table_by_id(id).expect("the plan was checked against this snapshot"))
        }
        Source::Rows { .. } => None,
    }
}

impl Execution {
    /// An execution whose large buffers draw on `memory`.
    pub fn new(memory: &Arc<WorkingMemory>) -> Self {
        let working_memory = Some(Arc::clone(memory));
        Self { route: Route { working_memory, ..Route::default() }, ..Self::default() }
    }

    /// Runs `query` with `self.params` for as long as it can without waiting.
    #[inline]
    pub fn start(
        &mut self,
        query: &Query,
        snapshot: &Snapshot,
        settings: Settings,
        sink: &mut impl RowSink,
    ) -> Result<Step> {
        self.bind(query, settings)?;
        let table = table_of(query, snapshot);
        if let Some(table) = table
            && self.point_select(query, table, sink)?
        {
            return Ok(Step::Done);
        }
        self.borrow_buffers();
        sink.expect_rows();
        self.choose_route(query, table);
        let step = self.advance(query, table, sink);
        if matches!(step, Ok(Step::Done) | Err(_)) {
            self.release();
        }
        step
    }

    /// How many rows the last execution sent.
    pub fn rows_sent(&self) -> u64 {
        self.window.sent
    }

    /// Forgets the last execution.
    #[inline]
    pub fn begin_statement(&mut self) {
        self.report = Report::default();
        self.params.strict = false;
        self.params.time.take();
        self.forget_rows_sent();
    }

    /// The rows that a write reads are not sent to the client.
    #[inline]
    pub fn forget_rows_sent(&mut self) {
        self.window.sent = 0;
    }

    #[inline]
    pub(super) fn bind(&mut self, query: &Query, settings: Settings) -> Result<()> {
        self.params.strict = matches!(query.action, Action::Update(_) | Action::Delete);
        self.params.bind(&query.constants, &mut self.staging)?;
        let count = |slot: Option<usize>, absent: u64| {
            slot.map_or(Ok(absent), |slot| row_count(&self.params.slots, slot))
        };
        let (skip, left) = (count(query.offset, 0)?, count(query.limit, settings.select_limit)?);
        self.window = Window { skip, left, sent: 0, results: settings.results };
        self.route.wanted = skip.saturating_add(left);
        self.route.memory_limit = settings.memory_limit;
        Ok(())
    }

    /// Answers a read of one row by a unique key, or returns false if this is no such read.
    #[inline]
    fn point_select(
        &mut self,
        query: &Query,
        table: &Table,
        sink: &mut impl RowSink,
    ) -> Result<bool> {
        let access = &query.accesses[0];
        let index = &table.indexes()[access.index];
        if !access.point
            || !query.streams(access)
            || !self.locator.point_key(table.def(), index, &access.ranges[0], &self.params.slots)
        {
            return Ok(false);
        }
        self.report.kind = StatementKind::PointSelect;
        if let Some(entry) = index.get(&self.locator.key).filter(|_| self.window.left > 0) {
            self.report.rows_read = 1;
            self.route.filter.prepare(query, &access.applied, None, &mut self.params);
            let row =
                if access.covering { entry } else { table.fetch(entry, &mut self.locator.key) };
            if !(query.is_light && self.params.slots.memory() <= SHORT_PARAMETERS) {
                self.weigh(query, table);
                if self.route.scale.row(row) > SLICE {
                    // It is read as a range, which can leave the workers.
                    self.report.rows_read = 0;
                    return Ok(false);
                }
            }
            let cx = Context { query, params: &self.params, route: &self.route };
            cx.offer(Row::Stored(row), &mut Emit::new(sink, &mut self.window))?;
        }
        Ok(true)
    }

    fn weigh(&mut self, query: &Query, table: &Table) {
        let Route { scale, filter, .. } = &mut self.route;
        scale.prepare(query, filter, table.def(), &self.params.slots, self.window.results);
    }

    /// Picks the access, and how its rows are filtered and consumed.
    pub(super) fn choose_route(&mut self, query: &Query, table: Option<&Table>) {
        let (route, params) = (&mut self.route, &mut self.params);
        self.gather.clear();
        self.spans.clear();
        (self.sending, self.effort) = (None, Effort::default());
        (route.streams, route.first_row_decides, route.by_columns) = (false, false, false);
        let Some(table) = table else {
            route.filter.prepare(query, &[], None, params);
            route.pace = Pace::of(query, &route.filter, None, &params.slots);
            return;
        };

        let (number, exact) =
            self.locator.choose(query, table, &params.slots, route.wanted, &mut self.spans);
        let access = &query.accesses[number];
        route.access = number;
        route.streams = query.streams(access);
        route.filter.prepare(
            query,
            if exact { &access.applied } else { &[] },
            access.covering.then_some(table.def()),
            params,
        );
        route.pace = Pace::of(query, &route.filter, Some(table), &params.slots);
        self.report.kind =
            if access.is_whole() { StatementKind::Scan } else { StatementKind::RangeSelect };
        if let Some(grouping) = &query.grouping {
            route.first_row_decides = grouping.first_row_decides && access.ordered;
            route.by_columns =
                access.covering && !route.first_row_decides && takes_columns(grouping, table.def());
            if route.by_columns && !route.filter.has_row_tests() {
                route.pace.speed_up();
            }
            let only_counts =
                grouping.aggregates.iter().all(|aggregate| aggregate.arguments.is_empty());
            if only_counts
                && route.filter.is_empty()
                && grouping.keys.is_empty()
                && grouping.carried.is_empty()
            {
                self.gather.groups.add_count(grouping, self.spans.rows);
                self.spans.clear();
            }
        } else if route.streams && route.filter.is_empty() {
            // Every position is a row of the result, so OFFSET is a jump.
            self.spans.take(std::mem::take(&mut self.window.skip), &mut self.chunk);
            route.wanted = self.window.left;
        }
        self.budget = route.pace.inline_rows;
        let is_bare = || query.outputs.iter().all(|output| matches!(output, Expr::Column(_)));
        if query.is_light && route.streams && route.filter.is_empty() && is_bare() {
            route.scale.make_weightless();
        } else {
            self.weigh(query, table);
        }
    }

    /// Whether the rows left are to be read by tasks on the pool.
    pub(super) fn needs_pool(&self) -> bool {
        let may_stop_early = self.route.first_row_decides
            || (self.route.streams && self.route.wanted <= self.budget);
        self.spans.rows > self.budget && !may_stop_early || self.budget == 0 && self.spans.rows > 0
    }

    /// Whether no more rows need to be read.
    pub(super) fn is_scanned(&self, query: &Query) -> bool {
        let cx = Context { query, params: &self.params, route: &self.route };
        self.spans.rows == 0 || self.window.left == 0 || self.gather.is_done(&cx)
    }

    pub(super) fn advance(
        &mut self,
        query: &Query,
        table: Option<&Table>,
        sink: &mut impl RowSink,
    ) -> Result<Step> {
        while let Some(table) = table.filter(|_| !self.is_scanned(query)) {
            if sink.is_full() || self.effort.is_spent() {
                return Ok(Step::Flush);
            } else if self.needs_pool() {
                return Ok(Step::Scan);
            }
            self.scan_stride(query, table, sink)?;
        }
        if self.route.streams {
            return Ok(Step::Done);
        }
        let cx = Context { query, params: &self.params, route: &self.route };
        if self.sending.is_none() {
            if self.gather.is_large() || self.concludes_slowly(query) {
                return Ok(Step::Conclude);
            }
            self.gather.conclude(&cx)?;
        }
        let next = self.sending.get_or_insert(0);
        let is_done = Emit::new(sink, &mut self.window).sorted(&cx, &self.gather.sorter, next)?;
        Ok(if is_done { Step::Done } else { Step::Flush })
    }

    /// Whether the groups, or the rows of the plan's own, may be too much work for a worker.
    fn concludes_slowly(&self, query: &Query) -> bool {
        let slots = &self.params.slots;
        let (weight, rows, bytes) = match (&query.source, &query.grouping) {
            (Source::Rows { values, count }, _) => (
                Weight::of(query.computed().chain(&query.filter), slots, COPY),
                *count,
                values.memory(),
            ),
            (Source::Table { .. }, Some(_)) => {
                let groups = &self.gather.groups;
                let weight = Weight::of(query.outputs.iter().chain(&query.having), slots, COPY);
                (weight, groups.len(), groups.memory())
            }
            (Source::Table { .. }, None) => return false,
        };
        weight.cost(rows.max(1), bytes) > SLICE
            || self.route.pace.is_slow && rows as u64 > self.route.pace.inline_rows
    }

    /// Reads the next few rows on the caller.
    pub(super) fn scan_stride(
        &mut self,
        query: &Query,
        table: &Table,
        sink: &mut impl RowSink,
    ) -> Result<()> {
        let cx = Context { query, params: &self.params, route: &self.route };
        let mut rows = self.route.pace.stride;
        if self.route.streams {
            let copies = query.outputs.len().div_ceil(table.def().columns.len()) as u64;
            rows = rows.min(BYTES_PER_LOOK * table.rows() / (table.bytes() * copies).max(1)).max(1);
            if self.route.filter.is_empty() {
                rows = rows.min(self.window.left);
            }
        } else if self.route.first_row_decides {
            rows = rows.min(self.report.rows_read + 1);
        }
        let head = self.spans.head();
        self.spans.take(rows, &mut self.chunk);
        let (key, effort) = (&mut self.locator.key, &mut self.effort);
        let (read, is_full) = if self.route.streams {
            let mut emit = Emit::new(sink, &mut self.window);
            (scan(&cx, table, &self.chunk, key, effort, &mut emit)?, emit.is_full())
        } else {
            (scan(&cx, table, &self.chunk, key, effort, &mut self.gather)?, false)
        };
        if is_full || self.effort.is_spent() {
            self.spans.put_back(head, &self.chunk);
            self.spans.take(read, &mut self.chunk);
        }
        self.report.rows_read += read;
        self.budget = self.budget.saturating_sub(read);
        Ok(())
    }

    /// Gives back the buffers that a large statement grew, so that an idle connection stays small.
    pub fn shrink(&mut self) {
        let route = Route { working_memory: self.route.working_memory.take(), ..Route::default() };
        let Self { report, window, borrows, .. } = *self;
        *self = Self { route, report, window, borrows, ..Self::default() };
    }
}

/// The value of `LIMIT` or `OFFSET`. Drivers bind it as any numeric type, or as text.
fn row_count(slots: &Values, slot: usize) -> Result<u64> {
    let value = slots.get(slot);
    let count = integer(&value)
        .and_then(|count| count.try_into().ok())
        .or_else(|| value.to_string().parse().ok());
    count.ok_or_else(|| SqlError::general(1210, "Incorrect arguments to LIMIT"))
}
