//! How much a write may spend on copies of the leaves that it changes.
//!
//! The old leaves stay until the write is published, so scattered changes would need room for a
//! second table. Once a write has used a quarter of the room that it found, it stops copying, and
//! marks the rows that it replaces in the old leaves instead.

use super::Memory;

/// What any write may copy, so that a small one never leaves marks to be tidied.
const ALWAYS_ALLOWED: u64 = 256 << 10;

/// The moment at which a transaction or a statement began.
#[derive(Clone, Copy)]
pub struct Mark {
    pub(super) time: u64,
    pub(super) used: u64,
}

/// A statement's place in its transaction.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub transaction: Mark,
    pub statement: Mark,
}

impl Allowance {
    /// Leaves that were made before this time are to be marked, not copied.
    ///
    /// A copy of a leaf from an earlier statement costs memory only until this statement ends, and
    /// one of this statement's own costs none.
    pub fn mark_before(&self, memory: &Memory) -> u64 {
        let (limit, used) = (memory.limit(), memory.used());
        let is_spent = |since: &Mark| {
            let allowed = (limit.saturating_sub(since.used) / 4).max(ALWAYS_ALLOWED);
            used.saturating_sub(since.used) > allowed
        };
        [self.statement, self.transaction].into_iter().find(is_spent).map_or(0, |mark| mark.time)
    }
}
