//! The consumer that hands rows to the client's sink.

use bumpalo::Bump;
use encoding_rs::WINDOWS_1252;

use super::columns::Columns;
use super::eval::Row;
use super::readers::readers;
use super::scan::{Consumer, Context, directed};
use super::sort::Sorter;
use crate::sql::error::Result;
use crate::sql::memory::WorkingMemory;
use crate::sql::plan::expr::Expr;
use crate::sql::sink::{ResultColumn, RowSink};
use crate::store::{Collation, Value};

/// Choosing readers for a leaf pays from this many rows.
const MIN_LANE_ROWS: usize = 4;

/// The encoding that a client wants its text in: `@@character_set_results`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Results {
    #[default]
    Utf8mb4,
    Utf8mb3,
    Latin1,
    Ascii,
    /// Each column in its own character set.
    Unconverted,
    /// Values just as the table has them, for a write.
    Stored,
}

impl Results {
    /// The encoding of `collation`'s character set.
    pub fn of(collation: Collation) -> Self {
        let same_charset = |results: &Self| {
            results.collation().is_some_and(|own| own.charset() == collation.charset())
        };
        [Self::Utf8mb4, Self::Utf8mb3, Self::Latin1, Self::Ascii]
            .into_iter()
            .find(same_charset)
            .unwrap_or(Self::Unconverted)
    }

    /// `text` in this encoding. As in MySQL, a character that it lacks becomes `?`.
    pub fn encode(self, text: &str) -> Vec<u8> {
        let mut out = Vec::with_capacity(text.len());
        for character in text.chars() {
            let mut buffer = [0; 4];
            let utf8 = character.encode_utf8(&mut buffer);
            match self {
                Self::Latin1 => out.push(if let (byte, _, false) = WINDOWS_1252.encode(utf8) {
                    byte[0]
                } else {
                    b'?'
                }),
                Self::Utf8mb3 if utf8.len() > 3 => out.push(b'?'),
                Self::Ascii if utf8.len() > 1 => out.push(b'?'),
                _ => out.extend_from_slice(utf8.as_bytes()),
            }
        }
        out
    }

    fn collation(self) -> Option<Collation> {
        match self {
            Self::Utf8mb4 => Some(Collation::default()),
            Self::Utf8mb3 => Some(Collation::Utf8mb3GeneralCi),
            Self::Latin1 => Some(Collation::Latin1SwedishCi),
            Self::Ascii => Some(Collation::AsciiGeneralCi),
            Self::Unconverted | Self::Stored => None,
        }
    }
}

/// How far the result has got.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    /// Rows still to skip.
    pub skip: u64,
    /// Rows still to send.
    pub left: u64,
    pub sent: u64,
    pub results: Results,
}

/// The column of the result that a value goes to.
#[derive(Clone, Copy)]
struct Target<'a> {
    cx: &'a Context<'a>,
    index: usize,
    column: &'a ResultColumn,
}

pub struct Emit<'a, S> {
    sink: &'a mut S,
    window: &'a mut Window,
    /// Bytes of strings given to the sink, which cannot be flushed while this lives.
    bytes: usize,
}

impl<'a, S: RowSink> Emit<'a, S> {
    #[inline]
    pub fn new(sink: &'a mut S, window: &'a mut Window) -> Self {
        Self { sink, window, bytes: 0 }
    }

    /// Sends sorted rows from number `next` on. Returns false if the sink filled up first.
    pub fn sorted(&mut self, cx: &Context<'_>, rows: &Sorter, next: &mut usize) -> Result<bool> {
        while *next < rows.len() && self.window.left > 0 {
            if self.sink.is_full() {
                return Ok(false);
            }
            self.send(cx, |emit, to| {
                rows.with(
                    *next,
                    to.index,
                    #[inline(always)]
                    |value| emit.value(to, value),
                )
            })?;
            *next += 1;
        }
        Ok(true)
    }

    #[inline(always)]
    fn send(
        &mut self,
        cx: &Context<'_>,
        output: impl Fn(&mut Self, Target<'_>) -> Result<()>,
    ) -> Result<()> {
        if self.window.skip > 0 {
            self.window.skip -= 1;
            return Ok(());
        }
        self.sink.begin_row(cx.query.columns.len());
        for (index, column) in cx.query.columns.iter().enumerate() {
            if let Err(error) = output(self, Target { cx, index, column }) {
                self.sink.cancel_row();
                return Err(error);
            }
        }
        self.sink.end_row();
        self.window.left -= 1;
        self.window.sent += 1;
        Ok(())
    }

    #[inline(always)]
    fn value(&mut self, to: Target<'_>, value: Value<'_>) -> Result<()> {
        // The commonest kinds are spelled out, so that the sink's code for them is inlined here.
        match value {
            Value::Int(number) => self.sink.value(to.index, to.column, Value::Int(number)),
            Value::Text(text) if self.window.results != Results::Stored => {
                self.count(to.cx, text)?;
                send_text(self.sink, self.window.results, to.index, to.column, text);
            }
            _ => self.rare_value(to, value)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn rare_value(&mut self, to: Target<'_>, value: Value<'_>) -> Result<()> {
        match value {
            _ if self.window.results == Results::Stored => {}
            Value::Text(text) | Value::Enum(_, text) => {
                return self.value(to, Value::Text(text));
            }
            Value::Bytes(bytes) => self.count(to.cx, bytes)?,
            _ => {}
        }
        self.sink.value(to.index, to.column, value);
        Ok(())
    }

    #[inline(always)]
    fn count(&mut self, cx: &Context<'_>, string: &[u8]) -> Result<()> {
        self.bytes += string.len();
        if self.bytes > WorkingMemory::UNCOUNTED { self.reserve(cx, string.len()) } else { Ok(()) }
    }

    #[cold]
    fn reserve(&mut self, cx: &Context<'_>, bytes: usize) -> Result<()> {
        cx.check_memory(self.bytes)?;
        cx.route.working_memory.as_ref().map_or(Ok(()), |all| self.sink.reserve(bytes, all))
    }
}

impl<S: RowSink> Consumer for Emit<'_, S> {
    fn row(&mut self, cx: &Context<'_>, row: Row<'_>) -> Result<()> {
        let arena = Bump::new();
        self.send(cx, |emit, to| match (&cx.query.outputs[to.index], row) {
            (Expr::Column(number), Row::Stored(row)) => emit.value(to, row.get(*number)),
            (output, _) => emit.rare_value(to, cx.frame(row, &arena).value(output)?),
        })
    }

    fn columns(&mut self, cx: &Context<'_>, columns: &Columns<'_>, mask: &[u8]) -> Result<bool> {
        if mask.len() < MIN_LANE_ROWS {
            return Ok(false);
        }
        let Some(readers) = readers(columns.batch, &cx.query.outputs[..cx.query.columns.len()])
        else {
            return Ok(false);
        };
        for position in
            directed(0..mask.len(), cx.access().reverse).filter(|&position| mask[position] != 0)
        {
            if self.window.left == 0 {
                break;
            }
            self.send(cx, |emit, to| {
                readers[to.index].with(
                    position,
                    #[inline(always)]
                    |value| emit.value(to, value),
                )
            })?;
        }
        Ok(true)
    }

    #[inline]
    fn is_done(&self, _: &Context<'_>) -> bool {
        self.window.left == 0
    }

    /// Some rows of a table may be far longer than the average that their number was chosen by.
    #[inline]
    fn is_full(&self) -> bool {
        self.bytes > WorkingMemory::UNCOUNTED / 2
    }
}

#[inline(always)]
pub fn send_text(
    sink: &mut impl RowSink,
    results: Results,
    index: usize,
    column: &ResultColumn,
    text: &[u8],
) {
    if results == Results::Utf8mb4 || text.is_ascii() {
        sink.value(index, column, Value::Text(text));
    } else {
        send_transcoded(sink, results, index, column, text);
    }
}

#[cold]
fn send_transcoded(
    sink: &mut impl RowSink,
    results: Results,
    index: usize,
    column: &ResultColumn,
    text: &[u8],
) {
    let is_latin1 = column.ty.collation().is_some_and(|collation| collation.charset() == "latin1");
    let results =
        if results == Results::Unconverted && is_latin1 { Results::Latin1 } else { results };
    let out = results.encode(&String::from_utf8_lossy(text));
    sink.value(index, column, Value::Text(&out));
}
