//! Writing the journal: one record for each commit, in blocks of its own.
//!
//! After a checkpoint the file is written again from its start, with a new salt. A sync of blocks
//! that a file already has is a single request to the disk, so the file grows in steps of zeros.
//!
//! A record that fails its checksum could be one that a power cut has torn, which nobody was told had
//! committed. To tell that from damage, a second file notes each commit once it is synced.

use std::io;

use super::entry::Entry;
use super::frame;
use super::volume::{Access, BLOCK, Volume, VolumeFile};
use crate::topology::NodeBuffer;

pub const FILE: &str = "journal";
pub const ACKNOWLEDGED_FILE: &str = "acknowledged";

/// The file doubles, by steps within these bounds.
const GROWTH: std::ops::RangeInclusive<u64> = 64 << 10..=1 << 20;
/// Most records fit in a buffer of this size.
const BUFFER_BYTES: usize = 64 << 10;

pub struct Journal {
    file: Box<dyn VolumeFile>,
    acknowledged: Box<dyn VolumeFile>,
    /// The bytes that the file is known to have.
    size: u64,
    /// Where the next record goes.
    offset: u64,
    /// Aligned, as direct writes need.
    buffer: NodeBuffer,
}

/// The frames of one commit, padded to whole blocks.
pub fn record(commit: u64, entries: &[Entry], salt: u32) -> Vec<u8> {
    let mut record = Vec::with_capacity(BLOCK);
    for (number, entry) in entries.iter().enumerate() {
        entry.write(commit, number + 1 == entries.len(), salt, &mut record);
    }
    record.resize(record.len().next_multiple_of(BLOCK), 0);
    record
}

impl Journal {
    /// Opens the files or makes them, to write from the start. The caller syncs their names.
    pub fn open(volume: &dyn Volume) -> io::Result<Self> {
        let file = volume.open(FILE, Access::DirectWrite)?;
        let acknowledged = volume.open(ACKNOWLEDGED_FILE, Access::Write)?;
        let size = file.size()? / BLOCK as u64 * BLOCK as u64;
        Ok(Self {
            file,
            acknowledged,
            size,
            offset: 0,
            buffer: NodeBuffer::new(BUFFER_BYTES, None)?,
        })
    }

    /// The bytes of its records.
    pub fn used(&self) -> u64 {
        self.offset
    }

    /// Makes room for a record of `len` bytes, so that a full disk shows before any of it is written.
    pub fn reserve(&mut self, len: usize) -> io::Result<()> {
        let needed = self.offset + len as u64;
        if needed > self.size {
            let step = self.size.clamp(*GROWTH.start(), *GROWTH.end()).max(needed - self.size);
            self.file.write_at(self.size, &NodeBuffer::new(step as usize, None)?)?;
            self.size += step;
        }
        Ok(())
    }

    /// Writes and syncs a record. After an error it may or may not be there at the next start.
    pub fn append(&mut self, record: &[u8]) -> io::Result<()> {
        let mut larger;
        let aligned = if record.len() <= BUFFER_BYTES {
            &mut self.buffer[..record.len()]
        } else {
            larger = NodeBuffer::new(record.len(), None)?;
            &mut *larger
        };
        aligned.copy_from_slice(record);
        self.file.write_at(self.offset, aligned)?;
        self.file.sync()?;
        self.offset += record.len() as u64;
        Ok(())
    }

    /// Notes that `commit` is durable. The note outlives the process at once, and a power cut only
    /// after a while. It decides nothing but what damage is called, so its failure fails no commit.
    pub fn acknowledge(&self, commit: u64) {
        _ = self.acknowledged.write_at(0, &frame::acknowledgement(commit));
    }

    pub fn sync_acknowledgement(&self) {
        _ = self.acknowledged.sync();
    }
}
