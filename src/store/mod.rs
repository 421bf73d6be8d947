//! Memory-resident tables: the data model, node-placed trees, snapshots and durability.
//!
//! Readers take an immutable [`Snapshot`]. One [`Transaction`] at a time makes the next one,
//! sharing all that it does not change, and readers see it once it is on disk.

mod commit;
mod define;
mod disk;
mod error;
mod handle;
mod index;
mod index_build;
mod interrupt;
mod memory;
mod model;
mod own_writes;
mod pending;
mod placement;
mod snapshot;
mod table;
mod tidier;
mod transaction;
mod tree;
mod versions;
mod write;

pub use disk::{Access, Report, TableReport, Volume, VolumeFile, backup, check, salvage};
pub use error::{Error, ErrorKind};
pub use handle::{Health, Options, Store};
pub use index::Index;
pub use model::{
    Collation, Column, ColumnDefault, ColumnType, DateTime, Decimal, EXACT_DOUBLES, Fit,
    ForeignKey, IndexDef, KeyPart, OwnedValue, TableDef, Time, Value,
};
pub use placement::NodeBytes;
pub use snapshot::{Database, Snapshot};
pub use table::{Table, TableId};
pub use transaction::{Savepoint, Transaction};
pub use tree::{Batch, Lane, Row, Segment, Strings};
pub use versions::{Pinned, Reader};
pub use write::TableWriter;
