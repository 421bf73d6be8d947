//! Durability, by redb.
//!
//! The stored form knows nothing of trees, keys or nodes. It is a catalogue of definitions, and for
//! each table a log of row operations. Indexes are not stored.

mod catalog;
mod directory;
mod format;
mod handle;
mod held_file;
mod large_file;
mod load;
mod recent;
mod small_file;
mod table_log;

pub(super) use handle::Disk;
