//! The rows of the latest small commits, in a file of their own.
//!
//! In the large file a commit's pages lie far apart, and the disk takes them one by one. Rows wait
//! here until a commit there takes them all along. That starts a new generation, which leaves the
//! rows here out of date without a write to this file.

use std::collections::BTreeMap;

use redb::{Database, ReadTransaction, ReadableDatabase, ReadableTable};

use super::format::{Generations, Header, Pieces, RECENT, existing};
use crate::store::log::Log;
use crate::store::snapshot::Snapshot;
use crate::store::table::TableId;

/// With the commit that passes it, this usually fills two of redb's pages.
const LIMIT_BYTES: u64 = 7000;
/// About what a table takes here besides its rows.
const TABLE_BYTES: u64 = 32;

/// The changes to each table.
pub type Changes = BTreeMap<TableId, Log>;

pub fn has_room_for(changes: &Changes) -> bool {
    changes.values().map(|log| TABLE_BYTES + log.bytes).sum::<u64>() <= LIMIT_BYTES
}

/// Replaces the file's rows with `changes`, which lead from `generation` to `new`.
pub fn write(
    database: &Database,
    generation: u64,
    changes: &Changes,
    new: &Snapshot,
) -> Result<(), redb::Error> {
    let piece = |(&id, log): (&TableId, &Log)| {
        let table = new.table_by_id(id).expect("a commit that drops a table does not come here");
        (id.0, Header::piece(table, &log.pieces.concat()))
    };
    let pieces: Vec<_> = changes.iter().map(piece).collect();
    let pieces: Pieces<'_> = pieces.iter().map(|(id, piece)| (*id, &**piece)).collect();
    // With a reader in its way, redb frees this commit's old pages as part of the next commit, and
    // not in a pass of their own.
    let _reader = database.begin_read()?;
    let transaction = database.begin_write()?;
    transaction.open_table(RECENT)?.insert((), (generation, pieces))?;
    Ok(transaction.commit()?)
}

/// What the file holds.
#[derive(Default)]
pub struct Recent {
    generation: u64,
    pieces: BTreeMap<TableId, Vec<u8>>,
}

impl Recent {
    pub fn read(stored: &ReadTransaction) -> Result<Self, redb::Error> {
        let table = existing(stored.open_table(RECENT))?;
        let Some(value) = table.as_ref().map(|table| table.get(())).transpose()?.flatten() else {
            return Ok(Self::default());
        };
        let (generation, pieces) = value.value();
        let pieces = pieces.into_iter().map(|(id, piece)| (TableId(id), piece.into())).collect();
        Ok(Self { generation, pieces })
    }

    /// Given what the large file has `stored`: what the files are at, and the pieces that it lacks.
    pub fn after(
        self,
        stored: Generations,
    ) -> Result<(Generations, BTreeMap<TableId, Vec<u8>>), &'static str> {
        if self.generation == stored.tables {
            Ok((Generations { recent: self.generation, ..stored }, self.pieces))
        } else if self.generation == stored.recent {
            Ok((stored, BTreeMap::new()))
        } else {
            Err("its two data files are from different moments or different servers")
        }
    }
}

/// The changes in such pieces.
pub fn changes(pieces: &BTreeMap<TableId, Vec<u8>>) -> Changes {
    let operations = |piece: &[u8]| piece.get(Header::BYTES..).unwrap_or_default().to_vec();
    pieces.iter().map(|(&id, piece)| (id, operations(piece).into())).collect()
}
