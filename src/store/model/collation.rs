//! Collations: how text compares, sorts and matches.

use std::cmp::Ordering;
use std::sync::LazyLock;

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
    ($($(#[$attribute:meta])* $variant:ident = $id:literal, $name:literal, $charset:literal, $table:expr;)*) => {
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

            #[inline(always)]
            fn table(self) -> Option<&'static LazyLock<WeightTable>> {
                match self { $(Self::$variant => $table,)* }
            }
        }
    };
}

collations! {
    #[default]
    Utf8mb4_0900AiCi = 255, "utf8mb4_0900_ai_ci", "utf8mb4", Some(&weights::UCA_9);
    Utf8mb4_0900Bin = 309, "utf8mb4_0900_bin", "utf8mb4", None;
    Utf8mb4Bin = 46, "utf8mb4_bin", "utf8mb4", None;
    Utf8mb4GeneralCi = 45, "utf8mb4_general_ci", "utf8mb4", Some(&weights::GENERAL);
    Utf8mb4UnicodeCi = 224, "utf8mb4_unicode_ci", "utf8mb4", Some(&weights::UCA_4);
    Utf8mb3GeneralCi = 33, "utf8mb3_general_ci", "utf8mb3", Some(&weights::GENERAL);
    Utf8mb3Bin = 83, "utf8mb3_bin", "utf8mb3", None;
    Utf8mb3UnicodeCi = 192, "utf8mb3_unicode_ci", "utf8mb3", Some(&weights::UCA_4);
    Latin1SwedishCi = 8, "latin1_swedish_ci", "latin1", Some(&weights::LATIN1_SWEDISH);
    Latin1Bin = 47, "latin1_bin", "latin1", Some(&weights::LATIN1_BIN);
    AsciiGeneralCi = 11, "ascii_general_ci", "ascii", Some(&weights::LATIN1_SWEDISH);
    AsciiBin = 65, "ascii_bin", "ascii", None;
    Binary = 63, "binary", "binary", None;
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
    #[inline]
    pub fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        let mut same = Self::shared_start(a, b);
        match self.scheme() {
            Scheme::Table(table) => {
                for (&a, &b) in a[same..].iter().zip(&b[same..]) {
                    let (a, b) = (table.codes[usize::from(a)], table.codes[usize::from(b)]);
                    if (a | b) & 1 != 0 {
                        break;
                    } else if a != b {
                        return a.cmp(&b);
                    }
                    same += 1;
                }
            }
            _ if !self.pads() => return a[same..].iter().cmp(&b[same..]),
            _ => {}
        }
        if a.len() == same && b.len() == same {
            return Ordering::Equal;
        }
        self.compare_weights(&a[same..], &b[same..])
    }

    fn compare_weights(self, a: &[u8], b: &[u8]) -> Ordering {
        let (mut a, mut b) = (self.scheme().weights(a), self.scheme().weights(b));
        let filler = self.space();
        loop {
            match (a.next(), b.next()) {
                (None, None) => return Ordering::Equal,
                (a, b) if a.or(filler) != b.or(filler) => return a.or(filler).cmp(&b.or(filler)),
                _ => {}
            }
        }
    }

    /// The length in bytes of the characters that both texts start with. In every collation, the
    /// texts compare as what follows does.
    #[inline]
    pub fn shared_start(a: &[u8], b: &[u8]) -> usize {
        let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
        let mut same = 8 * words.take_while(|(a, b)| a == b).count();
        same += a[same..].iter().zip(&b[same..]).take_while(|(a, b)| a == b).count();
        let continues = |text: &[u8], at: usize| text.get(at).is_some_and(|byte| byte >> 6 == 0b10);
        while same > 0 && (continues(a, same) || continues(b, same)) {
            same -= 1;
        }
        same
    }

    /// The function that makes a number from the start of a text. A lesser text never has a greater one.
    #[inline(always)]
    pub fn ranking(self) -> impl Fn(&[u8]) -> i64 {
        #[inline(always)]
        fn head(text: &[u8], pad: u8, code: impl Fn(u8) -> u8) -> u64 {
            let push = |head: u64, &byte: &u8| head << 8 | u64::from(code(byte));
            match text.first_chunk::<8>() {
                Some(start) => start.iter().fold(0, push),
                None => (text.len()..8)
                    .fold(text.iter().fold(0, push), |head, _| head << 8 | u64::from(pad)),
            }
        }
        let table: Option<&WeightTable> = self.table().map(|table| &**table);
        let space = table.map_or(b' ', |table| table.codes[usize::from(b' ')]);
        let pad = if self.pads() { space } else { 0 };
        #[inline(always)]
        move |text| {
            let head = match table {
                None => head(text, pad, |byte| byte),
                Some(table) => match head(text, pad, |byte| table.codes[usize::from(byte)]) {
                    plain if plain & u64::from_ne_bytes([1; 8]) == 0 => plain,
                    _ => coded_head(table, text, pad),
                },
            };
            head as i64 ^ i64::MIN
        }
    }

    /// Appends bytes that are the same for equal texts and for no others. They are not in order.
    #[inline]
    pub fn write_identity(self, text: &[u8], out: &mut Vec<u8>) {
        let (start, mut space) = (out.len(), b' ');
        if let Scheme::Table(table) = self.scheme() {
            space = table.codes[usize::from(b' ')];
            let mut all = 0;
            out.extend(text.iter().map(|&byte| {
                let code = table.codes[usize::from(byte)];
                all |= code;
                code
            }));
            if all & 1 != 0 {
                out.truncate(start);
                write_codes(table, text, |code| {
                    out.push(code);
                    true
                });
            }
        } else {
            out.extend_from_slice(text);
        }
        while self.pads() && out[start..].last() == Some(&space) {
            out.pop();
        }
    }

    /// Whether LIKE takes one character for the other.
    pub fn same_char(self, a: char, b: char) -> bool {
        a == b || self.same_as(a)(b)
    }

    /// The test of whether LIKE takes a character for `wanted`.
    #[inline]
    pub fn same_as(self, wanted: char) -> impl Fn(char) -> bool {
        let weighed = self.table().map(|table| (table, table.weigh(wanted)));
        move |found| {
            found == wanted || weighed.is_some_and(|(table, own)| table.weigh(found) == own)
        }
    }

    /// Appends bytes that sort as `compare` does. No key is a prefix of another.
    pub fn sort_key(self, text: &[u8], out: &mut Vec<u8>) {
        self.key_start(text, usize::MAX, out);
        self.key_end(out);
    }

    #[inline(always)]
    fn scheme(self) -> Scheme {
        match self.table() {
            Some(table) => Scheme::Table(table),
            None if self == Self::Binary => Scheme::Bytes,
            None => Scheme::CodePoints,
        }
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

/// Gives `take` the code of each weight, and after an odd code the weight itself, while it wants more.
#[inline]
fn write_codes(table: &'static WeightTable, text: &[u8], mut take: impl FnMut(u8) -> bool) {
    Scheme::Table(table).weights(text).all(|weight| {
        let (code, [high, low]) = (table.code(weight as u16), (weight as u16).to_be_bytes());
        take(code) && (code & 1 == 0 || take(high) && take(low))
    });
}

/// The first 8 bytes of the codes of `text`, filled out with `pad`.
fn coded_head(table: &'static WeightTable, text: &[u8], pad: u8) -> u64 {
    let (mut head, mut len) = ([pad; 8], 0);
    write_codes(table, text, |code| {
        head[len] = code;
        len += 1;
        len < head.len()
    });
    u64::from_be_bytes(head)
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
    #[inline]
    fn take_char(&mut self) -> char {
        let (character, length) = bstr::decode_utf8(self.text);
        self.text = &self.text[character.map_or(1, |_| length)..];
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
