//! Writing a table's file afresh, a step at a time, once it has much garbage or many runs.
//!
//! Each step takes the next rows from the latest commit, so no old snapshot is kept. The runs that
//! the old file gains meanwhile are then copied behind those rows. They repeat some changes that the
//! rows already show, which does no harm.

use std::io;
use std::ops::Bound;

use super::catalog::StoredTable;
use super::operation::{Encoded, Kind, RowFormat};
use super::table_file::{Extent, TableFile};
use super::volume::{Access, Volume};
use crate::store::table::{Table, TableId};

/// So much garbage is not worth a rewrite, however small the table.
const GARBAGE_ALLOWED: u64 = 1 << 20;
/// The new file is synced each time that it has grown by this much, so that no one sync takes long.
const SYNC_BYTES: u64 = 4 << 20;

/// Whether the file is over twice its table's size, or would take an eighth of that size to merge.
pub fn is_due(extent: &Extent, table: &Table) -> bool {
    let live = table.primary().tree.bytes();
    table.damage().is_none()
        && (extent.len > 2 * live + GARBAGE_ALLOWED
            || extent.merge_bytes > live / 8 + GARBAGE_ALLOWED / 2)
}

pub struct Rewrite {
    pub id: TableId,
    pub file_name: String,
    file: TableFile,
    /// The old file as it was at the start.
    old: Extent,
    progress: Progress,
    synced: u64,
}

enum Progress {
    /// With the key of the last row that was written.
    Rows(Option<Vec<u8>>),
    /// With the offset in the old file that has been reached.
    Runs(u64),
}

impl Rewrite {
    pub fn start(volume: &dyn Volume, id: TableId, old: Extent) -> io::Result<Self> {
        let new = Extent { generation: old.generation + 1, salt: old.salt, ..Extent::default() };
        let (file, file_name) = (TableFile::open(volume, id, new)?, new.file_name(id));
        Ok(Self { id, file_name, file, old, progress: Progress::Rows(None), synced: 0 })
    }

    /// Writes about `bytes` more. Gives the new file's extent once it has all of the table's commits.
    pub fn advance(
        &mut self,
        volume: &dyn Volume,
        table: &Table,
        stored: &StoredTable,
        bytes: u64,
    ) -> io::Result<Option<Extent>> {
        match &self.progress {
            Progress::Rows(last) => self.progress = self.write_rows(table, last.clone(), bytes)?,
            &Progress::Runs(offset) => {
                let mut runs = vec![0; (stored.extent.len - offset).min(bytes) as usize];
                volume
                    .open(&self.old.file_name(self.id), Access::Read)?
                    .read_at(offset, &mut runs)?;
                self.file.push_copied(&runs)?;
                self.progress = Progress::Runs(offset + runs.len() as u64);
            }
        }
        if matches!(self.progress, Progress::Runs(offset) if offset == stored.extent.len) {
            stored.write_recent(&mut self.file)?;
            let mut extent = self.file.sync()?;
            extent.merge_bytes += stored.extent.merge_bytes - self.old.merge_bytes;
            return volume.sync().map(|()| Some(extent));
        } else if self.file.position() >= self.synced + SYNC_BYTES {
            self.file.sync()?;
            self.synced = self.file.position();
        }
        Ok(None)
    }

    fn write_rows(
        &mut self,
        table: &Table,
        last: Option<Vec<u8>>,
        bytes: u64,
    ) -> io::Result<Progress> {
        let (primary, format) = (table.primary(), RowFormat::of_table(table));
        let after = last.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        let (end, mut put) = (self.file.position() + bytes, Encoded::default());
        for row in primary.rows(primary.span(after, Bound::Unbounded)) {
            format.encode(Kind::Put, |column| row.cell(column), &[], &mut put);
            self.file.push(&put.bytes, &put.large, table.definition_version)?;
            if self.file.position() >= end {
                let mut key = Vec::new();
                primary.write_key(|column| row.cell(column), &mut key);
                return Ok(Progress::Rows(Some(key)));
            }
        }
        self.file.end_run()?;
        Ok(Progress::Runs(self.old.len))
    }
}
