//! Making a tree's nodes: cutting entries into leaves, and grouping nodes under branches.

use std::iter;
use std::sync::Arc;

use super::build::{LEAF_BYTES, Piece, build_leaf};
use super::extras::LEAF_ENTRIES;
use super::leaf::Leaf;
use super::node::{Branch, Node, Tree};
use super::page::Layout;
use crate::store::error::Result;
use crate::store::memory::{Block, Memory};

/// With full leaves, this makes a segment 1 MiB.
const FANOUT: usize = 64;

/// The [`fullness`] of a full leaf.
pub const FULL: usize = LEAF_BYTES;

/// How full a run of entries would make a leaf.
pub fn fullness(entries: usize, bytes: usize) -> usize {
    bytes.max(entries * (LEAF_BYTES / LEAF_ENTRIES))
}

/// Makes nodes for a new version of one tree.
pub struct Assembler<'t> {
    tree: &'t Tree,
    next_home: usize,
    /// Appends leave full nodes behind them. Other splits are even.
    pub appending: bool,
    /// Whether leaves must stay on their nodes, because moving one copies it.
    pub keeps_homes: bool,
}

impl<'t> Assembler<'t> {
    pub fn new(tree: &'t Tree) -> Self {
        Self { tree, next_home: tree.next_home, appending: false, keeps_homes: false }
    }

    pub fn layout(&self) -> &'t Layout {
        &self.tree.layout
    }

    pub(super) fn memory(&self) -> &'t Memory {
        &self.tree.memory
    }

    /// The home of a new segment: each node in turn.
    pub fn deal(&mut self) -> usize {
        let home = self.next_home;
        self.next_home = (home + 1) % self.memory().homes();
        home
    }

    /// The size to cut `total` into.
    fn cut_size(&self, total: usize, most: usize) -> usize {
        if self.appending { most } else { total.div_ceil(total.div_ceil(most).max(1)).max(1) }
    }

    /// Appends to `out` leaves that hold `pieces`. Large values may be in `blocks` already.
    pub(super) fn leaves<'a>(
        &self,
        pieces: &[Piece<'a>],
        home: usize,
        blocks: impl Iterator<Item = &'a Block> + Clone,
        out: &mut Vec<Node>,
    ) -> Result<()> {
        let layout = self.layout();
        let mut emit = |pieces: &[Piece<'a>]| {
            if !pieces.is_empty() {
                let leaf = build_leaf(self.memory(), home, layout, pieces, blocks.clone())?;
                out.push(Node::Leaf(leaf));
            }
            Ok(())
        };
        let entries = pieces.iter().map(Piece::len).sum();
        let total = fullness(entries, pieces.iter().map(|piece| piece.bytes(layout)).sum());
        if total <= FULL {
            return emit(pieces);
        }
        let size = self.cut_size(total, FULL);
        let (mut next, mut entries, mut bytes) = (Vec::<Piece<'a>>::new(), 0, 0);
        for piece in pieces {
            for at in 0..piece.len() {
                let entry = piece.entry(at);
                let own = entry.bytes(layout);
                if fullness(entries, bytes) >= size || bytes + own > FULL {
                    emit(&next)?;
                    next.clear();
                    (entries, bytes) = (0, 0);
                }
                match next.last_mut() {
                    Some(Piece::Old(_, run)) if at > 0 => run.end += 1,
                    _ => next.push(entry),
                }
                entries += 1;
                bytes += own;
            }
        }
        emit(&next)
    }

    /// Appends to `out` what replaces a branch on `home` that now has `children`, and still has
    /// `keys` if they are given. A small one joins the branch before it.
    pub(super) fn replace(
        &mut self,
        mut children: Vec<Node>,
        mut home: usize,
        keys: Option<&Leaf>,
        out: &mut Vec<Node>,
    ) -> Result<()> {
        if let Some(Node::Branch(before)) = out.last()
            && (1..FANOUT / 4).contains(&children.len())
            && before.children.len() + children.len() <= FANOUT
            && !(self.keeps_homes && before.home != home)
        {
            home = before.home;
            children.splice(..0, before.children.iter().cloned());
            out.pop();
        } else if keys.is_some() {
            out.push(Node::Branch(self.branch(children.into(), home, keys)?));
            return Ok(());
        }
        self.group(children, home, out)
    }

    /// Appends to `out` branches over `children`. The first is on `home`; new segments are dealt.
    pub(super) fn group(
        &mut self,
        children: Vec<Node>,
        mut home: usize,
        out: &mut Vec<Node>,
    ) -> Result<()> {
        let size = self.cut_size(children.len(), FANOUT);
        let mut children = children.into_iter().peekable();
        while children.peek().is_some() {
            let own = children.by_ref().take(size).collect();
            out.push(Node::Branch(self.branch(own, home, None)?));
            if matches!(children.peek(), Some(Node::Leaf(_))) && !self.keeps_homes {
                home = self.deal();
            }
        }
        Ok(())
    }

    /// The root over the branches of `level`, and the home of the next new segment.
    pub(super) fn root(mut self, mut level: Vec<Node>) -> Result<(Option<Arc<Branch>>, usize)> {
        while level.len() > 1 {
            let children = std::mem::take(&mut level);
            self.group(children, 0, &mut level)?;
        }
        let mut root = None;
        while let Some(Node::Branch(branch)) = level.pop() {
            if let [only] = &*branch.children {
                level.push(only.clone());
            }
            root = Some(branch);
        }
        Ok((root, self.next_home))
    }

    /// One branch over `children`, with its leaves moved to where it is.
    pub(super) fn branch(
        &self,
        mut children: Box<[Node]>,
        home: usize,
        keys: Option<&Leaf>,
    ) -> Result<Arc<Branch>> {
        let (memory, replicated) = (self.memory(), self.tree.replicated);
        let (mut ends, mut len) = (Vec::with_capacity(children.len()), 0);
        let (mut bytes, mut marked) = (0, 0);
        for child in &mut children {
            if let Node::Leaf(leaf) = child {
                leaf.place(memory, home, replicated)?;
            }
            len += child.len();
            bytes += child.bytes();
            marked += child.marked();
            ends.push(len);
        }
        let mut keys = match keys {
            Some(keys) => keys.clone(),
            None => self.first_keys(&children, home)?,
        };
        keys.place(memory, home, replicated)?;
        Ok(Arc::new(Branch { keys, children, ends: ends.into(), bytes, marked, home }))
    }

    /// A key for each of `children`: the first under it, or a bound on that.
    fn first_keys(&self, children: &[Node], home: usize) -> Result<Leaf> {
        let (layout, mut bytes, mut ends) = (self.layout(), Vec::new(), vec![0]);
        for child in children {
            let page = match child {
                Node::Leaf(leaf) => leaf.page(layout),
                Node::Branch(branch) => branch.keys.page(layout.keys_only()),
            };
            let first = page.live_runs(0..page.len).next().expect("a leaf has a live entry");
            page.write_key(first.start, &mut bytes);
            ends.push(bytes.len());
        }
        let pieces: Vec<_> =
            ends.array_windows().map(|&[start, end]| Piece::New(&bytes[start..end], &[])).collect();
        build_leaf(self.memory(), home, layout.keys_only(), &pieces, iter::empty())
    }
}
