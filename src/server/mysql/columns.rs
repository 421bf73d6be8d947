//! Column definitions: the start of a result, and the replies that describe a statement or table.

use std::sync::Arc;

use super::capability::Capabilities;
use super::frame::Outbox;
use super::primitives::{NULL_VALUE, put_counted, put_length};
use super::{reply, types};
use crate::sql::{Prepared, ResultColumn, Status, WorkingMemory};
use crate::store::{Collation, ColumnType};

/// MySQL 8's default collation.
pub(super) const UTF8MB4: u16 = 255;
const BINARY: u16 = 63;
/// The `decimals` of a number whose point floats.
const FLOATING: u8 = 31;

mod flag {
    pub(super) const NOT_NULL: u16 = 1;
    pub(super) const PRIMARY_KEY: u16 = 1 << 1;
    pub(super) const BLOB: u16 = 1 << 4;
    pub(super) const UNSIGNED: u16 = 1 << 5;
    pub(super) const BINARY: u16 = 1 << 7;
    pub(super) const ENUM: u16 = 1 << 8;
    pub(super) const AUTO_INCREMENT: u16 = 1 << 9;

    pub(super) fn when(is_set: bool, flag: u16) -> u16 {
        if is_set { flag } else { 0 }
    }
}

/// The encoded definitions of one plan's columns, kept so that its next result only copies them.
#[derive(Default)]
pub struct Encoded {
    /// Held so that no other columns can come to have this address.
    columns: Option<Arc<[ResultColumn]>>,
    results: Option<Collation>,
    bytes: Vec<u8>,
    first_sequence: u8,
    next_sequence: u8,
}

impl Encoded {
    /// About how many bytes it keeps alive, those of the columns included.
    pub fn memory(&self) -> usize {
        let columns = self.columns.as_deref().map_or(0, size_of_val);
        columns + 2 * self.bytes.capacity()
    }
}

/// Starts a result whose rows follow at once.
#[inline]
pub fn begin_result(
    out: &mut Outbox,
    columns: &Arc<[ResultColumn]>,
    kept: &mut [Encoded],
    agreed: Capabilities,
    status: Status,
) {
    describe_result(out, columns, kept, status);
    reply::end_of_columns(out, agreed, status);
}

/// Lists a result's columns. A new encoding replaces the oldest one in `kept`, which must not be empty.
#[inline]
pub fn describe_result(
    out: &mut Outbox,
    columns: &Arc<[ResultColumn]>,
    kept: &mut [Encoded],
    status: Status,
) {
    let fits = |encoded: &&Encoded| {
        encoded.columns.as_ref().is_some_and(|known| Arc::ptr_eq(known, columns))
            && (encoded.first_sequence, encoded.results) == (out.sequence, status.results)
    };
    if let Some(encoded) = kept.iter().find(fits) {
        out.bytes.extend_from_slice(&encoded.bytes);
        out.sequence = encoded.next_sequence;
    } else {
        kept.rotate_right(1);
        encode(out, columns, status, &mut kept[0]);
    }
}

fn encode(out: &mut Outbox, columns: &Arc<[ResultColumn]>, status: Status, keep: &mut Encoded) {
    let start = out.bytes.len();
    let first_sequence = out.sequence;
    out.packet(|out| put_length(out, columns.len() as u64));
    columns.iter().for_each(|column| out.packet(|out| put_column(out, column, status)));
    if out.bytes.len() - start > WorkingMemory::KEPT {
        return;
    }
    (keep.first_sequence, keep.next_sequence) = (first_sequence, out.sequence);
    keep.results = status.results;
    keep.columns = Some(Arc::clone(columns));
    out.bytes[start..].clone_into(&mut keep.bytes);
}

/// Describes a statement that was just prepared. Both of its counts must fit 16 bits.
pub fn prepared(
    out: &mut Outbox,
    id: u32,
    statement: &Prepared,
    agreed: Capabilities,
    status: Status,
) {
    let (params, columns) = (statement.param_types(), statement.columns());
    out.packet(|out| {
        out.push(0);
        out.extend(id.to_le_bytes());
        out.extend((columns.len() as u16).to_le_bytes());
        out.extend((params.len() as u16).to_le_bytes());
        out.extend([0; 3]);
    });
    for ty in params {
        out.packet(|out| {
            put_definition(out, ["", "", "", "?", ""], WireType::of(ty, status.results), status)
        });
    }
    if !params.is_empty() {
        reply::end_of_columns(out, agreed, status);
    }
    columns.iter().for_each(|column| out.packet(|out| put_column(out, column, status)));
    if !columns.is_empty() {
        reply::end_of_columns(out, agreed, status);
    }
}

/// Lists a table's columns, without their defaults.
pub fn field_list(
    out: &mut Outbox,
    columns: &[ResultColumn],
    agreed: Capabilities,
    status: Status,
) {
    for column in columns {
        out.packet(|out| {
            put_column(out, column, status);
            out.push(NULL_VALUE);
        });
    }
    reply::end_of_rows(out, agreed, status);
}

fn put_column(out: &mut Vec<u8>, column: &ResultColumn, status: Status) {
    let mut ty = match column.always_null {
        true => WireType::plain(types::NULL, 0, 0, flag::BINARY),
        false => WireType::of(&column.ty, status.results),
    };
    ty.flags |= flag::when(!column.nullable, flag::NOT_NULL)
        | flag::when(column.primary_key, flag::PRIMARY_KEY)
        | flag::when(column.auto_increment, flag::AUTO_INCREMENT);
    let ResultColumn { database, table, original_table, name, original_name, .. } = column;
    put_definition(out, [database, table, original_table, name, original_name], ty, status);
}

fn put_definition(out: &mut Vec<u8>, names: [&str; 5], ty: WireType, status: Status) {
    const FIXED_FIELDS: u8 = 12;
    put_counted(out, b"def");
    names.iter().for_each(|name| put_counted(out, &status.encode(name)));
    out.push(FIXED_FIELDS);
    out.extend(ty.collation.to_le_bytes());
    out.extend(ty.max_bytes.to_le_bytes());
    out.push(ty.code);
    out.extend(ty.flags.to_le_bytes());
    out.extend([ty.decimals, 0, 0]);
}

struct WireType {
    code: u8,
    collation: u16,
    /// The length of the longest value as text.
    max_bytes: u32,
    decimals: u8,
    flags: u16,
}

impl WireType {
    fn plain(code: u8, max_bytes: u32, decimals: u8, flags: u16) -> Self {
        Self { code, collation: BINARY, max_bytes, decimals, flags }
    }

    /// Text is described in the collation that it is sent in: `results`, or else its own.
    fn of(ty: &ColumnType, results: Option<Collation>) -> Self {
        let string = |code, length: u32, stored: Collation, flags| {
            if stored == Collation::Binary {
                return Self::plain(code, length, 0, flags | flag::BINARY);
            }
            let sent = results.unwrap_or(stored);
            let max_bytes = length.saturating_mul(sent.max_char_bytes());
            Self { code, collation: sent.id(), max_bytes, decimals: 0, flags }
        };
        let number = |code, max_bytes, decimals, unsigned| {
            Self::plain(code, max_bytes, decimals, flag::when(unsigned, flag::UNSIGNED))
        };
        let fraction = |digits: u8| if digits == 0 { 0 } else { u32::from(digits) + 1 };
        let temporal =
            |code, whole: u32, fsp| Self::plain(code, whole + fraction(fsp), fsp, flag::BINARY);
        match *ty {
            ColumnType::Int { bytes, unsigned, boolean } => {
                let sign = u32::from(!unsigned);
                let (code, max_bytes) = match bytes {
                    1 => (types::TINY, if boolean { 1 } else { 3 + sign }),
                    2 => (types::SHORT, 5 + sign),
                    3 => (types::INT24, 8 + sign),
                    4 => (types::LONG, 10 + sign),
                    _ => (types::LONGLONG, 20),
                };
                number(code, max_bytes, 0, unsigned)
            }
            ColumnType::Decimal { precision, scale, unsigned } => {
                let max_bytes = u32::from(precision) + u32::from(scale > 0) + u32::from(!unsigned);
                number(types::NEWDECIMAL, max_bytes, scale, unsigned)
            }
            ColumnType::Float { unsigned } => number(types::FLOAT, 12, FLOATING, unsigned),
            ColumnType::Double { unsigned } => number(types::DOUBLE, 22, FLOATING, unsigned),
            ColumnType::Year => number(types::YEAR, 4, 0, true),
            ColumnType::Char { len, collation } => string(types::STRING, len, collation, 0),
            ColumnType::VarChar { len, collation } => string(types::VAR_STRING, len, collation, 0),
            ColumnType::Text { max_bytes, collation } => {
                let converted = string(types::BLOB, max_bytes, collation, flag::BLOB);
                // Its limit is in bytes, and only a conversion can make more of them.
                if results.is_some() { converted } else { Self { max_bytes, ..converted } }
            }
            ColumnType::Enum { ref labels, collation } => {
                let longest = labels.iter().map(|label| label.chars().count()).max().unwrap_or(0);
                string(types::STRING, longest as u32, collation, flag::ENUM)
            }
            ColumnType::Json => Self::plain(types::JSON, u32::MAX, 0, flag::BLOB | flag::BINARY),
            ColumnType::Date => temporal(types::DATE, 10, 0),
            ColumnType::Time { fsp } => temporal(types::TIME, 10, fsp),
            ColumnType::DateTime { fsp } => temporal(types::DATETIME, 19, fsp),
            ColumnType::Timestamp { fsp } => temporal(types::TIMESTAMP, 19, fsp),
        }
    }
}
