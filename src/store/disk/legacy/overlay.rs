//! A file that redb may write to, whose writes stay in memory.
//!
//! redb writes to a file as it opens it, and more if it recovers from a crash. The old files must
//! stay as they are until their migration is complete.

use std::sync::Arc;
use std::{fmt, io};

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use crate::store::disk::volume::VolumeFile;

/// The first read of a file that failed, which redb might report as damage.
pub type ReadFailure = Arc<Mutex<Option<io::Error>>>;

enum Operation {
    Write(u64, Vec<u8>),
    SetLen(u64),
}

pub struct Overlay {
    file: Box<dyn VolumeFile>,
    size: u64,
    /// In order.
    operations: Mutex<Vec<Operation>>,
    failure: ReadFailure,
}

impl Overlay {
    pub fn new(file: Box<dyn VolumeFile>, failure: ReadFailure) -> io::Result<Self> {
        Ok(Self { size: file.size()?, file, operations: Mutex::default(), failure })
    }

    fn len_after(&self, operations: &[Operation]) -> u64 {
        operations.iter().fold(self.size, |len, operation| match operation {
            Operation::Write(offset, bytes) => len.max(offset + bytes.len() as u64),
            Operation::SetLen(len) => *len,
        })
    }
}

impl fmt::Debug for Overlay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Overlay")
    }
}

impl StorageBackend for Overlay {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.len_after(&self.operations.lock()))
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let (operations, end) = (self.operations.lock(), offset + out.len() as u64);
        if end > self.len_after(&operations) {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let within = |position: u64| (position.clamp(offset, end) - offset) as usize;
        let (stored, beyond) = out.split_at_mut(within(self.size));
        beyond.fill(0);
        if !stored.is_empty()
            && let Err(cause) = self.file.read_at(offset, stored)
        {
            return Err(io::Error::from(self.failure.lock().get_or_insert(cause).kind()).into());
        }
        for operation in operations.iter() {
            match operation {
                Operation::Write(start, bytes) => {
                    let overlap = &mut out[within(*start)..within(start + bytes.len() as u64)];
                    if !overlap.is_empty() {
                        overlap.copy_from_slice(
                            &bytes[offset.saturating_sub(*start) as usize..][..overlap.len()],
                        );
                    }
                }
                Operation::SetLen(len) => out[within(*len)..].fill(0),
            }
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.operations.lock().push(Operation::SetLen(len));
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), BackendError> {
        self.operations.lock().push(Operation::Write(offset, bytes.into()));
        Ok(())
    }
}
