//! Index keys: bytes that sort as their values do. No key is a prefix of another.

use std::cmp::Ordering;

use super::cell::{Cell, Width};
use super::convert::find_label;
use super::decimal::Decimal;
use super::schema::Column;
use super::types::{ColumnType, int_range};
use super::value::Value;

/// How the key that was pushed for a value relates to that value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// The key is the value's own.
    Exact,
    /// The column cannot hold the value. The key is of the greatest one below it.
    Less,
    /// The value is below all that the column can hold. The key is of the least one.
    Greater,
    /// The index keeps only a prefix, so other values share the key.
    Prefix,
    /// The value does not compare in the index's order. Nothing was pushed.
    Unusable,
}

/// Doubles tell all integers below this apart.
pub const EXACT_DOUBLES: f64 = (1_u64 << 53) as f64;

impl Column {
    /// Appends the key of one of the column's cells.
    #[inline]
    pub(in crate::store) fn push_cell_key(
        &self,
        prefix: Option<u32>,
        cell: Cell<'_>,
        key: &mut Vec<u8>,
    ) {
        if self.nullable {
            key.push((cell != Cell::Null).into());
        }
        match cell {
            Cell::Null => {}
            Cell::Bytes(bytes) => match self.ty.collation() {
                Some(collation) => {
                    // Counted in weights, not characters, so that equal texts have equal prefixes.
                    collation.key_start(bytes, prefix.map_or(usize::MAX, |len| len as usize), key);
                    collation.key_end(key);
                }
                None => key.extend_from_slice(bytes),
            },
            Cell::Fixed(bits) => {
                let ordered = match self.ty {
                    // Sign and size become two's complement, which also joins the two zeros.
                    ColumnType::Float { .. } if bits < 0 => i64::from(i32::MIN) - bits,
                    ColumnType::Double { .. } if bits < 0 => i64::MIN - bits,
                    ColumnType::Int { bytes: 8, unsigned: true, .. } => bits ^ i64::MIN,
                    _ => bits,
                };
                match self.ty.width() {
                    Width::Four => {
                        key.extend_from_slice(&(ordered as i32 ^ i32::MIN).to_be_bytes())
                    }
                    _ => key.extend_from_slice(&(ordered ^ i64::MIN).to_be_bytes()),
                }
            }
        }
    }

    /// Appends the key nearest to a value that the column is compared with.
    #[inline]
    pub(in crate::store) fn push_key(
        &self,
        prefix: Option<u32>,
        value: Value<'_>,
        key: &mut Vec<u8>,
    ) -> Fit {
        let (cell, fit) = match (&self.ty, value) {
            (&ColumnType::Int { bytes, unsigned, .. }, Value::Int(number)) => {
                clamp(number.into(), Fit::Exact, bytes, unsigned)
            }
            _ => return self.push_converted_key(prefix, value, key).unwrap_or(Fit::Unusable),
        };
        self.push_cell_key(prefix, cell, key);
        fit
    }

    fn push_converted_key(
        &self,
        prefix: Option<u32>,
        value: Value<'_>,
        key: &mut Vec<u8>,
    ) -> Option<Fit> {
        let mut wide = Vec::new();
        let exact = |bits| (Cell::Fixed(bits), Fit::Exact);
        let temporal = matches!(value, Value::Date(_) | Value::DateTime(..));
        let (cell, fit) = match self.ty {
            _ if value.is_null() && self.nullable => (Cell::Null, Fit::Exact),
            _ if value.is_null() => return self.push_least_key(key),
            ColumnType::Int { bytes, unsigned, .. } => {
                let (floor, fit) = floor(value, 0)?;
                clamp(floor.units()?, fit, bytes, unsigned)
            }
            ColumnType::Decimal { scale, .. } => {
                let (floor, fit) = floor(value, scale)?;
                if self.ty.width() == Width::Varying {
                    floor.write_key(&mut wide);
                    (Cell::Bytes(&wide), fit)
                } else {
                    clamp(floor.units()?, fit, 8, false)
                }
            }
            ColumnType::Float { .. } => {
                let (number, nearest) = (value.to_f64(), value.to_f64() as f32);
                let (below, fit) = match f64::from(nearest).partial_cmp(&number)? {
                    Ordering::Equal => (nearest, Fit::Exact),
                    Ordering::Less => (nearest, Fit::Less),
                    Ordering::Greater => (nearest.next_down(), Fit::Less),
                };
                (Cell::Fixed((below.to_bits() as i32).into()), fit)
            }
            ColumnType::Double { .. } => {
                exact(Some(value.to_f64()).filter(|number| !number.is_nan())?.to_bits() as i64)
            }
            ColumnType::Enum { ref labels, collation } => {
                exact(find_label(labels, collation, value.bytes()?)?)
            }
            ColumnType::Year => {
                // Small numbers stand for years of two digits.
                let (floor, fit) = floor(value, 0).filter(|_| !temporal)?;
                clamp(floor.units().filter(|&year| year >= 100)?, fit, 4, false)
            }
            ColumnType::Time { .. } if !temporal => exact(value.to_time()?.0),
            ColumnType::Date | ColumnType::DateTime { .. } | ColumnType::Timestamp { .. } => {
                exact(value.to_datetime()?.pack())
            }
            ColumnType::Time { .. } | ColumnType::Json => return None,
            ColumnType::Char { .. } | ColumnType::VarChar { .. } | ColumnType::Text { .. } => {
                let text = value.bytes().filter(|text| {
                    self.ty.collation().is_some_and(|collation| collation.holds(text))
                })?;
                (Cell::Bytes(text), if prefix.is_some() { Fit::Prefix } else { Fit::Exact })
            }
        };
        self.push_cell_key(prefix, cell, key);
        Some(fit)
    }

    /// Strings have no least value, since a tab sorts before the spaces that pad an empty one.
    fn push_least_key(&self, key: &mut Vec<u8>) -> Option<Fit> {
        match self.ty.width() {
            Width::Four => key.extend_from_slice(&[0; 4]),
            Width::Eight => key.extend_from_slice(&[0; 8]),
            Width::Varying => return None,
        }
        Some(Fit::Greater)
    }

    /// Appends what the keys of all texts that start with `text` start with.
    pub(in crate::store) fn push_like_prefix(
        &self,
        prefix: Option<u32>,
        text: &[u8],
        key: &mut Vec<u8>,
    ) -> bool {
        let Some(collation) = self.ty.collation().filter(|_| self.ty.width() == Width::Varying)
        else {
            return false;
        };
        if self.nullable {
            key.push(1);
        }
        collation.key_start(text, prefix.map_or(usize::MAX, |len| len as usize), key);
        true
    }
}

/// Rounds a number down to `scale`. `None` where comparing as doubles would join distinct keys.
fn floor(value: Value<'_>, scale: u8) -> Option<(Decimal, Fit)> {
    let number = match value {
        Value::Float(_) | Value::Double(_) | Value::Text(_) | Value::Bytes(_) => {
            let (double, limit) = (value.to_f64(), if scale == 0 { EXACT_DOUBLES } else { 1e15 });
            (double.abs() * 10_f64.powi(scale.into()) < limit).then_some(())?;
            if scale == 0 && double.fract() == 0.0 {
                Decimal::from(double as i64)
            } else {
                Decimal::from_f64(double)?
            }
        }
        _ => value.to_decimal()?,
    };
    let floor = number.floor(scale)?;
    Some((floor, if floor == number { Fit::Exact } else { Fit::Less }))
}

#[inline]
fn clamp(number: i128, fit: Fit, bytes: u8, unsigned: bool) -> (Cell<'static>, Fit) {
    let (least, greatest) = int_range(bytes, unsigned).into_inner();
    let fit = match number {
        _ if number < least => Fit::Greater,
        _ if number > greatest => Fit::Less,
        _ => fit,
    };
    (Cell::Fixed(number.clamp(least, greatest) as i64), fit)
}
