//! Cuts a byte stream into packets and back. A packet of 16 MiB or more travels in fragments.

use std::cell::Cell;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use crate::sql::{SqlError, Waiting, WorkingMemory};

/// The bytes before each fragment: its length and its sequence number.
pub const HEADER: usize = 4;
/// A fragment of this length is followed by another.
pub const FULL_FRAGMENT: usize = 0xff_ffff;

/// What a buffer starts with, so that idle connections stay small.
pub const INITIAL_BUFFER: usize = 2 << 10;
/// The most that a buffer for incoming bytes grows at a time. The page faults of much more would
/// hold up the worker.
pub const GROWTH: usize = 256 << 10;

/// A fragment's length and sequence number.
pub fn parse_header([a, b, c, sequence]: [u8; HEADER]) -> (usize, u8) {
    (u32::from_le_bytes([a, b, c, 0]) as usize, sequence)
}

fn header(length: usize, sequence: u8) -> [u8; HEADER] {
    (length as u32 | u32::from(sequence) << 24).to_le_bytes()
}

/// The first of whole `packets`, with all its fragments and their headers.
pub fn first_packet(packets: &[u8]) -> &[u8] {
    let mut end = 0;
    while let Some(&header) = packets[end..].first_chunk() {
        let (length, _) = parse_header(header);
        end += HEADER + length;
        if length < FULL_FRAGMENT {
            break;
        }
    }
    &packets[..end]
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

    /// The size of the buffer after the next [`Self::space`].
    #[inline]
    pub fn next_size(&self) -> usize {
        match self.buffer.len() {
            size if self.is_empty() && size > WorkingMemory::KEPT => WorkingMemory::KEPT,
            size if self.unread.len() == size => size + size.clamp(INITIAL_BUFFER, GROWTH),
            size => size,
        }
    }

    /// Frees the buffer, if nothing is in it.
    pub fn shrink(&mut self) {
        if self.is_empty() {
            *self = Self::default();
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

    /// Takes the next command, if it is whole and at most `limit` bytes long. Its fragments must
    /// be numbered from 0 if it `checks_order`.
    #[inline]
    pub fn next_command(&mut self, limit: usize, checks_order: bool) -> Arrival {
        let (mut at, mut total, mut fragments) = (self.unread.start, 0, 0);
        loop {
            let Some(&header) = self.buffer[at..self.unread.end].first_chunk() else {
                return Arrival::Partial;
            };
            let (length, sequence) = parse_header(header);
            (at, total) = (at + HEADER + length, total + length);
            if sequence != fragments as u8 && checks_order {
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

thread_local! {
    /// An empty buffer that is too large for an idle connection to keep.
    static SPARE: Cell<Option<Vec<u8>>> = const { Cell::new(None) };
}

/// Frees the buffer that this worker keeps for outboxes to borrow.
pub(in crate::server) fn free_spare_buffer() {
    SPARE.take();
}

/// Packets waiting to be sent.
#[derive(Default)]
pub struct Outbox {
    pub(super) bytes: Vec<u8>,
    /// Where the header of the open packet is.
    open: usize,
    pub(super) sequence: u8,
    /// Whether the bytes are not the last of their result.
    expects_more: bool,
    /// Whether results go in the worker's buffer, because one has outgrown the connection's own.
    borrows: bool,
    /// The connection's own buffer, while `bytes` is the worker's.
    own: Vec<u8>,
    memory: Waiting,
}

impl Outbox {
    /// Makes the next packet answer the one with `sequence`.
    pub fn reply_to(&mut self, sequence: u8) {
        self.sequence = sequence.wrapping_add(1);
    }

    /// Gives the next packet this number.
    pub fn set_sequence(&mut self, sequence: u8) {
        self.sequence = sequence;
    }

    /// The sequence number of the next packet, in either direction.
    pub fn sequence(&self) -> u8 {
        self.sequence
    }

    /// The bytes to send.
    pub fn pending(&self) -> &[u8] {
        &self.bytes
    }

    /// The size of the buffer.
    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    /// Frees the buffer, if nothing is in it.
    pub fn shrink(&mut self) {
        self.bytes.shrink_to_fit();
    }

    /// Draws on `budget` for the bytes to send and `more`, until they are sent.
    pub fn reserve(&mut self, more: usize, budget: &Arc<WorkingMemory>) -> Result<(), SqlError> {
        self.memory.grow_to(self.resident() + more, budget)
    }

    /// How much of the buffer and `more` [`Self::reserve`] has not covered.
    #[inline]
    pub fn unreserved(&self, more: usize) -> usize {
        (self.resident() + more).saturating_sub(self.memory.bytes())
    }

    /// A small buffer is used again and again, so all of it may be resident.
    #[inline]
    fn resident(&self) -> usize {
        self.bytes.len().max(self.capacity().min(WorkingMemory::UNCOUNTED))
    }

    /// The bytes, for a caller that sends them later through [`Self::copy_packet`].
    pub fn into_packets(self) -> Vec<u8> {
        self.bytes
    }

    /// Adds a packet from [`first_packet`], and numbers it anew.
    pub fn copy_packet(&mut self, packet: &[u8]) {
        for fragment in packet.chunks(HEADER + FULL_FRAGMENT) {
            let payload = &fragment[HEADER..];
            self.bytes.extend_from_slice(&header(payload.len(), self.sequence));
            self.bytes.extend_from_slice(payload);
            self.sequence = self.sequence.wrapping_add(1);
        }
    }

    /// Goes on in the worker's buffer, if this connection's results tend to need it.
    #[inline]
    pub fn borrow_buffer(&mut self) {
        if self.borrows
            && self.bytes.capacity() <= WorkingMemory::KEPT
            && let Some(mut spare) = SPARE.take()
        {
            spare.append(&mut self.bytes);
            self.own = mem::replace(&mut self.bytes, spare);
        }
    }

    /// Keeps the buffer past the next [`Self::clear`], for the rest of a result.
    pub fn expect_more(&mut self) {
        self.expects_more = true;
    }

    /// Forgets the bytes, once they are sent.
    pub fn clear(&mut self) {
        self.bytes.clear();
        if self.bytes.capacity() > WorkingMemory::KEPT {
            self.release();
        } else {
            self.memory.shrink_to(0);
        }
    }

    #[cold]
    fn release(&mut self) {
        let is_huge = self.bytes.capacity() > WorkingMemory::UNCOUNTED;
        if !mem::take(&mut self.expects_more) || is_huge {
            let large = mem::replace(&mut self.bytes, mem::take(&mut self.own));
            if !is_huge {
                SPARE.set(Some(large));
                self.borrows = true;
            }
            self.memory.shrink_to(0);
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
        let start = self.open + HEADER;
        let length = self.bytes.len() - start;
        // The last fragment is a short one, even if that makes it empty.
        let last = length / FULL_FRAGMENT;
        self.bytes.resize(start + length + last * HEADER, 0);
        for fragment in (0..=last).rev() {
            let (from, sequence) =
                (fragment * FULL_FRAGMENT, self.sequence.wrapping_add(fragment as u8));
            let (size, to) = (FULL_FRAGMENT.min(length - from), start + from + fragment * HEADER);
            self.bytes.copy_within(start + from..start + from + size, to);
            self.bytes[to - HEADER..to].copy_from_slice(&header(size, sequence));
        }
        self.sequence = self.sequence.wrapping_add(last as u8).wrapping_add(1);
    }
}
