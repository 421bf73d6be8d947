//! The part of a worker that other threads see. It outlives the worker's thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use crossbeam_utils::CachePadded;

use crate::counter::Counter;
use crate::pool::clock::Nanos;
use crate::pool::driver::{Reactor, Timers};
use crate::pool::node_box::NodeBox;
use crate::pool::queue::{LocalQueue, Registry};
use crate::pool::sleep::Parker;
use crate::pool::stats::WorkerCounters;
use crate::pool::sync::Mutex;
use crate::pool::task::Task;
use crate::topology::CpuSet;

/// Timers and sockets keep their seat alive. The padding keeps the count to one worker's cache.
pub type SeatRef = Arc<CachePadded<NodeBox<Seat>>>;

pub struct Seat {
    pub queue: LocalQueue,
    pub status: CachePadded<Status>,
    pub counters: CachePadded<WorkerCounters>,
    /// Tasks taken from each domain.
    pub imports: Box<[CachePadded<Counter>]>,
    pub parker: CachePadded<Parker>,
    pub registry: CachePadded<Registry>,
    pub timers: CachePadded<Timers>,
    pub reactor: CachePadded<Reactor>,
    /// Whether new sockets should go elsewhere, because the worker is stuck or gone.
    pub shunned: AtomicBool,
    /// Which L3 cache the worker is kept on.
    pub l3: AtomicU32,
    pub pin: Mutex<Pin>,
    /// Closures that only this worker may run. They are added under the lock of `pin`.
    pub errands: Mutex<Vec<Task>>,
}

/// What a worker is doing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Vacant,
    Busy,
    Searching,
    Parked,
}

#[derive(Default)]
pub struct Status {
    phase: AtomicU8,
    /// When the worker last read the clock and brought its time accounts up to date.
    since: AtomicU64,
    /// The priority of the task that it polled last.
    pub priority: AtomicU8,
    /// Asks the worker to look up from its tasks after the present poll.
    pub attention: AtomicBool,
}

#[derive(Default)]
pub struct Pin {
    /// The kernel's id of the thread, for as long as that lives.
    pub thread: Option<i32>,
    /// `None` if the plan is not for this host.
    pub cpus: Option<CpuSet>,
    pub lost: bool,
}

impl Status {
    pub fn phase(&self) -> Phase {
        [Phase::Vacant, Phase::Busy, Phase::Searching, Phase::Parked]
            [usize::from(self.phase.load(Relaxed))]
    }

    #[inline]
    pub fn since(&self) -> Nanos {
        self.since.load(Relaxed)
    }

    /// Gives the time since the last call.
    #[inline]
    pub fn advance(&self, phase: Phase, now: Nanos) -> Nanos {
        let elapsed = now.saturating_sub(self.since());
        self.since.store(now, Relaxed);
        self.phase.store(phase as u8, Relaxed);
        elapsed
    }

    /// The time in `phase` that the accounts do not hold yet.
    pub fn unaccounted(&self, phase: Phase, now: Nanos) -> Nanos {
        if self.phase() == phase { now.saturating_sub(self.since()) } else { 0 }
    }
}

impl Seat {
    pub fn new(domains: usize) -> Self {
        Self {
            queue: LocalQueue::new(),
            status: CachePadded::default(),
            counters: CachePadded::default(),
            imports: (0..domains).map(|_| CachePadded::default()).collect(),
            parker: CachePadded::default(),
            registry: CachePadded::default(),
            timers: CachePadded::new(Timers::new()),
            reactor: CachePadded::default(),
            shunned: AtomicBool::new(true),
            l3: AtomicU32::new(0),
            pin: Mutex::default(),
            errands: Mutex::default(),
        }
    }

    pub fn busy_time(&self, now: Nanos) -> Nanos {
        self.counters.busy.iter().map(Counter::get).sum::<Nanos>()
            + self.status.unaccounted(Phase::Busy, now)
    }

    pub fn l3(&self) -> u32 {
        self.l3.load(Relaxed)
    }

    pub fn unpark(&self) {
        self.parker.unpark(|| self.reactor.wake());
    }

    pub fn has_errands(&self) -> bool {
        !self.errands.lock().is_empty()
    }

    /// Has the worker read the settings again, run its errands, and see whether it is to stop.
    pub fn summon(&self) {
        self.status.attention.store(true, Release);
        self.unpark();
    }
}
