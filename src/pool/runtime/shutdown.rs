//! Stops a pool, so that every task has finished or been dropped.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::context::enter;
use super::inline;
use super::seat::{Phase, Seat};
use super::shared::{Shared, Stage};
use crate::pool::queue::{Found, Registry, Sweep};
use crate::pool::task::{Cause, Task, recycle};

const POLL_EVERY: Duration = Duration::from_micros(200);

impl Shared {
    /// Waits for the pool's threads, unless the caller is one: then another thread does so.
    pub fn shut_down(self: Arc<Self>, grace: Duration) {
        let id = thread::current().id();
        let mut is_own = self.blocking.includes(id) || inline::is_running();
        {
            let threads = self.threads.lock();
            is_own |= threads.iter().any(|thread| thread.thread().id() == id);
            self.advance_to(Stage::Draining);
        }
        if is_own {
            thread::spawn(move || self.wind_down(grace));
        } else {
            self.wind_down(grace);
        }
    }

    fn wind_down(self: &Arc<Self>, grace: Duration) {
        let began = Instant::now();
        while began.elapsed() < grace && !self.is_drained() {
            thread::sleep(POLL_EVERY);
        }
        self.advance_to(Stage::Stopping);
        self.seats().for_each(Seat::summon);
        let blocking = enter(self, || self.drop_tasks());
        self.advance_to(Stage::Stopped);
        self.alarm.interrupt();
        let threads = std::mem::take(&mut *self.threads.lock());
        for thread in threads.into_iter().chain(blocking) {
            // Only a fault in the pool ends a thread so, and its panic has been reported.
            let _ = thread.join();
        }
        self.domains.iter().for_each(|domain| recycle::empty_depot(domain.key.node));
    }

    fn registries(&self) -> impl Iterator<Item = &Registry> {
        let guests = self.domains.iter().map(|domain| &domain.guests.registry);
        self.seats().map(|seat| &*seat.registry).chain(guests)
    }

    fn has_inline_guests(&self) -> bool {
        self.domains.iter().any(|domain| domain.guests.inline.load(SeqCst) > 0)
    }

    /// Work moves while it is looked for, so no worker may have stirred from first look to last.
    fn is_drained(&self) -> bool {
        let asleep_since = || {
            let asleep = |seat: &Seat| matches!(seat.status.phase(), Phase::Parked | Phase::Vacant);
            self.seats()
                .map(|seat| asleep(seat).then(|| seat.status.since()))
                .collect::<Option<Vec<_>>>()
        };
        let before = asleep_since();
        let is_empty = || {
            self.blocking.is_idle()
                && !self.has_inline_guests()
                && self.registries().all(Registry::is_empty)
                && self.domains.iter().all(|domain| domain.depth() == 0)
        };
        before.is_some() && is_empty() && is_empty() && asleep_since() == before
    }

    /// Gives the blocking threads, which may be waiting for one of those tasks.
    fn drop_tasks(&self) -> Vec<JoinHandle<()>> {
        let discard = |task: Task, found| {
            let tally = self.home_of(&task).guest_tally();
            match found {
                Found::Queued => tally.queued(task.ticket.priority, -1),
                Found::Suspended => tally.suspended(task.ticket.priority, -1),
            }
            self.discard(task, Cause::ShutDown, tally);
        };
        let queues = self.domains.iter().map(|domain| (&domain.queue, &domain.guests.visitors));
        let mut sweep =
            Sweep { queues: queues.collect(), registries: self.registries().collect(), discard };
        let blocking = self.blocking.close();
        // A worker may be blocked on something that only the dropping of another task releases.
        while self.seats().any(|seat| seat.pin.lock().thread.is_some()) || self.has_inline_guests()
        {
            sweep.pass();
            thread::sleep(POLL_EVERY);
        }
        sweep.finish();
        blocking
    }
}
