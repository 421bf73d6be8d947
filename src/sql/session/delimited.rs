//! The format of a `LOAD DATA` file, which splits its text into records by MySQL's rules.

use crate::sql::error::{Result, SqlError, refuse};
use crate::sql::text::cursor::Cursor;
use crate::sql::text::{latin1, literal};
use crate::sql::values::{Form, Values};
use crate::store::Value;

/// More fields than a column list can name. With the wrong line ending, a whole file is one record.
const MAX_FIELDS: usize = 150_000;

pub struct Format {
    field_end: Vec<u8>,
    pub line_end: Vec<u8>,
    quote: Option<u8>,
    escape: Option<u8>,
    pub latin1: bool,
}

impl Format {
    /// Reads the `FIELDS` and `LINES` clauses.
    pub fn parse(cursor: &mut Cursor<'_>, latin1: bool) -> Result<Self> {
        fn one_byte(cursor: &mut Cursor<'_>) -> Result<Option<u8>> {
            match cursor.raw_bytes()?[..] {
                [] => Ok(None),
                [byte] => Ok(Some(byte)),
                _ => Err(SqlError::invalid(1083, "ENCLOSED BY and ESCAPED BY take one character")),
            }
        }
        let mut format = Self {
            field_end: b"\t".to_vec(),
            line_end: b"\n".to_vec(),
            quote: None,
            escape: Some(b'\\'),
            latin1,
        };
        if cursor.eat_any(&["FIELDS", "COLUMNS"])? {
            loop {
                if cursor.eat_all(&["TERMINATED", "BY"])? {
                    format.field_end = cursor.raw_bytes()?;
                } else if cursor.eat_all(&["OPTIONALLY", "ENCLOSED", "BY"])?
                    || cursor.eat_all(&["ENCLOSED", "BY"])?
                {
                    format.quote = one_byte(cursor)?;
                } else if cursor.eat_all(&["ESCAPED", "BY"])? {
                    format.escape = one_byte(cursor)?;
                } else {
                    break;
                }
            }
        }
        if cursor.eat("LINES")? && cursor.eat_all(&["TERMINATED", "BY"])? {
            format.line_end = cursor.raw_bytes()?;
        }
        refuse(&[(
            format.field_end.is_empty() || format.line_end.is_empty(),
            "fixed-width files",
        )])?;
        Ok(format)
    }

    /// Reads one record into `fields`, and returns its length. `None` if `text` stops short of its end.
    ///
    /// With `is_last`, `text` runs to the end of the file.
    pub fn record(
        &self,
        text: &[u8],
        is_last: bool,
        field: &mut Vec<u8>,
        fields: &mut Values,
    ) -> Result<Option<usize>> {
        fields.clear();
        let mut at = 0;
        loop {
            let Some((length, is_null)) = self.field(&text[at..], is_last, field)? else {
                return Ok(None);
            };
            if is_null {
                fields.push(Value::Null);
            } else if self.latin1 {
                fields.push(Value::Text(latin1::to_utf8(field).as_bytes()));
            } else {
                fields.push_string(Form::Text, |bytes| bytes.extend_from_slice(field));
            }
            at += length;
            if at == text.len() {
                return Ok(Some(at));
            } else if starts_with(&text[at..], &self.line_end) {
                return Ok(Some(at + self.line_end.len()));
            } else if fields.len() == MAX_FIELDS {
                let message =
                    format!("A line has more than {MAX_FIELDS} fields; check LINES TERMINATED BY");
                return Err(SqlError::new(1262, "01000", message));
            }
            at += self.field_end.len();
        }
    }

    /// Decodes the field at the start of `text`. Returns its length up to its terminator, and whether it is NULL.
    fn field(
        &self,
        text: &[u8],
        is_last: bool,
        field: &mut Vec<u8>,
    ) -> Result<Option<(usize, bool)>> {
        field.clear();
        let quote = self.quote.filter(|quote| text.first() == Some(quote));
        let escape = self.escape.filter(|&escape| Some(escape) != self.quote);
        let ends_at = |at: usize| {
            (is_last && at == text.len())
                || starts_with(&text[at..], &self.line_end)
                || starts_with(&text[at..], &self.field_end)
        };
        let stops = quote.map_or([self.field_end[0], self.line_end[0]], |quote| [quote; 2]);
        // A terminator or an escape must be seen whole before it is judged.
        let look_ahead =
            if is_last { 0 } else { 2 + self.field_end.len().max(self.line_end.len()) };
        let mut at = usize::from(quote.is_some());
        loop {
            let plain =
                memchr::memchr3(stops[0], stops[1], escape.unwrap_or(stops[0]), &text[at..])
                    .unwrap_or(text.len() - at);
            field.extend_from_slice(&text[at..at + plain]);
            at += plain;
            match text[at..] {
                _ if at + look_ahead > text.len() => return Ok(None),
                [byte, next, ..] if Some(byte) == escape => {
                    field.push(literal::unescape(next));
                    at += 1;
                }
                [byte, next, ..] if Some(byte) == quote && next == byte => {
                    field.push(byte);
                    at += 1;
                }
                [byte, ..] if Some(byte) == quote && ends_at(at + 1) => {
                    return Ok(Some((at + 1, self.is_null(&text[1..at], true))));
                }
                [byte, b'\r', b'\n', ..] if Some(byte) == quote => return Err(carriage_returns()),
                [] if quote.is_some() => {
                    return Err(SqlError::general(1261, "The file ends inside a quoted field"));
                }
                _ if quote.is_none() && ends_at(at) => break,
                _ => field.push(text[at]),
            }
            at += 1;
        }
        if self.line_end == b"\n" && text[..at].ends_with(b"\r") && text[at..].starts_with(b"\n") {
            return Err(carriage_returns());
        }
        Ok(Some((at, self.is_null(&text[..at], false))))
    }

    fn is_null(&self, raw: &[u8], quoted: bool) -> bool {
        self.escape.is_some_and(|escape| raw == [escape, b'N'])
            || (!quoted && self.quote.is_some() && raw == b"NULL")
    }
}

/// Compares in line, since a terminator is shorter than a call to `memcmp`.
#[inline]
fn starts_with(text: &[u8], terminator: &[u8]) -> bool {
    text.len() >= terminator.len() && terminator.iter().zip(text).all(|(a, b)| a == b)
}

/// MySQL would keep the carriage return in the last column, where nobody wants it.
fn carriage_returns() -> SqlError {
    SqlError::general(1083, r"The file has Windows line endings; add LINES TERMINATED BY '\r\n'")
}
