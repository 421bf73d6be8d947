//! The budgets for all clients' buffers together, and each account's share of them.
//!
//! There are two. *Working memory* is for large buffers. *Connection memory* is for the small ones
//! that a connection has while it waits, which only matter because thousands may wait at once. They
//! are apart so that large work cannot leave point selects and short results without room.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::error::{Result, SqlError};
use super::limits::Limits;
use super::process::Login;
use super::share::is_fair_share;

/// One part in this many of each budget is for root's running statements alone.
const ROOT_RESERVE: usize = 8;
/// What a buffer that waits may have before it is counted.
const FREE_WHILE_WAITING: usize = 8 << 10;
/// The most of one reservation that comes from connection memory: a small buffer and what goes with it.
const MOST_SMALL: usize = 2 * WorkingMemory::UNCOUNTED;

/// The bytes that all accounts have reserved, and the most that they may.
#[derive(Debug, Default)]
pub struct Budget {
    used: AtomicUsize,
    limit: AtomicUsize,
}

impl Budget {
    /// The bytes reserved now.
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// The most bytes that may be reserved.
    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }
}

/// What one account has reserved of a [`Budget`].
#[derive(Debug, Default)]
struct Share {
    budget: Arc<Budget>,
    used: AtomicUsize,
}

impl Share {
    fn of(budget: &Arc<Budget>) -> Self {
        Self { budget: Arc::clone(budget), used: AtomicUsize::new(0) }
    }

    /// Reserves `bytes`, if they are within the account's share or it `may_take_all`.
    fn take(&self, bytes: usize, may_take_all: bool) -> bool {
        let (own, limit) = (self.used.fetch_add(bytes, Relaxed) + bytes, self.budget.limit());
        let fits = |&total: &usize| match may_take_all {
            true => total <= limit,
            false => is_fair_share(own, total, limit - limit / ROOT_RESERVE),
        };
        let add = |used: usize| used.checked_add(bytes).filter(fits);
        let is_taken = self.budget.used.fetch_update(Relaxed, Relaxed, add).is_ok();
        if !is_taken {
            self.used.fetch_sub(bytes, Relaxed);
        }
        is_taken
    }

    fn give_back(&self, bytes: usize) {
        if bytes > 0 {
            self.used.fetch_sub(bytes, Relaxed);
            self.budget.used.fetch_sub(bytes, Relaxed);
        }
    }
}

/// One account's access to the two budgets.
#[derive(Debug, Default)]
pub struct WorkingMemory {
    large: Share,
    small: Share,
    is_root: bool,
}

impl WorkingMemory {
    /// A buffer up to this size is small. It is not counted while it is worked on, so small work
    /// shares nothing and is never refused.
    pub const UNCOUNTED: usize = 256 << 10;
    /// A buffer up to this size is kept for the next statement. An idle connection has no larger one.
    pub const KEPT: usize = 32 << 10;

    /// The working memory that all accounts have reserved now.
    pub fn used(&self) -> usize {
        self.large.budget.used()
    }

    /// The most working memory that may be reserved.
    pub fn limit(&self) -> usize {
        self.large.budget.limit()
    }

    /// The budget for the small buffers of connections that wait.
    pub fn connection_memory(&self) -> &Budget {
        &self.small.budget
    }

    /// Whether connections should give up the buffers that they keep only to save allocations.
    pub fn is_scarce(&self) -> bool {
        self.small.budget.used() >= self.small.budget.limit() / 2
    }
}

/// Every account's [`WorkingMemory`].
pub(super) struct Accounts {
    root: Arc<WorkingMemory>,
    others: Mutex<HashMap<String, Arc<WorkingMemory>>>,
}

impl Accounts {
    pub fn new(limits: &Limits) -> Self {
        let root = Arc::new(WorkingMemory { is_root: true, ..WorkingMemory::default() });
        let accounts = Self { root, others: Mutex::default() };
        accounts.set_limits(limits);
        accounts
    }

    pub fn set_limits(&self, limits: &Limits) {
        self.root.large.budget.limit.store(limits.max_working_memory, Relaxed);
        self.root.small.budget.limit.store(limits.max_connection_memory, Relaxed);
    }

    pub fn root(&self) -> &Arc<WorkingMemory> {
        &self.root
    }

    pub fn of(&self, login: &Login) -> Arc<WorkingMemory> {
        if login.root {
            return Arc::clone(&self.root);
        }
        let open = || {
            let (large, small) = (&self.root.large.budget, &self.root.small.budget);
            Arc::new(WorkingMemory {
                large: Share::of(large),
                small: Share::of(small),
                is_root: false,
            })
        };
        Arc::clone(self.others.lock().entry(login.user.clone()).or_insert_with(open))
    }
}

/// The reservation of a buffer that waits within a statement: for the client, the pool or a lock.
pub type Waiting = Reservation<FREE_WHILE_WAITING>;

/// The reservation of what a connection keeps between statements.
pub type Holding = Reservation<FREE_WHILE_WAITING, true>;

/// What one buffer has reserved. Dropping it gives that back.
///
/// The first `FREE` bytes are not counted. A buffer that waits takes its next 512 KiB from
/// connection memory while that has room. All else comes from working memory. What `LASTS` beyond
/// its statement may not use root's reserve, even for root.
#[derive(Debug, Default)]
pub struct Reservation<const FREE: usize = { WorkingMemory::UNCOUNTED }, const LASTS: bool = false>
{
    bytes: usize,
    /// The part of `bytes` that came from connection memory.
    small_bytes: usize,
    /// Set only while something is reserved, since its count of owners is shared too.
    account: Option<Arc<WorkingMemory>>,
}

impl<const FREE: usize, const LASTS: bool> Reservation<FREE, LASTS> {
    /// The size up to which a buffer reserves nothing.
    pub const FREE: usize = FREE;
    const WAITS: bool = FREE < WorkingMemory::UNCOUNTED;
    /// A sort grows row by row, and should seldom write to the shared count. Buffers that wait are
    /// too many for steps that large.
    const STEP: usize = if Self::WAITS { 4 << 10 } else { 256 << 10 };

    /// Reserves all of `bytes`, for something of which one connection may have any number.
    pub fn exactly(bytes: usize, account: &Arc<WorkingMemory>) -> Result<Self> {
        let mut reservation = Self::default();
        reservation.grow_to(FREE + bytes, account)?;
        Ok(reservation)
    }

    /// The bytes reserved.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether nothing is reserved.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// Covers a buffer of `size` bytes, or fails and changes nothing.
    #[inline]
    pub fn grow_to(&mut self, size: usize, account: &Arc<WorkingMemory>) -> Result<()> {
        if size <= self.bytes + FREE { Ok(()) } else { self.take(size, account) }
    }

    /// Gives back what a buffer of `size` bytes does not need.
    #[inline]
    pub fn shrink_to(&mut self, size: usize) {
        if self.bytes > 0 && Self::counted(size) < self.bytes {
            self.keep(Self::counted(size));
        }
    }

    #[cold]
    fn take(&mut self, size: usize, account: &Arc<WorkingMemory>) -> Result<()> {
        let account = self.account.as_ref().unwrap_or(account);
        let may_take_all = account.is_root && !LASTS;
        let more = Self::counted(size) - self.bytes;
        let mut small = if Self::WAITS { more.min(MOST_SMALL - self.small_bytes) } else { 0 };
        if small > 0 && !account.small.take(small, may_take_all) {
            small = 0;
        }
        if more > small && !account.large.take(more - small, may_take_all) {
            account.small.give_back(small);
            return Err(exhausted(account));
        }
        if self.account.is_none() {
            self.account = Some(Arc::clone(account));
        }
        self.bytes += more;
        self.small_bytes += small;
        Ok(())
    }

    #[cold]
    fn keep(&mut self, bytes: usize) {
        let Some(account) = &self.account else { return };
        let small_bytes = self.small_bytes.min(bytes);
        account.small.give_back(self.small_bytes - small_bytes);
        account.large.give_back((self.bytes - self.small_bytes) - (bytes - small_bytes));
        (self.bytes, self.small_bytes) = (bytes, small_bytes);
        if bytes == 0 {
            self.account = None;
        }
    }

    fn counted(size: usize) -> usize {
        size.saturating_sub(FREE).next_multiple_of(Self::STEP)
    }
}

impl<const FREE: usize, const LASTS: bool> Drop for Reservation<FREE, LASTS> {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

/// The reservation of something that many connections may hold. It is made once, and lasts while any [`Claim`] does.
#[derive(Debug, Default)]
pub struct JointShare(Mutex<Weak<Holding>>);

/// One holder's part in a [`JointShare`].
pub type Claim = Arc<Holding>;

impl JointShare {
    /// The first holder reserves all of `bytes`, however few they are.
    pub fn claim(&self, bytes: usize, account: &Arc<WorkingMemory>) -> Result<Claim> {
        let mut share = self.0.lock();
        if let Some(claim) = share.upgrade() {
            return Ok(claim);
        }
        let claim = Arc::new(Holding::exactly(bytes, account)?);
        *share = Arc::downgrade(&claim);
        Ok(claim)
    }
}

fn exhausted(account: &WorkingMemory) -> SqlError {
    let (limit, total, own) = (account.limit(), account.used(), account.large.used.load(Relaxed));
    let message = format!(
        "Out of memory: clients hold {total} of the {limit} bytes (`working_memory`) for sorting, \
         grouping, large statements, variables and unsent rows. This account holds {own}, and must \
         leave some for others. Try again, or ask for less"
    );
    SqlError::general(1041, message)
}
