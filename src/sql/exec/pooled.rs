//! The part of an execution that waits: for a slow client, or for the tasks of a large scan.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::emit::Emit;
use super::gather::Gather;
use super::ranges::Spans;
use super::run::{Execution, Step, table_of};
use super::scan::{Consumer, Context, Route, directed, scan};
use crate::sql::engine::{Engine, ScanCounts};
use crate::sql::error::{Result, SqlError};
use crate::sql::plan::query::Query;
use crate::sql::process::Watch;
use crate::sql::sink::RowSink;
use crate::sql::values::Params;
use crate::store::{Snapshot, Table};
use crate::{NodeId, Priority, current_node, spawn_blocking, yield_if_needed};

/// Neighbouring segments of one node share a task, while each worker still gets about this many.
const PIECES_PER_WORKER: u64 = 8;
const MAX_PIECE_STRIDES: u64 = 256;
/// A streamed result holds at most this many pieces, each of one segment.
const STREAM_LOOK_AHEAD: usize = 4;

/// Where a large execution runs, and what stops it.
pub struct Host<'a> {
    pub engine: &'a Engine,
    pub watch: Watch,
    pub max_queue_wait: Duration,
}

/// What the tasks of one execution share.
struct Shared {
    query: Arc<Query>,
    snapshot: Arc<Snapshot>,
    params: Params,
    route: Route,
    watch: Watch,
}

impl Shared {
    fn context(&self) -> Context<'_> {
        Context { query: &self.query, params: &self.params, route: &self.route }
    }

    fn table(&self) -> &Table {
        table_of(&self.query, &self.snapshot).expect("only a table has rows left to scan")
    }
}

struct Piece {
    node: NodeId,
    /// False for rows that every node has a copy of.
    placed: bool,
    spans: Vec<Range<u64>>,
    rows: u64,
}

impl Execution {
    /// Finishes what [`Execution::start`] left at `step`.
    pub async fn resume(
        &mut self,
        mut step: Step,
        query: &Arc<Query>,
        snapshot: Arc<Snapshot>,
        host: Host<'_>,
        sink: &mut impl RowSink,
    ) -> Result<()> {
        let shared = Arc::new(Shared {
            query: query.clone(),
            snapshot,
            params: self.params.clone(),
            route: self.route.clone(),
            watch: host.watch.clone(),
        });
        loop {
            match step {
                Step::Done => return Ok(()),
                Step::Flush => pause(&shared.watch, sink).await?,
                Step::Scan => self.scan_rest(&shared, &host, sink).await?,
                Step::Conclude => {
                    self.gather_off_pool(&shared, |gather, cx| gather.conclude(cx)).await?;
                    self.sending = Some(0);
                }
            }
            step = self.advance(query, table_of(query, &shared.snapshot), sink)?;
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
        pool.admit(home, Priority::Normal, host.max_queue_wait).map_err(|_| {
            SqlError::general(1637, "The server is busy: too many scans are waiting. Try again")
        })?;
        self.report.pooled = true;
        if shared.query.grouping.as_ref().is_some_and(|grouping| grouping.is_order_sensitive()) {
            while !self.is_scanned(&shared.query) {
                self.scan_stride(&shared.query, shared.table(), sink)?;
                pause(&shared.watch, sink).await?;
            }
            return Ok(());
        }

        let workers = pool.plan().workers();
        let pieces = self.pieces(shared, home, workers as u64);
        let for_tasks = shared.clone();
        let tasks =
            pieces.into_iter().map(move |piece| (piece.node, scan_piece(for_tasks.clone(), piece)));
        let is_bulk = self.route.streams && self.route.filter.is_empty();
        let mut results = pool.map_ordered(tasks).look_ahead(if is_bulk {
            STREAM_LOOK_AHEAD
        } else {
            2 * workers.max(2)
        });
        while let Some(result) = results.next().await {
            let (gathered, counts) = result??;
            host.engine.count_scan(counts);
            self.report.rows_read += counts.local_rows + counts.remote_rows;
            self.absorb(shared, gathered, sink).await?;
            if self.is_scanned(&shared.query) {
                break;
            }
            pause(&shared.watch, sink).await?;
        }
        self.spans.clear();
        Ok(())
    }

    /// Cuts the rows left at the edges of segments.
    fn pieces(&self, shared: &Shared, home: NodeId, workers: u64) -> Vec<Piece> {
        let access = shared.context().access();
        let index = &shared.table().indexes()[access.index];
        let stride = self.route.stride;
        let share = (self.spans.rows / (workers * PIECES_PER_WORKER))
            .clamp(stride, MAX_PIECE_STRIDES * stride);
        let share = if self.route.streams { stride } else { share };
        // An entry of a secondary index is small, but it stands for a whole row.
        let most = if access.covering { u64::MAX } else { share.max(4 * stride) };
        let mut pieces: Vec<Piece> = Vec::new();
        let mut part = Vec::new();
        for segment in self
            .spans
            .left()
            .iter()
            .flat_map(|span| directed(index.segments(span.clone()), access.reverse))
        {
            let node = segment.node.unwrap_or(home);
            let mut rest = Spans::new(vec![segment.span], access.reverse);
            while rest.rows > 0 {
                let rows = rest.rows.min(most);
                rest.take(rows, &mut part);
                match pieces.last_mut() {
                    Some(last) if last.node == node && last.rows + rows <= share => {
                        last.spans.append(&mut part);
                        last.rows += rows;
                    }
                    _ => pieces.push(Piece {
                        node,
                        placed: segment.node.is_some(),
                        spans: std::mem::take(&mut part),
                        rows,
                    }),
                }
            }
        }
        pieces
    }

    async fn absorb(
        &mut self,
        shared: &Arc<Shared>,
        gathered: Gather,
        sink: &mut impl RowSink,
    ) -> Result<()> {
        if self.route.streams {
            for position in 0..gathered.sorter.len() {
                if self.window.left == 0 {
                    break;
                } else if sink.is_full() {
                    pause(&shared.watch, sink).await?;
                }
                Emit::new(sink, &mut self.window)
                    .buffered(&shared.context(), gathered.sorter.row(position))?;
            }
            Ok(())
        } else if self.gather.is_large() || gathered.is_large() {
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

/// Lets the client catch up and shorter work go first, and fails if the statement is to stop.
async fn pause(watch: &Watch, sink: &mut impl RowSink) -> Result<()> {
    if sink.is_full() {
        sink.flush().await?;
    }
    yield_if_needed().await;
    if sink.is_gone() { Err(SqlError::client_gone()) } else { watch.check() }
}

async fn scan_piece(shared: Arc<Shared>, piece: Piece) -> Result<(Gather, ScanCounts)> {
    let cx = shared.context();
    let mut spans = Spans::new(piece.spans, cx.access().reverse);
    let (mut gather, mut counts) = (Gather::default(), ScanCounts::default());
    let (mut chunk, mut key) = (Vec::new(), Vec::new());
    while spans.rows > 0 && !gather.is_done(&cx) {
        shared.watch.check()?;
        spans.take(cx.route.stride, &mut chunk);
        let read = scan(&cx, shared.table(), &chunk, &mut key, &mut gather)?;
        let is_remote = piece.placed && current_node() != Some(piece.node);
        *(if is_remote { &mut counts.remote_rows } else { &mut counts.local_rows }) += read;
        yield_if_needed().await;
    }
    Ok((gather, counts))
}
