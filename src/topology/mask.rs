//! The kernel's bit masks of CPUs and of nodes, of any length.

use libc::c_ulong;

const BITS: u32 = c_ulong::BITS;

pub(super) fn to_words(ids: impl IntoIterator<Item = u32>) -> Vec<c_ulong> {
    let mut words = vec![0];
    for id in ids {
        let word = (id / BITS) as usize;
        words.resize(words.len().max(word + 1), 0);
        words[word] |= 1 << (id % BITS);
    }
    words
}

pub(super) fn from_words(words: &[c_ulong]) -> impl Iterator<Item = u32> {
    (0..words.len() as u32 * BITS).filter(|id| words[(id / BITS) as usize] >> (id % BITS) & 1 == 1)
}

/// The `maxnode` argument that makes the kernel read all of `words`: it ignores the last bit.
pub(super) fn max_node(words: &[c_ulong]) -> c_ulong {
    words.len() as c_ulong * c_ulong::from(BITS) + 1
}
