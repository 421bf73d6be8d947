//! `LOCK TABLES`, as its holder and as readers see it.
//!
//! With one writer at a time, locking some tables against other writers locks them all. A `WRITE` lock
//! also keeps readers from its tables, so that none sees one half loaded.

use std::sync::Arc;
use std::time::Duration;

use async_lock::MutexGuardArc;

use super::state::Session;
use super::wait::{Obstacle, Wait};
use crate::sql::error::{Result, SqlError};
use crate::sql::locks::{Hold, HoldGuard};
use crate::sql::plan::bind::Scope;
use crate::sql::process::{Login, Watch};
use crate::sql::text::cursor::{Cursor, TableName};
use crate::store::{self, ErrorKind, TableDef};

/// How long a table that a dump has created waits for the dump's `LOCK TABLES`.
const NEW_TABLE_GRACE: Duration = Duration::from_secs(2);

/// The table locks of one session.
#[derive(Default)]
pub struct TableLocks {
    /// Held from `LOCK TABLES` to `UNLOCK TABLES`.
    turnstile: Option<MutexGuardArc<()>>,
    /// The tables that were locked with `WRITE`.
    written: Option<HoldGuard>,
    /// A table that a dump has just created, and that is empty only because its rows come next.
    created: Option<HoldGuard>,
    /// What the current read has to wait for.
    awaited: Option<Arc<Hold>>,
}

impl TableLocks {
    #[inline]
    pub fn is_locked(&self) -> bool {
        self.turnstile.is_some()
    }

    #[inline]
    pub fn unlock(&mut self) {
        (self.written, self.created, self.turnstile) = (None, None, None);
    }

    /// Unlocks for a session that ends or is reset. What it has committed stays, as in MySQL.
    pub fn abandon(&mut self, login: &Login) {
        if let Some(written) = &self.written {
            tracing::warn!(
                connection = login.id,
                user = login.user,
                tables = ?written.names(),
                "a session ended without UNLOCK TABLES; if it was loading these tables, they are incomplete"
            );
        }
        self.unlock();
    }

    /// Lets readers at a table that was created and is not going to be locked.
    pub fn release_created(&mut self) {
        self.created = None;
    }
}

impl Session {
    /// Runs `LOCK TABLES`, from after those words.
    pub(super) async fn lock_tables(
        &mut self,
        mut cursor: Cursor<'_>,
        scope: &Scope,
        watch: &Watch,
    ) -> Result<()> {
        // It lasts until this statement has the lock, however long that takes.
        let created = self.table_locks.created.take();
        created.iter().for_each(|hold| hold.lapse_after(None));
        let tables = cursor.list(|cursor| {
            let table = cursor.table_name(scope.database.as_deref())?;
            if cursor.eat("READ")? {
                cursor.eat("LOCAL").map(|_| (table, false))
            } else {
                cursor.expect("WRITE").map(|()| (table, true))
            }
        })?;
        cursor.finish("LOCK TABLES ...")?;
        self.commit().await?;
        self.table_locks.unlock();
        self.check_may_write()?;
        let locks = self.engine.locks();
        let mut wait = Wait::new(Obstacle::Writer(&locks.tenure), self, watch);
        let (turnstile, transaction) = self.pass_turnstile(&mut wait, true).await?;
        for (table, _) in &tables {
            transaction.snapshot().table(&table.database, &table.name)?;
        }
        locks.tenure.begin(&self.process);
        let written: Vec<_> =
            tables.into_iter().filter_map(|(table, writes)| writes.then_some(table)).collect();
        self.table_locks.written =
            (!written.is_empty()).then(|| locks.holds.add(self.process.login.id, written));
        self.table_locks.turnstile = Some(turnstile);
        Ok(())
    }

    /// Whether the session has the settings that a dump makes before its first table.
    pub(super) fn is_restoring(&self) -> bool {
        self.variables.keeps_zero_ids && !self.variables.foreign_key_checks
    }

    /// If `cursor` is at a dump's `CREATE TABLE`, keeps readers from the table before it exists.
    pub(super) fn hold_new_table(&self, cursor: Cursor<'_>, scope: &Scope) -> Option<HoldGuard> {
        let table = created_table(cursor, scope).ok()?.filter(|_| self.is_restoring())?;
        let is_new = self.engine.store().read().table(&table.database, &table.name).is_err();
        is_new.then(|| self.engine.locks().holds.add(self.process.login.id, vec![table]))
    }

    /// Keeps the hold on a table that now exists, for the `LOCK TABLES` that follows in a dump.
    pub(super) fn keep_new_table(&mut self, hold: Option<HoldGuard>) {
        hold.iter().for_each(|hold| hold.lapse_after(Some(NEW_TABLE_GRACE)));
        self.table_locks.created = hold;
    }

    /// Fails with [`SqlError::blocked`] if another session was loading `table` when the snapshot was
    /// taken. `was_open` says that the snapshot is the transaction's, from an earlier statement.
    #[cold]
    pub(super) fn check_holds(&mut self, table: &TableDef, was_open: bool) -> Result<()> {
        let holds = self.transaction.holds.iter().flat_map(|holds| holds.iter());
        let mut others = holds.filter(|hold| hold.owner != self.process.login.id);
        let Some(hold) = others.find(|hold| hold.covers(table)).cloned() else { return Ok(()) };
        // The loader needs the writer's lock to go on, so its holder cannot wait for the loader.
        if self.holds_writer() {
            return if was_open { Err(self.lose_snapshot()) } else { Ok(()) };
        }
        if !was_open {
            self.transaction.pinned = None;
        }
        self.table_locks.awaited = Some(hold);
        Err(SqlError::blocked())
    }

    /// Waits for the table that the last read was blocked on.
    pub(super) async fn wait_for_table(&mut self, watch: &Watch) -> Result<()> {
        if let Some(hold) = self.table_locks.awaited.take() {
            Wait::new(Obstacle::Table(&hold), self, watch).until(hold.ended()).await?;
        }
        if self.transaction.pinned.is_some() { Err(self.lose_snapshot()) } else { Ok(()) }
    }

    fn lose_snapshot(&mut self) -> SqlError {
        let message = "The transaction's snapshot was taken while another session had this table \
                       locked for writing; try restarting transaction";
        self.transaction.fail(store::Error::new(ErrorKind::SnapshotExpired, message))
    }
}

fn created_table(mut cursor: Cursor<'_>, scope: &Scope) -> Result<Option<TableName>> {
    if !cursor.eat_all(&["CREATE", "TABLE"])? {
        return Ok(None);
    }
    cursor.eat_all(&["IF", "NOT", "EXISTS"])?;
    cursor.table_name(scope.database.as_deref()).map(Some)
}
