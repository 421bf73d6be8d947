//! Evaluates a filter for a whole leaf, a column at a time.
//!
//! It gives up on a term that it has no kernel for, or that overflows or divides by zero in any row. Such a term
//! is then evaluated row by row, which decides the error.

use super::compare::{integer, ordered_bits};
use super::kernels::{self, BATCH_ROWS, Encoding};
use crate::sql::plan::expr::{Comparison, Domain, Expr, Mode};
use crate::sql::values::Values;
use crate::store::{Batch, ColumnType, TableDef, Value};

/// Each level of an expression holds a leaf's worth of numbers on the stack.
const MAX_DEPTH: usize = 16;
/// A longer `IN` list is faster to search for each row than to pass over the leaf for each item.
const MAX_ITEMS: usize = 32;

/// A test of one column against constants.
#[derive(Clone, Copy, Debug)]
pub enum ColumnTest {
    Between { column: usize, encoding: Encoding, low: i64, high: i64, negated: bool },
    Null { column: usize, wanted: bool },
}

impl ColumnTest {
    pub fn of(term: &Expr, def: &TableDef, slots: &Values) -> Option<Self> {
        let (inner, negated) =
            if let Expr::Not(inner) = term { (&**inner, true) } else { (term, false) };
        if let Expr::IsNull(operand) = inner
            && let Expr::Column(column) = **operand
        {
            return Some(Self::Null { column, wanted: !negated });
        }
        let (column, comparison, _, slot) = term.as_column_test()?;
        Self::comparing(column, comparison, slots.get(slot), def)
    }

    fn comparing(
        column: usize,
        comparison: Comparison,
        value: Value<'_>,
        def: &TableDef,
    ) -> Option<Self> {
        let encoding = Encoding::of(&def.columns[column].ty)?;
        let (floor, ceiling) = nearest_ranks(encoding, value)?;
        let (low, high) = match comparison {
            Comparison::Equal | Comparison::NullSafeEqual | Comparison::NotEqual => {
                (ceiling, floor)
            }
            Comparison::Less => (i128::MIN, ceiling.saturating_sub(1)),
            Comparison::LessOrEqual => (i128::MIN, floor),
            Comparison::Greater => (floor.saturating_add(1), i128::MAX),
            Comparison::GreaterOrEqual => (ceiling, i128::MAX),
        };
        let clamped = i64::try_from(low.max(i64::MIN.into()))
            .ok()
            .zip(i64::try_from(high.min(i64::MAX.into())).ok());
        let (low, high) = clamped.unwrap_or((1, 0));
        Some(Self::Between {
            column,
            encoding,
            low,
            high,
            negated: comparison == Comparison::NotEqual,
        })
    }

    pub fn apply(&self, batch: &Batch<'_>, mask: &mut [u8]) {
        let (column, wants_null) = match *self {
            Self::Between { column, encoding, low, high, negated } => {
                kernels::keep_between(batch.lane(column), encoding, low, high, negated, mask);
                (column, false)
            }
            Self::Null { column, wanted } => (column, wanted),
        };
        match batch.nulls(column) {
            Some(nulls) => kernels::keep_nulls(nulls, wants_null, mask),
            None if wants_null => mask.fill(0),
            None => {}
        }
    }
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

pub struct Columns<'a> {
    pub batch: &'a Batch<'a>,
    pub def: &'a TableDef,
    pub slots: &'a Values,
}

impl Columns<'_> {
    /// Keeps the rows for which `term` is true. On `None`, only some of the others have been cleared.
    pub fn select(&self, term: &Expr, mask: &mut [u8]) -> Option<()> {
        self.select_at(0, term, mask)
    }

    fn select_at(&self, depth: usize, term: &Expr, mask: &mut [u8]) -> Option<()> {
        if let Some(test) = ColumnTest::of(term, self.def, self.slots) {
            test.apply(self.batch, mask);
            return Some(());
        }
        match term {
            _ if depth == MAX_DEPTH => None,
            Expr::And(terms) => {
                terms.iter().try_for_each(|term| self.select_at(depth + 1, term, mask))
            }
            Expr::Or(terms) => {
                union(terms, mask, |term, mask| self.select_at(depth + 1, term, mask))
            }
            Expr::In { operand, items, .. } if items.len() <= MAX_ITEMS => {
                union(items, mask, |item, mask| {
                    let (Expr::Column(column), Expr::Slot(slot)) = (&**operand, item) else {
                        return None;
                    };
                    ColumnTest::comparing(
                        *column,
                        Comparison::Equal,
                        self.slots.get(*slot),
                        self.def,
                    )
                    .map(|test| test.apply(self.batch, mask))
                })
            }
            Expr::Compare(comparison, Mode::Number, pair)
                if *comparison != Comparison::NullSafeEqual =>
            {
                let (mut left, mut right) = ([0; BATCH_ROWS], [0; BATCH_ROWS]);
                self.integers(depth, &pair[0], &mut left, mask)?;
                self.integers(depth, &pair[1], &mut right, mask)?;
                kernels::keep_compared(*comparison, &left, &right, mask);
                Some(())
            }
            _ => None,
        }
    }

    /// Computes a signed integer for each row, and clears the mask where it is NULL.
    fn integers(&self, depth: usize, expr: &Expr, out: &mut [i64], mask: &mut [u8]) -> Option<()> {
        let out = &mut out[..mask.len()];
        match *expr {
            Expr::Slot(slot) if let Value::Int(constant) = self.slots.get(slot) => {
                out.fill(constant)
            }
            Expr::Column(column)
                if matches!(
                    self.def.columns[column].ty,
                    ColumnType::Int { unsigned: false, .. }
                ) =>
            {
                kernels::widen(self.batch.lane(column), out);
                ColumnTest::Null { column, wanted: false }.apply(self.batch, mask);
            }
            Expr::Arithmetic(operator, Domain::Signed, ref pair) if depth < MAX_DEPTH => {
                let mut right = [0; BATCH_ROWS];
                self.integers(depth + 1, &pair[0], out, mask)?;
                self.integers(depth + 1, &pair[1], &mut right, mask)?;
                kernels::combine(operator, out, &right).then_some(())?;
            }
            _ => return None,
        }
        Some(())
    }
}

/// Keeps the rows that `select` keeps for any of `choices`.
fn union(
    choices: &[Expr],
    mask: &mut [u8],
    select: impl Fn(&Expr, &mut [u8]) -> Option<()>,
) -> Option<()> {
    let (mut any, mut one) = ([0; BATCH_ROWS], [0; BATCH_ROWS]);
    let one = &mut one[..mask.len()];
    for choice in choices {
        one.copy_from_slice(mask);
        select(choice, one)?;
        any.iter_mut().zip(&*one).for_each(|(any, one)| *any |= one);
    }
    mask.copy_from_slice(&any[..mask.len()]);
    Some(())
}
