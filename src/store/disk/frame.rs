//! The unit that every file is made of: a header, the same header again, and a payload.
//!
//! With two headers, damage in one place still leaves it known whose payload that was, and where the
//! next frame starts. A header's checksum starts from a random salt, so that neither an old frame nor
//! a user's value that imitates one is taken for part of the file.

use bytemuck::{Pod, Zeroable};

pub const HEADERS_BYTES: usize = 2 * size_of::<Stored>();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The whole catalogue.
    Catalog = 1,
    /// The number of a commit that was synced.
    Acknowledged = 2,
    /// A change to the catalogue, in the journal. Its payload is there twice.
    Change = 3,
    /// A table's row operations, in the journal.
    Rows = 4,
    /// The start of a sorted run, in a table's file.
    Run = 5,
    /// Some of a run's operations.
    Operations = 6,
    /// A large value of the operation before it.
    Value = 7,
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub kind: Kind,
    /// In the journal, whether the frame ends its commit.
    pub is_last: bool,
    pub table: u64,
    /// In the journal, the commit. For a run, its bytes. Within a run, the version of the definition.
    pub number: u64,
    /// Of the payload.
    pub len: u32,
    pub checksum: u32,
}

/// A header as it is stored. All numbers are little-endian.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Stored {
    /// Of all that follows it.
    own_checksum: [u8; 4],
    kind: u8,
    is_last: u8,
    unused: [u8; 2],
    table: [u8; 8],
    number: [u8; 8],
    len: [u8; 4],
    checksum: [u8; 4],
}

impl Stored {
    fn expected_checksum(&self, salt: u32) -> [u8; 4] {
        let mut hasher = crc32fast::Hasher::new_with_initial(salt);
        hasher.update(&bytemuck::bytes_of(self)[4..]);
        hasher.finalize().to_le_bytes()
    }
}

impl Header {
    pub fn new(kind: Kind, table: u64, number: u64, payload: &[u8]) -> Self {
        let len = payload.len().try_into().expect("a row is far smaller than 4 GiB");
        Self { kind, is_last: false, table, number, len, checksum: crc32fast::hash(payload) }
    }

    /// Both copies.
    pub fn bytes(&self, salt: u32) -> [u8; HEADERS_BYTES] {
        let mut stored = Stored {
            kind: self.kind as u8,
            is_last: self.is_last.into(),
            table: self.table.to_le_bytes(),
            number: self.number.to_le_bytes(),
            len: self.len.to_le_bytes(),
            checksum: self.checksum.to_le_bytes(),
            ..Stored::zeroed()
        };
        stored.own_checksum = stored.expected_checksum(salt);
        bytemuck::cast([stored; 2])
    }

    /// A sound copy of the header, and whether the other differs.
    pub fn read(bytes: &[u8; HEADERS_BYTES], salt: u32) -> Option<(Self, bool)> {
        use Kind::*;
        let copies: [Stored; 2] = bytemuck::cast(*bytes);
        let stored =
            copies.iter().find(|copy| copy.own_checksum == copy.expected_checksum(salt))?;
        let kinds = [Catalog, Acknowledged, Change, Rows, Run, Operations, Value];
        let header = Self {
            kind: kinds.into_iter().find(|&kind| kind as u8 == stored.kind)?,
            is_last: stored.is_last != 0,
            table: u64::from_le_bytes(stored.table),
            number: u64::from_le_bytes(stored.number),
            len: u32::from_le_bytes(stored.len),
            checksum: u32::from_le_bytes(stored.checksum),
        };
        let (first, second) = bytes.split_at(HEADERS_BYTES / 2);
        Some((header, first != second))
    }

    pub fn matches(&self, payload: &[u8]) -> bool {
        crc32fast::hash(payload) == self.checksum
    }
}

/// The bytes of a file that notes the last acknowledged `commit`. It is a frame with no payload.
pub fn acknowledgement(commit: u64) -> [u8; HEADERS_BYTES] {
    Header::new(Kind::Acknowledged, 0, commit, &[]).bytes(0)
}

/// The commit in such a file, if nothing in it is damaged.
pub fn read_acknowledgement(bytes: &[u8]) -> Option<u64> {
    let (headers, payload) = bytes.split_first_chunk()?;
    let (header, copies_differ) = Header::read(headers, 0)?;
    (!copies_differ && header.kind == Kind::Acknowledged && header.matches(payload))
        .then_some(header.number)
}
