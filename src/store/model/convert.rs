//! Storing a value in a column, as MySQL's strict mode does it.

use super::cell::{Cell, Width};
use super::collation::Collation;
use super::decimal::{Decimal, Numeral, plain_digits};
use super::json;
use super::schema::{Column, ColumnDefault};
use super::temporal::{DateTime, Time, full_year};
use super::types::{ColumnType, int_range};
use super::value::{OwnedValue, Value};
use crate::store::error::{Error, ErrorKind, Result};

const FIRST_TIMESTAMP: DateTime =
    DateTime { year: 1970, month: 1, day: 1, hour: 0, minute: 0, second: 1, micros: 0 };
const LAST_TIMESTAMP: DateTime =
    DateTime { year: 2038, month: 1, day: 19, hour: 3, minute: 14, second: 7, micros: 999_999 };

impl Column {
    /// The value that the column would hold if given `value`.
    pub fn convert(&self, value: Value<'_>) -> Result<OwnedValue> {
        Ok(self.ty.value(self.cell(value, true, &mut Vec::new())?).into())
    }

    /// The value to insert when a statement gives none.
    pub fn default_value(&self, now: DateTime) -> Result<Value<'_>> {
        match (&self.default, &self.ty) {
            (ColumnDefault::Literal(text), ty) if ty.collation() == Some(Collation::Binary) => {
                Ok(Value::Bytes(text))
            }
            (ColumnDefault::Literal(text), _) => Ok(Value::Text(text)),
            (
                ColumnDefault::Now,
                &ColumnType::DateTime { fsp } | &ColumnType::Timestamp { fsp },
            ) => Ok(Value::DateTime(now.truncate(fsp), fsp)),
            _ if self.nullable || self.auto_increment => Ok(Value::Null),
            (_, ColumnType::Enum { labels, .. }) => Ok(Value::Enum(1, labels[0].as_bytes())),
            _ => Err(Error::new(
                ErrorKind::NoDefault,
                format!("Field '{}' doesn't have a default value", self.name),
            )),
        }
    }

    /// Converts `value`. The cell borrows either the value's own string or `scratch`.
    pub(in crate::store) fn cell<'a>(
        &self,
        value: Value<'a>,
        zero_dates: bool,
        scratch: &'a mut Vec<u8>,
    ) -> Result<Cell<'a>> {
        if value.is_null() {
            let refuse =
                || Error::new(ErrorKind::NotNull, format!("Column '{}' cannot be null", self.name));
            return self.nullable.then_some(Cell::Null).ok_or_else(refuse);
        }
        scratch.clear();
        let fixed = match self.ty {
            ColumnType::Int { bytes, unsigned, .. } => {
                let number = self.integer(value)?;
                // Unlike a double, a negative decimal does not round to an unsigned zero.
                let negative = matches!(value, Value::Decimal(exact) if exact.is_negative());
                let fits = int_range(bytes, unsigned).contains(&number) && !(unsigned && negative);
                self.in_range(fits.then_some(number as i64))?
            }
            ColumnType::Decimal { precision, scale, unsigned } => {
                let fits = |number: &Decimal| {
                    number.digits() <= precision.into() && !(unsigned && number.is_negative())
                };
                let number = self.in_range(self.decimal(value, scale)?.filter(fits))?;
                if self.ty.width() == Width::Varying {
                    number.write_key(scratch);
                    return Ok(Cell::Bytes(scratch));
                }
                self.in_range(number.units())? as i64
            }
            ColumnType::Float { unsigned } => {
                ((self.float(value, unsigned, f32::MAX.into())? as f32).to_bits() as i32).into()
            }
            ColumnType::Double { unsigned } => {
                self.float(value, unsigned, f64::MAX)?.to_bits() as i64
            }
            ColumnType::Char { collation, .. }
            | ColumnType::VarChar { collation, .. }
            | ColumnType::Text { collation, .. } => {
                return self.string(value, collation, scratch).map(Cell::Bytes);
            }
            ColumnType::Enum { ref labels, collation } => self.label(value, labels, collation)?,
            ColumnType::Year => self.year(value)?,
            ColumnType::Date => self.moment(value, 0, zero_dates)?.date().pack(),
            ColumnType::DateTime { fsp } | ColumnType::Timestamp { fsp } => {
                self.moment(value, fsp, zero_dates)?.pack()
            }
            ColumnType::Time { fsp } => {
                let time = value.to_time().map(|time| time.round(fsp));
                let time = time.filter(|time| (-Time::MAX.0..=Time::MAX.0).contains(&time.0));
                time.ok_or_else(|| self.incorrect(ErrorKind::BadTemporal, "time", value))?.0
            }
            ColumnType::Json => {
                json::normalize(value.bytes().unwrap_or_default(), scratch).map_err(|cause| {
                    let message = format!(
                        "Invalid JSON text: \"{cause}\" in value for column '{}'",
                        self.name
                    );
                    Error::new(ErrorKind::BadJson, message)
                })?;
                return Ok(Cell::Bytes(scratch));
            }
        };
        Ok(Cell::Fixed(fixed))
    }

    fn refuse(&self, kind: ErrorKind, what: &str) -> Error {
        Error::new(kind, format!("{what} for column '{}'", self.name))
    }

    fn truncated(&self) -> Error {
        self.refuse(ErrorKind::Truncated, "Data truncated")
    }

    fn incorrect(&self, kind: ErrorKind, type_name: &str, value: Value<'_>) -> Error {
        self.refuse(kind, &format!("Incorrect {type_name} value: '{value:.128}'"))
    }

    fn in_range<T>(&self, number: Option<T>) -> Result<T> {
        number.ok_or_else(|| self.refuse(ErrorKind::OutOfRange, "Out of range value"))
    }

    fn integer(&self, value: Value<'_>) -> Result<i128> {
        match value {
            Value::Int(number) => Ok(number.into()),
            Value::UInt(number) => Ok(number.into()),
            Value::Float(_) | Value::Double(_) => self
                .in_range(Some(value.to_f64()).filter(|number| number.is_finite()))
                .map(|number| number.round_ties_even() as i128),
            Value::Text(text) | Value::Bytes(text) => {
                if let Some(plain) = plain_digits(text) {
                    return Ok(plain.into());
                }
                match Numeral::scan(text) {
                    None => Err(self.incorrect(ErrorKind::BadValue, "integer", value)),
                    Some(numeral) if !numeral.rest.is_empty() => Err(self.truncated()),
                    Some(numeral) => self.in_range(numeral.to_decimal(0).and_then(Decimal::units)),
                }
            }
            // A fraction of a second carries into the minutes and hours, not into a 60th second.
            Value::Time(time, 1..) => self.integer(Value::Time(time.round(0), 0)),
            Value::DateTime(moment, 1..) => {
                self.integer(Value::DateTime(self.in_range(moment.round(0))?, 0))
            }
            _ => self.in_range(value.to_decimal().and_then(|number| number.round(0)?.units())),
        }
    }

    fn decimal(&self, value: Value<'_>, scale: u8) -> Result<Option<Decimal>> {
        match value {
            Value::Text(text) | Value::Bytes(text) => match Numeral::scan(text) {
                Some(numeral) if numeral.rest.is_empty() => Ok(numeral.to_decimal(scale)),
                _ => Err(self.incorrect(ErrorKind::BadValue, "decimal", value)),
            },
            Value::Float(_) | Value::Double(_) => self
                .decimal(Value::Text(zmij::Buffer::new().format(value.to_f64()).as_bytes()), scale),
            _ => Ok(value.to_decimal().and_then(|number| number.round(scale))),
        }
    }

    fn float(&self, value: Value<'_>, unsigned: bool, largest: f64) -> Result<f64> {
        let number = match value {
            Value::Text(text) | Value::Bytes(text) => Numeral::scan(text)
                .filter(|numeral| numeral.rest.is_empty())
                .ok_or_else(|| self.incorrect(ErrorKind::BadValue, "DOUBLE", value))?
                .to_f64(),
            _ => value.to_f64(),
        };
        self.in_range((number.abs() <= largest && !(unsigned && number < 0.0)).then_some(number))
    }

    fn year(&self, value: Value<'_>) -> Result<i64> {
        let year = match value {
            Value::Date(moment) | Value::DateTime(moment, _) => moment.year.into(),
            _ => self.integer(value)?,
        };
        // The number 0 and the text '0000' are the zero year, but '0' and '00' are 2000.
        let short = value.bytes().is_some_and(|text| text.len() != 4);
        self.in_range(match year {
            0 if !short => Some(0),
            0..100 => Some(full_year(year as u32).into()),
            1901..=2155 => Some(year as i64),
            _ => None,
        })
    }

    fn moment(&self, value: Value<'_>, fsp: u8, zero_dates: bool) -> Result<DateTime> {
        let allowed = |moment: &DateTime| match self.ty {
            _ if moment.is_zero() => zero_dates,
            _ if moment.month == 0 || moment.day == 0 => {
                zero_dates && !matches!(self.ty, ColumnType::Timestamp { .. })
            }
            ColumnType::Timestamp { .. } => (FIRST_TIMESTAMP..=LAST_TIMESTAMP).contains(moment),
            _ => true,
        };
        let type_name = if self.ty == ColumnType::Date { "date" } else { "datetime" };
        let moment = value.to_datetime().and_then(|moment| moment.round(fsp)).filter(allowed);
        moment.ok_or_else(|| self.incorrect(ErrorKind::BadTemporal, type_name, value))
    }

    fn label(&self, value: Value<'_>, labels: &[String], collation: Collation) -> Result<i64> {
        let number = match value.bytes() {
            Some(text) => find_label(labels, collation, trim_spaces(text))
                .or_else(|| std::str::from_utf8(text).ok()?.trim().parse().ok()),
            None => Some(value.to_f64() as i64),
        };
        number
            .filter(|number| (1..=labels.len() as i64).contains(number))
            .ok_or_else(|| self.truncated())
    }

    fn string<'a>(
        &self,
        value: Value<'a>,
        collation: Collation,
        scratch: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        if let ColumnType::Char { len, collation: Collation::Binary } = self.ty {
            self.write_as_string(value, scratch)?;
            scratch.resize(scratch.len().max(len as usize), 0);
            return self.within_length(scratch, collation);
        }
        let text = match (value, value.bytes()) {
            (Value::Bytes(bytes), _) if collation.charset() == "latin1" => {
                let (decoded, _) = encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes);
                scratch.extend_from_slice(decoded.as_bytes());
                scratch
            }
            (_, Some(text)) => text,
            (_, None) => {
                self.write_as_string(value, scratch)?;
                scratch
            }
        };
        if !collation.holds(text) {
            let odd = text.iter().skip_while(|byte| byte.is_ascii()).take(6);
            let shown: String = odd.map(|byte| format!("\\x{byte:02X}")).collect();
            return Err(self.incorrect(
                ErrorKind::BadValue,
                "string",
                Value::Text(shown.as_bytes()),
            ));
        }
        self.within_length(text, collation)
    }

    /// MySQL may store a FLOAT with the digits of a DOUBLE, and shortens either for TEXT as in an expression.
    fn write_as_string(&self, value: Value<'_>, out: &mut Vec<u8>) -> Result<()> {
        value.write_text(out);
        value.check_as_double()?;
        if matches!(self.ty, ColumnType::Text { .. }) { value.check_as_string(out) } else { Ok(()) }
    }

    /// Drops trailing spaces that do not fit, and all of them for CHAR.
    fn within_length<'a>(&self, text: &'a [u8], collation: Collation) -> Result<&'a [u8]> {
        let binary = collation == Collation::Binary;
        let (text, limit, in_bytes) = match self.ty {
            ColumnType::Char { len, .. } if !binary => (trim_spaces(text), len, false),
            ColumnType::Char { len, .. } | ColumnType::VarChar { len, .. } => (text, len, binary),
            ColumnType::Text { max_bytes, .. } => {
                (text, max_bytes, binary || collation.max_char_bytes() > 1)
            }
            _ => return Ok(text),
        };
        if text.len() <= limit as usize {
            return Ok(text);
        }
        let length = if in_bytes {
            text.len()
        } else {
            text.iter().filter(|&&byte| byte & 0xC0 != 0x80).count()
        };
        let (kept, excess) = text.split_at(text.len() - length.saturating_sub(limit as usize));
        if excess.iter().all(|&byte| byte == b' ' && !binary) {
            return Ok(kept);
        }
        Err(self.refuse(ErrorKind::TooLong, "Data too long"))
    }
}

fn trim_spaces(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)]
}

/// The number of the ENUM label that equals `text`.
pub(super) fn find_label(labels: &[String], collation: Collation, text: &[u8]) -> Option<i64> {
    (1..)
        .zip(labels)
        .find(|(_, label)| collation.compare(label.as_bytes(), text).is_eq())
        .map(|(number, _)| number)
}
