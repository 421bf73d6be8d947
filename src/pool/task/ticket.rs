//! What the scheduler notes about a task. Only the thread that holds the task reads or writes it.

use std::cell::Cell;

use crate::pool::class::{Level, Mobility, Priority};
use crate::pool::clock::Nanos;
use crate::pool::group::Group;

/// The notes that every poll reads. They share a cache line with the state and a small future.
#[derive(Default)]
pub struct Ticket {
    pub run_time: Cell<Nanos>,
    pub polls: Cell<u32>,
    pub level: Cell<Level>,
    pub marks: Cell<Marks>,
    pub priority: Priority,
    pub mobility: Mobility,
}

impl Ticket {
    #[inline]
    pub fn has(&self, marks: Marks) -> bool {
        self.marks.get().0 & marks.0 != 0
    }

    #[inline]
    pub fn mark(&self, marks: Marks) {
        self.marks.set(self.marks.get().and(marks));
    }

    /// Clears `marks`, and says whether any was set.
    #[inline]
    pub fn unmark(&self, marks: Marks) -> bool {
        self.marks.replace(Marks(self.marks.get().0 & !marks.0)).0 & marks.0 != 0
    }
}

/// The ways in which a task needs more than the usual care. Most tasks have none.
#[derive(Clone, Copy, Default)]
pub struct Marks(u8);

impl Marks {
    /// [`Extras::queued_at`] is set: this wait and the next poll are sampled.
    pub const STAMPED: Self = Self(1);
    /// The whole task is sampled.
    pub const TRACED: Self = Self(1 << 1);
    /// Its last timed poll was long, so the next is timed too.
    pub const SLOW: Self = Self(1 << 2);
    /// [`Extras::group`] is set.
    pub const GROUPED: Self = Self(1 << 3);
    /// [`Extras::deadline`] is set, and the first poll is still to come.
    pub const DEADLINE: Self = Self(1 << 4);
    /// It holds a place in its node's admission quota.
    pub const ADMITTED: Self = Self(1 << 5);
    /// [`Extras::listing`] is set.
    pub const LISTED: Self = Self(1 << 6);

    pub const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The notes that only marked tasks need. They have a cache line to themselves.
#[derive(Default)]
pub struct Extras {
    pub queued_at: Cell<Nanos>,
    pub deadline: Cell<Nanos>,
    pub group: Cell<Option<Group>>,
    /// Run time that the group has not heard of yet.
    pub unreported: Cell<u32>,
    /// Its key in a registry of suspended tasks.
    pub listing: Cell<u32>,
    /// Which of the pool's registries that is.
    pub registry: Cell<(u16, u16)>,
}

impl Extras {
    pub fn with_group<R>(&self, read: impl FnOnce(&Group) -> R) -> Option<R> {
        let group = self.group.take();
        let result = group.as_ref().map(read);
        self.group.set(group);
        result
    }
}
