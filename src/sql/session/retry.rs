//! The ways in for statements. One that is too heavy for a worker, or whose table is locked, finds that
//! out before it has had any effect, and is started again elsewhere or later.

use std::time::Duration;

use super::detached::DetachedRead;
use super::prepared::Prepared;
use super::state::Session;
use crate::sql::error::{Result, SqlError};
use crate::sql::offload::{Heavy, watched};
use crate::sql::sink::{Collected, RowSink};
use crate::sql::text::cursor::Cursor;
use crate::sql::text::latin1;

/// The statements that change no table, and so are under `max_execution_time` when they are heavy.
const TIMED: &[&str] = &["SELECT", "SHOW", "DESCRIBE", "DESC", "EXPLAIN", "SET", "KILL"];

/// One of the ways to run a statement.
trait Attempt: Send {
    type Output;

    fn text(&self) -> &[u8];

    fn run(
        &mut self,
        session: &mut Session,
        sink: &mut impl RowSink,
    ) -> impl Future<Output = Result<Self::Output>> + Send;
}

struct Text<'q>(&'q [u8]);

impl<'q> Attempt for Text<'q> {
    type Output = &'q [u8];

    fn text(&self) -> &[u8] {
        self.0
    }

    async fn run(&mut self, session: &mut Session, sink: &mut impl RowSink) -> Result<&'q [u8]> {
        session.try_query(self.0, sink).await
    }
}

struct Execute<'p>(&'p mut Prepared);

impl Attempt for Execute<'_> {
    type Output = ();

    fn text(&self) -> &[u8] {
        self.0.text()
    }

    async fn run(&mut self, session: &mut Session, sink: &mut impl RowSink) -> Result<()> {
        session.try_execute(self.0, sink).await
    }
}

struct Detach<'p>(&'p mut Prepared);

impl Attempt for Detach<'_> {
    type Output = Option<DetachedRead>;

    fn text(&self) -> &[u8] {
        self.0.text()
    }

    async fn run(
        &mut self,
        session: &mut Session,
        sink: &mut impl RowSink,
    ) -> Result<Self::Output> {
        session.try_execute_detached(self.0, sink).await
    }
}

struct Prepare<'q>(&'q [u8]);

impl Attempt for Prepare<'_> {
    type Output = Prepared;

    fn text(&self) -> &[u8] {
        self.0
    }

    async fn run(&mut self, session: &mut Session, _: &mut impl RowSink) -> Result<Prepared> {
        session.prepare(self.0)
    }
}

impl Session {
    /// Runs the first statement of `sql`, and returns those that follow it. They are to be run
    /// next. After an error, call [`Session::clean_up`].
    pub async fn query<'q>(&mut self, sql: &'q [u8], sink: &mut impl RowSink) -> Result<&'q [u8]> {
        match self.try_query(sql, sink).await {
            Err(error) if error.is_deferred() => Box::pin(self.retry(error, Text(sql), sink)).await,
            result => result,
        }
    }

    /// Runs a prepared statement with the values given to [`Session::params`].
    pub async fn execute(
        &mut self,
        prepared: &mut Prepared,
        sink: &mut impl RowSink,
    ) -> Result<()> {
        self.decode_parameters();
        match self.try_execute(prepared, sink).await {
            Err(error) if error.is_deferred() => {
                Box::pin(self.retry(error, Execute(prepared), sink)).await
            }
            result => result,
        }
    }

    /// As [`Session::execute`], but a read that does not finish inline is returned, to be finished
    /// apart from the session. Its result has been begun in `sink`.
    pub async fn execute_detached(
        &mut self,
        prepared: &mut Prepared,
        sink: &mut impl RowSink,
    ) -> Result<Option<DetachedRead>> {
        self.decode_parameters();
        match self.try_execute_detached(prepared, sink).await {
            Err(error) if error.is_deferred() => {
                Box::pin(self.retry(error, Detach(prepared), sink)).await
            }
            result => result,
        }
    }

    /// [`Session::prepare`] for a task under [`host`](crate::sql::host), where that refuses a heavy statement.
    pub async fn prepare_in_task(&mut self, sql: &[u8]) -> Result<Prepared> {
        match self.prepare(sql) {
            Err(error) if error.is_deferred() => {
                Box::pin(async { self.retry(error, Prepare(sql), &mut Collected::default()).await })
                    .await
            }
            result => result,
        }
    }

    #[inline]
    fn decode_parameters(&mut self) {
        if self.variables.scope.dialect.latin1 {
            latin1::decode(&mut self.execution.params.slots);
        }
    }

    fn time_limit(&self, sql: &[u8]) -> Option<Duration> {
        let cursor = Cursor::new(sql, self.variables.scope.dialect).ok()?;
        self.read_time_limit().filter(|_| cursor.token.is_any(TIMED))
    }

    /// Finishes a statement whose first attempt was deferred with `error`.
    async fn retry<A: Attempt>(
        &mut self,
        mut error: SqlError,
        mut attempt: A,
        sink: &mut impl RowSink,
    ) -> Result<A::Output> {
        let heavy = Heavy::new(error.is_heavy());
        let attempts = async {
            self.refresh_limits();
            let running = self.process.run(attempt.text(), self.time_limit(attempt.text()));
            loop {
                if error.is_heavy() {
                    heavy.begin().await;
                } else {
                    self.wait_for_table(&running.watch).await?;
                }
                let run = attempt.run(self, sink);
                let result =
                    if heavy.has_begun() { watched(&running.watch, run).await } else { run.await };
                match result {
                    Err(next) if next.is_deferred() => error = next,
                    result => return result,
                }
            }
        };
        heavy.run(attempts).await
    }
}
