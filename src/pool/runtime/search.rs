//! What a worker does when it has nothing to run: it looks, perhaps spins, and sleeps.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::seat::Phase;
use super::steal::GATHER;
use super::worker::Worker;
use crate::pool::class::Level;
use crate::pool::clock::{self, NEVER, Nanos, nanos};

impl Worker<'_> {
    /// Returns when the worker has a task, or has been summoned.
    pub fn wait_for_work(&self, idle_since: Nanos) {
        let (domain, status) = (self.domain, &self.seat.status);
        self.withdraw_offer();
        domain.relieve();
        status.advance(Phase::Searching, idle_since);
        domain.idle.begin_search();

        let max_spin = self.tuning(|tuning| nanos(tuning.spin.max));
        let spin_until = idle_since.saturating_add(self.gaps.get().spin_for(max_spin));
        let mut now = idle_since;
        while !self.look(now) && !status.attention.load(Relaxed) {
            now =
                if now < spin_until && self.may_spin() { self.spin(now) } else { self.sleep(now) };
        }
        self.gaps.set(self.gaps.get().after(now - idle_since, max_spin));

        self.seat.counters.spinning.add(status.advance(Phase::Busy, now));
        if domain.idle.end_search() {
            self.pass_on_search();
        }
        self.shared.alarm.rouse();
    }

    fn look(&self, now: Nanos) -> bool {
        self.seat.queue.len() > 0
            || Level::ALL.into_iter().any(|level| self.pull(level, now))
            || self.steal_nearby(now)
            || self.steal_remotely()
    }

    /// Producers woke nobody while this worker searched.
    fn pass_on_search(&self) {
        if self.domain.has_work() {
            self.shared.notify(self.domain);
        }
        self.shared.victims_of(self.domain).for_each(|(victim, _)| self.shared.notify(victim));
    }

    /// A worker with sockets sleeps in its epoll at once, as its next request will wake it there.
    fn may_spin(&self) -> bool {
        let spinners = self.tuning(|tuning| tuning.spin.workers) as usize;
        self.seat.reactor.sockets() == 0 && self.domain.idle.counts().searching() <= spinners
    }

    fn spin(&self, from: Nanos) -> Nanos {
        let mut now = from;
        while now < from + GATHER / 2 {
            std::hint::spin_loop();
            now = clock::now();
        }
        self.deliver(now, || 0);
        now
    }

    fn sleep(&self, now: Nanos) -> Nanos {
        let (seat, counters) = (self.seat, &self.seat.counters);
        let has_work = || {
            let mut victims = self.shared.victims_of(self.domain);
            self.domain.has_work() || victims.any(|(victim, reach)| victim.has_work_to_lend(reach))
        };
        let park = || {
            counters.spinning.add(seat.status.advance(Phase::Parked, now));
            // Whoever sets an earlier timer or adds a socket after these reads unparks the worker.
            let due = Some(seat.timers.next_due()).filter(|&due| due != NEVER);
            let timeout = due.map(|due| Duration::from_nanos(due.saturating_sub(now)));
            if seat.reactor.sockets() == 0 {
                seat.parker.park(timeout);
                return None;
            }
            seat.reactor.wait(&seat.parker, timeout)
        };
        let slept = self.domain.idle.sleep(self.index, has_work, park);

        let now = clock::now();
        if slept.is_some() {
            counters.parked.add(seat.status.advance(Phase::Searching, now));
            counters.wakeups.add(1);
        } else if !self.look(now) {
            // The task's producer may be waiting for this CPU to finish its push.
            std::thread::yield_now();
        }
        self.deliver(now, || slept.flatten().map_or(0, |events| events.deliver(self.eviction())));
        now
    }
}
