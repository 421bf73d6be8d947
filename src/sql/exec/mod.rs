//! Runs plans: small ones inline on the caller, large ones as tasks on the nodes that hold the rows.

mod accumulator;
mod arithmetic;
pub(super) mod buffers;
mod cast;
mod columns;
mod compare;
mod distinct;
pub(super) mod emit;
pub(super) mod eval;
pub(super) mod explain;
mod filter;
mod gather;
mod group;
mod kernels;
mod keys;
pub(super) mod like;
mod list;
mod order;
mod pace;
mod pieces;
pub(super) mod pooled;
mod ranges;
mod readers;
pub(super) mod run;
mod scan;
mod sieve;
mod sort;
