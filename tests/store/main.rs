//! The store, through its own API.

#[path = "../support/allocations.rs"]
mod allocations;
mod budgets;
mod common;
mod copies;
mod damage;
mod definitions;
mod durability;
mod failures;
mod formats;
mod keys;
mod memory;
mod model;
mod placement;
mod simulated;
mod transactions;
mod values;
