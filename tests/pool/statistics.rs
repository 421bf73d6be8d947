//! The snapshot, and what a recorder is told.

use std::future::pending;

use metrics_exporter_prometheus::PrometheusBuilder;
use numapool::telemetry::PoolMetrics;
use numapool::{NodeId, Priority, Samples, yield_now};

use crate::support::*;
use crate::tasks::quiet_panic;

#[test]
fn tasks_are_counted_by_state_priority_and_ending() {
    let pool = pool(1);
    let suspended = pool.task().priority(Priority::Low).spawn(pending::<()>());
    eventually("it suspends", || pool.stats().suspended == [0, 0, 1]);
    let blocked = block_workers(&pool, NODE, 1);
    for priority in [Priority::High, Priority::Normal, Priority::Normal, Priority::Low] {
        pool.task().priority(priority).spawn(yield_now());
    }
    pool.spawn_fn::<()>(|| quiet_panic());
    suspended.abort();
    let stats = pool.stats();
    assert_eq!([stats.queued, stats.running, stats.suspended], [[1, 3, 2], [0, 1, 0], [0; 3]]);
    assert_eq!(stats.nodes[0].queue_depth, 6);

    drop(blocked);
    eventually("no task is left", || has_no_tasks(&pool));
    let node = &pool.stats().nodes[0];
    assert_eq!((node.tasks.completed, node.tasks.panicked, node.tasks.cancelled), (5, 1, 1));
    assert_eq!(node.polls, 12);
}

/// tikv#16629.
#[test]
fn the_first_scrape_is_right_and_later_ones_count_each_sample_once() {
    let pool = start(machine(2, 3));
    let recorder = PrometheusBuilder::new().set_buckets(&[1.0, 2.0]).unwrap().build_recorder();
    let published = PoolMetrics::new(pool.handle().clone()).label("pool", "reads");
    let has = |line: &str| {
        metrics::with_local_recorder(&recorder, || published.publish());
        let page = recorder.handle().render();
        assert!(page.lines().any(|other| other == line), "no {line} in\n{page}");
    };
    has(r#"numapool_workers{pool="reads",node="1"} 3"#);

    // A thread of its own starts with a sample.
    let spawn_all = || {
        for _ in 0..10 * Samples::ONE_IN {
            pool.block_on(pool.task().strict(NodeId(1)).spawn(yield_now())).unwrap();
        }
    };
    std::thread::scope(|scope| drop(scope.spawn(spawn_all)));
    has(r#"numapool_tasks_total{pool="reads",node="1",outcome="completed"} 610"#);
    has(r#"numapool_task_polls_count{pool="reads"} 10"#);
    has(r#"numapool_task_polls_sum{pool="reads"} 20"#);
    assert!(pool.stats().samples.queue_wait.count() >= 10);
}
