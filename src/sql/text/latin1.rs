//! Text from a client that speaks latin1. Everything past this point is UTF-8.

use std::borrow::Cow;

use encoding_rs::WINDOWS_1252;

use super::lexer::Dialect;
use crate::sql::error::{EXCERPT_BYTES, Result, SqlError};
use crate::sql::values::{Form, Values};
use crate::store::{Collation, TableDef, Value};

/// MySQL's latin1 is Windows code page 1252.
pub fn to_utf8(text: &[u8]) -> Cow<'_, str> {
    WINDOWS_1252.decode_without_bom_handling(text).0
}

/// Some text of a client, for a name or a message.
pub fn readable(text: &[u8], dialect: Dialect) -> Cow<'_, str> {
    if dialect.latin1 { to_utf8(text) } else { String::from_utf8_lossy(text) }
}

/// The error of a statement that is wrong at `offset`.
#[cold]
pub fn syntax_error(sql: &[u8], offset: usize, dialect: Dialect) -> SqlError {
    let (before, after) = sql.split_at(offset.min(sql.len()));
    let line = memchr::memchr_iter(b'\n', before).count() + 1;
    SqlError::syntax_near(&readable(&after[..after.len().min(EXCERPT_BYTES)], dialect), line)
}

/// Decodes those of `params` that were sent as text.
pub fn decode(params: &mut Values) {
    fn foreign(params: &Values, slot: usize) -> Option<&[u8]> {
        params
            .get(slot)
            .bytes()
            .filter(|text| params.form(slot) == Some(Form::Text) && !text.is_ascii())
    }
    if (0..params.len()).any(|slot| foreign(params, slot).is_some()) {
        let sent = std::mem::take(params);
        for slot in 0..sent.len() {
            match foreign(&sent, slot) {
                Some(text) => params.push(Value::Text(to_utf8(text).as_bytes())),
                None => params.push(sent.get(slot)),
            }
        }
    }
}

/// Refuses decoded `values` where decoding may have changed bytes that were meant for a binary column.
pub fn check(def: &TableDef, values: &Values) -> Result<()> {
    let was_decoded =
        values.iter().any(|value| matches!(value, Value::Text(text) if !text.is_ascii()));
    if was_decoded
        && def.columns.iter().any(|column| column.ty.collation() == Some(Collation::Binary))
    {
        return Err(SqlError::unsupported(
            "latin1 strings with a table that has binary columns; SET NAMES utf8mb4",
        ));
    }
    Ok(())
}
