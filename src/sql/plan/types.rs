//! MySQL's rules for the type of an expression, and for how two types meet.

use super::expr::{Cast, Domain, Expr, Mode, Operator};
use crate::sql::error::{Result, SqlError};
use crate::sql::values::{Form, Tag};
use crate::store::{Collation, ColumnType, Value};

pub const MAX_SCALE: u8 = 30;
/// The digits that a division adds after the point: MySQL's `div_precision_increment`.
pub const DIVISION_DIGITS: u8 = 4;

pub const BIGINT: ColumnType = integer(false);

pub const fn integer(unsigned: bool) -> ColumnType {
    ColumnType::Int { bytes: 8, unsigned, boolean: false }
}

pub fn decimal(scale: u8) -> ColumnType {
    ColumnType::Decimal { precision: 65, scale: scale.min(MAX_SCALE), unsigned: false }
}

pub const DOUBLE: ColumnType = ColumnType::Double { unsigned: false };

pub const fn string(collation: Collation) -> ColumnType {
    ColumnType::VarChar { len: 16383, collation }
}

/// Types that behave alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Null,
    Integer { unsigned: bool },
    Decimal { scale: u8 },
    Double,
    Text(Collation),
    Date,
    Time,
    Json,
}

impl Class {
    pub fn of(ty: &ColumnType) -> Self {
        match *ty {
            ColumnType::Int { unsigned, .. } => Self::Integer { unsigned },
            ColumnType::Year => Self::Integer { unsigned: true },
            ColumnType::Decimal { scale, .. } => Self::Decimal { scale },
            ColumnType::Float { .. } | ColumnType::Double { .. } => Self::Double,
            ColumnType::Char { collation, .. }
            | ColumnType::VarChar { collation, .. }
            | ColumnType::Text { collation, .. }
            | ColumnType::Enum { collation, .. } => Self::Text(collation),
            ColumnType::Date | ColumnType::DateTime { .. } | ColumnType::Timestamp { .. } => {
                Self::Date
            }
            ColumnType::Time { .. } => Self::Time,
            ColumnType::Json => Self::Json,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Decimal { .. } | Self::Double)
    }

    pub fn scale(self) -> u8 {
        if let Self::Decimal { scale } = self { scale } else { 0 }
    }

    /// How values of this class compare with each other.
    pub fn mode(self) -> Result<Mode> {
        match self {
            Self::Text(collation) => Ok(Mode::Text(collation)),
            Self::Date | Self::Time => Ok(Mode::Temporal),
            Self::Json => Err(SqlError::unsupported("comparing, sorting or grouping JSON")),
            _ => Ok(Mode::Number),
        }
    }
}

/// Where a value comes from. When two collations meet, the later origin wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Null,
    Hex,
    Literal,
    Column,
    /// A `COLLATE` clause.
    Explicit,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Typed {
    pub expr: Expr,
    pub ty: ColumnType,
    pub nullable: bool,
    pub origin: Origin,
}

impl Typed {
    pub fn new(expr: Expr, ty: ColumnType) -> Self {
        Self { expr, ty, nullable: true, origin: Origin::Literal }
    }

    pub fn boolean(expr: Expr) -> Self {
        Self::new(expr, BIGINT)
    }

    /// A literal or a parameter. Its text is in the connection's `collation`.
    pub fn tagged(expr: Expr, tag: Tag, collation: Collation) -> Self {
        let (ty, origin) = match tag {
            Tag::Null => (string(Collation::Binary), Origin::Null),
            Tag::String(Form::Hex) => (string(Collation::Binary), Origin::Hex),
            Tag::String(Form::Bytes) => (string(Collation::Binary), Origin::Literal),
            Tag::String(Form::Text) => (string(collation), Origin::Literal),
            Tag::Int => (BIGINT, Origin::Literal),
            Tag::UInt => (integer(true), Origin::Literal),
            Tag::Double => (DOUBLE, Origin::Literal),
            Tag::Decimal(scale) => (decimal(scale), Origin::Literal),
            Tag::Date => (ColumnType::Date, Origin::Literal),
            Tag::DateTime(fsp) => (ColumnType::DateTime { fsp }, Origin::Literal),
            Tag::Time(fsp) => (ColumnType::Time { fsp }, Origin::Literal),
        };
        Self { expr, ty, nullable: true, origin }
    }

    pub fn literal(value: Value<'_>, collation: Collation) -> Self {
        Self {
            nullable: value.is_null(),
            ..Self::tagged(Expr::Literal(value.into()), Tag::of(value), collation)
        }
    }

    pub fn class(&self) -> Class {
        if self.origin == Origin::Null { Class::Null } else { Class::of(&self.ty) }
    }

    fn cast(self, cast: Cast, ty: ColumnType) -> Self {
        Self { expr: self.expr.cast(cast), ty, nullable: self.nullable, origin: Origin::Literal }
    }

    /// The expression as it is shown: a quotient carries more digits than its type until then.
    pub fn settled(self) -> Expr {
        match (self.class(), &self.expr) {
            (Class::Decimal { .. }, Expr::Column(_)) => self.expr,
            // A user variable is shown with its own digits, whatever its type says.
            (Class::Decimal { scale: MAX_SCALE }, Expr::Literal(_)) => self.assigned(),
            (Class::Decimal { .. }, _) => self.expr.cast(Cast::To(self.ty)),
            // Only a column pads the year 0 to four digits.
            (_, Expr::Aggregate(_) | Expr::Cast(..)) if self.ty == ColumnType::Year => {
                self.expr.cast(Cast::To(integer(true)))
            }
            _ => self.expr,
        }
    }

    /// The expression as it is kept in a variable or a string: without the zeros that a user variable's type adds.
    pub fn assigned(self) -> Expr {
        match self.class() {
            Class::Decimal { scale: MAX_SCALE } => self.expr.cast(Cast::AtMost(MAX_SCALE)),
            _ => self.settled(),
        }
    }

    /// This value on its way to a column of type `ty`. A number column rounds a quotient from all of its digits.
    pub fn stored_in(self, ty: &ColumnType) -> Expr {
        match Class::of(ty).is_number() {
            true if self.origin == Origin::Hex => self.expr.cast(Cast::Hex),
            true => self.expr,
            false => self.assigned(),
        }
    }

    /// This value where a number is needed.
    pub fn numeric(self) -> Result<Self> {
        match self.class() {
            Class::Text(_) if self.origin == Origin::Hex => Ok(self.cast(Cast::Hex, integer(true))),
            Class::Text(_) => Ok(self.cast(Cast::Double, DOUBLE)),
            Class::Date | Class::Time => Err(SqlError::unsupported("dates and times as numbers")),
            Class::Json => Err(SqlError::unsupported("JSON as a number")),
            _ => Ok(self),
        }
    }

    /// This value where a truth value is needed.
    pub fn condition(self) -> Result<Expr> {
        Ok(self.numeric()?.expr)
    }

    /// This value where a string in `collation` is needed.
    pub fn textual(self, collation: Collation) -> Expr {
        let charset = collation.charset();
        match self.class() {
            Class::Null => self.expr,
            Class::Text(own) if collation == Collation::Binary || own.charset() == charset => {
                self.expr
            }
            Class::Text(own) if own != Collation::Binary && charset == "utf8mb4" => self.expr,
            Class::Text(_) => self.expr.cast(Cast::Repertoire(collation)),
            _ => self.settled().cast(Cast::To(string(collation))),
        }
    }

    /// This value made ready to be compared with `other`, which is of another class.
    fn beside(self, other: &Typed) -> Result<Self> {
        let constant = self.expr.is_constant();
        let convertible = constant
            && self.origin != Origin::Hex
            && matches!(self.class(), Class::Text(_) | Class::Integer { .. });
        Ok(match (self.class(), other.class()) {
            (Class::Date | Class::Time, _) => self,
            (_, Class::Date) if convertible => {
                self.cast(Cast::DateTime, ColumnType::DateTime { fsp: 6 })
            }
            (_, Class::Time) if convertible => self.cast(Cast::Time, ColumnType::Time { fsp: 6 }),
            (_, Class::Date | Class::Time) => self,
            _ if constant && self.origin != Origin::Hex && other.ty == ColumnType::Year => {
                self.cast(Cast::Year, BIGINT)
            }
            (Class::Text(_), Class::Integer { .. } | Class::Decimal { .. })
                if convertible && matches!(other.expr, Expr::Column(_)) =>
            {
                self.cast(Cast::Number, DOUBLE)
            }
            (Class::Double, _)
                if constant
                    && matches!(other.ty, ColumnType::Int { bytes: 8, .. })
                    && matches!(other.expr, Expr::Column(_)) =>
            {
                self.cast(Cast::BesideBigint, DOUBLE)
            }
            _ => self.numeric()?,
        })
    }
}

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
        (Operator::Divide, ..) => (Domain::Decimal, decimal(a.scale() + DIVISION_DIGITS)),
        (_, Class::Integer { .. }, Class::Integer { .. }) => whole,
        (Operator::Multiply, ..) => (Domain::Decimal, decimal(a.scale() + b.scale())),
        _ => (Domain::Decimal, decimal(a.scale().max(b.scale()))),
    };
    Ok(Typed::new(Expr::Arithmetic(operator, domain, Box::new([left.expr, right.expr])), ty))
}

pub fn negative(operand: Typed) -> Result<Typed> {
    let operand = operand.numeric()?;
    let (domain, ty) = match operand.class() {
        // A constant past the signed range becomes a decimal rather than an error.
        Class::Integer { unsigned: true } if operand.expr.is_constant() => {
            (Domain::Decimal, decimal(0))
        }
        Class::Integer { .. } => (Domain::Signed, BIGINT),
        Class::Decimal { scale } => (Domain::Decimal, decimal(scale)),
        _ => (Domain::Double, DOUBLE),
    };
    let minus_one = Expr::Literal(Value::Int(-1).into());
    Ok(Typed::new(
        Expr::Arithmetic(Operator::Multiply, domain, Box::new([operand.expr, minus_one])),
        ty,
    ))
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
    Ok(Typed {
        expr,
        ty,
        nullable,
        origin: collation.map_or(Origin::Literal, |(_, origin)| origin),
    })
}

/// Whether MySQL leaves the result FLOAT when this type meets a FLOAT. It does for every integer but INT.
fn fits_float(ty: &ColumnType) -> bool {
    matches!(
        ty,
        ColumnType::Float { .. } | ColumnType::Year | ColumnType::Int { bytes: 1..=3 | 8, .. }
    )
}
