//! `SET`. Either all of its assignments take effect or none does.

use super::clauses::combine;
use super::environment::system_variable;
use super::listing::text;
use super::state::Session;
use super::transaction::{Options, access_mode};
use super::variables::{self, Variables, is_read_committed};
use crate::sql::error::{Result, SqlError, refuse};
use crate::sql::plan::bind::Scope;
use crate::sql::process::Watch;
use crate::sql::text::cursor::Cursor;
use crate::sql::text::lexer::Kind;
use crate::sql::text::literal;
use crate::store::{Collation, OwnedValue, Value};
use crate::yield_if_needed;

impl Session {
    /// `cursor` stands after `SET`.
    pub(super) async fn set(
        &mut self,
        mut cursor: Cursor<'_>,
        scope: &Scope,
        watch: &Watch,
    ) -> Result<()> {
        let mut changed = self.variables.clone();
        if cursor.eat("TRANSACTION")? {
            if self.transaction.is_open() {
                return Err(SqlError::new(
                    1568,
                    "25001",
                    "Transaction characteristics can't be changed while a transaction is in progress",
                ));
            }
            self.transaction.options =
                characteristics(&mut cursor, &mut changed, self.transaction.options)?;
            return Ok(());
        } else if cursor.eat_all(&["SESSION", "TRANSACTION"])? {
            characteristics(&mut cursor, &mut changed, Options::default())?;
        } else {
            self.assign_variable(&mut cursor, scope, &mut changed)?;
            while cursor.eat(",")? {
                yield_if_needed().await;
                watch.check()?;
                self.assign_variable(&mut cursor, scope, &mut changed)?;
            }
            cursor.finish("SET ...")?;
        }
        let bytes = changed.memory();
        let memory = self.memory().clone();
        self.variables_memory.grow_to(bytes, &memory)?;
        if changed.autocommit && !self.variables.autocommit {
            self.commit().await?;
        }
        if self.transaction.is_open() {
            // An open transaction keeps the characteristics that it began with.
            self.transaction.options.read_only.get_or_insert(self.variables.read_only);
            self.transaction.options.read_committed.get_or_insert(self.variables.read_committed);
        }
        self.variables = changed;
        self.variables_memory.shrink_to(bytes);
        Ok(())
    }

    fn assign_variable(
        &self,
        cursor: &mut Cursor<'_>,
        scope: &Scope,
        changed: &mut Variables,
    ) -> Result<()> {
        if cursor.eat("NAMES")? {
            changed.set_names(names(cursor)?);
            return Ok(());
        } else if cursor.eat_all(&["CHARACTER", "SET"])? || cursor.eat("CHARSET")? {
            changed.set_names(names(cursor)?);
            let collation = text(self.database_collation().name());
            return changed.set("collation_connection", collation.as_value());
        } else if cursor.token.is_any(&[
            "GLOBAL",
            "PERSIST",
            "PERSIST_ONLY",
            "PASSWORD",
            "ROLE",
            "STATEMENT",
        ]) {
            return Err(cursor.unexpected("SET"));
        }
        cursor.eat_any(&["SESSION", "LOCAL"])?;
        let target = if cursor.token.kind == Kind::Variable {
            literal::name(&cursor.take()?, cursor.dialect())?
        } else {
            format!("@@{}", cursor.name()?)
        };
        if !cursor.eat(":=")? {
            cursor.expect("=")?;
        }
        match system_variable(&target) {
            None => {
                let (value, collation) = self.variable_value(cursor, scope)?;
                changed.set_user(&target, value, collation)
            }
            // A dump says which transactions it holds, for replication, which numapool does not have.
            Some((true, name)) if name.eq_ignore_ascii_case("gtid_purged") => {
                while cursor.token.kind == Kind::Text {
                    cursor.take()?;
                }
                Ok(())
            }
            Some((global, name)) => {
                refuse(&[(global, "SET GLOBAL")])?;
                let next = cursor.peek()?;
                let is_word =
                    cursor.token.kind == Kind::Word && (next.kind == Kind::End || next.is(","));
                let value = match is_word && !cursor.token.is_any(&["NULL", "TRUE", "FALSE"]) {
                    true if cursor.eat("DEFAULT")? => variables::global(name, &self.limits)?,
                    true => text(&cursor.name()?),
                    false => self.variable_value(cursor, scope)?.0,
                };
                changed.set(name, value.as_value())
            }
        }
    }

    /// An expression, which drivers may wrap in `(SELECT ...)`.
    fn variable_value(
        &self,
        cursor: &mut Cursor<'_>,
        scope: &Scope,
    ) -> Result<(OwnedValue, Option<Collation>)> {
        let is_wrapped = cursor.eat_all(&["(", "SELECT"])?;
        let value = self.collated_value(cursor, scope)?;
        if is_wrapped {
            cursor.expect(")")?;
        }
        Ok(value)
    }
}

/// Reads `charset [COLLATE collation]`.
fn names(cursor: &mut Cursor<'_>) -> Result<Collation> {
    let default = if cursor.eat("DEFAULT")? {
        Collation::default()
    } else {
        Collation::of_charset(&cursor.name_or_text()?)?
    };
    let named = if cursor.eat("COLLATE")? {
        Some(Collation::named(&cursor.name_or_text()?)?)
    } else {
        None
    };
    Ok(combine(Some(default), named)?.unwrap_or(default))
}

/// Reads the rest of `SET TRANSACTION` into `variables`, and returns `options` with the same changes.
fn characteristics(
    cursor: &mut Cursor<'_>,
    variables: &mut Variables,
    mut options: Options,
) -> Result<Options> {
    cursor.list(|cursor| {
        if cursor.eat_all(&["ISOLATION", "LEVEL"])? {
            let mut level = cursor.name()?;
            if cursor.token.kind == Kind::Word {
                level = format!("{level}-{}", cursor.name()?);
            }
            options.read_committed = Some(is_read_committed(&level)?);
            variables.set("transaction_isolation", text(&level).as_value())
        } else {
            variables.set(
                "transaction_read_only",
                Value::Int((*options.read_only.insert(access_mode(cursor)?)).into()),
            )
        }
    })?;
    cursor.finish("SET TRANSACTION ...")?;
    Ok(options)
}
