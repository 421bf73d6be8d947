//! Reading a tree, by key and by position. Nothing here allocates, locks or writes.

use std::ops::Range;

use super::batch::{Batch, Row};
use super::leaf::Leaf;
use super::node::{Branch, Node, Tree};
use super::page::Page;
use crate::topology::NodeId;

/// Lookups that wait for memory together.
const OVERLAP: usize = 16;
/// How many leaves ahead of a scan memory is asked for.
const LOOK_AHEAD: usize = 2;

/// The part of a range that one node holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    /// The positions.
    pub span: Range<u64>,
    /// `None` if every node has a copy.
    pub node: Option<NodeId>,
}

impl Tree {
    /// The leaf for `probe`, and the position of its first entry.
    #[inline]
    fn descend(&self, probe: &[u8], inclusive: bool) -> Option<(Page<'_>, u64)> {
        let (mut branch, mut start) = (self.root.as_deref()?, 0);
        loop {
            let child = branch.child_for(&self.layout, probe, inclusive);
            start += branch.start_of(child);
            match &branch.children[child] {
                Node::Branch(inner) => branch = inner,
                Node::Leaf(leaf) => return Some((leaf.page(&self.layout), start)),
            }
        }
    }

    /// How many keys are below `probe`. With `inclusive`, keys that start with it count too.
    pub fn rank(&self, probe: &[u8], inclusive: bool) -> u64 {
        self.descend(probe, inclusive)
            .map_or(0, |(page, start)| start + page.rank(probe, inclusive) as u64)
    }

    /// The positions between two probes, each as `rank` takes it.
    pub fn span(&self, low: (&[u8], bool), high: (&[u8], bool)) -> Range<u64> {
        let Some((page, start)) = self.descend(low.0, low.1) else { return 0..0 };
        let from = start + page.rank(low.0, low.1) as u64;
        // A short range ends in the leaf where it starts.
        let to = match page.rank(high.0, high.1) {
            within if within < page.len => start + within as u64,
            _ => self.rank(high.0, high.1),
        };
        from..to.max(from)
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<Row<'_>> {
        let (page, _) = self.descend(key, true)?;
        page.prefetch_arrays();
        row_in(page, key)
    }

    /// Starts to load the places of the first few `keys`.
    pub fn prefetch<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) {
        self.approach(keys, &mut [None; OVERLAP]);
    }

    /// Fills `leaves` for the next keys, starts to load their places, and says how many they are.
    #[inline]
    fn approach<'a, 'k>(
        &'a self,
        keys: impl Iterator<Item = &'k [u8]>,
        leaves: &mut [Option<(Page<'a>, &'k [u8])>; OVERLAP],
    ) -> usize {
        let mut count = 0;
        for (leaf, key) in leaves.iter_mut().zip(keys) {
            *leaf = self.descend(key, true).map(|(page, _)| (page, key));
            leaf.inspect(|(page, _)| page.prefetch_keys());
            count += 1;
        }
        leaves[..count].iter().flatten().for_each(|(page, key)| page.prefetch_around(key));
        count
    }

    /// Looks up keys in groups, a step at a time, so that their cache misses overlap.
    pub fn get_many<'a, 'k>(
        &'a self,
        mut keys: impl Iterator<Item = &'k [u8]>,
        mut each: impl FnMut(Option<Row<'a>>),
    ) {
        loop {
            let mut leaves = [None; OVERLAP];
            let count = self.approach(keys.by_ref(), &mut leaves);
            let rows = leaves.map(|leaf| {
                leaf.and_then(|(page, key)| row_in(page, key))
                    .inspect(|row| row.page.prefetch_items(row.at))
            });
            rows.iter().flatten().for_each(|row| row.page.prefetch_strings(row.at));
            rows[..count].iter().copied().for_each(&mut each);
            if count < OVERLAP {
                return;
            }
        }
    }

    /// The segment that holds `position`, and the position of its first entry.
    fn segment_at(&self, position: u64) -> (&Branch, u64) {
        let (mut branch, mut start) =
            (self.root.as_deref().expect("the position is in the tree"), 0);
        while let Node::Branch(_) = branch.children[0] {
            let child = branch.ends.partition_point(|&end| end <= position - start);
            start += branch.start_of(child);
            if let Node::Branch(inner) = &branch.children[child] {
                branch = inner;
            }
        }
        (branch, start)
    }

    pub fn segments(&self, span: Range<u64>) -> impl DoubleEndedIterator<Item = Segment> + Clone {
        self.cut(span, |position, _, span| {
            let (segment, start) = self.segment_at(position);
            let span = start.max(span.start)..(start + segment.len()).min(span.end);
            (span.clone(), Segment { span, node: self.node_of(segment) })
        })
    }

    pub fn batches(&self, span: Range<u64>) -> impl DoubleEndedIterator<Item = Batch<'_>> + Clone {
        self.leaves(span).map(|(_, batch)| batch)
    }

    /// Calls `each` with every copy of the leaves in `span`, and the node it is meant to be on.
    pub fn visit_blocks<'a>(&'a self, span: Range<u64>, mut each: impl FnMut(NodeId, &'a [u8])) {
        self.leaves(span).for_each(|(leaf, _)| leaf.visit_copies(&self.memory, &mut each));
    }

    #[inline]
    fn leaves(
        &self,
        span: Range<u64>,
    ) -> impl DoubleEndedIterator<Item = (&Leaf, Batch<'_>)> + Clone {
        let mut last: Option<(&Branch, u64)> = None;
        self.cut(span, move |position, forward, span| {
            let held =
                last.filter(|(segment, start)| (*start..start + segment.len()).contains(&position));
            let (segment, base) = *last.insert(held.unwrap_or_else(|| self.segment_at(position)));
            let leaf_at = |child: usize| match segment.children.get(child)? {
                Node::Leaf(leaf) => Some((leaf, base + segment.start_of(child))),
                Node::Branch(_) => None,
            };
            let child = segment.ends.partition_point(|&end| end <= position - base);
            let (leaf, start) = leaf_at(child).expect("a segment holds leaves");
            let ahead =
                leaf_at(if forward { child + LOOK_AHEAD } else { child.wrapping_sub(LOOK_AHEAD) });
            let part = start.max(span.start)..(start + leaf.len() as u64).min(span.end);
            let batch = Batch {
                page: leaf.page(&self.layout),
                start: (part.start - start) as usize,
                end: (part.end - start) as usize,
                ahead: ahead.filter(|(_, start)| span.contains(start)).map(|(leaf, _)| leaf),
            };
            (part, (leaf, batch))
        })
    }

    fn cut<T, F: FnMut(u64, bool, Range<u64>) -> (Range<u64>, T)>(
        &self,
        span: Range<u64>,
        part_at: F,
    ) -> Parts<F> {
        Parts { span: span.start..span.end.min(self.len()), part_at }
    }
}

#[inline]
fn row_in<'a>(page: Page<'a>, key: &[u8]) -> Option<Row<'a>> {
    let (at, found) = page.find(key);
    found.then_some(Row { page, at })
}

/// Takes a span apart from either end. `part_at` gets a position, whether that is the front, and
/// what is left of the span. It gives the part around the position and the item for it.
#[derive(Clone)]
struct Parts<F> {
    span: Range<u64>,
    part_at: F,
}

impl<T, F: FnMut(u64, bool, Range<u64>) -> (Range<u64>, T)> Iterator for Parts<F> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        let (part, item) = (self.part_at)(self.span.clone().next()?, true, self.span.clone());
        self.span.start = part.end;
        Some(item)
    }
}

impl<T, F: FnMut(u64, bool, Range<u64>) -> (Range<u64>, T)> DoubleEndedIterator for Parts<F> {
    #[inline]
    fn next_back(&mut self) -> Option<T> {
        let (part, item) = (self.part_at)(self.span.clone().next_back()?, false, self.span.clone());
        self.span.end = part.start;
        Some(item)
    }
}
