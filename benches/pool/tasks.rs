//! Workloads that time the scheduler alone.

use std::hint::black_box;
use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Instant;

use tokio::sync::oneshot;

use crate::countdown::{tick, time};
use crate::peers::{Scheduler, Spawner};

const TASKS: usize = 10_000;

pub fn each(began: Instant, operations: usize) -> f64 {
    began.elapsed().as_nanos() as f64 / operations as f64
}

/// Each future carries `BYTES` of data.
pub fn spawn_from_outside<const BYTES: usize>(pool: impl Spawner) -> f64 {
    let data = black_box([1u8; BYTES]);
    let job = || async move { (black_box(&data), tick()).1 };
    time(TASKS, || (0..TASKS).for_each(|_| pool.spawn(job())))
}

pub fn spawn_from_worker(pool: impl Spawner) -> f64 {
    time(TASKS, || {
        pool.spawn(async move { (0..TASKS).for_each(|_| pool.spawn_inside(async { tick() })) })
    })
}

pub fn many_submitters(pool: impl Spawner) -> f64 {
    const THREADS: usize = 8;
    let start = Barrier::new(THREADS + 1);
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| (start.wait(), (0..TASKS).for_each(|_| pool.spawn(async { tick() }))));
        }
        time(THREADS * TASKS, || _ = start.wait())
    })
}

/// Each task spawns the next. The pool's wake-up is left out.
pub fn chain(pool: impl Spawner) -> f64 {
    const LINKS: usize = 1000;
    fn link(pool: impl Spawner, left: usize, end: Box<(Instant, mpsc::Sender<f64>)>) {
        match left {
            0 => end.1.send(each(end.0, LINKS)).unwrap(),
            _ => pool.spawn_inside(async move { link(pool, left - 1, end) }),
        }
    }
    let (report, result) = mpsc::channel();
    pool.spawn(async move { link(pool, LINKS, Box::new((Instant::now(), report))) });
    result.recv().unwrap()
}

/// For each pair: one task spawns another, sends it a message, and awaits the answer.
pub fn ping_pong(pool: impl Scheduler) -> f64 {
    const PAIRS: usize = 1000;
    let pair = move || async move {
        let ((ping, pinged), (pong, ponged)) = (oneshot::channel(), oneshot::channel());
        pool.spawn_inside(async move { pong.send(pinged.await) });
        ping.send(()).unwrap();
        ponged.await.unwrap().unwrap();
        tick();
    };
    time(PAIRS, || pool.spawn(async move { (0..PAIRS).for_each(|_| pool.spawn_inside(pair())) }))
}

pub fn yields<P: Scheduler>(pool: P) -> f64 {
    const YIELDERS: usize = 200;
    const YIELDS: usize = 1000;
    let yielder = || async {
        for _ in 0..YIELDS {
            P::yield_now().await;
        }
        tick();
    };
    time(YIELDERS, || (0..YIELDERS).for_each(|_| pool.spawn(yielder()))) / YIELDS as f64
}

pub fn join_many(pool: impl Scheduler) -> f64 {
    pool.call(async move {
        let began = Instant::now();
        let handles: Vec<_> =
            (0..TASKS).map(|number| pool.spawn_joined(async move { number })).collect();
        for (number, handle) in handles.into_iter().enumerate() {
            assert_eq!(handle.await, number);
        }
        each(began, TASKS)
    })
}

pub fn join_each(pool: impl Scheduler) -> f64 {
    pool.call(async move {
        let began = Instant::now();
        for number in 0..TASKS {
            assert_eq!(pool.spawn_joined(async move { number }).await, number);
        }
        each(began, TASKS)
    })
}
