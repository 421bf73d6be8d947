//! Who is woken, and who is not.

use std::fs;
use std::pin::Pin;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use numapool::time::{sleep, timeout};
use numapool::{Handle, Priority};

use crate::support::*;

/// How often the pool's threads, the watchdog among them, have been given a CPU, and for how long.
fn scheduling() -> (u64, Duration) {
    let threads = fs::read_dir("/proc/self/task").unwrap().map(|entry| entry.unwrap().path());
    let read = |path: std::path::PathBuf| {
        fs::read_to_string(path.join("comm")).ok().filter(|name| name.starts_with("np-"))?;
        let line = fs::read_to_string(path.join("schedstat")).unwrap();
        let fields: Vec<u64> =
            line.split_whitespace().map(|field| field.parse().unwrap()).collect();
        Some((fields[2], Duration::from_nanos(fields[0])))
    };
    threads.filter_map(read).fold((0, Duration::ZERO), |sum, one| (sum.0 + one.0, sum.1 + one.1))
}

fn wakeups(pool: &Handle) -> u64 {
    pool.stats().sum(|node| node.wakeups)
}

fn trickle(pool: &Handle, tasks: u64) {
    for _ in 0..tasks {
        thread::sleep(Duration::from_micros(400));
        pool.block_on(pool.spawn(async {})).unwrap();
    }
}

#[test]
fn an_idle_pool_never_wakes() {
    let pool = start(machine(2, 2));
    pool.spawn(sleep(FOREVER));
    wait(pool.spawn(timeout(Duration::from_millis(100), numapool::yield_now()))).unwrap().unwrap();
    trickle(&pool, 10);
    eventually("no thread runs for a third of a second", || {
        let before = scheduling();
        thread::sleep(Duration::from_millis(333));
        before.0 > 0 && scheduling() == before
    });
}

/// tikv#7122 and rayon#642.
#[test]
fn a_trickle_wakes_one_worker_for_each_task_and_keeps_none_spinning() {
    for workers in [2, 64] {
        let pool = pool(workers);
        eventually("all are asleep", || pool.stats().running == [0; 3]);
        trickle(&pool, 50);
        let before = (wakeups(&pool), pool.stats().nodes[0].parked);
        trickle(&pool, 500);
        let woken = wakeups(&pool) - before.0;
        assert!(woken <= 550, "{workers} workers woke {woken} times for 500 tasks");
        let node = &pool.stats().nodes[0];
        assert!(node.spinning < (node.parked - before.1) / workers as u32 / 2, "{node:?}");
    }
}

#[test]
fn spinning_catches_quick_successors_unless_it_is_turned_off() {
    let wakeups_with = |max: Duration, workers: u32| {
        let pool = start(
            machine(1, 1)
                .tune(move |tuning| (tuning.spin.max, tuning.spin.workers) = (max, workers)),
        );
        trickle(&pool, 200);
        wakeups(&pool)
    };
    let (long, off) = (Duration::from_millis(200), Duration::ZERO);
    let counts = [wakeups_with(long, 1), wakeups_with(off, 1), wakeups_with(long, 0)];
    assert!(counts[0] < 50 && counts[1] > 100 && counts[2] > 100, "{counts:?}");
}

/// tokio#4941 and tokio#8065, which pull in opposite directions.
#[test]
fn a_hand_off_wakes_no_peer_yet_is_not_stranded_behind_a_blocked_worker() {
    fn chain(left: u32, done: mpsc::Sender<()>) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async move {
            match left {
                0 => done.send(()).unwrap(),
                _ => drop(numapool::spawn(chain(left - 1, done))),
            }
        })
    }
    let (pool, (done, finished)) = (pool(4), mpsc::channel());
    let before = wakeups(&pool);
    pool.spawn(chain(100_000, done));
    finished.recv_timeout(PATIENCE).unwrap();
    let woken = wakeups(&pool) - before;
    assert!(woken < 200, "{woken} wake-ups for 100,000 hand-offs");

    let parent = pool.spawn_fn(|| {
        let (done, finished) = mpsc::channel();
        numapool::spawn(async move { done.send(()) });
        finished.recv_timeout(PATIENCE)
    });
    wait(parent).unwrap().unwrap();
}

#[test]
fn two_scans_that_share_a_worker_part_when_another_is_free() {
    for priority in Priority::ALL {
        let (pool, stop, started) = (pool(2), Flag::default(), Count::default());
        let blocked = block_workers(&pool, NODE, 1);
        for count in 1..=2 {
            let (stop, starts) = (stop.clone(), started.clone());
            pool.task().priority(priority).spawn(async move { (starts.bump(), scan(stop).await) });
            eventually("it has started", || started.get() == count);
        }
        drop(blocked);
        eventually("the blocking task has ended", || pool.stats().nodes[0].tasks.completed == 1);
        eventually("each has a worker", || {
            let stats = pool.stats();
            stats.running[priority as usize] == 2 && stats.queued == [0; 3]
        });
    }
}

#[test]
fn the_timers_of_a_blocked_worker_still_fire_and_the_stall_is_counted_once() {
    let pool = start(machine(1, 1).tune(|tuning| tuning.stall_after = Duration::from_millis(500)));
    let sleeper = pool.spawn(sleep(Duration::from_millis(200)));
    eventually("the timer is set", || pool.stats().suspended == [0, 1, 0] || sleeper.is_finished());
    let blocked = block_workers(&pool, NODE, 1);
    pool.resize(NODE, 2).unwrap();
    wait(sleeper).unwrap();
    eventually("the stall is seen", || pool.stats().nodes[0].stalls == 1);
    thread::sleep(Duration::from_millis(50));
    drop(blocked);

    let stop = Flag::default();
    pool.spawn(scan(stop.clone()));
    thread::sleep(Duration::from_millis(700));
    stop.raise();
    assert_eq!(pool.stats().nodes[0].stalls, 1, "a scan that offers to yield is no stall");
}

/// glommio#326.
#[test]
fn no_wake_is_lost_as_a_worker_falls_asleep() {
    let pool = start(machine(1, 2).tune(|tuning| tuning.spin.max = Duration::ZERO));
    let handle = pool.handle().clone();
    let (done, finished) = mpsc::channel();
    thread::spawn(move || {
        for round in 0..10_000 {
            spin(Duration::from_nanos(round % 100 * 30));
            handle.block_on(handle.spawn(async {})).unwrap();
            if round % 10 == 0 {
                handle.block_on(sleep(Duration::from_micros(round % 70)));
            }
        }
        done.send(())
    });
    finished.recv_timeout(PATIENCE).unwrap();
}

#[test]
fn a_worker_that_is_busy_from_its_start_is_watched() {
    let (release, released) = mpsc::channel::<()>();
    let released = std::sync::Mutex::new(Some(released));
    let hook = move || {
        // By now the watchdog has found nothing to watch.
        thread::sleep(Duration::from_millis(20));
        let released = released.lock().unwrap().take().unwrap();
        numapool::spawn(async move { released.recv() });
    };
    let pool = start(machine(1, 1).on_thread_start(hook));
    let _release = release;
    eventually("the stall is seen", || pool.stats().nodes[0].stalls == 1);
}
