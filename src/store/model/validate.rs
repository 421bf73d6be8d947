//! MySQL's rules for a table definition.

use super::schema::{Column, ColumnDefault, KeyPart, TableDef, same_name};
use super::types::ColumnType;
use super::value::Value;
use crate::store::error::{Error, ErrorKind, Result};

const MAX_NAME_CHARS: usize = 64;
const MAX_COLUMNS: usize = 1017;
const MAX_INDEXES: usize = 64;
const MAX_KEY_PARTS: usize = 16;
const MAX_KEY_BYTES: u32 = 3072;

fn ensure(holds: bool, kind: ErrorKind, message: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(kind, message())) }
}

/// Checks the name of a database, table, column or index.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    let sound = (1..=MAX_NAME_CHARS).contains(&name.chars().count())
        && !name.ends_with(' ')
        && !name.contains('\0');
    ensure(sound, ErrorKind::BadName, || format!("Incorrect {what} name '{name:.100}'"))
}

impl TableDef {
    /// Checks the definition, and fills in what MySQL would: index names, NOT NULL on the primary
    /// key, and defaults in their column's own text form.
    pub(in crate::store) fn validated(mut self) -> Result<Self> {
        check_name("table", &self.name)?;
        ensure((1..=MAX_COLUMNS).contains(&self.columns.len()), ErrorKind::BadDefinition, || {
            format!("A table must have from 1 to {MAX_COLUMNS} columns")
        })?;
        ensure(self.indexes.len() <= MAX_INDEXES, ErrorKind::BadDefinition, || {
            format!("Too many keys specified; max {MAX_INDEXES} keys allowed")
        })?;
        for position in 0..self.columns.len() {
            let name = &self.columns[position].name;
            ensure(self.column(name) == Some(position), ErrorKind::DuplicateColumn, || {
                format!("Duplicate column name '{name}'")
            })?;
            let column = &mut self.columns[position];
            column.nullable &= !column.auto_increment
                && self.primary_key.iter().all(|part| part.column != position);
            column.check_type()?;
            column.check_default()?;
        }
        check_key(&self.columns, &mut self.primary_key)?;
        for position in 0..self.indexes.len() {
            self.check_index(position)?;
        }
        self.check_auto_increment()?;
        Ok(self)
    }

    fn check_index(&mut self, position: usize) -> Result<()> {
        let parts = &mut self.indexes[position].parts;
        ensure(!parts.is_empty(), ErrorKind::BadKeyPart, || "An index needs a column".into())?;
        check_key(&self.columns, parts)?;
        let stem = &self.columns[parts[0].column].name;
        if self.indexes[position].name.is_empty() {
            let mut names = [stem.clone()]
                .into_iter()
                .chain((2..).map(|number| format!("{stem:.60}_{number}")));
            let free = names.find(|name| self.index(name).is_none() && !same_name(name, "PRIMARY"));
            self.indexes[position].name = free.unwrap_or_default();
        }
        let name = &self.indexes[position].name;
        check_name("index", name)?;
        ensure(
            self.index(name) == Some(position) && !same_name(name, "PRIMARY"),
            ErrorKind::DuplicateIndex,
            || format!("Duplicate key name '{name}'"),
        )
    }

    fn check_auto_increment(&self) -> Result<()> {
        let mut automatic =
            (0..self.columns.len()).filter(|&position| self.columns[position].auto_increment);
        let Some(position) = automatic.next() else { return Ok(()) };
        let column = &self.columns[position];
        if !matches!(column.ty, ColumnType::Int { .. }) {
            return Err(Error::unsupported(format_args!(
                "AUTO_INCREMENT on a {} column",
                column.ty
            )));
        }
        let mut keys = self.indexes.iter().map(|index| &index.parts).chain([&self.primary_key]);
        let leads_a_key =
            keys.any(|parts| parts.first().is_some_and(|part| part.column == position));
        ensure(leads_a_key && automatic.next().is_none(), ErrorKind::BadAutoIncrement, || {
            "Incorrect table definition; there can be only one auto column and it must be defined as a key".into()
        })
    }
}

fn check_key(columns: &[Column], parts: &mut [KeyPart]) -> Result<()> {
    ensure(parts.len() <= MAX_KEY_PARTS, ErrorKind::BadKeyPart, || {
        format!("Too many key parts specified; max {MAX_KEY_PARTS} parts allowed")
    })?;
    let mut bytes = 0_u32;
    for position in 0..parts.len() {
        let KeyPart { column: number, prefix, .. } = parts[position];
        let column = columns.get(number).ok_or_else(|| {
            Error::new(ErrorKind::BadKeyPart, "Key column doesn't exist in table")
        })?;
        let name = &column.name;
        ensure(
            parts[..position].iter().all(|part| part.column != number),
            ErrorKind::DuplicateColumn,
            || format!("Duplicate column name '{name}'"),
        )?;
        let refuse =
            |why: &str| Err(Error::new(ErrorKind::BadKeyPart, format!("Column '{name}' {why}")));
        let characters = match (&column.ty, prefix) {
            (ColumnType::Json, _) => return refuse("is JSON, which cannot be indexed"),
            (ColumnType::Text { .. }, None) => {
                return refuse("is a BLOB or TEXT used in a key without a key length");
            }
            (ColumnType::Text { .. }, Some(prefix @ 1..)) => prefix,
            (&ColumnType::Char { len, .. } | &ColumnType::VarChar { len, .. }, _)
                if prefix.is_none_or(|prefix| (1..=len).contains(&prefix)) =>
            {
                parts[position].prefix = prefix.filter(|&prefix| prefix < len);
                prefix.unwrap_or(len)
            }
            (_, Some(_)) => return refuse("is not a string as long as its prefix in the key"),
            (_, None) => 0,
        };
        let each = column.ty.collation().map_or(1, |collation| collation.max_char_bytes());
        bytes = bytes.saturating_add(characters.saturating_mul(each));
    }
    ensure(bytes <= MAX_KEY_BYTES, ErrorKind::KeyTooLong, || {
        format!("Specified key was too long; max key length is {MAX_KEY_BYTES} bytes")
    })
}

impl Column {
    fn check_type(&mut self) -> Result<()> {
        check_name("column", &self.name)?;
        let (sound, rule) = match self.ty {
            ColumnType::Int { bytes, .. } => {
                (matches!(bytes, 1..=4 | 8), "integers take 1 to 4, or 8, bytes")
            }
            ColumnType::Decimal { precision, scale, .. } => (
                (1..=65).contains(&precision) && scale <= precision.min(30),
                "DECIMAL takes up to 65 digits, of which up to 30 follow the point",
            ),
            ColumnType::Char { len, .. } => (len <= 255, "the longest is 255; use VARCHAR or TEXT"),
            ColumnType::VarChar { len, collation } => (
                len <= 0xFFFF / collation.max_char_bytes(),
                "the longest is 65535 bytes; use BLOB or TEXT",
            ),
            ColumnType::Time { fsp }
            | ColumnType::DateTime { fsp }
            | ColumnType::Timestamp { fsp } => {
                (fsp <= 6, "seconds have up to 6 digits of fraction")
            }
            ColumnType::Enum { ref mut labels, collation } => {
                let mut keys = std::collections::HashSet::new();
                let distinct = labels.iter_mut().all(|label| {
                    label.truncate(label.trim_end_matches(' ').len());
                    let mut key = Vec::new();
                    collation.sort_key(label.as_bytes(), &mut key);
                    keys.insert(key)
                });
                (
                    distinct && (1..=0xFFFF).contains(&labels.len()),
                    "ENUM takes 1 to 65535 different values",
                )
            }
            _ => (true, ""),
        };
        ensure(sound, ErrorKind::BadDefinition, || {
            format!("Incorrect column specifier for column '{}': {rule}", self.name)
        })
    }

    fn check_default(&mut self) -> Result<()> {
        let invalid = || {
            Error::new(ErrorKind::BadDefault, format!("Invalid default value for '{}'", self.name))
        };
        let has_clock =
            matches!(self.ty, ColumnType::DateTime { .. } | ColumnType::Timestamp { .. });
        let needs_clock = self.on_update_now || self.default == ColumnDefault::Now;
        if needs_clock && !has_clock || self.auto_increment && self.default != ColumnDefault::None {
            return Err(invalid());
        }
        if let ColumnDefault::Literal(text) = &self.default {
            let mut normal = Vec::new();
            match self.convert(Value::Text(text)).map_err(|_| invalid())?.as_value() {
                // The text form of a FLOAT drops digits.
                Value::Float(number) => normal = number.to_string().into_bytes(),
                value => value.write_text(&mut normal),
            }
            self.default = ColumnDefault::Literal(normal);
        }
        Ok(())
    }
}
