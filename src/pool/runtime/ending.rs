//! How a task suspends and how it ends, with all that must be undone.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;

use super::shared::{Domain, Shared};
use crate::pool::queue::Registry;
use crate::pool::stats::{Ending, Tally};
use crate::pool::task::{Cause, Header, Marks, Task};

/// Stands for a domain's guests where a seat's number is expected.
pub const GUEST: usize = u16::MAX as usize;

impl Domain {
    #[inline]
    fn registry(&self, seat: usize) -> &Registry {
        if seat == GUEST { &self.guests.registry } else { &self.seat(seat).registry }
    }

    pub fn guest_tally(&self) -> Tally<'_> {
        Tally::Shared(&self.guests.census)
    }
}

impl Shared {
    pub fn home_of(&self, task: &Header) -> &Domain {
        self.domain_at(task.home).expect("a pool holds only its own tasks")
    }

    /// Leaves a task to its wakers, or gives it back if one has called already.
    /// `seat` of `domain` is where the caller sits.
    #[inline]
    pub fn suspend(&self, task: Task, domain: &Domain, seat: usize, tally: Tally) -> Option<Task> {
        if !task.ticket.has(Marks::LISTED) {
            // SAFETY: every task of a pool finishes in `end`, which removes it.
            if !unsafe { domain.registry(seat).insert(&task) } {
                self.discard(task, Cause::ShutDown, tally);
                return None;
            }
            task.extras.registry.set((domain.index as u16, seat as u16));
        }
        let priority = task.ticket.priority;
        tally.suspended(priority, 1);
        task.suspend().inspect(|_| tally.suspended(priority, -1))
    }

    /// Drops a task's future, and tells its handle why.
    #[cold]
    pub fn discard(&self, mut task: Task, cause: Cause, tally: Tally) {
        let ending =
            if matches!(cause, Cause::Expired) { Ending::Expired } else { Ending::Cancelled };
        task.cancel(cause);
        self.end(task, ending, tally);
    }

    /// The counts come first, so that whoever gets the output finds them right.
    #[inline]
    pub fn end(&self, task: Task, ending: Ending, tally: Tally) {
        if task.ticket.has(Marks::LISTED.and(Marks::GROUPED).and(Marks::ADMITTED)) {
            self.untie(&task);
        }
        tally.ended(ending);
        task.finish();
    }

    fn untie(&self, task: &Task) {
        if task.ticket.has(Marks::ADMITTED) {
            self.home_of(task).admitted[task.ticket.priority as usize].fetch_sub(1, Relaxed);
        }
        if task.ticket.has(Marks::GROUPED) {
            drop(task.extras.group.take());
        }
        if task.ticket.has(Marks::LISTED) {
            let (domain, seat) = task.extras.registry.get();
            self.domains[usize::from(domain)].registry(seat.into()).remove(task);
        }
    }
}
