//! Changing a tree: sorted edits go down it together, and only the nodes they reach are rewritten.

use std::sync::Arc;

use super::build::{Piece, build_leaf};
use super::leaf::Leaf;
use super::node::{Branch, Node, Tree};
use super::page::Layout;
use super::search::{Probe, gallop};
use crate::store::error::Result;
use crate::store::model::Cell;

/// A one-row write copies a leaf, and a scan pays a cache miss for each. These balance the two.
const LEAF_BYTES: usize = 16 << 10;
const LEAF_ENTRIES: usize = 256;
/// With full leaves, this makes a segment 1 MiB.
const FANOUT: usize = 64;

/// What one key is to hold from now on.
pub struct Edit<'a> {
    pub key: &'a [u8],
    /// Cells by the table's column number, or `None` to remove the entry.
    pub cells: Option<&'a [Cell<'a>]>,
}

/// How full a run of entries would make a leaf, where `FULL` is the most that fits.
fn fullness(entries: usize, bytes: usize) -> usize {
    bytes.max(entries * (LEAF_BYTES / LEAF_ENTRIES))
}

const FULL: usize = LEAF_BYTES;

/// The size to cut `total` into. Appends leave full nodes behind them; other splits are even.
fn cut_size(total: usize, most: usize, appending: bool) -> usize {
    if appending { most } else { total.div_ceil(total.div_ceil(most).max(1)).max(1) }
}

impl Tree {
    /// Applies edits that are in key order, one per key. After an error the tree is as it was.
    pub fn apply(&mut self, edits: &[Edit<'_>]) -> Result<()> {
        let Some(first) = edits.first() else { return Ok(()) };
        let appending = self.rank(Probe::at(first.key)) + 1 >= self.len();
        let mut rewrite = Rewrite { tree: self, next_home: self.next_home, appending };
        let mut level = Vec::new();
        match &self.root {
            Some(root) => rewrite.branch(root, edits, &mut level)?,
            None => {
                let (home, mut leaves) = (rewrite.deal(), Vec::new());
                rewrite.leaf(None, edits, home, &mut leaves)?;
                rewrite.group(leaves, home, &mut level)?;
            }
        }
        while level.len() > 1 {
            let children = std::mem::take(&mut level);
            rewrite.group(children, 0, &mut level)?;
        }
        self.next_home = rewrite.next_home;
        self.root = None;
        while let Some(Node::Branch(root)) = level.pop() {
            if let [only] = &*root.children {
                level.push(only.clone());
            }
            self.root = Some(root);
        }
        Ok(())
    }

    /// Copies the tree to every node, or leaves each segment on its home alone.
    pub fn set_replicated(&mut self, replicated: bool) -> Result<()> {
        if replicated != self.replicated {
            let mut moved = Self { replicated, ..self.clone() };
            let rewrite = Rewrite { tree: &moved, next_home: 0, appending: false };
            moved.root = self.root.as_ref().map(|root| rewrite.moved(root)).transpose()?;
            *self = moved;
        }
        Ok(())
    }
}

struct Rewrite<'t> {
    tree: &'t Tree,
    next_home: usize,
    appending: bool,
}

impl Rewrite<'_> {
    fn layout(&self) -> &Layout {
        &self.tree.layout
    }

    /// The home of a new segment: each node in turn.
    fn deal(&mut self) -> usize {
        let home = self.next_home;
        self.next_home = (home + 1) % self.tree.memory.homes();
        home
    }

    /// Appends to `out` the branches that replace `branch`.
    fn branch(
        &mut self,
        branch: &Branch,
        mut edits: &[Edit<'_>],
        out: &mut Vec<Node>,
    ) -> Result<()> {
        branch.prefetch_owners();
        let (mut children, mut copied) = (Vec::with_capacity(branch.children.len() + 1), 0);
        // The keys still bound the children if none is added or lost, and no key goes before them.
        let mut same_keys =
            branch.keys.page(self.layout().keys_only()).rank(&Probe::at(edits[0].key), 0) > 0;
        while let Some(first) = edits.first() {
            let child_of = |edit: &Edit<'_>| {
                let key = Probe::at(edit.key);
                branch.child_near(self.layout(), &key, branch.keys.guess(&key))
            };
            let child = child_of(first);
            // Galloping, since scattered edits seldom share a child.
            let count = gallop(edits.len(), 0, |at| at == 0 || child_of(&edits[at]) == child);
            let own;
            (own, edits) = edits.split_at(count);
            children.extend_from_slice(&branch.children[copied..child]);
            copied = child + 1;
            match &branch.children[child] {
                Node::Leaf(leaf) => self.leaf(Some(leaf), own, branch.home, &mut children)?,
                Node::Branch(inner) => self.branch(inner, own, &mut children)?,
            }
            same_keys &= children.len() == copied;
        }
        children.extend_from_slice(&branch.children[copied..]);

        let mut home = branch.home;
        if let Some(Node::Branch(before)) = out.last()
            && (1..FANOUT / 4).contains(&children.len())
            && before.children.len() + children.len() <= FANOUT
        {
            home = before.home;
            children.splice(..0, before.children.iter().cloned());
            out.pop();
        } else if same_keys {
            out.push(Node::Branch(self.join(children.into(), home, Some(&branch.keys))?));
            return Ok(());
        }
        self.group(children, home, out)
    }

    /// Appends to `out` the leaves that replace `old`. A small one joins the leaf before it.
    fn leaf(
        &self,
        old: Option<&Leaf>,
        edits: &[Edit<'_>],
        home: usize,
        out: &mut Vec<Node>,
    ) -> Result<()> {
        let layout = self.layout();
        let before;
        let page = old.map(|leaf| leaf.page(layout));
        let (mut pieces, mut copied) = (Vec::with_capacity(edits.len() + 2), 0);
        for edit in edits {
            if let Some((leaf, page)) = old.zip(page).filter(|(_, page)| copied < page.len) {
                let key = Probe::at(edit.key);
                let found = page.find(&key, leaf.guess(&key));
                let (Ok(at) | Err(at)) = found;
                pieces.extend((copied < at).then_some(Piece::Old(page, copied..at)));
                copied = at + usize::from(found.is_ok());
            }
            pieces.extend(edit.cells.map(|cells| Piece::New(edit.key, cells)));
        }
        pieces.extend(
            page.filter(|page| copied < page.len).map(|page| Piece::Old(page, copied..page.len)),
        );

        let entries: usize = pieces.iter().map(Piece::len).sum();
        let bytes: usize = pieces.iter().map(|piece| piece.bytes(layout)).sum();
        let total = fullness(entries, bytes);
        if let Some(Node::Leaf(leaf)) = out.last()
            && (1..FULL / 4).contains(&total)
            && fullness(leaf.len() + entries, leaf.bytes().len() + bytes) <= FULL
        {
            before = leaf.clone();
            pieces.insert(0, Piece::Old(before.page(layout), 0..before.len()));
            out.pop();
        }
        let mut emit = |pieces: &[Piece<'_>]| {
            if !pieces.is_empty() {
                out.push(Node::Leaf(build_leaf(&self.tree.memory, home, layout, pieces)?));
            }
            Ok(())
        };
        if total <= FULL {
            return emit(&pieces);
        }
        let size = cut_size(total, FULL, self.appending);
        let (mut next, mut bytes) = (Vec::new(), 0);
        for piece in &pieces {
            for at in 0..piece.len() {
                let entry = match piece {
                    Piece::Old(page, run) => Piece::Old(*page, run.start + at..run.start + at + 1),
                    Piece::New(..) => piece.clone(),
                };
                let own = entry.bytes(layout);
                if fullness(next.len(), bytes) >= size || bytes + own > FULL {
                    emit(&next)?;
                    next.clear();
                    bytes = 0;
                }
                next.push(entry);
                bytes += own;
            }
        }
        emit(&next)
    }

    /// Appends to `out` branches over `children`. The first is on `home`; new segments are dealt.
    fn group(&mut self, children: Vec<Node>, mut home: usize, out: &mut Vec<Node>) -> Result<()> {
        let size = cut_size(children.len(), FANOUT, self.appending);
        let mut children = children.into_iter().peekable();
        while children.peek().is_some() {
            out.push(Node::Branch(self.join(
                children.by_ref().take(size).collect(),
                home,
                None,
            )?));
            if let Some(Node::Leaf(_)) = children.peek() {
                home = self.deal();
            }
        }
        Ok(())
    }

    /// A key for each of `children`: the first under it, or a bound on that.
    fn first_keys(&self, children: &[Node], home: usize) -> Result<Leaf> {
        let (layout, mut bytes, mut ends) = (self.layout(), Vec::new(), vec![0]);
        for child in children {
            match child {
                Node::Leaf(leaf) => leaf.page(layout).write_key(0, &mut bytes),
                Node::Branch(branch) => {
                    branch.keys.page(layout.keys_only()).write_key(0, &mut bytes)
                }
            }
            ends.push(bytes.len());
        }
        let pieces: Vec<_> =
            ends.array_windows().map(|&[start, end]| Piece::New(&bytes[start..end], &[])).collect();
        build_leaf(&self.tree.memory, home, layout.keys_only(), &pieces)
    }

    /// One branch over `children`, with its leaves moved to where it is.
    fn join(
        &self,
        mut children: Box<[Node]>,
        home: usize,
        keys: Option<&Leaf>,
    ) -> Result<Arc<Branch>> {
        let Tree { memory, replicated, .. } = self.tree;
        for child in &mut children {
            if let Node::Leaf(leaf) = child {
                leaf.place(memory, home, *replicated)?;
            }
        }
        let mut keys =
            keys.map_or_else(|| self.first_keys(&children, home), |keys| Ok(keys.clone()))?;
        keys.place(memory, home, *replicated)?;
        let running = |sum: &mut u64, child: &Node| {
            *sum += child.len();
            Some(*sum)
        };
        let ends = children.iter().scan(0, running).collect();
        let bytes = children.iter().map(Node::bytes).sum();
        Ok(Arc::new(Branch { keys, children, ends, bytes, home }))
    }

    /// `branch` with all its leaves placed anew.
    fn moved(&self, branch: &Branch) -> Result<Arc<Branch>> {
        let child = |child: &Node| match child {
            Node::Branch(inner) => self.moved(inner).map(Node::Branch),
            Node::Leaf(_) => Ok(child.clone()),
        };
        self.join(
            branch.children.iter().map(child).collect::<Result<_>>()?,
            branch.home,
            Some(&branch.keys),
        )
    }
}
