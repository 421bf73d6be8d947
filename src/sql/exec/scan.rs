//! Reads positions of an index through the filter into a consumer.

use std::ops::Range;
use std::sync::Arc;

use bumpalo::Bump;

use super::columns::Columns;
use super::eval::{Frame, Row};
use super::filter::Filter;
use super::kernels::BATCH_ROWS;
use super::pace::Pace;
use super::weight::{Effort, Scale};
use crate::sql::error::{Result, SqlError};
use crate::sql::memory::{Reservation, WorkingMemory};
use crate::sql::plan::query::{Access, Query};
use crate::sql::values::Params;
use crate::store::Table;

/// What was decided for one execution of a plan.
#[derive(Clone, Debug, Default)]
pub struct Route {
    /// The number of the chosen access.
    pub access: usize,
    pub filter: Filter,
    /// Whether rows go to the client as they are read.
    pub streams: bool,
    /// Whether the first row that is not NULL settles the result.
    pub first_row_decides: bool,
    /// Whether the aggregates take a column at a time.
    pub by_columns: bool,
    /// `OFFSET` plus `LIMIT`.
    pub wanted: u64,
    pub pace: Pace,
    pub scale: Scale,
    pub memory_limit: usize,
    pub working_memory: Option<Arc<WorkingMemory>>,
}

/// Everything that a scan reads but does not change.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub query: &'a Query,
    pub params: &'a Params,
    pub route: &'a Route,
}

impl<'a> Context<'a> {
    pub fn access(&self) -> &'a Access {
        &self.query.accesses[self.route.access]
    }

    #[inline]
    pub fn frame(&self, row: Row<'a>, arena: &'a Bump) -> Frame<'a> {
        Frame { row, params: self.params, arena }
    }

    #[inline]
    pub fn check_memory(&self, used: usize) -> Result<()> {
        if used > self.route.memory_limit {
            Err(SqlError::query_memory(self.route.memory_limit))
        } else {
            Ok(())
        }
    }

    /// Checks a buffer of `used` bytes against the query's limit, and then against the server's.
    #[inline]
    pub fn reserve(&self, used: usize, reservation: &mut Reservation) -> Result<()> {
        self.check_memory(used)?;
        self.route.working_memory.as_ref().map_or(Ok(()), |all| reservation.grow_to(used, all))
    }

    /// Gives `row` to `consumer` if it passes the row tests.
    #[inline]
    pub fn offer(&self, row: Row<'_>, consumer: &mut impl Consumer) -> Result<()> {
        if self.route.filter.test_row(&self.query.filter, row, self.params)? {
            consumer.row(self, row)
        } else {
            Ok(())
        }
    }
}

pub trait Consumer {
    /// Tells where in the index the next row is.
    fn at(&mut self, _position: u64) {}

    fn row(&mut self, cx: &Context<'_>, row: Row<'_>) -> Result<()>;

    /// Whether more rows would change nothing.
    fn is_done(&self, cx: &Context<'_>) -> bool;

    /// Whether the rows left should wait for another call.
    fn is_full(&self) -> bool {
        false
    }

    /// Takes the selected rows of a leaf a column at a time, or returns false to be given them one by one.
    fn columns(&mut self, _cx: &Context<'_>, _columns: &Columns<'_>, _mask: &[u8]) -> Result<bool> {
        Ok(false)
    }
}

/// `items`, from the back if `reverse`.
#[inline]
pub fn directed<T>(
    mut items: impl DoubleEndedIterator<Item = T>,
    reverse: bool,
) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || if reverse { items.next_back() } else { items.next() })
}

/// Reads `spans` until the consumer is done or full or the `effort` is spent, and returns how many
/// rows that took.
pub fn scan(
    cx: &Context<'_>,
    table: &Table,
    spans: &[Range<u64>],
    key: &mut Vec<u8>,
    effort: &mut Effort,
    consumer: &mut impl Consumer,
) -> Result<u64> {
    let access = cx.access();
    let index = &table.indexes()[access.index];
    let mut read = 0;
    if !access.covering {
        let entries =
            spans.iter().flat_map(|span| directed(index.rows(span.clone()), access.reverse));
        let mut positions = spans.iter().flat_map(|span| directed(span.clone(), access.reverse));
        let mut outcome = Ok(());
        table.fetch_many(entries, key, |row| {
            let is_wanted = outcome.is_ok() && !consumer.is_done(cx) && !consumer.is_full();
            if is_wanted && effort.admits(cx.route.scale.row(row)) {
                read += 1;
                consumer.at(positions.next().unwrap_or_default());
                outcome = cx.offer(Row::Stored(row), consumer);
            }
        });
        return outcome.map(|()| read);
    }
    let mut mask = [0; BATCH_ROWS];
    let batches = spans.iter().flat_map(|span| {
        directed(index.batches(span.clone()), access.reverse).scan(0, |passed, batch| {
            let before = std::mem::replace(passed, *passed + batch.len() as u64);
            Some((if access.reverse { span.end - *passed } else { span.start + before }, batch))
        })
    });
    for (start, batch) in batches {
        if consumer.is_full() || !effort.admits(cx.route.scale.batch(&batch)) {
            break;
        }
        let mask = &mut mask[..batch.len()];
        mask.fill(1);
        let columns = Columns { batch: &batch, def: table.def(), params: cx.params };
        let mut is_tested = cx.route.filter.test_columns(&cx.query.filter, &columns, mask);
        if !is_tested && cx.route.by_columns {
            for (row, selected) in
                batch.rows().zip(mask.iter_mut()).filter(|(_, selected)| **selected != 0)
            {
                *selected =
                    cx.route.filter.test_row(&cx.query.filter, Row::Stored(row), cx.params)?.into();
            }
            is_tested = true;
        }
        read += batch.len() as u64;
        if is_tested && consumer.columns(cx, &columns, mask)? {
            if consumer.is_done(cx) {
                break;
            }
            continue;
        }
        for position in
            directed(0..mask.len(), access.reverse).filter(|&position| mask[position] != 0)
        {
            let row = Row::Stored(batch.row(position));
            consumer.at(start + position as u64);
            if is_tested {
                consumer.row(cx, row)?
            } else {
                cx.offer(row, consumer)?
            }
            if consumer.is_done(cx) {
                return Ok(read);
            }
        }
    }
    Ok(read)
}
