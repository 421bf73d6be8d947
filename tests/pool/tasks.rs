//! Spawning, joining, aborting and panicking.

use std::future::{pending, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Barrier, Mutex};
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use futures_lite::future::{block_on, poll_once};
use numapool::time::{sleep, timeout};
use numapool::{NodeId, PerNode, current_node, yield_if_needed, yield_now};
use tokio::sync::oneshot;

use crate::support::*;

/// Panics without the noise of the panic hook.
pub fn quiet_panic() -> ! {
    resume_unwind(Box::new("expected"))
}

struct PanicsOnDrop(bool, #[expect(dead_code, reason = "it counts the drop")] CountsDrop);

impl Drop for PanicsOnDrop {
    fn drop(&mut self) {
        if self.0 && !thread::panicking() {
            quiet_panic();
        }
    }
}

#[test]
fn every_mix_of_panic_abort_and_dropped_handle_drops_everything_once() {
    let pool = pool(2);
    for mix in 0..1 << 6 {
        let [poll_panics, future_drop_panics, output_drop_panics, aborted, detached, awaited_early] =
            std::array::from_fn(|bit| mix >> bit & 1 == 1);
        let (futures, outputs) = (Count::default(), Count::default());
        let (held, made) = (PanicsOnDrop(future_drop_panics, futures.on_drop()), outputs.clone());
        let ((go, mut gate), suspended) = (oneshot::channel::<()>(), Flag::default());
        let has_suspended = suspended.clone();
        let mut handle = pool.spawn(poll_fn(move |context| {
            let _ = &held;
            if std::pin::Pin::new(&mut gate).poll(context).is_pending() {
                suspended.raise();
                return Poll::Pending;
            }
            if poll_panics {
                quiet_panic();
            }
            Poll::Ready(PanicsOnDrop(output_drop_panics && detached, made.on_drop()))
        }));
        eventually("it suspends", || has_suspended.is_raised());
        if awaited_early {
            assert!(block_on(poll_once(&mut handle)).is_none());
        }
        if aborted {
            handle.abort();
            eventually("the abort lands", || handle.is_finished());
        }
        let handle = (!detached).then_some(handle);
        drop(go);

        match handle.map(wait) {
            Some(Err(error)) if future_drop_panics || !aborted => {
                assert!(error.is_panic(), "{mix}")
            }
            Some(Err(error)) => assert!(error.is_cancelled(), "{mix}"),
            Some(Ok(_)) => assert!(!(poll_panics || future_drop_panics || aborted), "{mix}"),
            None => {}
        }
        let expected = (1, usize::from(!aborted && !poll_panics));
        eventually("all is dropped", || (futures.get(), outputs.get()) == expected);
    }
    eventually("no task is left", || has_no_tasks(&pool));
    assert_eq!(pool.stats().nodes[0].workers, 2);
}

#[test]
fn a_panic_comes_back_with_its_payload() {
    let pool = pool(1);
    let error = wait(pool.spawn_fn::<()>(|| resume_unwind(Box::new(17u8)))).unwrap_err();
    assert_eq!(error.try_into_panic().unwrap().downcast_ref(), Some(&17u8));
    assert!(wait(pool.spawn_blocking::<()>(|| quiet_panic())).unwrap_err().is_panic());
}

#[test]
fn futures_of_any_size_and_alignment_keep_their_contents() {
    #[repr(align(512))]
    struct Aligned(u8);
    async fn holds<const N: usize>() -> bool {
        let data = [7u8; N];
        yield_now().await;
        std::hint::black_box(&data).iter().all(|&byte| byte == 7)
    }
    let pool = pool(2);
    for _ in 0..300 {
        let aligned = async {
            let value = Aligned(3);
            yield_now().await;
            std::hint::black_box(&raw const value).addr().is_multiple_of(512) && value.0 == 3
        };
        let tasks = [
            pool.spawn(holds::<1>()),
            pool.spawn(holds::<100>()),
            pool.spawn(holds::<2000>()),
            pool.spawn(holds::<20_000>()),
            pool.spawn(aligned),
        ];
        assert!(tasks.into_iter().all(|task| pool.block_on(task).unwrap()));
    }
}

#[test]
fn more_tasks_than_any_ring_holds_all_run_once() {
    let (pool, ran) = (pool(1), Count::default());
    let blocked = block_workers(&pool, NODE, 1);
    let spawn_many = {
        let (pool, ran) = (pool.handle().clone(), ran.clone());
        move || {
            std::iter::repeat_n(ran.clone(), 30_000)
                .for_each(|ran| drop(pool.spawn_fn(move || ran.bump())))
        }
    };
    spawn_many();
    pool.spawn_fn(spawn_many);
    drop(blocked);
    eventually("all have run", || ran.get() == 60_000 && has_no_tasks(&pool));
}

#[test]
fn tasks_from_outside_start_in_order() {
    let (pool, order) = (pool(1), Arc::new(Mutex::new(Vec::new())));
    let blocked = block_workers(&pool, NODE, 1);
    for (number, order) in std::iter::repeat_n(order.clone(), 20).enumerate() {
        pool.spawn_fn(move || {
            (order.lock().unwrap().push(number), spin(Duration::from_micros(60)))
        });
    }
    drop(blocked);
    eventually("all have run", || order.lock().unwrap().len() == 20);
    assert!(order.lock().unwrap().is_sorted());
}

#[test]
fn a_task_past_its_deadline_is_dropped_unpolled_but_one_that_started_runs_on() {
    let (pool, polls) = (pool(1), Count::default());
    let blocked = block_workers(&pool, NODE, 1);
    let counted = polls.clone();
    let late = pool.task().deadline(Instant::now()).spawn_fn(move || counted.bump());
    drop(blocked);
    assert!(wait(late).unwrap_err().is_expired());
    assert_eq!((polls.get(), pool.stats().nodes[0].tasks.expired), (0, 1));

    let deadline = Instant::now() + Duration::from_millis(500);
    let overrun = async move { numapool::time::sleep_until(deadline).await };
    assert!(wait(pool.task().deadline(deadline).spawn_inline_first(overrun)).is_ok());
}

#[test]
fn a_missing_node_is_a_preference_ignored_or_a_clear_error() {
    let pool = start(machine(2, 1));
    assert!(wait(pool.spawn_on(NodeId(9), async { current_node() })).unwrap().is_some());
    let error = wait(pool.task().strict(NodeId(9)).spawn(async {})).unwrap_err();
    assert_eq!(error.to_string(), "the pool has no workers on node 9");
}

#[test]
fn a_child_belongs_to_its_parents_node() {
    let pool = start(machine(3, 2).file("[steal]\nmode = 'never'".parse().unwrap()));
    let parent =
        pool.spawn_on(NodeId(2), async { numapool::spawn(async { current_node() }).await });
    assert_eq!(wait(parent).unwrap().unwrap(), Some(NodeId(2)));
}

#[test]
fn blocking_closures_run_side_by_side_off_the_workers_up_to_the_limit() {
    let pool = start(machine(1, 1).max_blocking_threads(4));
    let meeting = Arc::new(Barrier::new(5));
    let meet =
        |meeting: Arc<Barrier>| pool.spawn_blocking(move || (meeting.wait(), current_node()).1);
    let closures: Vec<_> = std::iter::repeat_n(meeting.clone(), 4).map(meet).collect();
    let fifth = pool.spawn_blocking(|| ());
    wait(pool.spawn(async {})).unwrap();
    assert_eq!((pool.stats().blocking_threads, fifth.is_finished()), (4, false));
    meeting.wait();
    assert!(closures.into_iter().all(|closure| wait(closure).unwrap().is_none()));
    wait(fifth).unwrap();
}

#[test]
fn block_on_in_a_task_is_refused_rather_than_left_to_deadlock() {
    let pool = pool(1);
    let error = wait(pool.spawn_fn(|| numapool::block_on(async {}))).unwrap_err();
    assert!(error.to_string().contains("use .await"), "{error}");
    assert!(catch_unwind(AssertUnwindSafe(|| numapool::spawn(async {}))).is_err());
}

#[test]
fn inline_work_stays_on_its_caller_until_it_suspends_or_outruns_its_budget() {
    let (pool, caller) = (pool(1), thread::current().id());
    let patient = pool.task().inline_budget(FOREVER);
    let small = patient.spawn_inline_first(async {
        yield_now().await;
        yield_if_needed().await;
        thread::current().id()
    });
    assert_eq!(wait(small).unwrap(), caller);
    assert_eq!(pool.stats().nodes[0].polls, 0);

    let (go, gate) = oneshot::channel::<()>();
    let suspending = patient.spawn_inline_first(async {
        let (first, local) = (thread::current().id(), [0u8; 16]);
        let address = local.as_ptr().addr();
        let _ = gate.await;
        (first, current_node(), address == local.as_ptr().addr())
    });
    drop(go);
    assert_eq!(wait(suspending).unwrap(), (caller, Some(NODE), true));

    let long = pool.task().spawn_inline_first(async {
        while current_node().is_none() {
            yield_if_needed().await;
        }
    });
    wait(long).unwrap();
}

#[test]
fn a_task_started_inline_does_not_swallow_its_callers_wake() {
    let pool = pool(1);
    let handle = pool.handle().clone();
    let mut polls = 0;
    let outer = pool.spawn(poll_fn(move |context| {
        polls += 1;
        if polls == 1 {
            context.waker().wake_by_ref();
            handle.task().spawn_inline_first(yield_now());
        }
        if polls == 1 { Poll::Pending } else { Poll::Ready(()) }
    }));
    wait(outer).unwrap();
}

#[test]
fn the_ordered_map_keeps_order_nodes_and_its_look_ahead() {
    let pool = start(machine(2, 2).file("[steal]\nmode = 'never'".parse().unwrap()));
    let (made, dropped) = (Count::default(), Count::default());
    let pieces = (0..1000u32).map(|piece| {
        made.bump();
        let guard = dropped.on_drop();
        (NodeId(piece % 2), async move {
            let _guard = guard;
            sleep(if piece < 20 {
                Duration::from_micros(u64::from(20 - piece) * 50)
            } else {
                FOREVER
            })
            .await;
            (piece, current_node())
        })
    });
    let mut results = pool.map_ordered(pieces).look_ahead(5);
    for piece in 0..20 {
        let result = pool.block_on(results.next()).unwrap().unwrap();
        assert_eq!(result, (piece, Some(NodeId(piece % 2))));
        assert_eq!(made.get(), piece as usize + 5);
    }
    drop(results);
    eventually("the rest are aborted", || dropped.get() == 24);
}

#[test]
fn each_node_finds_its_own_value() {
    let pool = start(machine(3, 1));
    let values = Arc::new(PerNode::new(&pool, |node| node));
    for node in (0..3).map(NodeId) {
        let values = values.clone();
        assert_eq!(wait(pool.task().strict(node).spawn_fn(move || *values.local())).unwrap(), node);
    }
    assert_eq!(values.get(NodeId(3)), None);
}

#[test]
fn timers_never_fire_early() {
    let (pool, fired) = (pool(1), Arc::new(Mutex::new(Vec::new())));
    let base = Instant::now();
    let tasks = [30, 10, 20, 0].map(|ms| {
        let (deadline, fired) = (base + Duration::from_millis(ms), fired.clone());
        pool.spawn(async move {
            numapool::time::sleep_until(deadline).await;
            fired.lock().unwrap().push(Instant::now() >= deadline);
        })
    });
    tasks.into_iter().for_each(|task| wait(task).unwrap());
    assert_eq!(*fired.lock().unwrap(), [true; 4]);
    assert_eq!(pool.block_on(timeout(Duration::MAX, async { 5 })), Ok(5));
    assert!(pool.block_on(timeout(Duration::from_millis(2), pending::<()>())).is_err());
}
