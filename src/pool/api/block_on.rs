//! Runs a future on a thread that is not a worker.

use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use crate::pool::clock::{self, MICROSECOND, Nanos};
use crate::pool::policy::pace::Gaps;
use crate::pool::runtime::context::with_worker;

/// About what it takes a sleeping worker to answer, and less than sleeping would add to that.
const MAX_SPIN: Nanos = 60 * MICROSECOND;

struct Signal {
    woken: AtomicBool,
    thread: Thread,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.woken.store(true, Release);
        self.thread.unpark();
    }
}

thread_local! {
    static WAITS: Cell<Gaps> = const { Cell::new(Gaps::SHORT) };
}

/// Runs `future` to its end on the calling thread, which sleeps whenever the future waits.
///
/// To use timers, sockets or [`spawn`](crate::spawn) in the future, call
/// [`Handle::block_on`](crate::Handle::block_on) instead.
///
/// # Panics
/// On a worker, where it would hold up other tasks. Use `.await` there.
///
/// ```
/// assert_eq!(numapool::block_on(async { 1 + 1 }), 2);
/// ```
#[track_caller]
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    refuse_on_worker();
    let signal = Arc::new(Signal { woken: AtomicBool::new(false), thread: thread::current() });
    let (waker, mut future) = (Waker::from(signal.clone()), pin!(future.into_future()));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        let began = clock::now();
        let spin_until = began + WAITS.get().spin_for(MAX_SPIN);
        while !(signal.woken.load(Relaxed) && signal.woken.swap(false, Acquire)) {
            // The worker may be waiting for this very CPU.
            if clock::now() < spin_until { thread::yield_now() } else { thread::park() }
        }
        WAITS.set(WAITS.get().after(clock::now() - began, MAX_SPIN));
    }
}

#[track_caller]
pub(super) fn refuse_on_worker() {
    let on_worker = with_worker(|worker| worker.is_some());
    assert!(
        !on_worker,
        "block_on was called inside a task, where it would block a worker; use .await"
    );
}
