//! Puts rows in a table, for `INSERT`, `REPLACE` and `LOAD DATA`, and settles their duplicate keys.

use std::sync::Arc;

use super::state::Warnings;
use crate::sql::error::{Result, SqlError};
use crate::sql::exec::eval::{Frame, Row};
use crate::sql::plan::query::Assignment;
use crate::sql::values::{Params, Values};
use crate::store::{self, DateTime, ErrorKind, OwnedValue, TableDef, TableWriter, Value};

/// What to do with a row whose key is taken.
pub enum OnDuplicate {
    Fail,
    Replace,
    /// The assignments read the old row, and after it the new one.
    Update(Vec<Assignment>, Params),
}

pub struct Inserter {
    def: Arc<TableDef>,
    pub writer: TableWriter,
    /// For each column of the table, its place among the values of a row.
    places: Vec<Option<usize>>,
    pub on_duplicate: OnDuplicate,
    /// Whether a row that still has a duplicate key is skipped with a warning.
    pub ignore: bool,
    now: DateTime,
    pub counts: Counts,
    /// The `AUTO_INCREMENT` value of the row that the last record updated, if it met one.
    updated_id: Option<u64>,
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

impl Inserter {
    /// `targets` names the column of each value of a row, or `None` for a value to drop.
    pub fn new(
        def: Arc<TableDef>,
        writer: TableWriter,
        targets: &[Option<usize>],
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
            ignore: false,
            now,
            counts: Counts::default(),
            updated_id: None,
        })
    }

    /// Inserts the row that starts at `start` in `values`.
    pub fn insert(&mut self, values: &Values, start: usize, warnings: &mut Warnings) -> Result<()> {
        let Self { def, writer, places, on_duplicate, ignore, now, counts, updated_id } = self;
        *updated_id = None;
        counts.records += 1;
        let number = counts.records;
        let at_row = |error: store::Error| SqlError::from(error.at_row(number));
        let mut row = Vec::with_capacity(places.len());
        for (column, place) in def.columns.iter().zip(places.iter()) {
            row.push(match place.map(|place| start + place) {
                Some(index) if !values.is_default(index) => values.get(index),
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
                OnDuplicate::Update(assignments, params)
                    if let Some(mut both) = writer.conflict() =>
                {
                    for (column, &value) in def.columns.iter().zip(&row) {
                        both.push(convert(column, value).map_err(at_row)?);
                    }
                    let assigned = assign(def, assignments, &mut both, params, *now, writer);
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
        if !*ignore {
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

/// Updates the table row that `row` starts with, and says whether it changed. Each assignment sees those before it.
pub fn assign(
    def: &TableDef,
    assignments: &[Assignment],
    row: &mut [OwnedValue],
    params: &Params,
    now: DateTime,
    writer: &mut TableWriter,
) -> Result<bool> {
    let old = row[..def.width()].to_vec();
    for Assignment { column, value } in assignments {
        let arena = bumpalo::Bump::new();
        let value = match value {
            Some(expr) => Frame { row: Row::Owned(row), params, arena: &arena }.value(expr)?,
            None => def.columns[*column].default_value(now)?,
        };
        row[*column] = convert(&def.columns[*column], value)?;
    }
    if row[..def.width()] == old {
        return Ok(false);
    }
    for (index, column) in def.columns.iter().enumerate().filter(|(_, column)| column.on_update_now)
    {
        if let (store::ColumnType::DateTime { fsp } | store::ColumnType::Timestamp { fsp }, false) =
            (&column.ty, assignments.iter().any(|assignment| assignment.column == index))
        {
            row[index] = Value::DateTime(now.truncate(*fsp), *fsp).into();
        }
    }
    let old: Vec<_> = old.iter().map(OwnedValue::as_value).collect();
    Ok(writer
        .update(&old, &row[..def.width()].iter().map(OwnedValue::as_value).collect::<Vec<_>>())?)
}
