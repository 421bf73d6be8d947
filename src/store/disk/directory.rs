//! The data directory: its lock, its format version and its two data files.

use std::fmt::Display;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::format::VERSION;
use super::large_file::LargeFile;
use super::small_file::SmallFile;
use crate::store::error::{Error, ErrorKind, Result};

const FORMAT_FILE: &str = "format";
pub const TABLES_FILE: &str = "tables.redb";
pub const RECENT_FILE: &str = "recent.redb";

/// A data directory that this process has locked, and whose format it reads.
pub struct Directory {
    path: PathBuf,
    /// The directory itself carries the lock, so that taking it writes nothing.
    handle: File,
    version: u32,
}

fn create(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(true).mode(0o600).open(path)
}

impl Directory {
    /// Locks the directory, and first makes it and an empty store if there is none.
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |cause: &dyn Display| {
            Error::new(
                ErrorKind::Storage,
                format!("cannot open the data directory {}: {cause}", path.display()),
            )
        };
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)
            .map_err(|cause| failed(&cause))?;
        let handle = File::open(path).map_err(|cause| failed(&cause))?;
        handle.try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => failed(
                &"it is in use by another numapool; stop that one or choose another directory",
            ),
            TryLockError::Error(cause) => failed(&cause),
        })?;
        let mut directory = Self { path: path.into(), handle, version: VERSION };
        match fs::read(path.join(FORMAT_FILE)) {
            Ok(text) => {
                directory.version = directory.read_version(&String::from_utf8_lossy(&text))?
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                let is_stray = path.join(RECENT_FILE).exists() && !directory.unfinished().exists();
                if path.join(TABLES_FILE).exists() || is_stray {
                    return Err(
                        directory.damaged(format_args!("its `{FORMAT_FILE}` file is missing"))
                    );
                }
                directory.create().map_err(|cause| failed(&cause))?;
            }
            Err(cause) => return Err(failed(&cause)),
        }
        // The tables' file gets its name last, so a first start that was cut short can be finished.
        if !path.join(TABLES_FILE).exists() && directory.unfinished().exists() {
            directory.name_tables_file().map_err(|cause| failed(&cause))?;
        }
        Ok(directory)
    }

    fn read_version(&self, text: &str) -> Result<u32> {
        match text.trim().parse::<u32>() {
            Ok(version @ 1..=VERSION) => Ok(version),
            Ok(newer) if newer > VERSION => Err(Error::new(
                ErrorKind::Storage,
                format!(
                    "the data directory {} has format {newer}, and this numapool reads up to format {VERSION}; it was not changed, so start a newer numapool on it",
                    self.path.display()
                ),
            )),
            _ => {
                Err(self.damaged(format_args!("its `{FORMAT_FILE}` file holds no format version")))
            }
        }
    }

    fn unfinished(&self) -> PathBuf {
        self.path.join(TABLES_FILE).with_added_extension("new")
    }

    fn create(&self) -> Result<(), redb::Error> {
        let builder = redb::Builder::new();
        builder.create_with_backend(LargeFile::new(create(&self.unfinished())?))?.close()?;
        self.handle.sync_all()?;
        let recent = SmallFile::new(create(&self.path.join(RECENT_FILE))?)?;
        builder.create_with_backend(recent)?.close()?;
        self.write_version()?;
        Ok(File::open(self.path.join(".."))?.sync_all()?)
    }

    /// Call it before a write that an earlier format does not have.
    pub fn raise_version(&mut self) -> io::Result<()> {
        if self.version < VERSION {
            self.write_version()?;
            self.version = VERSION;
        }
        Ok(())
    }

    fn write_version(&self) -> io::Result<()> {
        let draft = self.path.join(FORMAT_FILE).with_extension("new");
        let mut format = create(&draft)?;
        writeln!(format, "{VERSION}")?;
        format.sync_all()?;
        self.handle.sync_all()?;
        fs::rename(draft, self.path.join(FORMAT_FILE))?;
        self.handle.sync_all()
    }

    fn name_tables_file(&self) -> io::Result<()> {
        fs::rename(self.unfinished(), self.path.join(TABLES_FILE))?;
        self.handle.sync_all()
    }

    /// Opens one of the data files.
    pub fn file(&self, name: &str) -> Result<File> {
        let path = self.path.join(name);
        match OpenOptions::new().read(true).write(true).open(&path) {
            // redb would take an empty file for a new store.
            Ok(file) if file.metadata().is_ok_and(|about| about.len() == 0) => {
                Err(self.damaged(format_args!("`{name}` is empty")))
            }
            Ok(file) => Ok(file),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                Err(self.damaged(format_args!("`{name}` is missing")))
            }
            Err(cause) => Err(Error::new(
                ErrorKind::Storage,
                format!("cannot open {}: {cause}", path.display()),
            )),
        }
    }

    pub fn damaged(&self, cause: impl Display) -> Error {
        let path = self.path.display();
        let message = format!(
            "the data directory {path} is damaged: {cause}; it was not changed, so restore a backup into a new directory"
        );
        Error::new(ErrorKind::Storage, message)
    }
}
