//! An open data directory: commits, and the chores between them.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::entry::{Change, Entry};
use super::fault::Fault;
use super::files::{Failure, Files};
use super::recover::{Recovered, recover};
use super::rewrite::{self, Rewrite};
use super::volume::Volume;
use super::{changes, load, version};
use crate::store::error::{Error, ErrorKind, Result};
use crate::store::memory::Memory;
use crate::store::snapshot::Snapshot;
use crate::store::table::TableId;

/// The bytes in one step of a rewrite. A commit may wait behind one.
const STEP_BYTES: u64 = 256 << 10;
/// Under a steady load, a rewrite gets this many bytes for each that commits add, so it catches up.
const CREDIT_FACTOR: u64 = 4;
/// After this long without a commit, rewrites go on by themselves.
const IDLE: Duration = Duration::from_millis(50);
/// After this long, the last acknowledgement is synced, or a disk that failed is tried again.
const LONG_IDLE: Duration = Duration::from_secs(1);
/// A rewrite that failed has probably filled the disk, and should not keep doing so.
const REWRITE_PAUSE: Duration = Duration::from_secs(60);

/// A data directory, open for writing.
pub struct Disk {
    files: Files,
    rewrites: Rewrites,
    /// Whether the last commit or checkpoint failed.
    has_failed: bool,
    is_acknowledgement_synced: bool,
}

#[derive(Default)]
struct Rewrites {
    due: BTreeSet<TableId>,
    running: Option<Rewrite>,
    credit: u64,
    paused_until: Option<Instant>,
}

impl Rewrites {
    fn have_work(&self) -> bool {
        self.running.is_some()
            || !self.due.is_empty() && self.paused_until.is_none_or(|end| Instant::now() >= end)
    }
}

fn write_error(failure: Failure) -> Error {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    match failure {
        Failure::Failed(cause)
            if matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge) =>
        {
            let message = format!("Disk full: the write failed; free some space ({cause})");
            Error::new(ErrorKind::DiskFull, message)
        }
        Failure::Failed(cause) => {
            Error::new(ErrorKind::Storage, format!("The write to disk failed: {cause}"))
        }
        Failure::Unknown(cause) => {
            let message = format!(
                "The commit's outcome is unknown: the disk failed during it ({cause}). Its changes are not visible now, but may be after a restart"
            );
            Error::new(ErrorKind::CommitUnknown, message)
        }
    }
}

/// Logs all that the operator should know of how the store was left.
fn report(found: &Recovered) {
    if found.catalog.journal_salt.is_some() {
        let last_commit = found.catalog.commit;
        tracing::warn!(last_commit, "the last stop was unclean; the journal has been replayed");
    }
    if let Some(commit) = found.unfinished {
        tracing::warn!(commit, "dropped a commit that was cut short and never acknowledged");
    }
    for damage in &found.mended {
        tracing::warn!(damage, "found damage, and no loss of data");
    }
}

impl Disk {
    pub(in crate::store) fn open(
        volume: Arc<dyn Volume>,
        memory: &Arc<Memory>,
        progress: &dyn Fn(u64, u64),
    ) -> Result<(Self, Snapshot)> {
        let read = || {
            version::bring_up_to_date(&*volume)?;
            let found = recover(&*volume)?;
            if let Some(lost) = found.lost {
                return Err(Fault::Damage(lost));
            }
            report(&found);
            let snapshot = load::load(&*volume, &found.catalog, memory, progress)?;
            Ok((found.catalog, snapshot))
        };
        let (mut catalog, snapshot) = read().map_err(|fault| fault.refusal(&*volume))?;
        for (&id, stored) in &mut catalog.tables {
            stored.is_damaged =
                snapshot.table_by_id(id).is_some_and(|table| table.damage().is_some());
        }
        let (files, rewrites) = (Files::new(volume, catalog), Rewrites::default());
        let mut disk =
            Self { files, rewrites, has_failed: false, is_acknowledgement_synced: false };
        if let Err(error) = disk.checkpoint(&snapshot) {
            tracing::error!(%error, "cannot write to the data directory; reads will work");
        }
        Ok((disk, snapshot))
    }

    /// Whether writes are likely to be refused.
    pub(in crate::store) fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// Makes `new` durable, which differs from `old` in no tables but the `changed` ones.
    pub(in crate::store) fn write(
        &mut self,
        old: &Snapshot,
        new: &Snapshot,
        changed: &BTreeSet<TableId>,
    ) -> Result<()> {
        if changed.is_empty()
            && old.schema_version() == new.schema_version()
            && Arc::ptr_eq(&old.metadata, &new.metadata)
        {
            return Ok(());
        }
        let written = self.commit(old, new, changed);
        self.has_failed = written.is_err();
        self.is_acknowledgement_synced = false;
        written.map_err(write_error)
    }

    fn commit(
        &mut self,
        old: &Snapshot,
        new: &Snapshot,
        changed: &BTreeSet<TableId>,
    ) -> Result<(), Failure> {
        if self.files.is_checkpoint_due()
            && let Err(cause) = self.checkpoint(old)
        {
            // Dropping a table is how a full disk gets room for the checkpoint.
            let drops = changed.iter().any(|&id| new.table_by_id(id).is_none());
            if !drops || !self.files.has_journal() {
                return Err(Failure::Failed(cause));
            }
        }
        let entries =
            changes::entries(&mut self.files, old, new, changed).map_err(Failure::Failed)?;
        if entries.is_empty() {
            return Ok(());
        }
        let added: u64 = entries.iter().map(|entry| self.files.bytes_added_by(entry)).sum();
        self.files.commit(entries)?;
        self.find_rewrites(changed.iter().copied(), new);
        if self.rewrites.have_work() {
            self.rewrites.credit += CREDIT_FACTOR * added;
        }
        Ok(())
    }

    fn checkpoint(&mut self, durable: &Snapshot) -> io::Result<()> {
        let done = self.files.checkpoint();
        self.has_failed = done.is_err();
        done?;
        let kept = self.rewrites.running.as_ref().map(|rewrite| &*rewrite.file_name);
        if let Err(error) = self.files.remove_unknown(kept) {
            tracing::warn!(%error, "cannot remove a file that is no longer needed");
        }
        self.find_rewrites(durable.all_tables().map(|table| table.id()), durable);
        Ok(())
    }

    fn find_rewrites(&mut self, ids: impl Iterator<Item = TableId>, durable: &Snapshot) {
        let due: Vec<_> = ids.filter(|&id| self.needs_rewrite(id, durable)).collect();
        self.rewrites.due.extend(due);
    }

    fn needs_rewrite(&self, id: TableId, durable: &Snapshot) -> bool {
        let both = self.files.stored(id).zip(durable.table_by_id(id));
        both.is_some_and(|(stored, table)| rewrite::is_due(&stored.extent, table))
    }

    /// Does the chores that commits have earned. It comes after their answers.
    pub(in crate::store) fn after_commit(&mut self, durable: &Snapshot) {
        self.files.remove_obsolete();
        while self.rewrites.credit >= STEP_BYTES {
            self.rewrites.credit -= STEP_BYTES;
            self.advance_rewrite(durable);
        }
    }

    /// How long to wait for a commit before calling [`while_idle`](Self::while_idle), if that has work.
    pub(in crate::store) fn patience(&self, is_idle: bool) -> Option<Duration> {
        if self.files.has_journal() && self.rewrites.have_work() {
            Some(if is_idle { Duration::ZERO } else { IDLE })
        } else {
            let has_chores =
                self.has_failed || !self.is_acknowledgement_synced || !self.rewrites.due.is_empty();
            has_chores.then_some(LONG_IDLE)
        }
    }

    pub(in crate::store) fn while_idle(&mut self, durable: &Snapshot) {
        if self.has_failed && self.checkpoint(durable).is_ok() {
            tracing::info!("the disk takes writes again");
        }
        if !std::mem::replace(&mut self.is_acknowledgement_synced, true) {
            self.files.sync_acknowledgement();
        }
        self.advance_rewrite(durable);
        self.files.remove_obsolete();
    }

    fn advance_rewrite(&mut self, durable: &Snapshot) {
        if !self.files.has_journal() || !self.rewrites.have_work() {
            return;
        }
        if let Err(error) = self.rewrite_step(durable) {
            tracing::warn!(%error, "cannot rewrite a table's file; the old one stays");
            self.rewrites.paused_until = Some(Instant::now() + REWRITE_PAUSE);
            self.has_failed |= !self.files.has_journal();
            self.abandon_rewrite();
        }
    }

    fn rewrite_step(&mut self, durable: &Snapshot) -> io::Result<()> {
        if self.rewrites.running.is_none()
            && let Some(id) = self.rewrites.due.pop_first()
            && self.needs_rewrite(id, durable)
            && let Some(stored) = self.files.stored(id)
        {
            self.rewrites.running = Some(Rewrite::start(self.files.volume(), id, stored.extent)?);
        }
        let Some(rewrite) = &mut self.rewrites.running else { return Ok(()) };
        let id = rewrite.id;
        let Some((stored, table)) = self.files.stored(id).zip(durable.table_by_id(id)) else {
            self.abandon_rewrite();
            return Ok(());
        };
        let Some(extent) = rewrite.advance(self.files.volume(), table, stored, STEP_BYTES)? else {
            return Ok(());
        };
        // Whatever comes of the commit, only a checkpoint may now decide that the file is not needed.
        self.rewrites.running = None;
        let switch = Entry::Change(Change::File { id, counts: stored.counts, extent });
        self.files
            .commit(vec![switch])
            .map_err(|(Failure::Failed(cause) | Failure::Unknown(cause))| cause)
    }

    fn abandon_rewrite(&mut self) {
        if let Some(rewrite) = self.rewrites.running.take() {
            _ = self.files.volume().remove(&rewrite.file_name);
        }
    }

    /// Writes a checkpoint that says that the store was stopped cleanly.
    pub(in crate::store) fn close(self) -> io::Result<()> {
        self.files.close()
    }
}
