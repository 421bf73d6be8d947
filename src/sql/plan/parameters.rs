//! Gives each `?` of a prepared statement the type of its place.
//!
//! As in MySQL, that is the type of the first operand beside it that has one, or else of the place that the whole
//! operation stands in. Many drivers send every value as a string, and `balance + ?` must still be exact.

use sqlparser::ast;

use super::bind::{Binder, bare};
use super::expr::{Cast, Expr};
use super::query::Function;
use super::types::{self, Class, MAX_SCALE, Origin, Typed};
use crate::sql::error::{Result, SqlError};
use crate::sql::values::{Spelling, Tag};
use crate::store::{Collation, ColumnType};

/// A double holds every number of this many digits.
const DOUBLE_DIGITS: u8 = 15;

/// The type that a place in a statement expects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Place {
    /// A string is expected, or nothing in particular.
    #[default]
    Any,
    Integer {
        unsigned: bool,
    },
    Decimal,
    Double,
    Date,
    DateTime,
    Time,
}

impl Place {
    /// The place beside a value of type `ty`, or in a column of it.
    pub fn of(ty: &ColumnType) -> Self {
        match Class::of(ty) {
            Class::Integer { unsigned } => Self::Integer { unsigned },
            Class::Decimal { .. } => Self::Decimal,
            Class::Double => Self::Double,
            Class::Date if *ty == ColumnType::Date => Self::Date,
            Class::Date => Self::DateTime,
            Class::Time => Self::Time,
            Class::Null | Class::Text(_) | Class::Json => Self::Any,
        }
    }

    /// The widest type of its kind.
    pub fn ty(self) -> ColumnType {
        match self {
            Self::Any => types::string(Collation::default()),
            Self::Integer { unsigned } => types::integer(unsigned),
            Self::Decimal => types::decimal(MAX_SCALE),
            Self::Double => types::DOUBLE,
            Self::Date => ColumnType::Date,
            Self::DateTime => ColumnType::DateTime { fsp: 6 },
            Self::Time => ColumnType::Time { fsp: 6 },
        }
    }

    /// Whether the type of a string in this place depends on what it spells.
    #[inline]
    pub fn reads_spelling(self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Date)
    }

    /// The place that a string moves to if its own cannot hold what it spells.
    fn widened_for(self, tag: Tag) -> Self {
        match (self, tag) {
            (Self::Integer { .. }, Tag::Spelled(Spelling::Integer))
            | (Self::Integer { unsigned: true }, Tag::Spelled(Spelling::Unsigned))
            | (Self::Date, Tag::Spelled(Spelling::Date)) => self,
            (Self::Integer { .. }, _) => Self::Decimal,
            (Self::Date, _) => Self::DateTime,
            _ => self,
        }
    }

    fn is_exact(self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Decimal)
    }
}

/// A statement's parameters: the types that they were sent in, and the places found for them so far.
pub struct Parameters<'a> {
    signature: &'a [Tag],
    /// As long as the last parameter that was bound needs.
    places: Vec<Place>,
}

impl<'a> Parameters<'a> {
    pub fn new(signature: &'a [Tag]) -> Self {
        Self { signature, places: Vec::new() }
    }

    pub fn signature(&self) -> &'a [Tag] {
        self.signature
    }

    /// The place of each parameter.
    pub fn into_places(mut self) -> Vec<Place> {
        self.places.resize(self.signature.len(), Place::Any);
        self.places
    }

    /// The value in `slot`, in the type that it was sent or written in.
    pub fn as_sent(&self, slot: usize, collation: Collation) -> Result<Typed> {
        let tag = self.signature.get(slot).ok_or_else(|| SqlError::syntax(b"?"))?;
        Ok(Typed::tagged(Expr::Slot(slot), *tag, collation))
    }

    /// Records the type to announce for a parameter.
    pub fn expect(&mut self, slot: usize, place: Place) {
        self.places.resize(self.places.len().max(slot + 1), Place::Any);
        self.places[slot] = place;
    }

    /// The parameter in `slot`, converted for `place`.
    pub fn placed(&mut self, slot: usize, place: Place, collation: Collation) -> Result<Typed> {
        let sent = self.as_sent(slot, collation)?;
        self.expect(slot, place);
        let typed = match (sent.class(), place) {
            (Class::Null, Place::Integer { .. } | Place::Decimal | Place::Double) => {
                Typed { ty: place.ty(), ..sent }
            }
            (Class::Null, _) => return Ok(sent),
            (Class::Text(_), _) => match place.widened_for(self.signature[slot]) {
                Place::Any => sent,
                Place::Double => return sent.numeric(),
                Place::Date => sent.cast(Cast::DateTime, ColumnType::Date).conformed(),
                place @ Place::DateTime => sent.cast(Cast::DateTime, place.ty()),
                place @ Place::Time => sent.cast(Cast::Time, place.ty()),
                exact => sent.cast(Cast::Number, exact.ty()),
            },
            (Class::Integer { .. }, Place::Decimal)
            | (Class::Decimal { .. }, Place::Decimal | Place::Integer { .. }) => {
                Typed { ty: Place::Decimal.ty(), ..sent }
            }
            _ => sent,
        };
        Ok(Typed { origin: Origin::Parameter, ..typed })
    }
}

/// The number of the parameter that `expr` is, if it is nothing more.
pub fn slot_of(expr: &ast::Expr) -> Option<usize> {
    match bare(expr) {
        ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. }) => {
            name.strip_prefix('?')?.parse().ok()
        }
        _ => None,
    }
}

/// Whether `expr` is made of parameters alone, so that it has no type but that of its place.
fn is_untyped(expr: &ast::Expr) -> bool {
    use ast::BinaryOperator::{Divide, Minus, Modulo, Multiply, MyIntegerDivide, Plus};
    match bare(expr) {
        ast::Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr } => is_untyped(expr),
        // A chain is deep on its left, so its right usually settles the answer at once.
        ast::Expr::BinaryOp {
            left,
            op: Plus | Minus | Multiply | Divide | MyIntegerDivide | Modulo,
            right,
        } => is_untyped(right) && is_untyped(left),
        ast::Expr::Function(ast::Function {
            name: ast::ObjectName(name),
            args: ast::FunctionArguments::List(list),
            ..
        }) => {
            let passes_type = |name: &ast::Ident| {
                ["COALESCE", "IFNULL", "MOD"].iter().any(|own| name.value.eq_ignore_ascii_case(own))
            };
            let is_untyped_argument = |argument: &ast::FunctionArg| matches!(argument, ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(expr)) if is_untyped(expr));
            name.last().and_then(|name| name.as_ident()).is_some_and(passes_type)
                && list.args.iter().all(is_untyped_argument)
        }
        other => slot_of(other).is_some(),
    }
}

/// Binds the operands of one operation, which stands in the place `outer`.
pub fn operands(binder: &mut Binder<'_>, exprs: &[&ast::Expr], outer: Place) -> Result<Vec<Typed>> {
    let mut typed = Vec::with_capacity(exprs.len());
    for expr in exprs {
        typed.push(if is_untyped(expr) { None } else { Some(binder.bind(expr)?) });
    }
    let first = typed.iter().flatten().find(|operand| operand.class() != Class::Null);
    let place = first.map_or(outer, |operand| Place::of(&operand.ty));
    let mut bound = Vec::with_capacity(exprs.len());
    for (expr, operand) in exprs.iter().zip(typed) {
        bound.push(operand.map_or_else(|| binder.bind_in(expr, place), Ok)?);
    }
    let would_be_rounded = |operand: &Typed| {
        Place::of(&operand.ty).is_exact()
            && (place.is_exact() && operand.origin == Origin::Parameter
                || exceeds_double(binder, &operand.expr))
    };
    // Some drivers send every number as a double. MySQL then rounds the other operand to one.
    if bound.iter().any(Typed::is_double_parameter) && bound.iter().any(would_be_rounded) {
        let exact = |operand: Typed| match operand.is_double_parameter() {
            true => operand.cast(Cast::Number, Place::Decimal.ty()),
            false => operand,
        };
        bound = bound.into_iter().map(exact).collect();
    }
    Ok(bound)
}

/// The same, for two.
pub fn pair(
    binder: &mut Binder<'_>,
    left: &ast::Expr,
    right: &ast::Expr,
    outer: Place,
) -> Result<(Typed, Typed)> {
    let [left, right] =
        operands(binder, &[left, right], outer)?.try_into().expect("one for each expression");
    Ok((left, right))
}

/// Whether `expr` reads a column or a literal with more digits than a double holds.
fn exceeds_double(binder: &Binder<'_>, expr: &Expr) -> bool {
    expr.any(&|part| match part {
        Expr::Column(column) => match binder.column(*column).ty {
            ColumnType::Int { bytes, .. } => bytes == 8,
            ColumnType::Decimal { precision, .. } => precision > DOUBLE_DIGITS,
            _ => false,
        },
        Expr::Literal(value) => {
            value.as_value().to_decimal().is_some_and(|exact| exact.digits() > DOUBLE_DIGITS.into())
        }
        Expr::Aggregate(index) => {
            let aggregate = &binder.aggregates[*index];
            aggregate.function != Function::Count
                && aggregate.arguments.iter().any(|(argument, _)| exceeds_double(binder, argument))
        }
        _ => false,
    })
}

/// Binds a value for a column of type `ty`.
pub fn stored(binder: &mut Binder<'_>, expr: &ast::Expr, ty: &ColumnType) -> Result<Expr> {
    let Some(slot) = slot_of(expr) else {
        return Ok(binder.bind_in(expr, Place::of(ty))?.stored_in(ty));
    };
    // The column converts a lone parameter itself, and its errors name the column.
    let sent = binder.parameters.as_sent(slot, binder.scope.collation)?;
    binder.parameters.expect(slot, Place::of(ty));
    Ok(sent.stored_in(ty))
}
