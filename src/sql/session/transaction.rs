//! A session's transaction: its snapshot, its writer and its savepoints.

use super::batch::Batch;
use crate::sql::error::{Result, SqlError};
use crate::sql::locks::{HoldList, Holds};
use crate::sql::offload::{self, Cost};
use crate::sql::text::cursor::Cursor;
use crate::store::{Pinned, Reader, Savepoint, Store, TableId, Transaction};

/// The error that rolls a transaction back, as when its snapshot has expired.
pub const SNAPSHOT_LOST: u16 = 1213;

#[derive(Default)]
pub struct TransactionState {
    /// Opened by `BEGIN`.
    pub explicit: bool,
    /// Taken at the first read of a table.
    pub pinned: Option<Pinned>,
    /// The tables that were being loaded when `pinned`, or the current statement's snapshot, was taken.
    pub holds: Option<HoldList>,
    /// Taken at the first write, and held to the end.
    pub writer: Option<Transaction>,
    /// The latest inserts, which `writer` does not have yet.
    pub batch: Batch,
    /// `None` for one that was set before the first write.
    savepoints: Vec<(String, Option<Savepoint>)>,
    /// What was asked for this transaction alone.
    pub options: Options,
}

/// `None` leaves the choice to the session's variables.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub read_only: Option<bool>,
    pub read_committed: Option<bool>,
}

/// A statement that starts or ends a transaction.
#[derive(Clone, Copy, Debug)]
pub enum Control {
    Begin { read_only: Option<bool>, snapshot: bool },
    Commit,
    Rollback,
}

impl Control {
    /// Reads the statement at `cursor` to its end if it is one of these.
    pub fn parse(mut cursor: Cursor<'_>) -> Result<Option<Self>> {
        let verb = cursor.take()?;
        let (mut read_only, mut snapshot) = (None, false);
        if verb.is("START") && cursor.eat("TRANSACTION")? {
            while !cursor.at_end() {
                if cursor.eat_all(&["WITH", "CONSISTENT", "SNAPSHOT"])? {
                    snapshot = true;
                } else {
                    read_only = Some(access_mode(&mut cursor)?);
                }
                cursor.eat(",")?;
            }
        } else if verb.is_any(&["BEGIN", "COMMIT", "ROLLBACK"]) {
            cursor.eat("WORK")?;
            if verb.is("ROLLBACK") && cursor.token.is("TO") {
                return Ok(None);
            }
            cursor.finish("a transaction statement with")?;
        } else {
            return Ok(None);
        }
        Ok(Some(match verb {
            _ if verb.is("COMMIT") => Self::Commit,
            _ if verb.is("ROLLBACK") => Self::Rollback,
            _ => Self::Begin { read_only, snapshot },
        }))
    }
}

/// Reads `READ ONLY` as true and `READ WRITE` as false.
pub fn access_mode(cursor: &mut Cursor<'_>) -> Result<bool> {
    cursor.expect("READ")?;
    let read_only = cursor.eat("ONLY")?;
    if !read_only {
        cursor.expect("WRITE")?;
    }
    Ok(read_only)
}

impl TransactionState {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.explicit || self.pinned.is_some() || self.writer.is_some()
    }

    /// Gives `writer` the inserts that wait, before a statement that has had no effect so far.
    #[inline]
    pub fn settle(&mut self) -> Result<()> {
        match &mut self.writer {
            Some(writer) if self.batch.is_open() => {
                self.batch.settle(writer).map_err(|error| self.fail(error))
            }
            _ => Ok(()),
        }
    }

    /// What a read sees. With `pin`, later reads see the same.
    #[inline]
    pub fn read(&mut self, store: &Store, pin: bool) -> Result<Reader> {
        match &self.writer {
            Some(writer) => Ok(writer.read()),
            None if !pin => Ok(store.read()),
            None => self
                .pinned
                .get_or_insert_with(|| store.pin())
                .read()
                .map_err(|error| self.fail(error)),
        }
    }

    /// The same for a read that takes a new snapshot, which also notes the tables being loaded in it.
    #[inline]
    pub fn read_afresh(&mut self, store: &Store, holds: &Holds, pin: bool) -> Result<Reader> {
        loop {
            let version = holds.version();
            self.holds = holds.at(version);
            if pin && self.writer.is_none() {
                self.pinned = Some(store.pin());
            }
            // A new snapshot may expire at once, and nothing is lost by taking another.
            let reader = match &self.pinned {
                Some(pinned) => pinned.read().ok(),
                None => Some(self.read(store, false)?),
            };
            if let Some(reader) = reader.filter(|_| holds.version() == version) {
                return Ok(reader);
            }
            self.pinned = None;
        }
    }

    /// What a read of `table` sees, if the transaction took its snapshot and then became the writer.
    #[inline]
    pub fn read_with_writes(&mut self, table: TableId) -> Result<Option<Reader>> {
        let (Some(pinned), Some(writer)) = (&self.pinned, &mut self.writer) else {
            return Ok(None);
        };
        let reader = read_over(pinned, writer, table);
        reader.map(Some).map_err(|error| self.fail(error))
    }

    /// A lease on the snapshot that `reader` holds, for a read that has to wait.
    pub fn lease(&self, reader: &Reader) -> Pinned {
        match (&self.pinned, &self.writer) {
            (Some(pinned), None) => pinned.clone(),
            _ => reader.pin(),
        }
    }

    /// The error of a lost snapshot tells clients that the whole transaction was rolled back.
    pub fn fail(&mut self, error: impl Into<SqlError>) -> SqlError {
        let error = error.into();
        if error.code() == SNAPSHOT_LOST {
            self.end();
        }
        error
    }

    /// Closes the transaction, and hands over its writes, if any, to be committed or dropped.
    #[inline]
    pub fn end(&mut self) -> Option<Transaction> {
        if self.is_open() {
            self.options = Options::default();
        }
        (self.explicit, self.pinned) = (false, None);
        self.savepoints.clear();
        self.batch = Batch::default();
        self.writer.take()
    }

    pub fn set_savepoint(&mut self, name: String) -> Result<()> {
        const MAX_SAVEPOINTS: usize = 4096;
        self.savepoints.retain(|(other, _)| !other.eq_ignore_ascii_case(&name));
        if self.savepoints.len() == MAX_SAVEPOINTS || name.len() > 256 {
            return Err(SqlError::unsupported(format_args!(
                "more than {MAX_SAVEPOINTS} savepoints, or a name this long"
            )));
        }
        self.savepoints.push((name, self.writer.as_ref().map(Transaction::savepoint)));
        Ok(())
    }

    pub fn release_savepoint(&mut self, name: &str) -> Result<()> {
        let position = self.savepoint(name)?;
        self.savepoints.truncate(position);
        Ok(())
    }

    pub fn rollback_to(&mut self, name: &str) -> Result<()> {
        let position = self.savepoint(name)?;
        self.savepoints.truncate(position + 1);
        // The lock is kept, as MySQL keeps its own, so that what was read under it stays true.
        if let Some(writer) = &mut self.writer {
            let savepoint = self.savepoints[position].1.clone().unwrap_or_else(|| writer.start());
            writer.rollback_to(&savepoint);
        }
        Ok(())
    }

    fn savepoint(&self, name: &str) -> Result<usize> {
        let position =
            self.savepoints.iter().position(|(other, _)| other.eq_ignore_ascii_case(name));
        position.ok_or_else(|| SqlError::invalid(1305, format!("SAVEPOINT {name} does not exist")))
    }
}

/// `table` as the snapshot has it, but for the rows that `writer` wrote.
fn read_over(snapshot: &Pinned, writer: &mut Transaction, table: TableId) -> Result<Reader> {
    let earlier = snapshot.read()?;
    if !writer.reads_over_quickly(&earlier, table) {
        offload::spend(Cost::INFINITY)?;
    }
    writer.interrupt_when(|| offload::check().is_err());
    // The store knows only that it was stopped, and the check knows why.
    writer.read_over(&earlier, table).or_else(|error| offload::check().and(Err(error.into())))
}
