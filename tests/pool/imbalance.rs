//! The imbalance rule on the real pool, with 72 workers on synthetic nodes.

use std::time::Duration;

use numapool::topology::StealMode;
use numapool::{Builder, Handle, NodeId, Pool, Topology, current_node, yield_now};

use crate::loads::*;
use crate::support::*;

const SERVICE: Duration = Duration::from_millis(4);
const OTHER: NodeId = NodeId(1);

fn host(nodes: u32) -> Builder {
    Pool::builder().topology(split_sockets(nodes))
}

fn stealing(builder: Builder, mode: StealMode) -> Builder {
    builder.tune(move |tuning| tuning.steal.mode = mode)
}

fn remote_steals(pool: &Handle) -> u64 {
    pool.stats().sum(|node| node.remote_steals.iter().map(|from| from.1).sum::<u64>())
}

fn ran_on(runs: &[Run], node: u32) -> usize {
    runs.iter().filter(|run| run.node == NodeId(node)).count()
}

/// tokio#5076.
#[test]
fn even_random_load_stays_on_its_nodes() {
    let pool = start(host(2));
    let mut driver = Driver::new(&pool, SERVICE);
    driver.arrivals(&[0.7; 2], Duration::from_secs(2));
    let runs = driver.finish();
    assert!(
        runs.len() > 2000 && local_share(&runs) >= 0.99,
        "{} of {}",
        local_share(&runs),
        runs.len()
    );
}

#[test]
fn a_burst_that_clears_within_the_threshold_stays_unless_stealing_is_blind() {
    let steals_with = |mode, wait| {
        let pool = start(stealing(host(2), mode).tune(move |tuning| tuning.steal.wait = wait));
        let mut driver = Driver::new(&pool, SERVICE);
        driver.saturate(&[NODE], 400, 400);
        let moved = ran_on(&driver.finish(), 1) as u64;
        assert!(remote_steals(&pool) >= moved);
        moved
    };
    assert_eq!(steals_with(StealMode::Imbalance, PATIENCE), 0);
    assert!(steals_with(StealMode::Imbalance, Duration::from_micros(200)) > 0);
    assert!(steals_with(StealMode::Always, PATIENCE) > 0);
    assert_eq!(steals_with(StealMode::Never, Duration::ZERO), 0);
}

#[test]
fn load_sent_to_one_node_is_shared_by_all() {
    for nodes in [2, 4, 8] {
        let pool = start(host(nodes));
        let mut driver = Driver::new(&pool, SERVICE);
        driver.saturate(&[NODE], 300, 4000);
        let runs = driver.finish();
        let shares: Vec<_> = (0..nodes).map(|node| ran_on(&runs, node)).collect();
        assert!(shares.iter().all(|&share| share > 4000 / nodes as usize / 2), "{shares:?}");
        assert!(!pool.stats().nodes[0].imbalanced.is_zero());
    }
}

#[test]
fn strict_tasks_never_move_and_do_not_hold_back_the_others() {
    for mode in [StealMode::Imbalance, StealMode::Always] {
        let pool = start(stealing(host(2), mode));
        let (mut strict, mut movable) = (Driver::new(&pool, SERVICE), Driver::new(&pool, SERVICE));
        for _ in 0..700 {
            strict.submit_as(pool.task().strict(NODE), NODE);
            movable.submit(NODE);
        }
        let restless = pool.task().strict(NODE).spawn(async {
            for _ in 0..50 {
                assert_eq!((yield_now().await, current_node()).1, Some(NODE));
            }
        });
        assert_eq!(local_share(&strict.finish()), 1.0);
        assert!(local_share(&movable.finish()) < 0.6);
        wait(restless).unwrap();
    }
}

#[test]
fn memory_bound_tasks_wait_longer_before_they_move() {
    let moved_with = |factor| {
        let pool = start(host(2).tune(move |tuning| tuning.steal.memory_bound_factor = factor));
        let mut driver = Driver::new(&pool, SERVICE);
        (0..700).for_each(|_| driver.submit_as(pool.task().prefer(NODE).memory_bound(), NODE));
        ran_on(&driver.finish(), 1)
    };
    assert_eq!(moved_with(1_000_000), 0);
    assert!(moved_with(10) > 100);
}

#[test]
fn stealing_reverses_when_the_skew_flips_and_stops_when_it_ends() {
    let pool = start(host(2));
    let mut driver = Driver::new(&pool, SERVICE);
    for home in [NODE, OTHER, NODE] {
        driver.saturate(&[home], 150, 1500);
    }
    let runs = driver.finish();
    let moved = runs.iter().filter(|run| run.home != run.node);
    let mut moved: Vec<_> = moved.map(|run| (run.at, run.home)).collect();
    moved.sort_unstable();
    let spells = moved.chunk_by(|a, b| a.1 == b.1).filter(|spell| spell.len() > 72);
    assert_eq!(spells.map(|spell| spell[0].1).collect::<Vec<_>>(), [NODE, OTHER, NODE]);

    let is_open = || {
        let before = pool.stats().sum(|node| node.imbalanced);
        driver.saturate(&[NODE, OTHER], 30, 300);
        pool.stats().sum(|node| node.imbalanced) > before
    };
    assert!(!std::iter::repeat_with(is_open).take(20).all(|open| open));
    assert_eq!(local_share(&driver.finish()), 1.0);
}

#[test]
fn the_nearest_node_helps_first() {
    let pool = start(host(4));
    let mut driver = Driver::new(&pool, SERVICE);
    driver.saturate(&[NodeId(2)], 26, 2000);
    let runs = driver.finish();
    let (near, far) = (ran_on(&runs, 3), ran_on(&runs, 0) + ran_on(&runs, 1));
    assert!(near > 100 && far <= near / 20, "near {near}, far {far}");
}

#[test]
fn tasks_behind_blocked_workers_are_rescued_and_go_home_at_their_next_wake() {
    let pool = start(host(2));
    let blocked = block_workers(&pool, NODE, 36);
    let ((report, rescued), (go, gate)) =
        (std::sync::mpsc::channel(), tokio::sync::oneshot::channel::<()>());
    let task = pool.spawn_on(NODE, async move {
        report.send(current_node()).unwrap();
        (gate.await, current_node()).1
    });
    assert_eq!(rescued.recv_timeout(PATIENCE), Ok(Some(OTHER)));
    drop(blocked);
    eventually("node 0 is free", || pool.stats().running == [0; 3]);
    drop(go);
    assert_eq!(wait(task).unwrap(), Some(NODE));
}

#[test]
fn another_node_answers_some_queries_when_only_one_has_busy_connections() {
    for (mode, expected) in [(StealMode::Imbalance, 0.2..1.0), (StealMode::Never, 0.0..1e-9)] {
        let pool = start(stealing(machine(2, 4), mode));
        let mut clients = serve_connections(&pool, NODE, 48, Duration::from_micros(500));
        let answers = query_all(&mut clients, 40);
        let share =
            answers.iter().filter(|&&node| node == OTHER).count() as f64 / answers.len() as f64;
        assert!(expected.contains(&share), "{mode:?}: {share}");
    }
}

#[test]
fn work_without_a_node_leaves_a_full_node_when_it_is_submitted() {
    let pool =
        start(stealing(Pool::builder().topology(Topology::synthetic(2, 2, 1)), StealMode::Never));
    for (full, free) in [(NODE, OTHER), (OTHER, NODE)] {
        let blocked = block_workers(&pool, full, 2);
        let waiting: Vec<_> = (0..2).map(|_| pool.spawn_on(full, async {})).collect();
        assert_eq!(wait(pool.spawn(async { current_node() })).unwrap(), Some(free));
        drop(blocked);
        waiting.into_iter().for_each(|task| wait(task).unwrap());
    }
}
