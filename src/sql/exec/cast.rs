//! The conversions that a plan spells out.

use bumpalo::Bump;

use super::compare::integer;
use crate::sql::error::{Result, SqlError, excerpt};
use crate::sql::plan::expr::Cast;
use crate::store::{Collation, ColumnType, DateTime, Decimal, EXACT_DOUBLES, Time, Value};

#[inline(always)]
pub fn apply<'a>(
    cast: &Cast,
    value: Value<'a>,
    strict: bool,
    arena: &'a Bump,
) -> Result<Value<'a>> {
    let incorrect = |ty: &str| {
        SqlError::general(
            1525,
            format!("Incorrect {ty} value: '{}'", excerpt(value.to_string().as_bytes())),
        )
    };
    Ok(match cast {
        _ if value.is_null() => Value::Null,
        Cast::To(ColumnType::Decimal { scale, .. }) if matches!(value, Value::Decimal(exact) if exact.scale() == *scale) => {
            value
        }
        Cast::To(ty) => {
            let result = conform(ty, value, arena)
                .ok_or_else(|| SqlError::out_of_range(&ty.to_string().to_uppercase()))?;
            result.bytes().map_or(Ok(()), |text| value.check_as_string(text))?;
            result
        }
        Cast::Number | Cast::NumberOrBlank
            if let Some(exact) = value.bytes().and_then(exact_number) =>
        {
            exact
        }
        Cast::Number | Cast::NumberOrBlank | Cast::Double => match value {
            // A write must not take 'abc' for 0, or `DELETE ... WHERE name = 0` would empty a table.
            Value::Text(text) | Value::Bytes(text) if strict && !is_number(text, cast) => {
                return Err(SqlError::new(
                    1292,
                    "22007",
                    format!("Truncated incorrect DOUBLE value: '{}'", excerpt(text)),
                ));
            }
            _ if *cast != Cast::Double
                && let Some(exact) = value.to_decimal() =>
            {
                Value::Decimal(exact)
            }
            _ => Value::Double(value.to_f64()),
        },
        Cast::AtMost(scale) => match value {
            Value::Decimal(exact) if exact.scale() > *scale => Value::Decimal(
                exact.round(*scale).ok_or_else(|| SqlError::out_of_range("DECIMAL"))?,
            ),
            _ => value,
        },
        // MySQL compares these as integers or as doubles, depending on the clause and the value.
        Cast::BesideBigint if (EXACT_DOUBLES..=u64::MAX as f64).contains(&value.to_f64().abs()) => {
            return Err(SqlError::unsupported(format_args!(
                "comparing a BIGINT column with the floating-point number {value}; write it as an integer"
            )));
        }
        Cast::BesideBigint => value,
        Cast::ExactFloat => value.check_as_double().map(|()| value)?,
        Cast::AllDigits => Value::Double(all_digits(value.to_f64() as f32)),
        Cast::Hex => match value.bytes() {
            Some(bytes) if bytes.len() <= 8 => {
                Value::UInt(bytes.iter().fold(0, |n, &byte| n << 8 | u64::from(byte)))
            }
            _ => return Err(SqlError::out_of_range("BIGINT UNSIGNED")),
        },
        Cast::DateTime => {
            Value::DateTime(value.to_datetime().ok_or_else(|| incorrect("DATETIME"))?, 6)
        }
        Cast::Time => Value::Time(value.to_time().ok_or_else(|| incorrect("TIME"))?, 6),
        Cast::Lower => match value {
            Value::Text(text) | Value::Enum(_, text) => {
                Value::Text(arena.alloc_str(&lower(text)?).as_bytes())
            }
            binary => binary,
        },
        Cast::Literal(ty) => {
            typed_literal(ty, value.bytes().unwrap_or_default()).ok_or_else(|| {
                incorrect(match ty {
                    ColumnType::Date => "DATE",
                    ColumnType::Time { .. } => "TIME",
                    _ => "DATETIME",
                })
            })?
        }
        Cast::Year { whole } => year(value, *whole).ok_or_else(|| incorrect("YEAR"))?,
        Cast::Repertoire(collation) => match value.bytes() {
            Some(text) if is_text_in(*collation, value) => Value::Text(text),
            _ => {
                return Err(SqlError::general(
                    1267,
                    format!(
                        "Illegal mix of collations: a string is not valid {}",
                        collation.charset()
                    ),
                ));
            }
        },
    })
}

/// Bytes are taken as they are, and text is held as UTF-8, so other bytes than ASCII need a UTF-8 character set.
fn is_text_in(collation: Collation, value: Value<'_>) -> bool {
    let text = value.bytes().unwrap_or_default();
    let same_encoding =
        !matches!(value, Value::Bytes(_)) || collation.charset().starts_with("utf8");
    text.is_ascii() || (same_encoding && str::from_utf8(text).is_ok() && collation.holds(text))
}

/// Lowers the letters on which all of MySQL's collations agree.
fn lower(text: &[u8]) -> Result<String> {
    let lower = |letter: char| match (letter, letter.to_lowercase().next().unwrap_or(letter)) {
        (..='\u{FF}' | '\u{391}'..='\u{3A9}' | '\u{400}'..='\u{42F}', lowered) => Ok(lowered),
        (_, lowered) if lowered == letter => Ok(letter),
        _ => Err(SqlError::unsupported(format_args!("LOWER of '{letter}'"))),
    };
    String::from_utf8_lossy(text).chars().map(lower).collect()
}

/// The double with the fewest digits that a FLOAT column stores as `number`.
fn all_digits(number: f32) -> f64 {
    let shortest = zmij::Buffer::new().format(number).parse::<f64>().ok();
    // Those digits are rounded twice on their way back, and those of the largest FLOAT are out of its range.
    let restores = |short: &f64| *short as f32 == number && short.abs() <= f32::MAX.into();
    shortest.filter(restores).unwrap_or(number.into())
}

fn is_number(text: &[u8], cast: &Cast) -> bool {
    let text = text.trim_ascii();
    text.is_empty() && *cast != Cast::Number
        || str::from_utf8(text).is_ok_and(|text| text.parse::<f64>().is_ok_and(f64::is_finite))
}

fn exact_number(text: &[u8]) -> Option<Value<'static>> {
    let text = text.trim_ascii();
    let whole = str::from_utf8(text).ok()?.parse().map(Value::Int).ok();
    whole.or_else(|| Decimal::parse(text).map(Value::Decimal))
}

/// `text` as a value of `ty`, if it has all the parts of one and no others.
fn typed_literal(ty: &ColumnType, text: &[u8]) -> Option<Value<'static>> {
    let (text, moment) = (text.trim_ascii(), DateTime::parse(text));
    let has_clock = text.contains(&b' ') || text.contains(&b'T') || text.len() >= 12;
    match *ty {
        ColumnType::Date if !has_clock => moment.map(Value::Date),
        ColumnType::DateTime { fsp } if has_clock => Some(Value::DateTime(moment?, fsp)),
        ColumnType::Time { fsp } if !Time::is_datetime(text) => {
            let time = Time::parse(text).filter(|time| time.0.abs() <= Time::MAX.0)?;
            Some(Value::Time(time, fsp))
        }
        _ => None,
    }
}

/// A constant beside a YEAR, where two digits stand for 1970 to 2069.
fn year(value: Value<'_>, whole: bool) -> Option<Value<'_>> {
    let number = match value.bytes().map_or(Some(value), |text| exact_number(text))? {
        Value::Decimal(exact) if whole && let Some(units) = exact.round(0)?.units() => {
            units.try_into().map_or(Value::Decimal(exact), Value::Int)
        }
        // MySQL rounds a decimal here, but cuts a double.
        Value::Double(inexact) if whole => Value::Int(inexact as i64),
        number => number,
    };
    Some(match integer(&number) {
        Some(0) if value.bytes().is_some_and(|text| text.len() != 4) => Value::Int(2000),
        Some(short @ 1..=69) => Value::Int(2000 + short as i64),
        Some(short @ 70..=99) => Value::Int(1900 + short as i64),
        None if (0.0..100.0).contains(&number.to_f64()) => return None,
        _ => number,
    })
}

/// `value` in the form that a column of type `ty` has.
fn conform<'a>(ty: &ColumnType, value: Value<'a>, arena: &'a Bump) -> Option<Value<'a>> {
    Some(match *ty {
        ColumnType::Int { unsigned: false, .. } => Value::Int(integer(&value)?.try_into().ok()?),
        ColumnType::Int { unsigned: true, .. } => Value::UInt(integer(&value)?.try_into().ok()?),
        ColumnType::Decimal { scale, .. } => {
            // A number that is too wide to be padded is shown with the digits that it has.
            let exact = value.to_decimal()?;
            Value::Decimal(exact.round(scale).or((exact.scale() < scale).then_some(exact))?)
        }
        ColumnType::Float { .. } => Value::Float(value.to_f64() as f32),
        ColumnType::Double { .. } => Value::Double(value.to_f64()),
        ColumnType::Date => Value::Date(value.to_datetime()?.date()),
        ColumnType::DateTime { fsp } | ColumnType::Timestamp { fsp } => {
            Value::DateTime(value.to_datetime()?, fsp)
        }
        ColumnType::Time { fsp } => Value::Time(value.to_time()?.round(fsp), fsp),
        ColumnType::Year | ColumnType::Json | ColumnType::Enum { .. } => value,
        ColumnType::Char { collation, .. }
        | ColumnType::VarChar { collation, .. }
        | ColumnType::Text { collation, .. } => {
            let text =
                value.bytes().unwrap_or_else(|| arena.alloc_str(&value.to_string()).as_bytes());
            if collation == Collation::Binary { Value::Bytes(text) } else { Value::Text(text) }
        }
    })
}
