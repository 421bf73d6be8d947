//! `try_spawn` and its accounts.

use std::future::pending;
use std::time::{Duration, Instant};

use numapool::{Group, NodeId, Priority, RefusalReason};

use crate::support::*;
use crate::tasks::quiet_panic;

fn pool_with_quota(nodes: usize, quota: u32) -> TestPool {
    start(machine(nodes, 1).tune(move |tuning| tuning.admission.max_queued_per_worker = quota))
}

/// tikv#16026.
#[test]
fn each_node_and_priority_has_its_own_quota_and_a_refusal_hands_the_task_back() {
    let pool = pool_with_quota(2, 3);
    let _blocked = [0, 1].map(|node| block_workers(&pool, NodeId(node), 1));
    for (node, priority) in [0, 1].into_iter().flat_map(|node| Priority::ALL.map(|p| (node, p))) {
        let task = pool.task().prefer(NodeId(node)).priority(priority);
        assert!((0..3).all(|_| task.try_spawn(async {}).is_ok()));
        let refused = task.try_spawn(async { 9 }).unwrap_err();
        assert_eq!(refused.refusal.reason, RefusalReason::QueueFull);
        assert_eq!(numapool::block_on(refused.future), 9);
    }
    assert_eq!(pool.stats().sum(|node| node.refusals.queue_full), 6);
}

/// tikv#14633.
#[test]
fn the_count_returns_to_zero_after_refusal_abort_panic_expiry_and_suspension() {
    let pool = pool_with_quota(1, 5);
    let (blocked, task) = (block_workers(&pool, NODE, 1), pool.task());
    task.try_spawn(async {}).unwrap().abort();
    task.try_spawn(async { quiet_panic() }).map(drop::<numapool::JoinHandle<()>>).unwrap();
    task.deadline(Instant::now()).try_spawn(async {}).unwrap();
    task.strict(NodeId(7)).try_spawn(async {}).unwrap();
    let suspended = [(); 2].map(|()| task.try_spawn(pending::<()>()).unwrap());
    assert!(task.try_spawn(async {}).is_err());
    assert_eq!(pool.stats().nodes[0].admitted, [0, 5, 0]);

    drop(blocked);
    eventually("only suspended tasks are left", || pool.stats().suspended == [0, 2, 0]);
    assert_eq!(pool.stats().nodes[0].admitted, [0; 3]);
    suspended.iter().for_each(numapool::JoinHandle::abort);
    eventually("no task is left", || has_no_tasks(&pool));

    let blocked = block_workers(&pool, NODE, 1);
    let (dropped_at_shutdown, handle) = (task.try_spawn(async {}).unwrap(), pool.handle().clone());
    std::thread::spawn(move || (numapool::block_on(dropped_at_shutdown), blocked));
    drop(pool);
    assert_eq!(handle.stats().nodes[0].admitted, [0; 3]);
    let refused = handle.task().try_spawn(async {}).unwrap_err();
    assert_eq!(refused.refusal.reason, RefusalReason::ShuttingDown);
}

#[test]
fn the_estimate_follows_the_backlog_and_refuses_past_the_callers_limit() {
    let (pool, limit) = (pool(1), Duration::from_millis(100));
    let impatient = pool.task().max_wait(limit);
    let work = || async { std::thread::sleep(Duration::from_millis(2)) };
    let backlog: Vec<_> = (0..2000).map(|_| pool.spawn(work())).collect();
    eventually("the estimate shows it", || {
        pool.estimated_wait(NODE, Priority::Normal) > 20 * limit
    });

    let refusal = impatient.try_spawn(work()).unwrap_err().refusal;
    assert_eq!(refusal.reason, RefusalReason::WaitTooLong);
    assert!(refusal.estimated_wait > limit);
    assert!(pool.admit(NODE, Priority::Normal, limit).is_err());
    assert_eq!(pool.stats().nodes[0].refusals.wait_too_long, 2);

    backlog.iter().for_each(numapool::JoinHandle::abort);
    eventually("the idle pool admits again", || {
        pool.admit(NODE, Priority::Normal, Duration::ZERO).is_ok()
    });
}

#[test]
fn a_backlog_of_bulk_work_refuses_bulk_and_low_priority_work_and_admits_the_rest() {
    let (pool, bulk, limit) = (pool(1), Group::bulk(), Duration::from_secs(10));
    let work = || async { std::thread::sleep(Duration::from_millis(2)) };
    (0..50_000).for_each(|_| drop(pool.task().group(&Group::bulk()).spawn(work())));
    eventually("the estimate shows it", || pool.estimated_wait(NODE, Priority::Low) > 2 * limit);

    let task = pool.task().max_wait(limit);
    assert!(task.group(&bulk).try_spawn(work()).is_err());
    assert!(task.priority(Priority::Low).try_spawn(work()).is_err());
    assert!(task.try_spawn(work()).is_ok());
}
