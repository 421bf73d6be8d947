//! Binds `UPDATE` and `DELETE`, each as a read of rows with something to do to them.

use sqlparser::ast;

use super::bind::{Binder, idents};
use super::draft::Draft;
use super::expr::Expr;
use super::parameters;
use super::query::{Action, Assignment, Source};
use super::types;
use crate::sql::error::{Result, SqlError, refuse};
use crate::sql::sink::ResultColumn;
use crate::store::{Snapshot, TableDef};

/// The columns of a row that it takes to find it again and to make `assignments` to it, in order.
/// A write does not read the others, which may be many or large.
pub fn columns_to_read(def: &TableDef, assignments: &[Assignment]) -> Vec<usize> {
    fn note(expr: &Expr, is_read: &mut [bool]) {
        // Columns past the table's own are those of the row that an `INSERT` brought.
        if let Expr::Column(column) = expr
            && let Some(is_read) = is_read.get_mut(*column)
        {
            *is_read = true;
        }
        expr.children().for_each(|child| note(child, is_read));
    }
    let mut is_read = vec![false; def.columns.len()];
    // The hidden id, if the table has one.
    is_read.resize(def.width(), true);
    def.primary_key.iter().for_each(|part| is_read[part.column] = true);
    for Assignment { column, value } in assignments {
        is_read[*column] = true;
        value.iter().for_each(|value| note(value, &mut is_read));
    }
    (0..def.width()).filter(|&column| is_read[column]).collect()
}

/// Whether `assignments` can give a row another primary key. It is then copied whole, with the values
/// that they never read.
pub fn assigns_key(def: &TableDef, assignments: &[Assignment]) -> bool {
    let is_key = |column: usize| def.primary_key.iter().any(|part| part.column == column);
    assignments.iter().any(|assignment| is_key(assignment.column))
}

impl Binder<'_> {
    pub(super) fn update(&mut self, update: &ast::Update, snapshot: &Snapshot) -> Result<Draft> {
        let ast::Update {
            update_token: _,
            optimizer_hints,
            table,
            on_cluster,
            assignments,
            from,
            selection,
            returning,
            output,
            or,
            order_by,
            limit,
            settings,
        } = update;
        refuse(&[
            (from.is_some(), "joins"),
            (returning.is_some() || output.is_some(), "RETURNING"),
            (
                !optimizer_hints.is_empty()
                    || on_cluster.is_some()
                    || or.is_some()
                    || settings.is_some(),
                "this clause of UPDATE",
            ),
        ])?;
        let source = self.source(std::slice::from_ref(table), snapshot)?;
        let assignments =
            assignments.iter().map(|ast::Assignment { target, value }| match target {
                ast::AssignmentTarget::ColumnName(name) => {
                    self.assignment(self.column_index(&idents(name)?)?, value)
                }
                ast::AssignmentTarget::Tuple(_) => {
                    Err(SqlError::unsupported("assigning to a row value"))
                }
            });
        let action = Action::Update(assignments.collect::<Result<_>>()?);
        self.rows_to_change(
            Draft::new(action, source),
            selection.as_ref(),
            order_by,
            limit.as_ref(),
        )
    }

    pub(super) fn delete(&mut self, delete: &ast::Delete, snapshot: &Snapshot) -> Result<Draft> {
        let ast::Delete {
            delete_token: _,
            optimizer_hints,
            tables,
            from,
            on_cluster,
            using,
            selection,
            returning,
            output,
            order_by,
            limit,
            settings,
        } = delete;
        refuse(&[
            (!tables.is_empty() || using.is_some(), "DELETE from several tables"),
            (returning.is_some() || output.is_some(), "RETURNING"),
            (
                !optimizer_hints.is_empty() || on_cluster.is_some() || settings.is_some(),
                "this clause of DELETE",
            ),
        ])?;
        let ast::FromTable::WithFromKeyword(from) = from else {
            return Err(SqlError::unsupported("DELETE without FROM"));
        };
        let source = self.source(from, snapshot)?;
        self.rows_to_change(
            Draft::new(Action::Delete, source),
            selection.as_ref(),
            order_by,
            limit.as_ref(),
        )
    }

    pub fn assignment(&mut self, column: usize, value: &ast::Expr) -> Result<Assignment> {
        if let ast::Expr::Identifier(ast::Ident { value: word, quote_style: None, .. }) = value
            && word.eq_ignore_ascii_case("DEFAULT")
        {
            return Ok(Assignment { column, value: None });
        }
        let ty = self.column(column).ty;
        Ok(Assignment { column, value: Some(parameters::stored(self, value, &ty)?) })
    }

    fn rows_to_change(
        &mut self,
        mut draft: Draft,
        selection: Option<&ast::Expr>,
        order_by: &[ast::OrderByExpr],
        limit: Option<&ast::Expr>,
    ) -> Result<Draft> {
        let Source::Table { def, .. } = &draft.source else {
            return Err(SqlError::invalid(1044, "Access denied: this table is read-only"));
        };
        let assignments = if let Action::Update(list) = &draft.action { &list[..] } else { &[] };
        draft.outputs = columns_to_read(def, assignments).into_iter().map(Expr::Column).collect();
        draft.columns = vec![ResultColumn::computed("", types::BIGINT); draft.outputs.len()];
        draft.filter = self.terms("where clause", selection)?;
        self.order_by(order_by, &mut draft)?;
        draft.limit = self.row_count(limit)?;
        Ok(draft)
    }
}
