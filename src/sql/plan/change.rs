//! Binds `UPDATE` and `DELETE`, each as a read of whole rows with something to do to them.

use sqlparser::ast;

use super::bind::{Binder, idents};
use super::draft::Draft;
use super::expr::Expr;
use super::parameters;
use super::query::{Action, Assignment, Source};
use super::types;
use crate::sql::error::{Result, SqlError, refuse};
use crate::sql::sink::ResultColumn;
use crate::store::Snapshot;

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
        self.whole_rows(Draft::new(action, source), selection.as_ref(), order_by, limit.as_ref())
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
        self.whole_rows(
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

    fn whole_rows(
        &mut self,
        mut draft: Draft,
        selection: Option<&ast::Expr>,
        order_by: &[ast::OrderByExpr],
        limit: Option<&ast::Expr>,
    ) -> Result<Draft> {
        let Source::Table { def, .. } = &draft.source else {
            return Err(SqlError::invalid(1044, "Access denied: this table is read-only"));
        };
        draft.outputs = (0..def.width()).map(Expr::Column).collect();
        draft.columns = vec![ResultColumn::computed("", types::BIGINT); def.width()];
        draft.filter = self.terms("where clause", selection)?;
        self.order_by(order_by, &mut draft)?;
        draft.limit = self.row_count(limit)?;
        Ok(draft)
    }
}
