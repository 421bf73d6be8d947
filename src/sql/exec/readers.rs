//! Reads bare columns from a leaf's arrays, choosing how once for the leaf rather than for each value.

use crate::sql::plan::expr::Expr;
use crate::store::{Batch, Lane, Value};

const MAX_READERS: usize = 16;

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    batch: &'a Batch<'a>,
    column: usize,
    plain: Option<Lane<'a>>,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn of(batch: &'a Batch<'a>, column: usize) -> Self {
        Self { batch, column, plain: batch.plain_lane(column) }
    }

    /// Gives `then` the value in `row`. If it is inlined, it is compiled for integers and for text apart.
    #[inline(always)]
    pub fn with<T>(&self, row: usize, then: impl FnOnce(Value<'a>) -> T) -> T {
        match self.plain {
            Some(Lane::I32(cells)) => then(Value::Int(cells[row].into())),
            Some(Lane::I64(cells)) => then(Value::Int(cells[row])),
            Some(Lane::Bytes(strings)) => then(Value::Text(strings.get(row))),
            None => then(self.batch.row(row).get(self.column)),
        }
    }
}

/// A reader for each of `exprs`, if they are few and all bare columns. The rest of the array is filler.
#[inline]
pub fn readers<'a>(batch: &'a Batch<'a>, exprs: &[Expr]) -> Option<[Reader<'a>; MAX_READERS]> {
    let mut readers = [Reader { batch, column: 0, plain: None }; MAX_READERS];
    for (index, expr) in exprs.iter().enumerate() {
        let Expr::Column(column) = *expr else { return None };
        *readers.get_mut(index)? = Reader::of(batch, column);
    }
    Some(readers)
}
