//! The running state of one aggregate in one group.

use super::arithmetic::quotient;
use super::columns::{Columns, Numbers, Scratch};
use super::compare::{compare, integer};
use super::kernels::{self, Encoding, selected};
use crate::sql::error::{Result, SqlError};
use crate::sql::plan::query::{Aggregate, Function};
use crate::sql::values::Values;
use crate::store::{Decimal, OwnedValue, Value};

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
    /// With its rank in a leaf's array, if it came from one.
    Extreme(Box<OwnedValue>, Option<i64>),
}

impl Accumulator {
    /// Adds a value, and returns how many more bytes that took.
    #[inline]
    pub fn add(&mut self, aggregate: &Aggregate, value: Value<'_>) -> Result<usize> {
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
            Function::Min | Function::Max => return Ok(self.add_candidate(aggregate, value, None)),
        }
        Ok(0)
    }

    #[inline]
    fn add_double(&mut self, x: f64) {
        self.state =
            State::Double(if let State::Double(sum) = self.state { sum + x } else { 0.0 + x });
    }

    #[inline(always)]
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

    #[cold]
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

    fn add_candidate(
        &mut self,
        aggregate: &Aggregate,
        value: Value<'_>,
        rank: Option<i64>,
    ) -> usize {
        let length = |value: Value<'_>| value.string_len();
        let State::Extreme(best, best_rank) = &mut self.state else {
            self.state = State::Extreme(Box::new(value.into()), rank);
            return size_of::<OwnedValue>() + length(value);
        };
        let ordering = compare(aggregate.arguments[0].1, &value, &best.as_value());
        if !ordering.is_some_and(|ordering| {
            if aggregate.function == Function::Max { ordering.is_gt() } else { ordering.is_lt() }
        }) {
            return 0;
        }
        let growth = length(value).saturating_sub(length(best.as_value()));
        (**best, *best_rank) = (value.into(), rank);
        growth
    }

    /// Adds the selected rows of a leaf with the vector kernels, or returns false if they cannot do it.
    pub fn add_leaf(
        &mut self,
        aggregate: &Aggregate,
        columns: &Columns<'_>,
        mask: &[u8],
    ) -> Result<bool> {
        let mut scratch = Scratch::default();
        let argument = aggregate.arguments.first().map(|(argument, _)| argument);
        let Some(argument) = argument.filter(|_| aggregate.function != Function::Count) else {
            let Some(present) = columns.present(argument, mask, &mut scratch) else {
                return Ok(false);
            };
            self.count += kernels::count(present);
            return Ok(true);
        };
        let Some(numbers) = columns.numbers(argument, mask, &mut scratch) else { return Ok(false) };
        let Numbers { lane, encoding, present } = numbers;
        let count = kernels::count(present);
        self.count += count;
        match (aggregate.function, encoding) {
            _ if count == 0 => {}
            (Function::Min | Function::Max, _) => {
                let greatest = aggregate.function == Function::Max;
                if let Some(best) = kernels::extreme(lane, encoding, greatest, present) {
                    columns
                        .with(argument, best, |best| self.add_candidate(aggregate, best, None))?;
                }
            }
            // One after another, since rounding makes the order of a floating-point sum matter.
            (_, Encoding::Double) => selected(present)
                .for_each(|row| self.add_double(f64::from_bits(numbers.cell(row) as u64))),
            (_, Encoding::Units { scale }) => {
                self.add_units(kernels::sum(lane, false, present), scale)?
            }
            _ => self.add_units(kernels::sum(lane, true, present), 0)?,
        }
        Ok(true)
    }

    /// Adds each selected row of a leaf to the one of `all` that is at its `place`. Returns how many
    /// more bytes that took, or `None` if the argument has to be computed row by row.
    #[inline]
    pub fn add_leaf_to_each(
        all: &mut [Self],
        place: impl Fn(usize) -> usize,
        aggregate: &Aggregate,
        columns: &Columns<'_>,
        mask: &[u8],
    ) -> Result<Option<usize>> {
        let mut scratch = Scratch::default();
        let argument = aggregate.arguments.first().map(|(argument, _)| argument);
        let Some(argument) = argument.filter(|_| aggregate.function != Function::Count) else {
            let Some(present) = columns.present(argument, mask, &mut scratch) else {
                return Ok(None);
            };
            selected(present).for_each(|row| all[place(row)].count += 1);
            return Ok(Some(0));
        };
        let Some(numbers) = columns.numbers(argument, mask, &mut scratch) else { return Ok(None) };
        let mut growth = 0;
        let rows = selected(numbers.present).map(|row| (row, numbers.cell(row)));
        match (aggregate.function, numbers.encoding) {
            (Function::Min | Function::Max, encoding) => {
                let flip = if aggregate.function == Function::Max { 0 } else { -1 };
                for (row, cell) in rows {
                    let (this, rank) = (&mut all[place(row)], Some(encoding.rank(cell) ^ flip));
                    this.count += 1;
                    if !matches!(this.state, State::Extreme(_, best) if best >= rank) {
                        growth += columns.with(argument, row, |value| {
                            this.add_candidate(aggregate, value, rank)
                        })?;
                    }
                }
            }
            (_, Encoding::Units { scale }) => {
                for (row, cell) in rows {
                    let this = &mut all[place(row)];
                    this.count += 1;
                    this.add_units(cell.into(), scale)?;
                }
            }
            (_, encoding) => {
                for (row, cell) in rows {
                    let value = match encoding {
                        Encoding::Double => Value::Double(f64::from_bits(cell as u64)),
                        _ => Value::UInt(cell as u64),
                    };
                    all[place(row)].add(aggregate, value)?;
                }
            }
        }
        Ok(Some(growth))
    }

    /// Adds the state of later rows, and returns how many more bytes that took.
    pub fn merge(&mut self, aggregate: &Aggregate, later: Self) -> Result<usize> {
        self.count += later.count;
        match later.state {
            State::Empty => {}
            State::Units { sum, scale } => self.add_units(sum, scale)?,
            State::Wide(sum) => self.add_wide(*sum)?,
            State::Double(sum) => self.add_double(sum),
            State::Extreme(best, rank) => {
                return Ok(self.add_candidate(aggregate, best.as_value(), rank));
            }
        }
        Ok(0)
    }

    /// Appends the aggregate's result to `row`.
    pub fn finish(&self, aggregate: &Aggregate, row: &mut Values) -> Result<()> {
        row.push(match (&self.state, aggregate.function) {
            (_, Function::Count) => Value::Int(self.count as i64),
            (State::Empty, _) => Value::Null,
            (State::Extreme(best, _), _) => best.as_value(),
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
