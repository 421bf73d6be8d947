//! Wakes are not lost, and futures, outputs and allocations are dropped once.

use std::future::poll_fn;
use std::task::{Poll, Waker};

use loom::sync::atomic::AtomicBool;
use loom::thread;

use super::*;

/// Polls until the task ends or suspends.
fn drive(mut task: Task) {
    loop {
        match task.poll() {
            Polled::Pending => match task.suspend() {
                Some(woken) => task = woken,
                None => return,
            },
            Polled::Yielded => {}
            _ => return task.finish(),
        }
    }
}

/// A task that ends once another thread, started by its first poll, has raised a flag and called
/// `wake`. The flag is relaxed, so only the task's state can carry it over.
fn woken_by_another_thread(wake: fn(Waker)) {
    check(4, move || {
        let (node, raised) = (Node::new(), Arc::new(AtomicBool::new(false)));
        let waker_thread = Arc::new(std::sync::Mutex::new(None));
        let (mut started, slot) = (false, waker_thread.clone());
        let (task, handle) = node.task(poll_fn(move |context| {
            if !std::mem::replace(&mut started, true) {
                let (waker, raised) = (context.waker().clone(), raised.clone());
                let thread = thread::spawn(move || {
                    waker.wake_by_ref();
                    raised.store(true, Relaxed);
                    wake(waker);
                });
                *slot.lock().unwrap() = Some(thread);
            }
            if raised.load(Relaxed) { Poll::Ready(()) } else { Poll::Pending }
        }));
        drive(task);
        node.queue.drain().into_iter().for_each(drive);
        let thread = waker_thread.lock().unwrap().take().unwrap();
        thread.join().unwrap();
        node.queue.drain().into_iter().for_each(drive);
        assert!(handle.is_finished(), "a wake was lost");
    });
}

#[test]
fn a_wake_by_value_during_a_poll_is_not_lost() {
    woken_by_another_thread(Waker::wake);
}

#[test]
fn a_wake_by_reference_during_a_poll_is_not_lost() {
    woken_by_another_thread(|waker| waker.wake_by_ref());
}

#[test]
fn a_handle_gets_its_output_whenever_it_asks() {
    check(4, || {
        let node = Node::new();
        let (task, mut handle) = node.task(async { Box::new(5) });
        let worker = thread::spawn(|| drive(task));
        let early = std::pin::Pin::new(&mut handle)
            .poll(&mut std::task::Context::from_waker(Waker::noop()));
        let output =
            if let Poll::Ready(output) = early { output } else { loom::future::block_on(handle) };
        assert_eq!(*output.unwrap(), 5);
        worker.join().unwrap();
    });
}

#[test]
fn abort_and_the_last_owners_race_with_completion() {
    check(3, || {
        let (node, drops) = (Node::new(), Count::default());
        let (mut output, mut polls) = (Some(Counted(drops.clone())), 0);
        let (task, handle) = node.task(poll_fn(move |context| {
            polls += 1;
            if polls == 2 {
                return Poll::Ready(output.take());
            }
            let waker = context.waker().clone();
            thread::spawn(|| waker.wake());
            context.waker().wake_by_ref();
            Poll::Pending
        }));
        let owner = thread::spawn(move || handle.abort());
        drive(task);
        owner.join().unwrap();
        assert_eq!(drops.load(Relaxed), 1);
    });
}
