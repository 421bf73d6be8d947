//! All that is known of a data directory apart from its tables' files.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entry::{Change, Counts, Entry};
use super::fault::{Fault, Result};
use super::frame::Kind;
use super::large_frame::{self, Payload};
use super::operation::RowFormat;
use super::table_file::{Extent, TableFile};
use super::volume::{Access, Volume};
use crate::store::model::{Collation, TableDef};
use crate::store::snapshot::Metadata;
use crate::store::table::TableId;

/// It is kept twice, since every table depends on it.
pub const FILES: [&str; 2] = ["catalog", "catalog.copy"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Catalog {
    /// Rises each time that it is written.
    pub checkpoint: u64,
    /// The last commit that it covers.
    pub commit: u64,
    /// The salt of the journal's frames that follow it. With `None` the store was closed, and none do.
    pub journal_salt: Option<u32>,
    pub next_table_id: u64,
    pub databases: Vec<(String, Collation)>,
    pub metadata: Metadata,
    pub tables: BTreeMap<TableId, StoredTable>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredTable {
    pub def: Arc<TableDef>,
    pub definition_version: u64,
    pub counts: Counts,
    pub extent: Extent,
    /// Why some of its commits are not in its file and never will be.
    pub lost: Option<String>,
    /// The operations that are not yet in its file. They are in the journal, or else stored here.
    #[serde(default, with = "hex", skip_serializing_if = "Vec::is_empty")]
    pub recent: Vec<u8>,
    /// A damaged table's file is never written, so that the operator can still put a sound one back.
    #[serde(skip)]
    pub is_damaged: bool,
}

impl StoredTable {
    /// A table with no file yet.
    pub fn new(def: Arc<TableDef>, definition_version: u64, counts: Counts) -> Self {
        let (extent, recent) = Default::default();
        Self { def, definition_version, counts, extent, lost: None, recent, is_damaged: false }
    }

    /// The name that users know it by.
    pub fn name(&self) -> String {
        format!("{}.{}", self.def.database, self.def.name)
    }

    /// Adds its recent operations to `file`, as one run.
    pub fn write_recent(&self, file: &mut TableFile) -> io::Result<()> {
        let sorted = RowFormat::of(&self.def).sorted(&self.recent);
        for operation in sorted.ok_or_else(|| io::Error::other("a row operation is malformed"))? {
            file.push(operation, &[], self.definition_version)?;
        }
        file.end_run()
    }
}

impl Catalog {
    /// The later of the sound copies, and what is wrong with the other.
    pub fn read(volume: &dyn Volume) -> Result<(Self, Option<String>)> {
        let (mut best, mut flaws) = (None::<(u64, Payload)>, Vec::new());
        for name in FILES {
            let Some(file) = volume.open_existing(name, Access::Read)? else {
                flaws.push(format!("`{name}` is missing"));
                continue;
            };
            match large_frame::verify(Kind::Catalog, file)? {
                None => flaws.push(format!("`{name}` fails its checksum")),
                Some((number, _)) if best.as_ref().is_some_and(|best| best.0 >= number) => {}
                sound => best = sound,
            }
        }
        let (_, json) = best.ok_or_else(|| Fault::Damage(flaws.join(", and ")))?;
        let catalog = serde_json::from_reader(json).map_err(|cause| {
            if cause.is_io() {
                io::Error::from(cause).into()
            } else {
                Fault::damage(FILES[0], format_args!("is malformed: {cause}"))
            }
        })?;
        Ok((catalog, flaws.pop()))
    }

    /// Writes both copies under other names, and makes all names durable. Gives the size of one.
    pub fn draft(&mut self, volume: &dyn Volume) -> io::Result<Draft> {
        self.checkpoint += 1;
        let (first, second) = (volume.start_draft(FILES[0])?, volume.start_draft(FILES[1])?);
        let bytes =
            large_frame::write(Kind::Catalog, self.checkpoint, &[&*first.1, &*second.1], |out| {
                Ok(serde_json::to_writer(out, self)?)
            })?;
        volume.sync()?;
        Ok(Draft { names: [first.0, second.0], bytes })
    }

    /// Takes in one entry of a commit. `None` if it is for a table that is not there.
    pub fn apply(&mut self, entry: Entry) -> Option<()> {
        match entry {
            Entry::Rows { id, counts, operations } => {
                let table = self.tables.get_mut(&id)?;
                table.counts = counts;
                table.recent.extend(operations);
            }
            Entry::Change(Change::Databases(databases)) => self.databases = databases,
            Entry::Change(Change::Metadata(metadata)) => self.metadata = metadata,
            Entry::Change(Change::Define { id, def, version, auto_increment }) => {
                self.next_table_id = self.next_table_id.max(id.0 + 1);
                let empty = || StoredTable::new(def.clone(), version, Counts::default());
                let table = self.tables.entry(id).or_insert_with(empty);
                table.counts.auto_increment = auto_increment;
                (table.def, table.definition_version) = (def, version);
            }
            Entry::Change(Change::Drop(id)) => _ = self.tables.remove(&id)?,
            Entry::Change(Change::File { id, counts, extent }) => {
                let table = self.tables.get_mut(&id)?;
                (table.counts, table.extent) = (counts, extent);
                // The file has all of the table's commits, even one whose entry here was damaged.
                (table.recent, table.lost) = (Vec::new(), None);
            }
        }
        Some(())
    }
}

/// A catalogue that is durable, but does not count yet.
pub struct Draft {
    names: [String; 2],
    pub bytes: u64,
}

impl Draft {
    /// After an error, either this catalogue or the old one may count at the next start.
    pub fn install(&self, volume: &dyn Volume) -> io::Result<()> {
        self.names.iter().zip(FILES).try_for_each(|(draft, name)| volume.rename(draft, name))?;
        volume.sync()
    }
}
