//! One budget for the working memory of all clients together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::error::{Result, SqlError};

/// Reservations change by this much at a time.
const STEP: usize = 1 << 20;

/// The bytes that large buffers have reserved, and the most that they may.
#[derive(Debug, Default)]
pub struct WorkingMemory {
    used: AtomicUsize,
    limit: AtomicUsize,
}

impl WorkingMemory {
    /// A buffer up to this size is not counted, so small work shares nothing and is never refused.
    pub const UNCOUNTED: usize = 256 << 10;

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

/// One buffer's share of a [`WorkingMemory`]. Dropping it gives the share back.
#[derive(Debug, Default)]
pub struct Reservation {
    bytes: usize,
    /// Set only once something is reserved, since its count of owners is shared too.
    budget: Option<Arc<WorkingMemory>>,
}

impl Reservation {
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
            && share_of(size) < self.bytes
        {
            budget.used.fetch_sub(self.bytes - share_of(size), Relaxed);
            self.bytes = share_of(size);
        }
    }

    #[cold]
    fn take(&mut self, size: usize, budget: &Arc<WorkingMemory>) -> Result<()> {
        let (more, limit) = (share_of(size) - self.bytes, budget.limit());
        let add = |used: usize| used.checked_add(more).filter(|&sum| sum <= limit);
        budget.used.fetch_update(Relaxed, Relaxed, add).map_err(|_| exhausted(limit))?;
        self.bytes += more;
        self.budget.get_or_insert_with(|| Arc::clone(budget));
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

fn share_of(size: usize) -> usize {
    size.saturating_sub(WorkingMemory::UNCOUNTED).next_multiple_of(STEP)
}

fn exhausted(limit: usize) -> SqlError {
    let message = format!(
        "Out of memory: all clients together may use {limit} bytes (`working_memory`) for sorting, \
         grouping and large packets. Try again, or ask for less"
    );
    SqlError::general(1041, message)
}
