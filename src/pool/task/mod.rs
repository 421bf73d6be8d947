//! A task: one allocation that holds a future, then its output.
//!
//! Three kinds of owner share the allocation, and [`state`] says which of them exist.
//!
//! | Owner | May touch |
//! |---|---|
//! | [`Task`], at most one | The [`Ticket`], the [`Extras`], and the stage until it is complete |
//! | [`JoinHandle`], at most one | The stage once complete; the join waker while `JOIN_WAKER` is clear |
//! | Wakers, any number | The state only. The one that finds the task suspended becomes the `Task` |
//!
//! Until it is complete a task also belongs to its pool, so it stays allocated with no owner at all.

mod cell;
mod error;
mod join;
mod raw;
pub(super) mod recycle;
mod state;
mod ticket;

pub(super) use cell::{Home, new};
pub use error::JoinError;
pub(super) use error::{Cause, contain};
pub use join::JoinHandle;
pub(super) use raw::{Header, Polled, Task, TaskRef, with_current};
pub(super) use ticket::{Marks, Ticket};
