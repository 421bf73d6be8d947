//! A file of a few pages, where one write at each sync covers all that changed.
//!
//! A disk charges for each request, and hardly for its length. The pages between those that changed
//! get the bytes that they have, so a write that is cut short harms them no more than it does the
//! unchanged half of redb's header, which redb rewrites at each commit.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};
use rustix::fs::{OFlags, fcntl_setfl};

use crate::topology::NodeBuffer;

const PAGE: usize = 4096;
/// Far more than the file grows to.
const CAPACITY: usize = 1 << 20;

#[derive(Debug)]
pub struct SmallFile {
    file: File,
    image: Mutex<Image>,
}

#[derive(Debug)]
struct Image {
    /// Aligned, as direct writes need, and zero past `len`.
    bytes: NodeBuffer,
    len: usize,
    /// Up to here, the file may differ.
    changed: usize,
}

/// A length as an index of the image.
fn within_capacity(len: u64) -> io::Result<usize> {
    let fits = usize::try_from(len).ok().filter(|&len| len <= CAPACITY);
    fits.ok_or_else(|| io::Error::other("the file is longer than numapool makes it"))
}

impl SmallFile {
    pub fn new(mut file: File) -> io::Result<Self> {
        let (about, mut bytes) = (file.metadata()?, NodeBuffer::new(CAPACITY, None)?);
        let len = within_capacity(about.len())?;
        file.read_exact(&mut bytes[..len])?;
        // Where whole pages cannot be written directly, the page cache takes them.
        if about.blksize() <= PAGE as u64 {
            _ = fcntl_setfl(&file, OFlags::DIRECT);
        }
        // A copy, or growth that failed, can leave holes. The first sync fills them: on a full disk
        // they would fail a commit after its header was written.
        Ok(Self { file, image: Mutex::new(Image { bytes, len, changed: len }) })
    }
}

impl StorageBackend for SmallFile {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.image.lock().len as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let image = self.image.lock();
        let stored = image.bytes[..image.len].get(offset as usize..).unwrap_or_default();
        Ok({ stored }.read_exact(out)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let (image, len) = (&mut *self.image.lock(), within_capacity(len)?);
        // The disk also takes each extent by itself. So the file keeps the blocks that it has, and
        // gets new ones by a single write.
        if len as u64 > self.file.metadata()?.len() {
            self.file.set_len(len as u64)?;
        }
        image.bytes[len..image.len.max(len)].fill(0);
        image.changed = if len > image.len { len } else { image.changed.min(len) };
        image.len = len;
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let image = &mut *self.image.lock();
        self.file.write_all_at(&image.bytes[..image.changed.next_multiple_of(PAGE)], 0)?;
        image.changed = 0;
        Ok(self.file.sync_data()?)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), BackendError> {
        let (image, end) = (&mut *self.image.lock(), within_capacity(offset + bytes.len() as u64)?);
        image.bytes[offset as usize..end].copy_from_slice(bytes);
        (image.len, image.changed) = (image.len.max(end), image.changed.max(end));
        Ok(())
    }
}
