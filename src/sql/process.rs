//! A session as others see it: what `SHOW PROCESSLIST` lists and `KILL` stops.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::{Mutex, MutexGuard};

use super::error::{Result, SqlError};
use super::memory::WorkingMemory;
use crate::store::Pinned;

/// How much of a statement `SHOW PROCESSLIST` keeps.
const SHOWN_BYTES: usize = 1024;

static CLOCK: LazyLock<quanta::Clock> = LazyLock::new(quanta::Clock::new);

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
    account: Arc<WorkingMemory>,
    killed: AtomicBool,
    disconnect: Box<dyn Fn() + Send + Sync>,
    activity: Mutex<Activity>,
    /// The raw reading of the clock at its last command. Each command writes it, so it has its own line.
    last_active: CachePadded<AtomicU64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Activity {
    pub database: Option<String>,
    /// The statement and its start. One that ends inline is over too soon to be recorded.
    pub running: Option<(String, Instant)>,
    /// What that statement is waiting for.
    pub state: Option<&'static str>,
}

impl Process {
    pub fn new(
        login: Login,
        account: Arc<WorkingMemory>,
        disconnect: Box<dyn Fn() + Send + Sync>,
    ) -> Self {
        let (killed, activity) = Default::default();
        let last_active = AtomicU64::new(CLOCK.raw()).into();
        Self { login, account, killed, disconnect, activity, last_active }
    }

    #[inline]
    pub fn note_activity(&self, raw_time: u64) {
        self.last_active.store(raw_time, Ordering::Relaxed);
    }

    /// The time since its last command.
    pub fn idle_time(&self) -> Duration {
        CLOCK.delta(self.last_active.load(Ordering::Relaxed), CLOCK.raw())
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
    /// Within another such guard, it is the same statement, whose time has been running since then.
    pub fn run(self: &Arc<Self>, sql: &[u8], time_limit: Option<Duration>) -> Running {
        let mut activity = self.activity();
        let is_outermost = activity.running.is_none();
        let (_, start) = activity.running.get_or_insert_with(|| {
            self.killed.store(false, Ordering::Relaxed);
            let shown = String::from_utf8_lossy(&sql[..sql.len().min(SHOWN_BYTES)]);
            (shown.into_owned(), Instant::now())
        });
        let deadline = time_limit.and_then(|limit| start.checked_add(limit));
        let watch = Watch { process: self.clone(), deadline, lease: None };
        Running { watch, start: *start, is_outermost }
    }
}

pub(super) struct Running {
    pub watch: Watch,
    pub start: Instant,
    is_outermost: bool,
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.is_outermost {
            self.watch.process.note_activity(CLOCK.raw());
            self.watch.process.activity().running = None;
        }
    }
}

/// Shows what a statement waits for, until it is dropped.
pub(super) struct ShownState<'a>(&'a Process);

impl Drop for ShownState<'_> {
    fn drop(&mut self) {
        self.0.activity().state = None;
    }
}

/// Tells a running statement when to stop.
#[derive(Clone)]
pub(super) struct Watch {
    process: Arc<Process>,
    deadline: Option<Instant>,
    lease: Option<Pinned>,
}

impl Watch {
    /// A watch that also stops the statement when a writer wants the memory of its snapshot.
    pub fn with_lease(&self, lease: &Pinned) -> Self {
        Self { lease: Some(lease.clone()), ..self.clone() }
    }

    /// The working memory of the statement's user.
    pub fn account(&self) -> &Arc<WorkingMemory> {
        &self.process.account
    }

    pub fn show_state(&self, state: &'static str) -> ShownState<'_> {
        self.process.activity().state = Some(state);
        ShownState(&self.process)
    }

    pub fn check(&self) -> Result<()> {
        if self.process.killed.load(Ordering::Relaxed) {
            return Err(SqlError::new(1317, "70100", "Query execution was interrupted"));
        }
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(SqlError::out_of_time());
        }
        self.lease.as_ref().map(Pinned::read).transpose()?;
        Ok(())
    }
}
