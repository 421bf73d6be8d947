//! A data directory on the real file system.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::fs::{Advice, OFlags, fadvise, fcntl_setfl};

use super::volume::{Access, BLOCK, Volume, VolumeFile};
use crate::store::error::{Error, ErrorKind, Result};

/// How much of a file is read or written before the kernel is told to drop its copy. The rows are in
/// memory already, and a second copy would crowd the tables off their nodes.
const CACHED_BYTES: usize = 16 << 20;

pub struct Directory {
    path: PathBuf,
    /// The directory itself carries the lock, so that taking it writes nothing.
    handle: File,
}

fn cannot_open(path: &Path, cause: impl std::fmt::Display) -> Error {
    let message = format!("cannot open the data directory {}: {cause}", path.display());
    Error::new(ErrorKind::Storage, message)
}

/// Adds the path to an error's text.
fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |cause| io::Error::new(cause.kind(), format!("{}: {cause}", path.display()))
}

impl Directory {
    /// Opens a directory for reading, whether or not a server has it.
    pub fn open(path: &Path) -> Result<Self> {
        let handle = File::open(path).map_err(|cause| cannot_open(path, cause))?;
        Ok(Self { path: path.into(), handle })
    }

    /// Locks a directory, and first makes it if it is not there.
    pub fn lock(path: &Path) -> Result<Self> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
        made.map_err(|cause| cannot_open(path, cause))?;
        let directory = Self::open(path)?;
        directory.handle.try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => cannot_open(
                path,
                "it is in use by another numapool; stop that one or choose another directory",
            ),
            TryLockError::Error(cause) => cannot_open(path, cause),
        })?;
        directory.sync_ancestors().map_err(|cause| cannot_open(path, cause))?;
        Ok(directory)
    }

    /// Any folder on the way may be new, and a power cut would then take the directory with it.
    fn sync_ancestors(&self) -> io::Result<()> {
        let device = self.handle.metadata()?.dev();
        for ancestor in self.path.canonicalize()?.ancestors().skip(1) {
            match File::open(ancestor) {
                Ok(folder) if folder.metadata()?.dev() != device => break,
                Ok(folder) => folder.sync_all().map_err(at(ancestor))?,
                // A folder that we may not read is not one that we have made or added to.
                Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => break,
                Err(cause) => return Err(at(ancestor)(cause)),
            }
        }
        Ok(())
    }
}

impl Volume for Directory {
    fn path(&self) -> &Path {
        &self.path
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().display().to_string());
        fs::read_dir(&self.path)
            .and_then(|entries| entries.map(name).collect())
            .map_err(at(&self.path))
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn VolumeFile>> {
        let path = self.path.join(name);
        let writes = matches!(access, Access::Write | Access::DirectWrite);
        let mut options = OpenOptions::new();
        let file = options.read(true).write(writes).create(writes).mode(0o600).open(&path);
        let file = file.map_err(at(&path))?;
        // Where whole blocks cannot be written directly, the page cache takes them.
        if matches!(access, Access::DirectRead | Access::DirectWrite)
            && file.metadata().map_err(at(&path))?.blksize() <= BLOCK as u64
        {
            _ = fcntl_setfl(&file, OFlags::DIRECT);
        }
        Ok(Box::new(OpenFile { file, path, cached: 0.into() }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let from = self.path.join(from);
        fs::rename(&from, self.path.join(to)).map_err(at(&from))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let path = self.path.join(name);
        fs::remove_file(&path).map_err(at(&path))
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all().map_err(at(&self.path))
    }
}

struct OpenFile {
    file: File,
    path: PathBuf,
    cached: AtomicUsize,
}

impl OpenFile {
    fn count_cached(&self, bytes: usize) {
        if self.cached.fetch_add(bytes, Relaxed) >= CACHED_BYTES {
            self.drop_cached();
        }
    }

    /// Drops the clean pages, and starts to write the others.
    fn drop_cached(&self) {
        if self.cached.swap(0, Relaxed) > 0 {
            _ = fadvise(&self.file, 0, None, Advice::DontNeed);
        }
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        self.drop_cached();
    }
}

impl VolumeFile for OpenFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata().map_err(at(&self.path))?.len())
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.count_cached(out.len());
        self.file.read_exact_at(out, offset).map_err(at(&self.path))
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.count_cached(bytes.len());
        self.file.write_all_at(bytes, offset).map_err(at(&self.path))
    }

    fn resize(&self, len: u64) -> io::Result<()> {
        self.file.set_len(len).map_err(at(&self.path))
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data().map_err(at(&self.path))
    }
}
