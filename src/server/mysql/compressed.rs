//! The compressed protocol. It carries the stream of packets in frames that are each compressed
//! alone, so a connection keeps no compressor between them.

use std::cell::Cell;

use flate2::{Compress, Decompress, FlushCompress, FlushDecompress, Status};
use zstd_safe::zstd_sys::ZSTD_EndDirective;
use zstd_safe::{CCtx, CParameter, DCtx, DParameter, InBuffer, OutBuffer, ResetDirective};

use super::capability::Capabilities;
use super::frame;
use crate::sql::SqlError;

/// The bytes before each frame: its length, its sequence number and its length once decompressed.
pub const HEADER: usize = 7;
/// Packets share a frame up to this length.
const SHARED_FRAME: usize = 64 << 10;
/// The longest frame that is sent: over half of the longest fragment.
const LONGEST_FRAME: usize = 9 << 20;
/// Both algorithms run at their fastest, since a worker's time is every client's.
const LEVEL: u8 = 1;
/// How far back zstd looks, as a power of two: in what is sent, and at most in what is received.
const ZSTD_WINDOW_SENT: u32 = 17;
const ZSTD_WINDOW_RECEIVED: u32 = 24;

/// How frames are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// What every client that compresses has.
    Zlib,
    /// Added in MySQL 8.0.18.
    Zstd,
}

impl Algorithm {
    /// The one that a login agreed on. A client that offers both expects zlib.
    pub fn of(agreed: Capabilities) -> Option<Self> {
        if agreed.has(Capabilities::ZLIB) {
            Some(Self::Zlib)
        } else {
            agreed.has(Capabilities::ZSTD).then_some(Self::Zstd)
        }
    }
}

/// What precedes a frame.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    /// The bytes that follow.
    pub length: usize,
    /// Frames are numbered apart from the packets in them.
    pub sequence: u8,
    /// What the bytes decompress to, or 0 if they are not compressed.
    pub plain_length: usize,
}

impl Header {
    /// Reads a header.
    pub fn parse([a, b, c, sequence, d, e, f]: [u8; HEADER]) -> Self {
        let (length, sequence) = frame::parse_header([a, b, c, sequence]);
        Self { length, sequence, plain_length: u32::from_le_bytes([d, e, f, 0]) as usize }
    }

    /// The header as it is sent.
    pub fn bytes(self) -> [u8; HEADER] {
        let [a, b, c, _] = (self.length as u32).to_le_bytes();
        let [d, e, f, _] = (self.plain_length as u32).to_le_bytes();
        [a, b, c, self.sequence, d, e, f]
    }
}

/// Cuts whole `packets` into the contents of frames.
///
/// The protocol allows a cut anywhere, but Connector/Python fails on a packet that is in more than
/// two frames, and on a header that is in two.
pub fn frames(mut packets: &[u8]) -> impl Iterator<Item = &[u8]> {
    let runs = std::iter::from_fn(move || {
        let mut end = 0;
        while let Some(&header) = packets[end..].first_chunk() {
            let next = end + frame::HEADER + frame::parse_header(header).0;
            if end > 0 && next > SHARED_FRAME {
                break;
            }
            end = next;
        }
        packets.split_off(..end).filter(|run| !run.is_empty())
    });
    runs.flat_map(|run| run.chunks(LONGEST_FRAME))
}

/// What one step of compression or decompression did.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// Bytes taken from the input.
    pub read: usize,
    /// Bytes put in the output.
    pub written: usize,
    /// Whether the frame's compressed stream has ended.
    pub is_done: bool,
}

/// Compresses one frame at a time.
pub enum Compressor {
    #[doc(hidden)]
    Zlib(Compress),
    #[doc(hidden)]
    Zstd(CCtx<'static>),
}

thread_local! {
    /// One for each algorithm. Making one costs more than compressing a short result.
    static SPARE: [Cell<Option<Compressor>>; 2] = const { [Cell::new(None), Cell::new(None)] };
}

/// Frees the compressors that this worker keeps for connections to borrow.
pub(in crate::server) fn free_spare_compressors() {
    SPARE.with(|spares| spares.iter().for_each(|spare| spare.set(None)));
}

impl Compressor {
    /// About how many bytes one takes.
    pub const MEMORY: usize = 512 << 10;

    /// The worker's compressor, or else a new one.
    pub fn borrow(algorithm: Algorithm) -> Self {
        SPARE.with(|spares| spares[algorithm as usize].take()).unwrap_or_else(|| match algorithm {
            Algorithm::Zlib => {
                Self::Zlib(Compress::new(flate2::Compression::new(LEVEL.into()), true))
            }
            Algorithm::Zstd => {
                let mut context = CCtx::create();
                let level = CParameter::CompressionLevel(LEVEL.into());
                for parameter in [level, CParameter::WindowLog(ZSTD_WINDOW_SENT)] {
                    context.set_parameter(parameter).expect("the value is in zstd's range");
                }
                Self::Zstd(context)
            }
        })
    }

    /// Leaves it with the worker, ready for another frame.
    pub fn give_back(mut self) {
        let algorithm = match &mut self {
            Self::Zlib(zlib) => {
                zlib.reset();
                Algorithm::Zlib
            }
            Self::Zstd(context) => {
                context.reset(ResetDirective::SessionOnly).expect("a session can always be reset");
                Algorithm::Zstd
            }
        };
        SPARE.with(|spares| spares[algorithm as usize].set(Some(self)));
    }

    /// Compresses some of `input`, which `is_last` if nothing follows it in the frame.
    pub fn step(&mut self, input: &[u8], is_last: bool, output: &mut [u8]) -> Option<Progress> {
        match self {
            Self::Zlib(zlib) => {
                let flush = if is_last { FlushCompress::Finish } else { FlushCompress::None };
                let before = (zlib.total_in(), zlib.total_out());
                let status = zlib.compress(input, output, flush).ok()?;
                Some(zlib_progress(before, (zlib.total_in(), zlib.total_out()), status))
            }
            Self::Zstd(context) => {
                use ZSTD_EndDirective::{ZSTD_e_continue, ZSTD_e_end};
                let (mut input, mut output) = (InBuffer::around(input), OutBuffer::around(output));
                let directive = if is_last { ZSTD_e_end } else { ZSTD_e_continue };
                let left = context.compress_stream2(&mut output, &mut input, directive).ok()?;
                let is_done = is_last && left == 0;
                Some(Progress { read: input.pos(), written: output.pos(), is_done })
            }
        }
    }
}

/// Decompresses one frame.
pub enum Decompressor {
    #[doc(hidden)]
    Zlib(Decompress),
    #[doc(hidden)]
    Zstd(DCtx<'static>),
}

impl Decompressor {
    /// One for a new frame.
    pub fn new(algorithm: Algorithm) -> Self {
        match algorithm {
            Algorithm::Zlib => Self::Zlib(Decompress::new(true)),
            Algorithm::Zstd => {
                let mut context = DCtx::create();
                let window = DParameter::WindowLogMax(ZSTD_WINDOW_RECEIVED);
                context.set_parameter(window).expect("the value is in zstd's range");
                Self::Zstd(context)
            }
        }
    }

    /// About how many bytes it takes now.
    pub fn memory(&self) -> usize {
        match self {
            Self::Zlib(_) => 48 << 10,
            Self::Zstd(context) => context.sizeof(),
        }
    }

    /// Decompresses some of `input`.
    pub fn step(&mut self, input: &[u8], output: &mut [u8]) -> Result<Progress, SqlError> {
        match self {
            Self::Zlib(zlib) => {
                let before = (zlib.total_in(), zlib.total_out());
                let status = zlib.decompress(input, output, FlushDecompress::None);
                let status = status.map_err(|_| damaged("it is not a sound zlib stream"))?;
                Ok(zlib_progress(before, (zlib.total_in(), zlib.total_out()), status))
            }
            Self::Zstd(context) => {
                let (mut input, mut output) = (InBuffer::around(input), OutBuffer::around(output));
                let left = context.decompress_stream(&mut output, &mut input);
                let left = left.map_err(|code| damaged(zstd_safe::get_error_name(code)))?;
                Ok(Progress { read: input.pos(), written: output.pos(), is_done: left == 0 })
            }
        }
    }
}

/// The arguments are the totals read and written.
fn zlib_progress(before: (u64, u64), after: (u64, u64), status: Status) -> Progress {
    let (read, written) = ((after.0 - before.0) as usize, (after.1 - before.1) as usize);
    Progress { read, written, is_done: status == Status::StreamEnd }
}

/// The error for a frame that cannot be decompressed.
pub fn damaged(problem: &str) -> SqlError {
    SqlError::new(1157, "08S01", format!("Couldn't uncompress communication packet: {problem}"))
}
