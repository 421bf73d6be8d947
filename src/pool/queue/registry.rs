//! The tasks that have suspended, so that shutdown can find them.
//!
//! A task is listed when it first suspends, and stays so until its future is dropped. One that
//! never suspends never comes here.
#![allow(unsafe_code)]

use slab::Slab;

use crate::pool::sync::Mutex;
use crate::pool::task::{Marks, Task, TaskRef};

/// An emptied list that has grown past this gives its memory back.
const CAPACITY: usize = 1 << 14;

#[derive(Default)]
pub struct Registry(Mutex<List>);

#[derive(Default)]
struct List {
    tasks: Slab<TaskRef>,
    closed: bool,
}

impl Registry {
    /// Fails once shutdown has been here.
    ///
    /// # Safety
    /// The task must be given to [`Self::remove`] before it is finished.
    #[inline]
    pub unsafe fn insert(&self, task: &Task) -> bool {
        let mut list = self.0.lock();
        if !list.closed {
            task.extras.listing.set(list.tasks.insert(task.address()) as u32);
            task.ticket.mark(Marks::LISTED);
        }
        !list.closed
    }

    #[inline]
    pub fn remove(&self, task: &Task) {
        let mut list = self.0.lock();
        list.tasks.remove(task.extras.listing.get() as usize);
        if list.tasks.is_empty() && list.tasks.capacity() > CAPACITY {
            list.tasks = Slab::new();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().tasks.is_empty()
    }

    /// Refuses new tasks, and takes those that no waker has taken. They stay listed.
    pub fn close_and_claim(&self) -> Vec<Task> {
        let mut list = self.0.lock();
        list.closed = true;
        // SAFETY: a listed task is not finished, and cannot be removed while we hold the lock.
        list.tasks.iter().filter_map(|(_, task)| unsafe { task.claim() }).collect()
    }
}
