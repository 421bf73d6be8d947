//! The clauses that several statements share: the columns of an index, and the choice of a collation.

use crate::sql::error::{Result, SqlError, refuse};
use crate::sql::text::cursor::Cursor;
use crate::store::{Collation, IndexDef, KeyPart, TableDef};

/// Reads `(n)` or `(n, m)` if it is next.
pub fn lengths(cursor: &mut Cursor<'_>) -> Result<Vec<u32>> {
    if cursor.token.is("(") { cursor.parenthesized(Cursor::integer) } else { Ok(Vec::new()) }
}

/// An index whose columns are still names.
#[derive(Default)]
pub struct IndexSpec {
    pub name: String,
    pub unique: bool,
    parts: Vec<(String, Option<u32>, bool)>,
}

impl IndexSpec {
    /// Reads `(column[(length)] [DESC], ...)` and the options around it.
    pub fn parse(cursor: &mut Cursor<'_>, name: String, unique: bool) -> Result<Self> {
        skip_index_options(cursor)?;
        let parts = cursor.parenthesized(|cursor| {
            refuse(&[(cursor.token.is("("), "indexes on expressions")])?;
            Ok((
                cursor.name()?,
                lengths(cursor)?.first().copied(),
                !cursor.eat("ASC")? && cursor.eat("DESC")?,
            ))
        })?;
        skip_index_options(cursor)?;
        Ok(Self { name, unique, parts })
    }

    /// A unique key of one whole column.
    pub fn on(column: &str) -> Self {
        Self { name: String::new(), unique: true, parts: vec![(column.to_owned(), None, false)] }
    }

    pub fn resolve(self, def: &TableDef) -> Result<IndexDef> {
        let parts = self.parts.into_iter().map(|(name, prefix, descending)| {
            let column = def.column(&name).ok_or_else(|| {
                SqlError::invalid(1072, format!("Key column '{name}' doesn't exist in table"))
            })?;
            Ok(KeyPart { column, prefix, descending })
        });
        Ok(IndexDef { name: self.name, parts: parts.collect::<Result<_>>()?, unique: self.unique })
    }
}

/// Options that choose how an index is built, and change no result.
pub fn skip_index_options(cursor: &mut Cursor<'_>) -> Result<()> {
    loop {
        if cursor.eat_any(&["USING", "COMMENT", "KEY_BLOCK_SIZE", "ALGORITHM", "LOCK"])? {
            cursor.eat("=")?;
            cursor.take()?;
        } else if !cursor.eat("VISIBLE")? {
            return Ok(());
        }
    }
}

/// `CHARACTER SET` and `COLLATE` clauses as they are read.
#[derive(Default)]
pub struct CollationClauses {
    of_charset: Option<Collation>,
    named: Option<Collation>,
}

impl CollationClauses {
    /// Takes one such clause if it is next.
    pub fn eat(&mut self, cursor: &mut Cursor<'_>) -> Result<bool> {
        if cursor.eat_all(&["CHARACTER", "SET"])? || cursor.eat("CHARSET")? {
            cursor.eat("=")?;
            self.of_charset = Some(Collation::of_charset(&cursor.name_or_text()?)?);
        } else if cursor.eat("COLLATE")? {
            cursor.eat("=")?;
            self.named = Some(Collation::named(&cursor.name_or_text()?)?);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    pub fn collation(&self) -> Result<Option<Collation>> {
        combine(self.of_charset, self.named)
    }
}

/// The collation meant by a character set's default and a `COLLATE` clause.
pub fn combine(
    of_charset: Option<Collation>,
    named: Option<Collation>,
) -> Result<Option<Collation>> {
    match (of_charset, named) {
        (Some(default), Some(named)) if default.charset() != named.charset() => {
            Err(SqlError::invalid(
                1253,
                format!(
                    "COLLATION '{}' is not valid for CHARACTER SET '{}'",
                    named.name(),
                    default.charset()
                ),
            ))
        }
        _ => Ok(named.or(of_charset)),
    }
}
