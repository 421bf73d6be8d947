//! Who keeps whom waiting: the holder of the writer's lock, and the tables that readers must wait for.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use async_lock::{RwLock, RwLockWriteGuardArc};
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::process::Process;
use super::text::cursor::TableName;
use crate::store::TableDef;
use crate::time::timeout;

/// A statement that takes no longer than this is no reason to hold the writer's lock.
const TRIVIAL: Duration = Duration::from_millis(10);
/// How often a waiting reader looks whether a hold has lapsed.
const LAPSE_POLL: Duration = Duration::from_millis(100);

/// The latest session to take the writer's lock, and how long it has kept others waiting in vain.
#[derive(Default)]
pub(super) struct Tenure(Mutex<TenureState>);

#[derive(Default)]
struct TenureState {
    holder: Option<Arc<Process>>,
    /// When another session first waited, since the holder last changed a row.
    wanted_since: Option<Instant>,
    is_logged: bool,
}

impl Tenure {
    pub fn begin(&self, holder: &Arc<Process>) {
        *self.0.lock() = TenureState { holder: Some(holder.clone()), ..TenureState::default() };
    }

    /// The id of the session that has the lock, if any does.
    pub fn holder(&self) -> Option<u32> {
        self.0.lock().holder.as_ref().map(|holder| holder.login.id)
    }

    /// Notes that a session is waiting. If its wait `is_long`, the holder is logged, once.
    pub fn want(&self, is_long: bool) {
        let state = &mut *self.0.lock();
        state.wanted_since.get_or_insert_with(Instant::now);
        if is_long
            && let Some(holder) = &state.holder
            && !std::mem::replace(&mut state.is_logged, true)
        {
            let login = &holder.login;
            tracing::warn!(
                connection = login.id,
                user = login.user,
                peer = login.host,
                "writers are waiting for this connection, which holds the writer's lock"
            );
        }
    }

    /// The holder has changed a row, so nobody has waited in vain.
    pub fn note_change(&self) {
        self.0.lock().wanted_since = None;
    }

    /// The holder has run a statement for `time`, during which it was not idle unless that is trivial.
    pub fn excuse(&self, time: Duration) {
        if time > TRIVIAL
            && let Some(since) = &mut self.0.lock().wanted_since
        {
            *since = (*since + time).min(Instant::now());
        }
    }

    /// For how long the holder has been as good as idle while others waited.
    pub fn wasted(&self) -> Duration {
        self.0.lock().wanted_since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

/// Tables that one session is loading, and that others may not read meanwhile.
pub(super) struct Hold {
    /// The id of that session.
    pub owner: u32,
    /// Sorted.
    tables: Vec<(String, String)>,
    /// When it ends by itself, if it does.
    lapses: Mutex<Option<Instant>>,
    /// Locked by the owner, so that readers can wait for it.
    gate: Arc<RwLock<()>>,
}

impl Hold {
    pub fn covers(&self, def: &TableDef) -> bool {
        let wanted = (&def.database, &def.name);
        self.tables.binary_search_by(|(database, name)| (database, name).cmp(&wanted)).is_ok()
    }

    fn has_lapsed(&self) -> bool {
        self.lapses.lock().is_some_and(|lapses| lapses <= Instant::now())
    }

    /// Waits until the owner lets go, or it lapses.
    pub async fn ended(&self) {
        while !self.has_lapsed() && timeout(LAPSE_POLL, self.gate.read()).await.is_err() {}
    }
}

/// The holds that were in force at one moment.
pub(super) type HoldList = Arc<Vec<Arc<Hold>>>;

/// All holds. While there is none, a read only looks at a word that nobody writes.
#[derive(Default)]
pub(super) struct Holds {
    /// It grows with each change of `list`, and is odd while that is not empty.
    version: CachePadded<AtomicU64>,
    list: ArcSwap<Vec<Arc<Hold>>>,
    changing: Mutex<()>,
}

impl Holds {
    /// A snapshot goes with the holds of a version if that is current both before and after it is taken.
    #[inline]
    pub fn version(&self) -> u64 {
        self.version.load(SeqCst)
    }

    /// The holds at `version`, which has just been read, unless there are none.
    #[inline]
    pub fn at(&self, version: u64) -> Option<HoldList> {
        (version % 2 == 1).then(|| self.current())
    }

    #[cold]
    fn current(&self) -> HoldList {
        if self.list.load().iter().any(|hold| hold.has_lapsed()) {
            self.change(|list| list.retain(|hold| !hold.has_lapsed()));
        }
        self.list.load_full()
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Arc<Hold>>)) {
        let _changing = self.changing.lock();
        let mut list = Vec::clone(&self.list.load());
        change(&mut list);
        let version = (self.version() | 1) + 1 + u64::from(!list.is_empty());
        self.list.store(Arc::new(list));
        self.version.store(version, SeqCst);
    }

    /// Keeps readers from `tables` until the guard is dropped.
    pub fn add(self: &Arc<Self>, owner: u32, tables: Vec<TableName>) -> HoldGuard {
        let mut tables: Vec<_> =
            tables.into_iter().map(|table| (table.database, table.name)).collect();
        tables.sort_unstable();
        let gate = Arc::new(RwLock::new(()));
        let closed = gate.try_write_arc().expect("nobody else knows it yet");
        let hold = Arc::new(Hold { owner, tables, lapses: Mutex::default(), gate });
        self.change(|list| list.push(hold.clone()));
        HoldGuard { holds: self.clone(), hold, _closed: closed }
    }
}

/// The owner's end of a [`Hold`].
pub(super) struct HoldGuard {
    holds: Arc<Holds>,
    hold: Arc<Hold>,
    _closed: RwLockWriteGuardArc<()>,
}

impl HoldGuard {
    /// Lets the hold end by itself after `time`, or with `None` never.
    pub fn lapse_after(&self, time: Option<Duration>) {
        *self.hold.lapses.lock() = time.map(|time| Instant::now() + time);
    }

    /// The first few of its tables, for the log.
    pub fn names(&self) -> Vec<String> {
        let first = self.hold.tables.iter().take(16);
        first.map(|(database, name)| format!("{database}.{name}")).collect()
    }
}

impl Drop for HoldGuard {
    fn drop(&mut self) {
        self.holds.change(|list| list.retain(|hold| !Arc::ptr_eq(hold, &self.hold)));
    }
}

/// The locks that sessions take above the store's one writer's lock.
#[derive(Default)]
pub(super) struct Locks {
    /// Whoever has this keeps all other writers out, also between its own transactions. A writer
    /// that gets the store's lock and finds this one taken gives that back, and queues here.
    pub turnstile: Arc<async_lock::Mutex<()>>,
    pub tenure: CachePadded<Tenure>,
    pub holds: Arc<Holds>,
}
