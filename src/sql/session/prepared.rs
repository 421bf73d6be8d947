//! Prepared statements.

use std::sync::Arc;

use super::command::LISTINGS;
use super::state::Session;
use super::transaction::Control;
use crate::sql::error::{Result, SqlError};
use crate::sql::memory::{Claim, WorkingMemory};
use crate::sql::plan::bind::Scope;
use crate::sql::plan::parameters::Place;
use crate::sql::plan::query::{Action, Query};
use crate::sql::sink::ResultColumn;
use crate::sql::text::cursor::Cursor;
use crate::sql::text::lexer::Token;
use crate::sql::values::Tag;
use crate::store::ColumnType;
use crate::store::Value;

const MAX_PARAMETERS: usize = u16::MAX as usize;

/// A statement to be run many times by [`Session::execute`].
pub struct Prepared {
    pub(super) text: Box<[u8]>,
    pub(super) scope: Scope,
    pub(super) form: Form,
    param_types: Vec<ColumnType>,
    /// The columns of a `SHOW` or the like. Connector/J asks for a cursor only if it has been told of
    /// columns, yet expects one for every result.
    listed_columns: Option<Arc<[ResultColumn]>>,
    plan_memory: usize,
    /// Set if the plan counts against the server's working memory.
    pub(super) claim: Option<Claim>,
}

pub(super) enum Form {
    /// The latest plan. It is made again when the schema or the types of the parameters change.
    Query(Arc<Query>),
    Control(Control),
    /// Read from its text at each execution.
    Text,
}

impl Prepared {
    /// How many `?` the statement has.
    pub fn param_count(&self) -> usize {
        self.param_types.len()
    }

    /// The type that each parameter's place expects, by which some drivers encode it. Any type may be bound.
    pub fn param_types(&self) -> &[ColumnType] {
        &self.param_types
    }

    /// The columns of the result, if they are known before it runs.
    pub fn columns(&self) -> &[ResultColumn] {
        match &self.form {
            Form::Query(query) if matches!(query.action, Action::Read | Action::Lock) => {
                &query.columns
            }
            _ => self.listed_columns.as_deref().unwrap_or_default(),
        }
    }

    /// About how many bytes it holds, with its text but not its plan. This never changes.
    pub fn memory(&self) -> usize {
        let database = self.scope.database.as_ref().map_or(0, String::len);
        let listed = self.listed_columns.iter().flat_map(|columns| columns.iter());
        let listed: usize = listed.map(ResultColumn::memory).sum();
        self.text.len() + database + size_of_val(&self.param_types[..]) + listed
    }

    /// About how many bytes its first plan took. Other statements may share a plan.
    pub fn plan_memory(&self) -> usize {
        self.plan_memory
    }

    /// Counts its plan against `budget`, and any that replaces it.
    pub fn count_plan(&mut self, budget: &Arc<WorkingMemory>) -> Result<()> {
        if let Form::Query(query) = &self.form {
            self.claim = Some(query.claim(budget)?);
        }
        Ok(())
    }

    /// The statement as it was prepared.
    pub fn text(&self) -> &[u8] {
        &self.text
    }
}

/// Whether a statement that starts with `token` is compiled to a plan.
#[inline]
pub(super) fn is_planned(token: &Token<'_>) -> bool {
    token.is("SELECT") || token.is("UPDATE") || token.is("DELETE")
}

impl Session {
    /// Checks a statement and plans it.
    pub fn prepare(&mut self, sql: &[u8]) -> Result<Prepared> {
        self.check_length(sql)?;
        self.params();
        let scope = self.variables.scope.clone();
        let cursor = Cursor::new(sql, scope.dialect)?;
        let end = cursor.end()?;
        if !end.lexer().rest().is_empty() {
            return Err(end.syntax_error());
        } else if end.parameters > MAX_PARAMETERS {
            return Err(SqlError::general(
                1390,
                "Prepared statement contains too many placeholders",
            ));
        }
        let form = if is_planned(&cursor.token) {
            let (signature, snapshot) =
                (vec![Tag::Null; end.parameters], self.engine.store().read());
            Form::Query(self.prepared_plan(sql, &scope, &signature, &snapshot)?)
        } else {
            self.check_command(cursor, &scope)?;
            Control::parse(cursor)?.map_or(Form::Text, Form::Control)
        };
        let param_types = match &form {
            Form::Query(query) => query.places.iter().map(|place| place.ty()).collect(),
            _ => vec![Place::Any.ty(); end.parameters],
        };
        let plan_memory = if let Form::Query(query) = &form { query.memory } else { 0 };
        let mut listed_columns = None;
        if cursor.token.is_any(LISTINGS) {
            (0..end.parameters).for_each(|_| self.execution.params.push(Value::Null));
            // Its table may exist by the time that it runs, which is when an error is reported.
            listed_columns = match self.show_columns(cursor, &scope) {
                Err(error) if error.is_deferred() => return Err(error),
                columns => columns.ok(),
            };
        }
        Ok(Prepared {
            text: sql.into(),
            scope,
            form,
            param_types,
            listed_columns,
            plan_memory,
            claim: None,
        })
    }

    #[inline]
    pub(super) fn check_length(&self, sql: &[u8]) -> Result<()> {
        let limit = self.limits.max_sql_bytes;
        if sql.len() > limit {
            return Err(SqlError::new(
                1153,
                "08S01",
                format!("The statement is longer than max_allowed_packet ({limit} bytes)"),
            ));
        }
        Ok(())
    }
}
