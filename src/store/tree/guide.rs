//! Guesses where things are in a page without reading it.
//!
//! A lookup would wait for memory once for the key, once for the row's offsets and once for its
//! strings. With a guess it asks for all three at once. A wrong guess costs only time.

use super::page::Page;
use super::search::Probe;
use crate::store::arena::prefetch;

/// How many string columns have their place noted.
const STRINGS: usize = 2;
/// How much of a string is asked for. The processor follows on by itself.
const STRING_START: usize = 192;
/// About how far off a guess is among random keys.
const SPREAD: usize = 6;

/// A page's outline, kept with the pointer to it.
#[derive(Clone, Copy)]
pub(super) struct Guide {
    first_head: u64,
    /// Entries for each unit of head, in 2^-64ths.
    density: u64,
    prefix_len: u16,
    /// Where the strings of the first columns begin and end.
    strings: [u16; STRINGS + 1],
}

impl Guide {
    pub fn of(page: &Page<'_>) -> Self {
        let (heads, last) = (page.heads(), page.len - 1);
        let density = ((last as u128) << 64) / u128::from((heads[last] - heads[0]).max(1));
        let short = |offset: usize| offset.try_into().unwrap_or(u16::MAX);
        let mut strings = [0; STRINGS + 1];
        for (number, field) in page.layout.string_fields().take(STRINGS).enumerate() {
            let offsets = page.strings(field.values, 0..page.len).offsets;
            strings[number] = short(offsets[0] as usize);
            strings[number + 1..].fill(short(offsets[page.len] as usize));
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
    #[inline]
    pub fn prefetch(&self, page: &Page<'_>, at: usize) {
        prefetch(&page.heads()[at.saturating_sub(SPREAD)..page.len.min(at + SPREAD)]);
        page.prefetch_items(at);
        for &[start, end] in self.strings.array_windows().filter(|[start, end]| start < end) {
            let (start, all) = (usize::from(start), u32::from(end - start));
            let before = |at: usize| start + (all * at as u32 / page.len as u32) as usize;
            prefetch(&page.bytes[before(at)..before(at + 1).min(before(at) + STRING_START)]);
        }
    }
}

impl Page<'_> {
    /// Starts to load an entry's items in the first few arrays after the heads.
    #[inline]
    pub fn prefetch_items(&self, at: usize) {
        for &(before, size) in &self.layout.first_arrays {
            let offset = (self.len + 1) * usize::from(before) + at * usize::from(size);
            prefetch(&self.bytes[offset..][..1]);
        }
    }

    /// Starts to load the beginning of an entry's first few strings.
    #[inline]
    pub fn prefetch_strings(&self, at: usize) {
        for field in self.layout.string_fields().take(2 * STRINGS) {
            let string = self.string(field.values, at);
            prefetch(&string[..string.len().min(STRING_START)]);
        }
    }
}
