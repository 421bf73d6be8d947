//! The order of values, and numbers that keep it.

use std::cmp::Ordering;

use crate::sql::plan::expr::Mode;
use crate::store::{Time, Value};

/// The rank of NULL, which the least value may have too.
pub const NULL_RANK: i64 = i64::MIN;

/// SQL's comparison: `None` if either value is NULL.
#[inline(always)]
pub fn compare(mode: Mode, a: &Value<'_>, b: &Value<'_>) -> Option<Ordering> {
    match (a, b, mode) {
        (Value::Int(a), Value::Int(b), _) => Some(a.cmp(b)),
        (Value::Null, ..) | (_, Value::Null, _) => None,
        (.., Mode::Text(collation)) => Some(collation.compare(a.bytes()?, b.bytes()?)),
        _ => compare_scalars(a, b),
    }
}

fn compare_scalars(a: &Value<'_>, b: &Value<'_>) -> Option<Ordering> {
    match (a, b) {
        (Value::Date(a) | Value::DateTime(a, _), Value::Date(b) | Value::DateTime(b, _)) => {
            Some(a.cmp(b))
        }
        (Value::Time(a, _), Value::Time(b, _)) => Some(a.cmp(b)),
        (Value::Float(_) | Value::Double(_), _) | (_, Value::Float(_) | Value::Double(_)) => {
            a.to_f64().partial_cmp(&b.to_f64())
        }
        _ => match (integer(a), integer(b)) {
            (Some(a), Some(b)) => Some(a.cmp(&b)),
            _ => Some(a.to_decimal()?.cmp(&b.to_decimal()?)),
        },
    }
}

/// The order of `ORDER BY`, where NULL comes first.
#[inline]
pub fn order(mode: Mode, a: &Value<'_>, b: &Value<'_>) -> Ordering {
    compare(mode, a, b).unwrap_or_else(|| b.is_null().cmp(&a.is_null()))
}

#[inline]
pub fn integer(value: &Value<'_>) -> Option<i128> {
    match *value {
        Value::Int(n) => Some(n.into()),
        Value::UInt(n) => Some(n.into()),
        Value::Year(n) | Value::Enum(n, _) => Some(n.into()),
        _ => None,
    }
}

/// A double as an integer that sorts the same way, with both zeros alike.
#[inline(always)]
pub fn ordered_bits(x: f64) -> i64 {
    let bits = (x + 0.0).to_bits() as i64;
    bits ^ ((bits >> 63) & i64::MAX)
}

/// A number that tells a value from all others of its type, if it has one. An ENUM gives its position.
#[inline(always)]
pub fn word(value: &Value<'_>) -> Option<i64> {
    Some(match *value {
        Value::Null | Value::Text(_) | Value::Bytes(_) => return None,
        Value::Int(n) | Value::Time(Time(n), _) => n,
        Value::UInt(n) => n as i64 ^ i64::MIN,
        Value::Year(n) | Value::Enum(n, _) => n.into(),
        Value::Float(x) => ordered_bits(x.into()),
        Value::Double(x) => ordered_bits(x),
        Value::Decimal(decimal) => decimal.units()?.try_into().ok()?,
        Value::Date(at) | Value::DateTime(at, _) => at.pack(),
    })
}

/// A number that never puts two values of one type in the wrong order, though it may tie them.
#[inline(always)]
pub fn rank(mode: Mode, value: &Value<'_>) -> i64 {
    match (mode, value.bytes(), value) {
        (Mode::Text(collation), Some(text), _) => collation.ranking()(text),
        (.., Value::Decimal(wide)) if !wide.is_negative() => word(value).unwrap_or(i64::MAX),
        _ => word(value).unwrap_or(NULL_RANK),
    }
}
