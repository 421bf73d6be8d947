//! Dates and times as MySQL has them: zero dates, loose text forms, and times longer than a day.

use jiff::{SignedDuration, Timestamp, civil, tz::Offset};

use super::decimal::split_digits;

const SECOND: i64 = 1_000_000;

/// A date and a time of day, in no zone. The month and the day may be zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub struct DateTime {
    pub year: u16,
    pub month: u8,
    pub day: u8,
    pub hour: u8,
    pub minute: u8,
    pub second: u8,
    pub micros: u32,
}

/// A signed length of time, in microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

fn number(digits: &[u8]) -> Option<u32> {
    std::str::from_utf8(digits).ok()?.parse().ok()
}

/// Reads an optional `.digits` that ends the text, rounded to microseconds.
fn fraction(text: &[u8]) -> Option<i64> {
    let (digits, rest) = text.strip_prefix(b".").map_or((&[][..], text), split_digits);
    let seven = digits.iter().chain(b"0000000").take(7);
    rest.is_empty().then(|| (seven.fold(0, |n, digit| n * 10 + i64::from(digit - b'0')) + 5) / 10)
}

/// Microseconds in the last digit of a fraction of `fsp` digits.
fn tick(fsp: u8) -> u32 {
    10_u32.pow(6 - u32::from(fsp.min(6)))
}

/// MySQL's reading of a year of two digits.
pub(super) fn full_year(year: u32) -> u32 {
    year + if year < 70 { 2000 } else { 1900 }
}

#[inline(always)]
fn write_padded(out: &mut Vec<u8>, before: &[u8], number: u32, width: usize) {
    out.extend_from_slice(before);
    let digit = |place: u32| b'0' + (number / place % 10) as u8;
    match (width, number) {
        (2, ..100) => out.extend_from_slice(&[10, 1].map(digit)),
        (4, ..10_000) => out.extend_from_slice(&[1000, 100, 10, 1].map(digit)),
        _ => {
            let mut buffer = itoa::Buffer::new();
            let digits = buffer.format(number).as_bytes();
            out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
            out.extend_from_slice(digits);
        }
    }
}

impl DateTime {
    /// The present moment in UTC.
    pub fn now() -> Self {
        Self::from_civil(Offset::UTC.to_datetime(Timestamp::now())).unwrap_or_default()
    }

    /// Reads a date with an optional time, with any punctuation or as digits alone.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (first, mut rest) = split_digits(text.trim_ascii());
        let mut fields = [0; 6];
        let year_digits;
        if first.len() > 4 {
            year_digits = match first.len() {
                6 | 12 => 2,
                8 | 14 => 4,
                _ => return None,
            };
            if first.len() < 12 && !rest.is_empty() {
                return None;
            }
            let (year, pairs) = first.split_at(year_digits);
            for (field, digits) in fields.iter_mut().zip([year].into_iter().chain(pairs.chunks(2)))
            {
                *field = number(digits)?;
            }
        } else {
            (year_digits, fields[0]) = (first.len(), number(first)?);
            for (position, field) in fields.iter_mut().enumerate().skip(1) {
                let after = match (position, rest) {
                    (3.., []) => break,
                    (3, [b' ' | b'T', after @ ..]) => after.trim_ascii_start(),
                    // A sign after the hour starts a zone offset, which must not pass for a field.
                    (4.., [b'+' | b'-', ..]) => return None,
                    (_, [mark, after @ ..]) if mark.is_ascii_punctuation() => after,
                    _ => return None,
                };
                let digits;
                (digits, rest) = split_digits(after);
                *field = number(digits)?;
            }
        }
        if year_digits == 2 && fields != [0; 6] {
            fields[0] = full_year(fields[0]);
        }
        let small = |position: usize| u8::try_from(fields[position]).ok();
        let whole = Self {
            year: fields[0] as u16,
            month: small(1)?,
            day: small(2)?,
            hour: small(3)?,
            minute: small(4)?,
            second: small(5)?,
            micros: 0,
        };
        Some(whole).filter(|whole| whole.is_valid())?.with_micros(fraction(rest)?)
    }

    fn with_micros(self, micros: i64) -> Option<Self> {
        let whole = Self { micros: 0, ..self };
        if micros < SECOND {
            Some(Self { micros: micros as u32, ..whole })
        } else {
            whole.add_micros(micros)
        }
    }

    /// Whether each field is in range. A zero month or day passes.
    pub fn is_valid(self) -> bool {
        let filled = Self { month: self.month.max(1), day: self.day.max(1), ..self };
        filled.to_civil().is_some() && (self.year, self.month, self.day) != (0, 2, 29)
    }

    /// Whether this is `0000-00-00 00:00:00`.
    pub fn is_zero(self) -> bool {
        self == Self::default()
    }

    /// Midnight of the same day.
    pub fn date(self) -> Self {
        Self { year: self.year, month: self.month, day: self.day, ..Self::default() }
    }

    /// The time of day.
    pub fn time(self) -> Time {
        Time::from_parts(
            self.hour.into(),
            self.minute.into(),
            self.second.into(),
            self.micros.into(),
        )
    }

    fn to_civil(self) -> Option<civil::DateTime> {
        let [month, day, hour, minute, second] =
            [self.month, self.day, self.hour, self.minute, self.second].map(|field| field as i8);
        let nanos = i32::try_from(u64::from(self.micros) * 1000).ok()?;
        civil::DateTime::new(self.year.try_into().ok()?, month, day, hour, minute, second, nanos)
            .ok()
    }

    fn from_civil(civil: civil::DateTime) -> Option<Self> {
        Some(Self {
            year: civil.year().try_into().ok()?,
            month: civil.month() as u8,
            day: civil.day() as u8,
            hour: civil.hour() as u8,
            minute: civil.minute() as u8,
            second: civil.second() as u8,
            micros: civil.subsec_nanosecond() as u32 / 1000,
        })
    }

    /// Moves in time. `None` from a date with a zero part, or beyond the years 0 to 9999.
    pub fn add_micros(self, micros: i64) -> Option<Self> {
        Self::from_civil(self.to_civil()?.checked_add(SignedDuration::from_micros(micros)).ok()?)
    }

    /// Rounds to `fsp` digits of fraction.
    pub fn round(self, fsp: u8) -> Option<Self> {
        let tick = tick(fsp);
        self.with_micros(((self.micros + tick / 2) / tick * tick).into())
    }

    /// Cuts the fraction to `fsp` digits.
    pub fn truncate(self, fsp: u8) -> Self {
        Self { micros: self.micros - self.micros % tick(fsp), ..self }
    }

    /// One integer that sorts as the value does.
    pub fn pack(self) -> i64 {
        let fields =
            [(self.month, 4), (self.day, 5), (self.hour, 5), (self.minute, 6), (self.second, 6)];
        let seconds = fields
            .iter()
            .fold(i64::from(self.year), |n, &(field, bits)| n << bits | i64::from(field));
        seconds << 20 | i64::from(self.micros)
    }

    /// The reverse of [`pack`](Self::pack).
    pub fn unpack(packed: i64) -> Self {
        let field = |shift: u32, bits: u32| (packed >> shift) & ((1 << bits) - 1);
        Self {
            year: field(46, 14) as u16,
            month: field(42, 4) as u8,
            day: field(37, 5) as u8,
            hour: field(32, 5) as u8,
            minute: field(26, 6) as u8,
            second: field(20, 6) as u8,
            micros: field(0, 20) as u32,
        }
    }

    pub(super) fn write_date(self, out: &mut Vec<u8>) {
        write_padded(out, b"", self.year.into(), 4);
        write_padded(out, b"-", self.month.into(), 2);
        write_padded(out, b"-", self.day.into(), 2);
    }
}

impl Time {
    /// The longest that a TIME column holds: `838:59:59`.
    pub const MAX: Self = Self((839 * 3600 - 1) * SECOND);

    fn from_parts(hours: i64, minutes: i64, seconds: i64, micros: i64) -> Self {
        Self(((hours * 60 + minutes) * 60 + seconds) * SECOND + micros)
    }

    fn as_datetime(text: &[u8]) -> Option<DateTime> {
        let is_long = text.len() >= 12 && (text.contains(&b' ') || !text.contains(&b':'));
        is_long.then(|| DateTime::parse(text))?
    }

    /// Whether [`Time::parse`] finds a date in `text` too, which it drops.
    pub fn is_datetime(text: &[u8]) -> bool {
        Self::as_datetime(text.trim_ascii()).is_some()
    }

    /// Reads `[-][days ]hours:minutes[:seconds][.fraction]`, `[-]hhmmss[.fraction]` or a datetime.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = text.trim_ascii();
        if let Some(moment) = Self::as_datetime(text) {
            return Some(moment.time());
        }
        let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
        let mut rest = text;
        let mut field = |mark: &[u8]| {
            let (digits, after) = split_digits(rest.strip_prefix(mark)?);
            let value = i64::from(number(digits).filter(|&value| value < 100_000_000)?);
            rest = after;
            Some(value)
        };
        let first = field(b"")?;
        let (hours, minutes, seconds) = match (field(b" "), field(b":"), field(b":").unwrap_or(0)) {
            (None, None, _) => (first / 10_000, first / 100 % 100, first % 100),
            (None, Some(minutes), seconds) => (first, minutes, seconds),
            (Some(hours), minutes, seconds) => (first * 24 + hours, minutes.unwrap_or(0), seconds),
        };
        let micros = fraction(rest)?;
        (minutes < 60 && seconds < 60)
            .then(|| Self(sign * Self::from_parts(hours, minutes, seconds, micros).0))
    }

    /// Whether it is negative, then hours, minutes, seconds and microseconds.
    pub fn parts(self) -> (bool, u32, u8, u8, u32) {
        let (seconds, micros) = ((self.0 / SECOND).abs(), (self.0 % SECOND).abs());
        (
            self.0 < 0,
            (seconds / 3600) as u32,
            (seconds / 60 % 60) as u8,
            (seconds % 60) as u8,
            micros as u32,
        )
    }

    /// Rounds to `fsp` digits of fraction.
    pub fn round(self, fsp: u8) -> Self {
        let tick = i64::from(tick(fsp));
        Self(self.0.saturating_add(self.0.signum() * tick / 2) / tick * tick)
    }

    pub(super) fn write_text(self, fsp: u8, out: &mut Vec<u8>) {
        let (negative, hours, minutes, seconds, micros) = self.parts();
        write_padded(out, if negative { b"-" } else { b"" }, hours, 2);
        write_padded(out, b":", minutes.into(), 2);
        write_padded(out, b":", seconds.into(), 2);
        if fsp > 0 {
            write_padded(out, b".", micros / tick(fsp), fsp.min(6).into());
        }
    }
}
