//! Timers. They work in tasks and in [`Handle::block_on`](crate::Handle::block_on).
//!
//! A timer never fires early. So that timers share wake-ups, it may fire up to 1 ms late, or up to
//! its own length if that is less. A worker that sleeps in its epoll may add another millisecond.
//!
//! ```
//! use std::time::Duration;
//! use numapool::time::{sleep, timeout};
//!
//! let pool = numapool::Pool::builder().workers(1).build()?;
//! let task = pool.spawn(timeout(Duration::from_millis(5), sleep(Duration::from_secs(600))));
//! assert!(pool.block_on(task)?.is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::handle::OUTSIDE;
use crate::pool::clock::{self, Nanos, nanos};
use crate::pool::driver::{TimerKey, coalesce};
use crate::pool::runtime::context::{with_pool, with_worker};
use crate::pool::runtime::seat::SeatRef;

/// Waits for `duration`, counted from this call.
pub fn sleep(duration: Duration) -> Sleep {
    Sleep { due: clock::now().saturating_add(nanos(duration)), timer: None }
}

/// Waits until `deadline`.
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep { due: clock::moment(deadline), timer: None }
}

/// Gives the output of `future`, or an error if that takes longer than `duration`.
pub fn timeout<F: IntoFuture>(duration: Duration, future: F) -> Timeout<F::IntoFuture> {
    Timeout { future: future.into_future(), limit: sleep(duration) }
}

/// The future of [`sleep`] and [`sleep_until`]. It panics if it has to wait outside a running pool.
#[must_use = "a timer does nothing unless it is awaited"]
pub struct Sleep {
    due: Nanos,
    timer: Option<(SeatRef, TimerKey)>,
}

impl Sleep {
    fn set_timer(due: Nanos, waker: &Waker) -> Option<(SeatRef, TimerKey)> {
        let set_on = |seat: &SeatRef, wake_worker: &dyn Fn()| {
            Some((seat.clone(), seat.timers.insert(due, waker, wake_worker)?))
        };
        // A worker's own timers are open for as long as it polls, and it is not asleep.
        let on_own =
            with_worker(|own| own.and_then(|own| set_on(own.domain.seat(own.index), &|| ())));
        on_own.or_else(|| {
            with_pool(|pool| {
                let mut seats = pool.expect(OUTSIDE).place(None).seat_refs();
                seats.find_map(|seat| set_on(seat, &|| seat.unpark()))
            })
        })
    }

    fn clear_timer(&mut self) {
        if let Some((seat, key)) = self.timer.take() {
            seat.timers.remove(key);
        }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let now = clock::now();
        if now >= self.due {
            self.clear_timer();
            return Poll::Ready(());
        }
        if !self
            .timer
            .as_ref()
            .is_some_and(|(seat, key)| seat.timers.will_wake(*key, context.waker()))
        {
            self.clear_timer();
            self.timer = Some(
                Self::set_timer(coalesce(self.due, now), context.waker())
                    .expect("the timer's pool has shut down"),
            );
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.clear_timer();
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let left = Duration::from_nanos(self.due.saturating_sub(clock::now()));
        f.debug_struct("Sleep").field("left", &left).finish()
    }
}

pin_project_lite::pin_project! {
    /// The future of [`timeout`].
    #[derive(Debug)]
    #[must_use = "a future does nothing unless it is awaited"]
    pub struct Timeout<F> {
        #[pin]
        future: F,
        limit: Sleep,
    }
}

/// The time given to a [`timeout`] ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("timed out")]
#[non_exhaustive]
pub struct Elapsed;

impl<F: Future> Future for Timeout<F> {
    type Output = Result<F::Output, Elapsed>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        match this.future.poll(context) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => Pin::new(this.limit).poll(context).map(|()| Err(Elapsed)),
        }
    }
}
