//! A session as the binder sees it, and the ways from a session to a plan or to one expression.

use std::sync::Arc;

use sqlparser::ast;

use super::listing::{number, text};
use super::state::Session;
use super::variables;
use super::{catalog, empty_tables, wanted};
use crate::sql::engine::SERVER_VERSION;
use crate::sql::error::{Result, SqlError};
use crate::sql::exec::eval;
use crate::sql::exec::weight::{PASS, spend_on_listing};
use crate::sql::memory::Reservation;
use crate::sql::offload::{self, Cost};
use crate::sql::plan::bind::{Binder, Environment, Scope};
use crate::sql::plan::compile::compile;
use crate::sql::plan::expr::Expr;
use crate::sql::plan::query::Query;
use crate::sql::text::cursor::Cursor;
use crate::sql::text::parser::{Extent, Tokens};
use crate::sql::values::{Tag, Values};
use crate::store::{Collation, OwnedValue, Snapshot, TableDef, Value};

/// The cost of each byte of a syntax tree, to make it, bind it and free it.
const PARSE: Cost = 2.5;

/// Splits `@@scope.name` into whether its scope is global, and its name.
pub fn system_variable(variable: &str) -> Option<(bool, &str)> {
    let name = variable.strip_prefix("@@")?;
    Some(match name.split_once('.') {
        Some((scope, name))
            if scope.eq_ignore_ascii_case("SESSION") || scope.eq_ignore_ascii_case("LOCAL") =>
        {
            (false, name)
        }
        Some((scope, name)) if scope.eq_ignore_ascii_case("GLOBAL") => (true, name),
        _ => (false, name),
    })
}

impl Environment for Session {
    fn variable(&self, variable: &str) -> Result<OwnedValue> {
        let Session { variables, limits, .. } = self;
        match system_variable(&variable.to_ascii_lowercase()) {
            None => {
                let value = variables.user(variable);
                let bytes = value.as_value().string_len();
                offload::spend(bytes as Cost * PASS).map(|()| value)
            }
            Some((true, name)) => variables::global(name, limits),
            Some((false, "collation_database")) => Ok(text(self.database_collation().name())),
            Some((false, "character_set_database")) => {
                Ok(text(self.database_collation().charset()))
            }
            Some((false, "warning_count")) => Ok(number(self.warnings.count())),
            Some((false, "error_count")) => Ok(number(self.warnings.error_count())),
            Some((false, "max_execution_time")) => {
                let millis = self.read_time_limit().unwrap_or_default().as_millis();
                Ok(Value::Int(millis.try_into().unwrap_or(i64::MAX)).into())
            }
            Some((false, name)) => variables.get(name, limits),
        }
    }

    fn variable_collation(&self, name: &str) -> Option<Collation> {
        self.variables.user_collation(name)
    }

    fn function(&self, name: &str) -> Option<OwnedValue> {
        let login = &self.process.login;
        Some(match name {
            "USER" | "SESSION_USER" | "SYSTEM_USER" => {
                let host = login
                    .host
                    .parse::<std::net::SocketAddr>()
                    .map_or_else(|_| login.host.clone(), |address| address.ip().to_string());
                text(&format!("{}@{host}", login.user))
            }
            "CURRENT_USER" => text(&format!("{}@%", login.user)),
            "VERSION" => text(SERVER_VERSION),
            "CONNECTION_ID" => Value::UInt(login.id.into()).into(),
            "LAST_INSERT_ID" => Value::UInt(self.last_insert_id).into(),
            _ => return None,
        })
    }

    fn parameter(&self, slot: usize) -> OwnedValue {
        let slots = &self.execution.params.slots;
        if slot < slots.len() { slots.get(slot).into() } else { OwnedValue::default() }
    }

    fn catalog(&self, snapshot: &Snapshot, table: &str) -> Result<TableDef> {
        spend_on_listing(snapshot.databases().count())?;
        let listing = catalog::table(snapshot, table, Vec::new())
            .ok_or_else(|| SqlError::unsupported(format_args!("information_schema.{table}")))?;
        Ok(listing.definition(table))
    }

    fn is_always_empty(&self, table: &str) -> bool {
        empty_tables::columns(table).is_some()
    }

    fn catalog_rows(&self, snapshot: &Snapshot, table: &str, filter: &[Expr]) -> Result<Values> {
        let described = wanted::tables(snapshot, filter, &self.execution.params)?;
        Ok(catalog::table(snapshot, table, described).map(|rows| rows.values()).unwrap_or_default())
    }
}

impl Session {
    pub(super) fn database_collation(&self) -> Collation {
        let snapshot = self.engine.store().read();
        self.database()
            .and_then(|name| Some(snapshot.database(name)?.collation))
            .unwrap_or_default()
    }

    /// Parses the expression at `cursor`, and gives it to `bind` with `binder`.
    pub(super) fn expression<T>(
        &self,
        cursor: &mut Cursor<'_>,
        binder: &mut Binder<'_>,
        bind: impl FnOnce(&mut Binder<'_>, &ast::Expr) -> Result<T>,
    ) -> Result<T> {
        let (tokens, _memory) = self.tokens(cursor, Extent::Expression)?;
        tokens.expression(|expr, tokens| {
            binder.literals = tokens.constants.clone();
            bind(binder, expr)
        })
    }

    /// Reads tokens, and reserves the memory for what will be made of them.
    fn tokens<'a>(
        &self,
        cursor: &mut Cursor<'a>,
        extent: Extent,
    ) -> Result<(Tokens<'a>, Reservation)> {
        let tokens = Tokens::read(cursor, extent, self.limits.max_nesting)?;
        offload::spend(tokens.memory() as Cost * PARSE)?;
        self.reserve(tokens.memory()).map(|memory| (tokens, memory))
    }

    /// The value of the expression at `cursor`, which names no column.
    pub(super) fn value(&self, cursor: &mut Cursor<'_>, scope: &Scope) -> Result<OwnedValue> {
        self.collated_value(cursor, scope).map(|(value, _)| value)
    }

    /// The same, with its collation if it is a string.
    pub(super) fn collated_value(
        &self,
        cursor: &mut Cursor<'_>,
        scope: &Scope,
    ) -> Result<(OwnedValue, Option<Collation>)> {
        let params = &self.execution.params;
        let signature = params.slots.tags();
        let mut binder = Binder::new(scope, self, &signature);
        let typed = self.expression(cursor, &mut binder, |binder, expr| binder.bind(expr))?;
        let collation = typed.ty.collation();
        Ok((eval::constant(&typed.assigned(), params)?, collation))
    }

    #[cold]
    pub(super) fn compile(
        &self,
        mut cursor: Cursor<'_>,
        extent: Extent,
        scope: &Scope,
        signature: &[Tag],
        snapshot: &Snapshot,
    ) -> Result<Arc<Query>> {
        let binder = Binder::new(scope, self, signature);
        let (tokens, _memory) = self.tokens(&mut cursor, extent)?;
        compile(tokens, binder, snapshot).map(Arc::new)
    }
}
