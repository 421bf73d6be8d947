//! Reading a table: its runs are merged by key, so each row comes out once, as its last commit left it.
//!
//! Rows that were deleted or replaced are never built, so a load takes no more memory than its result.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io;
use std::ops::Range;

use super::catalog::StoredTable;
use super::fault::{Fault, Result};
use super::frame::{self, HEADERS_BYTES, Header};
use super::operation::{Decoded, Kind, RowFormat};
use super::volume::{Access, BLOCK, Volume, VolumeFile};
use crate::store::model::{read_patch, read_record};
use crate::store::table::TableId;

/// A frame's header, and where its payload is.
#[derive(Clone, Copy)]
pub struct Frame {
    pub header: Header,
    offset: u64,
}

/// One row of a table.
#[derive(Default)]
pub struct StoredRow {
    pub key: Vec<u8>,
    pub record: Vec<u8>,
    /// The columns whose values are in frames of their own. The record has NULL for them.
    pub large: Vec<(usize, Frame)>,
}

/// A table's file, open for reading.
pub struct Source {
    /// `None` if the table has no file yet, or has lost it.
    file: Option<Box<dyn VolumeFile>>,
    name: String,
    salt: u32,
    /// Whether to go on past damage, with the rows that are left.
    pub skips_damage: bool,
    /// The first damage that was skipped.
    pub skipped: Option<String>,
    /// The first damage that a header's second copy has made good.
    pub mended: Option<String>,
}

impl Source {
    pub fn open(volume: &dyn Volume, id: TableId, table: &StoredTable) -> io::Result<Self> {
        let name = table.extent.file_name(id);
        let file = match table.extent.len {
            0 => None,
            _ => volume.open_existing(&name, Access::Read)?,
        };
        let salt = table.extent.salt;
        Ok(Self { file, name, salt, skips_damage: false, skipped: None, mended: None })
    }

    pub fn has_file(&self) -> bool {
        self.file.is_some()
    }

    /// Fills `out` with a frame's payload.
    pub fn payload(&self, frame: &Frame, out: &mut [u8]) -> Result<()> {
        self.read(frame.offset, out)?;
        if frame.header.matches(out) { Ok(()) } else { Err(self.fails_at(frame.offset)) }
    }

    /// Gives `None` for damage that is to be skipped.
    pub fn tolerate<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(fault @ (Fault::Damage(_) | Fault::Io(_))) if self.skips_damage => {
                self.skipped.get_or_insert_with(|| fault.to_string());
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let file = self.file.as_ref().ok_or_else(|| Fault::damage(&self.name, "is missing"))?;
        file.read_at(offset, out).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => Fault::damage(&self.name, "is shorter than it was"),
            _ => cause.into(),
        })
    }

    fn fails_at(&self, offset: u64) -> Fault {
        Fault::damage(&self.name, format_args!("fails its checksum at byte {offset}"))
    }

    fn malformed(&self) -> Fault {
        Fault::damage(&self.name, "has malformed rows")
    }

    /// Reads the header of the frame that `bytes` starts with, and moves past the frame.
    fn frame(&mut self, bytes: &mut Range<u64>) -> Result<Frame> {
        let mut headers = [0; HEADERS_BYTES];
        self.read(bytes.start, &mut headers)?;
        let (header, copies_differ) =
            Header::read(&headers, self.salt).ok_or_else(|| self.fails_at(bytes.start))?;
        if copies_differ && self.mended.is_none() {
            self.mended = Some(self.fails_at(bytes.start).to_string());
        }
        let offset = bytes.start + HEADERS_BYTES as u64;
        bytes.start = offset + u64::from(header.len);
        Ok(Frame { header, offset })
    }

    /// Where the frames of each run are, in the first `len` bytes.
    fn runs(&mut self, len: u64) -> Result<Vec<Range<u64>>> {
        let (mut runs, mut start) = (Vec::new(), 0);
        while start < len {
            let frame = self.frame(&mut (start..len));
            let run = self.tolerate(frame)?.filter(|frame| frame.header.kind == frame::Kind::Run);
            let end = start + run.map_or(1, |frame| frame.header.number.max(1));
            runs.extend(run.map(|frame| frame.offset..end));
            start = end.next_multiple_of(BLOCK as u64);
        }
        Ok(runs)
    }
}

/// The next operation of one run.
#[derive(Default)]
struct Cursor {
    /// Later runs have greater ones.
    order: usize,
    /// The frames that have not been read.
    frames: Range<u64>,
    /// The operations of the frame being read, and where the present one starts.
    operations: Vec<u8>,
    at: usize,
    operation: Decoded,
    large: Vec<Frame>,
    /// Set until the merge reaches the run, which then knows only its first key.
    is_parked: bool,
}

impl Cursor {
    /// Moves to the next operation, and says whether there is one.
    fn advance(
        &mut self,
        source: &mut Source,
        table: &StoredTable,
        format: &RowFormat,
    ) -> Result<bool> {
        self.at += std::mem::take(&mut self.operation.len);
        while self.at == self.operations.len() {
            self.at = 0;
            self.operations.clear();
            if self.frames.is_empty() {
                return Ok(false);
            }
            let frame = source.frame(&mut self.frames);
            let Some(frame) = source.tolerate(frame)? else { return Ok(false) };
            // The values of a frame that was skipped are skipped too.
            if frame.header.kind != frame::Kind::Operations {
                continue;
            } else if frame.header.number > table.definition_version {
                return Err(Fault::damage(&source.name, "has rows of a later definition"));
            }
            self.operations.resize(frame.header.len as usize, 0);
            let read = source.payload(&frame, &mut self.operations);
            if source.tolerate(read)?.is_none() {
                self.operations.clear();
            }
        }
        let decoded = format.decode(&self.operations[self.at..], &mut self.operation);
        decoded.ok_or_else(|| source.malformed())?;
        self.large.clear();
        for _ in &self.operation.large {
            let frame = source.frame(&mut self.frames);
            let Some(frame) = source.tolerate(frame)? else { return Ok(false) };
            self.large.push(frame);
        }
        Ok(true)
    }

    /// Applies the operation to `row`, and says whether the row then exists.
    fn apply(&self, row: &mut StoredRow, exists: bool, width: usize) -> Option<bool> {
        let Decoded { kind, large, len, body, .. } = &self.operation;
        let body = &self.operations[self.at..][*body..*len];
        match kind {
            Kind::Delete => return Some(false),
            Kind::Patch if !exists => return Some(false),
            Kind::Put => {
                body.clone_into(&mut row.record);
                row.large.clear();
            }
            Kind::Patch => {
                let (mut cells, mut patch, mut record) = (Vec::new(), Vec::new(), Vec::new());
                read_record(&row.record, width, &mut cells)?;
                read_patch(body, &mut patch)?;
                for (column, cell) in patch {
                    cells[column] = cell;
                    row.large.retain(|&(other, _)| other != column);
                }
                cells.into_iter().for_each(|cell| cell.write(&mut record));
                row.record = record;
            }
        }
        row.large.extend(large.iter().copied().zip(self.large.iter().copied()));
        Some(true)
    }
}

/// The heap gives its greatest first, so the least key of the earliest run is the greatest.
impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        (&other.operation.key, other.order).cmp(&(&self.operation.key, self.order))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}

/// Calls `each` with the table's rows in key order, and gives their number.
pub fn read_rows(
    source: &mut Source,
    table: &StoredTable,
    mut each: impl FnMut(&StoredRow, &mut Source) -> Result<()>,
) -> Result<u64> {
    if let Some(lost) = &table.lost {
        source.tolerate::<()>(Err(Fault::Damage(lost.clone())))?;
    }
    let format = RowFormat::of(&table.def);
    let mut cursors = open_runs(source, table, &format)?;
    let (mut row, mut rows) = (StoredRow::default(), 0);
    while let Some(first) = cursors.peek() {
        if first.operation.key <= row.key {
            return Err(source.malformed());
        }
        row.key.clone_from(&first.operation.key);
        let mut exists = false;
        while let Some(mut cursor) = cursors.peek_mut().filter(|top| top.operation.key == row.key) {
            if std::mem::take(&mut cursor.is_parked) && !cursor.advance(source, table, &format)? {
                PeekMut::pop(cursor);
                continue;
            }
            exists =
                cursor.apply(&mut row, exists, format.width()).ok_or_else(|| source.malformed())?;
            if !cursor.advance(source, table, &format)? {
                PeekMut::pop(cursor);
            }
        }
        if exists {
            each(&row, source)?;
            rows += 1;
        }
    }
    if rows != table.counts.rows {
        let what = format_args!("has {rows} rows in place of {}", table.counts.rows);
        source.tolerate::<()>(Err(Fault::damage(&source.name, what)))?;
    }
    Ok(rows)
}

/// A cursor for each run of the file, and one for the operations that are still in the journal.
fn open_runs(
    source: &mut Source,
    table: &StoredTable,
    format: &RowFormat,
) -> Result<BinaryHeap<Box<Cursor>>> {
    let mut cursors = BinaryHeap::new();
    for (order, frames) in source.runs(table.extent.len)?.into_iter().enumerate() {
        let mut first = Cursor { frames: frames.clone(), ..Cursor::default() };
        // The runs of a load do not overlap, so few of them need a frame in memory at once.
        if first.advance(source, table, format)? {
            let operation = Decoded { key: first.operation.key, ..Decoded::default() };
            let parked = Cursor { order, frames, operation, is_parked: true, ..Cursor::default() };
            cursors.push(Box::new(parked));
        }
    }
    let operations = format.sorted(&table.recent).ok_or_else(|| source.malformed())?.concat();
    let mut recent = Cursor { order: usize::MAX, operations, ..Cursor::default() };
    if recent.advance(source, table, format)? {
        cursors.push(Box::new(recent));
    }
    Ok(cursors)
}
