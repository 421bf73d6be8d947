//! The pool, through its public interface. The tests assert counts and order, never wall time.

mod admission;
#[path = "../support/allocations.rs"]
mod allocations;
mod beside_tokio;
mod broadcast;
mod budgets;
mod imbalance;
mod levels;
mod lifecycle;
mod loads;
mod sockets;
mod statistics;
mod stress;
mod support;
mod tasks;
mod waking;
