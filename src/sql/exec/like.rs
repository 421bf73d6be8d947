//! `LIKE`, one character at a time under a collation.

use crate::sql::error::{Result, SqlError};
use crate::store::Collation;

/// The most steps of one match, which can take the text's length times the pattern's.
const MAX_STEPS: usize = 1 << 27;

/// The first character of `text` and what follows it. In a binary string each byte is one.
#[inline]
fn split(collation: Collation, text: &[u8]) -> Option<(char, &[u8])> {
    let (&first, rest) = text.split_first()?;
    if first.is_ascii() || collation == Collation::Binary {
        return Some((first.into(), rest));
    }
    let (character, length) = bstr::decode_utf8(text);
    Some((character.unwrap_or(char::REPLACEMENT_CHARACTER), &text[length..]))
}

/// The character of an `ESCAPE` clause, which may be empty.
pub fn escape_character(collation: Collation, escape: &[u8]) -> Result<Option<char>> {
    match split(collation, escape) {
        None => Ok(None),
        Some((character, [])) if character != '%' && character != '_' => Ok(Some(character)),
        Some(_) => Err(SqlError::general(1210, "Incorrect arguments to ESCAPE")),
    }
}

pub fn matches(
    collation: Collation,
    mut text: &[u8],
    mut pattern: &[u8],
    escape: Option<char>,
) -> Result<bool> {
    let (is_ascii, folds_case) = (text.is_ascii(), collation.same_char('a', 'A'));
    // No collation takes a printable ASCII character for another one, apart from its other case.
    let same = |wanted: char, found: char| match wanted {
        ' '..='~' if found.is_ascii() => {
            wanted == found || (folds_case && wanted.eq_ignore_ascii_case(&found))
        }
        _ => collation.same_char(wanted, found),
    };
    // What follows the last `%`, and the text that it has not swallowed yet.
    let mut retry: Option<(&[u8], &[u8])> = None;
    for _ in 0..MAX_STEPS {
        match (split(collation, pattern), split(collation, text)) {
            (Some(('%', [])), _) | (None, None) => return Ok(true),
            (Some(('%', rest)), _) => {
                (pattern, retry) = (rest, Some((rest, text)));
                continue;
            }
            (Some(_), None) => return Ok(false),
            (Some((symbol, rest)), Some((found, after))) => {
                let escaped = split(collation, rest).filter(|_| Some(symbol) == escape);
                let (wanted, rest) = escaped.unwrap_or((symbol, rest));
                if symbol == '_' || same(wanted, found) {
                    (pattern, text) = (rest, after);
                    continue;
                }
            }
            (None, Some(_)) => {}
        }
        let Some((rest, (_, after))) =
            retry.and_then(|(rest, text)| Some((rest, split(collation, text)?)))
        else {
            return Ok(false);
        };
        let after = match rest[0] {
            next if is_ascii && next.is_ascii_alphanumeric() && Some(next.into()) != escape => {
                let Some(skipped) =
                    memchr::memchr2(next.to_ascii_lowercase(), next.to_ascii_uppercase(), after)
                else {
                    return Ok(false);
                };
                &after[skipped..]
            }
            _ => after,
        };
        (pattern, text, retry) = (rest, after, Some((rest, after)));
    }
    Err(SqlError::too_complex("a LIKE pattern takes too long to match"))
}

/// The part of `pattern` that every match starts with.
pub fn fixed_prefix<'a>(pattern: &'a [u8], escape: &[u8]) -> &'a [u8] {
    let is_special = |byte: &u8| matches!(byte, b'%' | b'_') || Some(byte) == escape.first();
    &pattern[..pattern.iter().position(is_special).unwrap_or(pattern.len())]
}
