//! What is known of one socket's readiness, and who waits for it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::task::Waker;

use atomic_waker::AtomicWaker;
use mio::event::Event;

use crate::pool::task::contain;

const READABLE: u32 = 1;
const WRITABLE: u32 = 1 << 1;
/// The peer has closed its end or the socket has failed. Reads never block again.
const HUNG_UP: u32 = 1 << 2;
/// The socket should look for another worker.
const EVICTED: u32 = 1 << 3;
/// Events are counted in the remaining bits, so that an old observation cannot erase a new one.
const EVENT: u32 = 1 << 4;

/// Reading or writing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Read,
    Write,
}

impl Direction {
    fn bit(self) -> u32 {
        match self {
            Self::Read => READABLE,
            Self::Write => WRITABLE,
        }
    }
}

pub struct Source {
    readiness: AtomicU32,
    wakers: [AtomicWaker; 2],
}

/// A socket's readiness at one moment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Readiness(u32);

impl Readiness {
    #[inline]
    pub fn allows(self, direction: Direction) -> bool {
        self.0 & direction.bit() != 0 || direction == Direction::Read && self.hung_up()
    }

    pub fn hung_up(self) -> bool {
        self.0 & HUNG_UP != 0
    }

    #[inline]
    pub fn evicted(self) -> bool {
        self.0 & EVICTED != 0
    }
}

impl Source {
    /// A new socket has no worker yet, and is worth trying both ways.
    pub fn new() -> Self {
        Self {
            readiness: AtomicU32::new(READABLE | WRITABLE | EVICTED),
            wakers: Default::default(),
        }
    }

    #[inline]
    pub fn readiness(&self) -> Readiness {
        Readiness(self.readiness.load(Acquire))
    }

    #[inline]
    pub fn register(&self, direction: Direction, waker: &Waker) {
        self.wakers[direction as usize].register(waker);
    }

    /// Notes that the socket would block, unless an event has come since `seen`.
    #[inline]
    pub fn exhaust(&self, direction: Direction, seen: Readiness) {
        let clear = |now: u32| (now / EVENT == seen.0 / EVENT).then_some(now & !direction.bit());
        let _ = self.readiness.fetch_update(AcqRel, Acquire, clear);
    }

    pub fn settle(&self) {
        self.readiness.fetch_and(!EVICTED, AcqRel);
    }

    /// Lets go of the tasks of a socket that is being dropped.
    pub fn forget_wakers(&self) {
        self.wakers.iter().for_each(|waker| drop(waker.take()));
    }

    pub(super) fn deliver(&self, event: &Event, evict: bool) {
        let flag = |set: bool, bit: u32| if set { bit } else { 0 };
        self.raise(
            flag(event.is_readable(), READABLE)
                | flag(
                    event.is_writable() || event.is_write_closed() || event.is_error(),
                    WRITABLE,
                )
                | flag(event.is_read_closed() || event.is_error(), HUNG_UP)
                | flag(evict, EVICTED),
        );
    }

    pub fn evict(&self) {
        self.raise(EVICTED);
    }

    fn raise(&self, bits: u32) {
        let raise = |now: u32| Some(now.wrapping_add(EVENT) | bits);
        let before = self.readiness.fetch_update(AcqRel, Acquire, raise).unwrap_or_default();
        // Nearly every event says "writable", which is news only after a write has blocked.
        let news = [READABLE | HUNG_UP | EVICTED, WRITABLE & !before | EVICTED];
        for (waker, news) in self.wakers.iter().zip(news) {
            if bits & news != 0 {
                contain(|| waker.wake());
            }
        }
    }
}
