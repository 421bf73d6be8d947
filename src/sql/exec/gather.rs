//! The consumer for rows that cannot go straight to the client. Each piece of a pooled scan fills its own.

use bumpalo::Bump;

use super::columns::Columns;
use super::eval::Row;
use super::group::Groups;
use super::scan::{Consumer, Context};
use super::sort::Sorter;
use crate::sql::error::Result;
use crate::sql::offload;
use crate::sql::plan::query::Source;

/// Merging or sorting more than this many bytes would hold a worker too long.
const LARGE_BYTES: usize = 512 << 10;

#[derive(Debug, Default)]
pub struct Gather {
    pub groups: Groups,
    pub sorter: Sorter,
}

impl Gather {
    pub fn clear(&mut self) {
        self.groups.clear();
        self.sorter.clear();
    }

    #[inline]
    pub fn memory(&self) -> usize {
        self.groups.memory() + self.sorter.memory() + self.sorter.spare.memory()
    }

    /// Whether it draws on the server's working memory.
    #[inline]
    pub fn is_counted(&self) -> bool {
        !(self.groups.reservation.is_empty() && self.sorter.reservation.is_empty())
    }

    pub fn is_large(&self) -> bool {
        self.groups.memory() + self.sorter.memory() > LARGE_BYTES
    }

    pub fn merge(&mut self, cx: &Context<'_>, later: Self) -> Result<()> {
        match &cx.query.grouping {
            Some(grouping) => self.groups.merge(cx, grouping, later.groups),
            None => self.sorter.merge(cx, &later.sorter),
        }
    }

    /// Leaves the result's rows in the sorter, in order. Rows that are in the plan itself are read here.
    pub fn conclude(&mut self, cx: &Context<'_>) -> Result<()> {
        if let Source::Rows { values, count } = &cx.query.source {
            for row in 0..*count {
                offload::check()?;
                cx.offer(Row::Buffered(values, row * (values.len() / count)), self)?;
            }
        }
        if let Some(grouping) = &cx.query.grouping {
            self.groups.conclude(grouping)?;
            for number in 0..self.groups.len() {
                offload::check()?;
                let row = self.groups.row(grouping, number)?;
                if cx.frame(row, &Bump::new()).passes(&cx.query.having)? {
                    self.sorter.add_row(cx, row)?;
                }
            }
        }
        self.sorter.sort(cx);
        Ok(())
    }
}

impl Consumer for Gather {
    #[inline]
    fn row(&mut self, cx: &Context<'_>, row: Row<'_>) -> Result<()> {
        match &cx.query.grouping {
            Some(grouping) => self.groups.add_row(cx, grouping, row),
            None => self.sorter.add_row(cx, row),
        }
    }

    #[inline]
    fn is_done(&self, cx: &Context<'_>) -> bool {
        cx.route.first_row_decides && self.groups.has_value()
    }

    #[inline]
    fn columns(&mut self, cx: &Context<'_>, columns: &Columns<'_>, mask: &[u8]) -> Result<bool> {
        match &cx.query.grouping {
            _ if cx.route.first_row_decides => Ok(false),
            Some(grouping) => self.groups.add_leaf(cx, grouping, columns, mask),
            None => self.sorter.add_leaf(cx, columns, mask),
        }
    }
}
