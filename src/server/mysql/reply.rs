//! The packets that end a reply or a part of one.

use super::capability::Capabilities;
use super::frame::Outbox;
use super::primitives::{put_counted, put_length};
use crate::sql::{Outcome, SqlError, Status};

const IN_TRANSACTION: u16 = 1;
pub(super) const AUTOCOMMIT: u16 = 1 << 1;
const MORE_RESULTS: u16 = 1 << 3;
const CURSOR_EXISTS: u16 = 1 << 6;
const LAST_ROW_SENT: u16 = 1 << 7;
const NO_BACKSLASH_ESCAPES: u16 = 1 << 9;

/// Clients keep no more of an error's message than this.
const MAX_MESSAGE: usize = 511;

/// Whether a cursor may have more rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CursorState {
    /// It can be fetched from.
    Open,
    /// All of its rows have been sent, and it is closed.
    Ended,
}

fn flags(status: Status) -> u16 {
    let flag = |is_set, flag| if is_set { flag } else { 0 };
    flag(status.in_transaction, IN_TRANSACTION)
        | flag(status.autocommit, AUTOCOMMIT)
        | flag(status.more_results, MORE_RESULTS)
        | flag(status.no_backslash_escapes, NO_BACKSLASH_ESCAPES)
}

/// Reports a statement that succeeded and has no rows.
pub fn outcome(out: &mut Outbox, outcome: &Outcome, status: Status) {
    out.packet(|out| {
        out.push(0);
        put_length(out, outcome.affected_rows);
        put_length(out, outcome.last_insert_id);
        out.extend(flags(status).to_le_bytes());
        out.extend(status.warnings.to_le_bytes());
        if !outcome.info.is_empty() {
            put_counted(out, outcome.info.as_bytes());
        }
    });
}

/// Reports success.
pub fn ok(out: &mut Outbox, status: Status) {
    outcome(out, &Outcome { affected_rows: 0, last_insert_id: 0, info: String::new() }, status);
}

/// Reports a failure.
pub fn error(out: &mut Outbox, error: &SqlError, status: Status) {
    let message = error.message();
    out.packet(|out| {
        out.push(0xff);
        out.extend(error.code().to_le_bytes());
        out.push(b'#');
        out.extend(error.sqlstate().as_bytes());
        out.extend(&*status.encode(&message[..message.floor_char_boundary(MAX_MESSAGE)]));
    });
}

/// Reports a failure in place of the greeting, when the client expects no SQL state.
pub fn refusal(out: &mut Outbox, error: &SqlError) {
    out.packet(|out| {
        out.push(0xff);
        out.extend(error.code().to_le_bytes());
        out.extend(error.message().as_bytes());
    });
}

/// Ends a list of rows.
#[inline]
pub fn end_of_rows(out: &mut Outbox, agreed: Capabilities, status: Status) {
    end_mark(out, agreed, flags(status), status.warnings);
}

/// Ends the rows of a fetch, or the column definitions of a new cursor.
pub fn end_of_fetch(out: &mut Outbox, agreed: Capabilities, status: Status, state: CursorState) {
    let cursor = match state {
        CursorState::Open => CURSOR_EXISTS,
        CursorState::Ended => LAST_ROW_SENT,
    };
    end_mark(out, agreed, flags(status) | cursor, status.warnings);
}

#[inline]
fn end_mark(out: &mut Outbox, agreed: Capabilities, flags: u16, warnings: u16) {
    let ([f0, f1], [w0, w1]) = (flags.to_le_bytes(), warnings.to_le_bytes());
    if agreed.has(Capabilities::DEPRECATE_EOF) {
        out.packet(|out| out.extend_from_slice(&[0xfe, 0, 0, f0, f1, w0, w1]));
    } else {
        out.packet(|out| out.extend_from_slice(&[0xfe, w0, w1, f0, f1]));
    }
}

/// Ends a list of column definitions, for the clients that expect a mark there.
#[inline]
pub(super) fn end_of_columns(out: &mut Outbox, agreed: Capabilities, status: Status) {
    if !agreed.has(Capabilities::DEPRECATE_EOF) {
        end_of_rows(out, agreed, status);
    }
}

/// Asks the client for the file that its LOAD DATA LOCAL named.
pub fn request_file(out: &mut Outbox, name: &[u8]) {
    out.packet(|out| {
        out.push(0xfb);
        out.extend(name);
    });
}

/// Answers a request for statistics.
pub fn text(out: &mut Outbox, text: &str) {
    out.packet(|out| out.extend(text.as_bytes()));
}
