//! Looks at the values on their way to a table, for what the columns would take without a word.
//!
//! A value that is rounded, cut or oddly written gets MySQL's warning. One that `sql_mode` forbids gets an error.

use super::state::Session;
use super::warnings::{Level, Warnings};
use crate::sql::error::{Result, SqlError};
use crate::store::{Column, ColumnType, Time, Value};

/// The dates with zeros that `sql_mode` allows.
#[derive(Clone, Copy, Debug, Default)]
pub struct ZeroDates {
    /// `0000-00-00`.
    pub whole: bool,
    /// A zero month or day in any other date.
    pub partial: bool,
}

impl ZeroDates {
    /// A table's writer allows both kinds or neither, and a [`Review`] tells them apart.
    pub fn allows_any(self) -> bool {
        self.whole || self.partial
    }
}

/// What one statement's values are held to.
#[derive(Clone, Copy)]
pub struct Review {
    zero_dates: ZeroDates,
    keeps_notes: bool,
    /// Under `IGNORE` a duplicate row is skipped, and MySQL has one code for all that it cuts from a value.
    pub ignores: bool,
}

impl Review {
    pub fn new(session: &Session, ignores: bool) -> Self {
        Self {
            zero_dates: session.variables.zero_dates,
            keeps_notes: session.variables.keeps_notes,
            ignores,
        }
    }

    /// Looks at one value of the statement's row number `row`.
    #[inline]
    pub fn value(
        &self,
        column: &Column,
        value: Value<'_>,
        row: u64,
        warnings: &mut Warnings,
    ) -> Result<()> {
        let is_cut = match column.ty {
            _ if value.is_null() => false,
            ColumnType::Decimal { scale, .. } => loses_digits(value, scale),
            ColumnType::VarChar { .. } | ColumnType::Text { .. } => loses_spaces(column, value),
            ColumnType::Time { .. } => value.bytes().is_some_and(Time::is_datetime),
            ColumnType::Date | ColumnType::DateTime { .. } | ColumnType::Timestamp { .. } => {
                self.date(column, value, row, warnings)?
            }
            _ => false,
        };
        if is_cut && self.keeps_notes {
            warnings.add_with(Level::Note, || match column.ty {
                ColumnType::Date | ColumnType::Time { .. } if !self.ignores => {
                    incorrect(column, value, row)
                }
                _ => {
                    let message =
                        format!("Data truncated for column '{}' at row {row}", column.name);
                    SqlError::new(1265, "01000", message)
                }
            });
        }
        Ok(())
    }

    /// Checks a value for a column with a date, and says whether it loses a time of day.
    fn date(
        &self,
        column: &Column,
        value: Value<'_>,
        row: u64,
        warnings: &mut Warnings,
    ) -> Result<bool> {
        let ZeroDates { whole, partial } = self.zero_dates;
        let text = value.bytes();
        let odd = text.and_then(OddDelimiter::first_in);
        let may_lose_time = column.ty == ColumnType::Date
            && text.is_none_or(|text| text.len() > "2000-01-01".len());
        if odd.is_none() && !may_lose_time && whole == partial {
            return Ok(false);
        }
        // The column itself refuses what is no date.
        let Some(moment) = value.to_datetime() else { return Ok(false) };
        if (moment.month == 0 || moment.day == 0)
            && !(if moment.is_zero() { whole } else { partial })
        {
            return Err(incorrect(column, value, row));
        }
        let loses_time = may_lose_time && moment != moment.date();
        if let Some(odd) = odd {
            warnings.add_with(Level::Warning, || odd.warning(value, row));
        }
        Ok(loses_time)
    }
}

fn incorrect(column: &Column, value: Value<'_>, row: u64) -> SqlError {
    let ty = match column.ty {
        ColumnType::Date => "date",
        ColumnType::Time { .. } => "time",
        _ => "datetime",
    };
    let message =
        format!("Incorrect {ty} value: '{value:.128}' for column '{}' at row {row}", column.name);
    SqlError::new(1292, "22007", message)
}

/// Whether `value` has a digit other than zero after the first `scale` of its fraction.
fn loses_digits(value: Value<'_>, scale: u8) -> bool {
    if let Some(text) = value.bytes() {
        // Most texts are settled without reading them as numbers.
        let after_point = text.iter().skip_while(|&&byte| byte != b'.').skip(1).count();
        if after_point <= scale.into() && !text.iter().any(u8::is_ascii_alphabetic) {
            return false;
        }
    }
    // What has no exact form has far more digits than any column.
    value
        .to_decimal()
        .is_none_or(|exact| exact.scale() > scale && exact.round(scale) != Some(exact))
}

/// Whether `value` ends with spaces that do not fit.
fn loses_spaces(column: &Column, value: Value<'_>) -> bool {
    let spaces = |text: &[u8]| text.iter().rev().take_while(|&&byte| byte == b' ').count();
    let (ColumnType::VarChar { len: limit, .. } | ColumnType::Text { max_bytes: limit, .. }) =
        column.ty
    else {
        return false;
    };
    let Some(text) =
        value.bytes().filter(|text| text.len() > limit as usize && text.ends_with(b" "))
    else {
        return false;
    };
    column
        .convert(value)
        .is_ok_and(|kept| kept.as_value().bytes().is_some_and(|kept| spaces(kept) < spaces(text)))
}

/// A mark in a date that is not the standard one. `04/03/24` is in 2004, which its writer may not expect.
struct OddDelimiter {
    position: usize,
    found: u8,
    /// The standard mark, if one belongs there.
    expected: Option<u8>,
}

impl OddDelimiter {
    fn first_in(text: &[u8]) -> Option<Self> {
        let odd =
            |position: usize, expected| Some(Self { position, found: text[position], expected });
        if text.first()?.is_ascii_whitespace() {
            return odd(0, None);
        }
        let end = text.trim_ascii_end().len();
        let mut marks = (0..end).filter(|&at| !text[at].is_ascii_digit());
        // Digits alone, as in `20200102030405.6`, have no marks between their fields.
        let has_marks = marks.clone().next().is_some_and(|first| first <= "2000".len());
        for &standard in if has_marks { &b"-- ::"[..] } else { &[] } {
            let Some(at) = marks.next() else { break };
            if text[at] != standard && (standard, text[at]) != (b' ', b'T') {
                return odd(at, Some(standard));
            } else if at + 1 < end && text[at + 1].is_ascii_whitespace() {
                return odd(at + 1, None);
            }
        }
        if end < text.len() { odd(end, None) } else { None }
    }

    fn warning(&self, value: Value<'_>, row: u64) -> SqlError {
        let (code, verdict) = match self.expected {
            Some(mark) => {
                (4095, format!("is deprecated. Prefer the standard '{}'.", char::from(mark)))
            }
            None => (4096, "is superfluous and is deprecated. Please remove.".into()),
        };
        let (found, position) = (self.found.escape_ascii(), self.position);
        let place = format!("in position {position} in datetime value '{value:.128}' at row {row}");
        SqlError::general(code, format!("Delimiter '{found}' {place} {verdict}"))
    }
}
