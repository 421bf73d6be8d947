//! Queries on the tables of `information_schema` that list what numapool never has.
//!
//! Dump tools filter these by subqueries and call JSON functions on them. With no rows, neither can matter.

use crate::sql::error::Result;
use crate::sql::plan::query::Query;
use crate::sql::plan::types;
use crate::sql::sink::ResultColumn;
use crate::sql::text::cursor::Cursor;
use crate::sql::values::Tag;
use crate::store::Collation;

const ALWAYS_EMPTY: [&str; 7] =
    ["FILES", "TRIGGERS", "ROUTINES", "EVENTS", "VIEWS", "COLUMN_STATISTICS", "LIBRARIES"];

/// The plan of the statement at `cursor`, if it is a plain `SELECT` from one of them.
pub fn plan(mut cursor: Cursor<'_>, signature: &[Tag]) -> Result<Option<Query>> {
    let sql = cursor.lexer().sql;
    let column = |start: usize, end: usize| {
        ResultColumn::computed(
            String::from_utf8_lossy(sql[start..end].trim_ascii()),
            types::string(Collation::default()),
        )
    };
    if !cursor.eat("SELECT")? {
        return Ok(None);
    }
    cursor.eat("DISTINCT")?;
    let (mut items, mut start, mut depth) = (Vec::new(), cursor.token.start, 0i64);
    loop {
        let token = cursor.take()?;
        depth += i64::from(token.is("(")) - i64::from(token.is(")"));
        // Any other call may be an aggregate, which gives a row even of none.
        if cursor.at_end() || token.is("*") || (cursor.token.is("(") && !token.is("JSON_EXTRACT")) {
            return Ok(None);
        } else if depth == 0 && token.is_any(&[",", "FROM"]) {
            items.push((std::mem::replace(&mut start, token.end), token.start));
            if token.is("FROM") {
                break;
            }
        }
    }
    let is_empty = cursor.table_name(None).is_ok_and(|table| {
        table.is_catalog() && ALWAYS_EMPTY.contains(&table.name.to_ascii_uppercase().as_str())
    });
    if !is_empty || !(cursor.at_end() || cursor.token.is("WHERE")) {
        return Ok(None);
    }
    while !cursor.at_end() {
        if cursor.take()?.is_any(&["UNION", "HAVING"]) {
            return Ok(None);
        }
    }
    Ok(Some(Query::empty(
        items.into_iter().map(|(start, end)| column(start, end)).collect(),
        signature,
    )))
}
