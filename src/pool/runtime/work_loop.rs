//! A worker's life.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::context::work_as;
use super::seat::Phase;
use super::worker::Worker;
use crate::pool::clock;
use crate::pool::sync::fence;
use crate::pool::task::recycle;

impl Worker<'_> {
    /// Opens the seat for sockets and timers.
    pub fn take_seat(&self) {
        let seat = self.seat;
        recycle::trade_with(self.domain.key.node);
        seat.parker.attach();
        seat.timers.open();
        seat.reactor.open();
        seat.shunned.store(false, Relaxed);
        seat.status.advance(Phase::Busy, clock::now());
        seat.status.attention.store(true, Relaxed);
        // It may find work at once, and so never pass the place where a worker rouses the watchdog.
        fence(SeqCst);
        self.shared.alarm.rouse();
    }

    /// Runs tasks until the worker is no longer wanted, then hands all that it holds to its peers.
    pub fn serve(&self) {
        work_as(self, || self.work());
        self.hand_over();
    }

    fn work(&self) {
        let attention = &self.seat.status.attention;
        loop {
            let mut now = self.close_window();
            if !self.heed_summons() {
                self.run_errands();
                if !self.is_wanted() {
                    return;
                }
                now = self.close_window();
            }
            self.look_around(now);
            if !self.open_window(now) {
                self.wait_for_work(now);
                continue;
            }
            while let Some(task) = self.local.pop(self.level.get()) {
                self.countdown.set(self.countdown.get().saturating_sub(1));
                self.run(task);
                if self.countdown.get() == 0 || attention.load(Relaxed) || self.short_work_waits() {
                    break;
                }
            }
        }
    }

    #[cold]
    fn run_errands(&self) {
        let errands = std::mem::take(&mut *self.seat.errands.lock());
        for mut errand in errands {
            errand.poll();
            errand.finish();
        }
    }

    fn hand_over(&self) {
        let (seat, shared) = (self.seat, self.shared);
        seat.shunned.store(true, Relaxed);
        self.withdraw_offer();
        seat.queue.drain(|task| shared.enqueue(shared.home_of(&task), task, self.tally()));
        seat.timers.close();
        seat.reactor.close();
        seat.status.advance(Phase::Vacant, clock::now());
        // It may have been woken for a task that it is now leaving behind.
        shared.notify(self.domain);
    }
}
