//! The store, through its own API.

mod budgets;
mod common;
mod definitions;
mod durability;
mod model;
mod placement;
mod transactions;
mod values;
