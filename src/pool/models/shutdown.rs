//! Shutdown drops every task once, whatever wakers and spawners are doing.

use std::future::poll_fn;
use std::task::{Poll, Waker};

use loom::thread;

use super::*;
use crate::pool::queue::Sweep;
use crate::pool::task::{Cause, Marks};

fn discard(node: &Node, mut task: Task) {
    task.cancel(Cause::ShutDown);
    if task.ticket.has(Marks::LISTED) {
        node.registry.remove(&task);
    }
    task.finish();
}

fn shut_down(node: &Node) {
    let (queues, registries) = (vec![(&node.queue, &node.visitors)], vec![&node.registry]);
    Sweep { queues, registries, discard: |task, _| discard(node, task) }.finish();
    node.memory.with_mut(|_| ());
}

/// Polls a task that never ends, and leaves it suspended if the pool will have it.
fn suspend_one(node: &Node, drops: &Count) -> Waker {
    let (counted, slot) = (Counted(drops.clone()), Arc::new(std::sync::Mutex::new(None)));
    let stored = slot.clone();
    let (mut task, _) = node.task(poll_fn(move |context| {
        let (_, waker) = (&counted, context.waker().clone());
        *stored.lock().unwrap() = Some(waker);
        Poll::<()>::Pending
    }));
    assert_eq!(task.poll(), Polled::Pending);
    // SAFETY: `discard` removes it.
    if unsafe { node.registry.insert(&task) } {
        assert!(task.suspend().is_none());
    } else {
        discard(node, task);
    }
    slot.lock().unwrap().take().unwrap()
}

#[test]
fn a_waker_races_with_shutdown() {
    check(3, || {
        let (node, drops) = (Node::new(), Count::default());
        let waker = suspend_one(&node, &drops);
        let other = thread::spawn(|| waker.wake());
        shut_down(&node);
        assert_eq!(drops.load(Relaxed), 1);
        other.join().unwrap();
    });
}

#[test]
fn a_spawner_and_an_inline_task_race_with_shutdown() {
    check(3, || {
        let (node, drops) = (Node::new(), Count::default());
        let (pool, counted) = (node.clone(), drops.clone());
        let other = thread::spawn(move || {
            drop(suspend_one(&pool, &counted));
            pool.queue.push(pool.counting(&counted)).unwrap_or_else(|task| discard(&pool, task));
        });
        shut_down(&node);
        other.join().unwrap();
        assert_eq!(drops.load(Relaxed), 2);
    });
}
