//! Puts rows in a table, for `INSERT`, `REPLACE` and `LOAD DATA`, and settles their duplicate keys.

use std::sync::Arc;

use super::review::Review;
use super::state::Warnings;
use crate::sql::error::{Result, SqlError};
use crate::sql::exec::eval::{Frame, Row};
use crate::sql::offload;
use crate::sql::plan::change::columns_to_read;
use crate::sql::plan::query::Assignment;
use crate::sql::values::{Params, Values};
use crate::store::{
    self, ColumnType, DateTime, ErrorKind, OwnedValue, TableDef, TableWriter, Value,
};

/// What to do with a row whose key is taken.
pub enum OnDuplicate {
    Fail,
    Replace,
    /// The assignments read the old row, and after it the new one.
    Update(Vec<Assignment>, Params),
}

pub struct Inserter<'w> {
    def: Arc<TableDef>,
    pub writer: &'w mut TableWriter,
    /// For each column of the table, its place among the values of a row.
    places: Vec<Option<usize>>,
    pub on_duplicate: OnDuplicate,
    review: Review,
    now: DateTime,
    pub counts: Counts,
    /// The `AUTO_INCREMENT` value of the row that the last record updated, if it met one.
    updated_id: Option<u64>,
    /// Made at the first duplicate that is updated.
    updater: Option<Updater>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub records: u64,
    pub inserted: u64,
    pub deleted: u64,
    pub updated: u64,
    pub unchanged: u64,
    pub skipped: u64,
    pub first_generated_id: Option<u64>,
}

impl<'w> Inserter<'w> {
    /// `targets` names the column of each value of a row, or `None` for a value to drop.
    pub fn new(
        def: Arc<TableDef>,
        writer: &'w mut TableWriter,
        targets: &[Option<usize>],
        review: Review,
        now: DateTime,
    ) -> Result<Self> {
        let mut places = vec![None; def.columns.len()];
        for (place, column) in
            targets.iter().enumerate().filter_map(|(place, column)| Some((place, (*column)?)))
        {
            if places[column].replace(place).is_some() {
                return Err(SqlError::invalid(
                    1110,
                    format!("Column '{}' specified twice", def.columns[column].name),
                ));
            }
        }
        Ok(Self {
            def,
            writer,
            places,
            on_duplicate: OnDuplicate::Fail,
            review,
            now,
            counts: Counts::default(),
            updated_id: None,
            updater: None,
        })
    }

    /// Inserts the row that starts at `start` in `values`.
    pub fn insert(&mut self, values: &Values, start: usize, warnings: &mut Warnings) -> Result<()> {
        let Self { def, writer, places, on_duplicate, review, now, counts, updated_id, updater } =
            self;
        *updated_id = None;
        counts.records += 1;
        let number = counts.records;
        let at_row = |error: store::Error| SqlError::from(error.at_row(number));
        let mut row = Vec::with_capacity(places.len());
        for (column, place) in def.columns.iter().zip(places.iter()) {
            row.push(match place.map(|place| start + place) {
                Some(index) if !values.is_default(index) => {
                    review.value(column, values.get(index), number, warnings)?;
                    values.get(index)
                }
                _ => column.default_value(*now)?,
            });
        }
        let failure = loop {
            let duplicate = match writer.insert(&row) {
                Ok(generated) => {
                    counts.inserted += 1;
                    counts.first_generated_id = counts.first_generated_id.or(generated);
                    return Ok(());
                }
                Err(error) if error.kind() == ErrorKind::Duplicate => error,
                Err(error) => return Err(at_row(error)),
            };
            match &*on_duplicate {
                OnDuplicate::Replace if writer.make_way()? => counts.deleted += 1,
                OnDuplicate::Replace => {
                    counts.inserted += 1;
                    return Ok(());
                }
                OnDuplicate::Update(assignments, params) => {
                    let updater = updater
                        .get_or_insert_with(|| Updater::new(def, assignments, *review, *now));
                    let is_needed = |column: usize| {
                        updater.columns.binary_search(&column).is_ok()
                            || def.columns[column].auto_increment
                    };
                    let mut both =
                        writer.conflict(is_needed).expect("a duplicate has a row in its way");
                    for (column, &value) in def.columns.iter().zip(&row) {
                        both.push(convert(column, value).map_err(at_row)?);
                    }
                    let row = (&mut both[..], number);
                    let assigned = updater.update(def, assignments, row, params, writer, warnings);
                    *updated_id = Some(id_of(def, |column| both[column].as_value()));
                    match assigned {
                        Ok(true) => counts.updated += 1,
                        Ok(false) => counts.unchanged += 1,
                        Err(error) if error.code() == duplicate.code() => break error,
                        Err(error) => return Err(error),
                    }
                    return Ok(());
                }
                _ => break duplicate.into(),
            }
        };
        if !review.ignores {
            return Err(failure);
        }
        counts.skipped += 1;
        warnings.add(failure);
        Ok(())
    }

    /// The id to report: the first one generated, or else that of the last row, written or not.
    pub fn last_insert_id(&self) -> u64 {
        match self.counts.first_generated_id {
            Some(id) => id,
            None if self.counts.inserted + self.counts.updated == 0 => 0,
            None => (self.updated_id)
                .unwrap_or_else(|| id_of(&self.def, |column| self.writer.last_value(column))),
        }
    }
}

/// A row's `AUTO_INCREMENT` value, or 0.
fn id_of<'a>(def: &TableDef, value: impl FnOnce(usize) -> Value<'a>) -> u64 {
    let id = def.columns.iter().position(|column| column.auto_increment).map(value);
    id.and_then(|id| id.to_decimal()?.round(0)?.units()).unwrap_or(0) as u64
}

/// `value` as `column` would hold it. NULL and zero dates are left for the writer to judge.
fn convert(column: &store::Column, value: Value<'_>) -> Result<OwnedValue, store::Error> {
    match column.convert(value) {
        Err(error) if value.is_null() || error.kind() == ErrorKind::BadTemporal => Ok(value.into()),
        converted => converted,
    }
}

/// Makes the assignments of an `UPDATE`, or of `ON DUPLICATE KEY UPDATE`, to one row after another.
pub struct Updater {
    /// The columns that a row must have for [`Updater::update`]. The others may be NULL.
    pub columns: Vec<usize>,
    /// The columns that are assigned to, each once.
    targets: Vec<usize>,
    /// The other columns with `ON UPDATE CURRENT_TIMESTAMP`, and what they get if the row changes.
    stamps: Vec<(usize, Value<'static>)>,
    review: Review,
    now: DateTime,
}

impl Updater {
    pub fn new(def: &TableDef, assignments: &[Assignment], review: Review, now: DateTime) -> Self {
        let mut targets: Vec<_> = assignments.iter().map(|assignment| assignment.column).collect();
        targets.sort_unstable();
        targets.dedup();
        let mut stamps = Vec::new();
        for (index, column) in def.columns.iter().enumerate() {
            if let ColumnType::DateTime { fsp } | ColumnType::Timestamp { fsp } = column.ty
                && column.on_update_now
                && !targets.contains(&index)
            {
                stamps.push((index, Value::DateTime(now.truncate(fsp), fsp)));
            }
        }
        Self { columns: columns_to_read(def, assignments), targets, stamps, review, now }
    }

    /// Updates the table row that `row` starts with, and says whether it changed. Each assignment
    /// sees those before it. Warnings name the row by its `number` in the statement.
    pub fn update(
        &self,
        def: &TableDef,
        assignments: &[Assignment],
        (row, number): (&mut [OwnedValue], u64),
        params: &Params,
        writer: &mut TableWriter,
        warnings: &mut Warnings,
    ) -> Result<bool> {
        let mut old: Vec<Option<OwnedValue>> = vec![None; self.targets.len()];
        let place = |column: usize| self.targets.binary_search(&column).ok();
        let mut held = 0;
        for Assignment { column, value } in assignments {
            let arena = bumpalo::Bump::new();
            let value = match value {
                Some(expr) => Frame { row: Row::Owned(row), params, arena: &arena }.value(expr)?,
                None => def.columns[*column].default_value(self.now)?,
            };
            // The old values, this one as it was built, and its converted copy are all held at once.
            held += 2 * value.string_len() + row[*column].as_value().string_len();
            offload::hold(held)?;
            // A value that stays need not pass again: it may be a zero date from a dump.
            if value != row[*column].as_value() {
                self.review.value(&def.columns[*column], value, number, warnings)?;
            }
            let value = convert(&def.columns[*column], value)?;
            let replaced = std::mem::replace(&mut row[*column], value);
            old[place(*column).expect("it is a target")].get_or_insert(replaced);
        }
        let was =
            |column: usize| place(column).and_then(|at| old[at].as_ref()).unwrap_or(&row[column]);
        let changed = self.targets.iter().filter(|&&column| *was(column) != row[column]);
        let mut values: Vec<_> = changed.map(|&column| (column, row[column].as_value())).collect();
        if !values.is_empty() {
            values.extend(&self.stamps);
        }
        // Even with no values the writer must hear of the row, which the transaction has now seen.
        Ok(writer.assign(|column| was(column).as_value(), &values)?)
    }
}
