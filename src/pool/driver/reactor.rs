//! One worker's epoll. It is made with the worker's first socket.

use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};
use rustc_hash::FxHashMap;

use super::source::Source;
use crate::pool::sleep::{Bed, Parker};
use crate::pool::sync::{Mutex, MutexGuard};

const WAKE: Token = Token(0);
const EVENTS: usize = 256;

#[derive(Default)]
pub struct Reactor {
    epoll: OnceLock<Epoll>,
    sockets: AtomicUsize,
    changed: AtomicBool,
    changes: Mutex<Changes>,
}

struct Epoll {
    registry: Registry,
    waker: mio::Waker,
    /// Held by the worker, or by the watchdog while the worker is stuck.
    poller: Mutex<Poller>,
}

struct Poller {
    poll: Poll,
    events: Events,
    sources: FxHashMap<Token, Arc<Source>>,
}

/// Sockets that have come or gone. They wait here, since the poller may be asleep with its table.
#[derive(Default)]
struct Changes {
    list: FxHashMap<Token, Option<Arc<Source>>>,
    /// Tokens are never reused, so a late event cannot reach the wrong socket.
    last_token: usize,
    open: bool,
}

/// Whether the sockets that have events should look for another worker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Eviction {
    Stay,
    Move,
}

/// Events that have been fetched and not yet delivered.
pub struct Fetched<'a>(&'a Reactor, MutexGuard<'a, Poller>);

impl Reactor {
    #[inline]
    pub fn sockets(&self) -> usize {
        self.sockets.load(Relaxed)
    }

    /// Gives `None` if there is no worker. The caller must then unpark the worker, which may
    /// be asleep on its futex.
    pub fn add(&self, socket: RawFd, source: &Arc<Source>) -> io::Result<Option<Token>> {
        let mut changes = self.changes.lock();
        if !changes.open {
            return Ok(None);
        }
        let epoll = match self.epoll.get() {
            Some(epoll) => epoll,
            None => Epoll::new().map(|epoll| self.epoll.get_or_init(|| epoll))?,
        };
        changes.last_token += 1;
        let token = Token(changes.last_token);
        // Set first, so that whoever fetches the first event waits on the lock for the source.
        self.changed.store(true, Release);
        let both = Interest::READABLE | Interest::WRITABLE;
        epoll.registry.register(&mut SourceFd(&socket), token, both)?;
        changes.list.insert(token, Some(source.clone()));
        self.sockets.fetch_add(1, Relaxed);
        Ok(Some(token))
    }

    pub fn remove(&self, socket: RawFd, token: Token) {
        if let Some(epoll) = self.epoll.get() {
            // This fails only for a socket that is not there.
            let _ = epoll.registry.deregister(&mut SourceFd(&socket));
        }
        self.sockets.fetch_sub(1, Relaxed);
        let mut changes = self.changes.lock();
        // The poller need not hear of a socket that came and went while it was not looking.
        if changes.list.remove(&token).is_none() {
            changes.list.insert(token, None);
        }
        self.changed.store(true, Release);
    }

    /// Sleeps in `parker` until there are events, a [`Self::wake`], or `timeout` is over.
    pub fn wait(&self, parker: &Parker, timeout: Option<Duration>) -> Option<Fetched<'_>> {
        // Locked first, or the watchdog could fetch the event that is meant to wake this worker.
        let poller = self.epoll.get()?.poller.lock();
        parker.park_in(Bed::Epoll, || self.fetch(poller, timeout))
    }

    /// Delivers the events that are there, and says how many.
    #[inline]
    pub fn drive(&self, eviction: Eviction) -> usize {
        let poller = self.epoll.get().filter(|_| self.sockets() > 0);
        let poller = poller.and_then(|epoll| epoll.poller.try_lock());
        poller.map_or(0, |poller| self.fetch(poller, Some(Duration::ZERO)).deliver(eviction))
    }

    fn fetch<'a>(
        &'a self,
        mut guard: MutexGuard<'a, Poller>,
        timeout: Option<Duration>,
    ) -> Fetched<'a> {
        let Poller { poll, events, .. } = &mut *guard;
        // Only a signal fails the call, and then there are no events.
        let _ = poll.poll(events, timeout);
        Fetched(self, guard)
    }

    pub fn wake(&self) {
        if let Some(Err(error)) = self.epoll.get().map(|epoll| epoll.waker.wake()) {
            tracing::error!(%error, "cannot wake a worker");
        }
    }

    fn apply_changes(&self, poller: &mut Poller) {
        let mut changes = self.changes.lock();
        self.changed.store(false, Relaxed);
        for (token, source) in changes.list.drain() {
            match source {
                Some(source) => poller.sources.insert(token, source),
                None => poller.sources.remove(&token),
            };
        }
    }

    /// Refuses new sockets, and tells the present ones to look for another worker.
    pub fn close(&self) {
        self.changes.lock().open = false;
        let Some(epoll) = self.epoll.get() else { return };
        let mut poller = epoll.poller.lock();
        self.apply_changes(&mut poller);
        poller.sources.values().for_each(|source| source.evict());
    }

    pub fn keeps_sockets(&self) -> bool {
        self.changes.lock().open
    }

    pub fn open(&self) {
        self.changes.lock().open = true;
    }
}

impl Epoll {
    fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let (registry, waker) =
            (poll.registry().try_clone()?, mio::Waker::new(poll.registry(), WAKE)?);
        let poller =
            Poller { poll, events: Events::with_capacity(EVENTS), sources: FxHashMap::default() };
        Ok(Self { registry, waker, poller: Mutex::new(poller) })
    }
}

impl Fetched<'_> {
    /// Wakes the tasks that wait for these events, and says how many sockets had one.
    pub fn deliver(mut self, eviction: Eviction) -> usize {
        if self.0.changed.load(Acquire) {
            self.0.apply_changes(&mut self.1);
        }
        let Poller { events, sources, .. } = &*self.1;
        let known = events.iter().filter_map(|event| Some((sources.get(&event.token())?, event)));
        known.map(|(source, event)| source.deliver(event, eviction == Eviction::Move)).count()
    }
}

#[cfg(all(test, not(numapool_loom)))]
mod tests {
    use std::sync::mpsc;
    use std::thread;

    use super::*;

    /// Loom cannot model an epoll, so this plays the watchdog's part by hand.
    #[test]
    fn a_wake_is_not_lost_to_a_watchdog_that_is_fetching_events() {
        let seat = Arc::new((Reactor::default(), Parker::default()));
        let (reactor, parker) = &*seat;
        let poller = reactor.epoll.get_or_init(|| Epoll::new().unwrap()).poller.lock();
        let (worker, (woke, woken)) = (seat.clone(), mpsc::channel());
        thread::spawn(move || woke.send(worker.0.wait(&worker.1, None).is_some()));
        // Any order must pass. The pause only makes the hard one likely.
        thread::sleep(Duration::from_millis(50));
        parker.unpark(|| reactor.wake());
        drop(reactor.fetch(poller, Some(Duration::ZERO)));
        woken.recv_timeout(Duration::from_secs(60)).expect("the worker sleeps on");
    }
}
