//! Computes an expression for a whole leaf, a column at a time.
//!
//! It gives up on one that it has no kernel for, or that overflows or divides by zero in any row. That one is then
//! evaluated row by row, which decides the error.

use bumpalo::Bump;

use super::compare::{NULL_RANK, rank};
use super::eval::{Frame, Row};
use super::kernels::{self, BATCH_ROWS, Encoding, selected};
use super::readers::Reader;
use crate::sql::error::Result;
use crate::sql::plan::expr::{Cast, Domain, Expr, Mode, Operator};
use crate::sql::plan::types::MAX_SCALE;
use crate::sql::values::Params;
use crate::store::{Batch, ColumnType, Lane, TableDef, Value};

/// Each level of an expression holds a leaf's worth of numbers on the stack.
pub const MAX_DEPTH: usize = 16;

/// Some rows of one leaf, with what their expressions may refer to.
pub struct Columns<'a> {
    pub batch: &'a Batch<'a>,
    pub def: &'a TableDef,
    pub params: &'a Params,
}

/// Room for results that are not in the leaf itself. It is filled only if it is used.
#[derive(Default)]
pub struct Scratch {
    cells: Option<[i64; BATCH_ROWS]>,
    mask: Option<[u8; BATCH_ROWS]>,
}

/// A fixed-width value for each row.
#[derive(Clone, Copy)]
pub struct Numbers<'a> {
    pub lane: Lane<'a>,
    pub encoding: Encoding,
    /// The selected rows that are not NULL.
    pub present: &'a [u8],
}

impl Numbers<'_> {
    #[inline(always)]
    pub fn cell(&self, row: usize) -> i64 {
        match self.lane {
            Lane::I32(cells) => cells[row].into(),
            Lane::I64(cells) => cells[row],
            Lane::Bytes(_) => unreachable!("a column with an encoding has a fixed width"),
        }
    }
}

impl<'a> Columns<'a> {
    #[inline]
    pub fn row(&self, row: usize) -> Row<'a> {
        Row::Stored(self.batch.row(row))
    }

    /// Lends `then` the value of `expr` in one row.
    pub fn with<T>(&self, expr: &Expr, row: usize, then: impl FnOnce(Value<'_>) -> T) -> Result<T> {
        Frame { row: self.row(row), params: self.params, arena: &Bump::new() }.value(expr).map(then)
    }

    /// The selected rows in which `expr`, if there is one, is not NULL.
    #[inline]
    pub fn present<'s>(
        &'s self,
        expr: Option<&Expr>,
        mask: &'s [u8],
        scratch: &'s mut Scratch,
    ) -> Option<&'s [u8]> {
        match expr {
            None => Some(mask),
            Some(&Expr::Column(column)) => Some(self.without_nulls(column, mask, scratch)),
            Some(expr) => self.numbers(expr, mask, scratch).map(|numbers| numbers.present),
        }
    }

    #[inline]
    fn without_nulls<'s>(
        &self,
        column: usize,
        mask: &'s [u8],
        scratch: &'s mut Scratch,
    ) -> &'s [u8] {
        let Some(nulls) = self.batch.nulls(column) else { return mask };
        let present = copy(mask, &mut scratch.mask);
        kernels::keep_nulls(nulls, false, present);
        present
    }

    /// The values of a fixed-width column, or of exact arithmetic.
    #[inline]
    pub fn numbers<'s>(
        &'s self,
        expr: &Expr,
        mask: &'s [u8],
        scratch: &'s mut Scratch,
    ) -> Option<Numbers<'s>> {
        if let Expr::Column(column) = *expr {
            let encoding = Encoding::of(&self.def.columns.get(column)?.ty)?;
            let present = self.without_nulls(column, mask, scratch);
            return Some(Numbers { lane: self.batch.lane(column), encoding, present });
        }
        let present = copy(mask, &mut scratch.mask);
        let cells = &mut scratch.cells.insert([0; BATCH_ROWS])[..mask.len()];
        let scale = self.units(0, expr, cells, present)?;
        Some(Numbers { lane: Lane::I64(cells), encoding: Encoding::Units { scale }, present })
    }

    /// Writes the [`word`](super::compare::word) of `expr` for each row, and returns the selected rows that have one.
    pub fn words<'s>(
        &'s self,
        expr: &Expr,
        mask: &'s [u8],
        scratch: &'s mut Scratch,
        out: &mut [i64],
    ) -> Option<&'s [u8]> {
        let out = &mut out[..mask.len()];
        let is_unsigned = match *expr {
            Expr::Column(column) => match self.def.columns.get(column)?.ty {
                ColumnType::Enum { .. } => {
                    kernels::widen(self.batch.lane(column), out);
                    return Some(self.without_nulls(column, mask, scratch));
                }
                ColumnType::Int { unsigned, .. } => unsigned,
                _ => false,
            },
            _ => matches!(expr, Expr::Arithmetic(_, Domain::Unsigned, _)),
        };
        let Numbers { lane, encoding, present } = self.numbers(expr, mask, scratch)?;
        kernels::widen(lane, out);
        kernels::rank_all(if is_unsigned { Encoding::Unsigned } else { encoding }, out);
        Some(present)
    }

    /// Writes the [`rank`] of `expr` for each selected row.
    pub fn ranks(&self, expr: &Expr, mode: Mode, mask: &[u8], out: &mut [i64]) -> Option<()> {
        let mut scratch = Scratch::default();
        if !matches!(mode, Mode::Text(_))
            && let Some(present) = self.words(expr, mask, &mut scratch, out)
        {
            if present != mask {
                selected(mask)
                    .filter(|&row| present[row] == 0)
                    .for_each(|row| out[row] = NULL_RANK);
            }
            return Some(());
        }
        let Expr::Column(column) = *expr else { return None };
        if let (Mode::Text(collation), Some(Lane::Bytes(texts))) =
            (mode, self.batch.plain_lane(column))
        {
            let rank = collation.ranking();
            selected(mask).for_each(|row| out[row] = rank(texts.get(row)));
            return Some(());
        }
        let reader = Reader::of(self.batch, column);
        for row in selected(mask) {
            out[row] = reader.with(row, |value| rank(mode, &value));
        }
        Some(())
    }

    /// Computes both of `pair` in units of one scale, and returns that.
    pub fn aligned_units(
        &self,
        depth: usize,
        pair: &[Expr; 2],
        left: &mut [i64],
        right: &mut [i64],
        mask: &mut [u8],
    ) -> Option<u8> {
        let a = self.units(depth, &pair[0], left, mask)?;
        let b = self.units(depth, &pair[1], right, mask)?;
        rescale(if a < b { left } else { right }, a.min(b), a.max(b))
    }

    /// Computes an exact number for each row, in units of the scale that it returns. Clears the mask where it is NULL.
    fn units(&self, depth: usize, expr: &Expr, out: &mut [i64], mask: &mut [u8]) -> Option<u8> {
        let out = &mut out[..mask.len()];
        let is_natural = |out: &[i64]| out.iter().fold(0, |all, cell| all | cell) >= 0;
        match *expr {
            _ if depth > MAX_DEPTH => None,
            Expr::Slot(slot) => {
                let (units, scale) = match self.params.slots.get(slot) {
                    Value::Int(whole) => (whole, 0),
                    Value::Decimal(exact) => (exact.units()?.try_into().ok()?, exact.scale()),
                    _ => return None,
                };
                out.fill(units);
                Some(scale)
            }
            Expr::Column(column) => {
                let encoding = Encoding::of(&self.def.columns.get(column)?.ty)?;
                kernels::widen(self.batch.lane(column), out);
                if let Some(nulls) = self.batch.nulls(column) {
                    kernels::keep_nulls(nulls, false, mask);
                }
                match encoding {
                    Encoding::Units { scale } => Some(scale),
                    Encoding::Unsigned => is_natural(out).then_some(0),
                    Encoding::Double | Encoding::Temporal => None,
                }
            }
            Expr::Cast(Cast::To(ColumnType::Decimal { scale, .. }), ref inner) => {
                let own = self.units(depth + 1, inner, out, mask)?;
                rescale(out, own, scale)
            }
            Expr::Arithmetic(operator, domain, ref pair)
                if domain != Domain::Double && operator != Operator::Divide =>
            {
                let right = &mut [0; BATCH_ROWS][..mask.len()];
                let scale = if operator == Operator::Multiply {
                    self.units(depth + 1, &pair[0], out, mask)?.checked_add(self.units(
                        depth + 1,
                        &pair[1],
                        right,
                        mask,
                    )?)?
                } else {
                    self.aligned_units(depth + 1, pair, out, right, mask)?
                };
                let fits = scale <= MAX_SCALE
                    && kernels::combine(operator, out, right)
                    && (domain != Domain::Unsigned || is_natural(out));
                fits.then_some(if operator == Operator::IntegerDivide { 0 } else { scale })
            }
            _ => None,
        }
    }
}

/// Pads `units` from one scale to a finer one, and returns that.
fn rescale(units: &mut [i64], from: u8, to: u8) -> Option<u8> {
    let factor = 10_i64.checked_pow(to.checked_sub(from)?.into())?;
    (factor == 1 || kernels::combine(Operator::Multiply, units, &[factor; BATCH_ROWS]))
        .then_some(to)
}

#[inline]
fn copy<'s>(mask: &[u8], room: &'s mut Option<[u8; BATCH_ROWS]>) -> &'s mut [u8] {
    let copy = &mut room.insert([0; BATCH_ROWS])[..mask.len()];
    copy.copy_from_slice(mask);
    copy
}
