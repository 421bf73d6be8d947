//! Durability: a checksummed journal, a file of rows for each table, and a catalogue of them.
//!
//! | File | Holds | Written |
//! |---|---|---|
//! | `catalog`, `catalog.copy` | Definitions, and how much of each table's file counts | At a checkpoint, by renaming |
//! | `journal` | The commits since the checkpoint | At each commit, with one sync |
//! | `acknowledged` | The number of the last commit that was synced | After each commit, with no sync |
//! | `table-<id>-<generation>.rows` | Sorted runs of row operations | Only at its end |
//! | `format` | The version of all this | Once |
//!
//! The stored form knows nothing of trees or nodes, and indexes are not stored. A change to it needs
//! a new format version.

mod catalog;
mod changes;
mod copy;
mod directory;
mod entry;
mod fault;
mod files;
mod frame;
mod handle;
mod journal;
mod large_frame;
mod legacy;
mod load;
mod merge;
mod operation;
mod recover;
mod rewrite;
mod table_file;
mod version;
mod volume;

pub use copy::{Report, TableReport, backup, check, salvage};
pub(super) use directory::Directory;
pub(super) use handle::Disk;
pub use volume::{Access, Volume, VolumeFile};
