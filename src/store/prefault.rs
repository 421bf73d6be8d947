//! A thread that takes the page faults of growing arenas, which are much of a load's time.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{io, thread};

use super::arena::Arena;
use crate::topology::Plan;

/// The spare chunks go back to the system when no arena has grown for this long.
const PATIENCE: Duration = Duration::from_secs(1);

/// Starts the thread. It keeps a chunk ready for each arena that is sent to it, and ends with the
/// last sender.
pub(super) fn start(plan: &Plan) -> io::Result<Sender<Arc<Arena>>> {
    let (plan, (sender, grown)) = (plan.clone(), mpsc::channel::<Arc<Arena>>());
    thread::Builder::new().name("store-prefault".into()).spawn(move || {
        plan.release_thread();
        while let Ok(first) = grown.recv() {
            let (mut next, mut served) = (Some(first), Vec::new());
            while let Some(arena) = next {
                arena.add_spare_chunk();
                served.retain(|other| !Arc::ptr_eq(other, &arena));
                served.push(arena);
                next = grown.recv_timeout(PATIENCE).ok();
            }
            served.iter().for_each(|arena| arena.trim());
        }
    })?;
    Ok(sender)
}
