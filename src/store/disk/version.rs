//! Which format a directory has, and bringing it to the present one.

use super::catalog::{self, Catalog};
use super::fault::{Fault, Result};
use super::merge::{Source, read_rows};
use super::table_file::Extent;
use super::volume::Volume;
use super::{journal, legacy};
use crate::store::error::{Error, ErrorKind};

const VERSION: u32 = 3;
const FILE: &str = "format";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// There is no store yet.
    Empty,
    /// Format 1 or 2.
    Legacy,
    Current,
    /// The present format by its other files, though `format` does not say so.
    Unlabelled,
}

fn is_own_file(name: &str) -> bool {
    catalog::FILES.contains(&name)
        || [journal::FILE, journal::ACKNOWLEDGED_FILE].contains(&name)
        || Extent::is_file_name(name)
}

pub fn identify(volume: &dyn Volume) -> Result<Format> {
    let names = volume.list()?;
    let text = volume.read(FILE)?.unwrap_or_default();
    match String::from_utf8_lossy(&text).trim().parse::<u32>() {
        Ok(VERSION) => Ok(Format::Current),
        Ok(newer) if newer > VERSION => {
            let message = format!(
                "the data directory {} has format {newer}, and this numapool reads up to format {VERSION}; it was not changed, so start a newer numapool on it. If none has had it, the file `{FILE}` is damaged",
                volume.path().display()
            );
            Err(Error::new(ErrorKind::Storage, message).into())
        }
        Ok(1..) if legacy::has_data(&names) => Ok(Format::Legacy),
        _ if legacy::has_data(&names) => {
            Err(Fault::damage(FILE, "is missing, or holds no version"))
        }
        _ if names.iter().any(|name| is_own_file(name)) => Ok(Format::Unlabelled),
        // Reading it names the file that is missing.
        Ok(1..) if !legacy::is_unfinished(&names) => Ok(Format::Legacy),
        _ => Ok(Format::Empty),
    }
}

/// Makes a store in an empty directory, or migrates an old one. It can be cut short at any point:
/// the old files count until `format` is replaced, and are not changed before that.
pub fn bring_up_to_date(volume: &dyn Volume) -> Result<()> {
    match identify(volume)? {
        Format::Current => {}
        Format::Empty => seal(volume, Catalog::default())?,
        Format::Unlabelled => {
            Catalog::read(volume)?;
            tracing::warn!("`{FILE}` was missing or damaged, and is written again");
            write_version(volume)?;
        }
        Format::Legacy => {
            let old = legacy::Files::open(volume)?;
            tracing::info!("migrating the data directory to format {VERSION}");
            remove_all(volume, is_own_file)?;
            let converted = old.convert(volume).and_then(|catalog| verified(volume, catalog));
            seal(volume, converted.inspect_err(|_| _ = remove_all(volume, is_own_file))?)?;
        }
    }
    remove_all(volume, legacy::is_own_file)
}

/// Reads every table of a migration back, while the old files are still there.
fn verified(volume: &dyn Volume, catalog: Catalog) -> Result<Catalog> {
    for (&id, table) in &catalog.tables {
        read_rows(&mut Source::open(volume, id, table)?, table, |_, _| Ok(()))?;
    }
    Ok(catalog)
}

/// Finishes a directory whose tables' files are written and synced.
pub fn seal(volume: &dyn Volume, mut catalog: Catalog) -> Result<()> {
    catalog.journal_salt = None;
    catalog.draft(volume)?.install(volume)?;
    write_version(volume)
}

fn write_version(volume: &dyn Volume) -> Result<()> {
    let (draft, file) = volume.start_draft(FILE)?;
    file.write_at(0, format!("{VERSION}\n").as_bytes())?;
    file.sync()?;
    volume.rename(&draft, FILE)?;
    Ok(volume.sync()?)
}

pub fn remove_all(volume: &dyn Volume, is_unwanted: impl Fn(&str) -> bool) -> Result<()> {
    let unwanted: Vec<_> = volume.list()?.into_iter().filter(|name| is_unwanted(name)).collect();
    if !unwanted.is_empty() {
        // A run that was killed may have left the names that justify this unsynced.
        volume.sync()?;
        unwanted.iter().try_for_each(|name| volume.remove(name))?;
        tracing::info!(
            files = unwanted.len(),
            first = unwanted[0],
            "removed files that are out of use"
        );
        volume.sync()?;
    }
    Ok(())
}
