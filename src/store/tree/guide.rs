//! Guesses where things are in a page without reading it.
//!
//! A lookup would wait for memory once for the key, once for the row's offsets and once for its
//! strings. With a guess it asks for all three at once. A wrong guess costs only time.

use super::page::Page;
use super::search::Probe;
use crate::store::memory::{prefetch, prefetch_item};

/// How many string columns have their place noted.
const STRINGS: usize = 2;
/// How much of a string is asked for. The processor follows on by itself.
const STRING_START: usize = 192;
/// About how far off a guess is among random keys.
const SPREAD: usize = 7;

/// A page's outline, kept with the pointer to it.
#[derive(Clone, Copy)]
pub(super) struct Guide {
    first_head: u64,
    /// Entries for each unit of head, in 2^-64ths.
    density: u64,
    prefix_len: u16,
    /// Where the strings of the first columns begin, and their mean length in eighths of a byte.
    strings: [(u16, u16); STRINGS],
}

impl Guide {
    pub fn of(page: &Page<'_>) -> Self {
        let (heads, last) = (page.heads(), page.len - 1);
        let density = ((last as u128) << 64) / u128::from((heads[last] - heads[0]).max(1));
        let short = |offset: usize| offset.try_into().unwrap_or(u16::MAX);
        let mut strings = [(0, 0); STRINGS];
        for (noted, field) in strings.iter_mut().zip(page.layout.string_fields()) {
            let all = page.strings(field.values, 0..page.len);
            *noted = (short(all.offsets[0] as usize), short(all.joined().len() * 8 / page.len));
        }
        Self {
            first_head: heads[0],
            density: density.try_into().unwrap_or(u64::MAX),
            prefix_len: short(page.prefix().len()),
            strings,
        }
    }

    /// The entry, of `len`, that would be nearest to `probe` if the keys were evenly spread.
    #[inline]
    pub fn guess(&self, probe: &Probe<'_>, len: usize) -> usize {
        let distance = probe.head_past(self.prefix_len.into()).saturating_sub(self.first_head);
        let rounded = (u128::from(distance) * u128::from(self.density) + (1 << 63)) >> 64;
        (rounded as usize).min(len - 1)
    }

    /// Starts to load the keys around entry `at`, and its row if strings are of even length.
    #[inline(always)]
    pub fn prefetch(&self, page: &Page<'_>, at: usize) {
        for entry in [at.wrapping_sub(SPREAD), at, at + SPREAD] {
            prefetch_item(page.bytes, entry.wrapping_mul(8));
        }
        page.prefetch_items(at);
        for (start, mean) in self.strings.into_iter().take_while(|&(start, _)| start != 0) {
            let start = usize::from(start) + usize::from(mean) * at / 8;
            prefetch(page.bytes, start..start + STRING_START.min(usize::from(mean) / 8));
        }
    }
}

impl Page<'_> {
    /// Starts to load an entry's items in the first few arrays after the heads.
    #[inline(always)]
    pub fn prefetch_items(&self, at: usize) {
        for &(before, size) in &self.layout.first_arrays {
            let offset = (self.len + 1) * usize::from(before) + at * usize::from(size);
            prefetch_item(self.bytes, offset);
        }
    }

    /// Starts to load the beginning of an entry's first few strings.
    #[inline]
    pub fn prefetch_strings(&self, at: usize) {
        for &before in &self.layout.first_strings {
            let start = self.item::<u32>(before, at) as usize;
            prefetch(self.bytes, start..start + STRING_START / 2);
        }
    }
}
