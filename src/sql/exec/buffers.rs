//! What becomes of a read's buffers. Small ones stay with the session, and huge ones are freed.
//! Those in between stay with the worker, so idle sessions are small and busy ones do not allocate.

use std::cell::Cell;
use std::mem::take;

use super::gather::Gather;
use super::ranges::{Locator, Spans};
use super::run::Execution;
use crate::sql::memory::WorkingMemory;

thread_local! {
    static SPARE: Cell<Option<(Locator, Spans, Gather)>> = const { Cell::new(None) };
}

/// Frees the buffers that this worker keeps for sessions to borrow.
pub fn free_spare_buffers() {
    SPARE.take();
}

impl Execution {
    /// Takes the worker's buffers, if this session has ever outgrown its own.
    #[inline]
    pub(super) fn borrow_buffers(&mut self) {
        if self.borrows
            && let Some(spare) = SPARE.take()
        {
            self.replace_buffers(spare);
        }
    }

    /// The bytes of the buffers that it has now.
    pub fn memory(&self) -> usize {
        self.read_memory() + self.params.slots.memory()
    }

    /// The most that a read which has to wait holds without reserving it: what it has now, and the
    /// uncounted start of what it may yet gather.
    pub fn memory_while_waiting(&self) -> usize {
        let gathered = if self.route.streams { 0 } else { WorkingMemory::UNCOUNTED };
        // There is a second copy of the parameters, for the tasks.
        self.locator.memory() + self.spans.memory() + 2 * self.params.slots.memory() + gathered
    }

    #[inline]
    fn read_memory(&self) -> usize {
        self.locator.memory() + self.spans.memory() + self.gather.memory()
    }

    /// Gives up the large buffers of a read that is over.
    #[inline]
    pub fn release(&mut self) {
        let memory = self.read_memory();
        let is_counted = self.gather.is_counted();
        if self.borrows || is_counted || memory > WorkingMemory::KEPT {
            self.borrows = true;
            let buffers = self.replace_buffers(Default::default());
            if !is_counted && memory <= WorkingMemory::UNCOUNTED {
                SPARE.set(Some(buffers));
            }
        }
    }

    /// The key stays, since point selects use it.
    fn replace_buffers(&mut self, mut new: (Locator, Spans, Gather)) -> (Locator, Spans, Gather) {
        new.0.key = take(&mut self.locator.key);
        let old = (take(&mut self.locator), take(&mut self.spans), take(&mut self.gather));
        (self.locator, self.spans, self.gather) = new;
        old
    }
}
