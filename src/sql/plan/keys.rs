//! Binds the keys that rows are grouped and sorted by: `GROUP BY`, `ORDER BY` and `DISTINCT`.

use sqlparser::ast;

use super::bind::{Aliases, Binder, bare};
use super::draft::Draft;
use super::expr::{Expr, Mode};
use super::query::SortKey;
use super::types::{Class, Typed};
use crate::sql::error::{Result, SqlError, refuse};
use crate::store::{Collation, ColumnType, Value};

const MAX_KEYS: usize = 256;

impl Binder<'_> {
    pub(super) fn group_by(&mut self, clause: &ast::GroupByExpr, draft: &mut Draft) -> Result<()> {
        (self.clause, self.aliases) = ("group statement", Aliases::Fallback);
        let keys = match clause {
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
        Ok(())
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
    pub(super) fn distinct(&self, draft: &mut Draft) -> Result<()> {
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
}

/// An ENUM column sorts by position, though it compares by label.
fn sort_mode(key: &Typed) -> Result<Mode> {
    match (&key.ty, &key.expr, key.class()) {
        (ColumnType::Enum { .. }, Expr::Column(_), _) => Ok(Mode::Number),
        (.., Class::Null) => Ok(Mode::Text(Collation::Binary)),
        (.., class) => class.mode(),
    }
}
