//! The hash table of `GROUP BY`. An aggregate without `GROUP BY` is its one group.

use std::hash::BuildHasher;

use bumpalo::Bump;
use hashbrown::{DefaultHashBuilder, HashTable};

use super::accumulator::{Accumulator, lane_of};
use super::compare::write_key;
use super::eval::Row;
use super::scan::Context;
use crate::sql::error::Result;
use crate::sql::memory::Reservation;
use crate::sql::plan::query::Grouping;
use crate::sql::values::Values;
use crate::store::{Batch, TableDef, Value};

/// What a group takes in the hash table and the list of key ends.
const GROUP_BYTES: usize = 32;

/// Groups are numbered in the order of their first rows.
#[derive(Debug, Default)]
pub struct Groups {
    numbers: HashTable<(u64, usize)>,
    hasher: DefaultHashBuilder,
    /// The encoded keys, end to end.
    keys: Vec<u8>,
    key_ends: Vec<usize>,
    /// Each group's keys and carried columns.
    heads: Values,
    accumulators: Vec<Accumulator>,
    /// What the accumulators hold on the heap.
    held: usize,
    key: Vec<u8>,
    row: Values,
    pub(super) reservation: Reservation,
}

/// Whether all of `grouping` can be computed a column at a time.
pub fn takes_columns(grouping: &Grouping, def: &TableDef) -> bool {
    grouping.keys.is_empty()
        && grouping.carried.is_empty()
        && grouping.aggregates.iter().all(|aggregate| lane_of(aggregate, def).is_some())
}

impl Groups {
    pub fn len(&self) -> usize {
        self.key_ends.len()
    }

    pub fn memory(&self) -> usize {
        self.keys.len()
            + self.len() * GROUP_BYTES
            + self.heads.memory()
            + size_of_val(&self.accumulators[..])
            + self.held
    }

    pub fn clear(&mut self) {
        self.numbers.clear();
        self.keys.clear();
        self.key_ends.clear();
        self.heads.clear();
        self.accumulators.clear();
        self.held = 0;
    }

    /// Whether the first aggregate has seen a value.
    pub fn has_value(&self) -> bool {
        self.accumulators.first().is_some_and(|first| first.count > 0)
    }

    fn key_of(&self, number: usize) -> &[u8] {
        &self.keys
            [number.checked_sub(1).map_or(0, |before| self.key_ends[before])..self.key_ends[number]]
    }

    /// The number of the group with `self.key`, and whether it is new and needs its head.
    #[inline]
    fn find_or_add(&mut self, grouping: &Grouping) -> (usize, bool) {
        if grouping.keys.is_empty() && self.len() == 1 {
            return (0, false);
        }
        let hash = self.hasher.hash_one(&self.key[..]);
        if let Some(&(_, number)) =
            self.numbers.find(hash, |&(own, number)| own == hash && self.key_of(number) == self.key)
        {
            return (number, false);
        }
        let number = self.len();
        self.numbers.insert_unique(hash, (hash, number), |&(hash, _)| hash);
        self.keys.extend_from_slice(&self.key);
        self.key_ends.push(self.keys.len());
        self.accumulators.resize_with(self.len() * grouping.aggregates.len(), Accumulator::default);
        (number, true)
    }

    pub fn add_row(&mut self, cx: &Context<'_>, grouping: &Grouping, row: Row<'_>) -> Result<()> {
        let arena = Bump::new();
        let frame = cx.frame(row, &arena);
        self.key.clear();
        for (key, mode) in &grouping.keys {
            write_key(*mode, &frame.value(key)?, &mut self.key);
        }
        let (number, is_new) = self.find_or_add(grouping);
        if is_new {
            for (key, _) in &grouping.keys {
                self.heads.push(frame.value(key)?);
            }
            self.heads.extend(grouping.carried.iter().map(|&column| row.get(column)));
        }
        let mut growth = 0;
        for (accumulator, aggregate) in self.accumulators[number * grouping.aggregates.len()..]
            .iter_mut()
            .zip(&grouping.aggregates)
        {
            growth += accumulator.add_row(aggregate, &frame, &mut self.key)?;
        }
        self.held += growth;
        if is_new || growth > 0 { cx.reserve(self.memory(), &mut self.reservation) } else { Ok(()) }
    }

    /// Adds the selected rows of a batch to a grouping that [`takes_columns`].
    pub fn add_batch(
        &mut self,
        grouping: &Grouping,
        def: &TableDef,
        batch: &Batch<'_>,
        mask: &[u8],
    ) -> Result<()> {
        self.ensure_one(grouping);
        for (accumulator, aggregate) in self.accumulators.iter_mut().zip(&grouping.aggregates) {
            accumulator.add_lane(aggregate, lane_of(aggregate, def).flatten(), batch, mask)?;
        }
        Ok(())
    }

    /// Adds `rows` to a grouping that only counts rows.
    pub fn add_count(&mut self, grouping: &Grouping, rows: u64) {
        self.ensure_one(grouping);
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.count += rows);
    }

    /// Without `GROUP BY` there is one group, even of no rows.
    pub fn ensure_one(&mut self, grouping: &Grouping) {
        self.key.clear();
        if grouping.keys.is_empty() && self.find_or_add(grouping).1 {
            self.heads.extend(grouping.carried.iter().map(|_| Value::Null));
        }
    }

    /// Adds the groups of later rows.
    pub fn merge(&mut self, cx: &Context<'_>, grouping: &Grouping, mut later: Self) -> Result<()> {
        let width = grouping.keys.len() + grouping.carried.len();
        let mut states = std::mem::take(&mut later.accumulators).into_iter();
        for theirs in 0..later.len() {
            self.key.clear();
            self.key.extend_from_slice(later.key_of(theirs));
            let (number, is_new) = self.find_or_add(grouping);
            if is_new {
                self.heads.extend(later.heads.range(theirs * width, width));
            }
            let ours = &mut self.accumulators[number * grouping.aggregates.len()..];
            for ((aggregate, accumulator), state) in
                grouping.aggregates.iter().zip(ours).zip(&mut states)
            {
                self.held += accumulator.merge(aggregate, state)?;
            }
        }
        cx.reserve(self.memory(), &mut self.reservation)
    }

    /// The row of group `number`.
    pub fn row(&mut self, grouping: &Grouping, number: usize) -> Result<Row<'_>> {
        let width = grouping.keys.len() + grouping.carried.len();
        self.row.clear();
        self.row.extend(self.heads.range(number * width, width));
        for (accumulator, aggregate) in
            self.accumulators[number * grouping.aggregates.len()..].iter().zip(&grouping.aggregates)
        {
            accumulator.finish(aggregate, &mut self.row)?;
        }
        Ok(Row::Buffered(&self.row, 0))
    }
}
