//! Compiles the text of a `SELECT`, `UPDATE` or `DELETE` into a plan.

use sqlparser::ast;

use super::access::{self, Needs};
use super::bind::Binder;
use super::draft::Draft;
use super::expr::{Constants, Expr};
use super::grouping;
use super::query::{Access, Action, Aggregate, Function, Grouping, Query, Source};
use crate::sql::error::{Result, SqlError};
use crate::sql::text::parser::Tokens;
use crate::store::{ColumnType, Snapshot, Table};

pub fn compile(tokens: Tokens<'_>, mut binder: Binder<'_>, snapshot: &Snapshot) -> Result<Query> {
    tokens.statement(|statement, tokens| {
        binder.literals = tokens.constants.clone();
        let draft = match statement {
            ast::Statement::Query(query) => binder.select(query, tokens, snapshot)?,
            ast::Statement::Update(update) => binder.update(update, snapshot)?,
            ast::Statement::Delete(delete) => binder.delete(delete, snapshot)?,
            _ => return Err(SqlError::unsupported("this statement here")),
        };
        assemble(draft, binder, snapshot)
    })
}

fn assemble(mut draft: Draft, binder: Binder<'_>, snapshot: &Snapshot) -> Result<Query> {
    if let (Source::Rows { values, count }, Some(catalog)) = (&mut draft.source, &binder.table) {
        *values = binder.environment.catalog_rows(snapshot, &catalog.name, &draft.filter)?;
        *count = values.len() / catalog.columns.len();
    }
    // Dump tools group the empty tables loosely, and with no rows no answer is left to chance.
    let checked = binder.table.as_deref().filter(|_| !super::rowless::has_no_rows(&binder));
    let mut grouping = grouping::group(&mut draft, binder.aggregates, checked)?;
    if grouping.is_none() {
        draft.filter.append(&mut draft.having);
    }
    let mut constants = Constants::after(binder.parameters.signature().len());
    let offset = draft.offset.as_mut().map(|count| constants.slot(count));
    let limit = draft.limit.as_mut().map(|count| constants.slot(count));
    draft.filter.iter_mut().for_each(|term| constants.hoist(term));
    constants.filter_lists = constants.lists.len();
    draft.having.iter_mut().chain(&mut draft.outputs).for_each(|expr| constants.hoist(expr));
    if let Some(Grouping { keys, aggregates, .. }) = &mut grouping {
        let arguments = aggregates.iter_mut().flat_map(|aggregate| &mut aggregate.arguments);
        keys.iter_mut().chain(arguments).for_each(|(expr, _)| constants.hoist(expr));
    }
    if let Action::Update(assignments) = &mut draft.action {
        assignments
            .iter_mut()
            .filter_map(|assignment| assignment.value.as_mut())
            .for_each(|expr| constants.hoist(expr));
    }
    let accesses = match &draft.source {
        Source::Table { id, .. } => accesses(
            snapshot.table_by_id(*id).expect("it was bound in this snapshot"),
            &draft,
            grouping.as_mut(),
        ),
        Source::Rows { .. } => Vec::new(),
    };
    Ok(Query {
        schema_version: snapshot.schema_version(),
        signature: binder.parameters.signature().to_vec(),
        places: binder.parameters.into_places(),
        reusable: binder.reusable,
        action: draft.action,
        source: draft.source,
        constants,
        filter: draft.filter,
        accesses,
        grouping,
        having: draft.having,
        outputs: draft.outputs,
        columns: draft.columns.into(),
        order: draft.order,
        distinct: draft.distinct,
        offset,
        limit,
        memory: 0,
        is_light: false,
        share: Default::default(),
    }
    .measured())
}

fn accesses(table: &Table, draft: &Draft, grouping: Option<&mut Grouping>) -> Vec<Access> {
    let mut columns = Vec::new();
    draft.filter.iter().for_each(|term| columns_of(term, &mut columns));
    let order: Option<Vec<(usize, bool)>> = match grouping {
        Some(grouping) => {
            let arguments = grouping.aggregates.iter().flat_map(|aggregate| &aggregate.arguments);
            grouping
                .keys
                .iter()
                .chain(arguments)
                .for_each(|(expr, _)| columns_of(expr, &mut columns));
            columns.extend(&grouping.carried);
            let extreme = sole_extreme(grouping).filter(|&(column, _)| {
                !matches!(table.def().columns[column].ty, ColumnType::Enum { .. })
            });
            grouping.first_row_decides = extreme.is_some();
            extreme.map(|key| vec![key])
        }
        None => {
            draft.outputs.iter().for_each(|output| columns_of(output, &mut columns));
            let keys = draft.order.iter().map(|key| match draft.outputs[key.output] {
                Expr::Column(column) => Some((column, key.descending)),
                _ => None,
            });
            keys.collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty() && !draft.distinct)
        }
    };
    access::candidates(
        table,
        &Needs { filter: &draft.filter, columns: &columns, order: order.as_deref() },
    )
}

/// The column, and whether its greatest value is wanted, if all that the query asks is one `MIN` or `MAX`.
fn sole_extreme(grouping: &Grouping) -> Option<(usize, bool)> {
    match (&grouping.keys[..], &grouping.aggregates[..]) {
        (
            [],
            [
                Aggregate {
                    function: function @ (Function::Min | Function::Max), arguments, ..
                },
            ],
        ) => match arguments[..] {
            [(Expr::Column(column), _)] => Some((column, *function == Function::Max)),
            _ => None,
        },
        _ => None,
    }
}

fn columns_of(expr: &Expr, columns: &mut Vec<usize>) {
    match expr {
        Expr::Column(column) if !columns.contains(column) => columns.push(*column),
        _ => expr.children().for_each(|child| columns_of(child, columns)),
    }
}
