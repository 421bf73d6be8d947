//! The running state of one aggregate in one group.

use hashbrown::HashMap;

use super::arithmetic::quotient;
use super::compare::{compare, integer, write_key};
use super::eval::Frame;
use super::kernels::{self, BATCH_ROWS, Encoding};
use crate::sql::error::{Result, SqlError};
use crate::sql::plan::expr::Expr;
use crate::sql::plan::query::{Aggregate, Function};
use crate::sql::values::Values;
use crate::store::{Batch, Decimal, Lane, OwnedValue, TableDef, Value};

/// What an entry of a `DISTINCT` set takes beside its key.
const DISTINCT_ENTRY_BYTES: usize = 32 + size_of::<OwnedValue>();

#[derive(Debug, Default)]
pub struct Accumulator {
    /// How many values were not NULL.
    pub count: u64,
    state: State,
}

#[derive(Debug, Default)]
enum State {
    #[default]
    Empty,
    /// An exact sum, while it fits.
    Units {
        sum: i128,
        scale: u8,
    },
    Wide(Box<Decimal>),
    Double(f64),
    Extreme(Box<OwnedValue>),
    Distinct(Box<HashMap<Box<[u8]>, OwnedValue>>),
}

/// The column that an aggregate can read a leaf at a time: `Some(None)` for `COUNT(*)`.
pub fn lane_of(aggregate: &Aggregate, def: &TableDef) -> Option<Option<(usize, Encoding)>> {
    match aggregate.arguments[..] {
        [] => Some(None),
        [(Expr::Column(column), _)] if !aggregate.distinct => {
            match Encoding::of(&def.columns[column].ty) {
                // A count reads only which rows are NULL.
                None if aggregate.function == Function::Count => {
                    Some(Some((column, Encoding::Temporal)))
                }
                encoding => Some(Some((column, encoding?))),
            }
        }
        _ => None,
    }
}

impl Accumulator {
    /// Adds a row, and returns how many more bytes that took.
    #[inline]
    pub fn add_row<'a>(
        &mut self,
        aggregate: &'a Aggregate,
        frame: &Frame<'a>,
        key: &mut Vec<u8>,
    ) -> Result<usize> {
        match &aggregate.arguments[..] {
            [] => self.count += 1,
            [(argument, _)] if !aggregate.distinct => {
                return self.add(aggregate, frame.value(argument)?);
            }
            arguments => {
                key.clear();
                let mut value = Value::Null;
                for (argument, mode) in arguments {
                    value = frame.value(argument)?;
                    if value.is_null() {
                        return Ok(0);
                    }
                    write_key(*mode, &value, key);
                }
                let value = if aggregate.function == Function::Count { Value::Null } else { value };
                return Ok(self.add_distinct(key, value));
            }
        }
        Ok(0)
    }

    fn add_distinct(&mut self, key: &[u8], value: Value<'_>) -> usize {
        if matches!(self.state, State::Empty) {
            self.state = State::Distinct(Box::default());
        }
        match &mut self.state {
            State::Distinct(seen) if !seen.contains_key(key) => {
                seen.insert(key.into(), value.into());
                key.len() + DISTINCT_ENTRY_BYTES
            }
            _ => 0,
        }
    }

    #[inline]
    fn add(&mut self, aggregate: &Aggregate, value: Value<'_>) -> Result<usize> {
        if value.is_null() {
            return Ok(0);
        }
        self.count += 1;
        match aggregate.function {
            Function::Count => {}
            Function::Sum | Function::Average if aggregate.floating => {
                self.add_double(value.to_f64())
            }
            Function::Sum | Function::Average => match integer(&value) {
                Some(whole) => self.add_units(whole, 0)?,
                None => self.add_decimal(value.to_decimal().ok_or_else(overflow)?)?,
            },
            Function::Min | Function::Max => return Ok(self.add_candidate(aggregate, value)),
        }
        Ok(0)
    }

    fn add_double(&mut self, x: f64) {
        self.state =
            State::Double(if let State::Double(sum) = self.state { sum + x } else { 0.0 + x });
    }

    #[inline]
    fn add_units(&mut self, units: i128, scale: u8) -> Result<()> {
        match &mut self.state {
            State::Units { sum, scale: own }
                if *own == scale
                    && let Some(total) = sum.checked_add(units) =>
            {
                *sum = total
            }
            State::Empty => self.state = State::Units { sum: units, scale },
            _ => return self.add_wide(Decimal::new(units, scale)),
        }
        Ok(())
    }

    fn add_decimal(&mut self, decimal: Decimal) -> Result<()> {
        match decimal.units() {
            Some(units) => self.add_units(units, decimal.scale()),
            None => self.add_wide(decimal),
        }
    }

    fn add_wide(&mut self, decimal: Decimal) -> Result<()> {
        self.state =
            State::Wide(Box::new(self.exact_sum().checked_add(decimal).ok_or_else(overflow)?));
        Ok(())
    }

    fn exact_sum(&self) -> Decimal {
        match &self.state {
            State::Units { sum, scale } => Decimal::new(*sum, *scale),
            State::Wide(sum) => **sum,
            _ => Decimal::new(0, 0),
        }
    }

    fn add_candidate(&mut self, aggregate: &Aggregate, value: Value<'_>) -> usize {
        let length = |value: Value<'_>| value.bytes().map_or(0, <[u8]>::len);
        let State::Extreme(best) = &mut self.state else {
            self.state = State::Extreme(Box::new(value.into()));
            return size_of::<OwnedValue>() + length(value);
        };
        let ordering = compare(aggregate.arguments[0].1, &value, &best.as_value());
        if !ordering.is_some_and(|ordering| {
            if aggregate.function == Function::Max { ordering.is_gt() } else { ordering.is_lt() }
        }) {
            return 0;
        }
        let growth = length(value).saturating_sub(length(best.as_value()));
        **best = value.into();
        growth
    }

    /// Adds the selected rows of a batch, for an aggregate that [`lane_of`] gave `lane` for.
    pub fn add_lane(
        &mut self,
        aggregate: &Aggregate,
        lane: Option<(usize, Encoding)>,
        batch: &Batch<'_>,
        mask: &[u8],
    ) -> Result<()> {
        let mut present;
        let mask = match lane.and_then(|(column, _)| batch.nulls(column)) {
            None => mask,
            Some(nulls) => {
                present = [0; BATCH_ROWS];
                present[..mask.len()].copy_from_slice(mask);
                kernels::keep_nulls(nulls, false, &mut present);
                &present[..mask.len()]
            }
        };
        let count = kernels::count(mask);
        self.count += count;
        let Some((column, encoding)) = lane.filter(|_| count > 0) else { return Ok(()) };
        match (aggregate.function, encoding) {
            (Function::Count, _) => {}
            (Function::Min | Function::Max, _) => {
                if let Some(best) = kernels::extreme(
                    batch.lane(column),
                    encoding,
                    aggregate.function == Function::Max,
                    mask,
                ) {
                    self.add_candidate(aggregate, batch.row(best).get(column));
                }
            }
            (_, Encoding::Units { scale }) => {
                self.add_units(kernels::sum(batch.lane(column), false, mask), scale)?
            }
            // One after another, since rounding makes the order of a floating-point sum matter.
            (_, Encoding::Double) if let Lane::I64(cells) = batch.lane(column) => {
                let selected = cells.iter().zip(mask).filter(|(_, selected)| **selected != 0);
                selected.for_each(|(&cell, _)| self.add_double(f64::from_bits(cell as u64)));
            }
            _ => self.add_units(kernels::sum(batch.lane(column), true, mask), 0)?,
        }
        Ok(())
    }

    /// Adds the state of later rows, and returns how many more bytes that took.
    pub fn merge(&mut self, aggregate: &Aggregate, later: Self) -> Result<usize> {
        self.count += later.count;
        match later.state {
            State::Empty => {}
            State::Units { sum, scale } => self.add_units(sum, scale)?,
            State::Wide(sum) => self.add_wide(*sum)?,
            State::Double(sum) => self.add_double(sum),
            State::Extreme(best) => return Ok(self.add_candidate(aggregate, best.as_value())),
            State::Distinct(seen) => {
                return Ok(seen
                    .iter()
                    .map(|(key, value)| self.add_distinct(key, value.as_value()))
                    .sum());
            }
        }
        Ok(0)
    }

    /// Appends the aggregate's result to `row`.
    pub fn finish(&self, aggregate: &Aggregate, row: &mut Values) -> Result<()> {
        row.push(match (&self.state, aggregate.function) {
            (State::Distinct(seen), Function::Count) => Value::Int(seen.len() as i64),
            (State::Distinct(seen), _) => {
                let mut values: Vec<_> = seen.iter().collect();
                values.sort_unstable_by_key(|(key, _)| *key);
                let mut total = Self::default();
                for (_, value) in values {
                    total.add(aggregate, value.as_value())?;
                }
                return total.finish(aggregate, row);
            }
            (_, Function::Count) => Value::Int(self.count as i64),
            (State::Empty, _) => Value::Null,
            (State::Extreme(best), _) => best.as_value(),
            (State::Double(sum), _) if !sum.is_finite() => {
                return Err(SqlError::out_of_range("DOUBLE"));
            }
            (State::Double(sum), Function::Average) => Value::Double(sum / self.count as f64),
            (State::Double(sum), _) => Value::Double(*sum),
            (_, Function::Average) => {
                Value::Decimal(quotient(self.exact_sum(), self.count.into()).ok_or_else(overflow)?)
            }
            _ => Value::Decimal(self.exact_sum()),
        });
        Ok(())
    }
}

fn overflow() -> SqlError {
    SqlError::out_of_range("DECIMAL")
}
