//! A value as it is kept, and the record that holds a row of them on disk.

use integer_encoding::VarInt;

use super::collation::Collation;
use super::decimal::Decimal;
use super::temporal::{DateTime, Time};
use super::types::ColumnType;
use super::value::Value;

/// A value without its type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Null,
    Fixed(i64),
    Bytes(&'a [u8]),
}

/// The room that a type's cells take in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Four,
    Eight,
    Varying,
}

impl ColumnType {
    #[inline]
    pub(in crate::store) fn width(&self) -> Width {
        match *self {
            Self::Int { bytes: ..4, .. } | Self::Int { bytes: 4, unsigned: false, .. } => {
                Width::Four
            }
            Self::Float { .. } | Self::Enum { .. } | Self::Year => Width::Four,
            Self::Char { .. } | Self::VarChar { .. } | Self::Text { .. } | Self::Json => {
                Width::Varying
            }
            Self::Decimal { precision: 19.., .. } => Width::Varying,
            _ => Width::Eight,
        }
    }

    /// The value that a cell of this type stands for.
    #[inline]
    pub(in crate::store) fn value<'a>(&'a self, cell: Cell<'a>) -> Value<'a> {
        match cell {
            Cell::Null => Value::Null,
            Cell::Bytes(bytes) => match *self {
                Self::Decimal { scale, .. } => Value::Decimal(Decimal::from_key(bytes, scale)),
                _ if self.collation() == Some(Collation::Binary) => Value::Bytes(bytes),
                _ => Value::Text(bytes),
            },
            Cell::Fixed(bits) => match *self {
                Self::Int { unsigned: true, .. } => Value::UInt(bits as u64),
                Self::Decimal { scale, .. } => Value::Decimal(Decimal::new(bits.into(), scale)),
                Self::Float { .. } => Value::Float(f32::from_bits(bits as u32)),
                Self::Double { .. } => Value::Double(f64::from_bits(bits as u64)),
                Self::Enum { ref labels, .. } => {
                    Value::Enum(bits as u16, labels[bits as usize - 1].as_bytes())
                }
                Self::Year => Value::Year(bits as u16),
                Self::Date => Value::Date(DateTime::unpack(bits)),
                Self::DateTime { fsp } | Self::Timestamp { fsp } => {
                    Value::DateTime(DateTime::unpack(bits), fsp)
                }
                Self::Time { fsp } => Value::Time(Time(bits), fsp),
                _ => Value::Int(bits),
            },
        }
    }
}

// A record is its cells in turn, each led by a varint that says which kind it is. This is part of
// the stored format.
const NULL: u64 = 0;
const FIXED: u64 = 1;
/// Plus the length.
const BYTES: u64 = 2;

#[inline]
pub fn write_varint(number: impl VarInt, out: &mut Vec<u8>) {
    let mut buffer = [0; 10];
    let len = number.encode_var(&mut buffer);
    out.extend(buffer.into_iter().take(len));
}

#[inline]
pub fn read_varint<T: VarInt>(bytes: &mut &[u8]) -> Option<T> {
    let (number, len) = T::decode_var(bytes)?;
    *bytes = &bytes[len..];
    Some(number)
}

impl<'a> Cell<'a> {
    /// Takes one from the start of a record.
    #[inline]
    pub fn read(record: &mut &'a [u8]) -> Option<Self> {
        Some(match read_varint(record)? {
            NULL => Cell::Null,
            FIXED => Cell::Fixed(read_varint(record)?),
            len => Cell::Bytes(record.split_off(..(len - BYTES) as usize)?),
        })
    }

    /// Appends it to a record.
    #[inline]
    pub fn write(self, record: &mut Vec<u8>) {
        match self {
            Self::Null => record.push(NULL as u8),
            Self::Fixed(bits) => {
                record.push(FIXED as u8);
                write_varint(bits, record);
            }
            Self::Bytes(bytes) => {
                write_varint(BYTES + bytes.len() as u64, record);
                record.extend_from_slice(bytes);
            }
        }
    }
}

/// Appends the first `width` cells of `record` to `cells`, and returns what follows them.
#[inline]
pub fn read_record<'a>(
    mut record: &'a [u8],
    width: usize,
    cells: &mut impl Extend<Cell<'a>>,
) -> Option<&'a [u8]> {
    for _ in 0..width {
        cells.extend([Cell::read(&mut record)?]);
    }
    Some(record)
}

/// Appends one column's new cell to a patch, which is a list of such pairs.
#[inline]
pub fn write_patch(column: usize, cell: Cell<'_>, patch: &mut Vec<u8>) {
    write_varint(column, patch);
    cell.write(patch);
}

/// Appends the columns and the cells of `patch` to `cells`.
#[inline]
pub fn read_patch<'a>(mut patch: &'a [u8], cells: &mut Vec<(usize, Cell<'a>)>) -> Option<()> {
    while !patch.is_empty() {
        cells.push((read_varint(&mut patch)?, Cell::read(&mut patch)?));
    }
    Some(())
}
