//! Puts buffered rows in order by their ranks. Only rows that tie are looked at again.

use std::cmp::Ordering;

use super::compare::{order, rank};
use crate::sql::plan::expr::Mode;
use crate::sql::plan::query::SortKey;
use crate::sql::values::Values;
use crate::store::{Collation, Value};

/// Rows that tie are ranked again if they are more than this many, up to this many times.
const FEW_TIES: usize = 3;
const MAX_RANKINGS: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// Of its first key.
    pub rank: i64,
    /// Where its row starts. Of two rows that tie, the earlier one starts first.
    pub start: usize,
}

impl SortKey {
    #[inline(always)]
    pub(super) fn rank(&self, value: &Value<'_>) -> i64 {
        rank(self.mode, value) ^ -i64::from(self.descending)
    }
}

/// Rows that tie in all `keys` stay in their order.
pub fn sort(rows: &Values, keys: &[SortKey], entries: &mut [Entry]) {
    sort_ranked(rows, keys, entries, MAX_RANKINGS);
}

/// Sorts entries whose ranks agree with `keys`.
fn sort_ranked(rows: &Values, keys: &[SortKey], entries: &mut [Entry], rankings: usize) {
    entries.sort_unstable_by_key(|entry| entry.rank);
    for ties in entries.chunk_by_mut(|a, b| a.rank == b.rank).filter(|ties| ties.len() > 1) {
        let rank = ties[0].rank;
        break_ties(rows, keys, ties, rankings);
        ties.iter_mut().for_each(|entry| entry.rank = rank);
    }
}

/// Sorts `ties` by new ranks, made from the first key, and the first characters, in which they differ.
fn break_ties(rows: &Values, mut keys: &[SortKey], ties: &mut [Entry], rankings: usize) {
    while let Some((key, rest)) = keys.split_first()
        && ties.len() > FEW_TIES
        && rankings > 0
    {
        let value = |entry: &Entry| rows.get(entry.start + key.output);
        let first = value(&ties[0]);
        if ties.iter().all(|entry| order(key.mode, &first, &value(entry)).is_eq()) {
            keys = rest;
            continue;
        }
        let text = first.bytes().filter(|_| matches!(key.mode, Mode::Text(_)));
        let shared = text.map_or(0, |text| {
            ties.iter().fold(text.len(), |shared, entry| {
                Collation::shared_start(&text[..shared], value(entry).bytes().unwrap_or_default())
            })
        });
        for entry in ties.iter_mut() {
            entry.rank = key.rank(&match (value(entry), shared) {
                (whole, 0) => whole,
                (text, _) => Value::Text(&text.bytes().unwrap_or_default()[shared..]),
            });
        }
        if ties.iter().any(|entry| entry.rank != ties[0].rank) {
            return sort_ranked(rows, keys, ties, rankings - 1);
        }
        break;
    }
    if keys.is_empty() {
        ties.sort_unstable_by_key(|entry| entry.start);
    } else {
        ties.sort_unstable_by(|a, b| compare_entries(rows, keys, a, b).then(a.start.cmp(&b.start)));
    }
}

#[inline(never)]
pub fn compare_entries(rows: &Values, keys: &[SortKey], a: &Entry, b: &Entry) -> Ordering {
    compare_rows(keys, |index| rows.get(a.start + index), |index| rows.get(b.start + index))
}

/// Orders two rows, given the outputs of each by number.
#[inline(always)]
pub fn compare_rows<'a, 'b>(
    keys: &[SortKey],
    a: impl Fn(usize) -> Value<'a>,
    b: impl Fn(usize) -> Value<'b>,
) -> Ordering {
    for key in keys {
        let ordering = order(key.mode, &a(key.output), &b(key.output));
        if ordering.is_ne() {
            return if key.descending { ordering.reverse() } else { ordering };
        }
    }
    Ordering::Equal
}
