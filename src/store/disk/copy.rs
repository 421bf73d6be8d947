//! Verifying a data directory, and copying it: `check`, `backup` and `salvage`.
//!
//! None of them needs the server's help, or its absence. The catalogue and the journal give the state
//! after some commit, and the part of a table's file that they name never changes.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::catalog::{Catalog, StoredTable};
use super::directory::Directory;
use super::fault::{Fault, Result};
use super::merge::{Source, StoredRow, read_rows};
use super::operation::{Encoded, Kind, RowFormat};
use super::recover::{Recovered, recover};
use super::table_file::{Extent, TableFile};
use super::version::{self, Format};
use super::volume::Volume;
use crate::store::error::{Error, ErrorKind};
use crate::store::model::{Cell, TableDef, read_record};
use crate::store::table::TableId;

/// A running server can reuse its journal or replace a file while they are being opened, which looks
/// like damage. Damage that shows this many times in a row is real.
const ATTEMPTS: u32 = 20;
const ATTEMPT_PAUSE: Duration = Duration::from_millis(10);
/// A new file system has this folder.
const LOST_AND_FOUND: &str = "lost+found";
const MAX_NAME_CHARS: usize = 64;

/// What was found in a data directory.
#[derive(Debug, Default)]
pub struct Report {
    /// Every table, oldest first.
    pub tables: Vec<TableReport>,
    /// Damage that has cost the latest commits, to tables unknown.
    pub lost_commits: Option<String>,
    /// Damage that has cost no data.
    pub mended: Vec<String>,
}

/// What was found of one table.
#[derive(Debug)]
pub struct TableReport {
    /// Its database and its name, with a dot between them.
    pub name: String,
    /// The rows that could be read.
    pub rows: u64,
    /// Why others are missing or out of date.
    pub damage: Option<String>,
    /// The name that a damaged table has in the salvaged directory.
    pub salvaged_as: Option<String>,
}

impl Report {
    /// Whether any data has been lost.
    pub fn has_loss(&self) -> bool {
        self.lost_commits.is_some() || self.tables.iter().any(|table| table.damage.is_some())
    }
}

/// Reads every row of the data directory at `path`, and verifies its checksums.
///
/// # Errors
/// Fails if the directory cannot be read at all.
pub fn check(path: &Path) -> Result<Report, Error> {
    copy(path, None, true)
}

/// Makes a data directory at `target` with every commit that was acknowledged before the call.
/// `add_files` can put more in it before it is complete.
///
/// # Errors
/// Fails if `target` is not empty, or if any data is damaged.
pub fn backup(path: &Path, target: &Path, add_files: AddFiles<'_>) -> Result<Report, Error> {
    copy(path, Some((target, add_files)), false)
}

/// As [`backup`], but with what is sound of a damaged directory. A damaged table gets another name,
/// so that nothing takes it for whole.
///
/// # Errors
/// Fails if `target` is not empty, or if neither copy of the catalogue can be read.
pub fn salvage(path: &Path, target: &Path, add_files: AddFiles<'_>) -> Result<Report, Error> {
    copy(path, Some((target, add_files)), true)
}

type AddFiles<'a> = &'a dyn Fn() -> std::io::Result<()>;

fn copy(
    path: &Path,
    target: Option<(&Path, AddFiles<'_>)>,
    skips_damage: bool,
) -> Result<Report, Error> {
    let source = Directory::open(path)?;
    let run = || {
        let (found, mut sources) = open(&source)?;
        let Recovered { mut catalog, mended, lost, .. } = found;
        if let Some(lost) = lost.clone().filter(|_| !skips_damage) {
            return Err(Fault::Damage(lost));
        }
        let copy = target.map(|(path, _)| empty_directory(path)).transpose()?;
        let copy = copy.as_ref().map(|directory| directory as &dyn Volume);
        let mut report = Report { tables: Vec::new(), lost_commits: lost, mended };
        let finish = || {
            while let Some((id, mut file)) = sources.pop_first() {
                file.skips_damage = skips_damage;
                report.tables.push(copy_table(&mut file, id, &mut catalog, copy)?);
                report.mended.extend(file.mended);
            }
            let Some((copy, (_, add_files))) = copy.zip(target) else { return Ok(()) };
            add_files()?;
            version::seal(copy, catalog)
        };
        if let Err(fault) = finish() {
            // The directory was empty, so all that is in it is half a copy.
            copy.map(|copy| version::remove_all(copy, |name| name != LOST_AND_FOUND));
            return Err(fault);
        }
        Ok(report)
    };
    run().map_err(|fault: Fault| fault.refusal(&source))
}

fn refuse(message: String) -> Fault {
    Error::new(ErrorKind::Storage, message).into()
}

fn empty_directory(path: &Path) -> Result<Directory> {
    let directory = Directory::lock(path)?;
    if directory.list()?.iter().any(|name| name != LOST_AND_FOUND) {
        return Err(refuse(format!("{} is not empty; name a new directory", path.display())));
    }
    Ok(directory)
}

/// The state after the latest commit, with the file of each table open.
fn open(volume: &dyn Volume) -> Result<(Recovered, BTreeMap<TableId, Source>)> {
    let path = volume.path().display();
    match version::identify(volume)? {
        Format::Empty => return Err(refuse(format!("{path} is not a data directory"))),
        Format::Legacy => {
            return Err(refuse(format!(
                "{path} has an earlier format; start this numapool on it once, which verifies and migrates it"
            )));
        }
        Format::Current | Format::Unlabelled => {}
    }
    for attempt in 1.. {
        let (found, mut sources) = (recover(volume)?, BTreeMap::new());
        let mut is_sound = found.lost.is_none() && found.mended.is_empty();
        for (&id, table) in &found.catalog.tables {
            let source = Source::open(volume, id, table)?;
            is_sound &= table.lost.is_none() && (source.has_file() || table.extent.len == 0);
            sources.insert(id, source);
        }
        if is_sound || attempt == ATTEMPTS {
            return Ok((found, sources));
        }
        std::thread::sleep(ATTEMPT_PAUSE);
    }
    unreachable!("the last attempt returns")
}

/// Reads a table, writes its rows to `target` as one run, and changes its entry in `catalog` to match.
fn copy_table(
    source: &mut Source,
    id: TableId,
    catalog: &mut Catalog,
    target: Option<&dyn Volume>,
) -> Result<TableReport> {
    let table = &catalog.tables[&id];
    let (name, format, mut rows) = (table.name(), RowFormat::of(&table.def), 0);
    let mut file =
        target.map(|target| TableFile::open(target, id, Extent::default())).transpose()?;
    let read = read_rows(source, table, |row, source| {
        let values = large_values(row, source);
        let Some(values) = source.tolerate(values)? else { return Ok(()) };
        rows += 1;
        let Some(file) = &mut file else { return Ok(()) };
        let (mut cells, mut put) = (Vec::new(), Encoded::default());
        read_record(&row.record, format.width(), &mut cells).expect("it has been decoded");
        for (&(column, _), value) in row.large.iter().zip(&values) {
            cells[column] = Cell::Bytes(value);
        }
        format.encode(Kind::Put, |column| cells[column], &[], &mut put);
        Ok(file.push(&put.bytes, &put.large, table.definition_version)?)
    });
    let damage = match read {
        Err(Fault::Damage(what)) if source.skips_damage => {
            Some(source.skipped.take().unwrap_or(what))
        }
        Err(Fault::Damage(what)) => {
            return Err(Fault::Damage(format!("in table '{name}', {what}")));
        }
        read => read.map(|_| source.skipped.take())?,
    };
    let mut report = TableReport { name, rows, damage, salvaged_as: None };
    if let Some(mut file) = file {
        file.end_run()?;
        let def = match report.damage {
            Some(_) => Arc::new(partial_def(&table.def, catalog)),
            None => table.def.clone(),
        };
        let mut copy = StoredTable::new(def, table.definition_version, table.counts);
        (copy.counts.rows, copy.extent) = (rows, file.sync()?);
        report.salvaged_as = report.damage.as_ref().map(|_| copy.name());
        catalog.tables.insert(id, copy);
    }
    Ok(report)
}

fn large_values(row: &StoredRow, source: &Source) -> Result<Vec<Vec<u8>>> {
    let mut values = Vec::new();
    for (_, frame) in &row.large {
        let mut value = vec![0; frame.header.len as usize];
        source.payload(frame, &mut value)?;
        values.push(value);
    }
    Ok(values)
}

/// The definition for what is left of a damaged table. Rows from different moments may share a
/// unique value, so its secondary indexes are no longer unique.
fn partial_def(def: &TableDef, catalog: &Catalog) -> TableDef {
    let name = |number: u32| {
        let suffix = if number == 1 { "_partial".into() } else { format!("_partial{number}") };
        def.name
            .chars()
            .take(MAX_NAME_CHARS - suffix.len())
            .chain(suffix.chars())
            .collect::<String>()
    };
    let is_free = |name: &String| {
        catalog
            .tables
            .values()
            .all(|other| other.def.database != def.database || other.def.name != *name)
    };
    let name = (1..).map(name).find(is_free).expect("tables are finite");
    let mut def = TableDef { name, ..def.clone() };
    def.indexes.iter_mut().for_each(|index| index.unique = false);
    def
}
