//! A file whose writes can be held back.
//!
//! redb writes to a file as it opens it, and more if it recovers from a crash. Those writes stay in
//! memory until the whole store has loaded, so that one that is refused is left exactly as it was.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use redb::{BackendError, StorageBackend};

use crate::store::memory::lock;

#[derive(Debug)]
enum Operation {
    Write(u64, Vec<u8>),
    SetLen(u64),
    Sync,
}

#[derive(Debug)]
struct Inner {
    file: File,
    /// What has been held back, in order. `None` once writes go through.
    held: Mutex<Option<Vec<Operation>>>,
}

#[derive(Clone, Debug)]
pub struct HeldFile(Arc<Inner>);

impl HeldFile {
    pub fn new(file: File) -> Self {
        Self(Arc::new(Inner { file, held: Mutex::new(Some(Vec::new())) }))
    }

    /// Does what was held back, in its order, and holds nothing from then on.
    pub fn release(&self) -> io::Result<()> {
        let mut held = lock(&self.0.held);
        for operation in held.iter().flatten() {
            match operation {
                Operation::Write(offset, bytes) => self.0.file.write_all_at(bytes, *offset)?,
                Operation::SetLen(len) => self.0.file.set_len(*len)?,
                Operation::Sync => self.0.file.sync_data()?,
            }
        }
        *held = None;
        Ok(())
    }

    fn hold_or(
        &self,
        operation: impl FnOnce() -> Operation,
        run: impl FnOnce(&File) -> io::Result<()>,
    ) -> Result<(), BackendError> {
        match &mut *lock(&self.0.held) {
            Some(held) => held.push(operation()),
            None => run(&self.0.file)?,
        }
        Ok(())
    }

    fn len_after(&self, held: &[Operation]) -> io::Result<u64> {
        Ok(held.iter().fold(self.0.file.metadata()?.len(), |len, operation| match operation {
            Operation::Write(offset, bytes) => len.max(offset + bytes.len() as u64),
            Operation::SetLen(len) => *len,
            Operation::Sync => len,
        }))
    }
}

impl StorageBackend for HeldFile {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.len_after(lock(&self.0.held).as_deref().unwrap_or_default())?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let (held, end) = (lock(&self.0.held), offset + out.len() as u64);
        let held = held.as_deref().unwrap_or_default();
        if let Err(error) = self.0.file.read_exact_at(out, offset) {
            if error.kind() != io::ErrorKind::UnexpectedEof || end > self.len_after(held)? {
                return Err(error.into());
            }
            let stored = self.0.file.metadata()?.len().saturating_sub(offset) as usize;
            out.fill(0);
            self.0.file.read_exact_at(&mut out[..stored], offset)?;
        }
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
        self.hold_or(|| Operation::SetLen(len), |file| file.set_len(len))
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.hold_or(|| Operation::Sync, File::sync_data)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), BackendError> {
        self.hold_or(
            || Operation::Write(offset, bytes.into()),
            |file| file.write_all_at(bytes, offset),
        )
    }
}
