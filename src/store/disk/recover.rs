//! Reading the catalogue and the journal, and telling a torn commit from a damaged one. Nothing here writes.

use std::io;
use std::ops::Range;

use super::catalog::Catalog;
use super::entry::Entry;
use super::fault::Result;
use super::frame::{self, HEADERS_BYTES, Header, Kind};
use super::journal::{ACKNOWLEDGED_FILE, FILE};
use super::volume::{Access, BLOCK, Volume, VolumeFile};
use crate::store::table::TableId;
use crate::topology::NodeBuffer;

const WINDOW_BYTES: usize = 256 << 10;

/// The state of a data directory after its last whole commit.
pub struct Recovered {
    pub catalog: Catalog,
    /// A commit that had been begun and is not whole. Nothing shows that it was acknowledged.
    pub unfinished: Option<u64>,
    /// Damage that a second copy has made good.
    pub mended: Vec<String>,
    /// Damage that has cost commits to tables unknown. The catalogue is as it was before them.
    pub lost: Option<String>,
}

pub fn recover(volume: &dyn Volume) -> Result<Recovered> {
    // Read first, so that even beside a running server the rest is at least as new.
    let note = volume.read(ACKNOWLEDGED_FILE)?;
    let (is_missing, note) = (note.is_none(), note.unwrap_or_default());
    let acknowledged = frame::read_acknowledgement(&note);
    let (catalog, flaw) = Catalog::read(volume)?;
    let mut found =
        Recovered { catalog, unfinished: None, mended: Vec::from_iter(flaw), lost: None };
    if acknowledged.is_none() && !note.is_empty() {
        found.mended.push(format!("`{ACKNOWLEDGED_FILE}` fails its checksum"));
    }
    let mut acknowledged = acknowledged.unwrap_or(0);
    if let Some(salt) = found.catalog.journal_salt {
        if is_missing {
            found.mended.push(format!("`{ACKNOWLEDGED_FILE}` is missing"));
        }
        let Some(file) = volume.open_existing(FILE, Access::DirectRead)? else {
            found.lost = Some(format!("`{FILE}` is missing, and may have held commits"));
            return Ok(found);
        };
        acknowledged = replay(Reader::new(file, salt)?, acknowledged, &mut found)?;
    }
    let next = found.catalog.commit + 1;
    if acknowledged >= next {
        found.lost = Some(format!(
            "`{FILE}` is damaged, or is not from the same moment as `catalog`: commits {next} to {acknowledged} were acknowledged and cannot be read"
        ));
    }
    Ok(found)
}

/// Applies the journal's commits to the catalogue. Gives the last that is known to have been synced.
fn replay(mut journal: Reader, mut acknowledged: u64, found: &mut Recovered) -> io::Result<u64> {
    let (mut offset, mut last_begun) = (0, None);
    loop {
        let commit = found.catalog.commit + 1;
        let record = journal.record(offset, commit)?;
        if record.as_ref().is_none_or(|record| !record.damaged.is_empty()) && last_begun.is_none() {
            let last = *last_begun.insert(journal.last_commit(offset)?);
            // A commit is begun only when the one before it has been synced.
            acknowledged = acknowledged.max(last.saturating_sub(1));
        }
        let is_whole = |record: &Record| record.damaged.is_empty() || commit <= acknowledged;
        let Some(record) = record.filter(is_whole) else {
            found.unfinished = last_begun.filter(|&last| last == commit && commit > acknowledged);
            return Ok(acknowledged);
        };
        for entry in record.entries {
            if found.catalog.apply(entry).is_none() {
                found.lost = Some(format!("commit {commit} in `{FILE}` names no known table"));
                return Ok(0);
            }
        }
        for id in record.damaged {
            if let Some(table) = found.catalog.tables.get_mut(&id) {
                table.lost =
                    Some(format!("its rows of commit {commit} in `{FILE}` fail their checksum"));
            }
        }
        if record.is_mended {
            found.mended.push(format!("a part of commit {commit} in `{FILE}` fails its checksum"));
        }
        (found.catalog.commit, offset) = (commit, record.end);
    }
}

/// A commit whose frames are all there.
#[derive(Default)]
struct Record {
    entries: Vec<Entry>,
    /// The tables whose rows in it fail their checksums.
    damaged: Vec<TableId>,
    is_mended: bool,
    end: u64,
}

/// Reads the journal through a window of whole blocks.
struct Reader {
    file: Box<dyn VolumeFile>,
    size: u64,
    salt: u32,
    buffer: NodeBuffer,
    window: Range<u64>,
}

impl Reader {
    fn new(file: Box<dyn VolumeFile>, salt: u32) -> io::Result<Self> {
        let size = file.size()? / BLOCK as u64 * BLOCK as u64;
        Ok(Self { file, size, salt, buffer: NodeBuffer::new(WINDOW_BYTES, None)?, window: 0..0 })
    }

    /// `len` bytes from `offset`, unless the file ends first.
    fn bytes(&mut self, offset: u64, len: usize) -> io::Result<Option<&[u8]>> {
        let end = offset + len as u64;
        if end > self.size {
            return Ok(None);
        } else if offset < self.window.start || end > self.window.end {
            let start = offset / BLOCK as u64 * BLOCK as u64;
            let needed = ((end - start) as usize).next_multiple_of(BLOCK);
            if needed > self.buffer.len() {
                self.buffer = NodeBuffer::new(needed, None)?;
            }
            let len = self.buffer.len().min((self.size - start) as usize);
            self.file.read_at(start, &mut self.buffer[..len])?;
            self.window = start..start + len as u64;
        }
        Ok(Some(&self.buffer[(offset - self.window.start) as usize..][..len]))
    }

    fn header(&mut self, offset: u64) -> io::Result<Option<(Header, bool)>> {
        let salt = self.salt;
        let bytes = self.bytes(offset, HEADERS_BYTES)?.and_then(<[u8]>::first_chunk);
        Ok(bytes.and_then(|bytes| Header::read(bytes, salt)))
    }

    /// The record of `commit`, if it is at `offset`.
    fn record(&mut self, mut offset: u64, commit: u64) -> io::Result<Option<Record>> {
        let mut record = Record::default();
        loop {
            let header = self.header(offset)?.filter(|(header, _)| header.number == commit);
            let Some((header, copies_differ)) = header else { return Ok(None) };
            let (len, copies) = (header.len as usize, Entry::copies(&header));
            offset += HEADERS_BYTES as u64;
            let Some(bytes) = self.bytes(offset, len * copies)? else { return Ok(None) };
            offset += bytes.len() as u64;
            let sound: Vec<_> =
                bytes.chunks(len.max(1)).filter(|copy| header.matches(copy)).collect();
            match sound.first().and_then(|payload| Entry::read(&header, payload)) {
                Some(entry) => record.entries.push(entry),
                None if header.kind == Kind::Rows => record.damaged.push(TableId(header.table)),
                None => return Ok(None),
            }
            record.is_mended |= copies_differ || (1..copies).contains(&sound.len());
            if header.is_last {
                record.end = offset.next_multiple_of(BLOCK as u64);
                return Ok(Some(record));
            }
        }
    }

    /// The greatest commit that has a header at the start of a block from `offset` on, or 0.
    fn last_commit(&mut self, offset: u64) -> io::Result<u64> {
        let mut last = 0;
        for block in (offset..self.size).step_by(BLOCK) {
            last = last.max(self.header(block)?.map_or(0, |(header, _)| header.number));
        }
        Ok(last)
    }
}
