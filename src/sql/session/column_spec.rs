//! Reads the definition of one column: its type, its default and its options.

use super::clauses::{CollationClauses, combine, lengths};
use crate::sql::error::{Result, SqlError, refuse};
use crate::sql::plan::types::Class;
use crate::sql::text::cursor::Cursor;
use crate::sql::text::lexer::Kind;
use crate::store::{Collation, Column, ColumnDefault, ColumnType, Value};

const NOW: &[&str] = &["CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP"];
/// The most bytes of `TINYTEXT`, `TEXT`, `MEDIUMTEXT` and `LONGTEXT`.
const TEXT_SIZES: [u32; 4] = [0xFF, 0xFFFF, 0xFF_FFFF, u32::MAX];

/// A column whose table's collation is not known yet.
pub struct ColumnSpec {
    pub column: Column,
    pub primary: bool,
    pub unique: bool,
    collation: Option<Collation>,
    /// The `n` of `TEXT(n)`.
    characters: Option<u32>,
}

impl ColumnSpec {
    pub fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        let (name, (ty, characters)) = (cursor.name()?, column_type(cursor)?);
        let binary = ty.collation().filter(|&collation| collation == Collation::Binary);
        let (mut column, mut clauses) = (Column::new(name, ty), CollationClauses::default());
        let (mut primary, mut unique, mut defaults_to_null) = (false, false, false);
        while !cursor.token.is_any(&[",", ")"]) {
            if cursor.eat_all(&["NOT", "NULL"])? {
                column.nullable = false;
            } else if cursor.eat("NULL")? {
                column.nullable = !column.auto_increment;
            } else if cursor.eat("DEFAULT")? {
                defaults_to_null = cursor.token.is("NULL");
                column.default = default(cursor, &column)?;
            } else if cursor.eat_all(&["ON", "UPDATE"])? {
                column.on_update_now = now(cursor, &column).map(|()| true)?;
            } else if cursor.eat("AUTO_INCREMENT")? {
                (column.auto_increment, column.nullable) = (true, false);
            } else if cursor.eat_all(&["PRIMARY", "KEY"])? || cursor.eat("KEY")? {
                primary = true;
            } else if cursor.eat_all(&["UNIQUE", "KEY"])? || cursor.eat("UNIQUE")? {
                unique = true;
            } else if cursor.eat("COMMENT")? {
                column.comment = cursor.text()?;
            } else if cursor.eat_all(&["CHECK", "(", "json_valid", "("])? {
                // This is how MariaDB dumps a JSON column.
                let is_other = cursor.name()? != column.name || !cursor.eat_all(&[")", ")"])?;
                refuse(&[(is_other, "CHECK constraints")])?;
                column.ty = ColumnType::Json;
            } else if !cursor.eat("VISIBLE")? && !clauses.eat(cursor)? {
                return Err(cursor.unexpected("a column with"));
            }
        }
        if defaults_to_null && !column.nullable && !column.auto_increment {
            return Err(invalid_default(&column));
        }
        let collation = combine(binary, clauses.collation()?)?;
        Ok(Self { column, primary, unique, collation, characters })
    }

    pub fn resolve(mut self, table_collation: Collation) -> Column {
        let own = self.collation.unwrap_or(table_collation);
        if let ColumnType::Char { collation, .. }
        | ColumnType::VarChar { collation, .. }
        | ColumnType::Text { collation, .. }
        | ColumnType::Enum { collation, .. } = &mut self.column.ty
        {
            *collation = own;
        }
        if let (ColumnType::Text { max_bytes, .. }, Some(characters)) =
            (&mut self.column.ty, self.characters)
        {
            let bytes = characters.saturating_mul(own.max_char_bytes());
            *max_bytes = TEXT_SIZES[TEXT_SIZES.partition_point(|&size| size < bytes)];
        }
        self.column
    }
}

/// Reads a type, and the `n` of `TEXT(n)`. A text type gets its collation later.
fn column_type(cursor: &mut Cursor<'_>) -> Result<(ColumnType, Option<u32>)> {
    if cursor.token.kind != Kind::Word {
        return Err(cursor.syntax_error());
    }
    let mut name = cursor.take()?.upper();
    if name == "ENUM" {
        let labels =
            cursor.parenthesized(|cursor| Ok(cursor.text()?.trim_end_matches(' ').to_owned()))?;
        return Ok((ColumnType::Enum { labels, collation: Collation::default() }, None));
    } else if name == "SET" {
        return Err(SqlError::unsupported("the type SET"));
    } else if cursor.eat("VARYING")? {
        name.insert_str(0, "VAR");
    }
    cursor.eat("PRECISION")?;
    let lengths = lengths(cursor)?;
    let unsigned = !cursor.eat("SIGNED")? && cursor.eat("UNSIGNED")?;
    let collation = if name.contains("BINARY") || name.contains("BLOB") {
        Collation::Binary
    } else {
        Collation::default()
    };
    let small = |n: u32| u8::try_from(n).unwrap_or(u8::MAX);
    let int = |bytes| ColumnType::Int {
        bytes,
        unsigned,
        boolean: bytes == 1 && lengths == [1] && !unsigned,
    };
    let text = |size: usize| ColumnType::Text { max_bytes: TEXT_SIZES[size], collation };
    let first = lengths.first().copied();
    let fsp = small(first.unwrap_or(0));
    let ty = match (name.as_str(), &lengths[..]) {
        ("BOOL" | "BOOLEAN", []) => ColumnType::Int { bytes: 1, unsigned: false, boolean: true },
        ("TINYINT", [] | [_]) => int(1),
        ("SMALLINT", [] | [_]) => int(2),
        ("MEDIUMINT", [] | [_]) => int(3),
        ("INT" | "INTEGER", [] | [_]) => int(4),
        ("BIGINT", [] | [_]) => int(8),
        ("DECIMAL" | "NUMERIC" | "DEC" | "FIXED", [] | [_] | [_, _]) => ColumnType::Decimal {
            precision: if lengths.iter().all(|&digits| digits == 0) {
                10
            } else {
                small(lengths[0])
            },
            scale: small(lengths.get(1).copied().unwrap_or(0)),
            unsigned,
        },
        ("FLOAT", [] | [0..=24]) => ColumnType::Float { unsigned },
        ("FLOAT", [25..=53]) | ("DOUBLE" | "REAL", []) => ColumnType::Double { unsigned },
        ("CHAR" | "CHARACTER" | "BINARY", [] | [_]) => {
            ColumnType::Char { len: first.unwrap_or(1), collation }
        }
        ("VARCHAR" | "VARCHARACTER" | "VARBINARY", &[len]) => {
            ColumnType::VarChar { len, collation }
        }
        ("TINYTEXT" | "TINYBLOB", []) => text(0),
        ("TEXT" | "BLOB", [] | [_]) => text(1),
        ("MEDIUMTEXT" | "MEDIUMBLOB", []) => text(2),
        ("LONGTEXT" | "LONGBLOB", []) => text(3),
        ("DATE", []) => ColumnType::Date,
        ("YEAR", [] | [4]) => ColumnType::Year,
        ("TIME", [] | [_]) => ColumnType::Time { fsp },
        ("DATETIME", [] | [_]) => ColumnType::DateTime { fsp },
        ("TIMESTAMP", [] | [_]) => ColumnType::Timestamp { fsp },
        ("JSON", []) => ColumnType::Json,
        (_, []) => return Err(SqlError::unsupported(format_args!("the type {name}"))),
        _ => {
            return Err(SqlError::unsupported(format_args!(
                "the type {name} with the lengths {lengths:?}"
            )));
        }
    };
    Ok((ty, first))
}

fn default(cursor: &mut Cursor<'_>, column: &Column) -> Result<ColumnDefault> {
    let mut text = Vec::new();
    if cursor.eat("NULL")? {
        return Ok(ColumnDefault::None);
    } else if cursor.token.is_any(NOW) {
        return now(cursor, column).map(|()| ColumnDefault::Now);
    } else if cursor.token.is_any(&["TRUE", "FALSE"]) {
        text.push(if cursor.take()?.is("TRUE") { b'1' } else { b'0' });
        return Ok(ColumnDefault::Literal(text));
    } else if !cursor.eat("+")? && cursor.eat("-")? {
        text.push(b'-');
    }
    let class = Class::of(&column.ty);
    refuse(&[
        (!cursor.token.kind.is_literal(), "expressions as defaults"),
        (cursor.token.kind == Kind::Hex && class.is_number(), "a hexadecimal default for a number"),
    ])?;
    match cursor.literal()?.as_value() {
        // As text, 0 would be the year 2000, and could keep a minus sign.
        Value::Int(0) => text = if column.ty == ColumnType::Year { "0000" } else { "0" }.into(),
        Value::Decimal(zero) if zero.is_zero() => text = zero.to_string().into(),
        value => value.write_text(&mut text),
    }
    Ok(ColumnDefault::Literal(text))
}

/// Reads `CURRENT_TIMESTAMP`, which must have the column's precision.
fn now(cursor: &mut Cursor<'_>, column: &Column) -> Result<()> {
    if !cursor.eat_any(NOW)? {
        return Err(cursor.syntax_error());
    }
    let digits = if cursor.eat_all(&["(", ")"])? {
        0
    } else {
        lengths(cursor)?.first().copied().unwrap_or(0)
    };
    match column.ty {
        ColumnType::DateTime { fsp } | ColumnType::Timestamp { fsp }
            if u32::from(fsp) == digits =>
        {
            Ok(())
        }
        _ => Err(invalid_default(column)),
    }
}

fn invalid_default(column: &Column) -> SqlError {
    SqlError::invalid(1067, format!("Invalid default value for '{}'", column.name))
}
