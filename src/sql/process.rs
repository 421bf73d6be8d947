//! A session as others see it: what `SHOW PROCESSLIST` lists and `KILL` stops.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::error::{Result, SqlError};

/// How much of a statement `SHOW PROCESSLIST` keeps.
const SHOWN_BYTES: usize = 1024;

/// Who a session is for.
#[derive(Clone, Debug)]
pub struct Login {
    /// From [`Engine::next_connection_id`](super::Engine::next_connection_id).
    pub id: u32,
    /// The user's name.
    pub user: String,
    /// The client's address.
    pub host: String,
    /// Whether writes are refused.
    pub read_only: bool,
    /// Whether the user may see and stop the sessions of other users.
    pub root: bool,
}

pub(super) struct Process {
    pub login: Login,
    killed: AtomicBool,
    disconnect: Box<dyn Fn() + Send + Sync>,
    activity: Mutex<Activity>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Activity {
    pub database: Option<String>,
    /// The statement and its start. One that ends inline is over too soon to be recorded.
    pub running: Option<(String, Instant)>,
}

impl Process {
    pub fn new(login: Login, disconnect: Box<dyn Fn() + Send + Sync>) -> Self {
        Self { login, killed: AtomicBool::new(false), disconnect, activity: Mutex::default() }
    }

    pub fn activity(&self) -> MutexGuard<'_, Activity> {
        self.activity.lock()
    }

    pub fn is_visible_to(&self, login: &Login) -> bool {
        login.root || login.user == self.login.user
    }

    pub fn kill(&self, query_only: bool) {
        self.killed.store(true, Ordering::Relaxed);
        if !query_only {
            (self.disconnect)();
        }
    }

    /// Lists `sql` as running until the guard is dropped. A `KILL QUERY` from before is forgotten.
    pub fn run(self: &Arc<Self>, sql: &[u8], time_limit: Option<Duration>) -> Running {
        let now = Instant::now();
        self.killed.store(false, Ordering::Relaxed);
        self.activity().running =
            Some((String::from_utf8_lossy(&sql[..sql.len().min(SHOWN_BYTES)]).into_owned(), now));
        Running {
            watch: Watch {
                process: self.clone(),
                deadline: time_limit.and_then(|limit| now.checked_add(limit)),
            },
        }
    }
}

pub(super) struct Running {
    pub watch: Watch,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.watch.process.activity().running = None;
    }
}

/// Tells a running statement when to stop.
#[derive(Clone)]
pub(super) struct Watch {
    process: Arc<Process>,
    deadline: Option<Instant>,
}

impl Watch {
    pub fn check(&self) -> Result<()> {
        if self.process.killed.load(Ordering::Relaxed) {
            return Err(SqlError::new(1317, "70100", "Query execution was interrupted"));
        }
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(SqlError::out_of_time());
        }
        Ok(())
    }
}
