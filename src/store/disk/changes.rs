//! Turns the difference between two snapshots into a commit's entries.
//!
//! A transaction keeps no log of its own. Its rows are read from its trees, in key order, and many
//! of them go straight to their table's file, so a commit of any size needs little memory.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use super::entry::{Change, Counts, Entry};
use super::files::Files;
use super::operation::{Encoded, RowFormat};
use crate::store::snapshot::Snapshot;
use crate::store::table::{Table, TableId};

/// The most bytes of operations that one commit puts in the journal.
const JOURNALED_BYTES: usize = 256 << 10;

/// The entries that lead from `old` to `new`, which differ at most in the `changed` tables.
pub fn entries(
    files: &mut Files,
    old: &Snapshot,
    new: &Snapshot,
    changed: &BTreeSet<TableId>,
) -> io::Result<Vec<Entry>> {
    let (mut entries, mut room) = (Vec::new(), JOURNALED_BYTES);
    if old.schema_version() != new.schema_version() {
        let databases = new.databases().map(|database| (database.name.clone(), database.collation));
        let databases: Vec<_> = databases.collect();
        if databases != files.catalog().databases {
            entries.push(Entry::Change(Change::Databases(databases)));
        }
    }
    if !Arc::ptr_eq(&old.metadata, &new.metadata) {
        entries.push(Entry::Change(Change::Metadata((*new.metadata).clone())));
    }
    for &id in changed {
        let was = old.table_by_id(id);
        let Some(table) = new.table_by_id(id) else {
            entries.extend(was.map(|_| Entry::Change(Change::Drop(id))));
            continue;
        };
        let counts = Counts::of(table);
        if was.is_none_or(|was| was.definition_version != table.definition_version) {
            let (def, version) = (table.def().clone(), table.definition_version);
            let auto_increment = counts.auto_increment;
            entries.push(Entry::Change(Change::Define { id, def, version, auto_increment }));
        }
        if was.map_or(0, |was| was.rows_version) == table.rows_version {
            continue;
        }
        if let Some(operations) = few_operations(was, table, room) {
            room -= operations.len();
            entries.push(Entry::Rows { id, counts, operations });
        } else {
            let version = table.definition_version;
            let extent = files.append_run(id, |file| {
                operations(was, table, |own| file.push(&own.bytes, &own.large, version))
            })?;
            entries.push(Entry::Change(Change::File { id, counts, extent }));
        }
    }
    Ok(entries)
}

/// The operations end to end, if they fit in `room` bytes and have no large value.
fn few_operations(old: Option<&Table>, new: &Table, room: usize) -> Option<Vec<u8>> {
    let mut all = Vec::new();
    let fits = operations(old, new, |operation| {
        if !operation.large.is_empty() || all.len() + operation.bytes.len() > room {
            return Err(());
        }
        all.extend_from_slice(&operation.bytes);
        Ok(())
    });
    fits.ok().map(|()| all)
}

fn operations<E>(
    old: Option<&Table>,
    new: &Table,
    mut each: impl FnMut(&Encoded<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let (format, mut encoded) = (RowFormat::of_table(new), Encoded::default());
    new.primary().tree.diff(old.map(|old| &old.primary().tree), |difference| {
        format.encode_difference(&difference, &mut encoded);
        each(&encoded)
    })
}
