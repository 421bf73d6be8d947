//! Row writes to one table: conversion, AUTO_INCREMENT and unique keys.

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::auto_increment::Reservation;
use super::error::{Error, ErrorKind, Result};
use super::log::{Log, read_piece};
use super::model::{Cell, Collation, KeyPart, OwnedValue, Value};
use super::pending::Pending;
use super::table::Table;

/// One statement's changes to one table. They join a transaction at
/// [`Transaction::finish`](super::Transaction::finish), and are lost if this is dropped first.
///
/// A row refused for its values or as a duplicate changes nothing, and the writer can go on.
pub struct TableWriter {
    base: Arc<Table>,
    table: Table,
    /// For each index.
    pending: Vec<Pending>,
    log: Log,
    /// Bytes that the transaction's earlier statements hold.
    held: u64,
    reservation: Reservation,
    keep_zero: bool,
    zero_dates: bool,
    /// The index whose key, in `keys`, was the last duplicate.
    conflict: Option<usize>,
    /// Set once a write has stopped halfway.
    broken: Option<Error>,
    record: Vec<u8>,
    entry: Vec<u8>,
    scratch: Vec<u8>,
    /// For each index, the key of the row being written.
    keys: Vec<Vec<u8>>,
}

/// Whether pending changes are worth applying. Scattered ones may rewrite every leaf,
/// so they wait until they are a fair share of the table.
pub(super) fn worth_applying(table: &Table, pending: &[Pending]) -> bool {
    let bytes = pending.iter().map(Pending::bytes).sum::<u64>();
    bytes >= 512 << 10 && (!pending.iter().any(Pending::is_scattered) || bytes >= table.bytes() / 8)
}

impl TableWriter {
    pub(super) fn new(base: Arc<Table>, held: u64) -> Self {
        let last = base
            .def
            .primary_key
            .is_empty()
            .then(|| base.primary().rows(0..base.rows()).next_back());
        if let Some(Cell::Fixed(id)) = last.flatten().map(|row| row.cell(base.def.columns.len())) {
            base.next_ids.hidden.fetch_max(id + 1, Relaxed);
        }
        Self {
            table: Table::clone(&base),
            pending: base.indexes.iter().map(|_| Pending::default()).collect(),
            keys: vec![Vec::new(); base.indexes.len()],
            base,
            log: Log::default(),
            held,
            reservation: Reservation::default(),
            keep_zero: false,
            zero_dates: false,
            conflict: None,
            broken: None,
            record: Vec::new(),
            entry: Vec::new(),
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

    /// Reserves AUTO_INCREMENT values as MySQL does for a statement of `rows` rows, or of 1 and more.
    pub fn expect_rows(&mut self, rows: u64) {
        self.reservation.expected_rows = Some(rows);
    }

    /// Adds a row of one value for each column. Returns the AUTO_INCREMENT value, if it made one.
    pub fn insert(&mut self, row: &[Value<'_>]) -> Result<Option<u64>> {
        self.check_count(row.len() == self.table.def.columns.len())?;
        let (mut record, mut generated) = (take(&mut self.record), None);
        record.clear();
        for (column, &value) in self.table.def.columns.iter().zip(row) {
            if column.auto_increment
                && (value.is_null()
                    || !self.keep_zero
                        && column.cell(value, false, &mut self.scratch)? == Cell::Fixed(0))
            {
                // A row that fails on a later column takes no value.
                generated = Some((column, record.len()));
            } else {
                column.cell(value, self.zero_dates, &mut self.scratch)?.write(&mut record);
            }
        }
        let generated = match generated {
            Some((column, offset)) => {
                let (id, end) =
                    (self.reservation.next(&self.table.next_ids.auto_increment), record.len());
                column.cell(Value::UInt(id), false, &mut self.scratch)?.write(&mut record);
                let len = record.len() - end;
                record[offset..].rotate_right(len);
                Some(id)
            }
            None => None,
        };
        self.reservation.count_row();
        if self.table.def.primary_key.is_empty() {
            Cell::Fixed(self.table.next_ids.hidden.fetch_add(1, Relaxed)).write(&mut record);
        }
        let outcome =
            self.replace(None, Some(&record)).map_err(|error| self.confirm(error, &record));
        self.record = record;
        outcome.map(|()| generated)
    }

    /// After a duplicate error, the row that was in the way.
    pub fn conflict(&mut self) -> Option<Vec<OwnedValue>> {
        let record = self.conflicting_record()?;
        let columns = self.table.primary().columns().iter();
        Some(
            columns
                .zip(self.table.cells(&record))
                .map(|(column, cell)| column.ty.value(cell).into())
                .collect(),
        )
    }

    /// After an insert's duplicate error, removes the row in its way, so that it can be tried again.
    /// As in MySQL, an identical row that the table's last unique key found stays, which gives false.
    pub fn make_way(&mut self) -> Result<bool> {
        let old = self.conflicting_record().expect("a duplicate has a row in its way");
        if self.conflict == self.table.indexes.iter().rposition(|index| index.is_unique()) {
            let columns = self.table.def.columns.len();
            if self.table.cells(&old)[..columns] == self.table.cells(&self.record)[..columns] {
                return Ok(false);
            }
            self.reservation.is_retry = true;
        }
        self.replace(Some(&old), None).map(|()| true)
    }

    /// The value in `column` of the last row that was inserted, or refused as a duplicate.
    pub fn last_value(&self, column: usize) -> Value<'_> {
        self.table.def.columns[column].ty.value(self.table.cells(&self.record)[column])
    }

    /// A prefix key counts weights, and MySQL's counts characters. Where only ours finds `record` a
    /// duplicate, the error must be one that no IGNORE or REPLACE acts on.
    #[cold]
    fn confirm(&mut self, error: Error, record: &[u8]) -> Error {
        let has_prefix = |&number: &usize| {
            self.table.indexes[number].parts().iter().any(|part| part.prefix.is_some())
        };
        let Some(number) =
            self.conflict.filter(|_| error.kind() == ErrorKind::Duplicate).filter(has_prefix)
        else {
            return error;
        };
        let Some(old) = self.conflicting_record() else { return error };
        let (index, old, new) =
            (&self.table.indexes[number], self.table.cells(&old), self.table.cells(record));
        let differs = |part: &KeyPart| {
            let collation = index.columns()[part.column].ty.collation();
            match (part.prefix, collation, old[part.column], new[part.column]) {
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

    fn conflicting_record(&mut self) -> Option<Vec<u8>> {
        let number = self.conflict?;
        let entry = self.find(number, &self.keys[number].clone())?;
        self.record_for(&self.table.cells(&entry))
    }

    /// The record of the row that has the primary key among `cells`.
    fn record_for(&mut self, cells: &[Cell<'_>]) -> Option<Vec<u8>> {
        let mut key = Vec::new();
        self.table.primary().write_key(|column| cells[column], &mut key);
        self.find(0, &key)
    }

    /// Makes the changes that were made to another version of the table.
    pub(super) fn replay(&mut self, log: &Log) -> Result<()> {
        let mut outcome = Ok(());
        for piece in &log.pieces {
            read_piece(piece, self.table.def.width(), |cells, new| {
                if outcome.is_ok() {
                    let old = self.record_for(cells);
                    outcome = self.replace(old.as_deref(), new);
                }
            })
            .expect("the store wrote this log");
        }
        outcome
    }

    /// Removes the row with the primary key of `old`, which has a value for the hidden id too.
    pub fn delete(&mut self, old: &[Value<'_>]) -> Result<()> {
        match self.current(old)? {
            Some(record) => self.replace(Some(&record), None),
            None => Ok(()),
        }
    }

    /// Changes the row with the primary key of `old` to `new`. Returns whether that differed.
    pub fn update(&mut self, old: &[Value<'_>], new: &[Value<'_>]) -> Result<bool> {
        self.check_count(new.len() >= self.table.def.columns.len())?;
        let Some(old) = self.current(old)? else { return Ok(false) };
        let mut record = Vec::with_capacity(old.len());
        let mut new = new[..self.table.def.columns.len()].iter();
        for (column, cell) in self.table.primary().columns().iter().zip(self.table.cells(&old)) {
            match new.next() {
                // A value that stays need not pass again: it may be a zero date from a dump.
                Some(&value) if value != column.ty.value(cell) => {
                    column.cell(value, self.zero_dates, &mut self.scratch)?
                }
                _ => cell,
            }
            .write(&mut record);
        }
        if record == old {
            return Ok(false);
        }
        self.replace(Some(&old), Some(&record))
            .map(|()| true)
            .map_err(|error| self.confirm(error, &record))
    }

    fn check_count(&self, right: bool) -> Result<()> {
        right.then_some(()).ok_or_else(|| {
            Error::new(ErrorKind::ColumnCount, "Column count doesn't match value count")
        })
    }

    /// The record of the row that has the primary key of `row`.
    fn current(&mut self, row: &[Value<'_>]) -> Result<Option<Vec<u8>>> {
        self.check_count(row.len() >= self.table.def.width())?;
        let (primary, mut key) = (self.table.primary(), Vec::new());
        for part in primary.parts() {
            let column = &primary.columns()[part.column];
            column.push_cell_key(
                part.prefix,
                column.cell(row[part.column], true, &mut self.scratch)?,
                &mut key,
            );
        }
        Ok(self.find(0, &key))
    }

    /// The record of the entry that index `number` has for `key`, pending changes included.
    fn find(&mut self, number: usize, key: &[u8]) -> Option<Vec<u8>> {
        if let Some(record) = self.pending[number].get(key) {
            return (!record.is_empty()).then(|| record.to_vec());
        }
        let index = &self.table.indexes[number];
        let (entry, mut record) = (index.get(key)?, Vec::new());
        index.write_record(|column| entry.cell(column), &mut record);
        Some(record)
    }

    /// Takes one record out of every index and puts another in, unless that makes a duplicate.
    fn replace(&mut self, old: Option<&[u8]>, new: Option<&[u8]>) -> Result<()> {
        self.broken.clone().map_or(Ok(()), Err)?;
        let Self { table, pending, keys, log, scratch: old_key, entry, reservation, .. } = self;
        let (old_cells, new_cells) =
            (old.map(|record| table.cells(record)), new.map(|record| table.cells(record)));
        let write_old_key = |number: usize, key: &mut Vec<u8>| {
            key.clear();
            old_cells
                .as_ref()
                .inspect(|cells| _ = table.indexes[number].write_key(|column| cells[column], key));
        };
        for (number, index) in table.indexes.iter().enumerate() {
            let key = &mut keys[number];
            key.clear();
            let Some(cells) = &new_cells else { continue };
            if index.write_key(|column| cells[column], key) {
                write_old_key(number, old_key);
                if key != old_key && pending[number].holds(index, key) {
                    self.conflict = Some(number);
                    return Err(table.duplicate(index, |column| cells[column]));
                }
            }
        }
        for (number, index) in table.indexes.iter().enumerate() {
            write_old_key(number, old_key);
            let same_key = *old_key == keys[number];
            if let Some(cells) = old_cells.as_ref().filter(|_| !same_key) {
                pending[number].push(old_key, &[]);
                if number == 0 {
                    log.delete(index, cells);
                }
            }
            let (Some(record), Some(cells)) = (new, &new_cells) else { continue };
            let same = |old: &Vec<Cell<'_>>| {
                (0..cells.len()).all(|at| !index.covers(at) || old[at] == cells[at])
            };
            if number == 0 {
                pending[0].push(&keys[0], record);
                log.put(record);
            } else if !(same_key && old_cells.as_ref().is_some_and(same)) {
                index.write_record(|column| cells[column], entry);
                pending[number].push(&keys[number], entry);
            }
        }
        for (column, &cell) in table.def.columns.iter().zip(new_cells.iter().flatten()) {
            let id = match column.auto_increment.then(|| column.ty.value(cell)) {
                Some(Value::Int(id @ 0..)) => id as u64,
                Some(Value::UInt(id)) => id,
                _ => continue,
            };
            reservation.pass(id, &table.next_ids.auto_increment);
        }
        if worth_applying(table, pending) { self.apply() } else { Ok(()) }
    }

    fn apply(&mut self) -> Result<()> {
        let memory = self.table.memory().clone();
        let outside =
            self.held + self.log.bytes + self.pending.iter().map(Pending::bytes).sum::<u64>();
        let mut both = self.pending.iter_mut().zip(&mut self.table.indexes);
        let applied = both
            .try_for_each(|(pending, index)| pending.apply(index, || memory.ensure_room(outside)));
        applied
            .and_then(|()| self.table.place())
            .inspect_err(|error| self.broken = Some(error.clone()))
    }

    /// The table that it started from, the table that it made, and the changes between them.
    pub(super) fn finish(mut self) -> Result<(Arc<Table>, Table, Log)> {
        self.broken.take().map_or(Ok(()), Err)?;
        self.apply()?;
        Ok((self.base, self.table, self.log))
    }
}
