//! The open data files: writing commits, and recovering from a failed write.

use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use redb::{Database, ReadTransaction, ReadableDatabase, WriteTransaction};

use super::catalog;
use super::directory::{Directory, RECENT_FILE, TABLES_FILE};
use super::format::{GENERATIONS, Generations};
use super::held_file::HeldFile;
use super::large_file::LargeFile;
use super::load::{self, Loaded};
use super::recent::{self, Changes, Recent};
use super::small_file::SmallFile;
use super::table_log::TableLog;
use crate::store::error::{Error, ErrorKind, Result};
use crate::store::log::Log;
use crate::store::memory::Memory;
use crate::store::snapshot::Snapshot;
use crate::store::table::TableId;

/// The rows are in memory already, so redb needs room only for the pages that lead to a log's end.
const CACHE_BYTES: usize = 4 << 20;

/// A locked data directory, open for writing.
pub struct Disk {
    /// `None` after a failed write, which leaves redb unusable until it is opened again.
    files: Option<Files>,
    generations: Generations,
    logs: BTreeMap<TableId, TableLog>,
    /// The durable changes that are not in the logs yet.
    recent: Changes,
    directory: Directory,
}

struct Files {
    tables: Database,
    recent: Database,
    held: [HeldFile; 2],
}

fn write_failed(cause: impl Into<redb::Error>) -> Error {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    match cause.into() {
        redb::Error::Io(cause)
            if matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge) =>
        {
            Error::new(
                ErrorKind::DiskFull,
                format!("Disk full: the write failed; free some space ({cause})"),
            )
        }
        cause => Error::new(ErrorKind::Storage, format!("The write to disk failed: {cause}")),
    }
}

impl Files {
    /// Opens the files and runs `inspect` on them. Nothing is written before [`Self::release`].
    fn open<T>(
        directory: &Directory,
        inspect: impl FnOnce(&ReadTransaction, Recent) -> load::Result<T>,
    ) -> Result<(Self, T)> {
        let (tables, recent) = (directory.file(TABLES_FILE)?, directory.file(RECENT_FILE)?);
        let open = |file: &HeldFile| {
            let mut builder = redb::Builder::new();
            builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
            builder.create_with_backend(file.clone())
        };
        // redb can panic on a damaged file.
        let opened = catch_unwind(AssertUnwindSafe(|| {
            let held =
                [HeldFile::new(LargeFile::new(tables)), HeldFile::new(SmallFile::new(recent)?)];
            let files = Self { tables: open(&held[0])?, recent: open(&held[1])?, held };
            let recent = Recent::read(&files.recent.begin_read()?)?;
            let found = inspect(&files.tables.begin_read()?, recent)?;
            load::Result::Ok((files, found))
        }));
        opened.unwrap_or_else(|_| Err("its pages are inconsistent".into())).map_err(|cause| {
            match cause.downcast::<Error>() {
                Ok(own) if own.kind() == ErrorKind::OutOfMemory => *own,
                Ok(own) => directory.damaged(own),
                Err(cause) => directory.damaged(cause),
            }
        })
    }

    fn release(self) -> io::Result<Self> {
        self.held.iter().try_for_each(HeldFile::release).map(|()| self)
    }
}

impl Disk {
    pub(in crate::store) fn open(
        path: &Path,
        memory: &Arc<Memory>,
        progress: &dyn Fn(u64, u64),
    ) -> Result<(Self, Snapshot)> {
        let directory = Directory::open(path)?;
        let (files, Loaded { snapshot, generations, logs, recent }) =
            Files::open(&directory, |stored, recent| load::load(stored, recent, memory, progress))?;
        let files = files.release().inspect_err(
            |error| tracing::warn!(%error, "cannot write to the data files; reads will work"),
        );
        Ok((Self { files: files.ok(), generations, logs, recent, directory }, snapshot))
    }

    /// Makes `new` durable, given the changes to rows that lead to it from `old`.
    pub(in crate::store) fn write(
        &mut self,
        old: &Snapshot,
        new: &Snapshot,
        logs: Vec<(TableId, Log)>,
    ) -> Result<()> {
        let redefined = old.schema_version() != new.schema_version();
        if logs.is_empty() && !redefined {
            return Ok(());
        }
        let files = self.files.take().map_or_else(|| self.reopen(), Ok)?;
        let mut changes = self.recent.clone();
        logs.into_iter().for_each(|(id, log)| changes.entry(id).or_default().append(log));
        if !redefined && recent::has_room_for(&changes) {
            self.write_recent(&files, changes, new).map_err(write_failed)?;
        } else {
            let transaction = files.tables.begin_write().map_err(write_failed)?;
            if redefined {
                self.directory.raise_version().map_err(write_failed)?;
                catalog::write(&transaction, old, new).map_err(write_failed)?;
            }
            self.append_and_commit(transaction, changes, new).map_err(write_failed)?;
            if redefined {
                self.logs.retain(|&id, _| new.table_by_id(id).is_some());
            }
        }
        self.files = Some(files);
        Ok(())
    }

    /// Leaves all rows in the large file, and its generation in the small one. An older copy of
    /// either is then harmless or refused.
    pub(in crate::store) fn close(mut self, durable: &Snapshot) -> Result<(), redb::Error> {
        let Some(files) = self.files.take() else { return Ok(()) };
        if !self.recent.is_empty() {
            self.append_and_commit(files.tables.begin_write()?, self.recent.clone(), durable)?;
        }
        if self.generations.recent != self.generations.tables {
            self.write_recent(&files, Changes::new(), durable)?;
        }
        Ok(())
    }

    fn write_recent(
        &mut self,
        files: &Files,
        changes: Changes,
        new: &Snapshot,
    ) -> Result<(), redb::Error> {
        recent::write(&files.recent, self.generations.tables, &changes, new)?;
        (self.generations.recent, self.recent) = (self.generations.tables, changes);
        Ok(())
    }

    /// Starts the next generation. If that fails, `self` is as it was.
    fn append_and_commit(
        &mut self,
        transaction: WriteTransaction,
        changes: Changes,
        new: &Snapshot,
    ) -> Result<(), redb::Error> {
        let mut longer = Vec::new();
        for (id, log) in changes {
            if let Some(table) = new.table_by_id(id) {
                let mut stored = self.logs.get(&id).cloned().unwrap_or_default();
                stored.append(&transaction, table, log)?;
                longer.push((id, stored));
            }
        }
        let next = fastrand::u64(1..);
        transaction.open_table(GENERATIONS)?.insert((), [next, self.generations.recent])?;
        transaction.commit()?;
        self.generations.tables = next;
        self.logs.extend(longer);
        self.recent.clear();
        Ok(())
    }

    /// Opens the files after a failed write, and checks that it left nothing in them.
    fn reopen(&self) -> Result<Files> {
        let (files, unchanged) = Files::open(&self.directory, |stored, recent| {
            let (generations, pieces) = recent.after(load::read_generations(stored)?)?;
            Ok(generations == self.generations && recent::changes(&pieces) == self.recent)
        })?;
        if !unchanged {
            let message = "A commit that was reported as failed did reach the disk; restart the server to write again";
            return Err(Error::new(ErrorKind::Storage, message));
        }
        files.release().map_err(write_failed)
    }
}
