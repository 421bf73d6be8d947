//! MySQL's rules for how two types meet: in a comparison, in arithmetic and in `COALESCE`.

use super::expr::{Cast, Domain, Expr, Mode, Operator};
use super::types::{
    BIGINT, Class, DIVISION_DIGITS, DOUBLE, Origin, Typed, decimal, integer, rounded_decimal,
    string,
};
use crate::sql::error::{Result, SqlError};
use crate::store::{Collation, ColumnType, Value};

/// The collation in which `parts` meet, if any of them is a string.
pub fn common_collation<'a>(
    parts: impl IntoIterator<Item = &'a Typed>,
) -> Result<Option<(Collation, Origin)>> {
    let mut best: Option<(Collation, Origin)> = None;
    let mut has_latin1_column = false;
    for part in parts {
        let Class::Text(collation) = part.class() else { continue };
        let origin = part.origin.max(Origin::Literal);
        has_latin1_column |= origin > Origin::Literal && collation.charset() == "latin1";
        best = Some(match best {
            Some((other, rank)) if rank > origin || (rank == origin && other == collation) => {
                (other, rank)
            }
            Some((other, rank)) if rank == origin => (stronger(other, collation, origin)?, rank),
            _ => (collation, origin),
        });
    }
    if has_latin1_column && matches!(best, Some((Collation::Binary, _))) {
        return Err(SqlError::unsupported("mixing latin1 and binary columns"));
    }
    Ok(best)
}

/// Binary beats text, a wider character set beats a narrower, and `_bin` beats the rest of its character set.
fn stronger(a: Collation, b: Collation, origin: Origin) -> Result<Collation> {
    let rank = |collation: Collation| {
        let width = ["ascii", "latin1", "utf8mb3", "utf8mb4", "binary"]
            .iter()
            .position(|&name| name == collation.charset());
        (width, collation.name().ends_with("_bin"))
    };
    if rank(a) == rank(b) || origin == Origin::Explicit {
        return Err(SqlError::general(
            1267,
            format!("Illegal mix of collations ({}) and ({})", a.name(), b.name()),
        ));
    }
    Ok(if rank(a) > rank(b) { a } else { b })
}

impl Typed {
    /// This value made ready to be compared with `other`, which is of another class.
    fn beside(self, other: &Typed) -> Result<Self> {
        let constant = self.expr.is_constant();
        let convertible = constant
            && self.origin != Origin::Hex
            && matches!(self.class(), Class::Text(_) | Class::Integer { .. });
        let is_column = matches!(other.expr, Expr::Column(_));
        Ok(match (self.class(), other.class()) {
            (Class::Date | Class::Time, _) => self,
            (_, Class::Date) if convertible => {
                self.cast(Cast::DateTime, ColumnType::DateTime { fsp: 6 })
            }
            // MySQL takes the constant as a TIME column would store it.
            (_, Class::Time) if convertible && is_column => {
                self.cast(Cast::Time, other.ty.clone()).conformed()
            }
            (_, Class::Time) if convertible => self.cast(Cast::Time, ColumnType::Time { fsp: 6 }),
            (_, Class::Date | Class::Time) => self,
            _ if constant
                && !matches!(self.origin, Origin::Hex | Origin::Parameter)
                && other.ty == ColumnType::Year =>
            {
                self.cast(Cast::Year { whole: is_column }, BIGINT)
            }
            (Class::Text(_), Class::Integer { .. }) if convertible && is_column => {
                self.cast(Cast::NumberOrBlank, DOUBLE)
            }
            (Class::Text(_), Class::Decimal { .. }) if convertible && !other.expr.is_constant() => {
                self.cast(Cast::Number, DOUBLE)
            }
            (Class::Double, _)
                if constant
                    && matches!(other.ty, ColumnType::Int { bytes: 8, .. })
                    && is_column =>
            {
                self.cast(Cast::BesideBigint, DOUBLE)
            }
            _ => self.numeric()?,
        })
    }
}

/// Converts two operands so that they can be compared.
pub fn comparable(left: Typed, right: Typed) -> Result<(Mode, [Expr; 2])> {
    let modes = (left.class().mode()?, right.class().mode()?);
    match (left.class(), right.class()) {
        (Class::Null, _) => return Ok((modes.1, [left.expr, right.expr])),
        (_, Class::Null) => return Ok((modes.0, [left.expr, right.expr])),
        (Class::Text(_), Class::Text(_)) => {
            let (collation, _) = common_collation([&left, &right])?.expect("both are strings");
            return Ok((
                Mode::Text(collation),
                [left.textual(collation), right.textual(collation)],
            ));
        }
        _ => {}
    }
    let converted = left.clone().beside(&right)?;
    let right = right.beside(&left)?;
    match (converted.class(), right.class()) {
        (Class::Date, Class::Date) | (Class::Time, Class::Time) => {
            Ok((Mode::Temporal, [converted.expr, right.expr]))
        }
        (a, b) if a.is_number() && b.is_number() => {
            Ok((Mode::Number, [converted.expr, right.expr]))
        }
        _ => {
            Err(SqlError::unsupported(format_args!("comparing {} with {}", converted.ty, right.ty)))
        }
    }
}

pub fn arithmetic(operator: Operator, left: Typed, right: Typed) -> Result<Typed> {
    let (left, right) = (left.numeric()?, right.numeric()?);
    let (a, b) = (left.class(), right.class());
    let is_unsigned = |class| class == Class::Integer { unsigned: true };
    let unsigned = is_unsigned(a) || (is_unsigned(b) && operator != Operator::Remainder);
    let whole = (if unsigned { Domain::Unsigned } else { Domain::Signed }, integer(unsigned));
    let (domain, ty) = match (operator, a, b) {
        (Operator::IntegerDivide, ..) => whole,
        (_, Class::Double | Class::Null, _) | (_, _, Class::Double | Class::Null) => {
            (Domain::Double, DOUBLE)
        }
        (Operator::Divide, ..) => (Domain::Decimal, rounded_decimal(a.scale() + DIVISION_DIGITS)),
        (_, Class::Integer { .. }, Class::Integer { .. }) => whole,
        (Operator::Multiply, ..) => (Domain::Decimal, rounded_decimal(a.scale() + b.scale())),
        _ => (Domain::Decimal, decimal(a.scale().max(b.scale()))),
    };
    let origin = origin_of(&[&left, &right], &ty);
    let nullable = left.nullable || right.nullable || operator.divides();
    let expr = Expr::Arithmetic(operator, domain, Box::new([left.expr, right.expr]));
    Ok(Typed { expr, ty, nullable, origin })
}

/// The origin of a number of type `ty` that is computed from `operands`.
fn origin_of(operands: &[&Typed], ty: &ColumnType) -> Origin {
    let mut doubles = operands.iter().filter(|operand| operand.class() == Class::Double);
    let is_from_parameters = *ty == DOUBLE && doubles.all(|double| double.is_double_parameter());
    if is_from_parameters { Origin::Parameter } else { Origin::Literal }
}

pub fn negative(operand: Typed) -> Result<Typed> {
    let operand = operand.numeric()?;
    let fits_signed = matches!(&operand.expr, Expr::Literal(value)
        if matches!(value.as_value(), Value::UInt(n) if n <= i64::MIN.unsigned_abs()));
    let (domain, ty) = match operand.class() {
        // A constant past the signed range becomes a decimal rather than an error.
        Class::Integer { unsigned: true } if operand.expr.is_constant() && !fits_signed => {
            (Domain::Decimal, decimal(0))
        }
        Class::Integer { .. } => (Domain::Signed, BIGINT),
        Class::Decimal { scale } => (Domain::Decimal, decimal(scale)),
        _ => (Domain::Double, DOUBLE),
    };
    let minus_one = Expr::Literal(Value::Int(-1).into());
    let origin = origin_of(&[&operand], &ty);
    let expr = Expr::Arithmetic(Operator::Multiply, domain, Box::new([operand.expr, minus_one]));
    Ok(Typed { expr, ty, nullable: operand.nullable, origin })
}

/// `COALESCE(parts)`, in a type that holds each of them.
pub fn coalesce(mut parts: Vec<Typed>, connection: Collation) -> Result<Typed> {
    let nullable = parts.iter().all(|part| part.nullable);
    parts.retain(|part| part.class() != Class::Null);
    let all = |test: &dyn Fn(&Typed) -> bool| parts.iter().all(test);
    let digits = parts.iter().map(|part| match part.ty {
        ColumnType::DateTime { fsp } | ColumnType::Timestamp { fsp } | ColumnType::Time { fsp } => {
            fsp
        }
        _ => part.class().scale(),
    });
    let digits = digits.max().unwrap_or(0);
    let collation = common_collation(&parts)?;
    let ty = match collation {
        _ if parts.is_empty() => return Ok(Typed::literal(Value::Null, connection)),
        _ if all(&|part| part.ty == ColumnType::Json) => ColumnType::Json,
        _ if !all(&|part| part.ty != ColumnType::Json) => {
            return Err(SqlError::unsupported("COALESCE of JSON and other types"));
        }
        Some((collation, _)) => string(collation),
        None if all(&|part| part.ty == parts[0].ty) => parts[0].ty.clone(),
        None if all(&|part| part.class() == Class::Date) => ColumnType::DateTime { fsp: digits },
        None if all(&|part| part.class() == Class::Time) => ColumnType::Time { fsp: digits },
        None if !all(&|part| part.class().is_number()) => {
            return Err(SqlError::unsupported("COALESCE of dates, times and numbers"));
        }
        None if all(&|part| part.class() == Class::Integer { unsigned: true }) => integer(true),
        None if all(&|part| {
            matches!(part.class(), Class::Integer { .. }) && part.ty != integer(true)
        }) =>
        {
            BIGINT
        }
        None if all(&|part| part.class() != Class::Double) => decimal(digits),
        None if all(&|part| fits_float(&part.ty)) => ColumnType::Float { unsigned: false },
        None => DOUBLE,
    };
    let origin = match collation {
        Some((_, origin)) => origin,
        None => origin_of(&parts.iter().collect::<Vec<_>>(), &ty),
    };
    let parts = parts.into_iter().map(|part| match collation {
        Some((collation, _)) => part.textual(collation),
        None => part.expr,
    });
    let expr = Expr::Coalesce(parts.collect());
    // Like any other decimal expression, one of these keeps its digits until it is shown.
    let expr = if matches!(ty, ColumnType::Decimal { .. }) {
        expr
    } else {
        expr.cast(Cast::To(ty.clone()))
    };
    Ok(Typed { expr, ty, nullable, origin })
}

/// Whether MySQL leaves the result FLOAT when this type meets a FLOAT. It does for every integer but INT.
fn fits_float(ty: &ColumnType) -> bool {
    matches!(
        ty,
        ColumnType::Float { .. } | ColumnType::Year | ColumnType::Int { bytes: 1..=3 | 8, .. }
    )
}
