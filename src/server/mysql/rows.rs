//! The rows of a result.

use super::frame::Outbox;
use super::primitives::{NULL_VALUE, put_counted, put_length};
use crate::store::{ColumnType, DateTime, Time, Value};

/// A binary row's bitmap of NULLs starts with two unused bits.
const NULL_BIT_OFFSET: usize = 2;

/// How a row's values are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// As text, in reply to a query.
    Text,
    /// By type, in reply to a prepared statement.
    Binary,
}

impl Format {
    /// Opens a row of `columns` values.
    #[inline]
    pub fn begin_row(self, out: &mut Outbox, columns: usize) {
        out.begin();
        if self == Self::Binary {
            let end = out.bytes.len() + 1 + (columns + NULL_BIT_OFFSET).div_ceil(8);
            // A fixed length is written without a call.
            while out.bytes.len() < end {
                out.bytes.extend_from_slice(&[0; 8]);
            }
            out.bytes.truncate(end);
        }
    }

    /// Adds the value of column `index`, whose type is `ty`.
    #[inline(always)]
    pub fn value(self, out: &mut Outbox, index: usize, ty: &ColumnType, value: Value<'_>) {
        match (self, value) {
            (_, Value::Text(bytes) | Value::Bytes(bytes) | Value::Enum(_, bytes)) => {
                put_counted(&mut out.bytes, bytes);
            }
            (Self::Text, Value::Null) => out.bytes.push(NULL_VALUE),
            (Self::Text, Value::Int(number)) => {
                put_counted(&mut out.bytes, itoa::Buffer::new().format(number).as_bytes());
            }
            (Self::Binary, Value::Int(number)) if let ColumnType::Int { bytes, .. } = *ty => {
                put_integer(&mut out.bytes, bytes, number.cast_unsigned());
            }
            (Self::Text, _) => put_text(&mut out.bytes, value),
            (Self::Binary, Value::Null) => {
                let bit = index + NULL_BIT_OFFSET;
                out.payload_mut()[1 + bit / 8] |= 1 << (bit % 8);
            }
            (Self::Binary, _) => put_binary(&mut out.bytes, ty, value),
        }
    }
}

/// Closes the open row.
#[inline]
pub fn end_row(out: &mut Outbox) {
    out.end();
}

/// Drops the open row.
pub fn cancel_row(out: &mut Outbox) {
    out.cancel();
}

/// Formats in place, behind a length that is nearly always one byte.
fn put_text(out: &mut Vec<u8>, value: Value<'_>) {
    let start = out.len();
    out.push(0);
    value.write_text(out);
    match out.len() - start - 1 {
        length @ 0..=250 => out[start] = length as u8,
        length => {
            let mut prefix = Vec::new();
            put_length(&mut prefix, length as u64);
            out.splice(start..=start, prefix);
        }
    }
}

/// The column's type decides the layout, since that is what the client was told.
fn put_binary(out: &mut Vec<u8>, ty: &ColumnType, value: Value<'_>) {
    let bits = || match value {
        Value::Int(number) => number.cast_unsigned(),
        Value::UInt(number) => number,
        other => (other.to_f64() as i64).cast_unsigned(),
    };
    match ty {
        ColumnType::Int { bytes, .. } => put_integer(out, *bytes, bits()),
        ColumnType::Year => put_integer(out, 2, bits()),
        ColumnType::Float { .. } => out.extend((value.to_f64() as f32).to_le_bytes()),
        ColumnType::Double { .. } => out.extend(value.to_f64().to_le_bytes()),
        ColumnType::Date | ColumnType::DateTime { .. } | ColumnType::Timestamp { .. } => {
            put_datetime(out, value.to_datetime().unwrap_or_default());
        }
        ColumnType::Time { .. } => put_time(out, value.to_time().unwrap_or(Time(0))),
        _ => put_text(out, value),
    }
}

/// A MEDIUMINT travels in four bytes.
#[inline(always)]
fn put_integer(out: &mut Vec<u8>, bytes: u8, bits: u64) {
    let end = out.len() + usize::from(bytes + u8::from(bytes == 3));
    out.extend_from_slice(&bits.to_le_bytes());
    out.truncate(end);
}

fn put_datetime(out: &mut Vec<u8>, moment: DateTime) {
    let DateTime { year, month, day, hour, minute, second, micros } = moment;
    let ([y0, y1], [m0, m1, m2, m3]) = (year.to_le_bytes(), micros.to_le_bytes());
    put_trimmed(out, &[y0, y1, month, day, hour, minute, second, m0, m1, m2, m3], &[0, 4, 7]);
}

fn put_time(out: &mut Vec<u8>, time: Time) {
    let (negative, hours, minute, second, micros) = time.parts();
    let ([d0, d1, d2, d3], [m0, m1, m2, m3]) = ((hours / 24).to_le_bytes(), micros.to_le_bytes());
    let fields =
        [negative.into(), d0, d1, d2, d3, (hours % 24) as u8, minute, second, m0, m1, m2, m3];
    put_trimmed(out, &fields, &[0, 8]);
}

/// Cuts `fields` to the first of `lengths` that loses only zeros.
fn put_trimmed(out: &mut Vec<u8>, fields: &[u8], lengths: &[usize]) {
    let length = lengths.iter().find(|&&length| fields[length..].iter().all(|&byte| byte == 0));
    put_counted(out, &fields[..*length.unwrap_or(&fields.len())]);
}
