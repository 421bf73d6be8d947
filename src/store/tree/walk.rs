//! Reading a tree, by position. Nothing here allocates, locks or writes.

use std::ops::Range;

use super::batch::Batch;
use super::leaf::Leaf;
use super::node::{Branch, Node, Tree};
use crate::topology::NodeId;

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
    /// The segment that holds `position`, and the position of its first entry.
    fn segment_at(&self, position: u64) -> (&Branch, u64) {
        let (mut branch, mut start) =
            (self.root.as_deref().expect("the position is in the tree"), 0);
        while let Node::Branch(_) = branch.children[0] {
            let child = branch.child_at(position - start);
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
            let child = segment.child_at(position - base);
            let (leaf, mut start) = leaf_at(child).expect("a segment holds leaves");
            let page = leaf.page(&self.layout);
            let mut entries = 0..page.len;
            if let Some(live) = page.live() {
                std::hint::cold_path();
                let (run, before) = live.run_around((position - start) as usize);
                entries = run;
                start += before as u64;
            }
            let ahead =
                leaf_at(if forward { child + LOOK_AHEAD } else { child.wrapping_sub(LOOK_AHEAD) });
            let part = start.max(span.start)..(start + entries.len() as u64).min(span.end);
            let batch = Batch {
                page,
                start: entries.start as u16 + (part.start - start) as u16,
                end: entries.start as u16 + (part.end - start) as u16,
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
