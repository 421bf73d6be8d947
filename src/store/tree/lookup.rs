//! Reading a tree by key. Nothing here allocates, locks or writes.
//!
//! Several keys go down together, a step at a time, so that their cache misses overlap.

use std::ops::Range;
use std::slice;

use super::batch::Row;
use super::node::{Branch, Node, Tree};
use super::page::Page;
use super::search::Probe;
use crate::store::memory::prefetch_item;

/// Lookups that wait for memory together.
pub const OVERLAP: usize = 16;

/// Where a descent has ended.
#[derive(Clone, Copy)]
struct Landing<'a> {
    page: Page<'a>,
    /// The position of the page's first live entry.
    start: u64,
    guess: usize,
}

impl<'a> Landing<'a> {
    #[inline(always)]
    fn row(&self, key: &Probe<'_>) -> Option<Row<'a>> {
        let at = self.page.find(key, self.guess).ok().filter(|&at| self.page.is_live(at))?;
        Some(Row { page: self.page, at })
    }

    /// The position in the tree of the first live entry from `at` on.
    #[inline]
    fn position(&self, at: usize) -> u64 {
        self.start + self.page.live_before(at)
    }
}

impl Tree {
    /// Finds the leaves for up to `N` probes, and starts to load their places in them.
    #[inline]
    fn descend<const N: usize>(&self, probes: &[Probe<'_>]) -> [Option<Landing<'_>>; N] {
        let mut landings = [None; N];
        let Some(root) = self.root.as_deref() else { return landings };
        let mut paths: [(&Branch, u64, usize); N] = [(root, 0, 0); N];
        // All leaves are equally deep, so the first probe lands when the others do.
        while landings[0].is_none() && !probes.is_empty() {
            for ((branch, _, guess), probe) in paths.iter_mut().zip(probes) {
                *guess = branch.keys.guess(probe);
                branch.prefetch(*guess);
            }
            for (((branch, start, guess), probe), landing) in
                paths.iter_mut().zip(probes).zip(&mut landings)
            {
                let child = branch.child_near(&self.layout, probe, *guess);
                *start += branch.start_of(child);
                match &branch.children[child] {
                    Node::Branch(inner) => {
                        *branch = inner;
                        prefetch_item(slice::from_ref(*branch), 0);
                    }
                    Node::Leaf(leaf) => {
                        let (page, guess) = (leaf.page(&self.layout), leaf.guess(probe));
                        leaf.guide.prefetch(&page, guess);
                        *landing = Some(Landing { page, start: *start, guess });
                    }
                }
            }
        }
        landings
    }

    /// How many keys lie before `probe`.
    pub fn rank(&self, probe: Probe<'_>) -> u64 {
        let mut found = 0;
        self.ranks::<1>(&[probe], |rank| found = rank);
        found
    }

    /// Calls `each` with the [`rank`](Self::rank) of each of `probes`, which are at most `N`.
    #[inline]
    pub fn ranks<const N: usize>(&self, probes: &[Probe<'_>], mut each: impl FnMut(u64)) {
        for (landing, probe) in self.descend::<N>(probes).iter().zip(probes) {
            each(landing.map_or(0, |leaf| leaf.position(leaf.page.rank(probe, leaf.guess))));
        }
    }

    /// Calls `each` with the positions between each of `lows`, at most `N`, and its high end.
    #[inline]
    pub fn spans<const N: usize>(
        &self,
        lows: &[Probe<'_>],
        highs: &[Probe<'_>],
        mut each: impl FnMut(Range<u64>),
    ) {
        for ((landing, low), high) in self.descend::<N>(lows).iter().zip(lows).zip(highs) {
            each(landing.map_or(0..0, |leaf @ Landing { page, guess, .. }| {
                let within = page.rank(low, guess);
                let from = leaf.position(within);
                // A short range ends in the leaf where it starts. Other leaves can hold keys that
                // lie before a page's last entry, if that is no longer live.
                let to = match page.rank(high, within.min(page.len - 1)) {
                    within if within < page.len && page.is_live(within) => leaf.position(within),
                    _ => self.rank(*high),
                };
                from..to.max(from)
            }));
        }
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<Row<'_>> {
        let key = Probe::at(key);
        let [landing] = self.descend(&[key]);
        landing?.row(&key)
    }

    /// Calls `each` with the row of each of `keys`, which are [`Probe::at`] and at most [`OVERLAP`].
    #[inline]
    pub fn get_many<'a>(&'a self, keys: &[Probe<'_>], each: impl FnMut(Option<Row<'a>>)) {
        let mut rows = [None; OVERLAP];
        for ((row, landing), key) in rows.iter_mut().zip(&self.descend::<OVERLAP>(keys)).zip(keys) {
            *row = landing.and_then(|landing| {
                let row = landing.row(key)?;
                if row.at != landing.guess {
                    row.page.prefetch_items(row.at);
                }
                Some(row)
            });
        }
        let rows = &rows[..keys.len()];
        rows.iter().flatten().for_each(|row| row.page.prefetch_strings(row.at));
        rows.iter().copied().for_each(each);
    }
}
