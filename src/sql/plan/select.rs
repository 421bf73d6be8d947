//! Binds the clauses of a `SELECT`.

use sqlparser::ast;

use super::bind::{Aliases, Binder, Item, idents};
use super::expr::{Expr, Mode};
use super::query::{Action, SortKey, Source};
use super::types::{Class, Origin, Typed};
use crate::sql::error::{Result, SqlError, refuse};
use crate::sql::sink::ResultColumn;
use crate::sql::text::cursor::CATALOG;
use crate::sql::text::parser::{Tokens, check_alias};
use crate::store::{Collation, ColumnType, Snapshot, Value};

const MAX_COLUMNS: usize = 4096;
const MAX_KEYS: usize = 256;

/// A statement whose clauses are bound, before any choice of how to run it.
pub struct Draft {
    pub action: Action,
    pub source: Source,
    pub filter: Vec<Expr>,
    pub group_by: Vec<(Expr, Mode)>,
    pub having: Vec<Expr>,
    pub outputs: Vec<Expr>,
    pub columns: Vec<ResultColumn>,
    pub order: Vec<SortKey>,
    pub distinct: bool,
    pub offset: Option<Expr>,
    pub limit: Option<Expr>,
}

impl Draft {
    pub fn new(action: Action, source: Source) -> Self {
        Self {
            action,
            source,
            filter: Vec::new(),
            group_by: Vec::new(),
            having: Vec::new(),
            outputs: Vec::new(),
            columns: Vec::new(),
            order: Vec::new(),
            distinct: false,
            offset: None,
            limit: None,
        }
    }
}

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
        for (index, item) in projection.iter().enumerate() {
            self.select_item(item, || tokens.item_text(index))?;
            if self.items.len() > MAX_COLUMNS {
                return Err(SqlError::general(1117, "Too many columns"));
            }
        }
        draft.columns = self.items.iter().map(|item| self.result_column(item)).collect();
        draft.outputs = self.items.iter().map(|item| item.value.clone().settled()).collect();
        self.allows_aggregates = false;
        draft.filter = self.terms("where clause", selection.as_ref())?;

        (self.clause, self.aliases) = ("group statement", Aliases::Fallback);
        let keys = match group_by {
            ast::GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => keys,
            _ => return Err(SqlError::unsupported("GROUP BY modifiers")),
        };
        refuse(&[(keys.len() > MAX_KEYS, "more than 256 keys in GROUP BY")])?;
        for key in keys {
            let key = self.position_or_expression(key)?;
            if let Expr::Column(column) = key.expr {
                self.grouped_columns.push(column);
            }
            let mode = key.class().mode()?;
            draft.group_by.push((key.settled(), mode));
        }
        (self.allows_aggregates, self.aliases) = (true, Aliases::Preferred);
        draft.having = self.terms("having clause", having.as_ref())?;

        self.allows_aggregates = !keys.is_empty() || !self.aggregates.is_empty();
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

    fn select_item(&mut self, item: &ast::SelectItem, text: impl Fn() -> String) -> Result<()> {
        let (expr, alias) = match item {
            ast::SelectItem::UnnamedExpr(expr) => (expr, None),
            ast::SelectItem::ExprWithAlias { expr, alias } => (expr, Some(check_alias(alias)?)),
            ast::SelectItem::Wildcard(options) => return self.wildcard(&[], options),
            ast::SelectItem::QualifiedWildcard(
                ast::SelectItemQualifiedWildcardKind::ObjectName(table),
                options,
            ) => {
                return self.wildcard(&idents(table)?, options);
            }
            _ => return Err(SqlError::unsupported("this form of select item")),
        };
        let value = self.bind(expr)?;
        let name = match (alias, bare(expr), &value.expr) {
            (Some(alias), ..) => alias,
            // The catalogue's tables are views in MySQL, whose columns keep their own case.
            (.., Expr::Column(column))
                if let Some(def) = &self.table
                    && def.database == CATALOG
                    && matches!(
                        bare(expr),
                        ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_)
                    ) =>
            {
                def.columns[*column].name.clone()
            }
            (_, ast::Expr::Value(literal), _) if literal.value == ast::Value::Null => "NULL".into(),
            (_, ast::Expr::Identifier(name), _) => name.value.clone(),
            (_, ast::Expr::CompoundIdentifier(path), _) => path[path.len() - 1].value.clone(),
            (_, ast::Expr::Value(_), Expr::Literal(literal))
                if matches!(literal.as_value(), Value::Text(_)) =>
            {
                literal.as_value().to_string().trim_start().chars().take(255).collect()
            }
            (_, ast::Expr::Value(_), _) => text().trim_matches(['(', ')', ' ', '+']).to_owned(),
            _ => text(),
        };
        self.items.push(Item { name, value });
        Ok(())
    }

    fn wildcard(
        &mut self,
        qualifier: &[ast::Ident],
        options: &ast::WildcardAdditionalOptions,
    ) -> Result<()> {
        let ast::WildcardAdditionalOptions {
            wildcard_token: _,
            opt_ilike: None,
            opt_exclude: None,
            opt_except: None,
            opt_replace: None,
            opt_rename: None,
            opt_alias: None,
        } = options
        else {
            return Err(SqlError::unsupported("options after *"));
        };
        let def = match (self.table.clone(), qualifier.last()) {
            (Some(def), _) if self.is_own_table(qualifier) => def,
            (_, Some(table)) => {
                return Err(SqlError::new(
                    1051,
                    "42S02",
                    format!("Unknown table '{}'", table.value),
                ));
            }
            (_, None) => return Err(SqlError::general(1096, "No tables used")),
        };
        for (index, column) in def.columns.iter().enumerate() {
            self.items.push(Item { name: column.name.clone(), value: self.column(index) });
        }
        Ok(())
    }

    fn result_column(&self, Item { name, value }: &Item) -> ResultColumn {
        match (&value.expr, &self.table) {
            (Expr::Column(index), Some(def)) => {
                let column = ResultColumn::of_table(def, *index);
                // An aggregate over no rows gives a row of NULLs.
                let nullable = column.nullable || !self.aggregates.is_empty();
                ResultColumn {
                    name: name.clone(),
                    table: self.table_alias.clone(),
                    nullable,
                    ..column
                }
            }
            _ => {
                let ty = match value.ty {
                    ColumnType::Enum { collation, .. } => super::types::string(collation),
                    _ => value.ty.clone(),
                };
                ResultColumn {
                    nullable: value.nullable,
                    always_null: value.origin == Origin::Null,
                    ..ResultColumn::computed(name, ty)
                }
            }
        }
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

    /// A key of `GROUP BY` or `ORDER BY`, where a bare integer is a position in the select list.
    fn position_or_expression(&mut self, key: &ast::Expr) -> Result<Typed> {
        let bound = self.bind(key)?;
        match (bare(key), &bound.expr) {
            (ast::Expr::Value(written), Expr::Literal(literal))
                if !matches!(written.value, ast::Value::Boolean(_))
                    && let Value::Int(position) = literal.as_value() =>
            {
                let index =
                    usize::try_from(position - 1).ok().filter(|&index| index < self.items.len());
                self.item(
                    index.ok_or_else(|| {
                        SqlError::unknown_column(&position.to_string(), self.clause)
                    })?,
                )
            }
            (ast::Expr::Value(_), Expr::Slot(_)) => {
                Err(SqlError::unsupported("a parameter as a key of GROUP BY or ORDER BY"))
            }
            _ => Ok(bound),
        }
    }

    pub(super) fn order_by(&mut self, keys: &[ast::OrderByExpr], draft: &mut Draft) -> Result<()> {
        (self.clause, self.aliases) = ("order clause", Aliases::Fallback);
        refuse(&[(keys.len() > MAX_KEYS, "more than 256 keys in ORDER BY")])?;
        for key in keys {
            let ast::OrderByExpr {
                expr,
                options: ast::OrderByOptions { sort, nulls_first: None },
                with_fill: None,
            } = key
            else {
                return Err(SqlError::unsupported("NULLS FIRST and NULLS LAST"));
            };
            refuse(&[(matches!(sort, Some(ast::OrderBySort::Using(_))), "ORDER BY ... USING")])?;
            let key = match bare(expr) {
                ast::Expr::Identifier(name)
                    if let Some(index) = self.item_named(&name.value)? =>
                {
                    self.item(index)?
                }
                _ => self.position_or_expression(expr)?,
            };
            let mode = sort_mode(&key)?;
            let key = key.settled();
            if key.is_constant() {
                continue;
            }
            let output =
                draft.outputs.iter().position(|output| *output == key).unwrap_or_else(|| {
                    draft.outputs.push(key);
                    draft.outputs.len() - 1
                });
            draft.order.push(SortKey {
                output,
                mode,
                descending: matches!(sort, Some(ast::OrderBySort::Desc)),
            });
        }
        Ok(())
    }

    /// Duplicates are dropped once a sort has put them side by side.
    fn distinct(&self, draft: &mut Draft) -> Result<()> {
        fn follows_from(expr: &Expr, shown: &[Expr]) -> bool {
            shown.contains(expr)
                || (!matches!(expr, Expr::Column(_) | Expr::Aggregate(_))
                    && expr.children().all(|child| follows_from(child, shown)))
        }
        let (shown, hidden) = draft.outputs.split_at(self.items.len());
        if !hidden.iter().all(|key| follows_from(key, shown)) {
            return Err(SqlError::general(
                3065,
                "An expression of ORDER BY is not in the SELECT list; this is incompatible with DISTINCT",
            ));
        }
        let recollated =
            |key: &SortKey| key.output >= shown.len() && matches!(key.mode, Mode::Text(_));
        refuse(&[(
            draft.order.iter().any(recollated),
            "DISTINCT with ORDER BY a string that is not selected",
        )])?;
        for (output, item) in self.items.iter().enumerate() {
            if draft.order.iter().all(|key| key.output != output) {
                draft.order.push(SortKey {
                    output,
                    mode: sort_mode(&item.value)?,
                    descending: false,
                });
            }
        }
        Ok(())
    }

    pub(super) fn row_count(&mut self, count: Option<&ast::Expr>) -> Result<Option<Expr>> {
        match count {
            None => Ok(None),
            Some(count @ ast::Expr::Value(_)) => Ok(Some(self.bind(count)?.expr)),
            Some(_) => Err(SqlError::invalid(
                1064,
                "You have an error in your SQL syntax: LIMIT and OFFSET take a whole number",
            )),
        }
    }
}

/// Without parentheses and plus signs, which MySQL's parser drops: `ORDER BY (1)` is a position.
fn bare(mut expr: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner)
    | ast::Expr::UnaryOp { op: ast::UnaryOperator::Plus, expr: inner } = expr
    {
        expr = inner;
    }
    expr
}

/// An ENUM column sorts by position, though it compares by label.
fn sort_mode(key: &Typed) -> Result<Mode> {
    match (&key.ty, &key.expr, key.class()) {
        (ColumnType::Enum { .. }, Expr::Column(_), _) => Ok(Mode::Number),
        (.., Class::Null) => Ok(Mode::Text(Collation::Binary)),
        (.., class) => class.mode(),
    }
}
