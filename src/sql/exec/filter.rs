//! The terms that an access leaves to be checked, split into column tests and row tests.

use bumpalo::Bump;

use super::compare::{integer, ordered_bits};
use super::eval::{Frame, Row};
use super::kernels::{self, Encoding};
use crate::sql::error::Result;
use crate::sql::plan::expr::{Comparison, Expr};
use crate::sql::values::{Params, Values};
use crate::store::{Batch, TableDef, Value};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    columns: Vec<ColumnTest>,
    /// The other terms, by their number in the plan.
    rows: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
enum ColumnTest {
    Between { column: usize, encoding: Encoding, low: i64, high: i64, negated: bool },
    Null { column: usize, wanted: bool },
}

impl Filter {
    /// Takes the `terms` that are not `applied`. Column tests are used only if the table's `def` is given.
    pub fn prepare(
        &mut self,
        terms: &[Expr],
        applied: &[bool],
        def: Option<&TableDef>,
        slots: &Values,
    ) {
        self.columns.clear();
        self.rows.clear();
        for (number, term) in
            terms.iter().enumerate().filter(|(number, _)| applied.get(*number) != Some(&true))
        {
            match def.and_then(|def| column_test(term, def, slots)) {
                Some(test) => self.add(test),
                None => self.rows.push(number),
            }
        }
    }

    /// Folds the two halves of a `BETWEEN` into one pass.
    fn add(&mut self, test: ColumnTest) {
        if let ColumnTest::Between { column, low, high, negated: false, .. } = test
            && let Some(ColumnTest::Between {
                column: last,
                low: last_low,
                high: last_high,
                negated: false,
                ..
            }) = self.columns.last_mut()
            && *last == column
        {
            (*last_low, *last_high) = (low.max(*last_low), high.min(*last_high));
        } else {
            self.columns.push(test);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty() && self.rows.is_empty()
    }

    pub fn has_row_tests(&self) -> bool {
        !self.rows.is_empty()
    }

    /// Clears the mask of the rows that fail a column test.
    pub fn test_columns(&self, batch: &Batch<'_>, mask: &mut [u8]) {
        for test in &self.columns {
            let (column, wants_null) = match *test {
                ColumnTest::Between { column, encoding, low, high, negated } => {
                    kernels::keep_between(batch.lane(column), encoding, low, high, negated, mask);
                    (column, false)
                }
                ColumnTest::Null { column, wanted } => (column, wanted),
            };
            match batch.nulls(column) {
                Some(nulls) => kernels::keep_nulls(nulls, wants_null, mask),
                None if wants_null => mask.fill(0),
                None => {}
            }
        }
    }

    #[inline]
    pub fn test_row(&self, terms: &[Expr], row: Row<'_>, params: &Params) -> Result<bool> {
        if self.rows.is_empty() {
            return Ok(true);
        }
        Frame { row, params, arena: &Bump::new() }
            .passes(self.rows.iter().map(|&number| &terms[number]))
    }
}

fn column_test(term: &Expr, def: &TableDef, slots: &Values) -> Option<ColumnTest> {
    let (inner, negated) =
        if let Expr::Not(inner) = term { (&**inner, true) } else { (term, false) };
    if let Expr::IsNull(operand) = inner
        && let Expr::Column(column) = **operand
    {
        return Some(ColumnTest::Null { column, wanted: !negated });
    }
    let (column, comparison, _, slot) = term.as_column_test()?;
    let encoding = Encoding::of(&def.columns[column].ty)?;
    let (floor, ceiling) = nearest_ranks(encoding, slots.get(slot))?;
    let (low, high) = match comparison {
        Comparison::Equal | Comparison::NullSafeEqual | Comparison::NotEqual => (ceiling, floor),
        Comparison::Less => (i128::MIN, ceiling.saturating_sub(1)),
        Comparison::LessOrEqual => (i128::MIN, floor),
        Comparison::Greater => (floor.saturating_add(1), i128::MAX),
        Comparison::GreaterOrEqual => (ceiling, i128::MAX),
    };
    let clamped = i64::try_from(low.max(i64::MIN.into()))
        .ok()
        .zip(i64::try_from(high.min(i64::MAX.into())).ok());
    let (low, high) = clamped.unwrap_or((1, 0));
    Some(ColumnTest::Between {
        column,
        encoding,
        low,
        high,
        negated: comparison == Comparison::NotEqual,
    })
}

/// The ranks at or just below `value`, and at or just above it.
fn nearest_ranks(encoding: Encoding, value: Value<'_>) -> Option<(i128, i128)> {
    let units = |scale: u8| {
        if let (0, Some(whole)) = (scale, integer(&value)) {
            return Some((whole, whole));
        }
        let exact = value.to_decimal()?;
        let floor = exact.floor(scale)?.round(scale)?;
        let units = floor.units()?;
        Some((units, units.saturating_add((floor != exact).into())))
    };
    let rank = match (encoding, value) {
        (_, Value::Null) => return None,
        (Encoding::Double, _) => ordered_bits(value.to_f64()),
        (Encoding::Temporal, Value::Date(at) | Value::DateTime(at, _)) => at.pack(),
        (Encoding::Temporal, Value::Time(time, _)) => time.0,
        (Encoding::Temporal, _) | (_, Value::Float(_) | Value::Double(_)) => return None,
        (Encoding::Units { scale }, _) => return units(scale),
        (Encoding::Unsigned, _) => {
            let shift = |units: i128| units.saturating_add(i64::MIN.into());
            return units(0).map(|(floor, ceiling)| (shift(floor), shift(ceiling)));
        }
    };
    Some((rank.into(), rank.into()))
}
