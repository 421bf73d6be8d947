//! The pool as its users see it.

pub(super) mod block_on;
pub(super) mod builder;
pub(super) mod current;
pub(super) mod handle;
pub(super) mod map;
pub(super) mod per_node;
pub(super) mod spawn;
pub mod time;
