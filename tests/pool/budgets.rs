//! What a task may allocate.

use std::hint::black_box;

use numapool::{Group, Priority};

use crate::allocations::usage_of;
use crate::support::*;

#[test]
fn a_task_is_one_allocation_that_holds_its_future_once() {
    let (pool, group, data) = (pool(1), Group::new(), [1u8; 10_000]);
    let large = || async move { black_box(&data).len() };
    let task = pool
        .task()
        .priority(Priority::High)
        .group(&group)
        .deadline(std::time::Instant::now() + FOREVER);
    for usage in [
        usage_of(|| drop(pool.spawn(large()))),
        usage_of(|| drop(pool.spawn_fn(move || black_box(&data).len()))),
        usage_of(|| drop(task.try_spawn(large()))),
        usage_of(|| drop(task.spawn_inline_first(large()))),
    ] {
        assert_eq!(usage.calls, 1);
        assert!(usage.bytes <= 10_000 + 192, "{} bytes", usage.bytes);
    }
}

#[test]
#[cfg(not(numapool_no_recycling))]
fn a_warm_worker_spawns_joins_and_yields_without_allocating() {
    let pool = pool(1);
    let task = pool.spawn(async {
        let mut calls = [0; 2];
        for calls in &mut calls {
            let before = crate::allocations::on_this_thread();
            for _ in 0..10_000 {
                numapool::spawn(numapool::yield_now()).await.unwrap();
            }
            *calls = crate::allocations::on_this_thread() - before;
        }
        calls[1]
    });
    // A queue may still grow when the task sinks to a level that was unused so far.
    assert!(wait(task).unwrap() < 10);
}

/// tikv#14188.
#[test]
fn a_million_groups_leave_nothing_behind() {
    let pool = pool(1);
    let usage = usage_of(|| {
        for _ in 0..if cfg!(numapool_no_recycling) { 1000 } else { 1_000_000 } {
            drop(pool.task().group(&Group::new()).spawn_inline_first(async {}));
        }
    });
    assert!(usage.bytes.saturating_sub(usage.freed) < 4096);
}

#[test]
fn sockets_that_come_and_go_within_a_poll_leave_nothing_behind() {
    let (pool, listener) = (pool(1), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let serve_one = move || {
        let _client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let mut stream = numapool::net::TcpStream::from_std(listener.accept().unwrap().0).unwrap();
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        assert!(stream.poll_closed(&mut context).is_pending());
    };
    let usage = wait(
        pool.spawn_fn(move || (serve_one(), usage_of(|| (0..300).for_each(|_| serve_one()))).1),
    );
    let usage = usage.unwrap();
    assert!(usage.bytes.saturating_sub(usage.freed) < 4096);
}
