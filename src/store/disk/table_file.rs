//! Writing a table's file: runs of operations in key order, each starting on a block of its own.
//!
//! Bytes count only once a commit or the catalogue gives an [`Extent`] that covers them, so a run
//! that is cut short harms nothing.

use std::io;

use serde::{Deserialize, Serialize};

use super::frame::{HEADERS_BYTES, Header, Kind};
use super::volume::{Access, BLOCK, Volume, VolumeFile};
use crate::store::table::TableId;

/// A load holds one frame of each run that it is merging.
const FRAME_BYTES: usize = 16 << 10;
/// About what else it holds for a run.
const CURSOR_BYTES: u64 = 256;
const WRITE_BYTES: usize = 256 << 10;

/// The part of a table's file that counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// Rises each time that the file is written afresh.
    pub generation: u64,
    pub salt: u32,
    /// A table that has never had a run has no file.
    pub len: u64,
    /// The most memory that merging can take for the runs after the first, which a rewrite would save.
    pub merge_bytes: u64,
}

impl Extent {
    pub fn file_name(&self, id: TableId) -> String {
        format!("table-{}-{}.rows", id.0, self.generation)
    }

    pub fn is_file_name(name: &str) -> bool {
        name.starts_with("table-") && name.ends_with(".rows")
    }
}

/// Appends to a table's file.
pub struct TableFile {
    file: Box<dyn VolumeFile>,
    id: TableId,
    /// With the runs that have ended.
    extent: Extent,
    /// Bytes that go at `offset`, and have not been written.
    buffer: Vec<u8>,
    offset: u64,
    /// The operations of the frame being filled, and the version of their definition.
    frame: Vec<u8>,
    version: u64,
    largest_frame: usize,
}

impl TableFile {
    /// Opens the file to go on from `extent`, and cuts off what follows that. A file that has just
    /// lost its end gets zeros there, which stay known as damage.
    pub fn open(volume: &dyn Volume, id: TableId, mut extent: Extent) -> io::Result<Self> {
        let file = volume.open(&extent.file_name(id), Access::Write)?;
        if file.size()? != extent.len {
            file.resize(extent.len)?;
        }
        if extent.len == 0 && extent.generation == 0 {
            extent.salt = fastrand::u32(..);
        }
        let (buffer, frame) = Default::default();
        Ok(Self {
            file,
            id,
            extent,
            buffer,
            offset: extent.len,
            frame,
            version: 0,
            largest_frame: 0,
        })
    }

    /// Adds an operation, written under `version` of the definition, to the run. It starts one if need be.
    pub fn push(&mut self, operation: &[u8], large: &[&[u8]], version: u64) -> io::Result<()> {
        if self.frame.len() + operation.len() > FRAME_BYTES || version != self.version {
            self.end_frame()?;
        }
        self.version = version;
        self.frame.extend_from_slice(operation);
        if !large.is_empty() {
            self.end_frame()?;
        }
        large.iter().try_for_each(|value| self.write_frame(Kind::Value, value))
    }

    /// Ends the run, if one has started.
    pub fn end_run(&mut self) -> io::Result<()> {
        self.end_frame()?;
        let (start, len) = (self.extent.len, self.position() - self.extent.len);
        if len == 0 {
            return Ok(());
        }
        let padding = len.next_multiple_of(BLOCK as u64) - len;
        self.buffer.resize(self.buffer.len() + padding as usize, 0);
        let header = Header::new(Kind::Run, self.id.0, len, &[]).bytes(self.extent.salt);
        if self.offset == start {
            self.buffer[..HEADERS_BYTES].copy_from_slice(&header);
        } else {
            self.file.write_at(start, &header)?;
        }
        self.flush()?;
        self.extent.len = self.offset;
        let cursor_bytes = std::mem::take(&mut self.largest_frame) as u64 + CURSOR_BYTES;
        self.extent.merge_bytes += if start > 0 { cursor_bytes } else { 0 };
        Ok(())
    }

    /// Adds bytes of whole runs from an older generation, between runs of its own.
    pub fn push_copied(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_at(self.offset, bytes)?;
        self.offset += bytes.len() as u64;
        self.extent.len = self.offset;
        Ok(())
    }

    /// Makes durable what has been written, and gives the extent of the runs that have ended.
    pub fn sync(&mut self) -> io::Result<Extent> {
        self.file.sync().map(|()| self.extent)
    }

    /// Gives back the room of a run that has failed.
    pub fn cut_back(self, extent: Extent) {
        _ = self.file.resize(extent.len);
    }

    /// Where the next byte goes.
    pub fn position(&self) -> u64 {
        self.offset + self.buffer.len() as u64
    }

    fn end_frame(&mut self) -> io::Result<()> {
        let mut frame = std::mem::take(&mut self.frame);
        if !frame.is_empty() {
            self.write_frame(Kind::Operations, &frame)?;
        }
        self.largest_frame = self.largest_frame.max(frame.len());
        frame.clear();
        self.frame = frame;
        Ok(())
    }

    fn write_frame(&mut self, kind: Kind, payload: &[u8]) -> io::Result<()> {
        if self.position() == self.extent.len {
            // The run's header goes here once its length is known.
            self.buffer.extend([0; HEADERS_BYTES]);
        }
        self.buffer
            .extend(Header::new(kind, self.id.0, self.version, payload).bytes(self.extent.salt));
        for piece in payload.chunks(WRITE_BYTES) {
            self.buffer.extend_from_slice(piece);
            if self.buffer.len() >= WRITE_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_at(self.offset, &self.buffer)?;
        self.offset += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}
