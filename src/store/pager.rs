//! A thread that takes the page faults of growing arenas, which are much of a load's time, and
//! gives back the pages of those that have shrunk.

use std::sync::Arc;
use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use super::arena::{Arena, Change, Pager};
use crate::topology::Plan;

/// Unused pages go back to the system when no arena has changed for this long.
const PATIENCE: Duration = Duration::from_secs(1);

/// Starts the thread. It ends with the last sender.
pub(super) fn start(plan: &Plan) -> io::Result<Pager> {
    let (plan, (sender, changes)) = (plan.clone(), mpsc::channel::<(Arc<Arena>, Change)>());
    thread::Builder::new().name("store-pager".into()).spawn(move || {
        plan.release_thread();
        while let Ok(first) = changes.recv() {
            let (mut next, mut served) = (Some(first), Vec::new());
            while let Some((arena, change)) = next {
                if change == Change::Grew {
                    arena.add_spare_chunk();
                }
                served.retain(|other| !Arc::ptr_eq(other, &arena));
                served.push(arena);
                next = changes.recv_timeout(PATIENCE).ok();
            }
            served.iter().for_each(|arena| arena.trim());
        }
    })?;
    Ok(sender)
}
