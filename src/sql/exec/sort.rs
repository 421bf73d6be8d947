//! Buffers result rows, and sorts them.
//!
//! Rows are sorted by a rank, which is a number made from their first key. Only those that tie are looked at again.
//! Under `LIMIT` or `DISTINCT` the buffer is sorted and cut each time that it doubles, so its size follows the
//! result and not the table.

use std::cmp::Ordering;

use bumpalo::Bump;

use super::columns::Columns;
use super::compare::{order, rank};
use super::eval::Row;
use super::kernels::{self, BATCH_ROWS, Encoding, selected};
use super::keys::{Keys, Parts};
use super::readers::readers;
use super::scan::Context;
use crate::sql::error::Result;
use crate::sql::memory::Reservation;
use crate::sql::plan::expr::Mode;
use crate::sql::plan::query::{Query, SortKey};
use crate::sql::values::Values;
use crate::store::{Collation, Lane, Value};

/// Fewer rows than this are not worth cutting.
const FIRST_CUT: usize = 256;
/// Rows that tie are ranked again if they are more than this many, up to this many times.
const FEW_TIES: usize = 3;
const MAX_RANKINGS: usize = 8;

#[derive(Debug, Default)]
pub struct Sorter {
    rows: Values,
    entries: Vec<Entry>,
    /// How many rows the last cut left.
    survivors: usize,
    /// The last of them, if they fill the result. A later row must come before it to be kept.
    last_wanted: Option<Entry>,
    /// The keys of the rows added since a cut showed that many are duplicates.
    seen: Option<Keys>,
    spare: Values,
    pub(super) reservation: Reservation,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    rank: i64,
    /// Where its row starts. Of two rows that tie, the earlier one starts first.
    start: usize,
}

impl SortKey {
    #[inline(always)]
    fn rank(&self, value: &Value<'_>) -> i64 {
        rank(self.mode, value) ^ -i64::from(self.descending)
    }
}

fn key_parts(query: &Query) -> impl Parts<'_> {
    query.order.iter().map(|key| (&query.outputs[key.output], key.mode))
}

impl Sorter {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn memory(&self) -> usize {
        self.rows.memory()
            + size_of_val(&self.entries[..])
            + self.seen.as_ref().map_or(0, Keys::memory)
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        self.entries.clear();
        (self.survivors, self.last_wanted, self.seen) = (0, None, None);
    }

    #[inline]
    pub fn row(&self, position: usize) -> Row<'_> {
        Row::Buffered(&self.rows, self.entries[position].start)
    }

    /// Whether a later row of this `rank`, with these outputs, cannot be in the result.
    #[inline(always)]
    fn is_past<'v>(
        &self,
        keys: &[SortKey],
        rank: i64,
        output: impl Fn(usize) -> Value<'v>,
    ) -> bool {
        self.last_wanted.is_some_and(|last| {
            let by_keys = || compare_rows(keys, output, |index| self.rows.get(last.start + index));
            rank.cmp(&last.rank).then_with(by_keys).is_ge()
        })
    }

    /// Adds the outputs of `row`.
    pub fn add_row(&mut self, cx: &Context<'_>, row: Row<'_>) -> Result<()> {
        let arena = Bump::new();
        let frame = cx.frame(row, &arena);
        let rank = match cx.query.order.first() {
            Some(key) => key.rank(&frame.value(&cx.query.outputs[key.output])?),
            None => 0,
        };
        if self.last_wanted.is_some_and(|last| rank > last.rank) {
            return Ok(());
        }
        if let Some(seen) = &mut self.seen
            && seen.len() > seen.add_row(0, key_parts(cx.query), &frame)?
        {
            return Ok(());
        }
        self.entries.push(Entry { rank, start: self.rows.len() });
        for output in &cx.query.outputs {
            self.rows.push(frame.value(output)?);
            cx.reserve(self.memory(), &mut self.reservation)?;
        }
        self.cut_if_due(cx);
        Ok(())
    }

    /// Adds the selected rows of a leaf, or returns false if their first key has to be computed row by row.
    pub fn add_leaf(
        &mut self,
        cx: &Context<'_>,
        columns: &Columns<'_>,
        mask: &[u8],
    ) -> Result<bool> {
        let Query { order, outputs, .. } = cx.query;
        let Some(key) = order.first() else { return Ok(false) };
        let (ranks, kept) =
            (&mut [0; BATCH_ROWS][..mask.len()], &mut [0; BATCH_ROWS][..mask.len()]);
        kept.copy_from_slice(mask);
        if let Some(seen) = &mut self.seen {
            let (mut known, mut numbers) = (seen.len(), [0; BATCH_ROWS]);
            // With bare columns nothing below gives up, which would lose the rows that are marked as seen here.
            if readers(columns, outputs).is_none()
                || !seen.add_leaf(key_parts(cx.query), columns, mask, &mut numbers)
            {
                return Ok(false);
            }
            kernels::retain(kept, |row| {
                let is_new = numbers[row] == known;
                known += usize::from(is_new);
                is_new
            });
        }
        if columns.ranks(&outputs[key.output], key.mode, kept, ranks).is_none() {
            return Ok(false);
        }
        if key.descending {
            ranks.iter_mut().for_each(|rank| *rank = !*rank);
        }
        if !self.keep_candidates(cx, ranks, kept) {
            return cx.reserve(self.memory(), &mut self.reservation).map(|()| true);
        }
        let Some(readers) = readers(columns, outputs) else {
            return selected(kept)
                .try_for_each(|row| self.add_row(cx, columns.row(row)))
                .map(|()| true);
        };
        for row in selected(kept) {
            if !self.is_past(order, ranks[row], |index| readers[index].with(row, |value| value)) {
                self.entries.push(Entry { rank: ranks[row], start: self.rows.len() });
                for reader in &readers[..outputs.len()] {
                    reader.with(
                        row,
                        #[inline(always)]
                        |value| self.rows.push(value),
                    );
                }
            }
        }
        cx.reserve(self.memory(), &mut self.reservation)?;
        self.cut_if_due(cx);
        Ok(true)
    }

    /// Keeps the rows whose ranks could be in the result, and says whether there are any.
    fn keep_candidates(&self, cx: &Context<'_>, ranks: &[i64], mask: &mut [u8]) -> bool {
        let keep_up_to = |most: i64, mask: &mut [u8]| {
            let signed = Encoding::Units { scale: 0 };
            kernels::keep_between(Lane::I64(ranks), signed, i64::MIN, most, false, mask);
        };
        if let Some(last) = self.last_wanted {
            keep_up_to(last.rank, mask);
        }
        let count = kernels::count(mask);
        // Where the table is in the opposite order, each row beats all before it, and only its own leaf rules it out.
        if !cx.query.distinct && (1..count / 2).contains(&cx.route.wanted) {
            let chosen = &mut [0; BATCH_ROWS][..count as usize];
            chosen.iter_mut().zip(selected(mask)).for_each(|(chosen, row)| *chosen = ranks[row]);
            keep_up_to(*chosen.select_nth_unstable(cx.route.wanted as usize - 1).1, mask);
        }
        count > 0
    }

    /// Adds the buffer of later rows.
    pub fn merge(&mut self, cx: &Context<'_>, later: &Self) -> Result<()> {
        for entry in &later.entries {
            if !self
                .is_past(&cx.query.order, entry.rank, |index| later.rows.get(entry.start + index))
            {
                self.entries.push(Entry { rank: entry.rank, start: self.rows.len() });
                self.rows.extend_from(&later.rows, entry.start, cx.query.outputs.len());
            }
        }
        self.cut_if_due(cx);
        cx.reserve(self.memory(), &mut self.reservation)
    }

    #[inline]
    fn cut_if_due(&mut self, cx: &Context<'_>) {
        let half = self.len() / 2;
        if self.len() >= FIRST_CUT
            && half >= self.survivors
            && (cx.query.distinct || half as u64 >= cx.route.wanted)
        {
            self.cut(cx);
        }
    }

    fn cut(&mut self, cx: &Context<'_>) {
        let before = self.len();
        self.sort(cx);
        self.spare.clear();
        for entry in &mut self.entries {
            let start = std::mem::replace(&mut entry.start, self.spare.len());
            self.spare.extend_from(&self.rows, start, cx.query.outputs.len());
        }
        std::mem::swap(&mut self.rows, &mut self.spare);
        self.survivors = self.len();
        if self.len() as u64 == cx.route.wanted {
            (self.last_wanted, self.seen) = (self.entries.last().copied(), None);
        } else if self.len() < before - before / 8 {
            self.seen.get_or_insert_default();
        }
    }

    /// Sorts the rows, and drops duplicates and those past the limit. Rows that tie stay in their order.
    pub fn sort(&mut self, cx: &Context<'_>) {
        let (rows, keys) = (&self.rows, &cx.query.order);
        sort_ranked(rows, keys, &mut self.entries, MAX_RANKINGS);
        if cx.query.distinct {
            self.entries
                .dedup_by(|a, b| a.rank == b.rank && compare_entries(rows, keys, a, b).is_eq());
        }
        self.entries.truncate(cx.route.wanted.try_into().unwrap_or(usize::MAX));
    }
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
fn compare_entries(rows: &Values, keys: &[SortKey], a: &Entry, b: &Entry) -> Ordering {
    compare_rows(keys, |index| rows.get(a.start + index), |index| rows.get(b.start + index))
}

/// Orders two rows, given the outputs of each by number.
#[inline(always)]
fn compare_rows<'a, 'b>(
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
