//! Tells when the last of many tasks has run, and costs each next to nothing.
//!
//! One shared counter would be the slowest part of a tiny task, and the benchmark would time that.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, fence};
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

const BATCH: usize = 32;
/// Enough for the workers of every peer.
const THREADS: usize = 4096;

static COUNTS: [CachePadded<AtomicUsize>; THREADS] =
    [const { CachePadded::new(AtomicUsize::new(0)) }; THREADS];
static THREADS_SEEN: AtomicUsize = AtomicUsize::new(0);
static EXPECTED: AtomicUsize = AtomicUsize::new(0);
/// The tasks in whole batches. When few are missing, every task adds up the counts.
static REPORTED: CachePadded<AtomicUsize> = CachePadded::new(AtomicUsize::new(0));
static NEARLY_DONE: CachePadded<AtomicBool> = CachePadded::new(AtomicBool::new(false));
static WORKERS: AtomicUsize = AtomicUsize::new(0);
static END: (Mutex<Option<Instant>>, Condvar) = (Mutex::new(None), Condvar::new());

thread_local! {
    static INDEX: Cell<usize> = const { Cell::new(usize::MAX) };
}

fn counts() -> &'static [CachePadded<AtomicUsize>] {
    &COUNTS[..THREADS_SEEN.load(Relaxed)]
}

fn is_done() -> bool {
    fence(SeqCst);
    counts().iter().map(|count| count.load(Relaxed)).sum::<usize>() == EXPECTED.load(Relaxed)
}

/// Counts one task.
#[inline]
pub fn tick() {
    if INDEX.get() == usize::MAX {
        INDEX.set(THREADS_SEEN.fetch_add(1, Relaxed));
    }
    let own = &COUNTS[INDEX.get()];
    let count = own.load(Relaxed) + 1;
    own.store(count, Relaxed);
    if count.is_multiple_of(BATCH)
        && REPORTED.fetch_add(BATCH, Relaxed) + BATCH * (WORKERS.load(Relaxed) + 1)
            >= EXPECTED.load(Relaxed)
    {
        NEARLY_DONE.store(true, Relaxed);
    }
    if NEARLY_DONE.load(Relaxed) && is_done() {
        END.0.lock().unwrap().get_or_insert_with(Instant::now);
        END.1.notify_one();
    }
}

/// The nanoseconds for each task from the call of `start` to the last of `tasks` ticks.
pub fn time(tasks: usize, start: impl FnOnce()) -> f64 {
    if WORKERS.load(Relaxed) == 0 {
        WORKERS.store(std::thread::available_parallelism().unwrap().get(), Relaxed);
    }
    counts().iter().chain([&REPORTED]).for_each(|count| count.store(0, Relaxed));
    EXPECTED.store(tasks, Relaxed);
    NEARLY_DONE.store(tasks <= BATCH * WORKERS.load(Relaxed), Relaxed);
    *END.0.lock().unwrap() = None;
    let began = Instant::now();
    start();
    let mut end = END.0.lock().unwrap();
    // The last two tasks can miss each other. That rare sample is slow, and no median sees it.
    while end.is_none_or(|end| end < began) || !is_done() {
        let (guard, waited) = END.1.wait_timeout(end, Duration::from_millis(50)).unwrap();
        end = guard;
        if waited.timed_out() && is_done() {
            *end = Some(Instant::now());
        }
    }
    (end.unwrap() - began).as_nanos() as f64 / tasks as f64
}
