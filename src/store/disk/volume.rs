//! The file operations that the store needs. Tests supply a volume that fails or loses power.

use std::io;
use std::path::Path;

/// Direct reads and writes are aligned to this, and no write shares a block with synced data.
pub const BLOCK: usize = 4096;

/// What a file is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reading.
    Read,
    /// Writing. The file is made if it is not there.
    Write,
    /// As `Read`, in whole aligned blocks that bypass the page cache.
    DirectRead,
    /// As `Write`, in the same way.
    DirectWrite,
}

/// One directory of plain files.
pub trait Volume: Send + Sync {
    /// Where it is, for messages.
    fn path(&self) -> &Path;
    /// The names of its files.
    fn list(&self) -> io::Result<Vec<String>>;
    /// Opens a file.
    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn VolumeFile>>;
    /// Gives a file another name, in place of any that has it.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the names durable as they now are.
    fn sync(&self) -> io::Result<()>;
}

/// An open file of a [`Volume`].
pub trait VolumeFile: Send + Sync {
    /// Its length.
    fn size(&self) -> io::Result<u64>;
    /// Fills `out`, or fails with [`io::ErrorKind::UnexpectedEof`].
    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;
    /// Writes all of `bytes`.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Sets its length.
    fn resize(&self, len: u64) -> io::Result<()>;
    /// Makes its contents durable.
    fn sync(&self) -> io::Result<()>;
}

impl dyn Volume + '_ {
    /// Opens a file, unless it is not there.
    pub(super) fn open_existing(
        &self,
        name: &str,
        access: Access,
    ) -> io::Result<Option<Box<dyn VolumeFile>>> {
        match self.open(name, access) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// The bytes of a small file, unless it is not there.
    pub(super) fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = self.open_existing(name, Access::Read)? else { return Ok(None) };
        let mut bytes = vec![0; file.size()? as usize];
        file.read_at(0, &mut bytes).map(|()| Some(bytes))
    }

    /// Opens an empty file that is to be renamed to `name`, and gives its own name with it.
    pub(super) fn start_draft(&self, name: &str) -> io::Result<(String, Box<dyn VolumeFile>)> {
        let draft = format!("{name}.new");
        let file = self.open(&draft, Access::Write)?;
        file.resize(0).map(|()| (draft, file))
    }
}
