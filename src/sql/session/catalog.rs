//! The tables of `information_schema` that dump tools and drivers read.

use super::listing::{Listing, maybe_text, number, text};
use super::{describe, empty_tables};
use crate::sql::text::cursor::CATALOG;
use crate::store::{Collation, ColumnType, OwnedValue, Snapshot, Table};

/// MySQL keeps its accounts in this database. With `--all-databases`, MySQL's dump tool dumps nothing unless
/// it is listed, and MariaDB's fails if it is listed without its tables.
const SYSTEM_DATABASE: &str = "mysql";

/// The collation of the database called `name`. The system database is there, empty, even if nobody created it.
pub fn database_collation(snapshot: &Snapshot, name: &str) -> Option<Collation> {
    let stored = snapshot.database(name).map(|database| database.collation);
    stored.or((name == SYSTEM_DATABASE).then(Collation::default))
}

/// Whether `USE name` succeeds.
pub fn has_database(snapshot: &Snapshot, name: &str) -> bool {
    name.eq_ignore_ascii_case(CATALOG) || database_collation(snapshot, name).is_some()
}

/// The table called `name`, with its rows about the tables `described`.
pub fn table(snapshot: &Snapshot, name: &str, described: Vec<&Table>) -> Option<Listing> {
    let described = described.into_iter();
    Some(match name.to_ascii_uppercase().as_str() {
        "SCHEMATA" => schemata(snapshot, false),
        "TABLES" => tables(described),
        "COLUMNS" => columns(described),
        "STATISTICS" => statistics(described),
        "PARTITIONS" => partitions(described),
        _ => Listing::new(empty_tables::columns(name)?, []),
    })
}

/// The system database is listed if it has tables, or is `wanted` even without.
pub fn schemata(snapshot: &Snapshot, wanted: bool) -> Listing {
    let databases =
        snapshot.databases().map(|database| (database.name.as_str(), database.collation));
    let mut databases: Vec<_> = databases.chain([(CATALOG, Collation::Utf8mb3GeneralCi)]).collect();
    if snapshot.tables(SYSTEM_DATABASE).next().is_none() {
        databases.retain(|(name, _)| *name != SYSTEM_DATABASE);
        databases.extend(wanted.then(|| (SYSTEM_DATABASE, Collation::default())));
    }
    databases.sort_by_key(|(name, _)| *name);
    let rows = databases.into_iter().map(|(name, collation)| {
        vec![text("def"), text(name), text(collation.charset()), text(collation.name())]
    });
    Listing::new(
        &["CATALOG_NAME", "=SCHEMA_NAME", "DEFAULT_CHARACTER_SET_NAME", "DEFAULT_COLLATION_NAME"],
        rows,
    )
}

/// The columns that every row about a table starts with.
fn about(table: &Table, rest: impl IntoIterator<Item = OwnedValue>) -> Vec<OwnedValue> {
    [text("def"), text(&table.def().database), text(&table.def().name)]
        .into_iter()
        .chain(rest)
        .collect()
}

pub fn tables<'a>(tables: impl Iterator<Item = &'a Table>) -> Listing {
    #[rustfmt::skip]
    let names = [
        "TABLE_CATALOG", "=TABLE_SCHEMA", "=TABLE_NAME", "TABLE_TYPE", "ENGINE", "#TABLE_ROWS", "#DATA_LENGTH",
        "#AUTO_INCREMENT", "TABLE_COLLATION", "CREATE_OPTIONS", "TABLE_COMMENT",
    ];
    let row = |table: &Table| {
        let sizes =
            [number(table.rows()), number(table.bytes()), number(describe::auto_increment(table))];
        let options = [table.def().collation.name(), "", &table.def().comment].map(text);
        about(table, ["BASE TABLE", "InnoDB"].map(text).into_iter().chain(sizes).chain(options))
    };
    Listing::new(&names, tables.map(row))
}

/// A table without partitions has one row here.
fn partitions<'a>(tables: impl Iterator<Item = &'a Table>) -> Listing {
    #[rustfmt::skip]
    let names = [
        "TABLE_CATALOG", "=TABLE_SCHEMA", "=TABLE_NAME", "#TABLE_ROWS", "PARTITION_NAME", "SUBPARTITION_NAME",
        "PARTITION_METHOD", "PARTITION_EXPRESSION", "PARTITION_DESCRIPTION", "TABLESPACE_NAME",
    ];
    let row = |table: &Table| {
        let mut row = about(table, [number(table.rows())]);
        row.resize(names.len(), OwnedValue::default());
        row
    };
    Listing::new(&names, tables.map(row))
}

pub fn columns<'a>(tables: impl Iterator<Item = &'a Table>) -> Listing {
    #[rustfmt::skip]
    let names = [
        "TABLE_CATALOG", "=TABLE_SCHEMA", "=TABLE_NAME", "COLUMN_NAME", "#ORDINAL_POSITION", "COLUMN_DEFAULT", "IS_NULLABLE",
        "DATA_TYPE", "#CHARACTER_MAXIMUM_LENGTH", "CHARACTER_SET_NAME", "COLLATION_NAME", "COLUMN_TYPE", "COLUMN_KEY", "EXTRA",
        "PRIVILEGES", "COLUMN_COMMENT", "GENERATION_EXPRESSION",
    ];
    let rows = tables.flat_map(|table| {
        table.def().columns.iter().enumerate().map(move |(index, column)| {
            let (ty, collation) = (column.ty.to_string(), describe::text_collation(column));
            let length = match &column.ty {
                ColumnType::Char { len, .. }
                | ColumnType::VarChar { len, .. }
                | ColumnType::Text { max_bytes: len, .. } => Some(u64::from(*len)),
                ColumnType::Enum { labels, .. } => {
                    labels.iter().map(|label| label.chars().count() as u64).max()
                }
                _ => None,
            };
            let cells = [
                text(&column.name),
                number(index as u64 + 1),
                maybe_text(describe::default(column)),
                text(if column.nullable { "YES" } else { "NO" }),
                maybe_text(ty.split(['(', ' ']).next()),
                number(length),
                maybe_text(collation.map(Collation::charset)),
                maybe_text(collation.map(Collation::name)),
                text(&ty),
                text(describe::key(table.def(), index)),
                text(&describe::extra(column)),
                text("select,insert,update,references"),
                text(&column.comment),
                text(""),
            ];
            about(table, cells)
        })
    });
    Listing::new(&names, rows)
}

pub fn statistics<'a>(tables: impl Iterator<Item = &'a Table>) -> Listing {
    #[rustfmt::skip]
    let names = [
        "TABLE_CATALOG", "=TABLE_SCHEMA", "=TABLE_NAME", "#NON_UNIQUE", "INDEX_NAME", "#SEQ_IN_INDEX", "COLUMN_NAME", "COLLATION",
        "#CARDINALITY", "#SUB_PART", "PACKED", "NULLABLE", "INDEX_TYPE", "COMMENT", "INDEX_COMMENT",
    ];
    let mut rows = Vec::new();
    for table in tables {
        let def = table.def();
        let secondary =
            def.indexes.iter().map(|index| (index.name.as_str(), index.unique, &index.parts));
        for (name, unique, parts) in
            [("PRIMARY", true, &def.primary_key)].into_iter().chain(secondary)
        {
            rows.extend(parts.iter().enumerate().map(|(position, part)| {
                let column = &def.columns[part.column];
                let place = [
                    number(u64::from(!unique)),
                    text(name),
                    number(position as u64 + 1),
                    text(&column.name),
                ];
                let order = [
                    text(if part.descending { "D" } else { "A" }),
                    number(None),
                    number(part.prefix.map(u64::from)),
                    number(None),
                ];
                about(
                    table,
                    place.into_iter().chain(order).chain(
                        [if column.nullable { "YES" } else { "" }, "BTREE", "", ""].map(text),
                    ),
                )
            }));
        }
    }
    Listing::new(&names, rows)
}
