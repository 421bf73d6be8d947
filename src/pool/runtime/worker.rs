//! The state that only a worker's own thread touches, and how tasks enter its queue.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use super::seat::Seat;
use super::shared::{Domain, Shared};
use crate::pool::class::{Level, Mobility};
use crate::pool::clock::Nanos;
use crate::pool::policy::levels::{Shares, Thresholds};
use crate::pool::policy::pace::{Gaps, Pace};
use crate::pool::queue::{LocalOwner, MAX_BATCH};
use crate::pool::stats::Tally;
use crate::pool::task::{Cause, Task};
use crate::topology::{Plan, Tuning};

/// Tasks call back into their worker while it polls them, so all that changes is in cells.
pub struct Worker<'a> {
    pub shared: &'a Arc<Shared>,
    pub domain: &'a Domain,
    pub seat: &'a Seat,
    pub index: usize,
    pub local: LocalOwner<'a>,

    pub plan: RefCell<Arc<Plan>>,
    pub thresholds: Cell<Thresholds>,
    pub shares: RefCell<Shares>,

    /// The level that this window of polls serves.
    pub level: Cell<Level>,
    pub pace: Cell<Pace>,
    /// The polls left in this window.
    pub countdown: Cell<u32>,
    /// The poll count when time was last booked, which a long poll does in its midst too.
    pub booked_polls: Cell<u64>,
    /// The poll count and the time when the window began.
    pub window_start: Cell<(u64, Nanos)>,
    /// Up to when the running task has been charged, or zero if its poll is not being timed.
    pub charged_until: Cell<Nanos>,
    pub slice: Cell<Slice>,
    /// A poll, and the calls of `yield_if_needed` that it has left before the clock is read.
    pub free_calls: Cell<(u64, u8)>,
    /// Places in the admission quotas that the node has yet to get back.
    pub unreleased: Cell<[usize; 3]>,

    pub next_io: Cell<Nanos>,
    /// Whether the last look at the sockets found several ready, so that the next may too.
    pub sockets_busy: Cell<bool>,
    /// Set while sockets and timers wake their tasks, which is reason for no peer to be woken.
    pub delivering: Cell<bool>,
    /// Whether this worker's bit in the domain's offers is set.
    pub offering: Cell<bool>,
    /// Before this moment, the worker leaves other threads' queues to fill.
    pub next_take: Cell<Nanos>,
    /// The levels whose last window began with tasks from elsewhere. Its own have the next turn.
    pub adopted: [Cell<bool>; 3],
    /// Where the next round of its peers begins.
    pub rotation: Cell<usize>,
    pub gaps: Cell<Gaps>,
}

/// What a task that keeps running has done during its present poll.
#[derive(Clone, Copy, Default)]
pub struct Slice {
    /// The worker's poll count, which tells a stale value from a fresh one.
    pub poll: u64,
    /// When the poll began, or zero if nobody has needed to know.
    pub start: Nanos,
    /// Calls of `yield_if_needed` between two readings of the clock.
    pub stride: u8,
    pub socket_calls: u8,
}

impl<'a> Worker<'a> {
    pub fn new(shared: &'a Arc<Shared>, domain: &'a Domain, index: usize) -> Self {
        let (seat, plan) = (&***domain.seat(index), shared.plan());
        Self {
            shared,
            domain,
            seat,
            index,
            local: seat.queue.own(),
            thresholds: Cell::new(Thresholds::new(&plan.tuning.levels)),
            shares: RefCell::new(Shares::new(&plan.tuning.levels)),
            plan: RefCell::new(plan),
            level: Cell::default(),
            pace: Cell::new(Pace::INITIAL),
            countdown: Cell::default(),
            booked_polls: Cell::new(seat.counters.polls.get()),
            window_start: Cell::new((seat.counters.polls.get(), 0)),
            charged_until: Cell::default(),
            slice: Cell::default(),
            free_calls: Cell::default(),
            unreleased: Cell::default(),
            next_io: Cell::default(),
            sockets_busy: Cell::default(),
            delivering: Cell::default(),
            offering: Cell::default(),
            next_take: Cell::default(),
            adopted: Default::default(),
            rotation: Cell::new(index),
            gaps: Cell::new(Gaps::LONG),
        }
    }

    pub fn reload_plan(&self) {
        let plan = self.shared.plan();
        if plan.tuning.levels != self.tuning(|tuning| tuning.levels.clone()) {
            self.thresholds.set(Thresholds::new(&plan.tuning.levels));
            self.shares.replace(Shares::new(&plan.tuning.levels));
        }
        self.plan.replace(plan);
    }

    pub fn tuning<R>(&self, read: impl FnOnce(&Tuning) -> R) -> R {
        read(&self.plan.borrow().tuning)
    }

    #[inline]
    pub fn tally(&self) -> Tally<'a> {
        Tally::Own(&self.seat.counters.census)
    }

    /// The record of the poll that is running.
    #[inline]
    pub fn current_slice(&self) -> Slice {
        let poll = self.seat.counters.polls.get();
        Some(self.slice.get())
            .filter(|slice| slice.poll == poll)
            .unwrap_or(Slice { poll, ..Slice::default() })
    }

    /// Queues a task of this domain that the running task has spawned or woken.
    #[inline]
    pub fn push_handed_off(&self, task: Task) {
        let may_go_first = if self.delivering.get() {
            self.seat.queue.len() == 0
        } else {
            task.ticket.level.get() <= self.level.get()
        };
        if let Err(task) = if may_go_first { self.local.put_next(task) } else { Err(task) } {
            self.push_back(task);
        }
    }

    /// Queues a task behind those that wait, where peers can take it.
    #[inline]
    pub fn push_back(&self, task: Task) {
        self.push_back_offering(task, !self.delivering.get());
    }

    #[inline]
    pub fn push_back_offering(&self, task: Task, offer: bool) {
        if task.ticket.mobility != Mobility::Movable {
            return self.shared.enqueue(self.shared.home_of(&task), task, self.tally());
        }
        let level = task.ticket.level.get();
        if let Err(task) = self.local.push(task, level) {
            self.spill(task, level);
        }
        if offer {
            self.offer();
        }
    }

    /// Makes room in a full ring.
    #[cold]
    fn spill(&self, task: Task, level: Level) {
        self.domain.queue.spill(level, |lane| {
            self.seat.queue.steal(level, MAX_BATCH, |oldest| lane.push_back(oldest));
            if let Err(task) = self.local.push(task, level) {
                lane.push_back(task);
            }
        });
    }

    /// Asks for a peer to come and steal.
    ///
    /// Only the first offer is ordered against a peer's falling asleep. A later one that is missed
    /// is made again within a window, or by the watchdog if this worker is stuck.
    #[inline]
    pub fn offer(&self) {
        if !self.offering.replace(true) {
            self.domain.set_offer(self.index, true);
        }
        self.shared.notify(self.domain);
    }

    pub fn withdraw_offer(&self) {
        if self.offering.take() {
            self.domain.set_offer(self.index, false);
        }
    }
}

impl Shared {
    /// Puts a task that is counted as queued in a domain's queue.
    #[inline]
    pub fn enqueue(&self, domain: &Domain, task: Task, tally: Tally) {
        match domain.queue.push(task) {
            Ok(()) => self.notify(domain),
            Err(task) => {
                tally.queued(task.ticket.priority, -1);
                self.discard(task, Cause::ShutDown, tally);
            }
        }
    }
}
