//! From a syntax tree to a plan: names resolved, types settled, and the ways to reach the rows listed.

pub(super) mod access;
pub(super) mod bind;
pub(super) mod cache;
mod call;
pub(super) mod change;
mod coercion;
pub(super) mod compile;
mod draft;
pub(super) mod expr;
mod from;
mod grouping;
mod items;
mod keys;
mod memo;
pub(super) mod parameters;
mod predicate;
pub(super) mod query;
mod rowless;
mod select;
pub(super) mod types;
