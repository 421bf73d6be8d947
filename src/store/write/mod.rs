//! One statement's changes to one table.

mod auto_increment;
mod row_version;
mod staged;
mod writer;

pub(super) use staged::{Staged, WrittenKeys};
pub use writer::TableWriter;
