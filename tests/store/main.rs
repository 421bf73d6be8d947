//! The store, through its own API.

#[path = "../support/allocations.rs"]
mod allocations;
mod budgets;
mod common;
mod definitions;
mod durability;
mod keys;
mod model;
mod placement;
mod transactions;
mod values;
