//! Rows on their way into all indexes of a table, with the checks of its unique keys.

use super::row_version::RowVersion;
use crate::store::error::Result;
use crate::store::interrupt::Interrupt;
use crate::store::memory::Allowance;
use crate::store::model::{Cell, read_patch, read_varint, write_patch, write_varint};
use crate::store::pending::{Entry, Pending};
use crate::store::table::Table;
use crate::store::tree::MARKED_LEAF_BYTES;

/// Fewer bytes of changes are not worth a pass over the trees.
const LEAST_BATCH: u64 = 512 << 10;
/// A row of this size is checked against the memory limit before it is copied.
const LARGE_ROW: usize = 1 << 20;

/// The primary keys of the rows that a statement wrote, or would have if they had differed.
#[derive(Clone, Default)]
pub struct WrittenKeys {
    /// Each after its length.
    bytes: Vec<u8>,
    is_cut: bool,
}

impl WrittenKeys {
    /// The most bytes of keys that are noted.
    pub const MOST: usize = 1 << 20;

    /// Keys that were too many to keep.
    pub fn too_many() -> Self {
        Self { bytes: Vec::new(), is_cut: true }
    }

    fn push(&mut self, key: &[u8]) {
        if self.bytes.len() > Self::MOST {
            *self = Self::too_many();
        } else if !self.is_cut {
            write_varint(key.len(), &mut self.bytes);
            self.bytes.extend_from_slice(key);
        }
    }

    /// Their size, unless they were too many.
    pub fn size(&self) -> Option<usize> {
        (!self.is_cut).then_some(self.bytes.len())
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &*self.bytes;
        std::iter::from_fn(move || {
            let len: usize = read_varint(&mut rest)?;
            rest.split_off(..len)
        })
    }
}

/// Fails if the copies of a row with so many `bytes`, on its way to the tree, would pass the memory limit.
pub fn ensure_room_for_row(table: &Table, bytes: usize) -> Result<()> {
    // It is made a patch, encoded, staged and then put in the tree.
    if bytes < LARGE_ROW { Ok(()) } else { table.memory().ensure_room(4 * bytes as u64) }
}

/// What a statement has made of its table.
pub struct Written {
    /// `None` if no row has changed.
    pub table: Option<Table>,
    pub keys: WrittenKeys,
}

/// Changes that have not reached the table's trees. Each method takes the same table.
pub struct Staged {
    /// For each index.
    pending: Vec<Pending>,
    /// For each index, the key of the row being written.
    keys: Vec<Vec<u8>>,
    /// The index whose key, in `keys`, was the last duplicate.
    conflict: Option<usize>,
    written: WrittenKeys,
    has_changed: bool,
    allowance: Allowance,
    interrupt: Interrupt,
    old_key: Vec<u8>,
    encoded: Vec<u8>,
}

impl Staged {
    pub(in crate::store) fn new(table: &Table, allowance: Allowance, interrupt: Interrupt) -> Self {
        Self {
            pending: table.indexes.iter().map(|_| Pending::default()).collect(),
            keys: vec![Vec::new(); table.indexes.len()],
            conflict: None,
            written: WrittenKeys::default(),
            has_changed: false,
            allowance,
            interrupt,
            old_key: Vec::new(),
            encoded: Vec::new(),
        }
    }

    /// The entry that index `number` has for `key`, with the changes to it, which go to `buffer`.
    pub(super) fn find<'a>(
        &mut self,
        table: &'a Table,
        number: usize,
        key: &[u8],
        buffer: &'a mut Vec<u8>,
    ) -> Option<RowVersion<'a>> {
        let mut patch = Vec::new();
        match self.pending[number].get(key) {
            None => {}
            Some(Entry::Removed) => return None,
            Some(Entry::Put(record)) => {
                record.clone_into(buffer);
                return Some(RowVersion::New(table.cells(buffer), Some(buffer)));
            }
            Some(Entry::Patch(cells)) => {
                cells.clone_into(buffer);
                read_patch(buffer, &mut patch).expect("the store wrote this patch");
            }
        }
        Some(RowVersion::Stored(table.indexes[number].get(key)?, patch))
    }

    pub(super) fn ignore_interrupts(&mut self) {
        self.interrupt = Interrupt::default();
    }

    /// The index in which the last duplicate was found.
    pub(super) fn conflict(&self) -> Option<usize> {
        self.conflict
    }

    /// The row that the last duplicate met.
    pub(super) fn conflicting_row<'a>(
        &mut self,
        table: &'a Table,
        buffer: &'a mut Vec<u8>,
    ) -> Option<RowVersion<'a>> {
        let number = self.conflict?;
        let mut key = self.keys[number].clone();
        if number > 0 {
            let entry = self.find(table, number, &key, buffer)?;
            key.clear();
            table.primary().write_key(|column| entry.cell(column), &mut key);
        }
        self.find(table, 0, &key, buffer)
    }

    /// Notes that the statement has left `row` as it was, though it meant to write it.
    pub(super) fn keep(&mut self, table: &Table, row: &RowVersion<'_>) {
        self.old_key.clear();
        table.primary().write_key(|column| row.cell(column), &mut self.old_key);
        self.written.push(&self.old_key);
    }

    /// Takes one row out of every index and puts another in, unless that makes a duplicate.
    pub(super) fn replace(
        &mut self,
        table: &Table,
        old: Option<&RowVersion<'_>>,
        new: Option<&RowVersion<'_>>,
    ) -> Result<()> {
        let Self { pending, keys, written, old_key, encoded, .. } = self;
        let write_old_key = |number: usize, key: &mut Vec<u8>| {
            key.clear();
            if let Some(old) = old {
                table.indexes[number].write_key(|column| old.cell(column), key);
            }
        };
        for (number, index) in table.indexes.iter().enumerate() {
            let key = &mut keys[number];
            key.clear();
            let Some(new) = new else { continue };
            if index.write_key(|column| new.cell(column), key) {
                write_old_key(number, old_key);
                if key != old_key && pending[number].holds(index, key) {
                    self.conflict = Some(number);
                    return Err(table.duplicate(index, |column| new.cell(column)));
                }
            }
        }
        if let Some(new @ (RowVersion::Stored(..) | RowVersion::New(_, None))) = new {
            write_old_key(0, old_key);
            if *old_key != keys[0] {
                ensure_room_for_row(table, new.string_bytes(table.def.columns.len()))?;
            }
        }
        for (number, index) in table.indexes.iter().enumerate() {
            write_old_key(number, old_key);
            let same_key = *old_key == keys[number];
            if old.is_some() && !same_key {
                pending[number].push(old_key, Entry::Removed);
                if number == 0 {
                    written.push(old_key);
                }
            }
            let Some(new) = new else { continue };
            let has_same_entry = |old: &RowVersion<'_>| {
                let mut held = index.parts().iter().map(|part| part.column);
                held.all(|column| !index.covers(column) || old.cell(column) == new.cell(column))
            };
            let entry = match new {
                _ if number > 0 && same_key && old.is_some_and(has_same_entry) => continue,
                RowVersion::Stored(_, patch) if number == 0 && same_key => {
                    encoded.clear();
                    patch.iter().for_each(|&(column, cell)| write_patch(column, cell, encoded));
                    Entry::Patch(encoded)
                }
                RowVersion::New(_, Some(record)) if number == 0 => Entry::Put(record),
                _ => {
                    index.write_record(|column| new.cell(column), encoded);
                    Entry::Put(encoded)
                }
            };
            pending[number].push(&keys[number], entry);
            if number == 0 {
                written.push(&keys[0]);
            }
        }
        self.has_changed = true;
        Ok(())
    }

    /// Gives the rows with these primary keys the cells that they have in `source`, a later version
    /// of the table.
    pub fn copy_rows<'k>(
        &mut self,
        table: &Table,
        source: &Table,
        keys: impl Iterator<Item = &'k [u8]>,
    ) -> Result<()> {
        let mut keys: Vec<_> = keys.collect();
        keys.sort_unstable();
        keys.dedup();
        // All old rows go first, since the new ones may have taken their unique values.
        for row in keys.iter().filter_map(|key| table.primary().get(key)) {
            self.replace(table, Some(&RowVersion::Stored(row, Vec::new())), None)?;
        }
        for row in keys.iter().filter_map(|key| source.primary().get(key)) {
            let cells: Vec<Cell<'_>> = (0..table.def.width()).map(|at| row.cell(at)).collect();
            self.replace(table, None, Some(&RowVersion::New(cells, None)))?;
        }
        Ok(())
    }

    /// The bytes of the changes.
    pub(super) fn bytes(&self) -> u64 {
        self.pending.iter().map(Pending::bytes).sum()
    }

    /// How many changes there are, in all indexes.
    pub(super) fn count(&self) -> usize {
        self.pending.iter().map(Pending::len).sum()
    }

    /// Whether the changes are worth applying. Scattered ones may rewrite every leaf, so they wait
    /// until they are a fair share of the table, or of the memory that is left.
    pub(super) fn is_due(&self, table: &Table) -> bool {
        let bytes = self.bytes();
        bytes >= LEAST_BATCH
            && (!self.pending.iter().any(Pending::is_scattered)
                || bytes >= (table.bytes() / 8).min(table.memory().room() / 8))
    }

    /// Moves the changes into the table. Only those that add something can fail for memory.
    pub(super) fn apply(&mut self, table: &mut Table) -> Result<()> {
        let (memory, bytes) = (table.memory().clone(), self.bytes());
        let mut adds = false;
        for (pending, index) in self.pending.iter_mut().zip(&mut table.indexes) {
            pending.apply(index, |index, added| {
                self.interrupt.check()?;
                let marks = index.tree.marked() * MARKED_LEAF_BYTES as u64;
                let room = memory.ensure_room(bytes + marks + added as u64);
                if added > 0 {
                    adds = true;
                    room?;
                }
                Ok(self.allowance.mark_before(&memory))
            })?;
        }
        if adds {
            memory.ensure_room(0)?;
        }
        table.place()
    }

    pub fn finish(mut self, mut table: Table) -> Result<Written> {
        self.apply(&mut table)?;
        table.rows_version += 1;
        Ok(Written { table: self.has_changed.then_some(table), keys: self.written })
    }
}
