//! The groups of `GROUP BY`. An aggregate without `GROUP BY` has one group.

use bumpalo::Bump;

use super::accumulator::Accumulator;
use super::columns::Columns;
use super::distinct::Distinct;
use super::eval::{Frame, Row};
use super::kernels::{BATCH_ROWS, Encoding, selected};
use super::keys::{Keys, parts};
use super::scan::Context;
use crate::sql::error::Result;
use crate::sql::memory::Reservation;
use crate::sql::plan::expr::Expr;
use crate::sql::plan::query::{Aggregate, Function, Grouping};
use crate::sql::values::Values;
use crate::store::{TableDef, Value};

/// Groups are numbered in the order of their first rows.
#[derive(Debug, Default)]
pub struct Groups {
    len: usize,
    keys: Keys,
    /// Each group's keys and carried columns.
    heads: Values,
    /// Each group's aggregates.
    accumulators: Vec<Accumulator>,
    /// By the number of the aggregate, up to the last one with `DISTINCT`.
    distinct: Vec<Distinct>,
    /// What the accumulators and `distinct` hold on the heap.
    held: usize,
    row: Values,
    pub(super) reservation: Reservation,
}

/// Whether all of `grouping` is vector kernels over bare columns.
pub fn takes_columns(grouping: &Grouping, def: &TableDef) -> bool {
    let has_kernel = |aggregate: &Aggregate| match aggregate.arguments[..] {
        [] => true,
        [(Expr::Column(column), _)] if !aggregate.distinct => {
            aggregate.function == Function::Count || Encoding::of(&def.columns[column].ty).is_some()
        }
        _ => false,
    };
    grouping.keys.is_empty()
        && grouping.carried.is_empty()
        && grouping.aggregates.iter().all(has_kernel)
}

impl Groups {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn memory(&self) -> usize {
        self.keys.memory() + self.heads.memory() + size_of_val(&self.accumulators[..]) + self.held
    }

    pub fn clear(&mut self) {
        self.keys.clear();
        self.heads.clear();
        self.accumulators.clear();
        self.distinct.clear();
        (self.len, self.held) = (0, 0);
    }

    /// Whether the first aggregate has seen a value.
    pub fn has_value(&self) -> bool {
        self.accumulators.first().is_some_and(|first| first.count > 0)
    }

    /// Adds a group whose head has been written.
    fn open(&mut self, grouping: &Grouping) {
        self.len += 1;
        self.accumulators.extend(grouping.aggregates.iter().map(|_| Accumulator::default()));
    }

    fn open_for(&mut self, cx: &Context<'_>, grouping: &Grouping, row: Row<'_>) -> Result<()> {
        let arena = Bump::new();
        for (key, _) in &grouping.keys {
            self.heads.push(cx.frame(row, &arena).value(key)?);
            cx.reserve(self.heads.memory(), &mut self.reservation)?;
        }
        self.heads.extend(grouping.carried.iter().map(|&column| row.get(column)));
        self.open(grouping);
        cx.reserve(self.memory(), &mut self.reservation)
    }

    /// Without `GROUP BY` there is one group, even of no rows.
    fn ensure_one(&mut self, grouping: &Grouping) {
        if grouping.keys.is_empty() && self.len == 0 {
            self.heads.extend(grouping.carried.iter().map(|_| Value::Null));
            self.open(grouping);
        }
    }

    #[inline]
    fn hold(&mut self, cx: &Context<'_>, growth: usize) -> Result<()> {
        self.held += growth;
        if growth > 0 { cx.reserve(self.memory(), &mut self.reservation) } else { Ok(()) }
    }

    fn distinct(&mut self, index: usize) -> &mut Distinct {
        self.distinct.resize_with(self.distinct.len().max(index + 1), Distinct::default);
        &mut self.distinct[index]
    }

    pub fn add_row(&mut self, cx: &Context<'_>, grouping: &Grouping, row: Row<'_>) -> Result<()> {
        let arena = Bump::new();
        let frame = cx.frame(row, &arena);
        let group = match &grouping.keys[..] {
            [] => 0,
            keys => self.keys.add_row(0, parts(keys), &frame, cx.route.memory_limit)?,
        };
        if group == self.len {
            self.open_for(cx, grouping, row)?;
        }
        (0..grouping.aggregates.len())
            .try_for_each(|index| self.accumulate(cx, grouping, group, index, &frame))
    }

    /// Adds a row to aggregate number `index` of `group`.
    #[inline]
    fn accumulate<'a>(
        &mut self,
        cx: &Context<'_>,
        grouping: &'a Grouping,
        group: usize,
        index: usize,
        frame: &Frame<'a>,
    ) -> Result<()> {
        let aggregate = &grouping.aggregates[index];
        let accumulator = &mut self.accumulators[group * grouping.aggregates.len() + index];
        let growth = match aggregate.arguments.first() {
            None => {
                accumulator.count += 1;
                0
            }
            _ if aggregate.distinct => {
                self.distinct(index).add_row(aggregate, group, frame, cx.route.memory_limit)?
            }
            Some((argument, _)) => accumulator.add(aggregate, frame.value(argument)?)?,
        };
        self.hold(cx, growth)
    }

    /// Adds the selected rows of a leaf, or returns false if their keys have to be computed row by row.
    pub fn add_leaf(
        &mut self,
        cx: &Context<'_>,
        grouping: &Grouping,
        columns: &Columns<'_>,
        mask: &[u8],
    ) -> Result<bool> {
        if grouping.keys.is_empty() {
            if self.len == 0 {
                let Some(first) = selected(mask).next() else { return Ok(true) };
                self.open_for(cx, grouping, columns.row(first))?;
            }
            for (index, aggregate) in grouping.aggregates.iter().enumerate() {
                if aggregate.distinct
                    || !self.accumulators[index].add_leaf(aggregate, columns, mask)?
                {
                    self.accumulate_leaf(cx, grouping, &[0; BATCH_ROWS], index, columns, mask)?;
                }
            }
            return Ok(true);
        }
        let mut groups = [0; BATCH_ROWS];
        if !self.keys.add_leaf(
            parts(&grouping.keys),
            columns,
            mask,
            &mut groups,
            cx.route.memory_limit,
        ) {
            return Ok(false);
        }
        if self.keys.len() > self.len {
            for row in selected(mask) {
                if groups[row] == self.len {
                    self.open_for(cx, grouping, columns.row(row))?;
                }
            }
        }
        for index in 0..grouping.aggregates.len() {
            self.accumulate_leaf(cx, grouping, &groups, index, columns, mask)?;
        }
        Ok(true)
    }

    /// Adds each selected row to aggregate number `index` of its group.
    fn accumulate_leaf(
        &mut self,
        cx: &Context<'_>,
        grouping: &Grouping,
        groups: &[usize; BATCH_ROWS],
        index: usize,
        columns: &Columns<'_>,
        mask: &[u8],
    ) -> Result<()> {
        let (aggregate, width) = (&grouping.aggregates[index], grouping.aggregates.len());
        let growth = if aggregate.distinct {
            let (growth, is_added) = self.distinct(index).add_leaf(
                aggregate,
                groups,
                columns,
                mask,
                cx.route.memory_limit,
            )?;
            self.hold(cx, growth)?;
            is_added.then_some(0)
        } else {
            let place = |row: usize| groups[row] * width + index;
            Accumulator::add_leaf_to_each(&mut self.accumulators, place, aggregate, columns, mask)?
        };
        match growth {
            Some(growth) => self.hold(cx, growth),
            None => selected(mask).try_for_each(|row| {
                let arena = Bump::new();
                self.accumulate(
                    cx,
                    grouping,
                    groups[row],
                    index,
                    &cx.frame(columns.row(row), &arena),
                )
            }),
        }
    }

    /// Adds `rows` to a grouping that only counts rows.
    pub fn add_count(&mut self, grouping: &Grouping, rows: u64) {
        self.ensure_one(grouping);
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.count += rows);
    }

    /// Adds the groups of later rows.
    pub fn merge(&mut self, cx: &Context<'_>, grouping: &Grouping, later: Self) -> Result<()> {
        let width = grouping.keys.len() + grouping.carried.len();
        let mut groups = self.keys.merge(&later.keys, &[0]);
        // The one group of no keys is not among them.
        groups.resize(later.len, 0);
        let mut states = later.accumulators.into_iter();
        for (theirs, &group) in groups.iter().enumerate() {
            if group == self.len {
                self.heads.extend_from(&later.heads, theirs * width, width);
                self.open(grouping);
            }
            let ours = &mut self.accumulators[group * grouping.aggregates.len()..];
            for ((aggregate, accumulator), state) in
                grouping.aggregates.iter().zip(ours).zip(&mut states)
            {
                self.held += accumulator.merge(aggregate, state)?;
            }
        }
        for (index, theirs) in later.distinct.iter().enumerate() {
            self.held += self.distinct(index).merge(theirs, &groups);
        }
        cx.reserve(self.memory(), &mut self.reservation)
    }

    /// Completes the aggregates once all rows have been added.
    pub fn conclude(&mut self, grouping: &Grouping) -> Result<()> {
        self.ensure_one(grouping);
        for (index, (distinct, aggregate)) in
            self.distinct.drain(..).zip(&grouping.aggregates).enumerate()
        {
            distinct.visit(aggregate, |group, value| {
                let accumulator = &mut self.accumulators[group * grouping.aggregates.len() + index];
                accumulator.add(aggregate, value).map(drop)
            })?;
        }
        Ok(())
    }

    /// The row of group `number`.
    pub fn row(&mut self, grouping: &Grouping, number: usize) -> Result<Row<'_>> {
        let width = grouping.keys.len() + grouping.carried.len();
        self.row.clear();
        self.row.extend_from(&self.heads, number * width, width);
        for (accumulator, aggregate) in
            self.accumulators[number * grouping.aggregates.len()..].iter().zip(&grouping.aggregates)
        {
            accumulator.finish(aggregate, &mut self.row)?;
        }
        Ok(Row::Buffered(&self.row, 0))
    }
}
