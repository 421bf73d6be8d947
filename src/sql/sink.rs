//! Where results go: the interface that a wire protocol implements.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use super::error::{Result, SqlError};
use super::exec::emit::Results;
use super::memory::WorkingMemory;
use crate::store::{Collation, ColumnType, TableDef, Value};

/// The state of a session, as a client is told after each statement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// A transaction is open.
    pub in_transaction: bool,
    /// Statements outside `BEGIN` commit by themselves.
    pub autocommit: bool,
    /// A backslash in a string is an ordinary character.
    pub no_backslash_escapes: bool,
    /// Another statement follows in the same text.
    pub more_results: bool,
    /// A collation of the character set that text is sent in, or `None` for each column's own.
    pub results: Option<Collation>,
    /// How many warnings the statement left.
    pub warnings: u16,
}

impl Status {
    /// A name or a message, in the character set that the client gets its results in.
    pub fn encode(self, text: &str) -> Cow<'_, [u8]> {
        match self.results {
            Some(collation) if !text.is_ascii() => Results::of(collation).encode(text).into(),
            _ => text.as_bytes().into(),
        }
    }
}

/// The result of a statement that returns no rows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// Rows changed, counted as MySQL counts them.
    pub affected_rows: u64,
    /// The first `AUTO_INCREMENT` value generated.
    pub last_insert_id: u64,
    /// A summary such as `Rows matched: 1  Changed: 1  Warnings: 0`, or empty.
    pub info: String,
}

/// One column of a result.
#[derive(Clone, Debug, PartialEq)]
pub struct ResultColumn {
    /// The name or alias in the query.
    pub name: String,
    /// The name in the table; empty for an expression.
    pub original_name: String,
    /// The table's name or alias in the query.
    pub table: String,
    /// The table's own name.
    pub original_table: String,
    /// The table's database.
    pub database: String,
    /// The type of every value that is not NULL.
    pub ty: ColumnType,
    /// Whether a value may be NULL.
    pub nullable: bool,
    /// Whether the column is part of the primary key.
    pub primary_key: bool,
    /// Whether the column is `AUTO_INCREMENT`.
    pub auto_increment: bool,
    /// Whether the column is a bare NULL, which has no type.
    pub always_null: bool,
}

impl ResultColumn {
    /// Column `index` of a table.
    pub(super) fn of_table(def: &TableDef, index: usize) -> Self {
        let column = &def.columns[index];
        Self {
            name: column.name.clone(),
            original_name: column.name.clone(),
            table: def.name.clone(),
            original_table: def.name.clone(),
            database: def.database.clone(),
            ty: column.ty.clone(),
            nullable: column.nullable,
            primary_key: def.primary_key.iter().any(|part| part.column == index),
            auto_increment: column.auto_increment,
            always_null: false,
        }
    }

    /// About how many bytes it takes.
    pub(super) fn memory(&self) -> usize {
        let labels = if let ColumnType::Enum { labels, .. } = &self.ty { &labels[..] } else { &[] };
        let names =
            [&self.name, &self.original_name, &self.table, &self.original_table, &self.database];
        let strings = names.into_iter().chain(labels).map(String::len);
        size_of::<Self>() + size_of_val(labels) + strings.sum::<usize>()
    }

    /// A column that belongs to no table.
    pub(super) fn computed(name: impl Into<String>, ty: ColumnType) -> Self {
        Self {
            name: name.into(),
            original_name: String::new(),
            table: String::new(),
            original_table: String::new(),
            database: String::new(),
            ty,
            nullable: true,
            primary_key: false,
            auto_increment: false,
            always_null: false,
        }
    }
}

/// Receives results. Values are borrowed from the table, so a codec can encode them with no copy between.
pub trait RowSink: Send {
    /// Starts a result set. `columns` stays the same allocation while the plan is unchanged.
    fn begin_rows(&mut self, columns: &Arc<[ResultColumn]>, status: Status);
    /// Starts a row of `columns` values.
    fn begin_row(&mut self, columns: usize);
    /// Adds the next value of the row.
    fn value(&mut self, index: usize, column: &ResultColumn, value: Value<'_>);
    /// Ends the row.
    fn end_row(&mut self);
    /// Drops the row that was begun.
    fn cancel_row(&mut self);
    /// Ends the result set.
    fn end_rows(&mut self, status: Status);
    /// Ends a statement that has no result set.
    fn done(&mut self, outcome: Outcome, status: Status);

    /// Says that the open result may have many rows.
    fn expect_rows(&mut self) {}

    /// Whether enough is buffered that [`RowSink::flush`] should be awaited before more rows.
    fn is_full(&self) -> bool {
        false
    }

    /// Draws on `budget` for what is buffered and `bytes` more, until the next flush.
    fn reserve(&mut self, _bytes: usize, _budget: &Arc<WorkingMemory>) -> Result<()> {
        Ok(())
    }

    /// Passes on what is buffered.
    fn flush(&mut self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Whether the client has left. This must be cheap.
    fn is_gone(&self) -> bool {
        false
    }

    /// Asks the client for the file of a `LOAD DATA LOCAL`.
    fn request_file(&mut self, _name: &[u8]) -> impl Future<Output = Result<()>> + Send {
        async { Err(SqlError::unsupported("LOAD DATA without a client")) }
    }

    /// Appends the next piece of the requested file to `into`, or returns false at its end. The
    /// client has already kept other writers waiting in vain for the time `wasted`.
    fn read_file(
        &mut self,
        _into: &mut Vec<u8>,
        _wasted: Duration,
    ) -> impl Future<Output = Result<bool>> + Send {
        async { Ok(false) }
    }
}

/// A sink that keeps the last statement's rows as text.
#[derive(Debug, Default)]
pub struct Collected {
    /// The rows, with `None` for NULL.
    pub rows: Vec<Vec<Option<Vec<u8>>>>,
    /// The outcome of the last statement without rows.
    pub outcome: Outcome,
}

impl RowSink for Collected {
    fn begin_rows(&mut self, _: &Arc<[ResultColumn]>, _: Status) {
        self.rows.clear();
    }

    fn begin_row(&mut self, columns: usize) {
        self.rows.push(Vec::with_capacity(columns));
    }

    fn value(&mut self, _: usize, _: &ResultColumn, value: Value<'_>) {
        let mut text = Vec::new();
        value.write_text(&mut text);
        self.rows.last_mut().expect("a row was begun").push((!value.is_null()).then_some(text));
    }

    fn end_row(&mut self) {}

    fn cancel_row(&mut self) {
        self.rows.pop();
    }

    fn end_rows(&mut self, _: Status) {}

    fn done(&mut self, outcome: Outcome, _: Status) {
        self.rows.clear();
        self.outcome = outcome;
    }
}
