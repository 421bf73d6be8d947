//! A file whose writes can be held back.
//!
//! redb writes to a file as it opens it, and more if it recovers from a crash. Those writes stay in
//! memory until the whole store has loaded, so that one that is refused is left exactly as it was.
//!
//! After that only the header, which names the latest commit, waits: until the next sync. redb
//! would write it before the commit's pages. If a full disk then cut off no more than a page's
//! padding, the commit would fail and yet be there at the next start.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

const HEADER_OFFSET: u64 = 0;

#[derive(Debug)]
enum Operation {
    Write(u64, Vec<u8>),
    SetLen(u64),
    Sync,
}

#[derive(Debug, Default)]
struct Held {
    /// In order.
    operations: Vec<Operation>,
    released: bool,
}

#[derive(Debug)]
struct Inner {
    file: Box<dyn StorageBackend>,
    held: Mutex<Held>,
}

#[derive(Clone, Debug)]
pub struct HeldFile(Arc<Inner>);

impl HeldFile {
    pub fn new(file: impl StorageBackend) -> Self {
        Self(Arc::new(Inner { file: Box::new(file), held: Mutex::default() }))
    }

    /// Does what was held back, and lets later writes through.
    pub fn release(&self) -> io::Result<()> {
        let mut held = self.0.held.lock();
        self.run(&mut held)?;
        held.released = true;
        Ok(())
    }

    fn run(&self, held: &mut Held) -> io::Result<()> {
        for operation in &held.operations {
            match operation {
                Operation::Write(offset, bytes) => self.0.file.write(*offset, bytes)?,
                Operation::SetLen(len) => self.0.file.set_len(*len)?,
                Operation::Sync => self.0.file.sync_data()?,
            }
        }
        held.operations.clear();
        Ok(())
    }

    fn len_after(&self, held: &[Operation]) -> io::Result<u64> {
        Ok(held.iter().fold(self.0.file.len()?, |len, operation| match operation {
            Operation::Write(offset, bytes) => len.max(offset + bytes.len() as u64),
            Operation::SetLen(len) => *len,
            Operation::Sync => len,
        }))
    }
}

impl StorageBackend for HeldFile {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.len_after(&self.0.held.lock().operations)?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let (held, end) = (self.0.held.lock(), offset + out.len() as u64);
        let held = &held.operations;
        if end > self.len_after(held)? {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let (stored, beyond) =
            out.split_at_mut((self.0.file.len()?.clamp(offset, end) - offset) as usize);
        self.0.file.read(offset, stored)?;
        beyond.fill(0);
        let within = |position: u64| (position.clamp(offset, end) - offset) as usize;
        for operation in held {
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
                Operation::Sync => {}
            }
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        match &mut *self.0.held.lock() {
            Held { released: true, .. } => self.0.file.set_len(len)?,
            held => held.operations.push(Operation::SetLen(len)),
        }
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let mut held = self.0.held.lock();
        held.operations.push(Operation::Sync);
        if held.released {
            self.run(&mut held)?;
        }
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), BackendError> {
        match &mut *self.0.held.lock() {
            Held { released: true, .. } if offset != HEADER_OFFSET => {
                self.0.file.write(offset, bytes)?
            }
            held => held.operations.push(Operation::Write(offset, bytes.into())),
        }
        Ok(())
    }
}
