//! Short work overtakes long work, and nothing starves.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use numapool::{Group, Handle, Priority, yield_now};
use tokio::sync::mpsc;

use crate::support::*;

fn busy(pool: &Handle) -> [Duration; 3] {
    std::array::from_fn(|level| pool.stats().sum(|node| node.busy[level]))
}

/// Runs one endless scan at each of `priorities` for a while, and gives each level's percentage.
fn shares_of(pool: &Handle, priorities: &[Priority]) -> [f64; 3] {
    let stop = Flag::default();
    for &priority in priorities {
        pool.task().priority(priority).spawn(scan(stop.clone()));
    }
    let total = || busy(pool).iter().sum::<Duration>();
    eventually("the scans have sunk", || total() > Duration::from_millis(100));
    let before = busy(pool);
    eventually("they have run", || total() > Duration::from_millis(1300));
    let after = busy(pool);
    stop.raise();
    let spent: [f64; 3] = std::array::from_fn(|level| (after[level] - before[level]).as_secs_f64());
    spent.map(|time| 100.0 * time / spent.iter().sum::<f64>())
}

#[test]
fn contending_levels_divide_a_worker_by_the_configured_shares() {
    for (shares, least) in [([80, 16, 4], [60.0, 6.0, 1.0]), ([10, 30, 60], [3.0, 15.0, 40.0])] {
        let pool = start(machine(1, 1).tune(move |tuning| {
            tuning.levels.shares = shares;
            tuning.levels.sink_after = [Duration::from_millis(1), FOREVER];
        }));
        let got = shares_of(&pool, &Priority::ALL);
        assert!(got.iter().zip(least).all(|(&got, least)| got > least), "{shares:?}: {got:?}");
    }
}

#[test]
fn a_task_sinks_as_it_runs_and_rises_when_it_resets() {
    let pool = pool(1);
    let handle = pool.handle().clone();
    let task = pool.spawn(async move {
        while busy(&handle)[2].is_zero() {
            spin(Duration::from_millis(1));
            yield_now().await;
        }
        let sunk = busy(&handle);
        numapool::reset_run_time();
        yield_now().await;
        spin(Duration::from_millis(2));
        yield_now().await;
        (sunk, busy(&handle))
    });
    let (sunk, risen) = wait(task).unwrap();
    assert!(sunk[0] >= Duration::from_millis(5) && sunk[0] + sunk[1] >= Duration::from_millis(100));
    assert!(risen[0] >= sunk[0] + Duration::from_millis(2));
}

#[test]
fn high_priority_never_sinks_and_low_never_rises() {
    let pool = start(machine(1, 1).tune(|tuning| tuning.levels.sink_after = [Duration::ZERO; 2]));
    let ten_polls = || async {
        for _ in 0..10 {
            spin(Duration::from_millis(1));
            yield_now().await;
        }
    };
    wait(pool.task().priority(Priority::High).spawn(ten_polls())).unwrap();
    assert_eq!(busy(&pool)[1..], [Duration::ZERO; 2]);
    wait(pool.task().priority(Priority::Low).spawn(ten_polls())).unwrap();
    assert!(busy(&pool)[2] >= Duration::from_millis(10));
}

#[test]
fn short_pieces_of_a_long_group_give_way_to_a_later_task() {
    let (pool, group, order) = (pool(1), Group::new(), Arc::new(Mutex::new(Vec::new())));
    let note = |name: &'static str, time: Duration| {
        let order = order.clone();
        move || (order.lock().unwrap().push(name), spin(time)).0
    };
    let blocked = block_workers(&pool, NODE, 1);
    for _ in 0..200 {
        pool.task().group(&group).spawn_fn(note("piece", Duration::from_micros(500)));
    }
    pool.spawn_fn(note("point", Duration::ZERO));
    drop(blocked);
    eventually("all have run", || {
        group.run_time() >= Duration::from_millis(100) && has_no_tasks(&pool)
    });
    let place = order.lock().unwrap().iter().position(|&name| name == "point").unwrap();
    assert!(place < 100, "the point task ran after {place} pieces");
}

#[test]
fn an_arrival_makes_one_scan_yield_and_with_none_they_run_on() {
    let (pool, stop) = (pool(2), Flag::default());
    let scans = [(); 2].map(|()| pool.task().priority(Priority::Low).spawn(scan(stop.clone())));
    eventually("both scan", || pool.stats().running[Priority::Low as usize] == 2);
    let polls_for_one = |_| {
        let before = pool.stats().nodes[0].polls;
        pool.block_on(pool.spawn(async {})).unwrap();
        eventually("both scan again", || pool.stats().running[Priority::Low as usize] == 2);
        pool.stats().nodes[0].polls - before
    };
    let mut polls: Vec<u64> = (0..200).map(polls_for_one).collect();
    stop.raise();
    scans.into_iter().for_each(|scan| wait(scan).unwrap());
    polls.sort_unstable();
    // The point task and a scan that resumes, where two yields would make three.
    assert_eq!(polls[100], 2, "{polls:?}");
}

/// tikv#7258.
#[test]
fn a_short_task_waits_for_no_round_of_the_scans() {
    let (pool, stop, steps) = (pool(1), Flag::default(), Count::default());
    for (stop, steps) in std::iter::repeat_n((stop.clone(), steps.clone()), 16) {
        pool.task().priority(Priority::Low).spawn(async move {
            while !stop.is_raised() {
                steps.bump();
                spin(Duration::from_micros(5));
                numapool::yield_if_needed().await;
            }
        });
    }
    let delay = |_| {
        std::thread::sleep(Duration::from_micros(300));
        let counter = steps.clone();
        let task = pool.spawn_fn(move || counter.get());
        let queued_at = steps.get();
        pool.block_on(task).unwrap().saturating_sub(queued_at)
    };
    let mut delays: Vec<usize> = (0..200).map(delay).collect();
    stop.raise();
    delays.sort_unstable();
    assert!(delays[150] <= 2, "steps of a scan before each point task: {delays:?}");
}

/// tokio#5712.
#[test]
fn two_tasks_that_wake_each_other_starve_nobody() {
    let pool = pool(1);
    let (ping, pong) = (mpsc::channel::<()>(1), mpsc::channel::<()>(1));
    ping.0.try_send(()).unwrap();
    for (mut from, to) in [(ping.1, pong.0), (pong.1, ping.0)] {
        let relay =
            async move { while from.recv().await.is_some() && to.send(()).await.is_ok() {} };
        pool.task().priority(Priority::High).spawn(relay);
    }
    let children = async {
        let [first, second] = [(); 2].map(|()| numapool::spawn(yield_now()));
        (
            first.await.unwrap(),
            second.await.unwrap(),
            numapool::time::sleep(Duration::from_millis(1)).await,
        )
    };
    wait(pool.spawn(children)).unwrap();
    wait(pool.task().priority(Priority::Low).spawn(async {})).unwrap();
}

#[test]
fn a_task_that_yields_is_not_starved_by_a_backlog_from_outside() {
    let (pool, started) = (pool(1), Count::default());
    let (blocked, counter) = (block_workers(&pool, NODE, 1), started.clone());
    let yielder = pool.spawn(async move {
        spin(Duration::from_micros(100));
        yield_now().await;
        counter.get()
    });
    for started in std::iter::repeat_n(started, 2000) {
        pool.spawn_fn(move || (started.bump(), spin(Duration::from_micros(60))));
    }
    drop(blocked);
    let overtaken_by = wait(yielder).unwrap();
    assert!(overtaken_by < 300, "{overtaken_by}");
}

#[test]
fn the_pieces_of_a_map_give_way_from_the_first() {
    let (pool, started) = (pool(1), Count::default());
    let (blocked, counter) = (block_workers(&pool, NODE, 1), started.clone());
    let pieces =
        std::iter::repeat_n(started, 10).map(|started| (NODE, async move { started.bump() }));
    let mut results = pool.map_ordered(pieces).look_ahead(10);
    assert!(numapool::block_on(futures_lite::future::poll_once(results.next())).is_none());
    let point = pool.spawn_fn(move || counter.get());
    // The blocked poll has used up level 0's share of this worker, and a new one owes nothing.
    pool.resize(NODE, 2).unwrap();
    assert_eq!(wait(point).unwrap(), 0);
    drop(blocked);
}
