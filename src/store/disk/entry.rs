//! What a commit is made of in the journal.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::frame::{Header, Kind};
use super::table_file::Extent;
use crate::store::model::{Collation, TableDef, read_varint, write_varint};
use crate::store::snapshot::Metadata;
use crate::store::table::{Table, TableId};

/// A table's numbers after a commit.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    /// A load that finds another number has found damage.
    pub rows: u64,
    pub auto_increment: u64,
}

impl Counts {
    pub fn of(table: &Table) -> Self {
        Self { rows: table.rows(), auto_increment: table.auto_increment() }
    }
}

pub enum Entry {
    /// Operations under the definition that the table has at this point of the journal.
    Rows {
        id: TableId,
        counts: Counts,
        operations: Vec<u8>,
    },
    Change(Change),
}

/// Stored as JSON.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Databases(Vec<(String, Collation)>),
    Metadata(Metadata),
    Define {
        id: TableId,
        def: Arc<TableDef>,
        version: u64,
        auto_increment: u64,
    },
    Drop(TableId),
    /// The table's file now has all of its operations.
    File {
        id: TableId,
        counts: Counts,
        extent: Extent,
    },
}

impl Entry {
    /// Appends its frame to the record of `commit`.
    pub fn write(&self, commit: u64, is_last: bool, salt: u32, record: &mut Vec<u8>) {
        let (kind, table, payload) = match self {
            Self::Rows { id, counts, operations } => {
                let mut payload = Vec::with_capacity(operations.len() + 20);
                write_varint(counts.rows, &mut payload);
                write_varint(counts.auto_increment, &mut payload);
                payload.extend_from_slice(operations);
                (Kind::Rows, id.0, payload)
            }
            Self::Change(change) => {
                (Kind::Change, 0, serde_json::to_vec(change).expect("its keys are all strings"))
            }
        };
        let mut header = Header::new(kind, table, commit, &payload);
        header.is_last = is_last;
        record.extend(header.bytes(salt));
        (0..Self::copies(&header)).for_each(|_| record.extend_from_slice(&payload));
    }

    /// How many times a frame has its payload. The loss of a change could cost every table.
    pub fn copies(header: &Header) -> usize {
        if header.kind == Kind::Change { 2 } else { 1 }
    }

    /// The entry in a payload that has passed its checksum.
    pub fn read(header: &Header, mut payload: &[u8]) -> Option<Self> {
        if header.kind == Kind::Change {
            return serde_json::from_slice(payload).ok().map(Self::Change);
        }
        let (rows, auto_increment) = (read_varint(&mut payload)?, read_varint(&mut payload)?);
        let counts = Counts { rows, auto_increment };
        Some(Self::Rows { id: TableId(header.table), counts, operations: payload.into() })
    }
}
