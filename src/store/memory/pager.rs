//! A thread that does the slow parts of growing and shrinking for others: it takes the page faults
//! of an arena's next chunk, which are much of a load's time, and frees large trees.

use std::sync::mpsc::Receiver;
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, thread};

use super::Memory;
use crate::topology::Plan;

/// Spare chunks go back to the system when there has been no job for this long.
const PATIENCE: Duration = Duration::from_secs(1);

pub enum Job {
    /// The arena of this home is large, and has started on a new chunk.
    Prefault(usize),
    FreeDiscarded,
}

/// Starts the thread. It ends with the last sender.
pub fn start(plan: &Plan, memory: Weak<Memory>, jobs: Receiver<Job>) -> io::Result<()> {
    let plan = plan.clone();
    let with_memory = move |work: &dyn Fn(&Arc<Memory>)| _ = memory.upgrade().inspect(work);
    thread::Builder::new().name("store-pager".into()).spawn(move || {
        plan.release_thread();
        while let Ok(first) = jobs.recv() {
            let mut next = Some(first);
            while let Some(job) = next {
                with_memory(&|memory| match job {
                    Job::Prefault(home) => memory.add_spare_chunk(home),
                    Job::FreeDiscarded => memory.free_discarded(),
                });
                next = jobs.recv_timeout(PATIENCE).ok();
            }
            with_memory(&|memory| memory.release_empty_chunks());
        }
    })?;
    Ok(())
}
