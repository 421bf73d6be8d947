//! What a worker does between two windows of polls: accounts, sockets, timers, and the choice of
//! what runs next.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::seat::Phase;
use super::worker::Worker;
use crate::pool::class::Level;
use crate::pool::clock::{self, Nanos};
use crate::pool::driver::Eviction;
use crate::pool::policy::pace::WINDOW;

impl Worker<'_> {
    /// Books the time since the last call to the level that ran. Gives that time and its polls.
    pub fn book_window(&self, now: Nanos) -> (u32, Nanos) {
        let (counters, level) = (&self.seat.counters, self.level.get());
        let elapsed = self.seat.status.advance(Phase::Busy, now);
        let polls = counters.polls.get() - self.booked_polls.replace(counters.polls.get());
        counters.busy[level as usize].add(elapsed);
        counters.polls_at[level as usize].add(polls);
        self.shares.borrow_mut().charge(level, elapsed);
        self.flush_admissions();
        (polls as u32, elapsed)
    }

    pub fn close_window(&self) -> Nanos {
        let now = clock::now();
        self.book_window(now);
        let polls = self.booked_polls.get();
        let (polls_before, start) = self.window_start.replace((polls, now));
        self.pace.set(self.pace.get().after((polls - polls_before) as u32, now - start));
        now
    }

    pub fn is_wanted(&self) -> bool {
        self.shared.wants(self.domain, self.index)
    }

    /// Takes in new settings, if the worker has been summoned. Says whether it may carry on with
    /// its tasks, or has to stop or run errands.
    #[inline]
    pub fn heed_summons(&self) -> bool {
        let attention = &self.seat.status.attention;
        if !(attention.load(Relaxed) && attention.swap(false, Acquire)) {
            return true;
        }
        self.reload_plan();
        let carry_on = self.is_wanted() && !self.seat.has_errands();
        if !carry_on {
            // The caller may be in the midst of a poll, and the loop must hear of it too.
            attention.store(true, Relaxed);
        }
        carry_on
    }

    /// Sockets leave a worker that has more than its share.
    pub fn eviction(&self) -> Eviction {
        let share = self.domain.sockets.load(Relaxed).div_ceil(self.domain.workers().max(1));
        if self.seat.reactor.sockets() > share { Eviction::Move } else { Eviction::Stay }
    }

    /// Queues the tasks whose timers are due, and those that `sockets` wakes.
    pub fn deliver(&self, now: Nanos, sockets: impl FnOnce() -> usize) {
        self.delivering.set(true);
        self.seat.timers.fire(now);
        self.sockets_busy.set(sockets() > 1);
        self.delivering.set(false);
        self.next_io.set(now + WINDOW);
    }

    /// Looks at sockets, timers and the node's load, as far as that is due.
    pub fn look_around(&self, now: Nanos) {
        let expects_sockets = || self.sockets_busy.get() && self.seat.queue.len() == 0;
        if self.seat.reactor.sockets() > 0 && (now >= self.next_io.get() || expects_sockets()) {
            self.deliver(now, || self.seat.reactor.drive(self.eviction()));
        } else if now >= self.seat.timers.next_due() {
            self.deliver(now, || 0);
        }
        if self.pace.get().is_backlog(self.seat.queue.stealable()) {
            self.offer();
        }
        if self.domain.is_due_for_review(now) {
            self.tuning(|tuning| self.shared.review(self.domain, now, &tuning.steal));
        }
    }

    /// Picks the level for the next window, and brings in its tasks. Says whether there are any.
    pub fn open_window(&self, mut now: Nanos) -> bool {
        while now < self.next_take.get() && self.seat.queue.len() == 0 {
            std::hint::spin_loop();
            now = clock::now();
        }
        let may_take = now >= self.next_take.get();
        if may_take && self.level.get() != Level::Top {
            self.steal_shorter_than(self.level.get(), now);
        }
        loop {
            let chosen = self.shares.borrow_mut().choose(self.waiting());
            let Some(level) = chosen else {
                if self.steal_nearby(now) { continue } else { return false }
            };
            if !self.adopted[level as usize].take() && may_take || !self.local.has(level) {
                self.pull(level, now);
            }
            if self.local.has(level) {
                self.level.set(level);
                self.countdown.set(self.pace.get().stride);
                return true;
            }
        }
    }
}
