//! `LIKE`: one character at a time under a collation, or one search of a leaf where that can tell.
//!
//! No collation takes an ASCII character for a printable one, apart from its other case.

use memchr::memmem::Finder;

use crate::sql::error::{Result, SqlError};
use crate::sql::offload;
use crate::store::{Collation, Strings, Value};

/// The most steps of one match, which can take the text's length times the pattern's.
const MAX_STEPS: usize = 1 << 27;
/// How often a long match looks for `KILL QUERY` and its deadline.
const STEPS_PER_CHECK: usize = 1 << 14;

/// The first character of `text` and what follows it. In a binary string each byte is one.
#[inline(always)]
fn split(collation: Collation, text: &[u8]) -> Option<(char, &[u8])> {
    let (&first, rest) = text.split_first()?;
    if first.is_ascii() || collation == Collation::Binary {
        return Some((first.into(), rest));
    }
    let (character, length) = bstr::decode_utf8(text);
    Some((character.unwrap_or(char::REPLACEMENT_CHARACTER), &text[length..]))
}

/// The character of an `ESCAPE` clause, which may be empty.
pub fn escape_character(collation: Collation, escape: &Value<'_>) -> Result<Option<char>> {
    match split(collation, escape.bytes().unwrap_or(b"\\")) {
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
    let same = |wanted: char, found: char| match wanted {
        ' '..='~' if found.is_ascii() => {
            wanted == found || (folds_case && wanted.eq_ignore_ascii_case(&found))
        }
        _ => collation.same_char(wanted, found),
    };
    // What follows the last `%`, and the text that it has not swallowed yet.
    let mut retry: Option<(&[u8], &[u8])> = None;
    for step in 1..MAX_STEPS {
        if step.is_multiple_of(STEPS_PER_CHECK) {
            std::hint::cold_path();
            offload::check()?;
        }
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
            // Weighs the next character of the pattern once, rather than at each place.
            _ if let Some((next, _)) = split(collation, rest)
                && !matches!(next, '%' | '_')
                && Some(next) != escape =>
            {
                let (is_next, mut after) = (collation.same_as(next), after);
                while let Some((found, rest)) = split(collation, after)
                    && !is_next(found)
                {
                    after = rest;
                }
                after
            }
            _ => after,
        };
        (pattern, text, retry) = (rest, after, Some((rest, after)));
    }
    Err(SqlError::too_complex("a LIKE pattern takes too long to match"))
}

/// Keeps the selected `texts` for which a match with `pattern` is `truth`. `None` if one takes too long.
pub fn keep(
    collation: Collation,
    texts: Strings<'_>,
    pattern: &[u8],
    escape: Option<char>,
    truth: bool,
    mask: &mut [u8],
) -> Option<()> {
    let is_plain = |byte: &u8| {
        matches!(byte, b' '..=b'~')
            && !matches!(byte, b'%' | b'_')
            && Some((*byte).into()) != escape
    };
    let folds_case = collation.same_char('a', 'A');
    // Every match starts with the first of these, ends with the last, and holds all of them.
    let runs = pattern.split(|byte| !is_plain(byte));
    let (start, end) = (runs.clone().next()?, runs.clone().next_back()?);
    let longest = runs.max_by_key(|run| run.len())?;
    let differs = |(found, wanted): &(&u8, &u8)| {
        found != wanted && !(folds_case && found.eq_ignore_ascii_case(wanted))
    };
    // What is not ASCII may still equal what is wanted.
    let verdict = |difference: Option<(&u8, &u8)>, is_long_enough: bool| {
        difference.map_or(Some(is_long_enough), |(found, _)| found.is_ascii().then_some(false))
    };
    let in_full = |text: &[u8]| matches(collation, text, pattern, escape).ok();
    if !start.is_empty() {
        let is_all = pattern[start.len()..] == *b"%";
        sift(texts, truth, is_all, mask, in_full, |_, text| {
            verdict(text.iter().zip(start).find(differs), text.len() >= start.len())
        })
    } else if !end.is_empty() {
        let is_all = pattern[..pattern.len() - end.len()] == *b"%";
        sift(texts, truth, is_all, mask, in_full, |_, text| {
            verdict(text.iter().rev().zip(end.iter().rev()).find(differs), text.len() >= end.len())
        })
    } else {
        let is_all = matches!(pattern, [b'%', inner @ .., b'%'] if inner == longest);
        let (mut joined, mut wanted, is_ascii) =
            (texts.joined(), longest, texts.joined().is_ascii());
        let lowered;
        if folds_case && wanted.iter().any(u8::is_ascii_alphabetic) {
            lowered = [joined, wanted].map(<[u8]>::to_ascii_lowercase);
            (joined, wanted) = (&lowered[0], &lowered[1]);
        }
        let (finder, mut next) = (Finder::new(wanted), None);
        sift(texts, truth, is_all, mask, in_full, |offset, text| {
            let at = next.filter(|&at| at >= offset).unwrap_or_else(|| {
                finder.find(&joined[offset..]).map_or(joined.len(), |found| offset + found)
            });
            next = Some(at);
            let is_inside = at + wanted.len() <= offset + text.len();
            (is_inside || is_ascii || text.is_ascii()).then_some(is_inside)
        })
    }
}

/// Asks `has_part` of each selected text, with its offset in the leaf. It rules a text out, or in
/// if the part `is_all` that the pattern asks for, or leaves it to be matched `in_full`.
#[inline]
fn sift(
    texts: Strings<'_>,
    truth: bool,
    is_all: bool,
    mask: &mut [u8],
    in_full: impl Fn(&[u8]) -> Option<bool>,
    mut has_part: impl FnMut(usize, &[u8]) -> Option<bool>,
) -> Option<()> {
    let mut offset = 0;
    for (row, selected) in mask.iter_mut().enumerate() {
        let text = texts.get(row);
        if *selected != 0 {
            let is_match = match has_part(offset, text) {
                Some(has_part) if is_all || !has_part => has_part,
                _ => in_full(text)?,
            };
            *selected = u8::from(is_match == truth);
        }
        offset += text.len();
    }
    Some(())
}

/// The part of `pattern` that every match starts with.
pub fn fixed_prefix<'a>(pattern: &'a [u8], escape: &[u8]) -> &'a [u8] {
    let is_special = |byte: &u8| matches!(byte, b'%' | b'_') || Some(byte) == escape.first();
    &pattern[..pattern.iter().position(is_special).unwrap_or(pattern.len())]
}
