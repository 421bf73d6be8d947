//! Binds a select list, and names its columns as MySQL does.

use sqlparser::ast;

use super::bind::{Binder, Item, bare, idents};
use super::draft::Draft;
use super::expr::{Cast, Expr};
use super::types::{self, Origin};
use crate::sql::error::{Result, SqlError};
use crate::sql::sink::ResultColumn;
use crate::sql::text::cursor::CATALOG;
use crate::sql::text::parser::{Tokens, check_alias};
use crate::store::{ColumnType, Value};

const MAX_COLUMNS: usize = 4096;

impl Binder<'_> {
    pub(super) fn select_list(
        &mut self,
        items: &[ast::SelectItem],
        tokens: &Tokens<'_>,
        draft: &mut Draft,
    ) -> Result<()> {
        for (index, item) in items.iter().enumerate() {
            self.select_item(item, || tokens.item_text(index))?;
            if self.items.len() > MAX_COLUMNS {
                return Err(SqlError::general(1117, "Too many columns"));
            }
        }
        for index in 0..self.items.len() {
            let column = self.result_column(&self.items[index]);
            self.copy(column.memory())?;
            draft.columns.push(column);
        }
        let output = |item: &Item| match item.value.ty {
            // A FLOAT is shown with six digits, from which a dump would restore another number.
            ColumnType::Float { .. } if tokens.is_dump => {
                item.value.expr.clone().cast(Cast::AllDigits)
            }
            _ => item.value.clone().settled(),
        };
        draft.outputs = self.items.iter().map(output).collect();
        Ok(())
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
                    ColumnType::Enum { collation, .. } => types::string(collation),
                    // Drivers read a `TINYINT(1)` as a truth value, which a computed number is not.
                    ColumnType::Int { bytes, unsigned, .. } => {
                        ColumnType::Int { bytes, unsigned, boolean: false }
                    }
                    _ => value.ty.clone(),
                };
                let reads_column = value.expr.any(&|part| matches!(part, Expr::Column(_)));
                ResultColumn {
                    nullable: value.nullable || (reads_column && !self.aggregates.is_empty()),
                    always_null: value.origin == Origin::Null,
                    ..ResultColumn::computed(name, ty)
                }
            }
        }
    }
}
