//! The part of an execution that waits: for a slow client, or for the tasks of a large scan.
//!
//! It holds its snapshot as a lease and takes it afresh for each stride, so a writer that needs the
//! memory never has to wait for a client or a queue.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::eval::Row;
use super::filter::Filter;
use super::gather::Gather;
use super::pieces::{Piece, Pieces};
use super::ranges::Spans;
use super::run::{Execution, Step, table_of};
use super::scan::{Consumer, Context, Route, scan};
use super::weight::Effort;
use crate::sql::backlog::Backlog;
use crate::sql::engine::{Engine, ScanCounts};
use crate::sql::error::{Result, SqlError};
use crate::sql::memory::{Waiting, WorkingMemory};
use crate::sql::offload::{self, Heavy, watching};
use crate::sql::plan::query::{Grouping, Query};
use crate::sql::process::Watch;
use crate::sql::sink::RowSink;
use crate::sql::values::Params;
use crate::store::{Pinned, Table};
use crate::{NodeId, Priority, current_node, spawn_blocking, yield_if_needed};

/// Where a large execution runs, and what stops it.
pub struct Host<'a> {
    pub engine: &'a Engine,
    pub watch: Watch,
    pub max_queue_wait: Duration,
}

/// What the tasks of one execution share.
struct Shared {
    query: Arc<Query>,
    snapshot: Pinned,
    params: Params,
    route: Route,
    watch: Watch,
    backlog: Arc<Backlog>,
    /// Begun once a row has proved too heavy for a worker, since it may be in the result too.
    heavy: Heavy,
}

impl Shared {
    fn context(&self) -> Context<'_> {
        Context { query: &self.query, params: &self.params, route: &self.route }
    }

    /// Lends the table to one stride of `work`, unless the snapshot has expired.
    fn with_table<T>(&self, work: impl FnOnce(&Table) -> Result<T>) -> Result<T> {
        let snapshot = self.snapshot.read()?;
        let table = table_of(&self.query, &snapshot).expect("only a table has rows left to scan");
        if self.heavy.has_begun() {
            watching(self.watch.with_lease(&self.snapshot), || work(table))
        } else {
            work(table)
        }
    }
}

/// Where the rows that pass the filter are. They stay in their leaves until the client is ready for them.
#[derive(Default)]
struct Matches {
    spans: Vec<Range<u64>>,
    count: u64,
    position: u64,
}

impl Consumer for Matches {
    fn at(&mut self, position: u64) {
        self.position = position;
    }

    fn row(&mut self, _: &Context<'_>, _: Row<'_>) -> Result<()> {
        match self.spans.last_mut() {
            Some(last) if last.end == self.position => last.end += 1,
            Some(last) if last.start == self.position + 1 => last.start -= 1,
            _ => self.spans.push(self.position..self.position + 1),
        }
        self.count += 1;
        Ok(())
    }

    fn is_done(&self, cx: &Context<'_>) -> bool {
        self.count >= cx.route.wanted
    }
}

/// What one task makes of its piece.
trait Partial: Consumer + Default + Send {
    /// The bytes that it holds and has not reserved.
    fn unreserved(&self) -> usize;
}

impl Partial for Matches {
    fn unreserved(&self) -> usize {
        self.spans.capacity() * size_of::<Range<u64>>()
    }
}

impl Partial for Gather {
    fn unreserved(&self) -> usize {
        self.memory().min(WorkingMemory::UNCOUNTED)
    }
}

/// A piece that has been read. Many may wait for one connection, so even a small one is counted.
struct Scanned<C> {
    result: C,
    counts: ScanCounts,
    _memory: Waiting,
}

impl Execution {
    /// Finishes what [`Execution::start`] left at `step`.
    pub async fn resume(
        &mut self,
        step: Step,
        query: &Arc<Query>,
        snapshot: impl Into<Pinned>,
        host: Host<'_>,
        sink: &mut impl RowSink,
    ) -> Result<()> {
        let shared = Arc::new(Shared {
            query: query.clone(),
            snapshot: snapshot.into(),
            params: self.params.clone(),
            route: self.route.clone(),
            watch: host.watch.clone(),
            backlog: host.engine.backlog().clone(),
            heavy: Heavy::default(),
        });
        let result = shared.heavy.run(self.finish(step, shared.clone(), host, sink)).await;
        self.release();
        result
    }

    async fn finish(
        &mut self,
        mut step: Step,
        shared: Arc<Shared>,
        host: Host<'_>,
        sink: &mut impl RowSink,
    ) -> Result<()> {
        let query = &shared.query;
        loop {
            match step {
                Step::Done => return Ok(()),
                Step::Flush => self.pause(&shared, sink).await?,
                Step::Scan => self.scan_rest(&shared, &host, sink).await?,
                Step::Conclude => {
                    let watch = shared.watch.clone();
                    self.gather_off_pool(&shared, move |gather, cx| {
                        watching(watch, || gather.conclude(cx))
                    })
                    .await?;
                    self.sending = Some(0);
                }
            }
            // Rows that have been gathered are copies, and can be sent after the snapshot has expired.
            step = if self.is_scanned(query) {
                self.advance(query, None, sink)?
            } else {
                shared.with_table(|table| self.advance(query, Some(table), sink))?
            };
        }
    }

    async fn scan_rest(
        &mut self,
        shared: &Arc<Shared>,
        host: &Host<'_>,
        sink: &mut impl RowSink,
    ) -> Result<()> {
        let pool = host.engine.pool();
        let home = current_node().unwrap_or_else(|| pool.plan().nodes[0].id);
        let workers = pool.plan().workers();
        // A plain stream goes at its client's pace, and is little work for the pool.
        let is_plain_stream = self.route.streams && self.route.filter.is_empty();
        let strides = self.spans.rows / self.route.pace.stride;
        let entry = (!is_plain_stream).then(|| shared.backlog.enter(strides, workers));
        let delay = entry.as_ref().map_or(Duration::ZERO, |entry| entry.delay);
        // Scans queue at the lower levels. A pool with no queue there admits this one all the same.
        pool.admit(home, Priority::Low, host.max_queue_wait.saturating_sub(delay)).map_err(
            |_| {
                SqlError::general(1637, "The server is busy: too many scans are waiting. Try again")
            },
        )?;
        self.report.pooled = true;
        let is_order_sensitive =
            shared.query.grouping.as_ref().is_some_and(Grouping::is_order_sensitive);
        if is_order_sensitive || is_plain_stream {
            return self.scan_here(shared, sink).await;
        }
        let pieces = Pieces::new(self.spans.clone(), &self.route, home, workers);
        if self.route.streams {
            let mut results = pool.map_ordered(tasks::<Matches>(shared.clone(), pieces, home));
            self.route.filter = Filter::default();
            drop(entry);
            while self.window.left > 0 {
                // It delays others only while it waits for its tasks, not while it waits for its client.
                let entry = shared.backlog.enter(strides, workers);
                let Some(result) = results.next().await else { break };
                drop(entry);
                let matches = self.account(host, result??);
                let rows_read = self.report.rows_read;
                self.spans = Spans::new(matches.spans, shared.context().access().reverse);
                let skipped = self.window.skip.min(self.spans.rows);
                self.spans.take(skipped, &mut self.chunk);
                self.window.skip -= skipped;
                self.scan_here(shared, sink).await?;
                self.report.rows_read = rows_read;
                self.pause(shared, sink).await?;
            }
        } else {
            let mut results = pool.map_ordered(tasks::<Gather>(shared.clone(), pieces, home));
            while !self.is_scanned(&shared.query)
                && let Some(result) = results.next().await
            {
                let gathered = self.account(host, result??);
                self.merge(shared, gathered).await?;
                self.pause(shared, sink).await?;
            }
        }
        self.spans.clear();
        Ok(())
    }

    /// Reads the rows left on the connection's own task, a stride at a time.
    async fn scan_here(&mut self, shared: &Shared, sink: &mut impl RowSink) -> Result<()> {
        while !self.is_scanned(&shared.query) {
            shared.with_table(|table| self.scan_stride(&shared.query, table, sink))?;
            self.pause(shared, sink).await?;
        }
        Ok(())
    }

    /// Lets the client catch up and shorter work go first, and fails if the statement is to stop.
    async fn pause(&mut self, shared: &Shared, sink: &mut impl RowSink) -> Result<()> {
        if sink.is_full() {
            sink.flush().await?;
        }
        yield_if_needed().await;
        self.effort.renew(&shared.heavy).await;
        if sink.is_gone() { Err(SqlError::client_gone()) } else { shared.watch.check() }
    }

    fn account<T>(&mut self, host: &Host<'_>, scanned: Scanned<T>) -> T {
        let Scanned { result, counts, .. } = scanned;
        host.engine.count_scan(counts);
        self.report.rows_read += counts.local_rows + counts.remote_rows;
        result
    }

    async fn merge(&mut self, shared: &Arc<Shared>, gathered: Gather) -> Result<()> {
        if self.gather.is_large() || gathered.is_large() {
            self.gather_off_pool(shared, |gather, cx| gather.merge(cx, gathered)).await
        } else {
            self.gather.merge(&shared.context(), gathered)
        }
    }

    /// Does long `work` on the gathered rows on a thread that is not a worker.
    async fn gather_off_pool(
        &mut self,
        shared: &Arc<Shared>,
        work: impl FnOnce(&mut Gather, &Context<'_>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (mut gather, shared) = (std::mem::take(&mut self.gather), shared.clone());
        self.gather =
            spawn_blocking(move || work(&mut gather, &shared.context()).map(|()| gather)).await??;
        Ok(())
    }
}

fn tasks<C: Partial + 'static>(
    shared: Arc<Shared>,
    mut pieces: Pieces,
    home: NodeId,
) -> impl Iterator<Item = (NodeId, impl Future<Output = Result<Scanned<C>>> + Send)> + Send {
    std::iter::from_fn(move || {
        if pieces.is_empty() {
            return None;
        }
        let access = shared.context().access();
        let piece = shared.with_table(|table| Ok(pieces.next(table, access))).transpose()?;
        // A piece that could not be cut still gets a task, which gives its error in its turn.
        let (node, shared) = (piece.as_ref().map_or(home, |piece| piece.node), shared.clone());
        let work = async move { shared.heavy.run(scan_piece(&shared, piece?)).await };
        Some((node, async { offload::host(Box::pin(work)).await? }))
    })
}

async fn scan_piece<C: Partial>(shared: &Shared, piece: Piece) -> Result<Scanned<C>> {
    let cx = shared.context();
    let mut spans = Spans::new(piece.spans, cx.access().reverse);
    let (mut consumer, mut counts) = (C::default(), ScanCounts::default());
    let (mut chunk, mut key, mut effort) = (Vec::new(), Vec::new(), Effort::default());
    let mut memory = Waiting::default();
    while spans.rows > 0 && !consumer.is_done(&cx) {
        shared.watch.check()?;
        let head = spans.head();
        spans.take(cx.route.pace.stride, &mut chunk);
        let began = (counts == ScanCounts::default()).then(Instant::now);
        let read = shared
            .with_table(|table| scan(&cx, table, &chunk, &mut key, &mut effort, &mut consumer))?;
        if effort.is_spent() {
            spans.put_back(head, &chunk);
            spans.take(read, &mut chunk);
        }
        began.inspect(|began| shared.backlog.sample(began.elapsed()));
        let is_remote = piece.placed && current_node() != Some(piece.node);
        *(if is_remote { &mut counts.remote_rows } else { &mut counts.local_rows }) += read;
        if let Some(account) = &cx.route.working_memory {
            memory.grow_to(Waiting::FREE + consumer.unreserved(), account)?;
        }
        yield_if_needed().await;
        effort.renew(&shared.heavy).await;
    }
    Ok(Scanned { result: consumer, counts, _memory: memory })
}
