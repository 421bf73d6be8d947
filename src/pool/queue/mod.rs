//! Where tasks wait: for a worker, in its own queue or its node's, or for a wake.

mod local;
mod node;
mod registry;
mod ring;
mod sweep;

pub(super) use local::{LocalOwner, LocalQueue};
pub(super) use node::NodeQueue;
pub(super) use registry::Registry;
pub(super) use ring::MAX_BATCH;
pub(super) use sweep::{Found, Sweep, Visitors};
