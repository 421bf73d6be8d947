//! A file that is a single frame, written and read a piece at a time, since it may be very large.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::Range;

use crc32fast::Hasher;

use super::frame::{HEADERS_BYTES, Header, Kind};
use super::volume::VolumeFile;

const PIECE_BYTES: usize = 256 << 10;

/// Writes a frame's payload to several files.
pub struct PayloadWriter<'a> {
    files: &'a [&'a dyn VolumeFile],
    offset: u64,
    checksum: Hasher,
}

impl Write for PayloadWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.files.iter().try_for_each(|file| file.write_at(self.offset, bytes))?;
        self.offset += bytes.len() as u64;
        self.checksum.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Gives each of the empty `files` a frame of what `fill` writes, and syncs it. Returns its size.
pub fn write(
    kind: Kind,
    number: u64,
    files: &[&dyn VolumeFile],
    fill: impl FnOnce(&mut BufWriter<PayloadWriter<'_>>) -> io::Result<()>,
) -> io::Result<u64> {
    let payload = PayloadWriter { files, offset: HEADERS_BYTES as u64, checksum: Hasher::new() };
    let mut out = BufWriter::with_capacity(PIECE_BYTES, payload);
    fill(&mut out)?;
    let PayloadWriter { offset: size, checksum, .. } = out.into_inner()?;
    let len = u32::try_from(size - HEADERS_BYTES as u64).or(Err(io::ErrorKind::FileTooLarge))?;
    let header = Header { len, checksum: checksum.finalize(), ..Header::new(kind, 0, number, &[]) };
    for file in files {
        file.write_at(0, &header.bytes(0))?;
        file.sync()?;
    }
    Ok(size)
}

/// A payload that has passed its checksum.
pub type Payload = BufReader<Part>;

/// Some bytes of a file.
pub struct Part {
    file: Box<dyn VolumeFile>,
    rest: Range<u64>,
}

impl Read for Part {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = (self.rest.end - self.rest.start).min(out.len() as u64);
        if len > 0 {
            self.file.read_at(self.rest.start, &mut out[..len as usize])?;
        }
        self.rest.start += len;
        Ok(len as usize)
    }
}

/// The number and the payload of the frame in `file`, if nothing in that is damaged.
pub fn verify(kind: Kind, file: Box<dyn VolumeFile>) -> io::Result<Option<(u64, Payload)>> {
    let (rest, mut headers) = (HEADERS_BYTES as u64..file.size()?, [0; HEADERS_BYTES]);
    if rest.is_empty() {
        return Ok(None);
    }
    file.read_at(0, &mut headers)?;
    let Some((header, false)) = Header::read(&headers, 0) else { return Ok(None) };
    let (mut part, mut checksum) = (Part { file, rest: rest.clone() }, Hasher::new());
    let mut piece = vec![0; PIECE_BYTES];
    while let len @ 1.. = part.read(&mut piece)? {
        checksum.update(&piece[..len]);
    }
    let is_sound = header.kind == kind && header.checksum == checksum.finalize();
    let payload = || BufReader::with_capacity(PIECE_BYTES, Part { rest, ..part });
    Ok(is_sound.then(|| (header.number, payload())))
}
