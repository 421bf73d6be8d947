//! A file that stays out of the page cache.
//!
//! Its rows are in memory already, and a second copy would crowd the tables off their nodes.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use redb::{BackendError, StorageBackend};
use rustix::fs::{Advice, fadvise};

/// How much is read or written before the kernel is told to drop its copy.
const CACHED_BYTES: usize = 8 << 20;

#[derive(Debug)]
pub struct LargeFile {
    file: File,
    cached: AtomicUsize,
}

impl LargeFile {
    pub fn new(file: File) -> Self {
        // After a failed sync, the kernel's copy can hold what the disk never got.
        _ = fadvise(&file, 0, None, Advice::DontNeed);
        Self { file, cached: 0.into() }
    }

    fn count_cached(&self, bytes: usize) {
        if self.cached.fetch_add(bytes, Relaxed) >= CACHED_BYTES {
            self.cached.store(0, Relaxed);
            // This drops the clean pages, and starts to write the others.
            _ = fadvise(&self.file, 0, None, Advice::DontNeed);
        }
    }
}

impl StorageBackend for LargeFile {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.file.metadata()?.len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.count_cached(out.len());
        Ok(self.file.read_exact_at(out, offset)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        Ok(self.file.set_len(len)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.file.sync_data()?)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), BackendError> {
        self.count_cached(bytes.len());
        Ok(self.file.write_all_at(bytes, offset)?)
    }
}
