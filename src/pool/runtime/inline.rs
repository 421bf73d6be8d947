//! Starts a task on its caller's thread.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::context::{enter, scoped, with_worker_of};
use super::ending::GUEST;
use super::run::charge;
use super::shared::{Domain, Shared, Stage};
use crate::pool::clock::{self, Nanos};
use crate::pool::policy::levels::Thresholds;
use crate::pool::stats::Tally;
use crate::pool::task::{Cause, Marks, Polled, Task};

thread_local! {
    /// When the task that runs inline on this thread must move to the pool; zero if there is none.
    static BUDGET_ENDS: Cell<Nanos> = const { Cell::new(0) };
}

/// Whether the task that runs inline is past its budget, if there is such a task.
#[inline]
pub fn is_over_budget() -> Option<bool> {
    Some(BUDGET_ENDS.get()).filter(|&end| end != 0).map(|end| clock::now() >= end)
}

pub fn is_running() -> bool {
    BUDGET_ENDS.get() != 0
}

impl Shared {
    /// Polls a new task until it ends, suspends, or yields past its `budget`.
    ///
    /// The future is in its cell already, so it does not move when the task changes hands.
    pub fn run_inline(self: &Arc<Self>, home: &Domain, task: Task, budget: Nanos) {
        let start = clock::now();
        let run = |seat: (&Domain, usize, Tally<'_>)| {
            enter(self, || {
                scoped(&BUDGET_ENDS, start.saturating_add(budget), || {
                    self.poll_inline(home, task, start, seat)
                })
            })
        };
        with_worker_of(self, |worker| match worker {
            Some(own) => run((own.domain, own.index, own.tally())),
            None => {
                // Shutdown sets its stage and then reads this count, so one of the two sees the other.
                home.guests.inline.fetch_add(1, SeqCst);
                run((home, GUEST, home.guest_tally()));
                home.guests.inline.fetch_sub(1, SeqCst);
            }
        });
    }

    fn poll_inline(
        &self,
        home: &Domain,
        mut task: Task,
        start: Nanos,
        (domain, seat, tally): (&Domain, usize, Tally),
    ) {
        if task.ticket.unmark(Marks::DEADLINE) && start > task.extras.deadline.get() {
            return self.discard(task, Cause::Expired, tally);
        }
        let polled = loop {
            if self.has_reached(Stage::Stopping) {
                return self.discard(task, Cause::ShutDown, tally);
            }
            task.ticket.polls.set(task.ticket.polls.get().saturating_add(1));
            match task.poll() {
                Polled::Yielded if is_over_budget() == Some(false) => {}
                polled => break polled,
            }
        };
        let ending = polled.ending();
        if ending.is_none() || task.ticket.has(Marks::GROUPED) {
            charge(&task, clock::now() - start, home.thresholds(), true);
        }
        let runnable = match ending {
            Some(ending) => return self.end(task, ending, tally),
            None if polled == Polled::Yielded => Some(task),
            None => self.suspend(task, domain, seat, tally),
        };
        // The caller runs on, so the task must not wait in its worker's slot.
        if let Some(task) = runnable {
            tally.queued(task.ticket.priority, 1);
            self.enqueue(home, task, tally);
        }
    }
}

impl Domain {
    fn thresholds(&self) -> Thresholds {
        Thresholds(self.sink_after.each_ref().map(|time| time.load(Relaxed)))
    }
}
