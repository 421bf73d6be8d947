//! Reads the definition in a `CREATE TABLE`. An option that is not understood is refused by name.

use crate::sql::error::{Result, SqlError, refuse};
use crate::sql::plan::types::Class;
use crate::sql::text::cursor::{Cursor, TableName};
use crate::sql::text::lexer::Kind;
use crate::sql::text::literal::quote_name;
use crate::store::{
    Collation, Column, ColumnDefault, ColumnType, ForeignKey, IndexDef, KeyPart, TableDef, Value,
};

const NOW: &[&str] = &["CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP"];
/// Table options that only concern how InnoDB stores rows.
#[rustfmt::skip]
const STORAGE_OPTIONS: &[&str] = &[
    "ENGINE", "ROW_FORMAT", "KEY_BLOCK_SIZE", "STATS_PERSISTENT", "STATS_AUTO_RECALC", "STATS_SAMPLE_PAGES", "PACK_KEYS",
    "CHECKSUM", "DELAY_KEY_WRITE", "AVG_ROW_LENGTH", "MAX_ROWS", "MIN_ROWS", "PAGE_CHECKSUM", "TRANSACTIONAL", "COMPRESSION",
];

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

    fn on(column: &str, unique: bool) -> Self {
        Self { name: String::new(), unique, parts: vec![(column.to_owned(), None, false)] }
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

#[derive(Default)]
struct Definition {
    def: TableDef,
    /// Each column's own collation, if it has one.
    collations: Vec<Option<Collation>>,
    primary_keys: Vec<IndexSpec>,
    indexes: Vec<IndexSpec>,
}

/// Reads from the opening parenthesis on. Returns the table and its first `AUTO_INCREMENT` value.
pub fn parse(
    cursor: &mut Cursor<'_>,
    name: TableName,
    database_collation: Collation,
) -> Result<(TableDef, u64)> {
    let mut this = Definition {
        def: TableDef { database: name.database, name: name.name, ..TableDef::default() },
        ..Definition::default()
    };
    if !cursor.token.is("(") {
        return Err(cursor.unexpected("CREATE TABLE ..."));
    }
    cursor.parenthesized(|cursor| this.element(cursor))?;
    let (mut clauses, mut auto_increment) = (CollationClauses::default(), 1);
    while !cursor.at_end() {
        if cursor.eat_any(&["DEFAULT", ","])? || clauses.eat(cursor)? {
            continue;
        } else if !cursor.token.is_any(STORAGE_OPTIONS)
            && !cursor.token.is_any(&["AUTO_INCREMENT", "COMMENT"])
        {
            return Err(cursor.unexpected("CREATE TABLE ..."));
        }
        let option = cursor.take()?;
        cursor.eat("=")?;
        if option.is("AUTO_INCREMENT") {
            auto_increment = cursor.integer::<u64>()?.max(1);
        } else if option.is("COMMENT") {
            this.def.comment = cursor.text()?;
        } else if option.is("ENGINE")
            && !["INNODB", "MYISAM", "ARIA", "MEMORY"]
                .contains(&cursor.token.upper().trim_matches(['\'', '`']))
        {
            return Err(SqlError::unsupported(format_args!("ENGINE = {}", cursor.token.upper())));
        } else {
            cursor.take()?;
        }
    }
    this.def.collation = clauses.collation()?.unwrap_or(database_collation);
    Ok((this.finish()?, auto_increment))
}

impl Definition {
    fn finish(mut self) -> Result<TableDef> {
        for (column, own) in self.def.columns.iter_mut().zip(self.collations) {
            if let ColumnType::Char { collation, .. }
            | ColumnType::VarChar { collation, .. }
            | ColumnType::Text { collation, .. }
            | ColumnType::Enum { collation, .. } = &mut column.ty
            {
                *collation = own.unwrap_or(self.def.collation);
            }
        }
        if self.primary_keys.len() > 1 {
            return Err(SqlError::invalid(1068, "Multiple primary key defined"));
        } else if let Some(key) = self.primary_keys.pop() {
            self.def.primary_key = key.resolve(&self.def)?.parts;
        }
        for part in &self.def.primary_key {
            self.def.columns[part.column].nullable = false;
        }
        self.def.indexes = self
            .indexes
            .into_iter()
            .map(|index| index.resolve(&self.def))
            .collect::<Result<_>>()?;
        Ok(self.def)
    }

    fn element(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        fn optional_name(cursor: &mut Cursor<'_>) -> Result<Option<String>> {
            let is_absent =
                cursor.token.is_any(&["(", "USING", "PRIMARY", "UNIQUE", "FOREIGN", "CHECK"]);
            (!is_absent).then(|| cursor.name()).transpose()
        }
        let constraint = if cursor.eat("CONSTRAINT")? { optional_name(cursor)? } else { None };
        if cursor.eat_all(&["PRIMARY", "KEY"])? {
            optional_name(cursor)?;
            self.primary_keys.push(IndexSpec::parse(cursor, String::new(), true)?);
        } else if cursor.token.is_any(&["UNIQUE", "KEY", "INDEX"]) {
            let unique = cursor.eat("UNIQUE")?;
            cursor.eat_any(&["KEY", "INDEX"])?;
            let name = optional_name(cursor)?.or(constraint).unwrap_or_default();
            self.indexes.push(IndexSpec::parse(cursor, name, unique)?);
        } else if cursor.eat_all(&["FOREIGN", "KEY"])? {
            optional_name(cursor)?;
            let name = constraint.unwrap_or_else(|| {
                format!("{}_ibfk_{}", self.def.name, self.def.foreign_keys.len() + 1)
            });
            self.def.foreign_keys.push(foreign_key(cursor, name, &self.def.database)?);
        } else if cursor.token.is_any(&["CHECK", "FULLTEXT", "SPATIAL"]) {
            return Err(cursor.unexpected("CREATE TABLE with"));
        } else {
            self.column(cursor)?;
        }
        Ok(())
    }

    fn column(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let mut column = Column::new(cursor.name()?, column_type(cursor)?);
        let mut clauses = CollationClauses {
            named: column.ty.collation().filter(|&collation| collation == Collation::Binary),
            of_charset: None,
        };
        let mut defaults_to_null = false;
        while !cursor.token.is_any(&[",", ")"]) {
            if cursor.eat_all(&["NOT", "NULL"])? {
                column.nullable = false;
            } else if cursor.eat("DEFAULT")? {
                defaults_to_null = cursor.token.is("NULL");
                column.default = default(cursor, &column)?;
            } else if cursor.eat_all(&["ON", "UPDATE"])? {
                column.on_update_now = now(cursor, &column).map(|()| true)?;
            } else if cursor.eat("AUTO_INCREMENT")? {
                (column.auto_increment, column.nullable) = (true, false);
            } else if cursor.eat_all(&["PRIMARY", "KEY"])? || cursor.eat("KEY")? {
                self.primary_keys.push(IndexSpec::on(&column.name, true));
            } else if cursor.eat_all(&["UNIQUE", "KEY"])? || cursor.eat("UNIQUE")? {
                self.indexes.push(IndexSpec::on(&column.name, true));
            } else if cursor.eat("COMMENT")? {
                column.comment = cursor.text()?;
            } else if cursor.eat_all(&["CHECK", "(", "json_valid", "("])? {
                // This is how MariaDB dumps a JSON column.
                refuse(&[(
                    cursor.name()? != column.name || !cursor.eat_all(&[")", ")"])?,
                    "CHECK constraints",
                )])?;
                column.ty = ColumnType::Json;
            } else if !cursor.eat_any(&["NULL", "VISIBLE"])? && !clauses.eat(cursor)? {
                return Err(cursor.unexpected("a column with"));
            }
        }
        if defaults_to_null && !column.nullable && !column.auto_increment {
            return Err(invalid_default(&column));
        }
        self.collations.push(clauses.collation()?);
        self.def.columns.push(column);
        Ok(())
    }
}

/// Reads `(n)` or `(n, m)` if it is next.
fn lengths(cursor: &mut Cursor<'_>) -> Result<Vec<u32>> {
    if cursor.token.is("(") { cursor.parenthesized(Cursor::integer) } else { Ok(Vec::new()) }
}

/// A text type gets its collation later, once the table's is known.
fn column_type(cursor: &mut Cursor<'_>) -> Result<ColumnType> {
    if cursor.token.kind != Kind::Word {
        return Err(cursor.syntax_error());
    }
    let mut name = cursor.take()?.upper();
    if name == "ENUM" {
        let labels =
            cursor.parenthesized(|cursor| Ok(cursor.text()?.trim_end_matches(' ').to_owned()))?;
        return Ok(ColumnType::Enum { labels, collation: Collation::default() });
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
    let int = |bytes| ColumnType::Int { bytes, unsigned, boolean: bytes == 1 && lengths == [1] };
    let text = |max_bytes| ColumnType::Text { max_bytes, collation };
    let first = lengths.first().copied();
    let fsp = small(first.unwrap_or(0));
    Ok(match (name.as_str(), &lengths[..]) {
        ("BOOL" | "BOOLEAN", []) => ColumnType::Int { bytes: 1, unsigned: false, boolean: true },
        ("TINYINT", [] | [_]) => int(1),
        ("SMALLINT", [] | [_]) => int(2),
        ("MEDIUMINT", [] | [_]) => int(3),
        ("INT" | "INTEGER", [] | [_]) => int(4),
        ("BIGINT", [] | [_]) => int(8),
        ("DECIMAL" | "NUMERIC" | "DEC" | "FIXED", [] | [_] | [_, _]) => ColumnType::Decimal {
            precision: small(first.unwrap_or(10)),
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
        ("TINYTEXT" | "TINYBLOB", []) => text(0xFF),
        ("TEXT" | "BLOB", []) => text(0xFFFF),
        ("MEDIUMTEXT" | "MEDIUMBLOB", []) => text(0xFF_FFFF),
        ("LONGTEXT" | "LONGBLOB", []) => text(u32::MAX),
        ("TEXT" | "BLOB", &[len]) => {
            let bytes = len.saturating_mul(collation.max_char_bytes());
            text(
                [0xFF, 0xFFFF, 0xFF_FFFF]
                    .into_iter()
                    .find(|&size| size >= bytes)
                    .unwrap_or(u32::MAX),
            )
        }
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
    })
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

/// Reads `(columns) REFERENCES table (columns) [ON ...]`.
fn foreign_key(cursor: &mut Cursor<'_>, name: String, database: &str) -> Result<ForeignKey> {
    let columns = |cursor: &mut Cursor<'_>| {
        cursor.parenthesized(|cursor| Ok(quote_name(&cursor.name()?))).map(|names| names.join(", "))
    };
    let own = columns(cursor)?;
    cursor.expect("REFERENCES")?;
    let parent = cursor.table_name(Some(database))?;
    let qualifier = if parent.database == database {
        String::new()
    } else {
        quote_name(&parent.database) + "."
    };
    let mut clause = format!(
        "FOREIGN KEY ({own}) REFERENCES {qualifier}{} ({})",
        quote_name(&parent.name),
        columns(cursor)?
    );
    while cursor.token.is_any(&[
        "ON", "DELETE", "UPDATE", "RESTRICT", "CASCADE", "SET", "NULL", "NO", "ACTION", "DEFAULT",
    ]) {
        clause = clause + " " + &cursor.take()?.upper();
    }
    Ok(ForeignKey { name, parent_database: parent.database, parent_table: parent.name, clause })
}
