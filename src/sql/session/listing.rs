//! A small table made on the spot: the answer to a `SHOW`, or a table of `information_schema`.

use std::sync::Arc;

use crate::sql::exec::emit::{Results, send_text};
use crate::sql::plan::types;
use crate::sql::sink::{ResultColumn, RowSink, Status};
use crate::sql::text::cursor::CATALOG;
use crate::sql::values::Values;
use crate::store::{Collation, Column, ColumnType, OwnedValue, TableDef, Value};

pub struct Listing {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<OwnedValue>>,
}

pub fn text(text: &str) -> OwnedValue {
    Value::Text(text.as_bytes()).into()
}

pub fn maybe_text(value: Option<impl AsRef<str>>) -> OwnedValue {
    value.map(|value| text(value.as_ref())).unwrap_or_default()
}

pub fn number(number: impl Into<Option<u64>>) -> OwnedValue {
    number.into().map_or(Value::Null, Value::UInt).into()
}

impl Listing {
    /// A name that starts with `#` is a column of numbers, with `=` of case-sensitive text, and with `{` of JSON.
    pub fn new(names: &[&str], rows: impl IntoIterator<Item = Vec<OwnedValue>>) -> Self {
        let column = |name: &&str| match name.split_at(1) {
            ("#", name) => Column::new(name, types::integer(true)),
            ("=", name) => Column::new(name, types::string(Collation::Utf8mb4Bin)),
            ("{", name) => Column::new(name, ColumnType::Json),
            _ => Column::new(*name, types::string(Collation::default())),
        };
        Self { columns: names.iter().map(column).collect(), rows: rows.into_iter().collect() }
    }

    /// Keeps the columns at the given positions, under new names.
    pub fn project(self, kept: &[(usize, &str)]) -> Self {
        Self {
            columns: kept
                .iter()
                .map(|&(at, name)| Column::new(name, self.columns[at].ty.clone()))
                .collect(),
            rows: self
                .rows
                .iter()
                .map(|row| kept.iter().map(|&(at, _)| row[at].clone()).collect())
                .collect(),
        }
    }

    pub fn definition(&self, name: &str) -> TableDef {
        TableDef {
            database: CATALOG.into(),
            name: name.into(),
            columns: self.columns.clone(),
            ..TableDef::default()
        }
    }

    pub fn values(&self) -> Values {
        let mut values = Values::default();
        values.extend(self.rows.iter().flatten().map(OwnedValue::as_value));
        values
    }

    pub fn result_columns(&self) -> Arc<[ResultColumn]> {
        let describe = |column: &Column| ResultColumn::computed(&column.name, column.ty.clone());
        self.columns.iter().map(describe).collect()
    }

    pub fn send(self, results: Results, status: Status, sink: &mut impl RowSink) {
        let columns = self.result_columns();
        sink.begin_rows(&columns, status);
        for row in &self.rows {
            sink.begin_row(row.len());
            for (index, (column, value)) in columns.iter().zip(row).enumerate() {
                match value.as_value() {
                    Value::Text(text) => send_text(sink, results, index, column, text),
                    other => sink.value(index, column, other),
                }
            }
            sink.end_row();
        }
        sink.end_rows(status);
    }
}
