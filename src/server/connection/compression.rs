//! Sends and receives the frames of the compressed protocol.
//!
//! Both directions work a slice at a time, so a frame of 16 MiB does not hold a worker. What a
//! client sends is decompressed only as fast as it is asked for, so the limits on packets and on
//! memory apply to it as they do without compression.

use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::stream::{Patience, Stream};
use crate::server::mysql::compressed::{
    self, Algorithm, Compressor, Decompressor, HEADER, Header, Progress, damaged,
};
use crate::sql::{SqlError, Waiting, WorkingMemory};

/// A shorter frame is sent as it is, since it fits one network packet either way.
const LEAST_COMPRESSED: usize = 512;
/// The most plain bytes that are handled between two chances to yield.
const SLICE: usize = 64 << 10;
/// How much is read from the socket at a time.
const INPUT_BUFFER: usize = 4 << 10;
/// How many steps may give no plain byte before other tasks get a turn.
const EMPTY_STEPS: usize = 32;

/// One connection's compression.
pub(super) struct Compression {
    algorithm: Algorithm,
    /// The number of the next frame, in either direction.
    pub(super) sequence: u8,
    input: [u8; INPUT_BUFFER],
    unread: Range<usize>,
    arriving: Option<Arriving>,
}

/// What is left of the frame that is being received.
struct Arriving {
    length: usize,
    plain_length: usize,
    /// None if the frame is not compressed.
    decompressor: Option<Decompressor>,
    memory: Waiting,
    /// The last plain byte waits here for the checksum, so a damaged command never becomes whole.
    last_byte: Option<u8>,
}

impl Compression {
    pub(super) fn new(algorithm: Algorithm) -> Self {
        Self { algorithm, sequence: 0, input: [0; INPUT_BUFFER], unread: 0..0, arriving: None }
    }

    /// Reads at least one plain byte, and none past the end of its frame.
    pub(super) fn poll_read(
        &mut self,
        stream: &mut Stream,
        cx: &mut Context<'_>,
        into: &mut [u8],
        memory: &Arc<WorkingMemory>,
    ) -> Poll<Result<usize, SqlError>> {
        for _ in 0..EMPTY_STEPS {
            let Some(arriving) = &mut self.arriving else {
                if !self.start_frame() {
                    ready!(self.poll_fill(stream, cx))?;
                }
                continue;
            };
            let progress = arriving.step(&self.input[self.unread.clone()], into, memory)?;
            self.unread.start += progress.read;
            let needs_input = arriving.length > 0 && self.unread.is_empty();
            if progress.is_done {
                self.arriving = None;
            }
            if progress.written > 0 {
                return Poll::Ready(Ok(progress.written));
            } else if needs_input {
                ready!(self.poll_fill(stream, cx))?;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Takes the next header, if all of it has arrived.
    fn start_frame(&mut self) -> bool {
        let Some(&header) = self.input[self.unread.clone()].first_chunk() else { return false };
        let Header { length, sequence, plain_length } = Header::parse(header);
        self.unread.start += HEADER;
        self.sequence = sequence.wrapping_add(1);
        self.arriving = Some(Arriving {
            length,
            plain_length: if plain_length == 0 { length } else { plain_length },
            decompressor: (plain_length > 0).then(|| Decompressor::new(self.algorithm)),
            memory: Waiting::default(),
            last_byte: None,
        });
        true
    }

    fn poll_fill(
        &mut self,
        stream: &mut Stream,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), SqlError>> {
        self.input.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        let space = &mut self.input[self.unread.end..];
        stream.poll_read(cx, space).map_ok(|count| self.unread.end += count)
    }

    /// Sends whole `packets`.
    pub(super) async fn send(
        &mut self,
        stream: &mut Stream,
        packets: &[u8],
        patience: &Patience<'_>,
    ) -> Result<(), SqlError> {
        for (index, plain) in compressed::frames(packets).enumerate() {
            if index > 0 {
                crate::yield_if_needed().await;
            }
            let mut header =
                Header { length: plain.len(), sequence: self.sequence, plain_length: 0 };
            self.sequence = self.sequence.wrapping_add(1);
            // A frame may always be sent as it is, which takes no memory.
            let mut memory = Waiting::default();
            if plain.len() < LEAST_COMPRESSED {
                stream.send(&[&header.bytes(), plain].concat(), patience).await?;
            } else if memory.grow_to(memory_to_compress(plain), patience.memory).is_ok()
                && let Some(mut frame) = compress(self.algorithm, plain).await
            {
                memory.shrink_to(frame.capacity());
                (header.length, header.plain_length) = (frame.len() - HEADER, plain.len());
                frame[..HEADER].copy_from_slice(&header.bytes());
                stream.send(&frame, patience).await?;
            } else {
                memory.shrink_to(0);
                stream.send(&header.bytes(), patience).await?;
                stream.send(plain, patience).await?;
            }
        }
        Ok(())
    }
}

impl Arriving {
    /// Turns the start of `input` into plain bytes.
    fn step(
        &mut self,
        input: &[u8],
        into: &mut [u8],
        memory: &Arc<WorkingMemory>,
    ) -> Result<Progress, SqlError> {
        let (input, room) = (&input[..input.len().min(self.length)], into.len().min(SLICE));
        let mut progress = match &mut self.decompressor {
            Some(decompressor) => {
                let progress = decompressor.step(input, &mut into[..room])?;
                if !progress.is_done {
                    self.memory.grow_to(decompressor.memory(), memory)?;
                }
                progress
            }
            None => {
                let count = input.len().min(room);
                into[..count].copy_from_slice(&input[..count]);
                Progress { read: count, written: count, is_done: count == self.length }
            }
        };
        let wrong_length = || damaged("its length is not the one in its header");
        self.length -= progress.read;
        self.plain_length =
            self.plain_length.checked_sub(progress.written).ok_or_else(wrong_length)?;
        let is_stuck =
            progress.read + progress.written == 0 && (self.length == 0 || !input.is_empty());
        match progress.is_done {
            true if self.length + self.plain_length > 0 => return Err(wrong_length()),
            false if is_stuck => return Err(damaged("it is cut short")),
            true => {
                if let Some(byte) = self.last_byte {
                    (into[0], progress.written) = (byte, 1);
                }
            }
            false => {
                if self.plain_length == 0 && progress.written > 0 {
                    progress.written -= 1;
                    self.last_byte = Some(into[progress.written]);
                }
            }
        }
        Ok(progress)
    }
}

/// A frame of several slices keeps its compressor while other tasks run.
fn memory_to_compress(plain: &[u8]) -> usize {
    plain.len() + if plain.len() > SLICE { Compressor::MEMORY } else { 0 }
}

/// Room for a header and then `plain` compressed, unless that would be no shorter.
async fn compress(algorithm: Algorithm, mut plain: &[u8]) -> Option<Vec<u8>> {
    let mut compressor = Compressor::borrow(algorithm);
    let (mut frame, mut end) = (vec![0; plain.len()], HEADER);
    let is_shorter = loop {
        let slice = &plain[..plain.len().min(SLICE)];
        let progress = compressor.step(slice, slice.len() == plain.len(), &mut frame[end..])?;
        (plain, end) = (&plain[progress.read..], end + progress.written);
        if progress.is_done || end == frame.len() {
            break progress.is_done;
        }
        crate::yield_if_needed().await;
    };
    compressor.give_back();
    frame.truncate(end);
    is_shorter.then_some(frame)
}
