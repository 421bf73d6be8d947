//! A statement's wait for a lock, which `KILL` and the time limits end.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures_lite::future::poll_once;

use super::state::Session;
use crate::sql::error::{Result, SqlError};
use crate::sql::locks::{Hold, Tenure};
use crate::sql::process::Watch;
use crate::time::timeout;

/// How often a waiting statement looks for `KILL QUERY` and its deadlines.
const POLL: Duration = Duration::from_millis(20);
/// A holder that keeps a writer waiting for this long is logged.
const LONG_WAIT: Duration = Duration::from_secs(1);

/// What a statement waits for.
#[derive(Clone, Copy)]
pub enum Obstacle<'a> {
    Writer(&'a Tenure),
    Table(&'a Hold),
}

pub struct Wait<'a> {
    obstacle: Obstacle<'a>,
    watch: &'a Watch,
    patience: Duration,
    /// Set once there has been something to wait for.
    started: Option<Instant>,
}

impl<'a> Wait<'a> {
    pub fn new(obstacle: Obstacle<'a>, session: &Session, watch: &'a Watch) -> Self {
        let patience =
            session.variables.lock_wait_timeout.unwrap_or(session.limits.lock_wait_timeout);
        Self { obstacle, watch, patience, started: None }
    }

    /// Awaits `lock`. It is one future for the whole wait, so that it keeps its place in a queue.
    pub async fn until<T>(&mut self, lock: impl Future<Output = T>) -> Result<T> {
        let mut lock = pin!(lock);
        if let Some(taken) = poll_once(&mut lock).await {
            return Ok(taken);
        }
        let started = *self.started.get_or_insert_with(Instant::now);
        let _state = self.watch.show_state(match self.obstacle {
            Obstacle::Writer(_) => "Waiting for the writer's lock",
            Obstacle::Table(_) => "Waiting for table metadata lock",
        });
        loop {
            if let Ok(taken) = timeout(POLL, &mut lock).await {
                return Ok(taken);
            }
            let waited = started.elapsed();
            if let Obstacle::Writer(tenure) = self.obstacle {
                tenure.want(waited >= LONG_WAIT.min(self.patience));
            }
            if waited >= self.patience {
                return Err(self.timed_out());
            }
            self.watch.check()?;
        }
    }

    fn timed_out(&self) -> SqlError {
        let (holder, lock) = match self.obstacle {
            Obstacle::Writer(tenure) => (tenure.holder(), "the writer's lock"),
            Obstacle::Table(hold) => (Some(hold.owner), "the table"),
        };
        let holder =
            holder.map(|id| format!(" (connection {id} holds {lock})")).unwrap_or_default();
        let message = format!("Lock wait timeout exceeded; try restarting transaction{holder}");
        SqlError::general(1205, message)
    }
}
