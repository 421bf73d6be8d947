//! The imbalance rule on synthetic nodes, beside never and always stealing: `make bench-numa`.
//!
//! The pool is real and has 72 workers, but its tasks sleep and its nodes are made up. So this shows
//! where tasks run and when the rule reacts. It says nothing of how fast two sockets are.

mod common;
#[path = "../tests/pool/loads.rs"]
mod loads;

use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use common::{Table, is_chosen, median};
use loads::{Driver, Run, local_share, query_all, serve_connections, split_sockets};
use numapool::topology::StealMode;
use numapool::{NodeId, Pool};

const SERVICE: Duration = Duration::from_millis(4);
const FIRST: NodeId = NodeId(0);

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

fn node_count(pool: &Pool) -> usize {
    pool.plan().nodes.len()
}

fn moved_from(runs: &[Run], home: NodeId) -> impl Iterator<Item = Instant> {
    runs.iter().filter(move |run| run.home == home && run.node != home).map(|run| run.at)
}

fn even(pool: &Pool) -> String {
    let mut driver = Driver::new(pool, SERVICE);
    driver.arrivals(&vec![0.7; node_count(pool)], Duration::from_secs(3));
    percent(local_share(&driver.finish()))
}

/// Every worker of the node is taken and more tasks wait, until the first are let go at once.
fn burst(pool: &Pool) -> String {
    let workers = pool.plan().nodes[0].workers.len();
    let moved_in_one = |_| {
        let (release, released) = mpsc::channel::<()>();
        let (rest, taken) = (Arc::new(Barrier::new(workers)), Arc::new(Barrier::new(workers + 1)));
        let mut released = Some(released);
        for _ in 0..workers {
            let (rest, taken, released) = (rest.clone(), taken.clone(), released.take());
            pool.task().strict(FIRST).spawn_fn(move || {
                taken.wait();
                // One worker comes free to clear the burst; the others stay until it has.
                released.map_or_else(|| _ = rest.wait(), |released| _ = released.recv());
            });
        }
        taken.wait();
        thread::sleep(Duration::from_millis(1));
        let tasks: Vec<_> =
            (0..100).map(|_| pool.spawn_on(FIRST, async { numapool::current_node() })).collect();
        drop(release);
        // Awaiting each task as it ends would slow the one worker down past the threshold.
        thread::sleep(SERVICE);
        let nodes: Vec<_> = tasks.into_iter().map(|task| pool.block_on(task).unwrap()).collect();
        rest.wait();
        thread::sleep(Duration::from_millis(50));
        nodes.into_iter().filter(|&node| node != Some(FIRST)).count()
    };
    format!("{} of 30", (0..30).map(moved_in_one).filter(|&moved| moved > 0).count())
}

fn skewed(pool: &Pool) -> String {
    let all: Vec<_> = pool.plan().nodes.iter().map(|node| node.id).collect();
    let time = |homes: &[NodeId]| {
        let (mut driver, began) = (Driver::new(pool, SERVICE), Instant::now());
        driver.saturate(homes, 4 * 72, 10_000);
        driver.finish();
        began.elapsed().as_secs_f64()
    };
    percent(time(&all) / time(&[FIRST]))
}

fn strict(pool: &Pool) -> String {
    let mut driver = Driver::new(pool, SERVICE);
    (0..2000).for_each(|_| driver.submit_as(pool.task().strict(FIRST), FIRST));
    moved_from(&driver.finish(), FIRST).count().to_string()
}

/// Node 0 gets 130% of what it can do, and then the load changes to `after`.
fn after_skew(pool: &Pool, after: [f64; 2]) -> (Vec<Run>, Instant) {
    let mut driver = Driver::new(pool, SERVICE);
    driver.arrivals(&[1.3, 0.1], Duration::from_millis(500));
    let change = Instant::now();
    driver.arrivals(&after, Duration::from_secs(1));
    (driver.finish(), change)
}

fn ends(pool: &Pool) -> String {
    let (runs, change) = after_skew(pool, [0.6, 0.6]);
    let last =
        moved_from(&runs, FIRST).max().map(|last| millis(last.saturating_duration_since(change)));
    last.map_or("no steal".into(), |ms| format!("{ms:.0} ms"))
}

fn flips(pool: &Pool) -> String {
    let (runs, change) = after_skew(pool, [0.1, 1.3]);
    let Some(first) = moved_from(&runs, NodeId(1)).filter(|&at| at > change).min() else {
        return "no steal".into();
    };
    format!(
        "{:.0} ms; {}",
        millis(first - change),
        moved_from(&runs, FIRST).filter(|&at| at > first).count()
    )
}

fn nearest(pool: &Pool) -> String {
    let mut driver = Driver::new(pool, SERVICE);
    driver.arrivals(&[1.15, 0.3, 0.3, 0.3], Duration::from_secs(2));
    let moved: Vec<_> =
        driver.finish().into_iter().filter(|run| run.home == FIRST && run.node != FIRST).collect();
    format!("{} of {}", moved.iter().filter(|run| run.node == NodeId(1)).count(), moved.len())
}

fn blocked(pool: &Pool) -> String {
    let workers = pool.plan().nodes[0].workers.len();
    let rescue = |_| {
        let (mut blockers, mut driver) =
            (Driver::new(pool, 50 * SERVICE), Driver::new(pool, SERVICE));
        (0..workers).for_each(|_| blockers.submit_as(pool.task().strict(FIRST), FIRST));
        thread::sleep(15 * SERVICE);
        let sent = Instant::now();
        driver.submit(FIRST);
        (millis(driver.finish()[0].at - sent), blockers.finish()).0
    };
    format!("{:.1} ms", median((0..5).map(rescue)))
}

fn over_tcp(pool: &Pool) -> String {
    let mut clients = serve_connections(pool, FIRST, 200, SERVICE);
    let answers = query_all(&mut clients, 30);
    percent(answers.iter().filter(|&&node| node != FIRST).count() as f64 / answers.len() as f64)
}

fn main() {
    type Load = (&'static str, &'static [u32], fn(&Pool) -> String);
    let loads: [Load; 9] = [
        ("Even random arrivals, 70% busy: tasks on their own node", &[2, 4, 8], even),
        ("Short bursts on a full node: bursts with a remote steal", &[2, 4, 8], burst),
        ("All sent to one node: throughput against even load", &[2, 4, 8], skewed),
        ("All sent to one node: strict tasks moved", &[2, 4, 8], strict),
        ("The skew ends: last steal after", &[2], ends),
        ("The skew flips: first reverse steal after; later steals the old way", &[2], flips),
        ("One node a little overloaded: steals by the nearest", &[4], nearest),
        ("One node blocked for 200 ms: a task starts after", &[2, 4, 8], blocked),
        ("TCP, one node's connections busy: queries on other nodes", &[2, 4, 8], over_tcp),
    ];
    let mut table = Table::new("numa", &["Load", "Nodes", "Default", "Never", "Always"]);
    for (name, node_counts, load) in loads.into_iter().filter(|load| is_chosen(load.0)) {
        for &nodes in node_counts {
            let results = [StealMode::Imbalance, StealMode::Never, StealMode::Always].map(|mode| {
                let builder = Pool::builder().topology(split_sockets(nodes));
                load(&builder.tune(move |tuning| tuning.steal.mode = mode).build().unwrap())
            });
            table.row(&[&[name.into(), nodes.to_string()], &results[..]].concat());
        }
    }
}
