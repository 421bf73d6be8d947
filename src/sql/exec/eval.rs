//! Evaluates an expression for one row.

use std::ops::Range;

use bumpalo::Bump;

use super::compare::compare;
use super::weight::{COPY, Weight};
use super::{arithmetic, cast, like, list};
use crate::sql::error::{Result, SqlError};
use crate::sql::offload;
use crate::sql::plan::expr::{Cast, Comparison, Constants, Expr};
use crate::sql::values::{Params, Values};
use crate::store::{self, OwnedValue, Value};

/// The most bytes of strings that the expressions of one row may build, or the constants of one statement.
const MAX_BUILT_BYTES: usize = 64 << 20;
/// Before each pass over a longer value than this, a statement looks for `KILL QUERY` and its deadline.
const LONG_VALUE: usize = 1024;

#[derive(Clone, Copy)]
pub enum Row<'a> {
    Stored(store::Row<'a>),
    /// The row that starts at this index.
    Buffered(&'a Values, usize),
    Owned(&'a [OwnedValue]),
}

impl<'a> Row<'a> {
    pub const EMPTY: Self = Self::Owned(&[]);

    #[inline(always)]
    pub fn get(&self, column: usize) -> Value<'a> {
        match *self {
            Self::Stored(row) => row.get(column),
            Self::Buffered(values, start) => values.get(start + column),
            Self::Owned(values) => values[column].as_value(),
        }
    }
}

/// A row, with what its expressions may refer to. Strings that they build live in `arena`.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub row: Row<'a>,
    pub params: &'a Params,
    pub arena: &'a Bump,
}

impl<'a> Frame<'a> {
    #[inline(always)]
    pub fn value(&self, expr: &'a Expr) -> Result<Value<'a>> {
        match expr {
            Expr::Column(column) => Ok(self.row.get(*column)),
            Expr::Slot(slot) => Ok(self.params.slots.get(*slot)),
            _ => self.compute(expr),
        }
    }

    fn compute(&self, expr: &'a Expr) -> Result<Value<'a>> {
        match expr {
            Expr::Literal(value) => Ok(value.as_value()),
            Expr::Now(None) => Ok(Value::Date(self.params.now().date())),
            Expr::Now(Some(digits)) => {
                Ok(Value::DateTime(self.params.now().truncate(*digits), *digits))
            }
            Expr::Aggregate(_) => unreachable!("grouping replaces every aggregate with a column"),
            Expr::Cast(cast, inner) => {
                let value = self.value(inner)?;
                check_before(&value)?;
                if *cast == Cast::Lower {
                    self.admit(value.string_len())?;
                }
                cast::apply(cast, value, self.params.strict, self.arena)
            }
            Expr::Arithmetic(operator, domain, pair) => arithmetic::apply(
                *operator,
                *domain,
                &self.value(&pair[0])?,
                &self.value(&pair[1])?,
                self.params.strict,
            ),
            Expr::Coalesce(parts) => {
                let mut values = parts.iter().map(|part| self.value(part));
                values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))
            }
            Expr::Concat { binary, parts } => self.concat(*binary, parts),
            _ => Ok(self.truth(expr)?.map_or(Value::Null, |truth| Value::Int(truth.into()))),
        }
    }

    /// Whether every one of `terms` is true.
    #[inline]
    pub fn passes(&self, terms: impl IntoIterator<Item = &'a Expr>) -> Result<bool> {
        for term in terms {
            if self.truth(term)? != Some(true) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// True, false, or `None` for unknown.
    fn truth(&self, expr: &'a Expr) -> Result<Option<bool>> {
        Ok(match expr {
            Expr::Compare(comparison, mode, pair) => {
                let a = self.value(&pair[0])?;
                // As in MySQL, the other side is then not computed, and so cannot overflow.
                if a.is_null() && *comparison != Comparison::NullSafeEqual {
                    return Ok(None);
                }
                let b = self.value(&pair[1])?;
                check_before(&a)?;
                check_before(&b)?;
                match compare(*mode, &a, &b) {
                    None if *comparison == Comparison::NullSafeEqual => {
                        Some(a.is_null() && b.is_null())
                    }
                    ordering => ordering.map(|ordering| comparison.holds(ordering)),
                }
            }
            Expr::In { operand, mode, list, .. } => {
                let value = self.value(operand)?;
                check_before(&value)?;
                list::contains(*mode, self.params, *list, &value)
            }
            Expr::Like(collation, parts) => {
                let escape = like::escape_character(*collation, &self.value(&parts[2])?)?;
                let (text, pattern) = (self.value(&parts[0])?, self.value(&parts[1])?);
                check_before(&text)?;
                check_before(&pattern)?;
                (text.bytes().zip(pattern.bytes()))
                    .map(|(text, pattern)| like::matches(*collation, text, pattern, escape))
                    .transpose()?
            }
            Expr::IsNull(inner) => Some(self.value(inner)?.is_null()),
            Expr::Not(inner) => self.truth(inner)?.map(|truth| !truth),
            Expr::And(terms) => self.settled_by(false, terms)?,
            Expr::Or(terms) => self.settled_by(true, terms)?,
            _ => match self.value(expr)? {
                Value::Null => None,
                number => Some(number.to_f64() != 0.0),
            },
        })
    }

    /// `AND` or `OR`: one term that is `decisive` settles it.
    fn settled_by(&self, decisive: bool, terms: &'a [Expr]) -> Result<Option<bool>> {
        let mut result = Some(!decisive);
        for term in terms {
            match self.truth(term)? {
                Some(truth) if truth == decisive => return Ok(Some(decisive)),
                Some(_) => {}
                None => result = None,
            }
        }
        Ok(result)
    }

    /// Fails if there is no room to build a string of `len` bytes, and to copy it to the arena.
    #[inline]
    fn admit(&self, len: usize) -> Result<()> {
        let built = self.arena.allocated_bytes() + len;
        if built > MAX_BUILT_BYTES {
            return Err(SqlError::query_memory(MAX_BUILT_BYTES));
        }
        offload::hold(built + len)
    }

    fn concat(&self, binary: bool, parts: &'a [Expr]) -> Result<Value<'a>> {
        let mut text = Vec::new();
        for part in parts {
            let Some(part) = self.value(part)?.bytes() else { return Ok(Value::Null) };
            self.admit(text.len() + part.len())?;
            text.extend_from_slice(part);
        }
        let text = self.arena.alloc_slice_copy(&text);
        Ok(if binary { Value::Bytes(text) } else { Value::Text(text) })
    }
}

/// Fails if `value`, which is about to be gone through, is long and the statement is to stop.
#[inline(always)]
fn check_before(value: &Value<'_>) -> Result<()> {
    match value {
        Value::Text(bytes) | Value::Bytes(bytes) if bytes.len() > LONG_VALUE => {
            std::hint::cold_path();
            offload::check()
        }
        _ => Ok(()),
    }
}

impl Params {
    /// Computes a plan's constants into the slots after the parameters, and sorts its `IN` lists.
    ///
    /// The lists of its filter are left for [`Params::sort_lists`], since an index may make them needless.
    #[inline]
    pub(in crate::sql) fn bind(
        &mut self,
        constants: &Constants,
        staging: &mut Values,
    ) -> Result<()> {
        if !constants.exprs.is_empty() {
            self.compute(&constants.exprs, staging)?;
        }
        self.sort_lists(constants, constants.filter_lists..constants.lists.len());
        Ok(())
    }

    fn compute(&mut self, constants: &[Expr], staging: &mut Values) -> Result<()> {
        // There is room for a converted copy of each parameter.
        let most = 2 * self.slots.memory() + MAX_BUILT_BYTES;
        for expr in constants {
            staging.clear();
            staging.push(Frame { row: Row::EMPTY, params: self, arena: &Bump::new() }.value(expr)?);
            self.slots.push(staging.get(0));
            if self.slots.memory() > most {
                return Err(SqlError::query_memory(MAX_BUILT_BYTES));
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn sort_lists(&mut self, constants: &Constants, numbers: Range<usize>) {
        for number in numbers {
            self.lists.resize(constants.lists.len().max(self.lists.len()), Vec::new());
            let (mode, items) = &constants.lists[number];
            list::sort(*mode, items, &self.slots, &mut self.lists[number]);
        }
    }
}

/// The value of an expression that names no column.
pub fn constant(expr: &Expr, params: &Params) -> Result<OwnedValue> {
    offload::spend(Weight::of([expr], &params.slots, COPY).cost(1, 0))?;
    Frame { row: Row::EMPTY, params, arena: &Bump::new() }.value(expr).map(OwnedValue::from)
}
