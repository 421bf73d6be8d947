//! Carries one statement's result to the client, and a client's file to the statement.

use std::sync::Arc;
use std::time::Duration;

use super::stream::gone;
use super::wire::Wire;
use crate::server::config::Limits;
use crate::server::mysql::capability::Capabilities;
use crate::server::mysql::columns::{self, Encoded};
use crate::server::mysql::frame::FULL_FRAGMENT;
use crate::server::mysql::reply;
use crate::server::mysql::rows::{self, Format};
use crate::sql::{Outcome, ResultColumn, RowSink, SqlError, Status, WorkingMemory};
use crate::store::Value;
use crate::time::timeout;

/// Once this much waits to be sent, it is sent before more is made.
pub(super) const FLUSH_AT: usize = 64 << 10;

pub(super) struct Sink<'a> {
    pub(super) wire: &'a mut Wire,
    pub(super) format: Format,
    pub(super) encoded: &'a mut [Encoded],
    pub(super) limits: &'a Limits,
}

impl RowSink for Sink<'_> {
    #[inline]
    fn begin_rows(&mut self, columns: &Arc<[ResultColumn]>, status: Status) {
        columns::begin_result(&mut self.wire.out, columns, self.encoded, self.wire.agreed, status);
    }

    #[inline]
    fn begin_row(&mut self, columns: usize) {
        self.format.begin_row(&mut self.wire.out, columns);
    }

    #[inline(always)]
    fn value(&mut self, index: usize, column: &ResultColumn, value: Value<'_>) {
        self.format.value(&mut self.wire.out, index, &column.ty, value);
    }

    #[inline]
    fn end_row(&mut self) {
        rows::end_row(&mut self.wire.out);
    }

    fn cancel_row(&mut self) {
        rows::cancel_row(&mut self.wire.out);
    }

    #[inline]
    fn end_rows(&mut self, status: Status) {
        reply::end_of_rows(&mut self.wire.out, self.wire.agreed, status);
    }

    fn done(&mut self, outcome: Outcome, status: Status) {
        reply::outcome(&mut self.wire.out, &outcome, status);
    }

    #[inline]
    fn expect_rows(&mut self) {
        self.wire.out.borrow_buffer();
    }

    #[inline]
    fn is_full(&self) -> bool {
        let pending = self.wire.out.pending().len();
        // Only a write shows whether a client that has stopped sending still listens.
        pending >= FLUSH_AT || (self.wire.stream.has_stopped_sending() && pending > 0)
    }

    fn reserve(&mut self, bytes: usize, budget: &Arc<WorkingMemory>) -> Result<(), SqlError> {
        self.wire.out.reserve(bytes, budget)
    }

    async fn flush(&mut self) -> Result<(), SqlError> {
        // The statement can still fail with a reply here, which it cannot once a write has blocked.
        self.wire.reserve_unsent()?;
        self.wire.out.expect_more();
        self.wire.flush(self.limits.write_wait.0).await
    }

    fn is_gone(&self) -> bool {
        self.wire.stream.is_reset()
    }

    async fn request_file(&mut self, name: &[u8]) -> Result<(), SqlError> {
        if !self.wire.agreed.has(Capabilities::LOCAL_FILES) {
            let message =
                "Loading local data is disabled in the client; enable its local-infile option";
            return Err(SqlError::new(3948, "42000", message));
        }
        reply::request_file(&mut self.wire.out, name);
        self.wire.flush(self.limits.write_wait.0).await
    }

    /// The statement holds the writer's lock meanwhile, so a silent client counts as an idle
    /// transaction. A failure leaves the stream in the middle of a file, and so ends the connection.
    async fn read_file(&mut self, into: &mut Vec<u8>, wasted: Duration) -> Result<bool, SqlError> {
        let left =
            self.limits.idle_transaction.0.checked_sub(wasted).ok_or_else(SqlError::client_gone)?;
        let read = async {
            let first = self.wire.read_fragment(into, FULL_FRAGMENT).await?;
            let mut last = first;
            while last == FULL_FRAGMENT {
                let room = (self.limits.packet_size.0 as usize).saturating_sub(into.len());
                last = self.wire.read_fragment(into, room).await?;
            }
            Ok::<_, SqlError>(first > 0)
        };
        timeout(left, read).await.map_err(gone)?.map_err(gone)
    }
}
