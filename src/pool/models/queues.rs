//! Every task comes out of a queue once, and whole.

use loom::thread;

use super::*;
use crate::pool::class::{Level, Mobility};
use crate::pool::queue::LocalQueue;

#[test]
fn an_owner_and_a_thief_share_a_ring_that_wraps() {
    check(3, || {
        let (node, queue, ran) = (Node::new(), Arc::new(LocalQueue::new()), Count::default());
        let victim = queue.clone();
        let thief =
            thread::spawn(move || (0..2).for_each(|_| _ = victim.steal(Level::Top, 4, run_to_end)));
        let owner = queue.own();
        for pushed in 0..6 {
            owner.push(node.counting(&ran), Level::Top).unwrap_or_else(run_to_end);
            if pushed == 2 {
                owner.pop(Level::Top).map(run_to_end);
            }
        }
        std::iter::from_fn(|| owner.pop(Level::Top)).for_each(run_to_end);
        thief.join().unwrap();
        assert_eq!(ran.load(Relaxed), 6);
    });
}

#[test]
fn the_watchdog_empties_the_slot_of_a_worker_that_is_not_stuck_after_all() {
    check(4, || {
        let (node, queue, ran) = (Node::new(), Arc::new(LocalQueue::new()), Count::default());
        let watched = queue.clone();
        let watchdog = thread::spawn(move || watched.drain(run_to_end));
        let owner = queue.own();
        for _ in 0..2 {
            assert!(owner.put_next(node.counting(&ran)).is_ok());
            owner.pop(Level::Top).map(run_to_end);
        }
        watchdog.join().unwrap();
        assert_eq!(ran.load(Relaxed), 2);
    });
}

#[test]
fn two_producers_overflow_a_nodes_ring_while_a_worker_takes() {
    check(2, || {
        let (node, ran) = (Node::new(), Count::default());
        let producers = [1, 2].map(|tasks| {
            let (node, ran) = (node.clone(), ran.clone());
            thread::spawn(move || {
                (0..tasks).for_each(|_| assert!(node.queue.push(node.counting(&ran)).is_ok()))
            })
        });
        let take = || node.queue.take(Level::Top, Mobility::Strict, 2, run_to_end);
        take();
        producers.into_iter().for_each(|producer| producer.join().unwrap());
        while take() > 0 {}
        assert_eq!((ran.load(Relaxed), node.queue.len()), (3, 0));
    });
}
