//! Ties a socket to a worker's epoll, and moves it when another worker would serve it better.

use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use mio::Token;

use super::context::{with_pool, with_worker, with_worker_of};
use super::preempt::should_yield_socket;
use super::seat::{Seat, SeatRef};
use super::shared::{Domain, Shared};
use crate::pool::driver::{Direction, Readiness, Source};
use crate::pool::task::with_current;

/// A socket's place in a pool. It must be dropped before the socket is closed.
pub(crate) struct Registration {
    socket: RawFd,
    source: Arc<Source>,
    place: Option<Place>,
}

struct Place {
    socket: RawFd,
    pool: Arc<Shared>,
    domain: usize,
    seat: SeatRef,
    token: Token,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.seat.reactor.remove(self.socket, self.token);
        self.pool.domains[self.domain].sockets.fetch_sub(1, Relaxed);
    }
}

/// The home of the running task, or else the domain that a new task would get.
fn home_in(pool: &Shared) -> &Domain {
    with_current(|task| pool.domain_at(task?.home)).unwrap_or_else(|| pool.place(None))
}

impl Registration {
    pub fn new(socket: RawFd) -> Self {
        Self { socket, source: Arc::new(Source::new()), place: None }
    }

    /// Whether the peer is known to have closed its end. It makes no system call.
    pub fn hung_up(&self) -> bool {
        self.source.readiness().hung_up()
    }

    /// Runs `call` once the socket may be ready. A result that `drained` the socket saves the call
    /// that would only be told to wait.
    #[inline]
    pub fn poll_io<T>(
        &mut self,
        direction: Direction,
        context: &mut Context<'_>,
        mut call: impl FnMut() -> io::Result<T>,
        drained: impl Fn(&T) -> bool,
    ) -> Poll<io::Result<T>> {
        loop {
            let seen = ready!(self.poll_until(direction, context, |seen| seen.allows(direction)))?;
            if should_yield_socket() {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            match call() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.source.exhaust(direction, seen)
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => {
                    if result.as_ref().is_ok_and(&drained) {
                        self.source.exhaust(direction, seen);
                    }
                    return Poll::Ready(result);
                }
            }
        }
    }

    pub fn poll_hang_up(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.poll_until(Direction::Read, context, Readiness::hung_up).map(drop)
    }

    #[inline]
    fn poll_until(
        &mut self,
        direction: Direction,
        context: &mut Context<'_>,
        is_enough: impl Fn(Readiness) -> bool,
    ) -> Poll<io::Result<Readiness>> {
        loop {
            let seen = self.source.readiness();
            if seen.evicted() {
                ready!(self.relocate())?;
            } else if is_enough(seen) {
                return Poll::Ready(Ok(seen));
            } else {
                if direction == Direction::Read && self.has_changed_hands() {
                    ready!(self.relocate())?;
                }
                self.source.register(direction, context.waker());
                if self.source.readiness() == seen {
                    return Poll::Pending;
                }
            }
        }
    }

    /// Whether the task that reads has another home than the socket.
    #[inline]
    fn has_changed_hands(&self) -> bool {
        let Some(Place { pool, domain, .. }) = &self.place else { return true };
        let is_elsewhere =
            with_current(|task| task.is_some_and(|t| !pool.domains[*domain].is_at(t.home)));
        is_elsewhere && with_worker(|worker| worker.is_some())
    }

    /// Moves to the worker with the fewest sockets, unless the present one is as good.
    #[cold]
    fn relocate(&mut self) -> Poll<io::Result<()>> {
        let earlier = || self.place.as_ref().map(|place| place.pool.clone());
        let Some(pool) = with_pool(|pool| pool.cloned()).or_else(earlier) else {
            return Poll::Ready(Err(io::Error::other("a numapool socket was used outside a pool")));
        };
        // An eviction from here on is a new one.
        self.source.settle();
        let placed = self.move_within(&pool);
        if !matches!(placed, Ok(true)) {
            self.source.evict();
        }
        match placed {
            Ok(true) => Poll::Ready(Ok(())),
            // A task of the pool is about to be dropped.
            Ok(false) if with_worker_of(&pool, |worker| worker.is_some()) => Poll::Pending,
            Ok(false) => Poll::Ready(Err(io::Error::other("the socket's pool has shut down"))),
            Err(error) => Poll::Ready(Err(error)),
        }
    }

    /// Says whether some worker watches the socket now.
    fn move_within(&mut self, pool: &Arc<Shared>) -> io::Result<bool> {
        let domain = home_in(pool);
        let present = self.place.as_ref().map(|place| &place.seat);
        let is_present = |seat: &SeatRef| present.is_some_and(|own| Arc::ptr_eq(own, seat));
        let is_callers =
            |seat: &Seat| with_worker(|own| own.is_some_and(|own| std::ptr::eq(own.seat, seat)));
        let mut seats: Vec<_> = domain.seat_refs().take(domain.workers()).collect();
        seats.sort_by_cached_key(|&seat| {
            let others = seat.reactor.sockets().saturating_sub(is_present(seat).into());
            (seat.shunned.load(Relaxed), others, !is_present(seat), !is_callers(seat))
        });
        // A worker may lack the descriptors for an epoll, while another has one already.
        let mut outcome = Ok(false);
        for seat in seats {
            if is_present(seat) {
                if seat.reactor.keeps_sockets() { return Ok(true) } else { continue }
            }
            let added = seat.reactor.add(self.socket, &self.source);
            let Ok(Some(token)) = added.map_err(|error| outcome = Err(error)) else { continue };
            domain.sockets.fetch_add(1, Relaxed);
            seat.unpark();
            let (socket, pool, seat) = (self.socket, pool.clone(), seat.clone());
            self.place = Some(Place { socket, pool, domain: domain.index, seat, token });
            return Ok(true);
        }
        outcome
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.source.forget_wakers();
    }
}
