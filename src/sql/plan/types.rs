//! The type of an expression, and its conversion to what a place needs.

use super::expr::{Cast, Expr, Mode};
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
    ColumnType::Decimal { precision: 65, scale, unsigned: false }
}

/// The type of a product or a quotient. Only a literal, and a sum with one, keeps more digits.
pub fn rounded_decimal(scale: u8) -> ColumnType {
    decimal(scale.min(MAX_SCALE))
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
    /// A `?`, or arithmetic that is floating-point only because of one.
    Parameter,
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
            Tag::String(Form::Text) | Tag::Spelled(_) => (string(collation), Origin::Literal),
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

    pub(super) fn cast(self, cast: Cast, ty: ColumnType) -> Self {
        Self { expr: self.expr.cast(cast), ty, nullable: self.nullable, origin: Origin::Literal }
    }

    /// This value in the very form that its type has.
    pub(super) fn conformed(self) -> Self {
        Self { expr: self.expr.cast(Cast::To(self.ty.clone())), ..self }
    }

    pub(super) fn is_double_parameter(&self) -> bool {
        self.origin == Origin::Parameter && self.class() == Class::Double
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
            _ if matches!(self.ty, ColumnType::Float { .. })
                && !matches!(self.expr, Expr::Column(_)) =>
            {
                self.expr.cast(Cast::ExactFloat).cast(Cast::To(string(collation)))
            }
            _ => self.settled().cast(Cast::To(string(collation))),
        }
    }
}
