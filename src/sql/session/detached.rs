//! A read that goes on apart from its session, which runs other statements meanwhile. A server
//! builds its cursors on this.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::state::Session;
use crate::sql::engine::Engine;
use crate::sql::error::{Result, SqlError};
use crate::sql::exec::pooled::Host;
use crate::sql::exec::run::{Execution, Step};
use crate::sql::memory::Holding;
use crate::sql::plan::query::Query;
use crate::sql::process::Watch;
use crate::sql::report::Report;
use crate::sql::sink::RowSink;
use crate::store::Pinned;
use crate::time::timeout;

/// About what the future and the tasks' shared state of a read take.
const STATE_BYTES: usize = 8 << 10;

/// The rest of a read, with a lease on its snapshot. Later statements do not change its rows.
pub struct DetachedRead {
    execution: Execution,
    step: Step,
    query: Arc<Query>,
    snapshot: Pinned,
    engine: Arc<Engine>,
    watch: Watch,
    max_queue_wait: Duration,
    _memory: Holding,
}

/// What is left of a detached read's `max_execution_time`. It runs only while the read does.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeLeft(Option<Duration>);

impl DetachedRead {
    /// Takes over the execution that `session` has started.
    pub(super) fn new(
        session: &mut Session,
        step: Step,
        query: Arc<Query>,
        snapshot: Pinned,
    ) -> Result<Self> {
        let bytes = STATE_BYTES + query.memory + session.execution.memory_while_waiting();
        let _memory = Holding::exactly(bytes, session.memory())?;
        let fresh = Execution::new(session.memory());
        let execution = std::mem::replace(&mut session.execution, fresh);
        session.execution.report.kind = execution.report.kind;
        Ok(Self {
            execution,
            step,
            query,
            snapshot,
            engine: session.engine.clone(),
            watch: session.process.run(b"", None).watch.clone(),
            max_queue_wait: session.limits.max_queue_wait,
            _memory,
        })
    }

    /// Gives the rest of the rows to `sink`, whose `flush` sets the pace. The future is to be
    /// polled within [`Session::attend`], and may be left alone for as long as the client likes.
    pub async fn finish(mut self, sink: &mut impl RowSink) -> Result<Report> {
        let host =
            Host { engine: &self.engine, watch: self.watch, max_queue_wait: self.max_queue_wait };
        self.execution.resume(self.step, &self.query, self.snapshot, host, sink).await?;
        Ok(Report { rows_sent: self.execution.rows_sent(), ..self.execution.report })
    }
}

impl Session {
    /// The time that a read which starts now may take.
    pub fn time_for_read(&self) -> TimeLeft {
        TimeLeft(self.read_time_limit())
    }

    /// Awaits a `part` of the detached read of `sql` as if it were a statement: it is listed as
    /// running, and `KILL QUERY` or the end of `time_left` stops it.
    pub async fn attend<T>(
        &mut self,
        sql: &[u8],
        time_left: &mut TimeLeft,
        part: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let (_running, began) = (self.process.run(sql, None), Instant::now());
        let result = match time_left.0 {
            None => part.await,
            Some(Duration::ZERO) => Err(SqlError::out_of_time()),
            Some(left) => {
                timeout(left, part).await.unwrap_or_else(|_| Err(SqlError::out_of_time()))
            }
        };
        time_left.0 = time_left.0.map(|left| left.saturating_sub(began.elapsed()));
        result.map_err(|error| self.transaction.fail(error))
    }
}
