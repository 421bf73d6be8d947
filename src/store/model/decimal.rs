//! Exact decimal numbers of up to 65 digits.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::io::Write;
use std::ops::Neg;

use ethnum::I256;

/// A whole number of units of `10^-scale`. Equality, order and hashing are numeric.
// Packed, so that the 16-byte alignment of the units does not widen every `Value`.
#[derive(Clone, Copy)]
#[repr(Rust, packed)]
pub struct Decimal {
    units: I256,
    scale: u8,
}

/// Every number of this many digits fits in the units.
const WIDEST: u32 = 76;
/// Every number of this many digits fits in an `i64`, whose arithmetic is far quicker.
const NARROW: usize = 18;

fn power_of_ten(exponent: u32) -> Option<I256> {
    match 10_u64.checked_pow(exponent) {
        Some(small) => Some(small.into()),
        None => product(10_u64.pow(19).into(), power_of_ten(exponent - 19)?),
    }
}

#[inline]
fn narrow(wide: I256) -> Option<i128> {
    let (high, low) = wide.into_words();
    (high == low >> 127).then_some(low)
}

/// Most factors are small, and checking a wide product for overflow is slow.
#[inline]
fn product(a: I256, b: I256) -> Option<I256> {
    let small = |wide| i64::try_from(narrow(wide)?).ok();
    match (small(a), small(b)) {
        (Some(a), Some(b)) => Some((i128::from(a) * i128::from(b)).into()),
        _ => a.checked_mul(b),
    }
}

fn divide_rounding(dividend: I256, divisor: I256) -> Option<I256> {
    let (quotient, rest) = dividend.checked_div_rem(divisor)?;
    let (rest, whole) = (rest.unsigned_abs(), divisor.unsigned_abs());
    let away = if rest >= whole - rest { dividend.signum() * divisor.signum() } else { I256::ZERO };
    quotient.checked_add(away)
}

/// The parts of a number in text: `[sign] whole [. fraction] [e exponent]`.
pub(super) struct Numeral<'a> {
    negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
    /// The numeral itself, and what follows it.
    pub text: &'a [u8],
    pub rest: &'a [u8],
}

pub(super) fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

/// The value of a text of 1 to 18 digits and nothing else.
#[inline]
pub(super) fn plain_digits(text: &[u8]) -> Option<i64> {
    let digit = |n: i64, byte: &u8| byte.is_ascii_digit().then(|| n * 10 + i64::from(byte - b'0'));
    (1..=NARROW).contains(&text.len()).then(|| text.iter().try_fold(0, digit))?
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

impl<'a> Numeral<'a> {
    /// The number that `text` starts with, spaces aside.
    pub fn scan(text: &'a [u8]) -> Option<Self> {
        let text = text.trim_ascii();
        let (negative, rest) = split_sign(text);
        let (whole, rest) = split_digits(rest);
        let (fraction, mut rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let mut exponent = 0;
        if let [b'e' | b'E', tail @ ..] = rest {
            let (minus, tail) = split_sign(tail);
            let (digits, tail) = split_digits(tail);
            if !digits.is_empty() {
                let size =
                    digits.iter().fold(0, |n, d| (n * 10 + i64::from(d - b'0')).min(1 << 40));
                (exponent, rest) = (if minus { -size } else { size }, tail);
            }
        }
        let text = &text[..text.len() - rest.len()];
        Some(Self { negative, whole, fraction, exponent, text, rest })
    }

    pub fn to_f64(&self) -> f64 {
        String::from_utf8_lossy(self.text).parse().unwrap_or_default()
    }

    /// Rounds to `scale` digits after the point. `None` if that is too wide.
    pub fn to_decimal(&self, scale: u8) -> Option<Decimal> {
        let kept = self.whole.len() as i64 + self.exponent + i64::from(scale);
        let mut digits = self.whole.iter().chain(self.fraction).map(|digit| digit - b'0');
        let narrow = kept.clamp(0, NARROW as i64);
        let first = (0..narrow).fold(0, |n, _| n * 10 + i64::from(digits.next().unwrap_or(0)));
        let mut units = I256::from(first);
        for _ in narrow..kept {
            let digit = match digits.next() {
                None if units == 0 => break,
                digit => digit.unwrap_or(0),
            };
            units = product(units, 10.into())?.checked_add(digit.into())?;
        }
        if kept >= 0 && digits.next().is_some_and(|digit| digit >= 5) {
            units = units.checked_add(I256::ONE)?;
        }
        Some(Decimal { units: if self.negative { -units } else { units }, scale })
    }
}

impl Decimal {
    /// `units * 10^-scale`.
    pub const fn new(units: i128, scale: u8) -> Self {
        Self { units: I256::new(units), scale }
    }

    /// Reads a whole text as a number. `None` if it is not one, or cannot be held exactly.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let numeral = Numeral::scan(text).filter(|numeral| numeral.rest.is_empty())?;
        let scale = (numeral.fraction.len() as i64 - numeral.exponent).max(0);
        numeral.to_decimal(u8::try_from(scale).ok().filter(|&scale| u32::from(scale) <= WIDEST)?)
    }

    /// The shortest decimal that reads back as `number`.
    pub fn from_f64(number: f64) -> Option<Self> {
        Self::parse(zmij::Buffer::new().format(number).trim_end_matches(".0").as_bytes())
    }

    /// Digits after the point.
    pub fn scale(self) -> u8 {
        self.scale
    }

    /// The units, if they fit.
    #[inline]
    pub fn units(self) -> Option<i128> {
        narrow(self.units)
    }

    /// Digits in the units, without leading zeros.
    pub fn digits(self) -> u32 {
        let size = { self.units }.unsigned_abs();
        match u128::try_from(size) {
            Ok(small) => small.checked_ilog10().map_or(0, |log| log + 1),
            Err(_) => size.to_string().len() as u32,
        }
    }

    /// Whether it is zero.
    pub fn is_zero(self) -> bool {
        I256::ZERO == { self.units }
    }

    /// Whether it is below zero.
    pub fn is_negative(self) -> bool {
        { self.units }.is_negative()
    }

    /// The nearest double.
    pub fn to_f64(self) -> f64 {
        match self.units() {
            // Both operands are exact, so the quotient is rounded once.
            Some(units) if units.unsigned_abs() < 1 << 53 && self.scale <= 22 => {
                units as f64 / 10_i128.pow(self.scale.into()) as f64
            }
            _ => self.to_string().parse().unwrap_or_default(),
        }
    }

    #[inline]
    fn rescale(self, scale: u8, divide: fn(I256, I256) -> Option<I256>) -> Option<Self> {
        let step = || power_of_ten(scale.abs_diff(self.scale).into());
        let units = match scale.cmp(&self.scale) {
            Ordering::Equal => self.units,
            _ if self.is_zero() => self.units,
            Ordering::Greater => product(self.units, step()?)?,
            Ordering::Less => divide(self.units, step()?)?,
        };
        Some(Self { units, scale })
    }

    /// Pads or rounds to `scale`, halves away from zero.
    #[inline]
    pub fn round(self, scale: u8) -> Option<Self> {
        self.rescale(scale, divide_rounding)
    }

    /// Pads or rounds down to `scale`.
    pub fn floor(self, scale: u8) -> Option<Self> {
        self.rescale(scale, I256::checked_div_euclid)
    }

    /// Pads or rounds towards zero to `scale`.
    pub fn truncate(self, scale: u8) -> Option<Self> {
        self.rescale(scale, I256::checked_div)
    }

    #[inline]
    fn combine(self, other: Self, operation: fn(I256, I256) -> Option<I256>) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        Some(Self { units: operation(self.round(scale)?.units, other.round(scale)?.units)?, scale })
    }

    /// The exact sum.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.combine(other, I256::checked_add)
    }

    /// The exact difference.
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.combine(other, I256::checked_sub)
    }

    /// The remainder, with the sign of `self`.
    pub fn checked_rem(self, other: Self) -> Option<Self> {
        self.combine(other, I256::checked_rem)
    }

    /// The exact product.
    pub fn checked_mul(self, other: Self) -> Option<Self> {
        let units = product(self.units, other.units)?;
        Some(Self { units, scale: self.scale.checked_add(other.scale)? })
    }

    /// The quotient, rounded to `scale`.
    pub fn checked_div(self, other: Self, scale: u8) -> Option<Self> {
        self.checked_div_truncated(other, scale.checked_add(1)?)?.round(scale)
    }

    /// The quotient, cut at `scale`.
    pub fn checked_div_truncated(self, other: Self, scale: u8) -> Option<Self> {
        let dividend = self.truncate(scale.checked_add(other.scale)?)?;
        Some(Self { units: { dividend.units }.checked_div(other.units)?, scale })
    }

    /// Appends bytes that sort as numbers of this scale do.
    pub fn write_key(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&(self.units ^ I256::MIN).to_be_bytes());
    }

    pub(super) fn from_key(key: &[u8], scale: u8) -> Self {
        let bytes = key.try_into().expect("a wide decimal is 32 bytes");
        Self { units: I256::from_be_bytes(bytes) ^ I256::MIN, scale }
    }

    pub(super) fn write_text(self, out: &mut Vec<u8>) {
        if self.is_negative() {
            out.push(b'-');
        }
        let (start, scale) = (out.len(), usize::from(self.scale));
        match self.units().and_then(|units| u64::try_from(units.unsigned_abs()).ok()) {
            Some(small) => out.extend_from_slice(itoa::Buffer::new().format(small).as_bytes()),
            None => drop(write!(out, "{}", { self.units }.unsigned_abs())),
        }
        while out.len() - start <= scale {
            out.insert(start, b'0');
        }
        if scale > 0 {
            out.insert(out.len() - scale, b'.');
        }
    }
}

macro_rules! from_integer {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Decimal {
            fn from(number: $integer) -> Self {
                Self::new(number.into(), 0)
            }
        }
    )*};
}
from_integer!(i64, u64, i128);

impl Neg for Decimal {
    type Output = Self;

    fn neg(self) -> Self {
        Self { units: { self.units }.saturating_neg(), scale: self.scale }
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let scale = self.scale.max(other.scale);
        // One that overflows on the way to the finer scale is the larger in size.
        let units = |number: &Self| match number.round(scale) {
            Some(scaled) => scaled.units,
            None if number.is_negative() => I256::MIN,
            None => I256::MAX,
        };
        units(self).cmp(&units(other))
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl Hash for Decimal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let (mut units, mut scale) = (self.units, self.scale);
        while scale > 0 && units % 10 == 0 {
            (units, scale) = (units / 10, scale - 1);
        }
        (units, scale).hash(state);
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write_text(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

impl fmt::Debug for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
