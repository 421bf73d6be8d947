//! The one writing transaction: a private version of the store, and which tables it has changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_lock::MutexGuardArc;

use super::commit::Pipeline;
use super::error::{Error, ErrorKind, Result};
use super::interrupt::Interrupt;
use super::memory::{Allowance, Mark, Memory};
use super::own_writes::OwnWrites;
use super::snapshot::Snapshot;
use super::table::{Table, TableId};
use super::versions::Reader;
use super::write::{Staged, TableWriter};

/// The most bytes in all names and values of the metadata. A commit that changes one stores them all.
const MAX_METADATA: usize = 64 << 10;

/// Holds the writer's lock. Dropping it rolls back. A method that fails changes nothing.
pub struct Transaction {
    pipeline: Arc<Pipeline>,
    base: Arc<Snapshot>,
    snapshot: Arc<Snapshot>,
    /// The tables whose rows or definitions may differ from those of `base`.
    changed: BTreeSet<TableId>,
    own_writes: OwnWrites,
    began: Mark,
    interrupt: Interrupt,
    _lock: MutexGuardArc<()>,
}

/// A state that a transaction can return to, until it returns to an earlier one.
#[derive(Clone)]
pub struct Savepoint {
    snapshot: Arc<Snapshot>,
    statements: usize,
}

impl Transaction {
    pub(super) fn new(pipeline: Arc<Pipeline>, lock: MutexGuardArc<()>) -> Self {
        let base = pipeline.head();
        Self {
            began: pipeline.memory.mark(),
            pipeline,
            snapshot: base.clone(),
            base,
            changed: BTreeSet::new(),
            own_writes: OwnWrites::default(),
            interrupt: Interrupt::default(),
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
        let latest = table_of(&self.snapshot, id)?;
        let (old, base) = (earlier.table_by_id(id), self.base.table_by_id(id));
        let allowance = Allowance { transaction: self.began, statement: self.memory().mark() };
        let Some(table) =
            self.own_writes.over(old, base, latest, allowance, self.interrupt.clone())?
        else {
            return Ok(self.read());
        };
        let mut snapshot = Snapshot::clone(&self.snapshot);
        snapshot.replace_table(table);
        Ok(Arc::new(snapshot).into())
    }

    /// Whether [`read_over`](Self::read_over) will return without a long pause.
    pub fn reads_over_quickly(&self, earlier: &Snapshot, id: TableId) -> bool {
        let (old, base) = (earlier.table_by_id(id), self.base.table_by_id(id));
        self.snapshot
            .table_by_id(id)
            .is_none_or(|latest| self.own_writes.are_few(old, base, latest))
    }

    /// Has long work ask `is_due` now and then, and fail once that says true.
    pub fn interrupt_when(&mut self, is_due: impl Fn() -> bool + Send + Sync + 'static) {
        self.interrupt = Interrupt(Some(Arc::new(is_due)));
    }

    /// Gives `name` a value that is stored with this commit, whether or not that has rows.
    pub fn set_metadata(&mut self, name: &str, value: &[u8]) -> Result<()> {
        let others = self.snapshot.metadata.iter().filter(|(other, _)| *other != name);
        let others: usize = others.map(|(name, value)| name.len() + value.len()).sum();
        if others + name.len() + value.len() > MAX_METADATA {
            return Err(Error::unsupported(format_args!(
                "more than {MAX_METADATA} bytes of metadata"
            )));
        }
        let metadata = &mut Arc::make_mut(&mut self.snapshot).metadata;
        Arc::make_mut(metadata).insert(name.into(), value.into());
        Ok(())
    }

    /// The state that it began in.
    pub fn start(&self) -> Savepoint {
        Savepoint { snapshot: self.base.clone(), statements: 0 }
    }

    /// Marks the present state.
    pub fn savepoint(&self) -> Savepoint {
        Savepoint { snapshot: self.snapshot.clone(), statements: self.own_writes.statements() }
    }

    /// Undoes all that followed one of its own savepoints.
    pub fn rollback_to(&mut self, savepoint: &Savepoint) {
        self.own_writes.truncate(savepoint.statements);
        self.snapshot = savepoint.snapshot.clone();
    }

    /// Lets the next writer in at once. The future ends when the changes are durable and visible,
    /// which they become even if it is dropped.
    pub fn commit(self) -> impl Future<Output = Result<()>> + Send + 'static {
        self.pipeline.submit(&self.base, self.snapshot, self.changed)
    }

    /// Starts a statement's changes to a table.
    pub fn writer(&self, id: TableId) -> Result<TableWriter> {
        let table = table_of(&self.snapshot, id)?;
        let allowance = Allowance { transaction: self.began, statement: self.memory().mark() };
        Ok(TableWriter::new(table.clone(), Staged::new(table, allowance, self.interrupt())))
    }

    /// Takes in a writer's changes. Its table must not have changed since it started.
    pub fn finish(&mut self, writer: TableWriter) -> Result<()> {
        let (id, version) = (writer.table_id(), writer.table().rows_version);
        let present = table_of(&self.snapshot, id)?.rows_version;
        assert!(version == present, "two writers overlapped on one table");
        let written = writer.finish()?;
        self.own_writes.push(id, written.keys);
        if let Some(table) = written.table {
            self.changed.insert(id);
            self.replace_table(table);
        }
        Ok(())
    }

    /// Puts in another version of a table, with the same definition.
    pub(super) fn replace_table(&mut self, table: Table) {
        Arc::make_mut(&mut self.snapshot).replace_table(table);
    }

    /// Goes on from `snapshot`, in which the definitions of the `changed` tables differ.
    pub(super) fn advance(
        &mut self,
        snapshot: Snapshot,
        changed: impl IntoIterator<Item = TableId>,
    ) {
        self.snapshot = snapshot.into();
        self.changed.extend(changed);
    }

    pub(super) fn memory(&self) -> &Arc<Memory> {
        &self.pipeline.memory
    }

    pub(super) fn interrupt(&self) -> Interrupt {
        self.interrupt.clone()
    }
}

fn table_of(snapshot: &Snapshot, id: TableId) -> Result<&Table> {
    let gone = || Error::new(ErrorKind::NoTable, "The table no longer exists");
    let table = snapshot.table_by_id(id).ok_or_else(gone)?;
    table.damage().map_or(Ok(table), |damage| Err(damage.clone()))
}
