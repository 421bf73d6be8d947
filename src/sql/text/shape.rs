//! The shape of a statement: its text with the literals lifted out. Statements of one shape share a plan.

use super::lexer::{Dialect, Kind, Lexer, Token};
use super::literal;
use crate::sql::error::{Result, SqlError};
use crate::sql::values::{Tag, Values};
use crate::store::Value;

/// The most tokens in a statement, or in one row of an `INSERT`.
pub const MAX_TOKENS: usize = 300_000;

const REDACTED_BYTES: usize = 1024;

/// Tracks whether literals at this point of a statement are mere parameters.
///
/// They are not in a select list, where their text names a column, nor where they may be a position or have to
/// match the select list: `GROUP BY`, `HAVING` and `ORDER BY`.
#[derive(Default)]
pub struct Lifting(bool);

impl Lifting {
    /// Takes the next token, and says whether it is lifted.
    #[inline]
    pub fn lifts(&mut self, token: &Token<'_>) -> bool {
        if token.kind == Kind::Word {
            self.0 = match token.text.len() {
                3 => self.0 || token.is("SET"),
                5 if self.0 => !token.is("GROUP") && !token.is("ORDER"),
                5 => token.is("WHERE") || token.is("LIMIT"),
                6 => self.0 && !token.is("HAVING"),
                _ => self.0,
            };
        }
        self.0 && token.kind.is_literal()
    }
}

pub fn too_many_tokens() -> SqlError {
    SqlError::too_complex(format_args!("it has more than {MAX_TOKENS} tokens"))
}

/// Reads the statement that starts with `first`, appending its shape to `shape` and its literals to `values`.
pub fn lift(
    lexer: &mut Lexer<'_>,
    first: Token<'_>,
    shape: &mut Vec<u8>,
    values: &mut Values,
) -> Result<()> {
    let mut lifting = Lifting::default();
    let (mut copied, mut end, mut previous) = (first.start, first.end, first.text);
    for _ in 0..MAX_TOKENS {
        let token = lexer.next()?;
        if token.kind == Kind::End {
            shape.extend_from_slice(&lexer.sql[copied..end]);
            return Ok(());
        }
        end = token.end;
        if lifting.lifts(&token) {
            literal::push(&token, lexer.dialect, values)?;
            shape.extend_from_slice(&lexer.sql[copied..token.start]);
            shape.extend_from_slice(&mark(values.tag(values.len() - 1)));
            if token.kind == Kind::Text
                && (previous.eq_ignore_ascii_case(b"TIME")
                    || previous.eq_ignore_ascii_case(b"TIMESTAMP"))
            {
                shape.push(fraction_digits(values.get(values.len() - 1)));
            }
            copied = end;
        }
        previous = token.text;
    }
    Err(too_many_tokens())
}

/// How many digits of a second the string of a `TIME '...'` or `TIMESTAMP '...'` gives its type.
pub fn fraction_digits(text: Value<'_>) -> u8 {
    let fraction =
        text.bytes().unwrap_or_default().iter().skip_while(|&&byte| byte != b'.').skip(1);
    fraction.take_while(|byte| byte.is_ascii_digit()).take(6).count() as u8
}

/// What stands in a shape for a value of this type.
pub fn mark(tag: Tag) -> [u8; 3] {
    let (kind, detail) = match tag {
        Tag::Null => (0, 0),
        Tag::Int => (1, 0),
        Tag::UInt => (2, 0),
        Tag::Double => (3, 0),
        Tag::Decimal(scale) => (4, scale),
        Tag::String(form) => (5, form as u8),
        Tag::Date => (6, 0),
        Tag::DateTime(digits) => (7, digits),
        Tag::Time(digits) => (8, digits),
        Tag::Spelled(spelling) => (9, spelling as u8),
    };
    [0xFF, kind, detail]
}

/// The start of the first statement of `sql`, without comments and with `?` for each literal.
pub fn redact(sql: &[u8]) -> String {
    let mut lexer = Lexer::new(sql, Dialect::default());
    let (mut text, mut end) = (Vec::new(), 0);
    while let Ok(token) = lexer.next()
        && token.kind != Kind::End
        && text.len() < REDACTED_BYTES
    {
        if token.start > end && !text.is_empty() {
            text.push(b' ');
        }
        // A word that starts with a digit may be a literal of an unsupported form, such as `0b101`.
        let is_value = token.kind.is_literal() || token.text[0].is_ascii_digit();
        text.extend_from_slice(if is_value { b"?" } else { token.text });
        end = token.end;
        // Under NO_BACKSLASH_ESCAPES this string ended earlier, and what follows could be the inside of the next.
        if token.kind.is_literal()
            && token.text.windows(2).any(|pair| pair == b"\\'" || pair == b"\\\"")
        {
            text.extend_from_slice(b" ...");
            break;
        }
    }
    text.truncate(REDACTED_BYTES);
    String::from_utf8_lossy(&text).into_owned()
}
