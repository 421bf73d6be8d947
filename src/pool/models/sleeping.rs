//! Nobody sleeps through work. A lost wake shows as a deadlock.

use std::sync::atomic::Ordering::SeqCst;
use std::task::Waker;

use loom::sync::atomic::AtomicBool;
use loom::thread;

use super::*;
use crate::pool::class::{Level, Mobility};
use crate::pool::clock::NEVER;
use crate::pool::driver::Timers;
use crate::pool::sleep::{Alarm, Idle, Parker};
use crate::pool::sync::fence;

#[derive(Default)]
struct Crew {
    idle: Idle,
    parkers: [Parker; 2],
}

impl Crew {
    fn notify(&self) {
        self.idle.notify(|worker| self.parkers[worker].unpark(|| ()));
    }

    /// Runs one task and leaves, as if that task blocked for ever.
    fn work_once(&self, node: &Node, worker: usize, level: Level) {
        let has_work = || node.queue.has_any(Mobility::Strict);
        self.parkers[worker].attach();
        self.idle.begin_search();
        while node.queue.take(level, Mobility::Strict, 1, run_to_end) == 0 {
            if self.idle.sleep(worker, has_work, || self.parkers[worker].park(None)).is_none() {
                thread::yield_now();
            }
        }
        if self.idle.end_search() && has_work() {
            self.notify();
        }
    }
}

fn each_worker_gets_a_task(workers: usize, level: Level, preemptions: usize) {
    check(preemptions, move || {
        let (node, crew, ran) = (Node::new(), Arc::new(Crew::default()), Count::default());
        let start = |worker| {
            let (node, crew) = (node.clone(), crew.clone());
            thread::spawn(move || crew.work_once(&node, worker, level))
        };
        let threads: Vec<_> = (0..workers).map(start).collect();
        for _ in 0..workers {
            let task = node.counting(&ran);
            task.ticket.level.set(level);
            assert!(node.queue.push(task).is_ok());
            crew.notify();
        }
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(ran.load(Relaxed), workers);
    });
}

#[test]
fn a_submission_reaches_a_worker_that_is_falling_asleep() {
    each_worker_gets_a_task(1, Level::Top, 5);
    each_worker_gets_a_task(1, Level::Bottom, 5);
}

#[test]
fn the_last_searcher_wakes_a_successor() {
    each_worker_gets_a_task(2, Level::Bottom, 2);
}

#[test]
fn a_timer_reaches_a_worker_that_is_falling_asleep() {
    check(5, || {
        let seat = Arc::new((Timers::new(), Parker::default()));
        seat.0.open();
        seat.1.attach();
        let guest = seat.clone();
        let guest =
            thread::spawn(move || guest.0.insert(1, Waker::noop(), || guest.1.unpark(|| ())));
        while seat.0.next_due() == NEVER {
            seat.1.park(None);
        }
        guest.join().unwrap().unwrap();
    });
}

#[test]
fn the_watchdog_does_not_sleep_through_a_busy_worker() {
    check(5, || {
        let pool = Arc::new((Alarm::default(), AtomicBool::new(false)));
        pool.0.attach();
        let worker = pool.clone();
        let worker = thread::spawn(move || {
            worker.1.store(true, Relaxed);
            fence(SeqCst);
            worker.0.rouse();
        });
        pool.0.lie_dormant(|| pool.1.load(Relaxed));
        worker.join().unwrap();
    });
}
