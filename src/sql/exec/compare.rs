//! The order of values, and keys that keep it.

use std::cmp::Ordering;
use std::sync::OnceLock;

use crate::sql::plan::expr::Mode;
use crate::store::{Collation, Time, Value};

const SIGN: u64 = 1 << 63;

/// SQL's comparison: `None` if either value is NULL.
#[inline]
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

/// Appends bytes that are equal for equal values of one type, and sort as they do.
#[inline]
pub fn write_key(mode: Mode, value: &Value<'_>, key: &mut Vec<u8>) {
    key.push(u8::from(!value.is_null()));
    match (value, mode) {
        (Value::Null, _) => {}
        (_, Mode::Text(collation)) => collation.sort_key(value.bytes().unwrap_or_default(), key),
        (Value::Decimal(decimal), _) => decimal.write_key(key),
        _ => key.extend_from_slice(&scalar_rank(value).to_be_bytes()),
    }
}

/// A number that never puts two values of one type in the wrong order, though it may tie them.
///
/// Text has one only if it starts with printable ASCII.
#[inline]
pub fn rank(mode: Mode, value: &Value<'_>) -> Option<u64> {
    let (Mode::Text(collation), Some(text)) = (mode, value.bytes()) else {
        return Some(scalar_rank(value));
    };
    let places = ascii_places(collation);
    let mut rank = [if collation.pads() { places[usize::from(b' ')] } else { 0 }; 8];
    for (place, &byte) in rank.iter_mut().zip(text) {
        *place = Some(places[usize::from(byte)]).filter(|&place| place != 0)?;
    }
    Some(u64::from_be_bytes(rank))
}

/// Where each printable ASCII character stands among the others, from 1. Any other byte has 0.
#[inline]
fn ascii_places(collation: Collation) -> &'static [u8; 256] {
    static PLACES: [OnceLock<[u8; 256]>; Collation::ALL.len()] = [const { OnceLock::new() }; _];
    PLACES[collation as usize].get_or_init(|| {
        let mut places = [0; 256];
        for byte in b' '..=b'~' {
            let before =
                (b' '..=b'~').filter(|&other| collation.compare(&[other], &[byte]).is_lt());
            places[usize::from(byte)] = 1 + before.count() as u8;
        }
        places
    })
}

#[inline]
fn scalar_rank(value: &Value<'_>) -> u64 {
    match *value {
        Value::Null | Value::Text(_) | Value::Bytes(_) => 0,
        Value::Int(n) | Value::Time(Time(n), _) => n as u64 ^ SIGN,
        Value::UInt(n) => n,
        Value::Year(n) | Value::Enum(n, _) => n.into(),
        Value::Float(_) | Value::Double(_) | Value::Decimal(_) => {
            ordered_bits(value.to_f64()) as u64 ^ SIGN
        }
        Value::Date(at) | Value::DateTime(at, _) => at.pack() as u64 ^ SIGN,
    }
}
