//! Turns a plan's key ranges into positions in an index, and picks the cheapest access by counting them.

use std::ops::{Bound, Range};

use super::like;
use crate::sql::memory::WorkingMemory;
use crate::sql::plan::query::{Access, KeyRange, Query};
use crate::sql::values::Values;
use crate::store::{ColumnType, EXACT_DOUBLES, Fit, Index, Table, TableDef, Value};

/// What reaching a row through a secondary index costs, against reading it in place.
const FETCH_COST: u64 = 6;
const SORT_COST: u64 = 2;
/// An access this cheap is taken without counting the others.
const CHEAP_ENOUGH: u64 = 1024;
/// A merge finds its rows without yielding, so with more entries than this the table is scanned.
const MAX_MERGED_ENTRIES: u64 = 16_384;

/// The positions left to read, in the order of reading.
#[derive(Clone, Debug, Default)]
pub struct Spans {
    list: Vec<Range<u64>>,
    head: usize,
    reverse: bool,
    pub rows: u64,
}

impl Spans {
    pub fn new(list: Vec<Range<u64>>, reverse: bool) -> Self {
        Self { rows: list.iter().map(|span| span.end - span.start).sum(), list, head: 0, reverse }
    }

    pub fn left(&self) -> &[Range<u64>] {
        &self.list[self.head..]
    }

    pub fn clear(&mut self) {
        self.list.clear();
        (self.head, self.rows) = (0, 0);
    }

    /// Moves the next `rows` positions to `taken`.
    pub fn take(&mut self, mut rows: u64, taken: &mut Vec<Range<u64>>) {
        taken.clear();
        while rows > 0 && self.rows > 0 {
            let span = &mut self.list[self.head];
            let length = rows.min(span.end - span.start);
            if self.reverse {
                span.end -= length;
                taken.push(span.end..span.end + length);
            } else {
                span.start += length;
                taken.push(span.start - length..span.start);
            }
            self.head += usize::from(span.is_empty());
            self.rows -= length;
            rows -= length;
        }
    }

    /// How many spans have been taken whole.
    pub fn head(&self) -> usize {
        self.head
    }

    /// Undoes the last [`Self::take`], which began at `head`.
    pub fn put_back(&mut self, head: usize, taken: &[Range<u64>]) {
        self.head = head;
        for (span, taken) in self.list[head..].iter_mut().zip(taken) {
            *span = span.start.min(taken.start)..span.end.max(taken.end);
            self.rows += taken.end - taken.start;
        }
    }

    #[inline]
    pub fn memory(&self) -> usize {
        self.list.capacity() * size_of::<Range<u64>>()
    }

    /// Sorts the list, and merges spans that overlap so that no row is read twice.
    fn normalize(&mut self, reverse: bool) {
        self.list.retain(|span| !span.is_empty());
        self.list.sort_unstable_by_key(|span| span.start);
        self.list.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        if reverse {
            self.list.reverse();
        }
        *self = Self::new(std::mem::take(&mut self.list), reverse);
    }
}

/// A bound whose key lies in [`Locator::keys`].
type KeyEnd = Bound<Range<usize>>;

/// Reused buffers for finding rows.
#[derive(Debug, Default)]
pub struct Locator {
    pub key: Vec<u8>,
    keys: Vec<u8>,
    ends: Vec<(KeyEnd, KeyEnd)>,
    /// False once a range is wider than its terms, which then have to be checked row by row.
    exact: bool,
    rival: Spans,
    /// The spans in one secondary index of a merge.
    entries: Vec<Range<u64>>,
}

/// What a range is built from.
struct Search<'a> {
    def: &'a TableDef,
    index: &'a Index,
    slots: &'a Values,
}

impl Search<'_> {
    #[inline(always)]
    fn push(&self, part: usize, value: Value<'_>, key: &mut Vec<u8>) -> Fit {
        if let Value::Double(x) = value {
            match self.def.columns[self.index.parts()[part].column].ty {
                ColumnType::Int { bytes: 8, .. } if x.abs() >= EXACT_DOUBLES => {
                    return Fit::Unusable;
                }
                ColumnType::Decimal { precision: 16.., .. } => return Fit::Unusable,
                _ => {}
            }
        }
        self.index.push_key(part, value, key)
    }
}

impl Locator {
    /// Leaves the key of a point access in `self.key`, or returns false if a value is not exactly a key.
    #[inline]
    pub fn point_key(
        &mut self,
        def: &TableDef,
        index: &Index,
        range: &KeyRange,
        slots: &Values,
    ) -> bool {
        self.key.clear();
        let search = Search { def, index, slots };
        range.equal.iter().enumerate().all(|(part, equal)| {
            let value = slots.get(equal[0]);
            !value.is_null() && matches!(search.push(part, value, &mut self.key), Fit::Exact)
        })
    }

    /// Fills `spans` for the cheapest access. Returns its number, and whether its ranges were exact.
    pub fn choose(
        &mut self,
        query: &Query,
        table: &Table,
        slots: &Values,
        wanted: u64,
        spans: &mut Spans,
    ) -> (usize, bool) {
        let (mut best, mut best_cost, mut fewest) = ((0, false), u64::MAX, u64::MAX);
        for (number, access) in query.accesses.iter().enumerate() {
            if !self.locate(table, access, slots, best_cost) {
                continue;
            }
            let rows = self.rival.rows;
            fewest = fewest.min(rows);
            let wanted = query.rows_to_stop(access, wanted);
            // The matching rows are taken to be spread evenly over the access.
            let visited = rows.min(wanted.saturating_mul(rows.div_ceil(fewest.max(1))));
            let sorted = if query.order.is_empty() || access.ordered { 0 } else { fewest };
            let cost = visited * if access.covering { 1 } else { FETCH_COST } + sorted * SORT_COST;
            if cost < best_cost {
                (best, best_cost) = ((number, self.exact), cost);
                std::mem::swap(spans, &mut self.rival);
            }
            if best_cost <= CHEAP_ENOUGH {
                break;
            }
        }
        // A few hundred values can multiply out to megabytes of keys.
        if self.memory() > WorkingMemory::UNCOUNTED {
            *self = Self::default();
        }
        best
    }

    #[inline]
    pub fn memory(&self) -> usize {
        let ends = self.ends.capacity() * size_of::<(KeyEnd, KeyEnd)>();
        let entries = self.entries.capacity() * size_of::<Range<u64>>();
        self.keys.capacity() + ends + entries + self.rival.memory()
    }

    /// Fills `self.rival` for `access`, unless that is a merge which costs more than `limit`.
    #[inline]
    fn locate(&mut self, table: &Table, access: &Access, slots: &Values, limit: u64) -> bool {
        self.rival.clear();
        self.exact = true;
        if access.is_whole() {
            self.rival.list.push(0..table.rows());
        } else if access.merged.is_empty() {
            self.add_spans(table, access.index, &access.ranges, slots);
        } else if !self.merge(table, &access.merged, slots, limit) {
            return false;
        }
        self.rival.normalize(access.reverse);
        true
    }

    /// Adds the positions of `ranges` in index number `index` to `self.rival`.
    fn add_spans(&mut self, table: &Table, index: usize, ranges: &[KeyRange], slots: &Values) {
        let index = &table.indexes()[index];
        self.key.clear();
        self.keys.clear();
        self.ends.clear();
        for range in ranges {
            self.expand(&Search { def: table.def(), index, slots }, range, 0);
        }
        let key = |end: &KeyEnd| end.as_ref().map(|at| &self.keys[at.clone()]);
        let bounds = self.ends.iter().map(|(low, high)| (key(low), key(high)));
        index.spans(bounds, |span| self.rival.list.push(span));
    }

    /// Adds the positions in the primary index of the rows in `sides`, if they are few enough.
    #[inline(never)]
    fn merge(
        &mut self,
        table: &Table,
        sides: &[(usize, KeyRange)],
        slots: &Values,
        limit: u64,
    ) -> bool {
        let mut budget = (limit.min(table.rows()) / FETCH_COST).min(MAX_MERGED_ENTRIES);
        for (index, range) in sides {
            let start = self.rival.list.len();
            self.add_spans(table, *index, std::slice::from_ref(range), slots);
            if *index == 0 {
                continue;
            }
            self.entries.clear();
            self.entries.extend(self.rival.list.drain(start..));
            let count = self.entries.iter().map(|span| span.end - span.start).sum();
            let Some(left) = budget.checked_sub(count) else { return false };
            budget = left;
            let entries =
                self.entries.iter().flat_map(|span| table.indexes()[*index].rows(span.clone()));
            table.positions(entries, &mut self.key, |at| self.rival.list.push(at..at + 1));
        }
        true
    }

    /// Adds the ranges that start with `self.key`, which holds the parts before `part`.
    fn expand(&mut self, search: &Search<'_>, range: &KeyRange, part: usize) {
        let Some(equal) = range.equal.get(part) else { return self.close(search, range, part) };
        let length = self.key.len();
        let values =
            equal.iter().map(|&slot| search.slots.get(slot)).filter(|value| !value.is_null());
        for value in values.chain(equal.is_empty().then_some(Value::Null)) {
            match search.push(part, value, &mut self.key) {
                Fit::Exact => self.expand(search, range, part + 1),
                Fit::Less | Fit::Greater => {}
                Fit::Prefix | Fit::Unusable => {
                    self.exact = false;
                    self.close(search, &KeyRange::default(), part);
                }
            }
            self.key.truncate(length);
        }
    }

    /// Adds the range of `part` under `self.key`.
    fn close(&mut self, search: &Search<'_>, range: &KeyRange, part: usize) {
        if range.low.is_none() && range.high.is_none() && range.like.is_none() {
            let whole = self.keep(self.key.len(), true);
            return self.ends.push((whole.clone(), whole));
        }
        let is_null = |slot: usize| search.slots.get(slot).is_null();
        if range.low.iter().chain(&range.high).any(|bound| is_null(bound.slot)) {
            return;
        }
        let length = self.key.len();
        if let Some((pattern, escape)) = range.like {
            let escape = search.slots.get(escape).bytes().unwrap_or(b"\\");
            let prefix =
                like::fixed_prefix(search.slots.get(pattern).bytes().unwrap_or_default(), escape);
            if prefix.is_empty() || !search.index.push_like_prefix(part, prefix, &mut self.key) {
                self.key.truncate(length);
            }
        }
        let whole = self.keep(length, true);
        let low = match range.low {
            Some(bound) => {
                self.end(search, part, search.slots.get(bound.slot), [false, bound.inclusive, true])
            }
            // NULL sorts first, and is below no bound.
            None if range.high.is_some()
                && search.def.columns[search.index.parts()[part].column].nullable =>
            {
                self.end(search, part, Value::Null, [false; 3])
            }
            None => None,
        };
        let high = range.high.and_then(|bound| {
            self.end(search, part, search.slots.get(bound.slot), [true, bound.inclusive, false])
        });
        self.ends.push((low.unwrap_or(whole.clone()), high.unwrap_or(whole)));
    }

    /// A bound at `value`. `inclusive` is for a key that is below the value, equal to it, and above it.
    fn end(
        &mut self,
        search: &Search<'_>,
        part: usize,
        value: Value<'_>,
        inclusive: [bool; 3],
    ) -> Option<KeyEnd> {
        let length = self.key.len();
        let fit = search.push(part, value, &mut self.key);
        self.exact &= !matches!(fit, Fit::Prefix | Fit::Unusable);
        let inclusive = match fit {
            Fit::Less => inclusive[0],
            Fit::Exact => inclusive[1],
            Fit::Greater => inclusive[2],
            Fit::Prefix => true,
            Fit::Unusable => return None,
        };
        Some(self.keep(length, inclusive))
    }

    /// Makes a bound of `self.key`, and cuts the key back to `length`.
    fn keep(&mut self, length: usize, inclusive: bool) -> KeyEnd {
        let at = self.keys.len()..self.keys.len() + self.key.len();
        self.keys.extend_from_slice(&self.key);
        self.key.truncate(length);
        if inclusive { Bound::Included(at) } else { Bound::Excluded(at) }
    }
}
