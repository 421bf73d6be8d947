//! Evaluates a filter for a whole leaf, a column at a time.
//!
//! It gives up on a term that it has no kernel for, or that overflows or divides by zero in any row. Such a term
//! is then evaluated row by row, which decides the error.

use super::columns::{Columns, MAX_DEPTH};
use super::compare::{compare, integer, ordered_bits};
use super::kernels::{self, BATCH_ROWS, Encoding};
use super::readers::Reader;
use super::{like, list};
use crate::sql::offload;
use crate::sql::plan::expr::{Comparison, Expr, Mode};
use crate::sql::values::Values;
use crate::store::{Batch, ColumnType, Lane, TableDef, Value};

/// A longer `IN` list, or list of labels, is faster to search for each row than to go through for each leaf.
const MAX_ITEMS: usize = 32;

/// A test of one column against constants.
#[derive(Clone, Copy, Debug)]
pub enum ColumnTest {
    Between { column: usize, encoding: Encoding, low: i64, high: i64, negated: bool },
    Null { column: usize, wanted: bool },
}

impl ColumnTest {
    /// The test for the rows in which `term` is `truth`, and so not NULL.
    pub fn of(term: &Expr, truth: bool, def: &TableDef, slots: &Values) -> Option<Self> {
        match term {
            Expr::Not(inner) => Self::of(inner, !truth, def, slots),
            Expr::IsNull(operand) if let Expr::Column(column) = **operand => {
                Some(Self::Null { column, wanted: truth })
            }
            _ => {
                let (column, comparison, mode, slot) = term.as_column_test()?;
                Self::comparing(column, giving(truth, comparison)?, mode, slots.get(slot), def)
            }
        }
    }

    fn comparing(
        column: usize,
        comparison: Comparison,
        mode: Mode,
        value: Value<'_>,
        def: &TableDef,
    ) -> Option<Self> {
        let (encoding, (floor, ceiling)) = match &def.columns[column].ty {
            ColumnType::Enum { labels, collation }
                if mode == Mode::Text(*collation)
                    && labels.len() <= MAX_ITEMS
                    && matches!(comparison, Comparison::Equal | Comparison::NotEqual) =>
            {
                let text = value.bytes()?;
                let is_wanted = |label: &String| collation.compare(label.as_bytes(), text).is_eq();
                // Labels are numbered from 1, so no row has 0.
                let number = labels.iter().position(is_wanted).map_or(0, |at| at as i128 + 1);
                (Encoding::Units { scale: 0 }, (number, number))
            }
            ty => {
                let encoding = Encoding::of(ty)?;
                (encoding, nearest_ranks(encoding, value)?)
            }
        };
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

/// The comparison that holds where `comparison` gives `truth`.
fn giving(truth: bool, comparison: Comparison) -> Option<Comparison> {
    if truth { Some(comparison) } else { comparison.opposite() }
}

impl Columns<'_> {
    /// Keeps the rows for which `term` is true. On `None`, only some of the others have been cleared.
    pub fn select(&self, term: &Expr, mask: &mut [u8]) -> Option<()> {
        self.keep(0, term, true, mask)
    }

    /// Keeps the rows for which `term` is `truth`.
    fn keep(&self, depth: usize, term: &Expr, truth: bool, mask: &mut [u8]) -> Option<()> {
        let slots = &self.params.slots;
        if let Some(test) = ColumnTest::of(term, truth, self.def, slots) {
            test.apply(self.batch, mask);
            return Some(());
        }
        match term {
            _ if depth == MAX_DEPTH => None,
            // The tests of single rows then give the error of a statement that is to stop.
            _ if offload::is_off_worker() && offload::check().is_err() => None,
            Expr::Not(inner) => self.keep(depth + 1, inner, !truth, mask),
            Expr::And(terms) | Expr::Or(terms) => {
                let needs_all = matches!(term, Expr::And(_)) == truth;
                join(needs_all, terms, mask, |term, mask| self.keep(depth + 1, term, truth, mask))
            }
            Expr::In { operand, mode, items, list } if let Expr::Column(column) = **operand => {
                let by_item = |item: &Expr, mask: &mut [u8]| {
                    let Expr::Slot(slot) = item else { return None };
                    let comparison = giving(truth, Comparison::Equal)?;
                    ColumnTest::comparing(column, comparison, *mode, slots.get(*slot), self.def)
                        .map(|test| test.apply(self.batch, mask))
                };
                if items.len() > MAX_ITEMS || join(!truth, items, mask, by_item).is_none() {
                    let reader = Reader::of(self.batch, column);
                    kernels::retain(mask, |row| {
                        reader.with(
                            row,
                            #[inline(always)]
                            |value| list::contains(*mode, self.params, *list, &value),
                        ) == Some(truth)
                    });
                }
                Some(())
            }
            Expr::Like(collation, parts)
                if let [Expr::Column(column), Expr::Slot(pattern), Expr::Slot(escape)] =
                    **parts
                    && self.def.columns[column].ty.collation().is_some()
                    && let Lane::Bytes(texts) = self.batch.lane(column) =>
            {
                let escape = like::escape_character(*collation, &slots.get(escape)).ok()?;
                ColumnTest::Null { column, wanted: false }.apply(self.batch, mask);
                like::keep(*collation, texts, slots.get(pattern).bytes()?, escape, truth, mask)
            }
            Expr::Compare(comparison, mode, pair) => {
                self.keep_compared(depth, giving(truth, *comparison)?, *mode, pair, mask)
            }
            _ => None,
        }
    }

    fn keep_compared(
        &self,
        depth: usize,
        comparison: Comparison,
        mode: Mode,
        pair: &[Expr; 2],
        mask: &mut [u8],
    ) -> Option<()> {
        match *pair {
            _ if comparison == Comparison::NullSafeEqual => return None,
            [Expr::Column(column), Expr::Slot(slot)] => {
                let (reader, constant) =
                    (Reader::of(self.batch, column), self.params.slots.get(slot));
                kernels::retain(mask, |row| {
                    reader
                        .with(
                            row,
                            #[inline(always)]
                            |value| compare(mode, &value, &constant),
                        )
                        .is_some_and(|ordering| comparison.holds(ordering))
                });
            }
            _ => {
                let (mut left, mut right) = ([0; BATCH_ROWS], [0; BATCH_ROWS]);
                self.aligned_units(depth, pair, &mut left, &mut right, mask)?;
                kernels::keep_compared(comparison, &left, &right, mask);
            }
        }
        Some(())
    }
}

/// Keeps the rows that `select` keeps for all of `choices`, or for any of them.
fn join(
    needs_all: bool,
    choices: &[Expr],
    mask: &mut [u8],
    select: impl Fn(&Expr, &mut [u8]) -> Option<()>,
) -> Option<()> {
    if needs_all {
        return choices.iter().try_for_each(|choice| select(choice, mask));
    }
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
