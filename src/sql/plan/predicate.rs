//! Binds comparisons and logic, reducing `BETWEEN` and row values to `AND` and `OR` of simple tests.

use sqlparser::ast::{self, BinaryOperator as Binary};

use super::bind::{Binder, operand_columns};
use super::coercion;
use super::expr::{Cast, Comparison, Expr, Mode};
use super::parameters::{self, Place};
use super::types::{self, Class, Typed};
use crate::sql::error::{Result, SqlError, refuse};
use crate::store::{ColumnType, Value};

/// The widest row value. An ordering test of rows nests once for each column.
const MAX_ROW_COLUMNS: usize = 32;

impl Binder<'_> {
    pub fn condition(&mut self, expr: &ast::Expr) -> Result<Expr> {
        self.bind(expr)?.condition()
    }

    pub(super) fn predicate(&mut self, expr: &ast::Expr) -> Result<Expr> {
        let negate = |negated: bool, test: Expr| if negated { test.negated() } else { test };
        Ok(match expr {
            ast::Expr::BinaryOp { op: op @ (Binary::And | Binary::Or), .. } => {
                self.chain(expr, op)?
            }
            ast::Expr::BinaryOp { left, op, right } => {
                let comparison = comparison_of(op)
                    .ok_or_else(|| SqlError::unsupported(format_args!("the operator {op}")))?;
                unambiguous(&[left, right])?;
                self.compare(comparison, left, right)?
            }
            ast::Expr::UnaryOp { op: ast::UnaryOperator::Not, expr } => {
                self.condition(expr)?.negated()
            }
            ast::Expr::IsNull(operand) | ast::Expr::IsNotNull(operand) => {
                negate(matches!(expr, ast::Expr::IsNotNull(_)), self.is_null(operand)?)
            }
            ast::Expr::IsTrue(operand) => or_false(self.condition(operand)?.negated().negated()),
            ast::Expr::IsNotTrue(operand) => or_false(self.condition(operand)?).negated(),
            ast::Expr::IsFalse(operand) => or_false(self.condition(operand)?.negated()),
            ast::Expr::IsNotFalse(operand) => {
                or_false(self.condition(operand)?.negated()).negated()
            }
            ast::Expr::Between { expr, negated, low, high } => {
                unambiguous(&[expr, low, high])?;
                negate(*negated, self.between(expr, low, high)?)
            }
            ast::Expr::In { expr, target: ast::InTarget::List(items), negated, global: false } => {
                unambiguous(&[expr])?;
                negate(*negated, self.in_list(expr, items)?)
            }
            ast::Expr::In { target: ast::InTarget::Subquery(_), .. } => {
                return Err(SqlError::unsupported("subqueries"));
            }
            ast::Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                unambiguous(&[expr, pattern])?;
                negate(*negated, self.like(expr, pattern, escape_char.as_deref())?)
            }
            _ => return Err(SqlError::unsupported("this form of expression")),
        })
    }

    /// Flattens `a AND b AND ...`, which is as deep as it is long, without recursion.
    fn chain(&mut self, expr: &ast::Expr, operator: &Binary) -> Result<Expr> {
        let (mut pending, mut terms) = (vec![expr], Vec::new());
        while let Some(expr) = pending.pop() {
            match expr {
                ast::Expr::BinaryOp { left, op, right } if op == operator => {
                    pending.extend([&**right, &**left])
                }
                term => terms.push(self.condition(term)?),
            }
        }
        Ok(if *operator == Binary::And { all(terms) } else { any(terms) })
    }

    fn is_null(&mut self, operand: &ast::Expr) -> Result<Expr> {
        let operand = self.bind(operand)?;
        // In WHERE, MySQL takes a zero date in such a column for NULL.
        let is_date = matches!(operand.ty, ColumnType::Date | ColumnType::DateTime { .. });
        if is_date
            && !operand.nullable
            && matches!(operand.expr, Expr::Column(_))
            && self.clause == "where clause"
        {
            return simple(
                Comparison::Equal,
                operand,
                self.literal(Value::Date(Default::default())),
            );
        }
        Ok(Expr::IsNull(Box::new(operand.expr)))
    }

    fn compare(
        &mut self,
        comparison: Comparison,
        left: &ast::Expr,
        right: &ast::Expr,
    ) -> Result<Expr> {
        let (left, right) = match (left, right) {
            (ast::Expr::Tuple(left), ast::Expr::Tuple(right)) if left.len() == right.len() => {
                (left, right)
            }
            (ast::Expr::Tuple(left), _) => return Err(operand_columns(left.len())),
            _ => return scalars(self, comparison, left, right),
        };
        refuse(&[(left.len() > MAX_ROW_COLUMNS, "row values of more than 32 columns")])?;
        let mut test = |comparison, (left, right)| scalars(self, comparison, left, right);
        let pairs = left.iter().zip(right);
        let strict = match comparison {
            Comparison::Equal | Comparison::NullSafeEqual => {
                return Ok(all(pairs.map(|pair| test(comparison, pair)).collect::<Result<_>>()?));
            }
            Comparison::NotEqual => {
                return Ok(any(pairs.map(|pair| test(comparison, pair)).collect::<Result<_>>()?));
            }
            Comparison::Less | Comparison::LessOrEqual => Comparison::Less,
            Comparison::Greater | Comparison::GreaterOrEqual => Comparison::Greater,
        };
        let mut pairs = pairs.rev();
        let mut rest = test(comparison, pairs.next().ok_or_else(|| operand_columns(1))?)?;
        for pair in pairs {
            rest = any(vec![test(strict, pair)?, all(vec![test(Comparison::Equal, pair)?, rest])]);
        }
        Ok(rest)
    }

    fn between(&mut self, operand: &ast::Expr, low: &ast::Expr, high: &ast::Expr) -> Result<Expr> {
        let parts = parameters::operands(self, &[operand, low, operand, high], Place::Any)?;
        let mut parts: [Typed; 4] = parts.try_into().expect("one for each expression");
        let has = |test: fn(Class) -> bool| parts.iter().any(|part| test(part.class()));
        let is_text = |class| matches!(class, Class::Text(_));
        // All three are compared in one type, so one number among strings makes numbers of them.
        if is_text(parts[0].class()) && has(Class::is_number) {
            for part in &mut parts {
                *part = part.clone().numeric()?;
            }
        } else if is_text(parts[0].class())
            && has(|class| matches!(class, Class::Date | Class::Time))
        {
            refuse(&[(
                is_text(parts[1].class()) || is_text(parts[3].class()),
                "a string BETWEEN a date and a string",
            )])?;
        }
        let [first, low, second, high] = parts;
        Ok(Expr::And(vec![
            simple(Comparison::GreaterOrEqual, first, low)?,
            simple(Comparison::LessOrEqual, second, high)?,
        ]))
    }

    fn in_list(&mut self, operand: &ast::Expr, items: &[ast::Expr]) -> Result<Expr> {
        let tests = items
            .iter()
            .map(|item| {
                if items.len() == 1 || matches!(operand, ast::Expr::Tuple(_)) {
                    return self.compare(Comparison::Equal, operand, item);
                }
                let (mut operand, item) = parameters::pair(self, operand, item, Place::Any)?;
                // In a list, unlike beside `=`, the number 5 does not stand for the year 2005.
                if operand.ty == ColumnType::Year && item.class().is_number() {
                    operand.ty = types::integer(true);
                }
                simple(Comparison::Equal, operand, item)
            })
            .collect::<Result<Vec<_>>>()?;
        let Some(Expr::Compare(_, mode, first)) = tests.first() else { return Ok(any(tests)) };
        let constant = |test: &Expr| match test {
            Expr::Compare(_, own, pair)
                if own == mode && pair[0] == first[0] && pair[1].is_constant() =>
            {
                Some(pair[1].clone())
            }
            _ => None,
        };
        Ok(match tests.iter().map(constant).collect::<Option<Vec<_>>>() {
            Some(items) if items.len() > 1 && !first[0].is_constant() => {
                Expr::In { operand: Box::new(first[0].clone()), mode: *mode, items, list: 0 }
            }
            _ => any(tests),
        })
    }

    fn like(
        &mut self,
        text: &ast::Expr,
        pattern: &ast::Expr,
        escape: Option<&ast::Expr>,
    ) -> Result<Expr> {
        let (text, pattern) = (self.bind(text)?, self.bind(pattern)?);
        refuse(&[(text.class() == Class::Json || pattern.class() == Class::Json, "LIKE on JSON")])?;
        let collation = coercion::common_collation([&text, &pattern])?
            .map_or(self.scope.collation, |(collation, _)| collation);
        let escape = match escape {
            Some(escape) => self.bind(escape)?,
            None => self.literal(Value::Text(if self.scope.dialect.no_backslash_escapes {
                b""
            } else {
                b"\\"
            })),
        };
        let escape = escape.expr.cast(Cast::To(types::string(collation)));
        Ok(Expr::Like(
            collation,
            Box::new([text.textual(collation), pattern.textual(collation), escape]),
        ))
    }
}

/// Binds two scalars, and compares them.
fn scalars(
    binder: &mut Binder<'_>,
    comparison: Comparison,
    left: &ast::Expr,
    right: &ast::Expr,
) -> Result<Expr> {
    let (left, right) = parameters::pair(binder, left, right, Place::Any)?;
    simple(comparison, left, right)
}

/// A comparison of two scalars, with a constant on the right where there is one.
fn simple(comparison: Comparison, left: Typed, right: Typed) -> Result<Expr> {
    let (mode, [left, right]): (Mode, _) = coercion::comparable(left, right)?;
    Ok(if left.is_constant() && !right.is_constant() {
        Expr::Compare(comparison.mirrored(), mode, Box::new([right, left]))
    } else {
        Expr::Compare(comparison, mode, Box::new([left, right]))
    })
}

fn all(terms: Vec<Expr>) -> Expr {
    Expr::And(
        terms
            .into_iter()
            .flat_map(|term| if let Expr::And(inner) = term { inner } else { vec![term] })
            .collect(),
    )
}

/// `terms` are truth values already, so one alone stands for itself.
fn any(mut terms: Vec<Expr>) -> Expr {
    if terms.len() == 1 {
        return terms.remove(0);
    }
    Expr::Or(
        terms
            .into_iter()
            .flat_map(|term| if let Expr::Or(inner) = term { inner } else { vec![term] })
            .collect(),
    )
}

fn or_false(test: Expr) -> Expr {
    Expr::Coalesce(vec![test, Expr::Literal(Value::Int(0).into())])
}

fn comparison_of(operator: &Binary) -> Option<Comparison> {
    Some(match operator {
        Binary::Eq => Comparison::Equal,
        Binary::NotEq => Comparison::NotEqual,
        Binary::Lt => Comparison::Less,
        Binary::LtEq => Comparison::LessOrEqual,
        Binary::Gt => Comparison::Greater,
        Binary::GtEq => Comparison::GreaterOrEqual,
        Binary::Spaceship => Comparison::NullSafeEqual,
        _ => return None,
    })
}

/// `sqlparser` ranks comparisons against each other differently from MySQL, so a mix needs parentheses.
fn unambiguous(operands: &[&ast::Expr]) -> Result<()> {
    let is_comparison = |operand: &&ast::Expr| match operand {
        ast::Expr::BinaryOp { op, .. } => comparison_of(op).is_some(),
        ast::Expr::Between { .. } | ast::Expr::In { .. } | ast::Expr::Like { .. } => true,
        _ => false,
    };
    refuse(&[(
        operands.iter().any(is_comparison),
        "a comparison of comparisons without parentheses",
    )])
}
