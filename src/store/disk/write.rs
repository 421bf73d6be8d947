//! The open data file: appending commits, cleaning logs, and recovering from a failed write.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use redb::{Database, ReadableDatabase, ReadableTable, WriteTransaction};

use super::directory::Directory;
use super::format::{CATALOG, Catalog, Header, LogTable, log_name};
use super::held_file::HeldFile;
use super::load::{self, LogSize};
use crate::store::error::{Error, ErrorKind, Result};
use crate::store::log::{Log, PIECE_BYTES};
use crate::store::memory::Memory;
use crate::store::snapshot::Snapshot;
use crate::store::table::{Table, TableId};

/// The rows are in memory already, so redb needs room only for the pages that lead to a log's end.
const CACHE_BYTES: usize = 4 << 20;
/// A log is cleaned once it passes twice the size of its table by this much.
const GARBAGE_ALLOWED: u64 = 1 << 20;

/// The state of one table's log.
#[derive(Clone, Default)]
struct LogState {
    size: LogSize,
    sweep: Option<Sweep>,
}

/// A pass that copies a table's live rows to the end of its log.
#[derive(Clone)]
struct Sweep {
    /// The log when it began, all of which is garbage when it ends.
    before: LogSize,
    /// The key of the last row copied.
    last_key: Option<Vec<u8>>,
    /// The bytes that it may copy. They are earned by commits, so its cost follows theirs.
    credit: u64,
}

/// A locked data directory, open for writing.
pub struct Disk {
    /// `None` after a failed write, which leaves redb unusable until it is opened again.
    database: Option<Database>,
    generation: u64,
    logs: BTreeMap<TableId, LogState>,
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
        let (database, file, loaded) = open_checked(&directory, |stored| {
            memory.faulting_ahead(|| load::load(stored, memory, progress))
        })?;
        let released = file.release().inspect_err(
            |error| tracing::warn!(%error, "cannot write to the data file; reads will work"),
        );
        let logs = loaded
            .logs
            .into_iter()
            .map(|(id, size)| (id, LogState { size, sweep: None }))
            .collect();
        let database = released.is_ok().then_some(database);
        Ok((Self { database, generation: loaded.generation, logs, directory }, loaded.snapshot))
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
                let log = load::open_log(stored, table.id())?;
                let last = log.as_ref().map(|log| log.last()).transpose()?.flatten();
                let expected = self.logs.get(&table.id()).map_or(0, |state| state.size.next_piece);
                unchanged &= last.map_or(0, |(number, _)| number.value() + 1) == expected;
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
        transaction.delete_table(LogTable::new(&log_name(dropped.id())))?;
    }
    Ok(())
}

impl LogState {
    /// Appends `log`, which leads to `table`, and does a matching share of the cleaning.
    fn append(
        &mut self,
        transaction: &WriteTransaction,
        table: &Table,
        mut log: Log,
    ) -> Result<(), redb::Error> {
        if self.sweep.is_none()
            && self.size.bytes + log.bytes > 2 * table.primary().tree.bytes() + GARBAGE_ALLOWED
        {
            self.sweep = Some(Sweep { before: self.size, last_key: None, credit: 0 });
        }
        let garbage =
            self.sweep.take_if(|sweep| sweep.advance(table, &mut log)).map(|sweep| sweep.before);

        let mut stored = transaction.open_table(LogTable::new(&log_name(table.id())))?;
        let header = Header { rows: table.rows(), auto_increment: table.auto_increment() };
        let mut value = Vec::new();
        for piece in log.pieces {
            value.resize(Header::BYTES + piece.len(), 0);
            header.write(&mut value).copy_from_slice(&piece);
            stored.insert(self.size.next_piece, &*value)?;
            self.size = LogSize {
                next_piece: self.size.next_piece + 1,
                bytes: self.size.bytes + value.len() as u64,
            };
        }
        if let Some(garbage) = garbage {
            stored.retain_in(..garbage.next_piece, |_, _| false)?;
            self.size.bytes -= garbage.bytes;
        }
        Ok(())
    }
}

impl Sweep {
    /// Adds to `log` as many live rows as it has earned. Returns whether all are now copied.
    fn advance(&mut self, table: &Table, log: &mut Log) -> bool {
        self.credit += 4 * (log.bytes + Header::BYTES as u64);
        if self.credit < PIECE_BYTES as u64 {
            return false;
        }
        let (primary, limit) = (table.primary(), log.bytes + std::mem::take(&mut self.credit));
        let rest = primary.span(
            self.last_key.as_deref().map_or(Bound::Unbounded, Bound::Excluded),
            Bound::Unbounded,
        );
        let mut bytes = Vec::new();
        for row in primary.rows(rest) {
            primary.write_record(|column| row.cell(column), &mut bytes);
            log.put(&bytes);
            if log.bytes >= limit {
                bytes.clear();
                primary.write_key(|column| row.cell(column), &mut bytes);
                self.last_key = Some(bytes);
                return false;
            }
        }
        true
    }
}
