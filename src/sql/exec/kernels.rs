//! Loops over one column of a leaf, compiled for several vector instruction sets and chosen at run time.
//!
//! A mask has a byte for each row: 1 if the row is selected, and otherwise 0.

use std::cmp::Ordering;

use multiversion::multiversion;

use super::compare::ordered_bits;
use crate::sql::plan::expr::{Comparison, Operator};
use crate::store::{ColumnType, Lane};

/// The most rows in a leaf.
pub const BATCH_ROWS: usize = 256;
/// The widest DECIMAL that a leaf holds as 64-bit units.
const LANE_DIGITS: u8 = 18;

/// How the integers in a lane stand for the column's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// A signed count of units of 10 to the minus `scale`.
    Units {
        scale: u8,
    },
    Unsigned,
    Double,
    Temporal,
}

impl Encoding {
    pub fn of(ty: &ColumnType) -> Option<Self> {
        match *ty {
            ColumnType::Int { bytes: 8, unsigned: true, .. } => Some(Self::Unsigned),
            ColumnType::Int { .. } | ColumnType::Year => Some(Self::Units { scale: 0 }),
            ColumnType::Decimal { precision: ..=LANE_DIGITS, scale, .. } => {
                Some(Self::Units { scale })
            }
            ColumnType::Double { .. } => Some(Self::Double),
            ColumnType::Date
            | ColumnType::DateTime { .. }
            | ColumnType::Timestamp { .. }
            | ColumnType::Time { .. } => Some(Self::Temporal),
            _ => None,
        }
    }

    /// A 64-bit cell as a signed number that sorts as its value does.
    #[inline(always)]
    pub fn rank(self, cell: i64) -> i64 {
        match self {
            Self::Units { .. } | Self::Temporal => cell,
            Self::Unsigned => cell ^ i64::MIN,
            Self::Double => ordered_bits(f64::from_bits(cell as u64)),
        }
    }
}

/// The rows that `mask` selects.
#[inline(always)]
pub fn selected(mask: &[u8]) -> impl Iterator<Item = usize> {
    let (mut next, mut bits) = (0, 0u64);
    std::iter::from_fn(move || {
        while bits == 0 {
            bits = packed(mask.get(next..)?);
            next += 64;
        }
        let row = next - 64 + bits.trailing_zeros() as usize;
        bits &= bits - 1;
        Some(row)
    })
}

/// A bit for each of the first 64 rows of `mask`.
fn packed(mask: &[u8]) -> u64 {
    let (words, rest) = mask[..mask.len().min(64)].as_chunks::<8>();
    let last = rest.iter().rev().fold(0, |bits, &selected| bits << 1 | u64::from(selected));
    words.iter().rev().fold(last, |bits, word| {
        // The product has the low bit of each byte in its top byte.
        bits << 8 | u64::from_le_bytes(*word).wrapping_mul(0x0102_0408_1020_4080) >> 56
    })
}

/// Keeps the selected rows for which `test` holds.
#[inline(always)]
pub fn retain(mask: &mut [u8], mut test: impl FnMut(usize) -> bool) {
    for (number, chunk) in mask.chunks_mut(64).enumerate() {
        let mut bits = packed(chunk);
        while bits != 0 {
            let at = bits.trailing_zeros() as usize;
            chunk[at] = test(64 * number + at).into();
            bits &= bits - 1;
        }
    }
}

/// Keeps the rows whose rank is within `low..=high`, or outside it if `negated`.
#[multiversion(targets = "simd")]
pub fn keep_between(
    lane: Lane<'_>,
    encoding: Encoding,
    low: i64,
    high: i64,
    negated: bool,
    mask: &mut [u8],
) {
    match lane {
        Lane::I32(cells) => {
            let clamped = i32::try_from(low.max(i32::MIN.into()))
                .ok()
                .zip(i32::try_from(high.min(i32::MAX.into())).ok());
            let (low, high) = clamped.unwrap_or((1, 0));
            for (selected, &cell) in mask.iter_mut().zip(cells) {
                *selected &= u8::from(((cell >= low) & (cell <= high)) != negated);
            }
        }
        Lane::I64(cells) => {
            for (selected, &cell) in mask.iter_mut().zip(cells) {
                let rank = encoding.rank(cell);
                *selected &= u8::from(((rank >= low) & (rank <= high)) != negated);
            }
        }
        Lane::Bytes(_) => unreachable!("a column with an encoding has a fixed width"),
    }
}

/// Keeps the rows where `left <comparison> right`.
#[multiversion(targets = "simd")]
pub fn keep_compared(comparison: Comparison, left: &[i64], right: &[i64], mask: &mut [u8]) {
    let [less, equal, greater] = [Ordering::Less, Ordering::Equal, Ordering::Greater]
        .map(|ordering| comparison.holds(ordering));
    for (selected, (a, b)) in mask.iter_mut().zip(left.iter().zip(right)) {
        *selected &= u8::from((less & (a < b)) | (equal & (a == b)) | (greater & (a > b)));
    }
}

#[multiversion(targets = "simd")]
pub fn widen(lane: Lane<'_>, out: &mut [i64]) {
    match lane {
        Lane::I32(cells) => out.iter_mut().zip(cells).for_each(|(out, &cell)| *out = cell.into()),
        Lane::I64(cells) => out.copy_from_slice(cells),
        Lane::Bytes(_) => unreachable!("an integer column has a fixed width"),
    }
}

/// Turns each of `cells` into its rank.
#[multiversion(targets = "simd")]
pub fn rank_all(encoding: Encoding, cells: &mut [i64]) {
    cells.iter_mut().for_each(|cell| *cell = encoding.rank(*cell));
}

/// Sets `left` to `left <operator> right`, or returns false if that fails for any row.
#[multiversion(targets = "simd")]
pub fn combine(operator: Operator, left: &mut [i64], right: &[i64]) -> bool {
    #[inline(always)]
    fn each(left: &mut [i64], right: &[i64], apply: impl Fn(i64, i64) -> (i64, bool)) -> bool {
        let mut failed = false;
        for (a, &b) in left.iter_mut().zip(right) {
            let (result, overflowed) = apply(*a, b);
            (*a, failed) = (result, failed | overflowed);
        }
        !failed
    }
    let flagged = |result: Option<i64>| (result.unwrap_or(0), result.is_none());
    match operator {
        Operator::Add => each(left, right, i64::overflowing_add),
        Operator::Subtract => each(left, right, i64::overflowing_sub),
        Operator::Multiply => each(left, right, i64::overflowing_mul),
        Operator::Divide | Operator::IntegerDivide => {
            each(left, right, |a, b| flagged(a.checked_div(b)))
        }
        Operator::Remainder => each(left, right, |a, b| flagged(a.checked_rem(b))),
    }
}

/// Keeps the rows that are NULL, or those that are not.
#[inline]
pub fn keep_nulls(nulls: &[u8], wanted: bool, mask: &mut [u8]) {
    for (selected, &null) in mask.iter_mut().zip(nulls) {
        *selected &= null ^ u8::from(!wanted);
    }
}

#[multiversion(targets = "simd")]
pub fn count(mask: &[u8]) -> u64 {
    mask.iter().fold(0u16, |count, &selected| count.wrapping_add(selected.into())).into()
}

/// The sum of the selected cells. A leaf is too short to overflow the partial sums.
#[multiversion(targets = "simd")]
pub fn sum(lane: Lane<'_>, unsigned: bool, mask: &[u8]) -> i128 {
    match lane {
        Lane::I32(cells) => {
            let mut sum = 0i64;
            for (&selected, &cell) in mask.iter().zip(cells) {
                sum = sum.wrapping_add((cell & i32::from(selected).wrapping_neg()).into());
            }
            sum.into()
        }
        Lane::I64(cells) => {
            let (mut low, mut high, mut negative) = (0u64, 0u64, 0u64);
            for (&selected, &cell) in mask.iter().zip(cells) {
                let bits = cell as u64 & u64::from(selected).wrapping_neg();
                low = low.wrapping_add(bits & 0xFFFF_FFFF);
                high = high.wrapping_add(bits >> 32);
                negative = negative.wrapping_add(bits >> 63);
            }
            (i128::from(high) << 32) + i128::from(low)
                - if unsigned { 0 } else { i128::from(negative) << 64 }
        }
        Lane::Bytes(_) => unreachable!("a column with an encoding has a fixed width"),
    }
}

/// The first selected row that holds the greatest value, or the least.
#[multiversion(targets = "simd")]
pub fn extreme(lane: Lane<'_>, encoding: Encoding, greatest: bool, mask: &[u8]) -> Option<usize> {
    #[inline(always)]
    fn position<T: Copy>(cells: &[T], mask: &[u8], rank: impl Fn(T) -> i64) -> Option<usize> {
        let mut best = i64::MIN;
        for (&selected, &cell) in mask.iter().zip(cells) {
            best = best.max(if selected != 0 { rank(cell) } else { i64::MIN });
        }
        mask.iter().zip(cells).position(|(&selected, &cell)| selected != 0 && rank(cell) == best)
    }
    let flip = if greatest { 0 } else { -1 };
    match lane {
        Lane::I32(cells) => position(cells, mask, |cell| i64::from(cell) ^ flip),
        Lane::I64(cells) => position(cells, mask, |cell| encoding.rank(cell) ^ flip),
        Lane::Bytes(_) => unreachable!("a column with an encoding has a fixed width"),
    }
}
