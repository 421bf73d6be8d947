//! The values of literal tokens, and the names of name tokens.

use memchr::memchr2;

use super::latin1;
use super::lexer::{Dialect, Kind, Token};
use crate::sql::error::{Result, SqlError, excerpt};
use crate::sql::values::{Form, Values};
use crate::store::{Decimal, Value};

/// Adds the value of a literal token to `values`.
#[inline]
pub fn push(token: &Token<'_>, dialect: Dialect, values: &mut Values) -> Result<()> {
    match token.kind {
        Kind::Text | Kind::Bytes if !matches!(token.text[0], b'\'' | b'"') => {
            let bytes = hex_bytes(token.text)?;
            let form = if token.kind == Kind::Text { Form::Text } else { Form::Bytes };
            values.push_string(form, |buffer| buffer.extend(bytes));
        }
        Kind::Text if dialect.latin1 => {
            let mut raw = Vec::new();
            unquote(token.text, !dialect.no_backslash_escapes, &mut raw);
            values.push(Value::Text(latin1::to_utf8(&raw).as_bytes()));
        }
        Kind::Text | Kind::Bytes => {
            let form = if token.kind == Kind::Text { Form::Text } else { Form::Bytes };
            values.push_string(form, |bytes| {
                unquote(token.text, !dialect.no_backslash_escapes, bytes)
            });
        }
        Kind::Hex => {
            let bytes = hex_bytes(token.text)?;
            values.push_string(Form::Hex, |buffer| buffer.extend(bytes));
        }
        _ => values.push(number(token)?),
    }
    Ok(())
}

/// The value of a numeric token, in the first of BIGINT, BIGINT UNSIGNED, DECIMAL and DOUBLE that holds it.
#[inline]
pub fn number(token: &Token<'_>) -> Result<Value<'static>> {
    if token.kind == Kind::Integer && token.text.len() <= 18 {
        return Ok(Value::Int(
            token.text.iter().fold(0, |n, digit| n * 10 + i64::from(digit - b'0')),
        ));
    }
    let text = str::from_utf8(token.text).unwrap_or_default();
    let value = match token.kind {
        Kind::Float => text.parse().ok().filter(|x: &f64| x.is_finite()).map(Value::Double),
        _ => (text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::UInt)).ok())
            .or_else(|| Decimal::parse(token.text).map(Value::Decimal)),
    };
    value.ok_or_else(|| {
        SqlError::new(
            1367,
            "22007",
            format!("Illegal number '{}' found during parsing", excerpt(token.text)),
        )
    })
}

fn hex_bytes(text: &[u8]) -> Result<Vec<u8>> {
    let digits = match text {
        [b'0', b'x', digits @ ..] => [&b"0"[..digits.len() % 2], digits].concat(),
        _ => text[2..text.len() - 1].to_vec(),
    };
    hex::decode(digits).map_err(|_| SqlError::syntax(text))
}

/// What the character after a backslash stands for.
pub fn unescape(byte: u8) -> u8 {
    match byte {
        b'0' => 0,
        b'b' => 8,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'Z' => 26,
        other => other,
    }
}

#[inline]
fn unquote(quoted: &[u8], backslashes: bool, out: &mut Vec<u8>) {
    let quote = quoted[0];
    let mut rest = &quoted[1..quoted.len() - 1];
    while let Some(at) = memchr2(quote, if backslashes { b'\\' } else { quote }, rest) {
        out.extend_from_slice(&rest[..at]);
        match rest[at + 1] {
            // These keep their backslash, for LIKE.
            wildcard @ (b'%' | b'_') => out.extend([b'\\', wildcard]),
            byte => out.push(unescape(byte)),
        }
        rest = &rest[at + 2..];
    }
    out.extend_from_slice(rest);
}

/// The name that a word, a quoted name or a string spells.
pub fn name(token: &Token<'_>, dialect: Dialect) -> Result<String> {
    let mut bytes = Vec::new();
    match token.text {
        [b'`' | b'"' | b'\'', ..] => unquote(
            token.text,
            token.kind == Kind::Text && !dialect.no_backslash_escapes,
            &mut bytes,
        ),
        bare => bytes.extend_from_slice(bare),
    }
    decode(bytes, dialect)
}

/// A name in the client's character set, without quotes.
pub fn decode(bytes: Vec<u8>, dialect: Dialect) -> Result<String> {
    if dialect.latin1 {
        return Ok(latin1::to_utf8(&bytes).into_owned());
    }
    String::from_utf8(bytes).map_err(|error| {
        SqlError::general(
            1300,
            format!("Invalid utf8mb4 character string: '{}'", excerpt(error.as_bytes())),
        )
    })
}

/// `name` in backticks.
pub fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// `text` as a string literal.
pub fn quote_text(text: &str) -> String {
    let escaped = text
        .replace('\\', "\\\\")
        .replace('\'', "''")
        .replace('\0', "\\0")
        .replace('\n', "\\n")
        .replace('\r', "\\r");
    format!("'{escaped}'")
}
