//! The frame around every write: the writer's lock before it, and a commit or an undo after it.

use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::state::Session;
use super::transaction::Options;
use crate::sql::error::{Result, SqlError};
use crate::sql::process::Watch;
use crate::sql::text::cursor::TableName;
use crate::store::{Savepoint, Snapshot, Table, TableWriter, Transaction};
use crate::time::{sleep, timeout};

/// How many rows are read or written between two chances to yield.
pub const ROWS_PER_SLICE: usize = 64;
/// How often a waiting writer looks for `KILL QUERY`, its deadline and the end of `LOCK TABLES`.
const LOCK_POLL: Duration = Duration::from_millis(20);

/// The transaction, on loan to one statement.
pub struct Write {
    pub transaction: Transaction,
    /// What a failure returns to, if earlier statements wrote too.
    before: Option<Savepoint>,
}

impl Session {
    pub(super) async fn begin_write(&mut self, watch: &Watch) -> Result<Write> {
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
        Ok(match self.transaction.writer.take() {
            Some(transaction) => Write { before: Some(transaction.savepoint()), transaction },
            None => Write { before: None, transaction: self.lock_writer(watch).await? },
        })
    }

    async fn lock_writer(&mut self, watch: &Watch) -> Result<Transaction> {
        let (started, patience) = (
            Instant::now(),
            self.variables.lock_wait_timeout.unwrap_or(self.limits.lock_wait_timeout),
        );
        let keep_waiting = || {
            if started.elapsed() >= patience {
                return Err(SqlError::general(
                    1205,
                    "Lock wait timeout exceeded; try restarting transaction",
                ));
            }
            watch.check()
        };
        loop {
            // One future for the whole wait keeps this writer's place in the queue.
            let mut begin = pin!(self.engine.store().begin());
            let transaction = loop {
                match timeout(LOCK_POLL, &mut begin).await {
                    Ok(transaction) => break transaction,
                    Err(_) => keep_waiting()?,
                }
            };
            if self.locks_tables || self.engine.table_locker().load(Ordering::Acquire) == 0 {
                return Ok(transaction);
            }
            drop(transaction);
            keep_waiting()?;
            sleep(LOCK_POLL).await;
        }
    }

    /// Keeps or commits the statement's changes if `result` is good, and otherwise leaves nothing of them.
    pub(super) async fn end_write<T>(&mut self, mut write: Write, result: Result<T>) -> Result<T> {
        match (&result, &write.before) {
            (Ok(_), _) if self.in_transaction() => {
                self.transaction.writer = Some(write.transaction);
            }
            (Ok(_), _) => {
                self.transaction.options = Options::default();
                write.transaction.commit().await?;
            }
            (Err(_), Some(before)) => {
                write.transaction.rollback_to(before);
                self.transaction.writer = Some(write.transaction);
            }
            (Err(_), None) => {}
        }
        result
    }

    /// Whether a statement's work lasts until `COMMIT`.
    #[inline]
    pub(super) fn in_transaction(&self) -> bool {
        self.transaction.explicit || !self.variables.autocommit
    }

    pub(super) async fn commit(&mut self) -> Result<()> {
        if let Some(writer) = self.transaction.end() {
            writer.commit().await?;
        }
        Ok(())
    }

    /// With one writer at a time, locking some tables against other writers locks them all.
    pub(super) async fn lock_tables(&mut self, tables: &[TableName], watch: &Watch) -> Result<()> {
        self.commit().await?;
        self.unlock_tables();
        let write = self.begin_write(watch).await?;
        for table in tables {
            write.transaction.snapshot().table(&table.database, &table.name)?;
        }
        self.engine.table_locker().store(self.process.login.id.max(1), Ordering::Release);
        self.locks_tables = true;
        // An empty commit waits until those before it are visible, so that nothing changes under the lock.
        Ok(write.transaction.commit().await?)
    }

    /// A writer of `table` that follows the session's `sql_mode`.
    pub(super) fn table_writer(&self, write: &Write, table: &Table) -> Result<TableWriter> {
        self.check_foreign_keys(write.transaction.snapshot(), table)?;
        let mut writer = write.transaction.writer(table.id())?;
        writer.keep_zero(self.variables.keeps_zero_ids);
        writer.allow_zero_dates(self.variables.allows_zero_dates);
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
