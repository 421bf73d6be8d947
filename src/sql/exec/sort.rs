//! Buffers the result rows that have to be sorted.
//!
//! Under `LIMIT` or `DISTINCT` the buffer is sorted and cut each time that it doubles, so its size follows the
//! result and not the table.

use bumpalo::Bump;

use super::columns::Columns;
use super::eval::Row;
use super::kernels::{self, BATCH_ROWS, Encoding, selected};
use super::keys::{Keys, Parts};
use super::order::{Entry, compare_entries, compare_rows, sort};
use super::readers::{Reader, readers};
use super::scan::Context;
use crate::sql::error::Result;
use crate::sql::memory::{Reservation, WorkingMemory};
use crate::sql::plan::expr::Expr;
use crate::sql::plan::query::{Query, SortKey};
use crate::sql::values::Values;
use crate::store::{Lane, Value};

/// Fewer rows than this are not worth cutting.
const FIRST_CUT: usize = 256;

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
    pub(super) spare: Values,
    pub(super) reservation: Reservation,
}

fn key_parts(query: &Query) -> impl Parts<'_> {
    query.order.iter().map(|key| (&query.outputs[key.output], key.mode))
}

impl Sorter {
    #[inline]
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

    /// Gives `then` output number `index` of the row at `position`.
    #[inline(always)]
    pub fn with<T>(&self, position: usize, index: usize, then: impl FnOnce(Value<'_>) -> T) -> T {
        self.rows.with(self.entries[position].start + index, then)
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
            && seen.len() > seen.add_row(0, key_parts(cx.query), &frame, cx.route.memory_limit)?
        {
            return Ok(());
        }
        self.entries.push(Entry { rank, start: self.rows.len() });
        for output in &cx.query.outputs {
            self.rows.push(frame.value(output)?);
            cx.reserve(self.memory(), &mut self.reservation)?;
        }
        self.cut_if_due(cx)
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
            // What has keys has ranks, so the rows that are marked as seen here are not offered again.
            if !seen.add_leaf(
                key_parts(cx.query),
                columns,
                mask,
                &mut numbers,
                cx.route.memory_limit,
            ) {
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
        self.keep_candidates(cx, ranks, kept);
        if let Some(last) = self.last_wanted
            && kernels::count(kept) > 0
            && let Some(readers) = readers(columns.batch, outputs)
        {
            let output = |row, index: usize| readers[index].with(row, |value| value);
            kernels::retain(kept, |row| {
                ranks[row] < last.rank
                    || !self.is_past(order, last.rank, |index| output(row, index))
            });
        }
        if kernels::count(kept) > 0 {
            self.copy(cx, columns, ranks, kept)?;
            self.cut_if_due(cx)?;
        }
        cx.reserve(self.memory(), &mut self.reservation).map(|()| true)
    }

    /// Adds the outputs of the selected rows, a column at a time.
    fn copy(
        &mut self,
        cx: &Context<'_>,
        columns: &Columns<'_>,
        ranks: &[i64],
        mask: &[u8],
    ) -> Result<()> {
        let (first, width) = (self.rows.len(), cx.query.outputs.len());
        let count = kernels::count(mask) as usize;
        let places = |index: usize| {
            selected(mask).zip((0..count).map(move |nth| first + nth * width + index))
        };
        self.entries.reserve(count);
        places(0).for_each(|(row, start)| self.entries.push(Entry { rank: ranks[row], start }));
        self.rows.push_nulls(count * width);
        for (index, output) in cx.query.outputs.iter().enumerate() {
            match *output {
                Expr::Column(column)
                    if count == mask.len()
                        && let Some(Lane::Bytes(texts)) = columns.batch.plain_lane(column) =>
                {
                    let lengths = (0..count).map(|row| texts.get(row).len());
                    self.rows.set_texts(first + index, width, texts.joined(), lengths);
                }
                Expr::Column(column) => {
                    let reader = Reader::of(columns.batch, column);
                    for (row, place) in places(index) {
                        reader.with(
                            row,
                            #[inline(always)]
                            |value| self.rows.set(place, value),
                        );
                    }
                }
                _ => places(index).try_for_each(|(row, place)| {
                    columns.with(output, row, |value| self.rows.set(place, value))?;
                    cx.reserve(self.memory(), &mut self.reservation)
                })?,
            }
            cx.reserve(self.memory(), &mut self.reservation)?;
        }
        Ok(())
    }

    /// Keeps the rows whose ranks could be in the result.
    fn keep_candidates(&self, cx: &Context<'_>, ranks: &[i64], mask: &mut [u8]) {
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
        self.cut_if_due(cx)?;
        cx.reserve(self.memory(), &mut self.reservation)
    }

    #[inline]
    fn cut_if_due(&mut self, cx: &Context<'_>) -> Result<()> {
        let half = self.len() / 2;
        if self.len() >= FIRST_CUT
            && half >= self.survivors
            && (cx.query.distinct || half as u64 >= cx.route.wanted)
        {
            self.cut(cx)?;
        }
        Ok(())
    }

    fn cut(&mut self, cx: &Context<'_>) -> Result<()> {
        let before = self.len();
        self.sort(cx);
        let dropped_many = self.len() < before - before / 8;
        if dropped_many {
            self.compact(cx)?;
        }
        self.survivors = self.len();
        if self.len() as u64 == cx.route.wanted {
            (self.last_wanted, self.seen) = (self.entries.last().copied(), None);
        } else if dropped_many {
            self.seen.get_or_insert_default();
        }
        Ok(())
    }

    /// Copies the rows that still have entries to a new buffer. Both count towards the limit meanwhile.
    fn compact(&mut self, cx: &Context<'_>) -> Result<()> {
        let held = self.memory();
        self.spare.clear();
        for entry in &mut self.entries {
            let start = std::mem::replace(&mut entry.start, self.spare.len());
            self.spare.extend_from(&self.rows, start, cx.query.outputs.len());
            cx.reserve(held + self.spare.memory(), &mut self.reservation)?;
        }
        std::mem::swap(&mut self.rows, &mut self.spare);
        if self.spare.memory() > WorkingMemory::UNCOUNTED {
            self.spare = Values::default();
        }
        Ok(())
    }

    /// Sorts the rows, and drops duplicates and those past the limit. Rows that tie stay in their order.
    pub fn sort(&mut self, cx: &Context<'_>) {
        let (rows, keys) = (&self.rows, &cx.query.order);
        sort(rows, keys, &mut self.entries);
        if cx.query.distinct {
            self.entries
                .dedup_by(|a, b| a.rank == b.rank && compare_entries(rows, keys, a, b).is_eq());
        }
        self.entries.truncate(cx.route.wanted.try_into().unwrap_or(usize::MAX));
    }
}
