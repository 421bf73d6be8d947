//! Runs plans: small ones inline on the caller, large ones as tasks on the nodes that hold the rows.

mod accumulator;
mod arithmetic;
mod cast;
mod columns;
mod compare;
pub(super) mod emit;
pub(super) mod eval;
pub(super) mod explain;
mod filter;
mod gather;
mod group;
mod kernels;
pub(super) mod like;
pub(super) mod pooled;
mod ranges;
pub(super) mod run;
mod scan;
mod sort;
