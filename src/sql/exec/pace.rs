//! How many rows are read between two chances to yield, and how many inline: fewer, the more work each one is.

use super::filter::Filter;
use super::kernels::BATCH_ROWS;
use crate::sql::plan::expr::Expr;
use crate::sql::plan::query::Query;
use crate::sql::values::Values;
use crate::store::Table;

/// The stride of an ordinary query.
const ROW_STRIDE: u64 = BATCH_ROWS as u64;
/// A stride is this many times as long when rows are read a column at a time.
const COLUMN_SPEEDUP: u64 = 16;
/// A read of more strides than this goes to the pool.
const INLINE_STRIDES: u64 = 8;
/// The work of one stride, in steps. A step is one operator, or one pass over a few bytes.
const STRIDE_STEPS: u64 = 256 * ROW_STRIDE;
const BYTES_PER_STEP: usize = 64;
const STEPS_PER_LIST: usize = 16;
/// An operator is set up once for each leaf, so a stride of short values is at least a few leaves.
const LEAST_STRIDE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// How many rows are read between two chances to yield.
    pub stride: u64,
    /// How many rows may be read inline.
    pub inline_rows: u64,
    /// Whether a row is more work than in an ordinary query.
    pub is_slow: bool,
}

impl Pace {
    pub fn of(query: &Query, filter: &Filter, table: Option<&Table>, slots: &Values) -> Self {
        let row_bytes = table.map_or(0, |table| table.bytes() / table.rows().max(1)) as usize;
        let work = Work { row: row_bytes / BYTES_PER_STEP, slots };
        // The bare columns together are one pass over the row.
        let mut steps = 1 + work.row + filter.len();
        query.computed().chain(filter.row_tests(&query.filter)).for_each(|expr| {
            steps += if matches!(expr, Expr::Column(_)) { 1 } else { work.steps(expr) };
        });
        let rows = (STRIDE_STEPS / steps as u64).clamp(1, ROW_STRIDE);
        let mut pace =
            Self { stride: rows, inline_rows: INLINE_STRIDES * rows, is_slow: rows < ROW_STRIDE };
        if pace.is_slow {
            let longest = slots.iter().filter_map(|value| value.bytes()).map(<[u8]>::len).max();
            let least = LEAST_STRIDE_BYTES / (1 + row_bytes + longest.unwrap_or(0));
            pace.stride = (least as u64).clamp(rows, ROW_STRIDE);
        }
        pace
    }

    /// Suits it to rows that are read a column at a time.
    pub fn speed_up(&mut self) {
        self.stride *= COLUMN_SPEEDUP;
        self.inline_rows *= COLUMN_SPEEDUP;
    }
}

struct Work<'a> {
    /// The steps of a pass over an average row, which one column may be most of.
    row: usize,
    slots: &'a Values,
}

impl Work<'_> {
    fn steps(&self, expr: &Expr) -> usize {
        1 + match expr {
            Expr::Column(_) => self.row,
            Expr::Slot(slot) => self.slots.get(*slot).string_len() / BYTES_PER_STEP,
            Expr::In { operand, .. } => STEPS_PER_LIST + self.steps(operand),
            _ => expr.children().map(|child| self.steps(child)).sum(),
        }
    }
}
