//! The open data file: writing commits, and recovering from a failed write.

use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use redb::{Database, ReadableDatabase, WriteTransaction};

use super::directory::Directory;
use super::format::{CATALOG, Catalog};
use super::held_file::HeldFile;
use super::load::{self, Loaded};
use super::table_log::{StoredLog, TableLog};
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
    database: Option<Database>,
    generation: u64,
    logs: BTreeMap<TableId, TableLog>,
    directory: Directory,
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

/// Opens the data file and runs `inspect` on it. Nothing is written unless that succeeds.
fn open_checked<T>(
    directory: &Directory,
    inspect: impl FnOnce(&redb::ReadTransaction) -> load::Result<T>,
) -> Result<(Database, HeldFile, T)> {
    let file = HeldFile::new(directory.data_file()?);
    // redb can panic on a damaged file.
    let opened = catch_unwind(AssertUnwindSafe(|| {
        let mut builder = redb::Builder::new();
        let database = builder
            .set_cache_size(CACHE_BYTES)
            .set_check_integrity_on_open(true)
            .create_with_backend(file.clone())?;
        let found = inspect(&database.begin_read()?)?;
        load::Result::Ok((database, found))
    }));
    match opened.unwrap_or_else(|_| Err("its pages are inconsistent".into())) {
        Ok((database, found)) => Ok((database, file, found)),
        Err(cause) => Err(match cause.downcast::<Error>() {
            Ok(own) if own.kind() == ErrorKind::OutOfMemory => *own,
            Ok(own) => directory.damaged(own),
            Err(cause) => directory.damaged(cause),
        }),
    }
}

impl Disk {
    pub(in crate::store) fn open(
        path: &Path,
        memory: &Arc<Memory>,
        progress: &dyn Fn(u64, u64),
    ) -> Result<(Self, Snapshot)> {
        let directory = Directory::open(path)?;
        let (database, file, Loaded { snapshot, generation, logs }) =
            open_checked(&directory, |stored| load::load(stored, memory, progress))?;
        let released = file.release().inspect_err(
            |error| tracing::warn!(%error, "cannot write to the data file; reads will work"),
        );
        let database = released.is_ok().then_some(database);
        Ok((Self { database, generation, logs, directory }, snapshot))
    }

    /// Makes `new` durable, given the changes to rows that lead to it from `old`.
    pub(in crate::store) fn write(
        &mut self,
        old: &Snapshot,
        new: &Snapshot,
        changes: Vec<(TableId, Log)>,
    ) -> Result<()> {
        let redefined = old.schema_version() != new.schema_version();
        if changes.is_empty() && !redefined {
            return Ok(());
        }
        let database = match self.database.take() {
            Some(database) => database,
            None => self.reopen(old)?,
        };
        let mut by_table = BTreeMap::<TableId, Log>::new();
        changes.into_iter().for_each(|(id, log)| by_table.entry(id).or_default().append(log));

        let mut changed = Vec::new();
        // With a reader in its way, redb frees this commit's old pages as part of the next commit,
        // and not in a pass of their own. The pages of a dropped table are wanted at once.
        let reader = (!redefined).then(|| database.begin_read());
        let transaction = database.begin_write().map_err(write_failed)?;
        if redefined {
            write_catalog(&transaction, old, new, self.generation + 1).map_err(write_failed)?;
        }
        for (id, log) in by_table {
            if let Some(table) = new.table_by_id(id) {
                let mut state = self.logs.get(&id).cloned().unwrap_or_default();
                state.append(&transaction, table, log).map_err(write_failed)?;
                changed.push((id, state));
            }
        }
        transaction.commit().map_err(write_failed)?;
        drop(reader);

        self.database = Some(database);
        self.logs.extend(changed);
        if redefined {
            self.generation += 1;
            self.logs.retain(|&id, _| new.table_by_id(id).is_some());
        }
        Ok(())
    }

    /// Opens the file after a failed write, and checks that it holds `durable` and nothing later.
    fn reopen(&self, durable: &Snapshot) -> Result<Database> {
        let (database, file, unchanged) = open_checked(&self.directory, |stored| {
            let mut unchanged = load::read_catalog(stored)?.generation == self.generation;
            for table in &durable.tables {
                let log = self.logs.get(&table.id()).cloned().unwrap_or_default();
                unchanged &= StoredLog::open(stored, table.id())?.ends_like(&log)?;
            }
            Ok(unchanged)
        })?;
        if !unchanged {
            let message = "A commit that was reported as failed did reach the disk; restart the server to write again";
            return Err(Error::new(ErrorKind::Storage, message));
        }
        file.release().map_err(write_failed)?;
        Ok(database)
    }
}

fn write_catalog(
    transaction: &WriteTransaction,
    old: &Snapshot,
    new: &Snapshot,
    generation: u64,
) -> Result<(), redb::Error> {
    let json = serde_json::to_vec(&Catalog::of(new, generation)).map_err(io::Error::from)?;
    transaction.open_table(CATALOG)?.insert((), &*json)?;
    for dropped in old.tables.iter().filter(|table| new.table_by_id(table.id()).is_none()) {
        TableLog::delete(transaction, dropped.id())?;
    }
    Ok(())
}
