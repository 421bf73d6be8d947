//! Binds the subqueries and the JSON call that dump tools use on catalogue tables that never have a row.
//!
//! Their names and types are checked like any others. No row reaches them, so they need no way to be computed.

use sqlparser::ast;

use super::bind::Binder;
use super::expr::Expr;
use super::types::{Class, Typed};
use super::{bind, coercion};
use crate::sql::error::{Result, refuse};
use crate::sql::text::cursor::CATALOG;
use crate::sql::text::parser::Tokens;
use crate::store::{ColumnType, Snapshot, Value};

pub fn has_no_rows(binder: &Binder<'_>) -> bool {
    let table = binder.table.as_ref();
    table
        .is_some_and(|def| def.database == CATALOG && binder.environment.is_always_empty(&def.name))
}

/// Binds the `WHERE` of a query, in which each term may be `value IN (SELECT ..)` if the table has no rows.
pub fn filter(
    binder: &mut Binder<'_>,
    condition: Option<&ast::Expr>,
    tokens: &Tokens<'_>,
    snapshot: &Snapshot,
) -> Result<Vec<Expr>> {
    const CLAUSE: &str = "where clause";
    if !has_no_rows(binder) {
        return binder.terms(CLAUSE, condition);
    }
    let (mut pending, mut terms) = (Vec::from_iter(condition), Vec::new());
    while let Some(term) = pending.pop() {
        match bind::bare(term) {
            ast::Expr::BinaryOp { left, op: ast::BinaryOperator::And, right } => {
                pending.extend([&**right, &**left]);
            }
            ast::Expr::In {
                expr,
                target: ast::InTarget::Subquery(query),
                negated: _,
                global: false,
            } => {
                binder.clause = CLAUSE;
                coercion::comparable(
                    binder.bind(expr)?,
                    sole_item(binder, query, tokens, snapshot)?,
                )?;
            }
            term => terms.extend(binder.terms(CLAUSE, Some(term))?),
        }
    }
    Ok(terms)
}

/// Binds a subquery, and returns what it selects.
fn sole_item(
    outer: &Binder<'_>,
    query: &ast::Query,
    tokens: &Tokens<'_>,
    snapshot: &Snapshot,
) -> Result<Typed> {
    let mut inner = Binder::new(outer.scope, outer.environment, outer.parameters.signature());
    inner.literals = outer.literals.clone();
    inner.select(query, tokens, snapshot)?;
    match &inner.items[..] {
        [item] => Ok(item.value.clone()),
        _ => Err(bind::operand_columns(1)),
    }
}

/// Binds `JSON_EXTRACT(column, path)`.
pub fn json_extract(
    binder: &mut Binder<'_>,
    document: &ast::Expr,
    path: &ast::Expr,
) -> Result<Typed> {
    let (document, path) = (binder.bind(document)?, binder.bind(path)?);
    let is_path = matches!(&path.expr, Expr::Literal(path) if matches!(path.as_value(), Value::Text([b'$', ..])));
    let is_column = document.class() == Class::Json && matches!(document.expr, Expr::Column(_));
    refuse(&[(!(has_no_rows(binder) && is_column && is_path), "the function JSON_EXTRACT")])?;
    // It still reads the column, so grouping treats it as one.
    Ok(Typed::new(Expr::Coalesce(vec![document.expr]), ColumnType::Json))
}
