//! A table's definition as MySQL prints it.

use std::fmt::Write;

use crate::sql::text::literal::{quote_name, quote_text};
use crate::store::{Collation, Column, ColumnDefault, ColumnType, KeyPart, Table, TableDef};

fn current_timestamp(column: &Column) -> String {
    match column.ty {
        ColumnType::DateTime { fsp: fsp @ 1.. } | ColumnType::Timestamp { fsp: fsp @ 1.. } => {
            format!("CURRENT_TIMESTAMP({fsp})")
        }
        _ => "CURRENT_TIMESTAMP".into(),
    }
}

/// The collation of a column that holds text.
pub fn text_collation(column: &Column) -> Option<Collation> {
    column
        .ty
        .collation()
        .filter(|&collation| collation != Collation::Binary && column.ty != ColumnType::Json)
}

/// The `Default` of `DESCRIBE`.
pub fn default(column: &Column) -> Option<String> {
    match &column.default {
        ColumnDefault::None => None,
        ColumnDefault::Now => Some(current_timestamp(column)),
        ColumnDefault::Literal(bytes)
            if bytes.is_empty() || column.ty.collation() != Some(Collation::Binary) =>
        {
            Some(String::from_utf8_lossy(bytes).into())
        }
        ColumnDefault::Literal(bytes) => Some(format!("0x{}", hex::encode_upper(bytes))),
    }
}

/// The `Key` of `DESCRIBE`.
pub fn key(def: &TableDef, column: usize) -> &'static str {
    let mut led = def.indexes.iter().filter(|index| index.parts[0].column == column);
    // Without a primary key, a unique key on whole NOT NULL columns stands in for one.
    let is_sound = |part: &KeyPart| part.prefix.is_none() && !def.columns[part.column].nullable;
    let primary = def
        .indexes
        .iter()
        .find(|index| {
            def.primary_key.is_empty() && index.unique && index.parts.iter().all(is_sound)
        })
        .map_or(&def.primary_key, |index| &index.parts);
    match led.clone().any(|index| index.unique && index.parts.len() == 1) {
        _ if primary.iter().any(|part| part.column == column) => "PRI",
        true => "UNI",
        false if led.next().is_some() => "MUL",
        false => "",
    }
}

/// The `Extra` of `DESCRIBE`.
pub fn extra(column: &Column) -> String {
    let notes = [
        column.auto_increment.then(|| "auto_increment".to_owned()),
        matches!(column.default, ColumnDefault::Now).then(|| "DEFAULT_GENERATED".to_owned()),
        column.on_update_now.then(|| format!("on update {}", current_timestamp(column))),
    ];
    notes.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn column_line(column: &Column, table_collation: Collation) -> String {
    let collation = text_collation(column).filter(|&collation| collation != table_collation);
    let is_large = matches!(column.ty, ColumnType::Text { .. });
    let is_quoted = |text: &str| {
        !matches!(column.default, ColumnDefault::Now)
            && (text.is_empty() || column.ty.collation() != Some(Collation::Binary))
    };
    let clauses = [
        Some(format!("{} {}", quote_name(&column.name), column.ty)),
        collation.map(|collation| {
            format!("CHARACTER SET {} COLLATE {}", collation.charset(), collation.name())
        }),
        if column.nullable {
            matches!(column.ty, ColumnType::Timestamp { .. }).then(|| "NULL".into())
        } else {
            Some("NOT NULL".into())
        },
        match default(column) {
            Some(text) => {
                Some(format!("DEFAULT {}", if is_quoted(&text) { quote_text(&text) } else { text }))
            }
            None => (column.nullable && !is_large).then(|| "DEFAULT NULL".into()),
        },
        column.on_update_now.then(|| format!("ON UPDATE {}", current_timestamp(column))),
        column.auto_increment.then(|| "AUTO_INCREMENT".into()),
        (!column.comment.is_empty()).then(|| format!("COMMENT {}", quote_text(&column.comment))),
    ];
    clauses.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn key_parts(def: &TableDef, parts: &[KeyPart]) -> String {
    let part = |part: &KeyPart| {
        let prefix = part.prefix.map(|length| format!("({length})")).unwrap_or_default();
        format!(
            "{}{prefix}{}",
            quote_name(&def.columns[part.column].name),
            if part.descending { " DESC" } else { "" }
        )
    };
    parts.iter().map(part).collect::<Vec<_>>().join(",")
}

/// The next `AUTO_INCREMENT` value, if the table has such a column.
pub fn auto_increment(table: &Table) -> Option<u64> {
    table.def().columns.iter().any(|column| column.auto_increment).then(|| table.auto_increment())
}

/// The text of `SHOW CREATE TABLE`. It names InnoDB, so that a dump restores into MySQL too.
pub fn create_table(table: &Table) -> String {
    let def = table.def();
    let mut lines: Vec<String> =
        def.columns.iter().map(|column| column_line(column, def.collation)).collect();
    if !def.primary_key.is_empty() {
        lines.push(format!("PRIMARY KEY ({})", key_parts(def, &def.primary_key)));
    }
    for unique in [true, false] {
        lines.extend(def.indexes.iter().filter(|index| index.unique == unique).map(|index| {
            format!(
                "{}KEY {} ({})",
                if unique { "UNIQUE " } else { "" },
                quote_name(&index.name),
                key_parts(def, &index.parts)
            )
        }));
    }
    lines.extend(
        def.foreign_keys
            .iter()
            .map(|key| format!("CONSTRAINT {} {}", quote_name(&key.name), key.clause)),
    );
    let mut text = format!(
        "CREATE TABLE {} (\n  {}\n) ENGINE=InnoDB",
        quote_name(&def.name),
        lines.join(",\n  ")
    );
    if let Some(next @ 2..) = auto_increment(table) {
        let _ = write!(text, " AUTO_INCREMENT={next}");
    }
    let _ = write!(
        text,
        " DEFAULT CHARSET={} COLLATE={}",
        def.collation.charset(),
        def.collation.name()
    );
    if !def.comment.is_empty() {
        let _ = write!(text, " COMMENT={}", quote_text(&def.comment));
    }
    text
}
