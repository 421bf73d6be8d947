//! Row writes to one table: conversion, AUTO_INCREMENT, and what becomes of duplicates.

use std::sync::atomic::Ordering::Relaxed;

use super::auto_increment::Reservation;
use super::row_version::RowVersion;
use super::staged::{Staged, Written, ensure_room_for_row};
use crate::store::error::{Error, ErrorKind, Result};
use crate::store::model::{Cell, Collation, KeyPart, OwnedValue, Value, read_patch, write_patch};
use crate::store::table::{Table, TableId};

/// Changes up to this many, and up to these bytes, reach the trees in about a millisecond.
const QUICK_CHANGES: usize = 128;
const QUICK_BYTES: u64 = 256 << 10;
/// The most bytes of changes that wait for later statements.
const MOST_WAITING: u64 = 1 << 20;
/// More than the leaf and the branches that one change can copy.
const COPIED_PER_CHANGE: u64 = 32 << 10;
/// A shorter patch is not worth measuring its row for: a row's other values may be very many.
const LONG_PATCH: usize = 1024;

/// One statement's changes to one table. They join a transaction at
/// [`Transaction::finish`](crate::store::Transaction::finish), and are lost if this is dropped first.
///
/// A row refused for its values or as a duplicate changes nothing, and the writer can go on.
pub struct TableWriter {
    table: Table,
    staged: Staged,
    reservation: Reservation,
    keep_zero: bool,
    zero_dates: bool,
    max_row_bytes: usize,
    is_waiting: bool,
    /// Set once a write has stopped halfway.
    broken: Option<Error>,
    /// The last row that was inserted, or the last patch.
    encoded: Vec<u8>,
    /// This statement's earlier changes to the row at hand.
    found: Vec<u8>,
    key: Vec<u8>,
    scratch: Vec<u8>,
}

impl TableWriter {
    pub(in crate::store) fn new(table: Table, staged: Staged) -> Self {
        if table.def.primary_key.is_empty()
            && let Some(last) = table.primary().rows(0..table.rows()).next_back()
            && let Cell::Fixed(id) = last.cell(table.def.columns.len())
        {
            table.next_ids.hidden.fetch_max(id + 1, Relaxed);
        }
        Self {
            table,
            staged,
            reservation: Reservation::default(),
            keep_zero: false,
            zero_dates: false,
            max_row_bytes: usize::MAX,
            is_waiting: false,
            broken: None,
            encoded: Vec::new(),
            found: Vec::new(),
            key: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// Stores a 0 in the AUTO_INCREMENT column as it is, as NO_AUTO_VALUE_ON_ZERO asks.
    pub fn keep_zero(&mut self, keep: bool) {
        self.keep_zero = keep;
    }

    /// Accepts dates with a zero month or day.
    pub fn allow_zero_dates(&mut self, allow: bool) {
        self.zero_dates = allow;
    }

    /// Refuses rows whose strings come to more than about `bytes`.
    pub fn limit_rows(&mut self, bytes: usize) {
        self.max_row_bytes = bytes;
    }

    /// Starts a statement of `rows` rows, or of 1 and more, and reserves AUTO_INCREMENT values as MySQL does for it.
    pub fn expect_rows(&mut self, rows: u64) {
        self.reservation = Reservation::default();
        self.reservation.expected_rows = Some(rows);
    }

    /// Whether its changes so far are few enough to go on, and to finish, without a long pause.
    pub fn is_small(&self) -> bool {
        self.staged.count() <= QUICK_CHANGES && self.staged.bytes() <= QUICK_BYTES
    }

    /// Whether memory is sure to suffice for its changes and a small row more, so that they can wait.
    pub fn can_wait(&self) -> bool {
        let (memory, bytes) = (self.table.memory(), self.staged.bytes());
        let copies = (self.staged.count() as u64 * COPIED_PER_CHANGE).min(2 * self.table.bytes());
        let most = (4 * (bytes + MOST_WAITING) + copies) * memory.homes() as u64;
        bytes < MOST_WAITING && memory.mapped() + most <= memory.limit()
    }

    /// Keeps all changes back until it is finished, which nothing then interrupts.
    pub fn wait_for_finish(&mut self) {
        self.is_waiting = true;
        self.staged.ignore_interrupts();
    }

    /// Whether [`wait_for_finish`](Self::wait_for_finish) was called.
    pub fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    /// The table that it writes to.
    pub fn table_id(&self) -> TableId {
        self.table.id()
    }

    /// Adds a row of one value for each column. Returns the AUTO_INCREMENT value, if it made one.
    pub fn insert(&mut self, row: &[Value<'_>]) -> Result<Option<u64>> {
        self.admit(row.len() == self.table.def.columns.len(), row.iter().copied())?;
        let Self { table, staged, reservation, encoded: record, scratch, .. } = self;
        let mut generated = None;
        record.clear();
        for (column, &value) in table.def.columns.iter().zip(row) {
            if column.auto_increment
                && (value.is_null()
                    || !self.keep_zero && column.cell(value, false, scratch)? == Cell::Fixed(0))
            {
                // A row that fails on a later column takes no value.
                generated = Some((column, record.len()));
            } else {
                column.cell(value, self.zero_dates, scratch)?.write(record);
            }
        }
        let generated = match generated {
            Some((column, offset)) => {
                let (id, end) = (reservation.next(&table.next_ids.auto_increment), record.len());
                column.cell(Value::UInt(id), false, scratch)?.write(record);
                let len = record.len() - end;
                record[offset..].rotate_right(len);
                Some(id)
            }
            None => None,
        };
        reservation.count_row();
        if table.def.primary_key.is_empty() {
            Cell::Fixed(table.next_ids.hidden.fetch_add(1, Relaxed)).write(record);
        }
        let new = RowVersion::New(table.cells(record), Some(record));
        staged
            .replace(table, None, Some(&new))
            .map_err(|error| confirm(error, table, staged, &new))?;
        for column in 0..table.def.columns.len() {
            pass_id(reservation, table, column, new.cell(column));
        }
        self.apply_if_due().map(|()| generated)
    }

    /// After a duplicate error, the row that was in the way, with NULL for the columns that are not `wanted`.
    pub fn conflict(&mut self, wanted: impl Fn(usize) -> bool) -> Option<Vec<OwnedValue>> {
        let row = self.staged.conflicting_row(&self.table, &mut self.found)?;
        let columns = self.table.primary().columns().iter().enumerate();
        let cell = |column| if wanted(column) { row.cell(column) } else { Cell::Null };
        Some(columns.map(|(number, column)| column.ty.value(cell(number)).into()).collect())
    }

    /// After an insert's duplicate error, removes the row in its way, so that it can be tried again.
    /// As in MySQL, an identical row that the table's last unique key found stays, which gives false.
    pub fn make_way(&mut self) -> Result<bool> {
        let Self { table, staged, found, .. } = self;
        let old = staged.conflicting_row(table, found).expect("a duplicate has a row in its way");
        if staged.conflict() == table.indexes.iter().rposition(|index| index.is_unique()) {
            let new = table.cells(&self.encoded);
            if (0..table.def.columns.len()).all(|column| old.cell(column) == new[column]) {
                staged.keep(table, &old);
                return Ok(false);
            }
            self.reservation.is_retry = true;
        }
        staged.replace(table, Some(&old), None)?;
        self.apply_if_due().map(|()| true)
    }

    /// The value in `column` of the last row that was inserted, or refused as a duplicate.
    pub fn last_value(&self, column: usize) -> Value<'_> {
        self.table.def.columns[column].ty.value(self.table.cells(&self.encoded)[column])
    }

    /// Removes the row with the primary key of `old`, which has a value for the hidden id too.
    pub fn delete(&mut self, old: &[Value<'_>]) -> Result<()> {
        self.admit(old.len() >= self.table.def.width(), [])?;
        self.remove(|column| old[column])
    }

    /// Removes the row whose primary key has the values that `key` gives for its columns.
    pub fn remove<'v>(&mut self, key: impl Fn(usize) -> Value<'v>) -> Result<()> {
        self.admit(true, [])?;
        self.write_key(key)?;
        let Self { table, staged, key, found, .. } = self;
        if let Some(old) = staged.find(table, 0, key, found) {
            staged.replace(table, Some(&old), None)?;
        }
        self.apply_if_due()
    }

    /// Changes the row with the primary key of `old` to `new`. Returns whether that differed.
    pub fn update(&mut self, old: &[Value<'_>], new: &[Value<'_>]) -> Result<bool> {
        let columns = self.table.def.columns.len();
        self.admit(old.len() >= self.table.def.width() && new.len() >= columns, [])?;
        let values: Vec<_> = new.iter().copied().enumerate().take(columns).collect();
        self.assign(|column| old[column], &values)
    }

    /// Gives some columns other `values` in the row that `key` names, as for [`remove`](Self::remove).
    /// Returns whether any differed. The cost does not follow the columns that are left alone.
    pub fn assign<'v>(
        &mut self,
        key: impl Fn(usize) -> Value<'v>,
        values: &[(usize, Value<'_>)],
    ) -> Result<bool> {
        self.admit(true, values.iter().map(|&(_, value)| value))?;
        self.write_key(key)?;
        let Self { table, staged, reservation, key, found, scratch, .. } = self;
        let Some(old) = staged.find(table, 0, key, found) else { return Ok(false) };
        let mut patch = Vec::new();
        for &(number, value) in values {
            let (column, old) = (&table.def.columns[number], old.cell(number));
            // A value that stays need not pass again: it may be a zero date from a dump.
            if value != column.ty.value(old) {
                let cell = column.cell(value, self.zero_dates, scratch)?;
                if cell != old {
                    write_patch(number, cell, &mut patch);
                }
            }
        }
        if patch.is_empty() {
            staged.keep(table, &old);
            return Ok(false);
        }
        let (mut new, mut cells) = (old.clone(), Vec::new());
        read_patch(&patch, &mut cells).expect("the store wrote this patch");
        cells.iter().for_each(|&(column, cell)| new.set(column, cell));
        if patch.len() >= LONG_PATCH {
            check_size(new.string_bytes(table.def.columns.len()), self.max_row_bytes)?;
        }
        staged
            .replace(table, Some(&old), Some(&new))
            .map_err(|error| confirm(error, table, staged, &new))?;
        cells.iter().for_each(|&(column, cell)| pass_id(reservation, table, column, cell));
        self.apply_if_due().map(|()| true)
    }

    /// Refuses a write after an earlier one stopped halfway, with the wrong number of values, or
    /// with `values` so large that their copies on the way to the tree would pass the memory limit.
    fn admit<'v>(
        &self,
        count_is_right: bool,
        values: impl IntoIterator<Item = Value<'v>>,
    ) -> Result<()> {
        if let Some(error) = &self.broken {
            return Err(error.clone());
        } else if !count_is_right {
            let message = "Column count doesn't match value count";
            return Err(Error::new(ErrorKind::ColumnCount, message));
        }
        let bytes: usize = values.into_iter().filter_map(|value| Some(value.bytes()?.len())).sum();
        check_size(bytes, self.max_row_bytes)?;
        ensure_room_for_row(&self.table, bytes)
    }

    fn write_key<'v>(&mut self, value: impl Fn(usize) -> Value<'v>) -> Result<()> {
        let primary = self.table.primary();
        self.key.clear();
        for part in primary.parts() {
            let column = &primary.columns()[part.column];
            let cell = column.cell(value(part.column), true, &mut self.scratch)?;
            column.push_cell_key(part.prefix, cell, &mut self.key);
        }
        Ok(())
    }

    fn apply_if_due(&mut self) -> Result<()> {
        if self.is_waiting || !self.staged.is_due(&self.table) {
            return Ok(());
        }
        self.staged.apply(&mut self.table).inspect_err(|error| self.broken = Some(error.clone()))
    }

    /// The table as it was when the writer started, as far as its id and versions go.
    pub(in crate::store) fn table(&self) -> &Table {
        &self.table
    }

    pub(in crate::store) fn finish(self) -> Result<Written> {
        self.broken.map_or(Ok(()), Err)?;
        self.staged.finish(self.table)
    }
}

fn check_size(bytes: usize, most: usize) -> Result<()> {
    if bytes <= most {
        return Ok(());
    }
    let message =
        format!("Row size too large: its strings may come to {most} bytes; raise packet_size");
    Err(Error::new(ErrorKind::RowTooLarge, message))
}

/// Moves the AUTO_INCREMENT counter past `cell`, if `column` is the one that has it.
fn pass_id(reservation: &mut Reservation, table: &Table, column: usize, cell: Cell<'_>) {
    let column = &table.def.columns[column];
    let id = match column.auto_increment.then(|| column.ty.value(cell)) {
        Some(Value::Int(id @ 0..)) => id as u64,
        Some(Value::UInt(id)) => id,
        _ => return,
    };
    reservation.pass(id, &table.next_ids.auto_increment);
}

/// A prefix key counts weights, and MySQL's counts characters. Where only ours finds `new` a
/// duplicate, the error must be one that no IGNORE or REPLACE acts on.
#[cold]
fn confirm(error: Error, table: &Table, staged: &mut Staged, new: &RowVersion<'_>) -> Error {
    let duplicate = staged.conflict().filter(|_| error.kind() == ErrorKind::Duplicate);
    let Some(index) = duplicate.map(|number| &table.indexes[number]) else { return error };
    if index.parts().iter().all(|part| part.prefix.is_none()) {
        return error;
    }
    let mut buffer = Vec::new();
    let Some(old) = staged.conflicting_row(table, &mut buffer) else { return error };
    let differs = |part: &KeyPart| {
        let collation = index.columns()[part.column].ty.collation();
        match (part.prefix, collation, old.cell(part.column), new.cell(part.column)) {
            (Some(len), Some(collation), Cell::Bytes(old), Cell::Bytes(new))
                if collation != Collation::Binary =>
            {
                let [old, new] = [old, new].map(|text| {
                    String::from_utf8_lossy(text).chars().take(len as usize).collect::<String>()
                });
                collation.compare(old.as_bytes(), new.as_bytes()).is_ne()
            }
            _ => false,
        }
    };
    if index.parts()[..index.declared_parts()].iter().any(differs) {
        return Error::unsupported(format_args!(
            "texts that start to sort alike under the unique prefix key '{}'; index more of the column",
            index.name()
        ));
    }
    error
}
