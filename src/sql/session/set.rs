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
        let (mut changed, mut next) = (self.variables.clone(), self.transaction.options);
        if cursor.eat("TRANSACTION")? {
            self.check_no_transaction()?;
            self.transaction.options =
                characteristics(&mut cursor, &mut changed, self.transaction.options)?;
            return Ok(());
        } else if cursor.eat_all(&["SESSION", "TRANSACTION"])? {
            let set = characteristics(&mut cursor, &mut changed, Options::default())?;
            next.read_only = next.read_only.filter(|_| set.read_only.is_none());
            next.read_committed = next.read_committed.filter(|_| set.read_committed.is_none());
        } else {
            self.assign_variable(&mut cursor, scope, &mut changed, &mut next)?;
            while cursor.eat(",")? {
                yield_if_needed().await;
                watch.check()?;
                self.assign_variable(&mut cursor, scope, &mut changed, &mut next)?;
            }
            cursor.finish("SET ...")?;
        }
        let bytes = changed.memory();
        let memory = self.memory().clone();
        self.variables_memory.grow_to(bytes, &memory)?;
        let was_open = self.transaction.is_open();
        if changed.autocommit && !self.variables.autocommit {
            self.commit().await?;
        }
        if self.transaction.is_open() {
            // An open transaction keeps the characteristics that it began with.
            self.transaction.options.read_only.get_or_insert(self.variables.read_only);
            self.transaction.options.read_committed.get_or_insert(self.variables.read_committed);
        } else if !was_open {
            self.transaction.options = next;
        }
        self.variables = changed;
        self.variables_memory.shrink_to(bytes);
        Ok(())
    }

    fn check_no_transaction(&self) -> Result<()> {
        if self.transaction.is_open() {
            let message =
                "Transaction characteristics can't be changed while a transaction is in progress";
            return Err(SqlError::new(1568, "25001", message));
        }
        Ok(())
    }

    /// Reads one assignment into `changed`, or into the options of the `next` transaction.
    fn assign_variable(
        &self,
        cursor: &mut Cursor<'_>,
        scope: &Scope,
        changed: &mut Variables,
        next: &mut Options,
    ) -> Result<()> {
        if cursor.eat("NAMES")? {
            changed.set_names(names(cursor)?);
            return Ok(());
        } else if cursor.eat_all(&["CHARACTER", "SET"])? || cursor.eat("CHARSET")? {
            changed.set_names(names(cursor)?);
            let collation = text(self.database_collation().name());
            return changed.set("collation_connection", collation.as_value());
        } else if cursor.eat_all(&["GLOBAL", "INNODB_STATS_AUTO_RECALC", "="])? {
            // A dump of all databases turns off the sampling of statistics, which numapool does not have.
            return cursor.take().map(drop);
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
        let is_marked = cursor.token.kind == Kind::Variable;
        let target = if is_marked {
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
                let after = cursor.peek()?;
                let is_word =
                    cursor.token.kind == Kind::Word && (after.kind == Kind::End || after.is(","));
                let value = match is_word && !cursor.token.is_any(&["NULL", "TRUE", "FALSE"]) {
                    true if cursor.eat("DEFAULT")? => variables::global(name, &self.limits)?,
                    true => text(&cursor.name()?),
                    false => self.variable_value(cursor, scope)?.0,
                };
                let Some(characteristic) = Characteristic::named(name) else {
                    return changed.set(name, value.as_value());
                };
                // With `@@` and no scope, this means `SET TRANSACTION`. Otherwise it overrides that.
                *characteristic.option(next) = if is_marked && !target.contains('.') {
                    self.check_no_transaction()?;
                    let mut once = Variables::default();
                    once.set(name, value.as_value())?;
                    Some(characteristic.value(&once))
                } else {
                    changed.set(name, value.as_value())?;
                    None
                };
                Ok(())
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

/// A variable that can be set for the next transaction alone.
#[derive(Clone, Copy)]
enum Characteristic {
    ReadOnly,
    Isolation,
}

impl Characteristic {
    fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "transaction_read_only" | "tx_read_only" => Some(Self::ReadOnly),
            "transaction_isolation" | "tx_isolation" => Some(Self::Isolation),
            _ => None,
        }
    }

    fn option(self, options: &mut Options) -> &mut Option<bool> {
        match self {
            Self::ReadOnly => &mut options.read_only,
            Self::Isolation => &mut options.read_committed,
        }
    }

    fn value(self, variables: &Variables) -> bool {
        match self {
            Self::ReadOnly => variables.read_only,
            Self::Isolation => variables.read_committed,
        }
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
