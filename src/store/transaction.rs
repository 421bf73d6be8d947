//! The one writing transaction: a private version of the store, and the changes that led to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_lock::MutexGuardArc;

use super::commit::Pipeline;
use super::error::{Error, ErrorKind, Result};
use super::log::Log;
use super::snapshot::Snapshot;
use super::table::{Table, TableId};
use super::versions::Reader;
use super::writer::TableWriter;

/// The most of its own changes that a transaction repeats on an earlier snapshot for one read.
const MAX_REPLAY_BYTES: u64 = 1 << 20;

/// Holds the writer's lock. Dropping it rolls back. A method that fails changes nothing.
pub struct Transaction {
    pub(super) pipeline: Arc<Pipeline>,
    base: Arc<Snapshot>,
    pub(super) snapshot: Arc<Snapshot>,
    logs: Vec<(TableId, Log)>,
    log_bytes: u64,
    /// Tables of the earlier snapshot, each with the changes in so many of `logs`.
    replayed: BTreeMap<TableId, (Arc<Table>, usize)>,
    _lock: MutexGuardArc<()>,
}

/// A state that a transaction can return to, until it returns to an earlier one.
#[derive(Clone)]
pub struct Savepoint {
    snapshot: Arc<Snapshot>,
    logs: usize,
    log_bytes: u64,
}

impl Transaction {
    pub(super) fn new(pipeline: Arc<Pipeline>, lock: MutexGuardArc<()>) -> Self {
        let base = pipeline.head();
        Self {
            pipeline,
            snapshot: base.clone(),
            base,
            logs: Vec::new(),
            log_bytes: 0,
            replayed: BTreeMap::new(),
            _lock: lock,
        }
    }

    /// The latest commit, with this transaction's changes.
    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.snapshot
    }

    /// Holds [`snapshot`](Self::snapshot) as it is now.
    pub fn read(&self) -> Reader {
        self.snapshot.clone().into()
    }

    /// Holds a snapshot in which table `id` is as in `earlier`, but for the rows that this
    /// transaction wrote. `earlier` must be the same at each call.
    pub fn read_over(&mut self, earlier: &Snapshot, id: TableId) -> Result<Reader> {
        let position = self.position(id)?;
        let latest = &self.snapshot.tables[position];
        let lost = |why: &str| {
            let name = &latest.def.name;
            let message = format!(
                "The transaction's snapshot cannot show '{name}', since {why}; try restarting transaction"
            );
            Error::new(ErrorKind::SnapshotExpired, message)
        };
        let version =
            |snapshot: &Snapshot| Some(snapshot.tables[snapshot.position(id).ok()?].clone());
        let old = version(earlier)
            .filter(|old| Arc::ptr_eq(&old.def, &latest.def))
            .ok_or_else(|| lost("its definition is newer"))?;
        if version(&self.base).is_some_and(|base| Arc::ptr_eq(&base, &old)) {
            return Ok(self.read());
        }
        let (table, done) = self.replayed.entry(id).or_insert((old, 0));
        let logs = self.logs[*done..].iter().filter(|(of, _)| *of == id).map(|(_, log)| log);
        match logs.clone().map(|log| log.bytes).sum() {
            0 => {}
            1..=MAX_REPLAY_BYTES => {
                let mut writer = TableWriter::new(table.clone(), self.log_bytes);
                for log in logs {
                    writer.replay(log).map_err(|error| match error.kind() {
                        ErrorKind::Duplicate => lost("two of its rows would share a unique key"),
                        _ => error,
                    })?;
                }
                *table = writer.finish()?.1.into();
            }
            _ => return Err(lost("others changed it before this transaction's large write")),
        }
        *done = self.logs.len();
        let mut snapshot = Snapshot::clone(&self.snapshot);
        snapshot.tables[position] = table.clone();
        Ok(Arc::new(snapshot).into())
    }

    /// The state that it began in.
    pub fn start(&self) -> Savepoint {
        Savepoint { snapshot: self.base.clone(), logs: 0, log_bytes: 0 }
    }

    /// Marks the present state.
    pub fn savepoint(&self) -> Savepoint {
        Savepoint {
            snapshot: self.snapshot.clone(),
            logs: self.logs.len(),
            log_bytes: self.log_bytes,
        }
    }

    /// Undoes all that followed one of its own savepoints.
    pub fn rollback_to(&mut self, savepoint: &Savepoint) {
        assert!(savepoint.logs <= self.logs.len(), "the savepoint was itself rolled back");
        self.logs.truncate(savepoint.logs);
        self.replayed.retain(|_, (_, done)| *done <= savepoint.logs);
        (self.snapshot, self.log_bytes) = (savepoint.snapshot.clone(), savepoint.log_bytes);
    }

    /// Lets the next writer in at once. The future ends when the changes are durable and visible,
    /// which they become even if it is dropped.
    pub fn commit(self) -> impl Future<Output = Result<()>> + Send + 'static {
        self.pipeline.submit(&self.base, self.snapshot, self.logs)
    }

    /// Starts a statement's changes to a table.
    pub fn writer(&self, id: TableId) -> Result<TableWriter> {
        Ok(TableWriter::new(self.snapshot.tables[self.position(id)?].clone(), self.log_bytes))
    }

    /// Takes in a writer's changes. Its table must not have changed since it started.
    pub fn finish(&mut self, writer: TableWriter) -> Result<()> {
        let (base, table, log) = writer.finish()?;
        let position = self.position(table.id())?;
        assert!(
            Arc::ptr_eq(&base, &self.snapshot.tables[position]),
            "two writers overlapped on one table"
        );
        if log.bytes > 0 {
            self.log_bytes += log.bytes;
            self.logs.push((table.id(), log));
            Arc::make_mut(&mut self.snapshot).tables[position] = table.into();
        }
        Ok(())
    }

    fn position(&self, id: TableId) -> Result<usize> {
        self.snapshot
            .position(id)
            .map_err(|_| Error::new(ErrorKind::NoTable, "The table no longer exists"))
    }
}
