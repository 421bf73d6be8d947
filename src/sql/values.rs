//! A compact, reusable list of values: parameters, and rows laid end to end.

use std::sync::OnceLock;

use super::error::{Result, SqlError, excerpt};
use crate::store::{DateTime, Decimal, Time, Value};

/// A value in 16 bytes. Strings and decimals lie in side buffers.
#[derive(Clone, Copy, Debug)]
enum Cell {
    Null,
    /// The word `DEFAULT` in an `INSERT`. It reads as NULL.
    Default,
    Int(i64),
    UInt(u64),
    Float(f32),
    Double(f64),
    Decimal(usize),
    /// Text that is not `utf8` reads as bytes.
    String {
        form: Form,
        utf8: bool,
        len: u32,
        start: usize,
    },
    Enum {
        index: u16,
        len: u32,
        start: usize,
    },
    Year(u16),
    Date(DateTime),
    DateTime(DateTime, u8),
    Time(Time, u8),
}

/// How a string was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Text,
    Bytes,
    /// A hexadecimal literal: bytes beside a string, a number beside a number.
    Hex,
}

/// What a string spells, where that decides its type as a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Spelling {
    /// A BIGINT that is not negative. MySQL reads a negative one as a decimal.
    Integer,
    /// A larger BIGINT UNSIGNED.
    Unsigned,
    /// A date without a time of day.
    Date,
}

impl Spelling {
    fn of(text: &[u8]) -> Option<Self> {
        const LONGEST_NUMBER: usize = 32;
        const LONGEST_DATE: usize = "2000-01-01".len();
        if text.len() > LONGEST_NUMBER {
            return None;
        }
        let text = text.trim_ascii();
        match str::from_utf8(text).ok()?.parse::<u64>() {
            Ok(number) if i64::try_from(number).is_ok() => Some(Self::Integer),
            Ok(_) => Some(Self::Unsigned),
            Err(_) if text.len() > LONGEST_DATE => None,
            Err(_) => DateTime::parse(text).filter(|at| *at == at.date()).map(|_| Self::Date),
        }
    }
}

/// As much of a parameter's type as a plan depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tag {
    Null,
    Int,
    UInt,
    Double,
    Decimal(u8),
    String(Form),
    /// Text that spells something.
    Spelled(Spelling),
    Date,
    DateTime(u8),
    Time(u8),
}

impl Tag {
    pub fn of(value: Value<'_>) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Int(_) => Self::Int,
            Value::UInt(_) | Value::Year(_) => Self::UInt,
            Value::Float(_) | Value::Double(_) => Self::Double,
            Value::Decimal(decimal) => Self::Decimal(decimal.scale()),
            Value::Text(_) | Value::Enum(..) => Self::String(Form::Text),
            Value::Bytes(_) => Self::String(Form::Bytes),
            Value::Date(_) => Self::Date,
            Value::DateTime(_, digits) => Self::DateTime(digits),
            Value::Time(_, digits) => Self::Time(digits),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Values {
    cells: Vec<Cell>,
    bytes: Vec<u8>,
    decimals: Vec<Decimal>,
}

impl Values {
    #[inline]
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    #[inline]
    pub fn memory(&self) -> usize {
        size_of_val(&self.cells[..]) + self.bytes.len() + size_of_val(&self.decimals[..])
    }

    #[inline]
    pub fn clear(&mut self) {
        self.cells.clear();
        self.bytes.clear();
        self.decimals.clear();
    }

    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>) {
        let cell = self.keep(value);
        self.cells.push(cell);
    }

    #[inline(always)]
    pub fn set(&mut self, index: usize, value: Value<'_>) {
        self.cells[index] = self.keep(value);
    }

    /// Makes places to be set later.
    pub fn push_nulls(&mut self, count: usize) {
        self.cells.resize(self.len() + count, Cell::Null);
    }

    /// Sets the value at `first`, and each `step` after it, to the next of some texts that are `joined` end to end.
    pub fn set_texts(
        &mut self,
        first: usize,
        step: usize,
        joined: &[u8],
        lengths: impl Iterator<Item = usize>,
    ) {
        let mut start = self.bytes.len();
        self.bytes.extend_from_slice(joined);
        for (nth, len) in lengths.enumerate() {
            self.cells[first + nth * step] =
                Cell::String { form: Form::Text, utf8: true, len: len as u32, start };
            start += len;
        }
    }

    /// Makes the cell of `value`, and puts what that cannot hold in the side buffers.
    #[inline(always)]
    fn keep(&mut self, value: Value<'_>) -> Cell {
        let start = self.bytes.len();
        let mut keep = |text: &[u8]| {
            self.bytes.extend_from_slice(text);
            text.len() as u32
        };
        match value {
            Value::Null => Cell::Null,
            Value::Int(n) => Cell::Int(n),
            Value::UInt(n) => Cell::UInt(n),
            Value::Float(x) => Cell::Float(x),
            Value::Double(x) => Cell::Double(x),
            Value::Decimal(decimal) => {
                self.decimals.push(decimal);
                Cell::Decimal(self.decimals.len() - 1)
            }
            Value::Text(text) => {
                Cell::String { form: Form::Text, utf8: true, len: keep(text), start }
            }
            Value::Bytes(bytes) => {
                Cell::String { form: Form::Bytes, utf8: false, len: keep(bytes), start }
            }
            Value::Enum(index, label) => Cell::Enum { index, len: keep(label), start },
            Value::Year(year) => Cell::Year(year),
            Value::Date(date) => Cell::Date(date),
            Value::DateTime(at, digits) => Cell::DateTime(at, digits),
            Value::Time(time, digits) => Cell::Time(time, digits),
        }
    }

    /// Adds `len` values of `other`, from number `start`.
    #[inline]
    pub fn extend_from(&mut self, other: &Self, start: usize, len: usize) {
        for index in start..start + len {
            match other.cells[index] {
                Cell::Decimal(_) | Cell::String { .. } | Cell::Enum { .. } => {
                    self.push(other.get(index))
                }
                whole => self.cells.push(whole),
            }
        }
    }

    pub fn push_default(&mut self) {
        self.cells.push(Cell::Default);
    }

    /// Adds the string that `write` appends.
    #[inline]
    pub fn push_string(&mut self, form: Form, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        write(&mut self.bytes);
        let text = &self.bytes[start..];
        let utf8 =
            form == Form::Text && (text.is_ascii() || simdutf8::basic::from_utf8(text).is_ok());
        self.cells.push(Cell::String { form, utf8, len: text.len() as u32, start });
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Value<'_> {
        let bytes = |start: usize, len: u32| &self.bytes[start..start + len as usize];
        match self.cells[index] {
            Cell::Null | Cell::Default => Value::Null,
            Cell::Int(n) => Value::Int(n),
            Cell::UInt(n) => Value::UInt(n),
            Cell::Float(x) => Value::Float(x),
            Cell::Double(x) => Value::Double(x),
            Cell::Decimal(at) => Value::Decimal(self.decimals[at]),
            Cell::String { utf8: true, len, start, .. } => Value::Text(bytes(start, len)),
            Cell::String { len, start, .. } => Value::Bytes(bytes(start, len)),
            Cell::Enum { index, len, start } => Value::Enum(index, bytes(start, len)),
            Cell::Year(year) => Value::Year(year),
            Cell::Date(date) => Value::Date(date),
            Cell::DateTime(at, digits) => Value::DateTime(at, digits),
            Cell::Time(time, digits) => Value::Time(time, digits),
        }
    }

    /// Gives `then` a value. If it is inlined, it is compiled for integers and for text apart.
    #[inline(always)]
    pub fn with<T>(&self, index: usize, then: impl FnOnce(Value<'_>) -> T) -> T {
        match self.cells[index] {
            Cell::Int(n) => then(Value::Int(n)),
            Cell::String { utf8: true, len, start, .. } => {
                then(Value::Text(&self.bytes[start..][..len as usize]))
            }
            _ => then(self.get(index)),
        }
    }

    #[inline]
    pub fn tag(&self, index: usize) -> Tag {
        match self.cells[index] {
            Cell::Int(_) => Tag::Int,
            Cell::String { form: Form::Hex, .. } => Tag::String(Form::Hex),
            _ => Tag::of(self.get(index)),
        }
    }

    /// How a string was written, whatever it turned out to hold.
    pub fn form(&self, index: usize) -> Option<Form> {
        if let Cell::String { form, .. } = self.cells[index] { Some(form) } else { None }
    }

    /// The tag of a value, with what it spells if it is text.
    pub fn spelled_tag(&self, index: usize) -> Tag {
        match self.get(index) {
            Value::Text(text) if let Some(spelling) = Spelling::of(text) => Tag::Spelled(spelling),
            _ => self.tag(index),
        }
    }

    pub fn tags(&self) -> Vec<Tag> {
        (0..self.len()).map(|index| self.spelled_tag(index)).collect()
    }

    #[inline]
    pub fn is_null(&self, index: usize) -> bool {
        matches!(self.cells[index], Cell::Null | Cell::Default)
    }

    pub fn is_default(&self, index: usize) -> bool {
        matches!(self.cells[index], Cell::Default)
    }

    pub fn iter(&self) -> impl Iterator<Item = Value<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }
}

impl<'a> Extend<Value<'a>> for Values {
    fn extend<I: IntoIterator<Item = Value<'a>>>(&mut self, values: I) {
        values.into_iter().for_each(|value| self.push(value));
    }
}

/// The parameters of the statement about to run.
#[derive(Clone, Debug, Default)]
pub struct Params {
    /// The parameters, and after them the plan's constants.
    pub(super) slots: Values,
    /// For each `IN` list of the plan, the rank and the slot of each item, in order.
    pub(super) lists: Vec<Vec<(i64, usize)>>,
    /// Whether what would be a warning in a read is an error, as in a write.
    pub(super) strict: bool,
    /// The statement's time, once something has asked for it.
    pub(super) time: OnceLock<DateTime>,
}

impl Params {
    /// The statement's time, which is the same for all its parts.
    pub(super) fn now(&self) -> DateTime {
        *self.time.get_or_init(DateTime::now)
    }

    /// Adds the next parameter.
    #[inline]
    pub fn push(&mut self, value: Value<'_>) {
        match value {
            Value::Text(text) => {
                self.slots.push_string(Form::Text, |bytes| bytes.extend_from_slice(text))
            }
            // The narrowest type is a driver's choice of encoding, and should not make arithmetic unsigned.
            Value::UInt(n) => self.slots.push(i64::try_from(n).map_or(value, Value::Int)),
            Value::Year(year) => self.slots.push(Value::Int(year.into())),
            Value::Float(x) => self.slots.push(Value::Double(x.into())),
            _ => self.slots.push(value),
        }
    }

    /// Adds a binary string.
    pub fn push_binary(&mut self, bytes: &[u8]) {
        self.slots.push(Value::Bytes(bytes));
    }

    /// Adds a decimal that the client sent as text.
    pub fn push_decimal_text(&mut self, text: &[u8]) -> Result<()> {
        let decimal = Decimal::parse(text).ok_or_else(|| {
            SqlError::general(1366, format!("Incorrect decimal value: '{}'", excerpt(text)))
        })?;
        self.slots.push(Value::Decimal(decimal));
        Ok(())
    }
}
