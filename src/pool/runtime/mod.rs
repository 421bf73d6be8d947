//! The running pool: its shared state, its threads, and the way of a task between them.
//!
//! Each file imports only from those before it:
//!
//! | Files | Job |
//! |---|---|
//! | `seat`, `threads`, `blocking`, `shared` | State that threads share |
//! | `notify`, `review`, `pins`, `ending`, `admit`, `collect` | What any thread does with that state |
//! | `worker`, `context`, `schedule` | A worker's own state, and how a task gets into a queue |
//! | `run`, `steal`, `upkeep`, `search`, `inline`, `preempt`, `work_loop` | What a worker does |
//! | `watchdog`, `roster`, `shutdown` | Starting, watching and stopping workers |
//! | `socket` | Which worker watches a socket |

pub(super) mod admit;
pub(super) mod blocking;
mod collect;
pub(super) mod context;
mod ending;
pub(super) mod inline;
mod notify;
mod pins;
pub(super) mod preempt;
mod review;
pub(super) mod roster;
mod run;
pub(super) mod schedule;
mod search;
pub(super) mod seat;
pub(super) mod shared;
pub(super) mod shutdown;
pub(super) mod socket;
mod steal;
pub(super) mod threads;
mod upkeep;
pub(super) mod watchdog;
mod work_loop;
mod worker;
