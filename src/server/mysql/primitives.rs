//! The protocol's integers and strings.

use crate::sql::SqlError;

/// A packet that does not follow the protocol, and the part of it that is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed(pub &'static str);

impl From<Malformed> for SqlError {
    #[cold]
    fn from(Malformed(problem): Malformed) -> Self {
        Self::new(1835, "HY000", format!("Malformed communication packet: {problem}"))
    }
}

/// Stands for NULL in place of a string.
pub(super) const NULL_VALUE: u8 = 0xfb;

const CUT_SHORT: Malformed = Malformed("it ends in the middle of a field");

/// The unread part of a packet.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn bytes(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(CUT_SHORT)
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (array, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*array)
    }

    pub(super) fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_le_bytes)
    }

    pub(super) fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_le_bytes)
    }

    pub(super) fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_le_bytes)
    }

    pub(super) fn length(&mut self) -> Result<usize, Malformed> {
        match self.u8()? {
            small @ 0..=250 => Ok(small.into()),
            0xfc => self.u16().map(usize::from),
            0xfd => self.array().map(|[a, b, c]| u32::from_le_bytes([a, b, c, 0]) as usize),
            0xfe => usize::try_from(u64::from_le_bytes(self.array()?)).or(Err(CUT_SHORT)),
            _ => Err(Malformed("a length is not valid")),
        }
    }

    /// A string after its length.
    pub(super) fn counted(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.length()?;
        self.bytes(length)
    }

    /// A string up to a zero byte, or up to the end, where some clients leave that byte out.
    pub(super) fn terminated(&mut self) -> &'a [u8] {
        let text = self.0.split(|&byte| byte == 0).next().unwrap_or_default();
        self.0 = self.0.get(text.len() + 1..).unwrap_or_default();
        text
    }
}

pub(super) fn name(bytes: &[u8]) -> Result<&str, Malformed> {
    std::str::from_utf8(bytes).or(Err(Malformed("a name is not UTF-8")))
}

#[inline]
pub(super) fn put_length(out: &mut Vec<u8>, length: u64) {
    let (mark, bytes) = match length {
        0..=250 => return out.push(length as u8),
        251..=0xffff => (0xfc, 2),
        0x1_0000..=0xff_ffff => (0xfd, 3),
        _ => (0xfe, 8),
    };
    out.push(mark);
    out.extend_from_slice(&length.to_le_bytes()[..bytes]);
}

#[inline]
pub(super) fn put_counted(out: &mut Vec<u8>, bytes: &[u8]) {
    put_length(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

pub(super) fn put_terminated(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(bytes);
    out.push(0);
}
