//! The values that a client binds to a prepared statement.

use std::collections::BTreeMap;

use super::capability::Capabilities;
use super::primitives::{Malformed, Reader};
use super::types;
use crate::store::{DateTime, Time, Value};

/// One bound value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Param<'a> {
    /// A number, a date or time, text, or NULL.
    Value(Value<'a>),
    /// The bytes of a BLOB.
    Binary(&'a [u8]),
    /// The digits of a DECIMAL.
    Decimal(&'a [u8]),
}

#[derive(Clone, Copy)]
struct ParamType {
    code: u8,
    unsigned: bool,
}

/// What one prepared statement remembers of its parameters between packets.
#[derive(Default)]
pub struct Bindings {
    /// Clients may send the types with the first execution only.
    types: Vec<ParamType>,
    /// Values that were sent ahead in pieces, by parameter.
    pub long_data: BTreeMap<usize, Vec<u8>>,
}

impl Bindings {
    /// Reads the body of an execute packet, and hands each of the `count` parameters to `bind`.
    #[inline]
    pub fn decode<E: From<Malformed>>(
        &mut self,
        body: &[u8],
        count: usize,
        agreed: Capabilities,
        mut bind: impl FnMut(Param<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut packet = Reader(body);
        // A client that asks for a cursor sees from the reply's status that it got all the rows.
        let _cursor_and_iterations = packet.array::<5>()?;
        if count == 0 {
            return Ok(());
        }
        // Query attributes follow the parameters, and mean nothing to this server.
        let named = agreed.has(Capabilities::QUERY_ATTRIBUTES);
        let sent = if named { packet.length()? } else { count };
        let nulls = read_nulls_and_types(&mut packet, sent, named, &mut self.types)?;
        let types = self.types.get(..count).filter(|_| sent >= count);
        let types = types.ok_or(Malformed("some parameters have no type"))?;
        for (index, &ty) in types.iter().enumerate() {
            bind(match self.long_data.get(&index) {
                Some(bytes) => string(ty, bytes)?,
                None if is_set(nulls, index) => Param::Value(Value::Null),
                None => read_value(&mut packet, ty)?,
            })?;
        }
        Ok(())
    }
}

/// Moves past the attributes that stand before the text of a query.
pub(super) fn skip_attributes(packet: &mut Reader<'_>) -> Result<(), Malformed> {
    let (count, _sets) = (packet.length()?, packet.length()?);
    if count > 0 {
        let mut types = Vec::new();
        let nulls = read_nulls_and_types(packet, count, true, &mut types)?;
        for (_, ty) in types.into_iter().enumerate().filter(|&(index, _)| !is_set(nulls, index)) {
            read_value(packet, ty)?;
        }
    }
    Ok(())
}

fn is_set(bitmap: &[u8], index: usize) -> bool {
    bitmap[index / 8] >> (index % 8) & 1 == 1
}

#[inline]
fn read_nulls_and_types<'a>(
    packet: &mut Reader<'a>,
    count: usize,
    named: bool,
    types: &mut Vec<ParamType>,
) -> Result<&'a [u8], Malformed> {
    let nulls = packet.bytes(count.div_ceil(8))?;
    if packet.u8()? != 0 {
        types.clear();
        for _ in 0..count {
            let [code, flags] = packet.array()?;
            types.push(ParamType { code, unsigned: flags & 0x80 != 0 });
            if named {
                packet.counted()?;
            }
        }
    }
    Ok(nulls)
}

#[inline]
fn read_value<'a>(packet: &mut Reader<'a>, ty: ParamType) -> Result<Param<'a>, Malformed> {
    let integer = |bits: u64, width: u32| {
        let signed = (bits << (64 - width)).cast_signed() >> (64 - width);
        if ty.unsigned { Value::UInt(bits) } else { Value::Int(signed) }
    };
    let value = match ty.code {
        types::LONGLONG => integer(u64::from_le_bytes(packet.array()?), 64),
        types::LONG | types::INT24 => integer(packet.u32()?.into(), 32),
        types::SHORT | types::YEAR => integer(packet.u16()?.into(), 16),
        types::TINY => integer(packet.u8()?.into(), 8),
        types::FLOAT => Value::Float(finite(f32::from_le_bytes(packet.array()?))?),
        types::DOUBLE => Value::Double(finite(f64::from_le_bytes(packet.array()?))?),
        types::NULL => Value::Null,
        types::DATE => Value::Date(read_datetime(packet)?.date()),
        types::DATETIME | types::TIMESTAMP => {
            let moment = read_datetime(packet)?;
            Value::DateTime(moment, if moment.micros == 0 { 0 } else { 6 })
        }
        types::TIME => read_time(packet)?,
        _ => return string(ty, packet.counted()?),
    };
    Ok(Param::Value(value))
}

fn finite<F: Copy + Into<f64>>(number: F) -> Result<F, Malformed> {
    number.into().is_finite().then_some(number).ok_or(Malformed("a parameter is NaN or infinite"))
}

fn string(ty: ParamType, bytes: &[u8]) -> Result<Param<'_>, Malformed> {
    use types::*;
    match ty.code {
        VARCHAR | VAR_STRING | STRING | ENUM | SET | JSON => Ok(Param::Value(Value::Text(bytes))),
        TINY_BLOB..=BLOB | BIT => Ok(Param::Binary(bytes)),
        DECIMAL | NEWDECIMAL => Ok(Param::Decimal(bytes)),
        _ => Err(Malformed("a parameter has a type that cannot be bound")),
    }
}

/// Dates and times leave out trailing fields that are zero.
fn padded<const N: usize>(packet: &mut Reader<'_>) -> Result<[u8; N], Malformed> {
    let (sent, mut fields) = (packet.counted()?, [0; N]);
    let start = fields.get_mut(..sent.len()).ok_or(Malformed("a date or time is too long"))?;
    start.copy_from_slice(sent);
    Ok(fields)
}

fn read_datetime(packet: &mut Reader<'_>) -> Result<DateTime, Malformed> {
    let [y0, y1, month, day, hour, minute, second, micros @ ..] = padded::<11>(packet)?;
    let (year, micros) = (u16::from_le_bytes([y0, y1]), u32::from_le_bytes(micros));
    let moment = DateTime { year, month, day, hour, minute, second, micros };
    (moment.is_valid() || moment.is_zero())
        .then_some(moment)
        .ok_or(Malformed("a date is not valid"))
}

fn read_time(packet: &mut Reader<'_>) -> Result<Value<'static>, Malformed> {
    const MAX_HOURS: i64 = 838;
    let [negative, d0, d1, d2, d3, hour, minute, second, micros @ ..] = padded::<12>(packet)?;
    let hours = i64::from(u32::from_le_bytes([d0, d1, d2, d3])) * 24 + i64::from(hour);
    let micros = i64::from(u32::from_le_bytes(micros));
    if hours > MAX_HOURS || minute > 59 || second > 59 || micros > 999_999 {
        return Err(Malformed("a time is out of range"));
    }
    let total = ((hours * 60 + i64::from(minute)) * 60 + i64::from(second)) * 1_000_000 + micros;
    Ok(Value::Time(
        Time(if negative == 0 { total } else { -total }),
        if micros == 0 { 0 } else { 6 },
    ))
}
