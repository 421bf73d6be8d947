//! The values that one aggregate with `DISTINCT` has seen, in all groups.

use super::columns::Columns;
use super::compare::order;
use super::eval::Frame;
use super::kernels::{BATCH_ROWS, selected};
use super::keys::{Keys, parts};
use crate::sql::error::Result;
use crate::sql::plan::expr::Mode;
use crate::sql::plan::query::{Aggregate, Function};
use crate::sql::values::Values;
use crate::store::Value;

/// Each way of adding to it returns how many more bytes that took.
#[derive(Debug, Default)]
pub struct Distinct {
    /// Owned by their groups.
    keys: Keys,
    /// The value of each key, unless they are only counted.
    values: Values,
}

impl Distinct {
    fn memory(&self) -> usize {
        self.keys.memory() + self.values.memory()
    }

    pub fn add_row<'a>(
        &mut self,
        aggregate: &'a Aggregate,
        group: usize,
        frame: &Frame<'a>,
        limit: usize,
    ) -> Result<usize> {
        let before = self.memory();
        let number = self.keys.add_row(group, parts(&aggregate.arguments), frame, limit)?;
        if aggregate.function != Function::Count && number == self.values.len() {
            self.values.push(frame.value(&aggregate.arguments[0].0)?);
        }
        Ok(self.memory() - before)
    }

    /// Also returns false if the arguments have to be computed row by row. The first of them may have been added.
    pub fn add_leaf(
        &mut self,
        aggregate: &Aggregate,
        groups: &[usize; BATCH_ROWS],
        columns: &Columns<'_>,
        mask: &[u8],
        limit: usize,
    ) -> Result<(usize, bool)> {
        let (before, mut numbers) = (self.memory(), *groups);
        if !self.keys.add_leaf(parts(&aggregate.arguments), columns, mask, &mut numbers, limit) {
            return Ok((self.memory() - before, false));
        }
        if aggregate.function != Function::Count {
            for row in selected(mask) {
                if numbers[row] == self.values.len() {
                    columns
                        .with(&aggregate.arguments[0].0, row, |value| self.values.push(value))?;
                }
            }
        }
        Ok((self.memory() - before, true))
    }

    /// Adds what later rows have seen. `groups` has our number for each of their groups.
    pub fn merge(&mut self, later: &Self, groups: &[usize]) -> usize {
        let before = self.memory();
        for (theirs, ours) in self.keys.merge(&later.keys, groups).into_iter().enumerate() {
            if theirs < later.values.len() && ours == self.values.len() {
                self.values.push(later.values.get(theirs));
            }
        }
        self.memory() - before
    }

    /// Calls `each` with every group and value. Floating-point values come in order, as MySQL adds them.
    pub fn visit(
        &self,
        aggregate: &Aggregate,
        mut each: impl FnMut(usize, Value<'_>) -> Result<()>,
    ) -> Result<()> {
        if aggregate.function == Function::Count {
            return self.keys.without_nulls().try_for_each(|(_, group)| each(group, Value::Int(1)));
        }
        let mut keys: Vec<_> = self.keys.without_nulls().collect();
        if aggregate.floating {
            keys.sort_unstable_by(|a, b| {
                order(Mode::Number, &self.values.get(a.0), &self.values.get(b.0))
            });
        }
        keys.into_iter().try_for_each(|(number, group)| each(group, self.values.get(number)))
    }
}
