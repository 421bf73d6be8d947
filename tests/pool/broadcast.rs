//! Closures that every worker runs.

use std::collections::BTreeSet;
use std::thread;

use numapool::net::TcpListener;
use numapool::{Handle, NodeId, current_node};

use crate::support::*;

fn names_of_workers(pool: &Handle) -> Vec<String> {
    let calls = pool.broadcast(|| thread::current().name().unwrap().to_owned());
    calls.into_iter().map(|call| wait(call).unwrap()).collect()
}

#[test]
fn it_reaches_workers_that_sleep_wait_on_a_socket_or_compute() {
    let (pool, stop) = (start(machine(2, 2)), Flag::default());
    let all = ["np-0-0", "np-0-1", "np-1-0", "np-1-1"];
    assert_eq!(names_of_workers(&pool), all);

    let mut listener = TcpListener::bind("127.0.0.1:0").unwrap();
    pool.task().strict(NODE).spawn(async move { listener.accept().await });
    eventually("a worker has the socket", || pool.stats().nodes[0].sockets.contains(&1));
    // With no other task waiting, only the broadcast makes this one yield.
    let scanning = pool.task().strict(NodeId(1)).spawn(scan(stop.clone()));
    eventually("the scan runs", || pool.stats().running.iter().sum::<u64>() > 0);
    assert_eq!(names_of_workers(&pool), all);
    stop.raise();
    wait(scanning).unwrap();
}

#[test]
fn a_call_may_spawn_on_its_node_and_a_panic_ends_only_that_call() {
    let pool = start(machine(2, 1));
    for call in pool.broadcast(|| panic!("on purpose")) {
        assert!(wait(call).is_err_and(|error| error.is_panic()));
    }
    let calls = pool.broadcast(|| (current_node(), numapool::spawn(async { 7 })));
    let outcomes = calls.into_iter().map(|call| wait(call).unwrap());
    let outcomes: Vec<_> = outcomes.map(|(node, child)| (node, wait(child).unwrap())).collect();
    assert_eq!(outcomes, [(Some(NODE), 7), (Some(NodeId(1)), 7)]);
}

#[test]
fn a_worker_that_is_told_to_leave_runs_its_calls_first_and_gets_no_more() {
    let pool = pool(3);
    let blocked = block_workers(&pool, NODE, 3);
    let calls = pool.broadcast(|| thread::current().id());
    pool.resize(NODE, 1).unwrap();
    assert_eq!(pool.broadcast(|| ()).len(), 1);
    drop(blocked);
    let threads = calls.into_iter().map(|call| format!("{:?}", wait(call).unwrap()));
    assert_eq!(threads.collect::<BTreeSet<_>>().len(), 3);
}

#[test]
fn no_call_is_lost_to_resizing_or_shutdown() {
    for _ in 0..20 {
        let pool = pool(4);
        let (handle, ran) = (pool.handle().clone(), Count::default());
        let count = ran.clone();
        let caller = thread::spawn(move || {
            let rounds = std::iter::repeat_with(|| {
                let count = count.clone();
                handle.broadcast(move || count.bump())
            });
            let calls = rounds.take_while(|calls| !calls.is_empty()).flatten();
            calls.map(|call| wait(call).unwrap()).collect::<Vec<_>>()
        });
        for workers in [1, 4, 2, 3, 1, 4] {
            let before = ran.get();
            pool.resize(NODE, workers).unwrap();
            eventually("a call has run", || ran.get() > before);
        }
        drop(pool);
        assert_eq!(caller.join().unwrap().len(), ran.get());
    }
}
