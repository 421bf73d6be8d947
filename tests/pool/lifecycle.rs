//! Starting, resizing and shutting down.

use std::future::{pending, poll_fn};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use numapool::time::sleep;
use numapool::topology::{Plan, TopologyFile, pin};
use numapool::{BuildError, NodeId, Pool, Topology, yield_now};

use crate::support::*;

fn thread_name() -> String {
    thread::current().name().unwrap().to_owned()
}

#[test]
fn hooks_run_once_on_each_named_thread() {
    let (started, stopped) = (Arc::new(Mutex::new(Vec::new())), Count::default());
    let (names, stops) = (started.clone(), stopped.clone());
    let builder = machine(2, 2).on_thread_start(move || names.lock().unwrap().push(thread_name()));
    let pool = start(builder.on_thread_stop(move || _ = stops.bump()));
    wait(pool.spawn_blocking(|| ())).unwrap();
    drop(pool);
    assert_eq!(*started.lock().unwrap(), ["np-0-0", "np-0-1", "np-1-0", "np-1-1", "np-blocking"]);
    assert_eq!(stopped.get(), 5);
}

#[test]
fn the_stack_is_as_large_as_asked() {
    let pool = start(machine(1, 1).stack_size(32 << 20));
    let deep = || std::hint::black_box(&[1u8; 8 << 20].map(std::hint::black_box))[5];
    assert_eq!(wait(pool.spawn_fn(deep)).unwrap(), 1);
}

#[test]
fn workers_are_pinned_and_repinned_and_their_threads_are_not() {
    let pool = start(Pool::builder().file("[placement]\npin = 'core'".parse().unwrap()).workers(1));
    let (plan, own_mask) = (pool.plan(), || pin::mask_of(pin::current_tid()).unwrap());
    let planned = plan.nodes[0].workers[0].cpus.clone();
    let task = pool.spawn(async move {
        (own_mask(), pin::current_tid(), numapool::spawn_blocking(own_mask).await)
    });
    let (mask, worker, blocking_mask) = wait(task).unwrap();
    assert_eq!((&mask, &blocking_mask.unwrap()), (&planned, &plan.process_cpus));

    pin::pin_thread(worker, &plan.process_cpus).unwrap();
    assert_eq!(pool.stats().nodes[0].lost_pins, u64::from(plan.process_cpus != planned));
    assert_eq!(pin::mask_of(worker).unwrap(), planned);
}

#[test]
fn growing_adds_workers_that_run_at_once() {
    let pool = pool(1);
    pool.resize(NODE, 6).unwrap();
    let meeting = Arc::new(Barrier::new(6));
    let tasks =
        std::iter::repeat_n(meeting, 6).map(|meeting| pool.spawn_fn(move || meeting.wait()));
    tasks.collect::<Vec<_>>().into_iter().for_each(|task| _ = wait(task).unwrap());
}

/// tikv#19498.
#[test]
fn shrinking_works_under_saturation_and_loses_no_task_or_timer() {
    let (pool, stop) = (pool(4), Flag::default());
    let yielder = |stop: Flag| async move {
        while !stop.is_raised() {
            yield_now().await;
        }
        thread_name()
    };
    let yielders: Vec<_> = (0..100).map(|_| pool.spawn(yielder(stop.clone()))).collect();
    let scans: Vec<_> = (0..4).map(|_| pool.spawn(scan(stop.clone()))).collect();
    let sleepers: Vec<_> =
        (0..100).map(|_| pool.spawn(sleep(Duration::from_millis(300)))).collect();
    pool.resize(NODE, 1).unwrap();
    eventually("three have left", || pool.stats().nodes[0].workers == 1);
    stop.raise();
    assert!(yielders.into_iter().all(|task| wait(task).unwrap() == "np-0-0"));
    assert!(scans.into_iter().chain(sleepers).all(|task| wait(task).is_ok()));
}

#[test]
fn a_worker_in_an_endless_scan_still_retires() {
    let (pool, stop) = (pool(2), Flag::default());
    let _scans = [(); 2].map(|()| pool.spawn(scan(stop.clone())));
    eventually("both scan", || pool.stats().running == [0, 2, 0] && pool.stats().queued == [0; 3]);
    pool.resize(NODE, 1).unwrap();
    eventually("one has left", || pool.stats().nodes[0].workers == 1);
    // Nor does such a scan hold up shutdown.
    drop(pool);
}

#[test]
fn a_change_that_cannot_be_made_leaves_the_pool_as_it_was() {
    let pool = start(machine(2, 2));
    let before = pool.plan();
    assert!(matches!(pool.resize(NODE, 0), Err(BuildError::WorkerCount(NODE, 0))));
    assert!(matches!(pool.resize(NODE, usize::MAX), Err(BuildError::WorkerCount(..))));
    assert!(matches!(pool.resize(NodeId(5), 1), Err(BuildError::NoSuchNode(NodeId(5)))));
    let other = Plan::new(&Topology::synthetic(3, 2, 1), &TopologyFile::default()).unwrap();
    assert!(matches!(pool.reconfigure(other), Err(BuildError::NeedsRestart)));
    assert_eq!(pool.plan(), before);
    assert!(Pool::builder().workers(0).build().is_err());
}

#[test]
fn shutdown_lets_work_finish_within_its_grace_and_drops_the_rest_once() {
    let (_turn, pool, dropped) = (turn(), machine(1, 2).build().unwrap(), Count::default());
    let relay = async {
        sleep(Duration::from_millis(10)).await;
        numapool::spawn_blocking(|| thread::sleep(Duration::from_millis(10))).await.unwrap();
        numapool::spawn(async { 3 }).await.unwrap()
    };
    let finishes = pool.spawn(relay);
    pool.shutdown(FOREVER);
    assert_eq!(wait(finishes).unwrap(), 3);

    let pool = machine(1, 2).build().unwrap();
    let hold = |guard: CountsDrop| async move { (pending::<()>().await, guard).0 };
    let endless: Vec<_> = (0..100).map(|_| pool.spawn(hold(dropped.on_drop()))).collect();
    let handle = pool.handle().clone();
    pool.shutdown(Duration::from_millis(20));
    assert_eq!(dropped.get(), 100);
    assert!(endless.into_iter().all(|task| wait(task).unwrap_err().is_cancelled()));

    let late = handle.spawn(hold(dropped.on_drop()));
    assert_eq!(dropped.get(), 101);
    assert_eq!(
        wait(late).unwrap_err().to_string(),
        "the task was dropped because its pool shut down"
    );
    assert!(wait(handle.spawn_blocking(|| ())).unwrap_err().is_cancelled());
    assert!(has_no_tasks(&handle));
}

#[test]
fn a_waker_may_outlive_its_pool() {
    let (pool, (send, receive)) = (pool(1), mpsc::channel());
    pool.spawn(poll_fn(move |context| {
        send.send(context.waker().clone()).unwrap();
        Poll::<()>::Pending
    }));
    let waker = receive.recv().unwrap();
    drop(pool);
    waker.wake_by_ref();
    waker.wake();
}

/// yatp#36.
#[test]
fn a_task_or_a_blocking_closure_may_drop_its_pool() {
    for blocking in [false, true] {
        let stopped = Count::default();
        let stops = stopped.clone();
        let (_turn, builder) = (turn(), machine(1, 2).on_thread_stop(move || _ = stops.bump()));
        let pool = builder.build().unwrap();
        let (handle, endless) = (pool.handle().clone(), pool.spawn(pending::<()>()));
        let owner = move || drop(pool);
        wait(if blocking { handle.spawn_blocking(owner) } else { handle.spawn_fn(owner) }).unwrap();
        assert!(wait(endless).unwrap_err().is_cancelled());
        eventually("every thread has ended", || stopped.get() == 2 + usize::from(blocking));
    }
}

#[test]
fn shutdown_frees_a_worker_that_is_blocked_on_a_queued_task() {
    let (pool, (send, receive), began) = (pool(1), mpsc::channel::<()>(), Flag::default());
    let has_begun = began.clone();
    pool.spawn_fn(move || (began.raise(), receive.recv()));
    eventually("the worker is blocked", || has_begun.is_raised());
    let queued = pool.spawn_fn(move || drop(send));
    drop(pool);
    assert!(wait(queued).unwrap_err().is_cancelled());
}

#[test]
fn shutdown_waits_for_a_task_that_runs_inline_and_such_a_task_may_drop_its_pool() {
    let (_turn, pool, began) = (turn(), machine(1, 1).build().unwrap(), Flag::default());
    let (handle, has_begun, ended) = (pool.handle().clone(), began.clone(), Count::default());
    let counted = ended.clone();
    let slow = async move {
        began.raise();
        thread::sleep(Duration::from_millis(50));
        yield_now().await;
        counted.bump();
    };
    thread::spawn(move || handle.task().spawn_inline_first(slow));
    eventually("it has begun", || has_begun.is_raised());
    pool.shutdown(FOREVER);
    assert_eq!(ended.get(), 1);

    let pool = machine(1, 1).build().unwrap();
    let handle = pool.handle().clone();
    assert!(handle.task().spawn_inline_first(async { drop(pool) }).is_finished());
    eventually("the worker has left", || handle.stats().nodes[0].workers == 0);
}
