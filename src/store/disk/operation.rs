//! What happens to one row, in its stored form.
//!
//! An operation is a byte for its kind, and then cells: the primary key for a delete, the whole row
//! for a put, and the key and some columns for a patch. Large values are left out, listed by column
//! after the kind, and stored in frames of their own, so that a load need not read one that a later
//! operation replaces. Applying an operation again changes nothing.

use std::sync::Arc;

use crate::store::model::{
    Cell, Column, KeyPart, TableDef, read_record, read_varint, write_patch, write_varint,
};
use crate::store::table::{Table, stored_columns};
use crate::store::tree::Difference;

/// A value of this size gets a frame of its own.
const LARGE_VALUE: usize = 64 << 10;
/// So does one of this size, once the operation has as many bytes as a large value.
const MIDDLING_VALUE: usize = 4 << 10;
/// Added to the kind of an operation that has such values.
const HAS_LARGE: u8 = 0x80;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// Removes the row, if there is one.
    #[default]
    Delete = 0,
    /// Adds the row, in place of any with its key.
    Put = 1,
    /// Changes the row, if there is one.
    Patch = 2,
}

/// An operation to be written.
#[derive(Default)]
pub struct Encoded<'a> {
    pub bytes: Vec<u8>,
    pub large: Vec<&'a [u8]>,
}

/// An operation that has been read.
#[derive(Default)]
pub struct Decoded {
    pub kind: Kind,
    pub key: Vec<u8>,
    /// The columns whose values follow in frames. Their cells are NULL.
    pub large: Vec<usize>,
    /// Its bytes in all.
    pub len: usize,
    /// Where its record or its patch starts. That goes on to its end.
    pub body: usize,
}

/// What it takes to read and write one table's operations.
pub struct RowFormat {
    columns: Arc<[Column]>,
    key: Vec<KeyPart>,
}

impl RowFormat {
    pub fn of(def: &TableDef) -> Self {
        let (columns, key) = stored_columns(def);
        Self { columns: columns.into(), key }
    }

    /// The same, without a copy of the definition.
    pub fn of_table(table: &Table) -> Self {
        let primary = table.primary();
        Self { columns: primary.columns().clone(), key: primary.parts().into() }
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// Sets `out` to the operation that makes `difference`.
    pub fn encode_difference<'a>(&self, difference: &Difference<'a, '_>, out: &mut Encoded<'a>) {
        match *difference {
            Difference::Removed(row) => self.encode(Kind::Delete, |at| row.cell(at), &[], out),
            Difference::Added(row) => self.encode(Kind::Put, |at| row.cell(at), &[], out),
            Difference::Changed(row, columns) => {
                self.encode(Kind::Patch, |at| row.cell(at), columns, out)
            }
        }
    }

    /// Sets `out` to an operation on the row that has `cell`. A patch is for the columns `patched`.
    pub fn encode<'a>(
        &self,
        kind: Kind,
        cell: impl Fn(usize) -> Cell<'a>,
        patched: &[usize],
        Encoded { bytes, large }: &mut Encoded<'a>,
    ) {
        bytes.clear();
        large.clear();
        bytes.push(kind as u8);
        let mut large_columns = Vec::new();
        let mut inline = |column: usize, so_far: usize| match cell(column) {
            Cell::Bytes(value)
                if value.len()
                    >= if so_far < LARGE_VALUE { LARGE_VALUE } else { MIDDLING_VALUE }
                    && self.key.iter().all(|part| part.column != column) =>
            {
                large.push(value);
                write_varint(column, &mut large_columns);
                Cell::Null
            }
            small => small,
        };
        if kind == Kind::Put {
            (0..self.width()).for_each(|column| inline(column, bytes.len()).write(bytes));
        } else {
            self.key.iter().for_each(|part| cell(part.column).write(bytes));
        }
        if kind == Kind::Patch {
            write_varint(patched.len(), bytes);
            patched
                .iter()
                .for_each(|&column| write_patch(column, inline(column, bytes.len()), bytes));
        }
        if !large.is_empty() {
            let mut start = vec![kind as u8 | HAS_LARGE];
            write_varint(large.len(), &mut start);
            bytes.splice(..1, start.into_iter().chain(large_columns));
        }
    }

    /// Reads the first operation of `bytes` into `out`. `None` if it is malformed.
    pub fn decode(&self, bytes: &[u8], out: &mut Decoded) -> Option<()> {
        let (&first, mut rest) = bytes.split_first()?;
        let kinds = [Kind::Delete, Kind::Put, Kind::Patch];
        out.kind = *kinds.get(usize::from(first & !HAS_LARGE))?;
        out.key.clear();
        out.large.clear();
        let column = |rest: &mut &[u8]| read_varint(rest).filter(|&column| column < self.width());
        if first & HAS_LARGE != 0 {
            for _ in 0..read_varint::<usize>(&mut rest)? {
                out.large.push(column(&mut rest)?);
            }
        }
        out.body = bytes.len() - rest.len();
        for part in &self.key {
            let cell = match out.kind {
                Kind::Put => Cell::read(&mut read_record(rest, part.column, &mut Skip)?)?,
                _ => Cell::read(&mut rest)?,
            };
            self.columns[part.column].push_cell_key(part.prefix, cell, &mut out.key);
        }
        match out.kind {
            Kind::Delete => {}
            Kind::Put => rest = read_record(rest, self.width(), &mut Skip)?,
            Kind::Patch => {
                let count: usize = read_varint(&mut rest)?;
                out.body = bytes.len() - rest.len();
                for _ in 0..count {
                    column(&mut rest)?;
                    Cell::read(&mut rest)?;
                }
            }
        }
        out.len = bytes.len() - rest.len();
        Some(())
    }

    /// The operations of `bytes` by key, and those on one key in their order. `None` if one is malformed.
    pub fn sorted<'a>(&self, mut bytes: &'a [u8]) -> Option<Vec<&'a [u8]>> {
        let (mut decoded, mut keys, mut operations) = (Decoded::default(), Vec::new(), Vec::new());
        while !bytes.is_empty() {
            self.decode(bytes, &mut decoded)?;
            let start = keys.len();
            keys.extend_from_slice(&decoded.key);
            operations.push((start..keys.len(), bytes.split_off(..decoded.len)?));
        }
        operations.sort_by_key(|(key, _)| &keys[key.clone()]);
        Some(operations.into_iter().map(|(_, operation)| operation).collect())
    }
}

/// Takes cells and keeps none.
struct Skip;

impl<T> Extend<T> for Skip {
    fn extend<I: IntoIterator<Item = T>>(&mut self, _: I) {}
}
