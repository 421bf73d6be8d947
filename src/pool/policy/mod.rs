//! The scheduler's decisions, as pure functions over plain data.

pub(super) mod admission;
pub(super) mod imbalance;
pub(super) mod levels;
pub(super) mod pace;
pub(super) mod placement;
