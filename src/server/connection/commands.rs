//! The life of a logged-in connection: read a command, run it, send the reply.

use std::future::poll_fn;
use std::ops::Range;
use std::task::Poll;
use std::time::{Duration, Instant};

use arc_swap::Cache;

use super::caches::Caches;
use super::cursor::Cursor;
use super::login::{Grant, Visitor};
use super::sink::{FLUSH_AT, Sink};
use super::statements::Statements;
use super::wire::{self, Wire};
use crate::server::config::Limits;
use crate::server::mysql::columns;
use crate::server::mysql::command::Command;
use crate::server::mysql::frame::{Arrival, INITIAL_BUFFER, Inbox};
use crate::server::mysql::handshake::Credentials;
use crate::server::mysql::reply::{self, CursorState};
use crate::server::mysql::rows::Format;
use crate::server::settings::Settings;
use crate::server::stats::Started;
use crate::server::trim;
use crate::sql::{self, Report, Session, SqlError, StatementKind, Waiting};
use crate::time::timeout;

/// How many commands and reads a client that never waits may have before other tasks get a turn.
const TURN: u32 = 64;

pub(super) struct Connection<'a> {
    visitor: Visitor<'a>,
    wire: Wire,
    session: Session,
    grant: Grant,
    statements: Statements,
    caches: Caches,
    /// Whether a command may have added to the caches since they were counted.
    is_unsettled: bool,
    inbox_memory: Waiting,
    steps_since_wait: u32,
}

/// What follows a command.
enum Next<'p> {
    Command,
    Login(Credentials<'p>),
}

impl<'a> Connection<'a> {
    pub(super) fn new(visitor: Visitor<'a>, wire: Wire, session: Session, grant: Grant) -> Self {
        let (statements, caches, inbox_memory) = Default::default();
        Self {
            visitor,
            wire,
            session,
            grant,
            statements,
            caches,
            is_unsettled: false,
            inbox_memory,
            steps_since_wait: 0,
        }
    }

    pub(super) async fn run(mut self) {
        let mut inbox = Inbox::default();
        // The cache makes a look at the settings one read of a line that nobody writes.
        let mut settings = Cache::new(&self.visitor.shared.settings);
        let last_word = loop {
            let place = match self.receive(&mut inbox, &settings.load().limits).await {
                Ok(place) => place,
                Err(error) => break error,
            };
            crate::reset_run_time();
            let settings = settings.load();
            if let Err(error) = self.grant.check(settings) {
                break error;
            }
            let payload = inbox.payload(place);
            let next = if payload.len() > sql::LONG_INPUT {
                Box::pin(sql::off_worker(self.respond(payload, settings))).await
            } else {
                self.respond(payload, settings).await
            };
            match next {
                Ok(Next::Command) => {}
                Ok(Next::Login(credentials)) => {
                    self.statements.close_all();
                    self.caches = Caches::default();
                    // First, or it would take the new session off the process list with it.
                    drop(self.session);
                    let deadline = Instant::now() + settings.limits.handshake_time.0;
                    let login =
                        self.visitor.open_session(&mut self.wire, credentials, settings, deadline);
                    match Box::pin(login).await {
                        Ok(opened) => (self.session, self.grant) = opened,
                        Err(error) => return Box::pin(self.wire.close_with(&error)).await,
                    }
                }
                Err(error) if wire::is_untold(&error) => break error,
                Err(error) => {
                    self.session.clean_up();
                    self.wire.write_error(&error, self.session.status());
                    self.session.record_error(error);
                }
            }
            self.statements.release_memory();
        };
        // Rolls back and frees memory at once, without waiting for the client to read the error.
        drop((self.session, self.statements, self.caches, inbox, self.inbox_memory));
        Box::pin(self.wire.close_with(&last_word)).await;
    }

    /// Waits for a whole command. Replies go out first, unless another command is already here.
    async fn receive(
        &mut self,
        inbox: &mut Inbox,
        limits: &Limits,
    ) -> Result<Range<usize>, SqlError> {
        let limit = limits.packet_size.0 as usize;
        loop {
            self.take_step().await;
            let (sequence, command) = match inbox.next_command(limit, self.wire.checks_order()) {
                Arrival::Command(place, sequence) => (sequence, Ok(place)),
                Arrival::TooLarge(sequence) => (sequence, Err(wire::too_large(limit))),
                Arrival::OutOfOrder(sequence) => (sequence, Err(wire::out_of_order())),
                Arrival::Partial => {
                    self.wire.flush(limits.write_wait.0).await?;
                    if std::mem::take(&mut self.is_unsettled) {
                        self.caches.settle(&mut self.wire, &mut self.session, inbox);
                    }
                    if !inbox.is_empty() {
                        crate::yield_if_needed().await;
                    }
                    if self.session.holds_writer() {
                        self.read_as_writer(inbox, limits.idle_transaction.0).await?;
                    } else {
                        self.read(inbox, inbox.is_empty()).await?;
                    }
                    continue;
                }
            };
            self.flush_if_full(limits).await?;
            self.wire.reply_to(sequence);
            return command;
        }
    }

    /// Reads once for a session that holds the writer's lock. Once another waits for that, only
    /// changing a row starts the `limit` afresh, so that pings cannot keep the lock.
    async fn read_as_writer(&mut self, inbox: &mut Inbox, limit: Duration) -> Result<(), SqlError> {
        let left = limit.saturating_sub(self.session.time_wasted_for_writers());
        if !left.is_zero()
            && let Ok(read) = timeout(left, self.read(inbox, false)).await
        {
            return read;
        }
        tracing::warn!(
            connection = self.visitor.ticket.id,
            peer = %self.visitor.peer,
            "closing a connection that held the writer's lock idle for `idle_transaction`"
        );
        self.wire.speak_first();
        Err(idle(limit))
    }

    /// Reads once. An `idle` connection may be moved meanwhile, or closed by a server that stops.
    async fn read(&mut self, inbox: &mut Inbox, idle: bool) -> Result<(), SqlError> {
        let size = inbox.next_size();
        self.inbox_memory
            .grow_to(size, self.session.memory())
            .inspect_err(|_| self.wire.reply_to(inbox.sequence()))?;
        let (space, control) = (inbox.space(), &self.visitor.ticket.control);
        self.inbox_memory.shrink_to(size);
        let count = poll_fn(|cx| match self.wire.poll_read(cx, space) {
            Poll::Ready(read) => Poll::Ready(read),
            Poll::Pending if idle && control.is_draining() => {
                Poll::Ready(Err(SqlError::client_gone()))
            }
            Poll::Pending => {
                self.steps_since_wait = 0;
                if idle {
                    control.move_if_asked();
                }
                Poll::Pending
            }
        });
        let count = count.await;
        inbox.received(count.inspect_err(|_| self.wire.reply_to(inbox.sequence()))?);
        Ok(())
    }

    async fn take_step(&mut self) {
        self.steps_since_wait += 1;
        if self.steps_since_wait >= TURN {
            self.steps_since_wait = 0;
            crate::yield_now().await;
        }
    }

    async fn flush_if_full(&mut self, limits: &Limits) -> Result<(), SqlError> {
        if self.wire.out.pending().len() >= FLUSH_AT {
            self.wire.flush(limits.write_wait.0).await?;
        }
        Ok(())
    }

    /// Writes the reply to one command. An error is the reply, and the connection goes on.
    async fn respond<'p>(
        &mut self,
        payload: &'p [u8],
        settings: &Settings,
    ) -> Result<Next<'p>, SqlError> {
        let (agreed, limits) = (self.wire.agreed, &settings.limits);
        let was_unsettled = std::mem::replace(&mut self.is_unsettled, true);
        let command = Command::parse(payload, agreed)?;
        if !matches!(command, Command::Execute(..) | Command::Query(_)) {
            // Those two do this themselves, since they need the time.
            self.start();
        }
        match command {
            Command::Execute(id, body) => {
                self.execute(id, body, settings).await?;
                // The commonest command skips the count, when it cannot have grown a buffer by much.
                self.is_unsettled = was_unsettled
                    || self.session.report().kind != StatementKind::PointSelect
                    || payload.len().max(self.wire.out.pending().len()) > INITIAL_BUFFER;
            }
            Command::OpenCursor(id, body) => Box::pin(self.open_cursor(id, body, settings)).await?,
            Command::Fetch(id, count) => Box::pin(self.fetch(id, count, limits)).await?,
            Command::Query(text) => self.query(text, settings).await?,
            Command::Prepare(text) => {
                let prepared = self.session.prepare_in_task(text).await?;
                let id = self.statements.insert(prepared, limits, self.session.memory())?;
                let prepared = &self.statements.get(id)?.prepared;
                columns::prepared(&mut self.wire.out, id, prepared, agreed, self.session.status());
            }
            Command::LongData(id, index, bytes) => {
                let budget = self.session.memory();
                self.statements.append_long_data(id, index.into(), bytes, limits, budget);
            }
            Command::Close(id) => self.statements.close(id),
            Command::Reset(id) => self.statements.reset(id).map(|()| self.ok())?,
            Command::UseDatabase(name) => self.session.use_database(name).map(|()| self.ok())?,
            Command::FieldList(table) => {
                let fields = self.session.field_list(table)?;
                columns::field_list(&mut self.wire.out, &fields, agreed, self.session.status());
            }
            Command::Statistics => self.statistics(),
            Command::Kill(id) => {
                self.session.kill(id, false).map(|()| self.ok())?;
            }
            Command::Ping => self.ok(),
            Command::MultiStatements(allowed) => {
                self.session.set_multi_statements(allowed);
                reply::end_of_rows(&mut self.wire.out, agreed, self.session.status());
            }
            Command::ResetConnection => {
                self.statements.close_all();
                self.session.reset();
                self.ok();
            }
            Command::ChangeUser(credentials) => return Ok(Next::Login(credentials)),
            Command::Quit => {
                self.wire.flush(limits.write_wait.0).await?;
                return Err(SqlError::client_gone());
            }
            Command::Unknown(code) => {
                return Err(SqlError::new(1047, "08S01", format!("Unknown command {code:#04x}")));
            }
        }
        Ok(Next::Command)
    }

    async fn execute(&mut self, id: u32, body: &[u8], settings: &Settings) -> Result<(), SqlError> {
        let started = self.start();
        let statement = self.statements.bind(id, body, self.wire.agreed, self.session.params())?;
        let (wire, encoded, limits) =
            (&mut self.wire, &mut statement.encoded[..], &settings.limits);
        let mut sink = Sink { wire, format: Format::Binary, encoded, limits };
        let result = self.session.execute(&mut statement.prepared, &mut sink).await;
        record(&self.visitor, started, self.session.report(), statement.prepared.text(), settings);
        result
    }

    async fn open_cursor(
        &mut self,
        id: u32,
        body: &[u8],
        settings: &Settings,
    ) -> Result<(), SqlError> {
        let started = self.start();
        let statement = self.statements.bind(id, body, self.wire.agreed, self.session.params())?;
        let (wire, encoded, limits) =
            (&mut self.wire, &mut statement.encoded[..], &settings.limits);
        let mut sink = Sink { wire, format: Format::Binary, encoded, limits };
        let mut opened = Cursor::open(&mut self.session, &mut statement.prepared, &mut sink).await;
        let report = opened.iter_mut().flatten().find_map(|cursor| cursor.take_report());
        let report = report.unwrap_or_else(|| self.session.report());
        record(&self.visitor, started, report, statement.prepared.text(), settings);
        statement.cursor = opened?;
        Ok(())
    }

    /// A fetch that fails closes its cursor.
    async fn fetch(&mut self, id: u32, count: u32, limits: &Limits) -> Result<(), SqlError> {
        let statement = self.statements.get(id)?;
        let mut cursor = statement.cursor.take().ok_or_else(|| {
            SqlError::new(1421, "HY000", format!("The statement ({id}) has no open cursor."))
        })?;
        let mut sink =
            Sink { wire: &mut self.wire, format: Format::Binary, encoded: &mut [], limits };
        let state = cursor.fetch(count, &mut self.session, &statement.prepared, &mut sink).await?;
        if let Some(report) = cursor.take_report() {
            self.visitor.shared.stats.record_rows(report);
        }
        statement.cursor = (state == CursorState::Open).then_some(cursor);
        Ok(())
    }

    async fn query(&mut self, mut text: &[u8], settings: &Settings) -> Result<(), SqlError> {
        loop {
            let started = self.start();
            let (wire, encoded, limits) =
                (&mut self.wire, &mut self.caches.text_columns[..], &settings.limits);
            let mut sink = Sink { wire, format: Format::Text, encoded, limits };
            let rest = self.session.query(text, &mut sink).await;
            record(&self.visitor, started, self.session.report(), text, settings);
            text = rest?;
            if text.is_empty() {
                return Ok(());
            }
            self.flush_if_full(limits).await?;
            self.take_step().await;
            crate::yield_if_needed().await;
        }
    }

    /// Reads the clock at the start of a command, once for the statistics and the process list.
    #[inline]
    fn start(&self) -> Started {
        let started = self.visitor.shared.stats.start();
        self.session.note_activity(started.raw());
        started
    }

    fn ok(&mut self) {
        reply::ok(&mut self.wire.out, self.session.status());
    }

    fn statistics(&mut self) {
        let shared = self.visitor.shared;
        let (uptime, open) = (shared.started.elapsed().as_secs(), shared.registry.count());
        let line =
            format!("Uptime: {uptime}  Threads: {open}  Questions: {}", shared.stats.queries());
        reply::text(&mut self.wire.out, &line);
    }
}

/// Counts a statement, and logs it without its literal values if it was slow.
#[inline]
fn record(
    visitor: &Visitor<'_>,
    started: Started,
    report: Report,
    text: &[u8],
    settings: &Settings,
) {
    let took = visitor.shared.stats.record(started, report);
    if took >= trim::HEAVY {
        visitor.shared.trimmer.request();
    }
    if took >= settings.slow_query {
        tracing::warn!(
            target: "numapool::slow_query",
            seconds = took.as_secs_f64(),
            connection = visitor.ticket.id,
            peer = %visitor.peer,
            rows_read = report.rows_read,
            rows_sent = report.rows_sent,
            statement = sql::redact(text),
            "slow query"
        );
    }
}

fn idle(limit: Duration) -> SqlError {
    let message = format!("The writing transaction was idle for {limit:?}, and was rolled back");
    SqlError::new(4031, "HY000", message)
}
