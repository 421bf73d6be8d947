//! One poll: what comes before it, its run-time account, and where the task goes afterwards.

use std::sync::atomic::Ordering::Relaxed;

use super::schedule::sample;
use super::worker::{Slice, Worker};
use crate::pool::class::Mobility;
use crate::pool::clock::{self, Nanos};
use crate::pool::group::Group;
use crate::pool::policy::levels::{Thresholds, level_of};
use crate::pool::policy::pace::WINDOW;
use crate::pool::stats::Ending;
use crate::pool::task::{Cause, Header, Marks, Polled, Task};

const TIMED: Marks = Marks::STAMPED.and(Marks::TRACED).and(Marks::SLOW).and(Marks::GROUPED);
const NEEDS_CARE: Marks = TIMED.and(Marks::DEADLINE).and(Marks::ADMITTED);
/// Every task has this poll timed, so that a long one cannot hide among short ones.
const PROBED_POLL: u32 = 3;
/// While polls are this long, admission hears of each one at once.
const PROMPT_STRIDE: u32 = 8;

impl Polled {
    /// How the task has ended, if it has.
    #[inline]
    pub fn ending(self) -> Option<Ending> {
        match self {
            Self::Ready => Some(Ending::Completed),
            Self::Panicked => Some(Ending::Panicked),
            Self::Aborted => Some(Ending::Cancelled),
            Self::Pending | Self::Yielded => None,
        }
    }
}

/// Adds to a task's run time, and to its group's once there is enough to tell or `in_full`.
#[inline]
pub fn charge(task: &Header, time: Nanos, thresholds: Thresholds, in_full: bool) {
    let ticket = &task.ticket;
    ticket.run_time.set(ticket.run_time.get() + time);
    let mut earned = thresholds.level_for(ticket.run_time.get());
    if ticket.has(Marks::GROUPED) {
        let owed = Nanos::from(task.extras.unreported.take()) + time;
        let report = |group: &Group| {
            if in_full || owed >= WINDOW {
                group.charge(owed, |total| thresholds.level_for(total));
            } else {
                task.extras.unreported.set(owed as u32);
            }
            group.level()
        };
        earned = task.extras.with_group(report).unwrap_or(earned);
    }
    ticket.level.set(level_of(ticket.priority, earned));
}

impl Worker<'_> {
    #[inline]
    pub fn run(&self, task: Task) {
        let ticket = &task.ticket;
        self.tally().queued(ticket.priority, -1);
        let timed = ticket.polls.get() == PROBED_POLL || self.pace.get().stride == 1;
        let task =
            if ticket.has(NEEDS_CARE) || timed { self.prepare(task, timed) } else { Some(task) };
        let Some(mut task) = task else { return };

        self.seat.counters.polls.add(1);
        self.seat.status.priority.store(task.ticket.priority as u8, Relaxed);
        let polled = task.poll();
        let ending = polled.ending();
        if self.charged_until.get() != 0 {
            self.close_timed_poll(&task, ending.is_some());
        } else if ending.is_none() {
            charge(&task, self.pace.get().mean_poll, self.thresholds.get(), false);
        }

        if let Some(ending) = ending {
            return self.shared.end(task, ending, self.tally());
        }
        task.ticket.polls.set(task.ticket.polls.get().saturating_add(1));
        if polled == Polled::Yielded {
            self.requeue(task);
        } else if let Some(task) = self.shared.suspend(task, self.domain, self.index, self.tally())
        {
            self.requeue(task);
        }
    }

    /// Gives the task back if it is to be polled now.
    #[inline(never)]
    fn prepare(&self, task: Task, timed: bool) -> Option<Task> {
        let (ticket, extras) = (&task.ticket, &task.extras);
        // The rest of its group has run meanwhile, and it may have to wait lower down.
        if ticket.has(Marks::GROUPED) {
            let queued_at = ticket.level.get();
            charge(&task, 0, self.thresholds.get(), false);
            if ticket.level.get() > queued_at {
                self.tally().queued(ticket.priority, 1);
                self.push_last(task);
                return None;
            }
        }
        if ticket.has(Marks::ADMITTED) {
            self.release_admission(&task);
        }
        let timed = timed || ticket.has(TIMED);
        let now = if timed || ticket.has(Marks::DEADLINE) { clock::now() } else { 0 };
        if ticket.unmark(Marks::DEADLINE) && now > extras.deadline.get() {
            self.shared.discard(task, Cause::Expired, self.tally());
            return None;
        }
        if ticket.has(Marks::STAMPED) {
            self.seat.counters.queue_wait.record(now.saturating_sub(extras.queued_at.get()));
        }
        if timed {
            self.charged_until.set(now);
            let poll = self.seat.counters.polls.get() + 1;
            self.slice.set(Slice { poll, start: now, ..Slice::default() });
        }
        Some(task)
    }

    fn release_admission(&self, task: &Task) {
        task.ticket.unmark(Marks::ADMITTED);
        let priority = task.ticket.priority as usize;
        if !self.domain.is_at(task.home) {
            self.shared.home_of(task).admitted[priority].fetch_sub(1, Relaxed);
            return;
        }
        let mut unreleased = self.unreleased.get();
        unreleased[priority] += 1;
        self.unreleased.set(unreleased);
        if self.pace.get().stride <= PROMPT_STRIDE || self.seat.queue.len() == 0 {
            self.flush_admissions();
        }
    }

    #[inline]
    pub fn flush_admissions(&self) {
        for (admitted, count) in self.domain.admitted.iter().zip(self.unreleased.take()) {
            if count > 0 {
                admitted.fetch_sub(count, Relaxed);
            }
        }
    }

    #[inline(never)]
    fn close_timed_poll(&self, task: &Task, ended: bool) {
        let (ticket, counters, now) = (&task.ticket, &self.seat.counters, clock::now());
        let length = now.saturating_sub(self.slice.get().start);
        if ticket.unmark(Marks::STAMPED) {
            counters.poll_time[ticket.level.get() as usize].record(length);
        }
        charge(task, now.saturating_sub(self.charged_until.take()), self.thresholds.get(), ended);
        ticket.unmark(Marks::SLOW);
        if length >= WINDOW / 2 {
            ticket.mark(Marks::SLOW);
        }
        if length >= WINDOW {
            self.countdown.set(0);
        }
        if ended && ticket.has(Marks::TRACED) {
            counters.task_time.record(ticket.run_time.get());
            counters.task_polls.record(u64::from(ticket.polls.get()) + 1);
        }
    }

    /// Queues a task that was woken while it ran.
    #[inline]
    fn requeue(&self, task: Task) {
        sample(&task);
        self.tally().queued(task.ticket.priority, 1);
        let level = task.ticket.level.get();
        if !self.domain.is_at(task.home) {
            self.shared.enqueue(self.shared.home_of(&task), task, self.tally());
        } else if self.local.has(level) || self.seat.queue.len() > 0 {
            // It is no new work. If there is much of it, the next window will ask for help.
            self.push_back_offering(task, self.offering.get());
        } else {
            // Alone, it needs no peer. What waits on the node goes first, though.
            if self.domain.queue.has_ready(level, Mobility::Strict) {
                self.countdown.set(0);
            }
            self.push_last(task);
        }
    }

    /// Queues a task behind the others, and wakes no peer for it if there are none.
    fn push_last(&self, task: Task) {
        let is_alone = self.seat.queue.len() == 0;
        if let Err(task) = if is_alone { self.local.put_next(task) } else { Err(task) } {
            self.push_back(task);
        }
    }
}
