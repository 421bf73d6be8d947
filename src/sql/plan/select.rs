//! Binds the clauses of a `SELECT`.

use sqlparser::ast;

use super::bind::{Aliases, Binder};
use super::draft::Draft;
use super::expr::Expr;
use super::query::Action;
use super::types;
use super::{parameters, rowless};
use crate::sql::error::{Result, SqlError, refuse};
use crate::sql::text::parser::Tokens;
use crate::store::Snapshot;

impl Binder<'_> {
    pub(super) fn select(
        &mut self,
        query: &ast::Query,
        tokens: &Tokens<'_>,
        snapshot: &Snapshot,
    ) -> Result<Draft> {
        let ast::Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        let ast::SetExpr::Select(select) = &**body else {
            return Err(SqlError::unsupported("this form of query"));
        };
        let ast::Select {
            select_token: _,
            optimizer_hints,
            distinct,
            select_modifiers,
            top,
            top_before_distinct: _,
            projection,
            exclude,
            into,
            from,
            lateral_views,
            prewhere,
            selection,
            connect_by,
            group_by,
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify,
            window_before_qualify: _,
            value_table_mode,
            flavor,
        } = &**select;
        let is_plain_lock =
            |ast::LockClause { lock_type: _, of, nonblock }: &_| of.is_none() && nonblock.is_none();
        refuse(&[
            (with.is_some(), "WITH"),
            (into.is_some(), "INTO"),
            (fetch.is_some() || top.is_some(), "FETCH and TOP"),
            (!named_window.is_empty() || qualify.is_some(), "window functions"),
            (!locks.iter().all(is_plain_lock), "options of a locking read"),
            (matches!(distinct, Some(ast::Distinct::On(_))), "DISTINCT ON"),
            (
                select_modifiers.is_some()
                    || !optimizer_hints.is_empty()
                    || value_table_mode.is_some(),
                "this SELECT modifier",
            ),
            (
                for_clause.is_some()
                    || settings.is_some()
                    || format_clause.is_some()
                    || !pipe_operators.is_empty(),
                "this clause after a query",
            ),
            (
                exclude.is_some()
                    || prewhere.is_some()
                    || !lateral_views.is_empty()
                    || !connect_by.is_empty(),
                "this clause of SELECT",
            ),
            (
                !cluster_by.is_empty() || !distribute_by.is_empty() || !sort_by.is_empty(),
                "this clause of SELECT",
            ),
            (
                *flavor != ast::SelectFlavor::Standard || projection.is_empty(),
                "a query without a select list",
            ),
        ])?;

        let mut draft = Draft::new(
            if locks.is_empty() { Action::Read } else { Action::Lock },
            self.source(from, snapshot)?,
        );
        draft.distinct = *distinct == Some(ast::Distinct::Distinct);
        self.allows_aggregates = true;
        self.select_list(projection, tokens, &mut draft)?;
        self.allows_aggregates = false;
        draft.filter = rowless::filter(self, selection.as_ref(), tokens, snapshot)?;

        self.group_by(group_by, &mut draft)?;
        (self.allows_aggregates, self.aliases) = (true, Aliases::Preferred);
        draft.having = self.terms("having clause", having.as_ref())?;

        self.allows_aggregates = !draft.group_by.is_empty() || !self.aggregates.is_empty();
        match order_by {
            None => {}
            Some(ast::OrderBy { kind: ast::OrderByKind::Expressions(keys), interpolate: None }) => {
                self.order_by(keys, &mut draft)?
            }
            Some(_) => return Err(SqlError::unsupported("this form of ORDER BY")),
        }
        if draft.distinct {
            self.distinct(&mut draft)?;
        }
        let (offset, limit) = match limit_clause {
            None => (None, None),
            Some(ast::LimitClause::OffsetCommaLimit { offset, limit }) => {
                (Some(offset), Some(limit))
            }
            Some(ast::LimitClause::LimitOffset { limit: Some(limit), offset, limit_by })
                if limit_by.is_empty() =>
            {
                (offset.as_ref().map(|ast::Offset { value, rows: _ }| value), Some(limit))
            }
            Some(_) => return Err(SqlError::unsupported("this form of LIMIT")),
        };
        (draft.offset, draft.limit) = (self.row_count(offset)?, self.row_count(limit)?);
        Ok(draft)
    }

    pub(super) fn terms(
        &mut self,
        clause: &'static str,
        condition: Option<&ast::Expr>,
    ) -> Result<Vec<Expr>> {
        self.clause = clause;
        Ok(match condition.map(|condition| self.condition(condition)).transpose()? {
            None => Vec::new(),
            Some(Expr::And(terms)) => terms,
            Some(term) => vec![term],
        })
    }

    pub(super) fn row_count(&mut self, count: Option<&ast::Expr>) -> Result<Option<Expr>> {
        match count {
            None => Ok(None),
            Some(count @ ast::Expr::Value(_)) => {
                parameters::stored(self, count, &types::integer(true)).map(Some)
            }
            Some(_) => Err(SqlError::invalid(
                1064,
                "You have an error in your SQL syntax: LIMIT and OFFSET take a whole number",
            )),
        }
    }
}
