//! SQL: against MariaDB and MySQL's recorded answers through the real server, and the rest through sessions.

#[path = "../support/mod.rs"]
mod support;

#[path = "../support/allocations.rs"]
mod allocations;
mod answers;
mod budgets;
mod catalog;
mod collations;
mod common;
mod differential;
mod generate;
mod heavy;
mod large;
mod leases;
mod limits;
mod loading;
mod locks;
mod planning;
mod refusals;
mod samples;
mod scans;
mod transactions;
mod wire;
