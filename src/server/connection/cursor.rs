//! Server-side cursors: results that a client fetches a few rows at a time.
//!
//! A cursor is an ordinary read whose sink makes it wait after each batch of rows. Its future is
//! kept with the statement and polled only when a fetch needs another batch, so an open cursor
//! holds one batch, however long its result is.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;

use super::sink::{FLUSH_AT, Sink};
use crate::server::mysql::columns;
use crate::server::mysql::frame::{self, Outbox};
use crate::server::mysql::reply::{self, CursorState};
use crate::server::mysql::rows::{self, Format};
use crate::sql::{
    Holding, Outcome, Prepared, Report, ResultColumn, RowSink, Session, SqlError, Status, TimeLeft,
    WorkingMemory,
};
use crate::store::Value;

type Rest = Pin<Box<dyn Future<Output = Result<Report, SqlError>> + Send>>;

/// An open cursor.
pub(super) struct Cursor {
    batches: Batches,
    /// The batch that fetches take their rows from, and how many of its bytes they have taken.
    current: Option<(Batch, usize)>,
    /// The read, until it has made its last batch.
    rest: Option<Rest>,
    time_left: TimeLeft,
    /// What the read did, from when it ends until that is added to the statistics.
    report: Option<Report>,
}

/// Whole rows, as packets that are yet to be numbered.
struct Batch {
    packets: Vec<u8>,
    _memory: Holding,
}

/// The batches that a read has made and no fetch has begun.
type Batches = Arc<Mutex<VecDeque<Batch>>>;

impl Cursor {
    /// Runs `prepared` and replies through `reply`. Returns a cursor if the statement has rows.
    ///
    /// It waits for the first batch, so a read that fails in its sort fails here, as in MySQL.
    pub(super) async fn open(
        session: &mut Session,
        prepared: &mut Prepared,
        reply: &mut Sink<'_>,
    ) -> Result<Option<Box<Self>>, SqlError> {
        let mut sink = BatchSink::new(session.memory());
        let read = session.execute_detached(prepared, &mut sink).await?;
        let Some(columns) = sink.columns.take() else {
            reply.done(sink.outcome, session.status());
            return Ok(None);
        };
        let mut cursor = Box::new(Self {
            batches: Arc::clone(&sink.batches),
            current: None,
            rest: None,
            time_left: session.time_for_read(),
            report: None,
        });
        match read {
            None => sink.end_batch()?,
            Some(read) => {
                sink.waits = true;
                cursor.rest = Some(Box::pin(async move {
                    let report = read.finish(&mut sink).await?;
                    sink.end_batch().map(|()| report)
                }));
            }
        }
        cursor.current = cursor.next_batch(session, prepared).await?.map(|batch| (batch, 0));
        let (wire, status) = (&mut *reply.wire, session.status());
        columns::describe_result(&mut wire.out, &columns, reply.encoded, status);
        reply::end_of_fetch(&mut wire.out, wire.agreed, status, CursorState::Open);
        Ok(Some(cursor))
    }

    /// Replies with up to `count` rows. As in MySQL, only a fetch that gets fewer ends the cursor.
    pub(super) async fn fetch(
        &mut self,
        count: u32,
        session: &mut Session,
        prepared: &Prepared,
        reply: &mut Sink<'_>,
    ) -> Result<CursorState, SqlError> {
        let (mut left, mut state) = (count, CursorState::Open);
        while left > 0 {
            let Some((batch, taken)) = &mut self.current else {
                state = CursorState::Ended;
                break;
            };
            if *taken == batch.packets.len() {
                self.current = None;
                self.current = self.next_batch(session, prepared).await?.map(|batch| (batch, 0));
                continue;
            }
            let row = frame::first_packet(&batch.packets[*taken..]);
            if row.len() > FLUSH_AT {
                reply.reserve(row.len(), session.memory())?;
            }
            reply.wire.out.copy_packet(row);
            (*taken, left) = (*taken + row.len(), left - 1);
            if reply.is_full() {
                reply.flush().await?;
                crate::yield_if_needed().await;
            }
        }
        reply::end_of_fetch(&mut reply.wire.out, reply.wire.agreed, session.status(), state);
        Ok(state)
    }

    /// The work that the read has done apart from its session, once it has ended.
    pub(super) fn take_report(&mut self) -> Option<Report> {
        self.report.take()
    }

    async fn next_batch(
        &mut self,
        session: &mut Session,
        prepared: &Prepared,
    ) -> Result<Option<Batch>, SqlError> {
        if let Some(rest) = &mut self.rest
            && self.batches.lock().is_empty()
        {
            let part = poll_fn(|cx| match rest.as_mut().poll(cx) {
                Poll::Pending if !self.batches.lock().is_empty() => Poll::Ready(Ok(None)),
                poll => poll.map_ok(Some),
            });
            if let Some(report) = session.attend(prepared.text(), &mut self.time_left, part).await?
            {
                (self.rest, self.report) = (None, Some(report));
            }
        }
        Ok(self.batches.lock().pop_front())
    }
}

/// Encodes a statement's rows into batches.
struct BatchSink {
    columns: Option<Arc<[ResultColumn]>>,
    outcome: Outcome,
    rows: Outbox,
    batches: Batches,
    /// Whether the read waits after each batch. One that holds the writer's lock cannot, so all of
    /// its batches are made at once.
    waits: bool,
    memory: Arc<WorkingMemory>,
}

impl BatchSink {
    fn new(memory: &Arc<WorkingMemory>) -> Self {
        let (columns, outcome, rows, batches) = Default::default();
        Self { columns, outcome, rows, batches, waits: false, memory: Arc::clone(memory) }
    }

    fn end_batch(&mut self) -> Result<(), SqlError> {
        let mut packets = mem::take(&mut self.rows).into_packets();
        if !packets.is_empty() {
            packets.shrink_to_fit();
            let _memory = Holding::exactly(packets.len(), &self.memory)?;
            self.batches.lock().push_back(Batch { packets, _memory });
        }
        Ok(())
    }
}

impl RowSink for BatchSink {
    fn begin_rows(&mut self, columns: &Arc<[ResultColumn]>, _: Status) {
        self.columns = Some(Arc::clone(columns));
    }

    fn begin_row(&mut self, columns: usize) {
        Format::Binary.begin_row(&mut self.rows, columns);
    }

    fn value(&mut self, index: usize, column: &ResultColumn, value: Value<'_>) {
        Format::Binary.value(&mut self.rows, index, &column.ty, value);
    }

    fn end_row(&mut self) {
        rows::end_row(&mut self.rows);
    }

    fn cancel_row(&mut self) {
        rows::cancel_row(&mut self.rows);
    }

    fn end_rows(&mut self, _: Status) {}

    fn done(&mut self, outcome: Outcome, _: Status) {
        self.outcome = outcome;
    }

    fn is_full(&self) -> bool {
        self.rows.pending().len() >= FLUSH_AT
    }

    fn reserve(&mut self, bytes: usize, budget: &Arc<WorkingMemory>) -> Result<(), SqlError> {
        self.rows.reserve(bytes, budget)
    }

    async fn flush(&mut self) -> Result<(), SqlError> {
        self.end_batch()?;
        // This needs no waker: the cursor polls the read again when it has taken the batch.
        let is_taken = || !self.waits || self.batches.lock().is_empty();
        poll_fn(|_| if is_taken() { Poll::Ready(Ok(())) } else { Poll::Pending }).await
    }
}
