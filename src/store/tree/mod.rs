//! The copy-on-write B+tree that holds a table's rows or one of its indexes.
//!
//! Leaves are immutable, columnar blocks in a node's arena. Each branch knows how many entries lie
//! under each child, so every entry has a position and a key range is a range of positions. A
//! branch of leaves is a segment: the unit that is dealt to a node and scanned by one task.

mod assemble;
mod batch;
mod build;
mod diff;
mod edit;
mod extras;
mod guide;
mod leaf;
mod lookup;
mod node;
mod page;
mod search;
mod tidy;
mod walk;

pub use batch::{Batch, Lane, Row};
pub(super) use diff::Difference;
pub(super) use edit::{Change, Edit, Sharing};
pub(super) use leaf::MARKED_LEAF_BYTES;
pub(super) use lookup::OVERLAP;
pub(super) use node::Tree;
pub use page::Strings;
pub(super) use page::{Layout, head};
pub(super) use search::Probe;
pub use walk::Segment;
