//! What a connection keeps between commands only to be faster, and when it has to give that up.

use super::wire::Wire;
use crate::server::mysql::columns::Encoded;
use crate::server::mysql::frame::Inbox;
use crate::sql::{Holding, Session};

/// How many shapes of text result keep their encoded columns.
const TEXT_SHAPES: usize = 8;

#[derive(Default)]
pub(super) struct Caches {
    pub(super) text_columns: [Encoded; TEXT_SHAPES],
    /// Covers the columns, the outbox and the session's buffers.
    memory: Holding,
}

impl Caches {
    /// Counts what the connection keeps while it waits for a command, or frees it if memory is scarce.
    pub(super) fn settle(&mut self, wire: &mut Wire, session: &mut Session, inbox: &mut Inbox) {
        let columns: usize = self.text_columns.iter().map(Encoded::memory).sum();
        let bytes = columns + wire.out.capacity() + session.spare_bytes();
        // Sizes that go up and down with each statement should not be written to a shared count.
        self.memory.shrink_to(2 * bytes);
        if bytes.max(inbox.next_size()) > Holding::FREE
            && (wire.memory.is_scarce() || self.memory.grow_to(bytes, &wire.memory).is_err())
        {
            *self = Self::default();
            wire.out.shrink();
            session.free_spare_bytes();
            inbox.shrink();
        }
    }
}
