//! Buffers result rows, and sorts them.
//!
//! Under `LIMIT` or `DISTINCT` the buffer is sorted and cut each time that it doubles, so its size follows the
//! result and not the table.

use std::cmp::Ordering;
use std::num::NonZeroU64;

use bumpalo::Bump;

use super::compare::{order, rank};
use super::eval::Row;
use super::scan::Context;
use crate::sql::error::Result;
use crate::sql::memory::Reservation;
use crate::sql::plan::query::SortKey;
use crate::sql::values::Values;

/// Fewer rows than this are not worth cutting.
const FIRST_CUT: usize = 256;

#[derive(Debug, Default)]
pub struct Sorter {
    rows: Values,
    entries: Vec<Entry>,
    /// How many rows the last cut left.
    survivors: usize,
    /// No row of a greater rank can be in the result.
    cutoff: Option<NonZeroU64>,
    spare: Values,
    pub(super) reservation: Reservation,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    /// Orders most pairs of rows without a look at them.
    rank: Option<NonZeroU64>,
    start: usize,
}

impl Entry {
    fn is_past(&self, cutoff: Option<NonZeroU64>) -> bool {
        self.rank.zip(cutoff).is_some_and(|(rank, cutoff)| rank > cutoff)
    }
}

impl Sorter {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn memory(&self) -> usize {
        self.rows.memory() + size_of_val(&self.entries[..])
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        self.entries.clear();
        (self.survivors, self.cutoff) = (0, None);
    }

    pub fn row(&self, position: usize) -> Row<'_> {
        Row::Buffered(&self.rows, self.entries[position].start)
    }

    /// Adds the outputs of `row`.
    pub fn add_row(&mut self, cx: &Context<'_>, row: Row<'_>) -> Result<()> {
        let arena = Bump::new();
        let frame = cx.frame(row, &arena);
        let mut entry = Entry { rank: None, start: self.rows.len() };
        if let Some(key) = cx.query.order.first() {
            let rank = rank(key.mode, &frame.value(&cx.query.outputs[key.output])?);
            entry.rank = rank
                .and_then(|rank| NonZeroU64::new(if key.descending { !rank } else { rank }.max(1)));
            if entry.is_past(self.cutoff) {
                return Ok(());
            }
        }
        for output in &cx.query.outputs {
            self.rows.push(frame.value(output)?);
            cx.reserve(self.memory(), &mut self.reservation)?;
        }
        self.entries.push(entry);
        self.cut_if_due(cx);
        Ok(())
    }

    /// Adds the buffer of later rows.
    pub fn merge(&mut self, cx: &Context<'_>, later: &Self) -> Result<()> {
        for entry in later.entries.iter().filter(|entry| !entry.is_past(self.cutoff)) {
            self.entries.push(Entry { rank: entry.rank, start: self.rows.len() });
            self.rows.extend(later.rows.range(entry.start, cx.query.outputs.len()));
        }
        self.cut_if_due(cx);
        cx.reserve(self.memory(), &mut self.reservation)
    }

    fn cut_if_due(&mut self, cx: &Context<'_>) {
        let half = self.len() / 2;
        if self.len() < FIRST_CUT
            || half < self.survivors
            || !(cx.query.distinct || half as u64 >= cx.route.wanted)
        {
            return;
        }
        self.sort(cx);
        self.spare.clear();
        for entry in &mut self.entries {
            let start = std::mem::replace(&mut entry.start, self.spare.len());
            self.spare.extend(self.rows.range(start, cx.query.outputs.len()));
        }
        std::mem::swap(&mut self.rows, &mut self.spare);
        self.survivors = self.len();
        if self.len() as u64 == cx.route.wanted {
            self.cutoff = self.entries.last().and_then(|last| last.rank);
        }
    }

    /// Sorts the rows, and drops duplicates and those past the limit. Rows that tie stay in their order.
    pub fn sort(&mut self, cx: &Context<'_>) {
        let (rows, keys) = (&self.rows, &cx.query.order);
        let compare = |a: &Entry, b: &Entry| match (a.rank, b.rank) {
            (Some(a), Some(b)) if a != b => a.cmp(&b),
            _ => compare_rows(rows, keys, a.start, b.start),
        };
        self.entries.sort_unstable_by(|a, b| compare(a, b).then(a.start.cmp(&b.start)));
        if cx.query.distinct {
            self.entries.dedup_by(|a, b| compare(a, b).is_eq());
        }
        self.entries.truncate(cx.route.wanted.try_into().unwrap_or(usize::MAX));
    }
}

#[inline(never)]
fn compare_rows(rows: &Values, keys: &[SortKey], a: usize, b: usize) -> Ordering {
    let by_key = |key: &SortKey| {
        let ordering = order(key.mode, &rows.get(a + key.output), &rows.get(b + key.output));
        if key.descending { ordering.reverse() } else { ordering }
    };
    keys.iter().map(by_key).find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
}
