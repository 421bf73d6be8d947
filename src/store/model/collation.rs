//! Collations: how text compares, sorts and matches.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::weights::{self, CharWeights, WeightTable};
use crate::store::error::{Error, Result};

/// How a collation turns text into the numbers that it compares.
#[derive(Clone, Copy)]
enum Scheme {
    Bytes,
    CodePoints,
    Table(&'static WeightTable),
}

macro_rules! collations {
    ($($(#[$attribute:meta])* $variant:ident = $id:literal, $name:literal, $charset:literal, $scheme:expr;)*) => {
        /// A collation that the store honours. Text is UTF-8 under all of them but `Binary`.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[allow(non_camel_case_types)]
        pub enum Collation {
            $(#[doc = $name] #[serde(rename = $name)] $(#[$attribute])* $variant,)*
        }

        impl Collation {
            /// All of them, with each character set's default before its others.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// MySQL's number for it.
            pub fn id(self) -> u16 {
                match self { $(Self::$variant => $id,)* }
            }

            /// MySQL's name for it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The name of its character set.
            #[inline]
            pub fn charset(self) -> &'static str {
                match self { $(Self::$variant => $charset,)* }
            }

            #[inline]
            fn scheme(self) -> Scheme {
                use Scheme::*;
                match self { $(Self::$variant => $scheme,)* }
            }
        }
    };
}

collations! {
    #[default]
    Utf8mb4_0900AiCi = 255, "utf8mb4_0900_ai_ci", "utf8mb4", Table(&weights::UCA_9);
    Utf8mb4_0900Bin = 309, "utf8mb4_0900_bin", "utf8mb4", CodePoints;
    Utf8mb4Bin = 46, "utf8mb4_bin", "utf8mb4", CodePoints;
    Utf8mb4GeneralCi = 45, "utf8mb4_general_ci", "utf8mb4", Table(&weights::GENERAL);
    Utf8mb4UnicodeCi = 224, "utf8mb4_unicode_ci", "utf8mb4", Table(&weights::UCA_4);
    Utf8mb3GeneralCi = 33, "utf8mb3_general_ci", "utf8mb3", Table(&weights::GENERAL);
    Utf8mb3Bin = 83, "utf8mb3_bin", "utf8mb3", CodePoints;
    Utf8mb3UnicodeCi = 192, "utf8mb3_unicode_ci", "utf8mb3", Table(&weights::UCA_4);
    Latin1SwedishCi = 8, "latin1_swedish_ci", "latin1", Table(&weights::LATIN1_SWEDISH);
    Latin1Bin = 47, "latin1_bin", "latin1", Table(&weights::LATIN1_BIN);
    AsciiGeneralCi = 11, "ascii_general_ci", "ascii", Table(&weights::LATIN1_SWEDISH);
    AsciiBin = 65, "ascii_bin", "ascii", CodePoints;
    Binary = 63, "binary", "binary", Bytes;
}

// In the key of a collation that pads, a text ends as if in endless spaces. So a space, and the
// end, carry a mark that says how whatever follows them compares with a space.
const BEFORE_LESS: u8 = 0;
const BEFORE_END: u8 = 1;
const BEFORE_MORE: u8 = 2;

impl Collation {
    /// The collation of this name, in any case.
    pub fn named(name: &str) -> Result<Self> {
        let wanted = name.to_ascii_lowercase().replace("utf8_", "utf8mb3_");
        let found = Self::ALL.iter().find(|collation| collation.name() == wanted);
        found.copied().ok_or_else(|| Error::unsupported(format_args!("the collation '{name}'")))
    }

    /// The default collation of a character set.
    pub fn of_charset(name: &str) -> Result<Self> {
        let wanted = if name.eq_ignore_ascii_case("utf8") { "utf8mb3" } else { name };
        let found =
            Self::ALL.iter().find(|collation| collation.charset().eq_ignore_ascii_case(wanted));
        found.copied().ok_or_else(|| Error::unsupported(format_args!("the character set '{name}'")))
    }

    /// The collation with this MySQL number.
    pub fn from_id(id: u16) -> Option<Self> {
        Self::ALL.iter().copied().find(|collation| collation.id() == id)
    }

    /// The most bytes that MySQL takes for one character.
    pub fn max_char_bytes(self) -> u32 {
        match self.charset() {
            "utf8mb4" => 4,
            "utf8mb3" => 3,
            _ => 1,
        }
    }

    /// Whether trailing spaces make no difference.
    #[inline]
    pub fn pads(self) -> bool {
        !matches!(self, Self::Utf8mb4_0900AiCi | Self::Utf8mb4_0900Bin | Self::Binary)
    }

    /// Whether `text` is well formed and within the character set.
    pub fn holds(self, text: &[u8]) -> bool {
        if self == Self::Binary || text.is_ascii() {
            return true;
        }
        simdutf8::basic::from_utf8(text).is_ok_and(|text| match self.charset() {
            "utf8mb4" => true,
            "utf8mb3" => text.chars().all(|character| character.len_utf8() < 4),
            "latin1" => text.chars().all(|character| weights::LATIN1_BIN.get(character).is_some()),
            _ => false,
        })
    }

    /// Orders two texts.
    pub fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        let scheme = self.scheme();
        if !self.pads() && !matches!(scheme, Scheme::Table(_)) {
            return a.cmp(b);
        }
        let same = a.iter().zip(b).take_while(|(a, b)| a == b && a.is_ascii()).count();
        let (mut a, mut b) = (scheme.weights(&a[same..]), scheme.weights(&b[same..]));
        let filler = self.space();
        loop {
            match (a.next(), b.next()) {
                (None, None) => return Ordering::Equal,
                (a, b) if a.or(filler) != b.or(filler) => return a.or(filler).cmp(&b.or(filler)),
                _ => {}
            }
        }
    }

    /// Whether LIKE takes one character for the other.
    pub fn same_char(self, a: char, b: char) -> bool {
        a == b || matches!(self.scheme(), Scheme::Table(table) if table.weigh(a) == table.weigh(b))
    }

    /// Appends bytes that sort as `compare` does. No key is a prefix of another.
    pub fn sort_key(self, text: &[u8], out: &mut Vec<u8>) {
        self.key_start(text, usize::MAX, out);
        self.key_end(out);
    }

    /// The weight that pads shorter texts.
    #[inline]
    fn space(self) -> Option<u32> {
        self.pads().then(|| self.scheme().weights(b" ").next()).flatten()
    }

    /// Appends the key of the first `limit` weights, which the keys of longer texts start with too.
    pub(super) fn key_start(self, text: &[u8], limit: usize, out: &mut Vec<u8>) {
        let (scheme, space) = (self.scheme(), self.space());
        out.reserve(2 * text.len().min(limit) + 3);
        let mut spaces = 0;
        for weight in scheme.weights(text).take(limit) {
            if let Some(space) = space {
                if weight == space {
                    spaces += 1;
                    continue;
                }
                for _ in 0..std::mem::take(&mut spaces) {
                    scheme.write(space, out);
                    out.push(if weight < space { BEFORE_LESS } else { BEFORE_MORE });
                }
            }
            scheme.write(weight, out);
            if weight == 0 && space.is_none() {
                out.push(0xFF);
            }
        }
    }

    pub(super) fn key_end(self, out: &mut Vec<u8>) {
        match self.space() {
            Some(space) => {
                self.scheme().write(space, out);
                out.push(BEFORE_END);
            }
            None => out.extend_from_slice(&[0, 0]),
        }
    }
}

impl Scheme {
    #[inline]
    fn weights(self, text: &[u8]) -> Weights<'_> {
        Weights { scheme: self, text, pending: CharWeights::default() }
    }

    #[inline]
    fn write(self, weight: u32, out: &mut Vec<u8>) {
        match (self, char::from_u32(weight)) {
            (Self::Table(table), _) if !table.narrow => {
                out.extend_from_slice(&(weight as u16).to_be_bytes())
            }
            (Self::CodePoints, Some(character)) if !character.is_ascii() => {
                out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            }
            _ => out.push(weight as u8),
        }
    }
}

/// The weights of a text, in order.
struct Weights<'a> {
    scheme: Scheme,
    text: &'a [u8],
    pending: CharWeights,
}

impl Weights<'_> {
    /// Takes the next character. A stray byte counts as U+FFFD.
    fn take_char(&mut self) -> char {
        let window = &self.text[..self.text.len().min(4)];
        let character = window.utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
        self.text = &self.text[character.map_or(1, char::len_utf8)..];
        character.unwrap_or(char::REPLACEMENT_CHARACTER)
    }
}

impl Iterator for Weights<'_> {
    type Item = u32;

    #[inline]
    fn next(&mut self) -> Option<u32> {
        loop {
            if let Some(weight) = self.pending.next() {
                return Some(weight.into());
            }
            let (&byte, rest) = self.text.split_first()?;
            match self.scheme {
                Scheme::Table(table) if byte.is_ascii() => {
                    self.text = rest;
                    if let Some(weight) = table.ascii[usize::from(byte)] {
                        return Some(weight.into());
                    }
                }
                Scheme::Table(table) => self.pending = table.weigh(self.take_char()),
                Scheme::CodePoints if !byte.is_ascii() => return Some(self.take_char().into()),
                Scheme::CodePoints | Scheme::Bytes => {
                    self.text = rest;
                    return Some(byte.into());
                }
            }
        }
    }
}
