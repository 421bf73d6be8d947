//! What a task may allocate.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

use numapool::{Group, Priority, yield_now};

use crate::support::*;

/// The calling thread's allocations, their bytes, and the bytes that it has freed.
#[derive(Clone, Copy)]
struct Usage {
    calls: usize,
    bytes: usize,
    freed: usize,
}

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(Usage { calls: 0, bytes: 0, freed: 0 }) };
}

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let usage = USAGE.get();
        USAGE.set(Usage { calls: usage.calls + 1, bytes: usage.bytes + layout.size(), ..usage });
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        USAGE.set(Usage { freed: USAGE.get().freed + layout.size(), ..USAGE.get() });
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn usage_of(work: impl FnOnce()) -> Usage {
    let before = USAGE.get();
    work();
    let after = USAGE.get();
    Usage {
        calls: after.calls - before.calls,
        bytes: after.bytes - before.bytes,
        freed: after.freed - before.freed,
    }
}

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
            let before = USAGE.get().calls;
            for _ in 0..10_000 {
                numapool::spawn(yield_now()).await.unwrap();
            }
            *calls = USAGE.get().calls - before;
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
