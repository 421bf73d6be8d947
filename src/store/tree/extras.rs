//! What a few leaves have beside their page: marks on entries that are gone, or large values.

use std::ops::Range;

use crate::store::memory::Block;

/// The most entries in a leaf.
pub const LEAF_ENTRIES: usize = 256;

/// A page of several entries has no large values, and one of a single entry needs no marks.
#[derive(Clone)]
pub(super) enum Extras {
    Marked(Live),
    Large(Box<[LargeValue]>),
}

impl Extras {
    #[inline]
    pub fn live(&self) -> Option<&Live> {
        match self {
            Self::Marked(live) => Some(live),
            Self::Large(_) => None,
        }
    }

    pub fn large(&self) -> &[LargeValue] {
        match self {
            Self::Marked(_) => &[],
            Self::Large(values) => values,
        }
    }

    pub fn large_bytes(&self) -> usize {
        self.large().iter().map(|value| value.block.len()).sum()
    }
}

/// A string in a block of its own, so that a write to the rest of its row does not copy it. The
/// page has an empty string in its place.
#[derive(Clone)]
pub(super) struct LargeValue {
    pub column: usize,
    /// 0 and its length, as a page would have them.
    pub offsets: [u32; 2],
    pub block: Block,
}

impl LargeValue {
    pub fn new(column: usize, block: Block) -> Self {
        Self { column, offsets: [0, block.len() as u32], block }
    }
}

/// A bit for each entry of a page that is still in its tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Live([u64; LEAF_ENTRIES / 64]);

impl Live {
    pub fn of(runs: impl Iterator<Item = Range<usize>>) -> Self {
        let mut words = [0; LEAF_ENTRIES / 64];
        runs.flatten().for_each(|at| words[at / 64] |= 1 << (at % 64));
        Self(words)
    }

    pub fn contains(&self, at: usize) -> bool {
        self.0.get(at / 64).is_some_and(|word| word >> (at % 64) & 1 == 1)
    }

    pub fn count(&self) -> usize {
        self.count_before(LEAF_ENTRIES)
    }

    pub fn count_before(&self, end: usize) -> usize {
        let of_word = |(number, word): (usize, &u64)| {
            let bits = end.saturating_sub(64 * number).min(64);
            word.unbounded_shl(64 - bits as u32).count_ones() as usize
        };
        self.0.iter().enumerate().map(of_word).sum()
    }

    /// The run of live entries around live entry number `rank`, and the rank of its first.
    #[inline(never)]
    pub fn run_around(&self, rank: usize) -> (Range<usize>, usize) {
        let (mut at, mut end) = (0, LEAF_ENTRIES);
        while end - at > 1 {
            let middle = at.midpoint(end);
            if self.count_before(middle) <= rank { at = middle } else { end = middle }
        }
        let start = (0..at).rfind(|&entry| !self.contains(entry)).map_or(0, |gap| gap + 1);
        (start..self.run_end(at), rank - (at - start))
    }

    /// The first run of live entries within `entries`.
    pub fn first_run(&self, entries: Range<usize>) -> Option<Range<usize>> {
        let start = entries.clone().find(|&at| self.contains(at))?;
        Some(start..self.run_end(start).min(entries.end))
    }

    fn run_end(&self, at: usize) -> usize {
        (at..LEAF_ENTRIES).find(|&entry| !self.contains(entry)).unwrap_or(LEAF_ENTRIES)
    }
}
