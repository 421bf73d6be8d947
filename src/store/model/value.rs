//! SQL values, their text form, and MySQL's loose readings of one kind as another.

use std::fmt;
use std::io::Write;

use super::decimal::{Decimal, Numeral};
use super::temporal::{DateTime, Time};
use crate::store::error::{Error, Result};

/// A value that borrows its string. `==` compares structure; it is not SQL's comparison.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub enum Value<'a> {
    #[default]
    Null,
    Int(i64),
    UInt(u64),
    Float(f32),
    Double(f64),
    Decimal(Decimal),
    /// UTF-8, whatever the character set of its column.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    /// The label's number, from 1, and the label.
    Enum(u16, &'a [u8]),
    Year(u16),
    Date(DateTime),
    /// With the digits of fraction to show. A TIMESTAMP is in UTC.
    DateTime(DateTime, u8),
    /// With the digits of fraction to show.
    Time(Time, u8),
}

impl<'a> Value<'a> {
    /// Whether it is NULL.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The bytes of a string of any kind.
    #[inline]
    pub fn bytes(&self) -> Option<&'a [u8]> {
        match *self {
            Self::Text(bytes) | Self::Bytes(bytes) | Self::Enum(_, bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The bytes in its string, or 0 if it is none.
    #[inline]
    pub fn string_len(&self) -> usize {
        self.bytes().map_or(0, <[u8]>::len)
    }

    /// The same value over another string.
    fn with_bytes<'b>(&self, bytes: &'b [u8]) -> Value<'b> {
        match *self {
            Self::Null => Value::Null,
            Self::Int(number) => Value::Int(number),
            Self::UInt(number) => Value::UInt(number),
            Self::Float(number) => Value::Float(number),
            Self::Double(number) => Value::Double(number),
            Self::Decimal(number) => Value::Decimal(number),
            Self::Text(_) => Value::Text(bytes),
            Self::Bytes(_) => Value::Bytes(bytes),
            Self::Enum(number, _) => Value::Enum(number, bytes),
            Self::Year(year) => Value::Year(year),
            Self::Date(date) => Value::Date(date),
            Self::DateTime(moment, fsp) => Value::DateTime(moment, fsp),
            Self::Time(time, fsp) => Value::Time(time, fsp),
        }
    }

    /// Appends the text that MySQL sends for it.
    pub fn write_text(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Null => out.extend_from_slice(b"NULL"),
            Self::Int(number) => {
                out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes())
            }
            Self::UInt(number) => {
                out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes())
            }
            Self::Float(number) if write_plain(number, FLOAT_DIGITS, out) => {}
            Self::Double(number) if write_plain(number, usize::MAX, out) => {}
            Self::Float(number) => write_float(format_args!("{number:.*e}", FLOAT_DIGITS - 1), out),
            // Of two shortest forms that are equally near, `zmij` takes the even one, as MySQL does and `{:e}` does not.
            Self::Double(number) => {
                write_float(format_args!("{}", zmij::Buffer::new().format(number)), out)
            }
            Self::Decimal(number) => number.write_text(out),
            Self::Text(bytes) | Self::Bytes(bytes) | Self::Enum(_, bytes) => {
                out.extend_from_slice(bytes)
            }
            Self::Year(year) => drop(write!(out, "{year:04}")),
            Self::Date(date) => date.write_date(out),
            Self::DateTime(moment, fsp) => {
                moment.write_date(out);
                out.push(b' ');
                moment.time().write_text(fsp, out);
            }
            Self::Time(time, fsp) => time.write_text(fsp, out),
        }
    }

    /// Its value in arithmetic on doubles. Text counts as the number it starts with, or 0.
    pub fn to_f64(&self) -> f64 {
        match *self {
            Self::Int(number) => number as f64,
            Self::UInt(number) => number as f64,
            Self::Float(number) => number.into(),
            Self::Double(number) => number,
            Self::Text(text) | Self::Bytes(text) => Numeral::scan(text)
                .map_or(0.0, |numeral| numeral.to_f64().clamp(f64::MIN, f64::MAX)),
            _ => self.to_decimal().map_or(0.0, Decimal::to_f64),
        }
    }

    /// Refuses `text`, its written form, as a string if MySQL would shorten it. How it does that depends on the plan.
    pub fn check_as_string(&self, text: &[u8]) -> Result<()> {
        match (self, text.len()) {
            (Self::Float(_), 13..) | (Self::Double(_), 23..) => Err(Error::unsupported(
                format_args!("a floating-point number as long as {self} as a string"),
            )),
            _ => Ok(()),
        }
    }

    /// Refuses a FLOAT that a DOUBLE would show with more digits, where MySQL may make a string of either.
    pub fn check_as_double(&self) -> Result<()> {
        match *self {
            Self::Float(number) if Self::Double(number.into()).to_string() != self.to_string() => {
                Err(Error::unsupported(format_args!("the inexact FLOAT {self} as a string here")))
            }
            _ => Ok(()),
        }
    }

    /// Its exact value as a number, where dates and times count as their digits.
    pub fn to_decimal(&self) -> Option<Decimal> {
        let date_digits = |date: DateTime| {
            i128::from(date.year) * 10_000 + i128::from(date.month) * 100 + i128::from(date.day)
        };
        let time_digits = |time: Time| {
            let (_, hours, minutes, seconds, micros) = time.parts();
            let whole =
                i128::from(hours) * 10_000 + i128::from(minutes) * 100 + i128::from(seconds);
            (whole * 1_000_000 + i128::from(micros)) * i128::from(time.0.signum())
        };
        match *self {
            Self::Null => None,
            Self::Int(number) => Some(number.into()),
            Self::UInt(number) => Some(number.into()),
            Self::Float(_) | Self::Double(_) => Decimal::from_f64(self.to_f64()),
            Self::Decimal(number) => Some(number),
            Self::Text(text) | Self::Bytes(text) => {
                Decimal::parse(Numeral::scan(text).map_or(b"0", |numeral| numeral.text))
            }
            Self::Enum(number, _) | Self::Year(number) => Some(u64::from(number).into()),
            Self::Date(date) => Some(date_digits(date).into()),
            Self::DateTime(moment, fsp) => {
                let units = date_digits(moment) * 1_000_000_000_000 + time_digits(moment.time());
                Decimal::new(units, 6).truncate(fsp)
            }
            Self::Time(time, fsp) => Decimal::new(time_digits(time), 6).truncate(fsp),
        }
    }

    /// Its reading as a date and time, if it has one.
    pub fn to_datetime(&self) -> Option<DateTime> {
        match *self {
            Self::Date(moment) | Self::DateTime(moment, _) => Some(moment).filter(|m| m.is_valid()),
            Self::Text(text) | Self::Bytes(text) | Self::Enum(_, text) => DateTime::parse(text),
            Self::Time(time, _) => DateTime::now().date().add_micros(time.0),
            _ => {
                // A number has lost the leading zeros of its year.
                let text = self.to_decimal()?.to_string();
                let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
                let padded = match whole.len() {
                    ..=6 => format!("{whole:0>6}"),
                    7..=8 => whole.to_owned(),
                    _ => format!("{whole:0>12}.{fraction}"),
                };
                DateTime::parse(padded.as_bytes())
            }
        }
    }

    /// Its reading as a time, if it has one.
    pub fn to_time(&self) -> Option<Time> {
        match *self {
            Self::Time(time, _) => Some(time),
            Self::Date(moment) | Self::DateTime(moment, _) => Some(moment.time()),
            Self::Text(text) | Self::Bytes(text) | Self::Enum(_, text) => Time::parse(text),
            _ => Time::parse(self.to_decimal()?.to_string().as_bytes()),
        }
    }
}

/// The most digits that MySQL shows of a FLOAT.
const FLOAT_DIGITS: usize = 6;

/// Writes a number of ordinary size, unless its shortest form has more than `most` digits.
fn write_plain<F: zmij::Float + Into<f64>>(number: F, most: usize, out: &mut Vec<u8>) -> bool {
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format(number).as_bytes();
    let text = text.strip_suffix(b".0").unwrap_or(text);
    let digits = || text.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_plain =
        (1e-4..1e12).contains(&number.into().abs()) && (text.len() <= most || digits() <= most);
    if is_plain {
        out.extend_from_slice(text);
    }
    is_plain
}

/// Lays out a `numeral` as MySQL does: plainly, unless that takes over 15 zeros or places.
fn write_float(numeral: fmt::Arguments<'_>, out: &mut Vec<u8>) {
    let mut buffer = std::io::Cursor::new([0; 32]);
    buffer.write_fmt(numeral).expect("a double takes at most 24 bytes");
    let text =
        std::str::from_utf8(&buffer.get_ref()[..buffer.position() as usize]).unwrap_or_default();
    let (sign, text) = text.split_at(usize::from(text.starts_with('-')));
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut all = [b'0'; 32];
    all.iter_mut().zip(whole.bytes().chain(fraction.bytes())).for_each(|(to, digit)| *to = digit);
    let zeros = all.iter().position(|&digit| digit != b'0').unwrap_or(0);
    let (first, rest) = std::str::from_utf8(&all[zeros..]).unwrap_or("0").split_at(1);
    let rest = rest.trim_end_matches('0');
    let exponent = exponent.parse().unwrap_or(0) + whole.len() as i32 - 1 - zeros as i32;
    let places = exponent.unsigned_abs() as usize;
    let point = if rest.is_empty() { "" } else { "." };
    let _ = match exponent {
        0.. if rest.len() > places => {
            write!(out, "{sign}{first}{}.{}", &rest[..places], &rest[places..])
        }
        0..15 => write!(out, "{sign}{first}{rest:0<places$}"),
        -15..0 => write!(out, "{sign}0.{first:0>places$}{rest}"),
        _ => write!(out, "{sign}{first}{point}{rest}e{exponent}"),
    };
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write_text(&mut text);
        f.pad(&String::from_utf8_lossy(&text))
    }
}

/// A value that owns its string.
#[derive(Clone, Debug, Default)]
pub struct OwnedValue {
    shape: Value<'static>,
    bytes: Box<[u8]>,
}

impl OwnedValue {
    /// Borrows it.
    #[inline]
    pub fn as_value(&self) -> Value<'_> {
        self.shape.with_bytes(&self.bytes)
    }
}

// Not derived: that would compare an empty string in every value, which `memcmp` is slow to do.
impl PartialEq for OwnedValue {
    fn eq(&self, other: &Self) -> bool {
        self.as_value() == other.as_value()
    }
}

impl From<Value<'_>> for OwnedValue {
    fn from(value: Value<'_>) -> Self {
        Self { shape: value.with_bytes(&[]), bytes: value.bytes().unwrap_or_default().into() }
    }
}
