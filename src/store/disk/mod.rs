//! Durability, by redb.
//!
//! The stored form knows nothing of trees, keys or nodes. It is a catalogue of definitions, and for
//! each table a log of row operations in numbered pieces. A commit appends to the logs. Once a log
//! is mostly garbage, later commits also append the table's live rows, a few at a time; when they
//! have all been copied, the pieces from before the copying are deleted. Indexes are not stored.

mod directory;
mod format;
mod held_file;
mod load;
mod write;

pub(super) use write::Disk;
