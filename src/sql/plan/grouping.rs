//! Rewrites what follows `GROUP BY` to read a group's row, refusing columns that a group does not determine.

use super::draft::Draft;
use super::expr::{Comparison, Expr, Mode};
use super::query::{Aggregate, Grouping};
use super::types::Class;
use crate::sql::error::{Result, SqlError};
use crate::store::{KeyPart, TableDef};

pub fn group(
    draft: &mut Draft,
    aggregates: Vec<Aggregate>,
    def: Option<&TableDef>,
) -> Result<Option<Grouping>> {
    if draft.group_by.is_empty() && aggregates.is_empty() {
        return Ok(None);
    }
    let mut grouping = Grouping {
        keys: std::mem::take(&mut draft.group_by),
        carried: Vec::new(),
        aggregates,
        first_row_decides: false,
    };
    for expr in draft.outputs.iter().chain(&draft.having) {
        carry(expr, &mut grouping);
    }
    if let Some(def) = def {
        check_determined(&grouping, &draft.filter, def)?;
    }
    for expr in draft.outputs.iter_mut().chain(&mut draft.having) {
        rewrite(expr, &grouping);
    }
    Ok(Some(grouping))
}

fn carry(expr: &Expr, grouping: &mut Grouping) {
    match expr {
        _ if grouping.keys.iter().any(|(key, _)| key == expr) => {}
        Expr::Column(column) if !grouping.carried.contains(column) => {
            grouping.carried.push(*column)
        }
        _ => expr.children().for_each(|child| carry(child, grouping)),
    }
}

fn rewrite(expr: &mut Expr, grouping: &Grouping) {
    let Grouping { keys, carried, .. } = grouping;
    let position = match &*expr {
        _ if expr.is_constant() => return,
        _ if let Some(key) = keys.iter().position(|(key, _)| key == expr) => key,
        Expr::Column(column) => {
            keys.len() + carried.iter().position(|other| other == column).expect("it was carried")
        }
        Expr::Aggregate(index) => keys.len() + carried.len() + index,
        _ => return expr.children_mut().for_each(|child| rewrite(child, grouping)),
    };
    *expr = Expr::Column(position);
}

/// MySQL's `ONLY_FULL_GROUP_BY`: a column is determined by being equal to a constant, or by a whole unique key.
fn check_determined(grouping: &Grouping, filter: &[Expr], def: &TableDef) -> Result<()> {
    let is_fixed = |column: usize| {
        let is_own_mode =
            |mode: &Mode| Class::of(&def.columns[column].ty).mode().is_ok_and(|own| own == *mode);
        grouping.keys.iter().any(|(key, _)| *key == Expr::Column(column))
            || filter.iter().any(|term| {
                matches!(term, Expr::Compare(Comparison::Equal, mode, pair)
                    if pair[0] == Expr::Column(column) && pair[1].is_constant() && is_own_mode(mode))
            })
    };
    let names_one_row = |parts: &[KeyPart]| {
        !parts.is_empty()
            && parts.iter().all(|part| is_fixed(part.column) && !def.columns[part.column].nullable)
    };
    if names_one_row(&def.primary_key)
        || def.indexes.iter().any(|index| index.unique && names_one_row(&index.parts))
    {
        return Ok(());
    }
    let Some(&column) = grouping.carried.iter().find(|&&column| !is_fixed(column)) else {
        return Ok(());
    };
    let name = &def.columns[column].name;
    Err(SqlError::invalid(
        if grouping.keys.is_empty() { 1140 } else { 1055 },
        format!(
            "Column '{name}' is neither aggregated nor determined by GROUP BY; this is incompatible with only_full_group_by"
        ),
    ))
}
