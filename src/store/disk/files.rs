//! The files of an open data directory: commits to the journal, runs to the tables' files, and checkpoints.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use super::catalog::{Catalog, StoredTable};
use super::entry::{Change, Entry};
use super::journal::{self, Journal};
use super::table_file::{Extent, TableFile};
use super::volume::Volume;
use crate::store::table::TableId;

/// A checkpoint is due when the journal has this many bytes, or its rows have this many. Both grow
/// with the catalogue, so that a checkpoint's cost for each commit does not.
const JOURNAL_BYTES: u64 = 16 << 20;
const RECENT_BYTES: u64 = 1 << 20;

/// Why a commit is not known to be durable.
pub enum Failure {
    /// It is not there, and will not be after a restart.
    Failed(io::Error),
    /// It may be there after a restart.
    Unknown(io::Error),
}

pub struct Files {
    volume: Arc<dyn Volume>,
    catalog: Catalog,
    /// With its salt. `None` until a checkpoint has made sure what the next start would read.
    journal: Option<(Journal, u32)>,
    catalog_bytes: u64,
    /// The bytes of operations that have gone to the journal since the checkpoint.
    recent_bytes: u64,
    /// Whether a table's file has been made since the directory was last synced.
    has_unsynced_names: bool,
    /// Files that no commit needs any more.
    obsolete: Vec<String>,
}

impl Files {
    pub fn new(volume: Arc<dyn Volume>, catalog: Catalog) -> Self {
        Self {
            volume,
            catalog,
            journal: None,
            catalog_bytes: 0,
            recent_bytes: 0,
            has_unsynced_names: false,
            obsolete: Vec::new(),
        }
    }

    pub fn volume(&self) -> &dyn Volume {
        &*self.volume
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Whether a commit can be written without a checkpoint first.
    pub fn has_journal(&self) -> bool {
        self.journal.is_some()
    }

    pub fn is_checkpoint_due(&self) -> bool {
        self.journal.as_ref().is_none_or(|(journal, _)| {
            journal.used() >= JOURNAL_BYTES.max(32 * self.catalog_bytes)
                || self.recent_bytes >= RECENT_BYTES.max(2 * self.catalog_bytes)
        })
    }

    /// Moves the journal's rows to their tables' files, and starts the journal afresh.
    pub fn checkpoint(&mut self) -> io::Result<()> {
        let (journal, salt) = (Journal::open(&*self.volume)?, fastrand::u32(..));
        self.write_catalog(Some(salt))?;
        journal.acknowledge(self.catalog.commit);
        self.journal = Some((journal, salt));
        Ok(())
    }

    /// Leaves a directory that needs no journal.
    pub fn close(mut self) -> io::Result<()> {
        self.write_catalog(None)?;
        self.remove_unknown(None)
    }

    fn write_catalog(&mut self, journal_salt: Option<u32>) -> io::Result<()> {
        let with_rows = self.catalog.tables.iter().filter(|(_, table)| !table.recent.is_empty());
        for id in with_rows.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.flush_recent(id)?;
        }
        self.catalog.journal_salt = journal_salt;
        let draft = self.catalog.draft(&*self.volume)?;
        // From here on, a start may ignore the old journal.
        self.journal = None;
        draft.install(&*self.volume)?;
        self.catalog_bytes = draft.bytes;
        self.recent_bytes = 0;
        self.has_unsynced_names = false;
        Ok(())
    }

    /// Moves a table's rows from the journal to its file. Until a commit or a checkpoint gives the new
    /// extent, a start reads the old one and the journal, which comes to the same.
    fn flush_recent(&mut self, id: TableId) -> io::Result<()> {
        let Some(table) = self.catalog.tables.get_mut(&id) else { return Ok(()) };
        if !table.recent.is_empty() && !table.is_damaged {
            self.has_unsynced_names |= table.extent.len == 0;
            table.extent =
                append(&*self.volume, id, table.extent, |file| table.write_recent(file))?;
            table.recent = Vec::new();
        }
        Ok(())
    }

    /// Has `write` add a run to a table's file, behind all its earlier rows. The run counts once a
    /// commit gives the extent that this returns.
    pub fn append_run(
        &mut self,
        id: TableId,
        write: impl FnOnce(&mut TableFile) -> io::Result<()>,
    ) -> io::Result<Extent> {
        self.flush_recent(id)?;
        let old = self.stored(id).map(|table| table.extent).unwrap_or_default();
        let extent = append(&*self.volume, id, old, write)?;
        if old.len == 0 || self.has_unsynced_names {
            self.volume.sync()?;
            self.has_unsynced_names = false;
        }
        Ok(extent)
    }

    pub fn stored(&self, id: TableId) -> Option<&StoredTable> {
        self.catalog.tables.get(&id)
    }

    /// About how many bytes `entry` adds to its table's stored form.
    pub fn bytes_added_by(&self, entry: &Entry) -> u64 {
        match entry {
            Entry::Rows { operations, .. } => operations.len() as u64,
            Entry::Change(Change::File { id, extent, .. }) => {
                extent.len.saturating_sub(self.stored(*id).map_or(0, |table| table.extent.len))
            }
            Entry::Change(_) => 0,
        }
    }

    /// Makes `entries` durable, all or none.
    pub fn commit(&mut self, entries: Vec<Entry>) -> Result<(), Failure> {
        let commit = self.catalog.commit + 1;
        // A journal that cannot grow can still be used again from its start.
        let record = self
            .prepare(commit, &entries)
            .or_else(|cause| {
                self.checkpoint().or(Err(cause)).and_then(|()| self.prepare(commit, &entries))
            })
            .map_err(Failure::Failed)?;
        let (journal, _) = self.journal.as_mut().expect("the record was made for it");
        if let Err(cause) = journal.append(&record) {
            // A new salt makes the record void, if any of it has reached the disk.
            self.journal = None;
            return Err(match self.checkpoint() {
                Ok(()) => Failure::Failed(cause),
                Err(_) => Failure::Unknown(cause),
            });
        }
        journal.acknowledge(commit);
        self.catalog.commit = commit;
        for entry in entries {
            self.note(&entry);
            self.catalog.apply(entry).expect("a commit defines a table before it writes to it");
        }
        Ok(())
    }

    /// The commit's record, with room for it in the journal.
    fn prepare(&mut self, commit: u64, entries: &[Entry]) -> io::Result<Vec<u8>> {
        let (journal, salt) = self.journal.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        let record = journal::record(commit, entries, *salt);
        journal.reserve(record.len()).map(|()| record)
    }

    fn note(&mut self, entry: &Entry) {
        let (id, generation) = match entry {
            Entry::Rows { operations, .. } => return self.recent_bytes += operations.len() as u64,
            Entry::Change(Change::Drop(id)) => (*id, None),
            Entry::Change(Change::File { id, extent, .. }) => (*id, Some(extent.generation)),
            Entry::Change(_) => return,
        };
        let old = self.stored(id).map(|table| table.extent);
        let old = old.filter(|old| Some(old.generation) != generation);
        self.obsolete.extend(old.map(|old| old.file_name(id)));
    }

    /// Removes the files that commits have made obsolete. One that stays is found by `remove_unknown`.
    pub fn remove_obsolete(&mut self) {
        self.obsolete.drain(..).for_each(|name| _ = self.volume.remove(&name));
    }

    /// Removes the tables' files that the catalogue does not name, apart from `kept`. It must follow a
    /// checkpoint, since the journal of a failed commit may name one.
    pub fn remove_unknown(&self, kept: Option<&str>) -> io::Result<()> {
        let tables = self.catalog.tables.iter().filter(|(_, table)| table.extent.len > 0);
        let known: BTreeSet<_> = tables.map(|(&id, table)| table.extent.file_name(id)).collect();
        for name in self.volume.list()? {
            if Extent::is_file_name(&name) && !known.contains(&name) && kept != Some(&name) {
                self.volume.remove(&name)?;
            }
        }
        Ok(())
    }

    /// Makes the note of the last commit outlast a power cut.
    pub fn sync_acknowledgement(&self) {
        if let Some((journal, _)) = &self.journal {
            journal.sync_acknowledgement();
        }
    }
}

/// Adds one run to a table's file, and syncs it.
fn append(
    volume: &dyn Volume,
    id: TableId,
    extent: Extent,
    write: impl FnOnce(&mut TableFile) -> io::Result<()>,
) -> io::Result<Extent> {
    let mut file = TableFile::open(volume, id, extent)?;
    let written = write(&mut file).and_then(|()| file.end_run()).and_then(|()| file.sync());
    written.inspect_err(|_| file.cut_back(extent))
}
