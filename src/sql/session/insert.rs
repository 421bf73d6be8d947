//! `INSERT` and `REPLACE`. Literals go from the lexer to a row buffer, and only other expressions are parsed.

use super::inserter::{Inserter, OnDuplicate};
use super::review::Review;
use super::state::Session;
use super::write::{ROWS_PER_SLICE, Write};
use crate::sql::error::{Result, SqlError};
use crate::sql::exec::{eval, weight};
use crate::sql::offload::{Heavy, LONG_INPUT};
use crate::sql::plan::bind::{Binder, Scope};
use crate::sql::plan::expr::Constants;
use crate::sql::plan::parameters;
use crate::sql::plan::types::Class;
use crate::sql::process::Watch;
use crate::sql::sink::Outcome;
use crate::sql::text::cursor::{Cursor, TableName};
use crate::sql::text::lexer::Kind;
use crate::sql::text::{latin1, literal};
use crate::sql::values::{Tag, Values};
use crate::store::{DateTime, Table, TableDef, TableWriter, Value};
use crate::yield_if_needed;

/// A row of more tokens than this is a slice of its own.
const LONG_ROW_TOKENS: usize = 256;

/// An `INSERT` up to its table's name.
pub struct Head {
    replace: bool,
    ignore: bool,
    pub table: TableName,
}

impl Head {
    pub fn parse(cursor: &mut Cursor<'_>, scope: &Scope) -> Result<Self> {
        let replace = cursor.take()?.is("REPLACE");
        cursor.eat_any(&["LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED"])?;
        let ignore = !replace && cursor.eat("IGNORE")?;
        cursor.eat("INTO")?;
        Ok(Self { replace, ignore, table: cursor.table_name(scope.database.as_deref())? })
    }
}

/// The rows of one statement as they are read.
struct Rows<'a> {
    def: &'a TableDef,
    scope: &'a Scope,
    signature: Vec<Tag>,
    now: DateTime,
    targets: Vec<usize>,
    values: Values,
    count: usize,
}

pub fn column_named(def: &TableDef, cursor: &mut Cursor<'_>) -> Result<usize> {
    let mut name = cursor.name()?;
    if name == def.name && cursor.eat(".")? {
        name = cursor.name()?;
    }
    def.column(&name).ok_or_else(|| SqlError::unknown_column(&name, "field list"))
}

impl Session {
    pub(super) async fn insert(
        &mut self,
        mut cursor: Cursor<'_>,
        scope: &Scope,
        watch: &Watch,
    ) -> Result<Outcome> {
        let head = Head::parse(&mut cursor, scope)?;
        let mut write = self.begin_write(watch).await?;
        let heavy = Heavy::default();
        let result =
            heavy.run(self.insert_rows(head, cursor, scope, &mut write, &heavy, watch)).await;
        let (outcome, generated) = self.end_write(write, result).await?;
        self.last_insert_id = generated.unwrap_or(self.last_insert_id);
        Ok(outcome)
    }

    async fn insert_rows(
        &mut self,
        head: Head,
        mut cursor: Cursor<'_>,
        scope: &Scope,
        write: &mut Write,
        heavy: &Heavy,
        watch: &Watch,
    ) -> Result<(Outcome, Option<u64>)> {
        let snapshot = write.transaction.snapshot().clone();
        let table = snapshot.table(&head.table.database, &head.table.name)?;
        let def = table.def();
        self.execution.params.strict = true;
        let signature = self.execution.params.slots.tags();
        let mut rows = Rows {
            def,
            scope,
            signature,
            now: self.execution.params.now(),
            targets: Vec::new(),
            values: Values::default(),
            count: 0,
        };
        if cursor.eat("SET")? {
            cursor.list(|cursor| {
                rows.targets.push(column_named(def, cursor)?);
                cursor.expect("=")?;
                rows.read_value(self, cursor, rows.targets.len() - 1)
            })?;
            rows.count = 1;
        } else {
            rows.read_targets(&mut cursor)?;
            while rows.read_row(self, &mut cursor)? {
                let is_long = std::mem::take(&mut cursor.taken) > LONG_ROW_TOKENS;
                if is_long || rows.count.is_multiple_of(ROWS_PER_SLICE) {
                    yield_if_needed().await;
                    watch.check()?;
                }
            }
        }
        if scope.dialect.latin1 {
            latin1::check(def, &rows.values)?;
        }
        let targets: Vec<_> = rows.targets.iter().copied().map(Some).collect();
        let on_duplicate = if head.replace {
            OnDuplicate::Replace
        } else {
            self.on_duplicate(&mut cursor, table, &rows)?
        };
        cursor.finish("INSERT ...")?;

        let may_wait = self.in_transaction()
            && matches!(on_duplicate, OnDuplicate::Fail)
            && rows.count == 1
            && rows.values.memory() <= LONG_INPUT;
        let mut own = self.insert_writer(write, table, may_wait)?;
        let review = Review::new(self, head.ignore);
        let writer = own.as_mut().or(self.transaction.batch.writer()).expect("it has one of them");
        writer.expect_rows(rows.count as u64);
        let mut inserter = Inserter::new(def.clone(), writer, &targets, review, rows.now)?;
        inserter.on_duplicate = on_duplicate;
        for row in 0..rows.count {
            inserter.insert(&rows.values, row * targets.len(), &mut self.warnings)?;
            if !inserter.writer.is_waiting() && !inserter.writer.is_small() {
                heavy.begin().await;
            }
            if (row + 1) % ROWS_PER_SLICE == 0 {
                yield_if_needed().await;
                watch.check()?;
            }
        }
        let (counts, last_insert_id) = (inserter.counts, inserter.last_insert_id());
        own.map(|writer| write.transaction.finish(writer)).transpose()?;
        let duplicates = counts.deleted + counts.updated + counts.skipped;
        let outcome = Outcome {
            affected_rows: counts.inserted
                + counts.deleted
                + 2 * counts.updated
                + if self.found_rows { counts.unchanged } else { 0 },
            last_insert_id,
            info: match counts.records {
                1 => String::new(),
                records => format!(
                    "Records: {records}  Duplicates: {duplicates}  Warnings: {}",
                    self.warnings.count()
                ),
            },
        };
        Ok((outcome, counts.first_generated_id))
    }

    /// A writer for this statement alone, or `None` if its row is to go to the transaction's batch.
    fn insert_writer(
        &mut self,
        write: &mut Write,
        table: &Table,
        may_wait: bool,
    ) -> Result<Option<TableWriter>> {
        if may_wait && self.transaction.batch.takes(table.id()) {
            return Ok(None);
        }
        self.transaction.batch.settle_within(write)?;
        let writer = self.table_writer(write, table)?;
        if !(may_wait && writer.can_wait()) {
            return Ok(Some(writer));
        }
        self.transaction.batch.open(writer);
        Ok(None)
    }

    /// Reads `[AS alias] [ON DUPLICATE KEY UPDATE ...]`.
    fn on_duplicate(
        &self,
        cursor: &mut Cursor<'_>,
        table: &Table,
        rows: &Rows<'_>,
    ) -> Result<OnDuplicate> {
        let def = table.def();
        let alias = if cursor.eat("AS")? { cursor.name()? } else { String::new() };
        if !cursor.eat_all(&["ON", "DUPLICATE", "KEY", "UPDATE"])? {
            return Ok(OnDuplicate::Fail);
        }
        let mut binder = Binder::new(rows.scope, self, &rows.signature);
        (binder.table, binder.table_alias, binder.new_row) =
            (Some(def.clone()), def.name.clone(), Some(alias));
        let mut assignments = cursor.list(|cursor| {
            let column = column_named(def, cursor)?;
            cursor.expect("=")?;
            self.expression(cursor, &mut binder, |binder, value| binder.assignment(column, value))
        })?;
        let slice = rows.count.min(ROWS_PER_SLICE);
        let (slots, row_bytes) =
            (&self.execution.params.slots, rows.values.memory() / rows.count.max(1));
        weight::spend_on_duplicates(&assignments, slots, table, slice, row_bytes)?;
        let mut constants = Constants::after(rows.signature.len());
        assignments
            .iter_mut()
            .filter_map(|assignment| assignment.value.as_mut())
            .for_each(|value| constants.hoist(value));
        let mut params = self.execution.params.clone();
        params.bind(&constants, &mut Values::default())?;
        Ok(OnDuplicate::Update(assignments, params))
    }
}

impl Rows<'_> {
    /// Reads `[(columns)] VALUES`.
    fn read_targets(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let has_list =
            !cursor.eat_all(&["(", ")"])? && cursor.token.is("(") && !cursor.peek()?.is("SELECT");
        if has_list {
            self.targets = cursor.parenthesized(|cursor| column_named(self.def, cursor))?;
        }
        if !cursor.eat_any(&["VALUES", "VALUE"])? {
            cursor.eat("(")?;
            return Err(cursor.unexpected("INSERT ..."));
        }
        if !has_list && !cursor.peek()?.is(")") {
            self.targets = (0..self.def.columns.len()).collect();
        }
        Ok(())
    }

    /// Reads one row, and says whether another follows.
    fn read_row(&mut self, session: &Session, cursor: &mut Cursor<'_>) -> Result<bool> {
        self.count += 1;
        let miscount = |row: usize| {
            SqlError::new(
                1136,
                "21S01",
                format!("Column count doesn't match value count at row {row}"),
            )
        };
        cursor.expect("(")?;
        for place in 0..self.targets.len() {
            if cursor.token.is(")") {
                return Err(miscount(self.count));
            } else if place > 0 {
                cursor.expect(",")?;
            }
            self.read_value(session, cursor, place)?;
        }
        if !cursor.eat(")")? {
            return Err(if cursor.at_end() { cursor.syntax_error() } else { miscount(self.count) });
        }
        self.check_memory(session)?;
        cursor.eat(",")
    }

    #[inline]
    fn check_memory(&self, session: &Session) -> Result<()> {
        let limit = session.limits.max_query_memory;
        if self.values.memory() > limit { Err(SqlError::query_memory(limit)) } else { Ok(()) }
    }

    #[inline]
    fn read_value(
        &mut self,
        session: &Session,
        cursor: &mut Cursor<'_>,
        place: usize,
    ) -> Result<()> {
        let (start, ty) = (*cursor, &self.def.columns[self.targets[place]].ty);
        let negative = cursor.eat("-")?;
        let token = cursor.take()?;
        let params = &session.execution.params;
        match token.kind {
            _ if !cursor.token.is(",") && !cursor.token.is(")") => {}
            Kind::Integer | Kind::Decimal | Kind::Float if negative => {
                self.values.push(match literal::number(&token)? {
                    Value::Int(n) => Value::Int(-n),
                    Value::Double(x) => Value::Double(-x),
                    exact => {
                        exact.to_decimal().map_or(Value::Null, |decimal| Value::Decimal(-decimal))
                    }
                });
                return Ok(());
            }
            _ if negative || (token.kind == Kind::Hex && Class::of(ty).is_number()) => {}
            Kind::Parameter if start.parameters < params.slots.len() => {
                self.values.push(params.slots.get(start.parameters));
                return Ok(());
            }
            Kind::Word if token.is("NULL") => {
                self.values.push(Value::Null);
                return Ok(());
            }
            kind if kind.is_literal() => {
                return literal::push(&token, cursor.dialect(), &mut self.values);
            }
            _ => {}
        }
        *cursor = start;
        if cursor.eat("DEFAULT")? {
            self.values.push_default();
            return Ok(());
        }
        let expr = session.expression(
            cursor,
            &mut Binder::new(self.scope, session, &self.signature),
            |binder, value| parameters::stored(binder, value, ty),
        )?;
        self.values.push(eval::constant(&expr, params)?.as_value());
        // The value of an expression can be far longer than its text.
        self.check_memory(session)
    }
}
