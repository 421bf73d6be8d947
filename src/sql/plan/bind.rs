//! Resolves the names in an expression and gives it a type.

use std::sync::Arc;

use sqlparser::ast;

use super::coercion;
use super::expr::{Cast, Expr, Operator};
use super::memo::Memo;
use super::parameters::{self, Parameters, Place};
use super::query::Aggregate;
use super::types::{self, Class, Origin, Typed};
use crate::sql::error::{Result, SqlError};
use crate::sql::text::lexer::Dialect;
use crate::sql::text::parser::VARIABLE;
use crate::sql::values::{Tag, Values};
use crate::store::{Collation, ColumnType, OwnedValue, Snapshot, TableDef, Value};

/// The deepest expression. Evaluation recurses this far on a worker's stack.
const MAX_DEPTH: usize = 256;
/// The most nodes in a statement's expressions. `BETWEEN` and row values repeat their operands.
const MAX_NODES: usize = 500_000;
/// The most bytes of strings that a plan may hold beyond those that are written in its statement.
const MAX_COPIED_BYTES: usize = 64 << 20;

/// The session settings that a plan depends on. A prepared statement keeps those it was prepared under.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub database: Option<String>,
    pub dialect: Dialect,
    pub collation: Collation,
}

/// What a statement can ask of its session. A plan that asks is not reused.
pub trait Environment {
    /// The value of `@name` or `@@name`.
    fn variable(&self, name: &str) -> Result<OwnedValue>;
    /// The collation of the string that `@name` was set to.
    fn variable_collation(&self, name: &str) -> Option<Collation>;
    /// The value of a function such as `USER()`, whose name is in capitals.
    fn function(&self, name: &str) -> Option<OwnedValue>;
    /// The value of a parameter at this execution.
    fn parameter(&self, slot: usize) -> OwnedValue;
    /// A table of `information_schema`.
    fn catalog(&self, snapshot: &Snapshot, table: &str) -> Result<TableDef>;
    /// Whether it lists something that numapool never has.
    fn is_always_empty(&self, table: &str) -> bool;
    /// Its rows, less some that would not pass `filter`.
    fn catalog_rows(&self, snapshot: &Snapshot, table: &str, filter: &[Expr]) -> Result<Values>;
}

/// An item of the select list.
#[derive(Clone, Debug)]
pub struct Item {
    pub name: String,
    pub value: Typed,
}

/// How a bare name is matched against the select list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aliases {
    Hidden,
    /// After the table's columns.
    Fallback,
    /// Before the table's columns, except those that are grouped by.
    Preferred,
}

pub struct Binder<'a> {
    pub scope: &'a Scope,
    pub environment: &'a dyn Environment,
    pub parameters: Parameters<'a>,
    pub literals: Values,
    pub table: Option<Arc<TableDef>>,
    /// The name that qualifies the table's columns.
    pub table_alias: String,
    /// In `ON DUPLICATE KEY UPDATE`, the alias of the new row (empty for none), whose columns follow the old row's.
    pub new_row: Option<String>,
    /// The clause being bound, for messages.
    pub clause: &'static str,
    pub items: Vec<Item>,
    pub aliases: Aliases,
    pub grouped_columns: Vec<usize>,
    pub aggregates: Vec<Aggregate>,
    pub allows_aggregates: bool,
    pub reusable: bool,
    depth: usize,
    nodes: usize,
    copied_bytes: usize,
    column_names: Memo,
    item_names: Memo,
}

impl<'a> Binder<'a> {
    pub fn new(scope: &'a Scope, environment: &'a dyn Environment, signature: &'a [Tag]) -> Self {
        Self {
            scope,
            environment,
            parameters: Parameters::new(signature),
            literals: Values::default(),
            table: None,
            table_alias: String::new(),
            new_row: None,
            clause: "field list",
            items: Vec::new(),
            aliases: Aliases::Hidden,
            grouped_columns: Vec::new(),
            aggregates: Vec::new(),
            allows_aggregates: false,
            reusable: true,
            depth: 0,
            nodes: 0,
            copied_bytes: 0,
            column_names: Memo::default(),
            item_names: Memo::default(),
        }
    }

    pub fn bind(&mut self, expr: &ast::Expr) -> Result<Typed> {
        self.bind_in(expr, Place::Any)
    }

    /// Binds `expr` where parameters that have no other type take that of `place`.
    pub fn bind_in(&mut self, expr: &ast::Expr, place: Place) -> Result<Typed> {
        self.spend(1)?;
        if self.depth == MAX_DEPTH {
            return Err(SqlError::too_complex(format_args!(
                "an expression is more than {MAX_DEPTH} operators deep"
            )));
        }
        self.depth += 1;
        let bound = self.node(expr, place);
        self.depth -= 1;
        bound
    }

    fn spend(&mut self, nodes: usize) -> Result<()> {
        self.nodes += nodes;
        if self.nodes > MAX_NODES {
            return Err(SqlError::too_complex(format_args!(
                "its expressions have more than {MAX_NODES} parts"
            )));
        }
        Ok(())
    }

    /// Counts a copy of a string. Each use of a literal, a variable or an alias makes one.
    pub(super) fn copy(&mut self, bytes: usize) -> Result<()> {
        self.copied_bytes += bytes;
        if self.copied_bytes > MAX_COPIED_BYTES + self.literals.memory() {
            return Err(SqlError::too_complex(format_args!(
                "it repeats more than {MAX_COPIED_BYTES} bytes of strings"
            )));
        }
        Ok(())
    }

    fn node(&mut self, expr: &ast::Expr, place: Place) -> Result<Typed> {
        use ast::{BinaryOperator as Binary, UnaryOperator as Unary};
        match expr {
            ast::Expr::Nested(inner) | ast::Expr::UnaryOp { op: Unary::Plus, expr: inner } => {
                self.bind_in(inner, place)
            }
            ast::Expr::UnaryOp { op: Unary::Minus, expr } => {
                let operand = self.bind_in(expr, place)?;
                coercion::negative(self.with_known_value(operand))
            }
            ast::Expr::Identifier(name) => self.identifier(name),
            ast::Expr::CompoundIdentifier(path) => {
                self.column_index(path).map(|index| self.column(index))
            }
            ast::Expr::Value(ast::ValueWithSpan { value, span: _ }) => self.value(value, place),
            ast::Expr::Function(function) => self.call(function, place),
            ast::Expr::Collate { expr, collation } => self.collate(expr, collation),
            ast::Expr::BinaryOp { left, op, right } => {
                let operator = match op {
                    Binary::Plus => Operator::Add,
                    Binary::Minus => Operator::Subtract,
                    Binary::Multiply => Operator::Multiply,
                    Binary::Divide => Operator::Divide,
                    Binary::MyIntegerDivide => Operator::IntegerDivide,
                    Binary::Modulo => Operator::Remainder,
                    _ => return self.predicate(expr).map(Typed::boolean),
                };
                let (left, right) = parameters::pair(self, left, right, place)?;
                coercion::arithmetic(operator, left, right)
            }
            ast::Expr::Tuple(_) => Err(operand_columns(1)),
            _ => self.predicate(expr).map(Typed::boolean),
        }
    }

    /// Puts a lifted literal past the signed range back in the plan. The type of its negative depends on its value.
    fn with_known_value(&mut self, operand: Typed) -> Typed {
        match operand.expr {
            Expr::Slot(slot)
                if operand.ty == types::integer(true) && operand.origin == Origin::Literal =>
            {
                self.volatile(&self.environment.parameter(slot))
            }
            _ => operand,
        }
    }

    pub fn literal(&self, value: Value<'_>) -> Typed {
        Typed::literal(value, self.scope.collation)
    }

    /// A value that may differ at the next execution.
    pub fn volatile(&mut self, value: &OwnedValue) -> Typed {
        self.reusable = false;
        self.literal(value.as_value())
    }

    fn value(&mut self, value: &ast::Value, place: Place) -> Result<Typed> {
        let placeholder = match value {
            ast::Value::Null => return Ok(self.literal(Value::Null)),
            ast::Value::Boolean(truth) => return Ok(self.literal(Value::Int(i64::from(*truth)))),
            ast::Value::Placeholder(placeholder) => placeholder,
            _ => return Err(SqlError::unsupported("this form of literal")),
        };
        let index: usize = placeholder[1..].parse().expect("the lexer numbers every placeholder");
        if placeholder.starts_with('#') {
            let literal = Expr::Literal(self.literals.get(index).into());
            self.copy(literal.string_bytes())?;
            return Ok(Typed {
                nullable: false,
                ..Typed::tagged(literal, self.literals.tag(index), self.scope.collation)
            });
        }
        if placeholder.starts_with('?') {
            self.parameters.placed(index, place, self.scope.collation)
        } else {
            self.parameters.as_sent(index, self.scope.collation)
        }
    }

    fn identifier(&mut self, ident: &ast::Ident) -> Result<Typed> {
        if ident.quote_style == Some(VARIABLE) {
            let mut value = self.volatile(&self.environment.variable(&ident.value)?);
            self.copy(value.expr.string_bytes())?;
            // MySQL gives a variable the widest decimal type, since it could come to hold any.
            if let Class::Decimal { .. } = value.class() {
                value.ty = types::decimal(types::MAX_SCALE);
            }
            // Its string keeps its collation, and holds on to it as firmly as a column does.
            if let Class::Text(_) = value.class()
                && let Some(collation) = self.environment.variable_collation(&ident.value)
            {
                (value.ty, value.origin) = (types::string(collation), Origin::Column);
            }
            return Ok(value);
        }
        if ident.quote_style.is_none()
            && let Some(value) = self.bare_call(&ident.value.to_ascii_uppercase())?
        {
            return Ok(value);
        }
        let column = self.column_index(std::slice::from_ref(ident));
        let is_shadowed = match (self.aliases, &column) {
            (Aliases::Hidden, _) | (Aliases::Fallback, Ok(_)) => false,
            (Aliases::Preferred, Ok(index)) => !self.grouped_columns.contains(index),
            (_, Err(_)) => true,
        };
        if is_shadowed && let Some(item) = self.item_named(&ident.value)? {
            return self.item(item);
        }
        column.map(|index| self.column(index))
    }

    /// The position of the select item called `name`.
    pub fn item_named(&self, name: &str) -> Result<Option<usize>> {
        self.item_names.position(name, self.items.len(), || self.search_items(name))
    }

    fn search_items(&self, name: &str) -> Result<Option<usize>> {
        let lowered = (!name.is_ascii()).then(|| name.to_lowercase());
        let is_named = |item: &Item| {
            item.name.eq_ignore_ascii_case(name)
                || lowered.as_ref().is_some_and(|name| item.name.to_lowercase() == *name)
        };
        let mut matches = self.items.iter().enumerate().filter(|(_, item)| is_named(item));
        let Some((index, first)) = matches.next() else { return Ok(None) };
        if matches.any(|(_, other)| other.value != first.value) {
            return Err(SqlError::new(
                1052,
                "23000",
                format!("Column '{name}' in {} is ambiguous", self.clause),
            ));
        }
        Ok(Some(index))
    }

    /// Another use of a select item.
    pub fn item(&mut self, index: usize) -> Result<Typed> {
        self.spend(self.items[index].value.expr.sum(&|_| 1))?;
        self.copy(self.items[index].value.expr.sum(&Expr::string_bytes))?;
        let Item { name, value } = &self.items[index];
        if !self.allows_aggregates && value.expr.any(&|part| matches!(part, Expr::Aggregate(_))) {
            return Err(SqlError::invalid(1056, format!("Can't group on '{name}'")));
        }
        Ok(value.clone())
    }

    /// Whether `qualifier`, as in `table.` or `database.table.`, names the statement's table.
    pub fn is_own_table(&self, qualifier: &[ast::Ident]) -> bool {
        match (qualifier, &self.table) {
            (_, None) => false,
            ([], _) => true,
            ([table], _) => table.value == self.table_alias,
            ([database, table], Some(def)) => {
                database.value == def.database && table.value == self.table_alias
            }
            _ => false,
        }
    }

    pub fn column_index(&self, path: &[ast::Ident]) -> Result<usize> {
        let found =
            self.table.as_ref().zip(path.split_last()).and_then(|(def, (name, qualifier))| {
                let search = || Ok(def.column(&name.value));
                let index =
                    self.column_names.position(&name.value, def.columns.len(), search).ok()??;
                match qualifier {
                    [alias] if self.new_row.as_ref() == Some(&alias.value) => {
                        Some(def.width() + index)
                    }
                    _ => self.is_own_table(qualifier).then_some(index),
                }
            });
        found.ok_or_else(|| {
            let path: Vec<&str> = path.iter().map(|part| part.value.as_str()).collect();
            SqlError::unknown_column(&path.join("."), self.clause)
        })
    }

    pub fn column(&self, index: usize) -> Typed {
        let def = self.table.as_ref().expect("a column was found in it");
        let column = &def.columns[index % def.width()];
        let ty = match column.ty {
            // The labels may be thousands, and each value carries its own.
            ColumnType::Enum { collation, .. } => {
                ColumnType::Enum { labels: Vec::new(), collation }
            }
            ref ty => ty.clone(),
        };
        Typed { expr: Expr::Column(index), ty, nullable: column.nullable, origin: Origin::Column }
    }

    fn collate(&mut self, expr: &ast::Expr, name: &ast::ObjectName) -> Result<Typed> {
        let collation = Collation::named(
            &idents(name)?.last().map(|name| name.value.clone()).unwrap_or_default(),
        )?;
        let value = self.bind(expr)?;
        match value.class() {
            Class::Text(own) if own.charset() == collation.charset() => {
                let ty = types::string(collation);
                Ok(Typed {
                    expr: value.expr.cast(Cast::To(ty.clone())),
                    ty,
                    nullable: value.nullable,
                    origin: Origin::Explicit,
                })
            }
            _ => Err(SqlError::invalid(
                1253,
                format!(
                    "COLLATION '{}' is not valid for this value's CHARACTER SET",
                    collation.name()
                ),
            )),
        }
    }
}

pub fn operand_columns(count: usize) -> SqlError {
    SqlError::new(1241, "21000", format!("Operand should contain {count} column(s)"))
}

/// The parts of a dotted name.
pub fn idents(ast::ObjectName(parts): &ast::ObjectName) -> Result<Vec<ast::Ident>> {
    parts
        .iter()
        .map(|part| part.as_ident().cloned().ok_or_else(|| SqlError::unsupported("computed names")))
        .collect()
}

/// Without parentheses and plus signs, which MySQL's parser drops: `ORDER BY (1)` is a position.
pub fn bare(mut expr: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner)
    | ast::Expr::UnaryOp { op: ast::UnaryOperator::Plus, expr: inner } = expr
    {
        expr = inner;
    }
    expr
}
