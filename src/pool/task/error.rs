//! Why a task gave no output.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;

use crate::topology::NodeId;

type Payload = Box<dyn Any + Send>;

/// The task panicked, was cancelled, or missed its deadline.
///
/// ```
/// let pool = numapool::Pool::builder().workers(1).build()?;
/// let error = pool.block_on(pool.spawn(async { panic!("bad page") })).unwrap_err();
/// assert!(error.is_panic());
/// assert_eq!(error.to_string(), "the task panicked: bad page");
/// # Ok::<(), numapool::BuildError>(())
/// ```
pub struct JoinError(pub(in crate::pool) Cause);

pub enum Cause {
    Aborted,
    ShutDown,
    Expired,
    NoSuchNode(NodeId),
    NoThread(std::io::ErrorKind),
    /// The mutex makes the error `Sync`.
    Panicked(Box<Mutex<Payload>>),
}

impl JoinError {
    pub(super) fn panicked(payload: Payload) -> Self {
        Self(Cause::Panicked(Box::new(Mutex::new(payload))))
    }

    /// Whether the task was aborted, or dropped because its pool shut down or had nowhere to run it.
    pub fn is_cancelled(&self) -> bool {
        !self.is_expired() && !self.is_panic()
    }

    /// Whether the task was still queued at its deadline, and was dropped unpolled.
    pub fn is_expired(&self) -> bool {
        matches!(self.0, Cause::Expired)
    }

    /// Whether the task panicked.
    pub fn is_panic(&self) -> bool {
        matches!(self.0, Cause::Panicked(_))
    }

    /// The panic's payload, for [`std::panic::resume_unwind`].
    ///
    /// # Errors
    /// Gives the error back if the task did not panic.
    pub fn try_into_panic(self) -> Result<Box<dyn Any + Send>, Self> {
        match self.0 {
            Cause::Panicked(payload) => Ok(payload.into_inner()),
            other => Err(Self(other)),
        }
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::Aborted => f.write_str("the task was aborted"),
            Cause::ShutDown => f.write_str("the task was dropped because its pool shut down"),
            Cause::Expired => f.write_str("the task's deadline passed before it could start"),
            Cause::NoSuchNode(node) => write!(f, "the pool has no workers on node {node}"),
            Cause::NoThread(why) => write!(f, "cannot start a thread for a blocking task: {why}"),
            Cause::Panicked(payload) => {
                let payload = payload.lock();
                let formatted = payload.downcast_ref::<String>().map(String::as_str);
                match formatted.or(payload.downcast_ref::<&str>().copied()) {
                    Some(message) => write!(f, "the task panicked: {message}"),
                    None => f.write_str("the task panicked"),
                }
            }
        }
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JoinError({self})")
    }
}

impl std::error::Error for JoinError {}

/// Runs user code whose panic has no caller to go to. The panic hook has reported it already.
#[inline]
pub fn contain(user_code: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(user_code)) {
        // Even the payload's destructor may panic.
        std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    }
}
