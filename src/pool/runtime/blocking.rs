//! The queue of closures that block, and the count of the threads that serve it.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::thread::{self, JoinHandle, ThreadId};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::pool::task::{Cause, Task};

/// How long a thread waits for another closure before it ends.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub struct Blocking {
    max_threads: usize,
    state: Mutex<State>,
    arrival: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Task>,
    threads: HashMap<ThreadId, JoinHandle<()>>,
    /// Threads that have run out of work, and may still be in their stop hook.
    ending: Vec<JoinHandle<()>>,
    waiting: usize,
    closed: bool,
}

fn discard(mut task: Task, cause: Cause) {
    task.cancel(cause);
    task.finish();
}

impl Blocking {
    pub fn new(max_threads: usize) -> Self {
        Self { max_threads: max_threads.max(1), state: Mutex::default(), arrival: Condvar::new() }
    }

    /// `start_thread` starts one that calls [`Self::serve`].
    pub fn push(&self, task: Task, start_thread: impl FnOnce() -> io::Result<JoinHandle<()>>) {
        let mut state = self.state.lock();
        if state.closed {
            drop(state);
            return discard(task, Cause::ShutDown);
        }
        if state.waiting <= state.queue.len() && state.threads.len() < self.max_threads {
            match start_thread() {
                Ok(thread) => drop(state.threads.insert(thread.thread().id(), thread)),
                Err(error) if state.threads.is_empty() => {
                    drop(state);
                    return discard(task, Cause::NoThread(error.kind()));
                }
                // A thread that is running will come to it.
                Err(_) => {}
            }
        }
        state.queue.push_back(task);
        drop(state);
        self.arrival.notify_one();
    }

    pub fn serve(&self) {
        while let Some(mut task) = self.next() {
            task.poll();
            task.finish();
        }
    }

    fn next(&self) -> Option<Task> {
        let mut state = self.state.lock();
        state.waiting += 1;
        let idle = |state: &mut State| state.queue.is_empty() && !state.closed;
        self.arrival.wait_while_for(&mut state, idle, KEEP_ALIVE);
        state.waiting -= 1;
        let task = state.queue.pop_front();
        if task.is_none() {
            state.ending.retain(|thread| !thread.is_finished());
            let own = state.threads.remove(&thread::current().id());
            state.ending.extend(own);
        }
        task
    }

    /// The number of threads, and of closures that wait for one.
    pub fn load(&self) -> (usize, usize) {
        let state = self.state.lock();
        (state.threads.len(), state.queue.len())
    }

    pub fn is_idle(&self) -> bool {
        let state = self.state.lock();
        state.queue.is_empty() && state.waiting == state.threads.len()
    }

    pub fn includes(&self, id: ThreadId) -> bool {
        let state = self.state.lock();
        state.threads.values().chain(&state.ending).any(|thread| thread.thread().id() == id)
    }

    /// Drops the closures that have not begun, and gives the threads to wait for.
    pub fn close(&self) -> Vec<JoinHandle<()>> {
        let mut state = self.state.lock();
        state.closed = true;
        let (queue, mut threads) =
            (std::mem::take(&mut state.queue), std::mem::take(&mut state.ending));
        threads.extend(state.threads.drain().map(|(_, thread)| thread));
        drop(state);
        self.arrival.notify_all();
        queue.into_iter().for_each(|task| discard(task, Cause::ShutDown));
        threads
    }
}
