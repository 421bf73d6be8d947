//! Tells a running task when to make way.

use super::context::with_worker;
use super::inline;
use super::run::charge;
use super::worker::{Slice, Worker};
use crate::pool::class::Level;
use crate::pool::clock::{self, Nanos};
use crate::pool::policy::levels::{level_of, makes_way};
use crate::pool::policy::pace::WINDOW;
use crate::pool::task::{Header, Marks, with_current};

/// A task that asks often has the clock read about this often, and at least once in so many calls.
const CHECK_EVERY: Nanos = WINDOW / 2;
const MAX_STRIDE: u8 = 32;
/// A socket that is always ready lets its task run on for this many calls between checks.
const SOCKET_CALLS: u8 = 8;

/// Whether the running task should yield. It is false outside a pool.
#[inline]
pub fn should_yield() -> bool {
    inline::is_over_budget().unwrap_or_else(|| with_worker(|w| w.is_some_and(Worker::should_yield)))
}

/// Like [`should_yield`], and free for a task that makes only a few calls in a poll.
#[inline]
pub fn should_yield_socket() -> bool {
    let is_due = |worker: &Worker<'_>| {
        let slice = worker.current_slice();
        let socket_calls = (slice.socket_calls + 1) % SOCKET_CALLS;
        worker.slice.set(Slice { socket_calls, ..slice });
        socket_calls == 0
    };
    with_worker(|worker| worker.is_some_and(is_due)) && should_yield()
}

/// Starts the running task's own account afresh.
#[inline]
pub fn reset_run_time() {
    with_current(|task| {
        let Some(Header { ticket, .. }) = task else { return };
        ticket.run_time.set(0);
        if !ticket.has(Marks::GROUPED) {
            ticket.level.set(level_of(ticket.priority, Level::Top));
        }
    });
}

impl Worker<'_> {
    #[inline]
    fn should_yield(&self) -> bool {
        let (poll, calls_left) = self.free_calls.get();
        if poll == self.seat.counters.polls.get() && calls_left > 0 && !self.short_work_waits() {
            self.free_calls.set((poll, calls_left - 1));
            return false;
        }
        with_current(|task| task.is_some_and(|task| self.check_in(task)))
    }

    #[inline]
    pub fn short_work_waits(&self) -> bool {
        self.level.get() != Level::Top && self.has_waiting(Level::Top)
    }

    /// Does in the midst of a poll what the worker does between polls.
    #[inline(never)]
    fn check_in(&self, task: &Header) -> bool {
        let (now, mut slice) = (clock::now(), self.current_slice());
        let (polls, elapsed) = self.book_window(now);
        if slice.start == 0 {
            // The poll was not timed. Those before it in the window are taken to have been usual.
            let others = Nanos::from(polls.saturating_sub(1)) * self.pace.get().mean_poll;
            slice.start = now - elapsed.saturating_sub(others);
            self.charged_until.set(slice.start);
        }
        let unpaid = now.saturating_sub(self.charged_until.replace(now));
        charge(task, unpaid, self.thresholds.get(), false);
        let fits =
            (CHECK_EVERY * Nanos::from(slice.stride)).checked_div(unpaid).unwrap_or(Nanos::MAX);
        let stride =
            (slice.stride * 2).min(MAX_STRIDE).min(fits.try_into().unwrap_or(u8::MAX)).max(1);
        self.slice.set(Slice { stride, ..slice });
        self.free_calls.set((slice.poll, stride - 1));

        let (running, length) = (task.ticket.level.get(), now - slice.start);
        self.level.set(running);
        self.countdown.set(0);
        // The next check would come too late for the sockets.
        if now + CHECK_EVERY > self.next_io.get() {
            self.next_io.set(now);
        }
        self.look_around(now);
        // Whatever the pace has been, what waits behind a long poll is worth a peer's wake-up.
        if length >= CHECK_EVERY && self.seat.queue.stealable() > 0 {
            self.offer();
        }
        !self.heed_summons() || self.make_way(running, length, now)
    }

    /// The waiting task is claimed first, so one arrival makes one worker yield.
    fn make_way(&self, running: Level, length: Nanos, now: Nanos) -> bool {
        let waiting = self.waiting();
        let chosen = self.shares.borrow_mut().choose(waiting.with(running));
        match chosen.filter(|&level| waiting.contains(level) && makes_way(running, length, level)) {
            Some(level) => self.local.has(level) || self.pull(level, now),
            // A task in the slot wakes no peer, and it is not to run here soon.
            None if length >= CHECK_EVERY && self.domain.idle.counts().total() > 0 => {
                self.local.take_next().into_iter().for_each(|task| self.push_back(task));
                false
            }
            None => false,
        }
    }
}
