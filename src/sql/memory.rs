//! One budget for the working memory of all clients together.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::error::{Result, SqlError};

/// The bytes that large buffers have reserved, and the most that they may.
#[derive(Debug, Default)]
pub struct WorkingMemory {
    used: AtomicUsize,
    limit: AtomicUsize,
}

impl WorkingMemory {
    /// A buffer up to this size is not counted, so small work shares nothing and is never refused.
    pub const UNCOUNTED: usize = 256 << 10;
    /// A buffer up to this size is kept for the next statement. An idle connection has no larger one.
    pub const KEPT: usize = 32 << 10;

    /// The bytes reserved now.
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// The most bytes that may be reserved.
    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    pub(super) fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Relaxed);
    }
}

/// The share of what a connection keeps between statements. Thousands may have one, so its steps are small.
pub type Holding = Reservation<{ 16 << 10 }>;

/// One buffer's share of a [`WorkingMemory`], in multiples of `STEP`. Dropping it gives the share back.
#[derive(Debug, Default)]
pub struct Reservation<const STEP: usize = { 1 << 20 }> {
    bytes: usize,
    /// Set only once something is reserved, since its count of owners is shared too.
    budget: Option<Arc<WorkingMemory>>,
}

impl<const STEP: usize> Reservation<STEP> {
    /// Whether nothing is reserved.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// Covers a buffer of `size` bytes, or fails and changes nothing.
    #[inline]
    pub fn grow_to(&mut self, size: usize, budget: &Arc<WorkingMemory>) -> Result<()> {
        if size <= self.bytes + WorkingMemory::UNCOUNTED { Ok(()) } else { self.take(size, budget) }
    }

    /// Gives back what a buffer of `size` bytes does not need.
    #[inline]
    pub fn shrink_to(&mut self, size: usize) {
        if let Some(budget) = &self.budget
            && Self::share_of(size) < self.bytes
        {
            budget.used.fetch_sub(self.bytes - Self::share_of(size), Relaxed);
            self.bytes = Self::share_of(size);
        }
    }

    #[cold]
    fn take(&mut self, size: usize, budget: &Arc<WorkingMemory>) -> Result<()> {
        let (more, limit) = (Self::share_of(size) - self.bytes, budget.limit());
        let add = |used: usize| used.checked_add(more).filter(|&sum| sum <= limit);
        budget.used.fetch_update(Relaxed, Relaxed, add).map_err(|_| exhausted(limit))?;
        self.bytes += more;
        self.budget.get_or_insert_with(|| Arc::clone(budget));
        Ok(())
    }

    fn share_of(size: usize) -> usize {
        size.saturating_sub(WorkingMemory::UNCOUNTED).next_multiple_of(STEP)
    }
}

impl<const STEP: usize> Drop for Reservation<STEP> {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

/// The share of something that many connections may hold. It is reserved once, while any [`Claim`] lives.
#[derive(Debug, Default)]
pub struct JointShare(Mutex<Weak<Reservation<1>>>);

/// One holder's part in a [`JointShare`].
pub type Claim = Arc<Reservation<1>>;

impl JointShare {
    /// The first holder reserves all of `bytes`, however few they are.
    pub fn claim(&self, bytes: usize, budget: &Arc<WorkingMemory>) -> Result<Claim> {
        let mut share = self.0.lock();
        if let Some(claim) = share.upgrade() {
            return Ok(claim);
        }
        let mut reservation = Reservation::default();
        reservation.grow_to(WorkingMemory::UNCOUNTED + bytes, budget)?;
        let claim = Arc::new(reservation);
        *share = Arc::downgrade(&claim);
        Ok(claim)
    }
}

fn exhausted(limit: usize) -> SqlError {
    let message = format!(
        "Out of memory: all clients together may use {limit} bytes (`working_memory`) for sorting, \
         grouping, large statements and large rows. Try again, or ask for less"
    );
    SqlError::general(1041, message)
}
