//! Which databases and tables a listing needs rows for. Dump tools ask about each table in turn.

use crate::sql::error::Result;
use crate::sql::exec::weight::{spend_on_describing, spend_on_match};
use crate::sql::exec::{eval, like};
use crate::sql::plan::expr::{Comparison, Expr, Mode};
use crate::sql::values::Params;
use crate::store::{Collation, OwnedValue, Snapshot, Table};

/// How the catalogue compares names.
const NAMES: Collation = Collation::Utf8mb4Bin;
/// Where the tables of `information_schema` have a table's database and its name.
const DATABASE_COLUMN: usize = 1;
const TABLE_COLUMN: usize = 2;

/// A test that a name must pass. It may pass names that the statement's own filter then drops.
pub enum Wanted {
    Any,
    Equal(OwnedValue),
    Like(OwnedValue, Option<char>),
}

impl Wanted {
    /// What the first fitting term of a `filter` asks of `column`.
    fn by(filter: &[Expr], column: usize, params: &Params) -> Self {
        let value = |expr: &Expr| expr.is_constant().then(|| eval::constant(expr, params).ok())?;
        let column = &Expr::Column(column);
        let test = |term: &Expr| match term {
            Expr::Compare(Comparison::Equal, Mode::Text(NAMES), pair) => {
                let other = 1 - pair.iter().position(|side| side == column)?;
                value(&pair[other]).map(Self::Equal)
            }
            Expr::Like(NAMES, parts) if parts[0] == *column => {
                let escape = like::escape_character(NAMES, &value(&parts[2])?.as_value()).ok()?;
                Some(Self::Like(value(&parts[1])?, escape))
            }
            _ => None,
        };
        filter.iter().find_map(test).unwrap_or(Self::Any)
    }

    /// The tables of `database` that pass.
    pub fn tables<'a>(&self, snapshot: &'a Snapshot, database: &str) -> Result<Vec<&'a Table>> {
        let (prefix, mut tables) = (self.prefix(), Vec::new());
        for table in snapshot.tables_starting(database, &prefix) {
            if self.passes(&table.def().name)? {
                spend_on_describing(table)?;
                tables.push(table);
            }
        }
        Ok(tables)
    }

    /// What every name that passes starts with.
    fn prefix(&self) -> String {
        let (Self::Equal(value) | Self::Like(value, _)) = self else { return String::new() };
        let text = value.as_value().bytes().and_then(|text| str::from_utf8(text).ok());
        let text = text.unwrap_or_default();
        let Self::Like(_, escape) = self else { return text.trim_end_matches(' ').into() };
        let mut symbols = text.chars();
        let literal = || match symbols.next()? {
            '%' | '_' => None,
            symbol if Some(symbol) == *escape => symbols.next(),
            symbol => Some(symbol),
        };
        std::iter::from_fn(literal).collect()
    }

    fn passes(&self, name: &str) -> Result<bool> {
        let (Self::Equal(value) | Self::Like(value, _)) = self else { return Ok(true) };
        let value = value.as_value();
        let Some(text) = value.bytes() else { return Ok(!value.is_null()) };
        spend_on_match(name.as_bytes(), text)?;
        match self {
            Self::Like(_, escape) => like::matches(NAMES, name.as_bytes(), text, *escape),
            _ => Ok(NAMES.compare(name.as_bytes(), text).is_eq()),
        }
    }
}

/// The tables whose rows in `information_schema` could pass `filter`.
pub fn tables<'a>(
    snapshot: &'a Snapshot,
    filter: &[Expr],
    params: &Params,
) -> Result<Vec<&'a Table>> {
    // While a statement is prepared, its parameters have no values and its plan needs no rows.
    let is_unbound = |part: &Expr| matches!(*part, Expr::Slot(slot) if slot >= params.slots.len());
    if filter.iter().any(|term| term.any(&is_unbound)) {
        return Ok(Vec::new());
    }
    let [database, table] =
        [DATABASE_COLUMN, TABLE_COLUMN].map(|at| Wanted::by(filter, at, params));
    let mut tables = Vec::new();
    for found in snapshot.databases() {
        if database.passes(&found.name)? {
            tables.extend(table.tables(snapshot, &found.name)?);
        }
    }
    Ok(tables)
}
