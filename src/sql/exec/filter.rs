//! The terms that an access leaves to be checked, split into column tests and row tests.

use bumpalo::Bump;

use super::columns::Columns;
use super::eval::{Frame, Row};
use super::sieve::ColumnTest;
use crate::sql::error::Result;
use crate::sql::plan::expr::Expr;
use crate::sql::plan::query::Query;
use crate::sql::values::Params;
use crate::store::TableDef;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    columns: Vec<ColumnTest>,
    /// The other terms, by their number in the plan.
    rows: Vec<usize>,
}

impl Filter {
    /// Takes the terms that are not `applied`. Column tests are used only if the table's `def` is given.
    #[inline]
    pub fn prepare(
        &mut self,
        query: &Query,
        applied: &[bool],
        def: Option<&TableDef>,
        params: &mut Params,
    ) {
        self.columns.clear();
        self.rows.clear();
        for (number, term) in query
            .filter
            .iter()
            .enumerate()
            .filter(|(number, _)| applied.get(*number) != Some(&true))
        {
            match def.and_then(|def| ColumnTest::of(term, true, def, &params.slots)) {
                Some(test) => self.add(test),
                None => self.rows.push(number),
            }
        }
        if self.has_row_tests() {
            params.sort_lists(&query.constants, 0..query.constants.filter_lists);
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

    pub fn len(&self) -> usize {
        self.columns.len() + self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Those of the plan's `terms` that are row tests.
    #[inline]
    pub fn row_tests<'a>(&self, terms: &'a [Expr]) -> impl Iterator<Item = &'a Expr> {
        self.rows.iter().map(|&number| &terms[number])
    }

    pub fn has_row_tests(&self) -> bool {
        !self.rows.is_empty()
    }

    /// Clears the mask of rows that fail, as far as columns can tell. Says whether that was the whole filter.
    pub fn test_columns(&self, terms: &[Expr], columns: &Columns<'_>, mask: &mut [u8]) -> bool {
        self.columns.iter().for_each(|test| test.apply(columns.batch, mask));
        self.rows.iter().filter(|&&number| columns.select(&terms[number], mask).is_none()).count()
            == 0
    }

    #[inline]
    pub fn test_row(&self, terms: &[Expr], row: Row<'_>, params: &Params) -> Result<bool> {
        if self.rows.is_empty() {
            return Ok(true);
        }
        Frame { row, params, arena: &Bump::new() }.passes(self.row_tests(terms))
    }
}
