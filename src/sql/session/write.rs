//! The frame around every write: the writer's lock before it, and a commit or an undo after it.

use std::sync::Arc;
use std::time::Duration;

use async_lock::MutexGuardArc;

use super::batch::Batch;
use super::state::Session;
use super::transaction::{Options, SNAPSHOT_LOST};
use super::wait::{Obstacle, Wait};
use crate::sql::error::{Result, SqlError};
use crate::sql::limits::Limits;
use crate::sql::process::Watch;
use crate::sql::report::StatementKind;
use crate::store::{Savepoint, Snapshot, Table, TableWriter, Transaction};

/// How many rows are read or written between two chances to yield.
pub const ROWS_PER_SLICE: usize = 64;
/// Room in a dump's statement for all but a row's strings: its names, its numbers and its punctuation.
const STATEMENT_OVERHEAD: usize = 2 << 20;
/// The error of a row whose key is taken.
const DUPLICATE: u16 = 1062;

/// The transaction, on loan to one statement.
pub struct Write {
    pub transaction: Transaction,
    /// What a failure returns to, if earlier statements wrote too.
    before: Option<Savepoint>,
    /// What the statement started from, to tell whether it changed anything.
    start: Arc<Snapshot>,
}

impl Write {
    /// Counts what the transaction has now as the work of earlier statements.
    pub fn restart(&mut self) {
        self.before = Some(self.transaction.savepoint());
        self.start = self.transaction.snapshot().clone();
    }
}

impl Session {
    pub(super) fn check_may_write(&self) -> Result<()> {
        if self.process.login.read_only {
            return Err(SqlError::invalid(
                1142,
                format!("Write denied to user '{}', who is read-only", self.process.login.user),
            ));
        } else if self.transaction.options.read_only.unwrap_or(self.variables.read_only) {
            return Err(SqlError::new(
                1792,
                "25006",
                "Cannot execute statement in a READ ONLY transaction.",
            ));
        }
        Ok(())
    }

    pub(super) async fn begin_write(&mut self, watch: &Watch) -> Result<Write> {
        self.check_may_write()?;
        let (before, mut transaction) = match self.transaction.writer.take() {
            Some(transaction) => (Some(transaction.savepoint()), transaction),
            None => (None, self.lock_writer(watch).await?),
        };
        let watch = watch.clone();
        transaction.interrupt_when(move || watch.check().is_err());
        Ok(Write { start: transaction.snapshot().clone(), transaction, before })
    }

    /// A writer starts from the latest commit, which readers do not see until it is durable. No reply
    /// may tell of it before then. A statement that answers only after its own commit need not wait
    /// for that here, and so shares its fsync with others.
    async fn lock_writer(&self, watch: &Watch) -> Result<Transaction> {
        use StatementKind::{Delete, Insert, Load, Update};
        let answers_early = self.in_transaction()
            || !matches!(self.execution.report.kind, Insert | Update | Delete | Load);
        let locks = self.engine.locks();
        let mut wait = Wait::new(Obstacle::Writer(&locks.tenure), self, watch);
        let mut transaction = wait.until(self.engine.store().begin()).await?;
        if self.table_locks.is_locked() {
            return Ok(transaction);
        }
        if locks.turnstile.try_lock().is_none() || answers_early && !self.is_visible(&transaction) {
            drop(transaction);
            (_, transaction) = self.pass_turnstile(&mut wait, answers_early).await?;
        }
        locks.tenure.begin(&self.process);
        Ok(transaction)
    }

    /// Takes the turnstile and then the writer's lock, on a `visible` commit if that is asked for.
    pub(super) async fn pass_turnstile(
        &self,
        wait: &mut Wait<'_>,
        visible: bool,
    ) -> Result<(MutexGuardArc<()>, Transaction)> {
        let turnstile = wait.until(self.engine.locks().turnstile.lock_arc()).await?;
        let mut transaction = wait.until(self.engine.store().begin()).await?;
        if visible && !self.is_visible(&transaction) {
            // An empty commit waits for those before it, and the turnstile lets no other follow it.
            transaction.commit().await?;
            transaction = wait.until(self.engine.store().begin()).await?;
        }
        Ok((turnstile, transaction))
    }

    /// Whether readers already see all that a new `transaction` does.
    fn is_visible(&self, transaction: &Transaction) -> bool {
        std::ptr::eq(&**transaction.snapshot(), &*self.engine.store().read())
    }

    /// Keeps or commits the statement's changes if `result` is good, and otherwise leaves nothing of them.
    pub(super) async fn end_write<T>(&mut self, write: Write, result: Result<T>) -> Result<T> {
        let Write { mut transaction, before, start } = write;
        let has_written = before.is_some();
        let has_changed =
            !Arc::ptr_eq(&start, transaction.snapshot()) || self.transaction.batch.is_open();
        if result.as_ref().is_err_and(|error| error.code() == SNAPSHOT_LOST) {
            self.transaction.end();
            return result;
        } else if result.is_err() {
            transaction.rollback_to(&before.unwrap_or_else(|| transaction.start()));
        } else if has_changed && (self.in_transaction() || self.table_locks.is_locked()) {
            self.engine.locks().tenure.note_change();
        }
        drop(start);
        if !self.in_transaction() {
            if result.is_ok() {
                self.transaction.options = Options::default();
            }
            // An error may come from a commit that is not visible yet, which an empty one waits for.
            transaction.commit().await?;
        } else if has_written || result.as_ref().err().is_none_or(|error| self.tells_of_rows(error))
        {
            self.transaction.writer = Some(transaction);
        } else {
            self.transaction.batch = Batch::default();
        }
        result
    }

    /// Whether a failed statement may have told its client something about stored rows. As in MySQL,
    /// that has to stay true until the transaction ends, so the lock is kept.
    fn tells_of_rows(&self, error: &SqlError) -> bool {
        let only_adds =
            matches!(self.execution.report.kind, StatementKind::Insert | StatementKind::Load);
        !only_adds || error.code() == DUPLICATE
    }

    /// For how long this session, which holds the writer's lock, has kept another waiting without
    /// changing a row. Its long statements do not count.
    pub fn time_wasted_for_writers(&self) -> Duration {
        self.engine.locks().tenure.wasted()
    }

    /// The id of the session that holds the writer's lock now.
    pub(super) fn writer_lock_holder(&self) -> Option<u32> {
        let locks = self.engine.locks();
        let is_free = locks.turnstile.try_lock().is_some() && !self.engine.store().has_writer();
        locks.tenure.holder().filter(|_| !is_free)
    }

    /// Whether a statement's work lasts until `COMMIT`.
    #[inline]
    pub(super) fn in_transaction(&self) -> bool {
        self.transaction.explicit || !self.variables.autocommit
    }

    pub(super) async fn commit(&mut self) -> Result<()> {
        self.transaction.settle()?;
        if let Some(writer) = self.transaction.end() {
            writer.commit().await?;
        }
        Ok(())
    }

    /// A writer of `table` that follows the session's `sql_mode`.
    pub(super) fn table_writer(&self, write: &Write, table: &Table) -> Result<TableWriter> {
        self.check_foreign_keys(write.transaction.snapshot(), table)?;
        let mut writer = write.transaction.writer(table.id())?;
        writer.keep_zero(self.variables.keeps_zero_ids);
        writer.allow_zero_dates(self.variables.zero_dates.allows_any());
        // Every row must fit a statement of a dump, which may write each byte as two.
        let longest = self.limits.max_sql_bytes.max(Limits::default().max_sql_bytes);
        writer.limit_rows((longest - STATEMENT_OVERHEAD) / 2);
        Ok(writer)
    }

    /// Foreign keys are not enforced, so a write that could break one needs the user's word.
    pub(super) fn check_foreign_keys(&self, snapshot: &Snapshot, table: &Table) -> Result<()> {
        if self.variables.foreign_key_checks && snapshot.in_foreign_key(table) {
            let name = &table.def().name;
            return Err(SqlError::unsupported(format_args!(
                "enforcing the FOREIGN KEY that names '{name}'; SET foreign_key_checks = 0 to write to it"
            )));
        }
        Ok(())
    }
}
