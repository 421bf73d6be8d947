//! Cuts a byte stream into packets and back. A packet of 16 MiB or more travels in fragments.

use std::ops::Range;

use crate::sql::WorkingMemory;

/// The bytes before each fragment: its length and its sequence number.
pub const HEADER: usize = 4;
/// A fragment of this length is followed by another.
pub const FULL_FRAGMENT: usize = 0xff_ffff;

/// What a buffer starts with, so that idle connections stay small.
const INITIAL_BUFFER: usize = 2 << 10;
/// An outbox that grew past this is given back once it is empty.
const KEPT_BUFFER: usize = 1 << 20;

/// A fragment's length and sequence number.
pub fn parse_header([a, b, c, sequence]: [u8; HEADER]) -> (usize, u8) {
    (u32::from_le_bytes([a, b, c, 0]) as usize, sequence)
}

fn header(length: usize, sequence: u8) -> [u8; HEADER] {
    (length as u32 | u32::from(sequence) << 24).to_le_bytes()
}

/// What the front of an [`Inbox`] holds.
#[derive(Debug, PartialEq, Eq)]
pub enum Arrival {
    /// Too few bytes to tell.
    Partial,
    /// A whole command, at this place for [`Inbox::payload`], and its last sequence number.
    Command(Range<usize>, u8),
    /// The start of a command that is over the limit, and the last sequence number seen.
    TooLarge(u8),
    /// A fragment with this wrong sequence number.
    OutOfOrder(u8),
}

/// Bytes received and not yet handled. It grows with what arrives, never with what is announced.
#[derive(Default)]
pub struct Inbox {
    buffer: Vec<u8>,
    unread: Range<usize>,
}

impl Inbox {
    /// Whether no part of a command is waiting.
    pub fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }

    /// The size of the buffer after the next [`Self::space`]. An idle one draws on no budget.
    #[inline]
    pub fn next_size(&self) -> usize {
        match self.buffer.len() {
            size if self.is_empty() && size > WorkingMemory::UNCOUNTED => INITIAL_BUFFER,
            size if self.unread.len() == size => (size * 2).max(INITIAL_BUFFER),
            size => size,
        }
    }

    /// The sequence number of the fragment that is arriving.
    pub fn sequence(&self) -> u8 {
        (self.unread.len() / (HEADER + FULL_FRAGMENT)) as u8
    }

    /// Room for the next read. It ends the life of the last command's payload.
    #[inline]
    pub fn space(&mut self) -> &mut [u8] {
        let size = self.next_size();
        if self.is_empty() {
            self.unread = 0..0;
            if self.buffer.len() > size {
                self.buffer = Vec::new();
            }
        } else if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        if self.buffer.len() < size {
            self.buffer.resize(size, 0);
        }
        &mut self.buffer[self.unread.end..]
    }

    /// Records that a read put `count` bytes into [`Self::space`].
    pub fn received(&mut self, count: usize) {
        self.unread.end += count;
    }

    /// Takes the next command, if it is whole and at most `limit` bytes long.
    #[inline]
    pub fn next_command(&mut self, limit: usize) -> Arrival {
        let (mut at, mut total, mut fragments) = (self.unread.start, 0, 0);
        loop {
            let Some(&header) = self.buffer[at..self.unread.end].first_chunk() else {
                return Arrival::Partial;
            };
            let (length, sequence) = parse_header(header);
            (at, total) = (at + HEADER + length, total + length);
            if sequence != fragments as u8 {
                return Arrival::OutOfOrder(sequence);
            } else if total > limit {
                return Arrival::TooLarge(sequence);
            } else if at > self.unread.end {
                return Arrival::Partial;
            }
            fragments += 1;
            if length < FULL_FRAGMENT {
                let start = std::mem::replace(&mut self.unread.start, at) + HEADER;
                for fragment in 1..fragments {
                    let from = start + fragment * (FULL_FRAGMENT + HEADER);
                    let to = start + fragment * FULL_FRAGMENT;
                    self.buffer.copy_within(from..at.min(from + FULL_FRAGMENT), to);
                }
                return Arrival::Command(start..start + total, sequence);
            }
        }
    }

    /// The bytes of the command that was taken last.
    pub fn payload(&self, place: Range<usize>) -> &[u8] {
        &self.buffer[place]
    }
}

/// Packets waiting to be sent.
#[derive(Default)]
pub struct Outbox {
    pub(super) bytes: Vec<u8>,
    /// Where the header of the open packet is.
    open: usize,
    pub(super) sequence: u8,
}

impl Outbox {
    /// Makes the next packet answer the one with `sequence`.
    pub fn reply_to(&mut self, sequence: u8) {
        self.sequence = sequence.wrapping_add(1);
    }

    /// The sequence number of the next packet, in either direction.
    pub fn sequence(&self) -> u8 {
        self.sequence
    }

    /// The bytes to send.
    pub fn pending(&self) -> &[u8] {
        &self.bytes
    }

    /// Forgets the bytes, once they are sent.
    pub fn clear(&mut self) {
        self.bytes.clear();
        if self.bytes.capacity() > KEPT_BUFFER {
            self.bytes = Vec::new();
        }
    }

    /// Adds the packet whose payload `write` appends.
    #[inline]
    pub(super) fn packet(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.begin();
        write(&mut self.bytes);
        self.end();
    }

    #[inline]
    pub(super) fn begin(&mut self) {
        self.open = self.bytes.len();
        self.bytes.extend_from_slice(&[0; HEADER]);
    }

    /// The payload of the open packet, so far.
    pub(super) fn payload_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.open + HEADER..]
    }

    pub(super) fn cancel(&mut self) {
        self.bytes.truncate(self.open);
    }

    #[inline]
    pub(super) fn end(&mut self) {
        let length = self.bytes.len() - self.open - HEADER;
        if length >= FULL_FRAGMENT {
            return self.end_in_fragments();
        }
        self.bytes[self.open..][..HEADER].copy_from_slice(&header(length, self.sequence));
        self.sequence = self.sequence.wrapping_add(1);
    }

    #[cold]
    fn end_in_fragments(&mut self) {
        let payload = self.bytes.split_off(self.open + HEADER);
        self.cancel();
        let fragments = payload.chunks_exact(FULL_FRAGMENT);
        // The last fragment is a short one, even if that makes it empty.
        let last = fragments.remainder();
        for fragment in fragments.chain([last]) {
            self.bytes.extend_from_slice(&header(fragment.len(), self.sequence));
            self.bytes.extend_from_slice(fragment);
            self.sequence = self.sequence.wrapping_add(1);
        }
    }
}
