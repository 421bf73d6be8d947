//! The shape of a tree.

use std::sync::Arc;

use super::leaf::Leaf;
use super::page::Layout;
use super::search::{Probe, gallop};
use crate::store::memory::Memory;
use crate::store::memory::prefetch_item;
use crate::topology::NodeId;

/// So many bytes of leaves are freed in well under a millisecond.
const QUICKLY_FREED: u64 = 16 << 20;

/// One version of a tree. A clone shares all of it.
#[derive(Clone)]
pub struct Tree {
    pub(super) root: Option<Arc<Branch>>,
    pub(super) layout: Arc<Layout>,
    pub(super) memory: Arc<Memory>,
    /// Whether every node has a copy of each leaf.
    pub(super) replicated: bool,
    /// The home of the next new segment.
    pub(super) next_home: usize,
}

#[derive(Clone)]
pub(super) enum Node {
    Leaf(Leaf),
    Branch(Arc<Branch>),
}

pub(super) struct Branch {
    /// For each child, a key above all those before it and above none under it.
    pub keys: Leaf,
    /// One or more, all leaves or all branches.
    pub children: Box<[Node]>,
    /// The entries under each child and those before it.
    pub ends: Box<[u64]>,
    /// The bytes in one copy of all leaves under it.
    pub bytes: u64,
    /// How many of the leaves under it have marks.
    pub marked: u64,
    pub home: usize,
}

impl Node {
    pub fn leaf(&self) -> Option<&Leaf> {
        match self {
            Self::Leaf(leaf) => Some(leaf),
            Self::Branch(_) => None,
        }
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::Leaf(leaf) => leaf.len() as u64,
            Self::Branch(branch) => branch.len(),
        }
    }

    pub fn bytes(&self) -> u64 {
        match self {
            Self::Leaf(leaf) => leaf.size() as u64,
            Self::Branch(branch) => branch.bytes,
        }
    }

    pub fn marked(&self) -> u64 {
        match self {
            Self::Leaf(leaf) => leaf.live().is_some().into(),
            Self::Branch(branch) => branch.marked,
        }
    }
}

/// Freeing a large tree would hold a worker for long, so the pager does it.
impl Drop for Tree {
    fn drop(&mut self) {
        let is_much = |root: &mut Arc<Branch>| {
            root.bytes > QUICKLY_FREED
                && crate::current_node().is_some()
                && unshared_bytes(root, QUICKLY_FREED) > QUICKLY_FREED
        };
        if let Some(root) = self.root.take_if(is_much) {
            self.memory.discard(root);
        }
    }
}

/// The bytes of the segments that go with this pointer to `branch`, counted until they pass `enough`.
fn unshared_bytes(branch: &Arc<Branch>, enough: u64) -> u64 {
    if Arc::strong_count(branch) > 1 {
        return 0;
    }
    let mut bytes = 0;
    for child in &branch.children {
        match child {
            Node::Leaf(_) => return branch.bytes,
            Node::Branch(inner) if bytes <= enough => {
                bytes += unshared_bytes(inner, enough - bytes)
            }
            Node::Branch(_) => break,
        }
    }
    bytes
}

impl Drop for Branch {
    fn drop(&mut self) {
        self.prefetch_owners();
    }
}

impl Branch {
    /// Starts to load the counts of the children's owners. Atomic changes would wait for each in turn.
    pub fn prefetch_owners(&self) {
        for child in &self.children {
            match child {
                Node::Leaf(leaf) => leaf.prefetch_owners(),
                // An `Arc` keeps its counts just before its value.
                Node::Branch(branch) => prefetch_item(std::slice::from_ref(&**branch), 0),
            }
        }
    }

    pub fn len(&self) -> u64 {
        self.ends[self.ends.len() - 1]
    }

    /// The entries under the children before this one.
    #[inline]
    pub fn start_of(&self, child: usize) -> u64 {
        child.checked_sub(1).map_or(0, |before| self.ends[before])
    }

    /// Starts to load what going to a child near `guess` reads.
    #[inline(always)]
    pub fn prefetch(&self, guess: usize) {
        prefetch_item(self.keys.bytes(), guess * 8);
        prefetch_item(&self.ends, guess);
        // The guess is the nearest first key, which may be that of the next child.
        for child in [guess.wrapping_sub(1), guess, guess + 1] {
            prefetch_item(&self.children, child);
        }
    }

    /// The child that holds the last entry before `probe`, or else the first.
    #[inline(always)]
    pub fn child_near(&self, layout: &Layout, probe: &Probe<'_>, guess: usize) -> usize {
        self.keys.page(layout.keys_only()).rank(probe, guess).saturating_sub(1)
    }

    /// The child that holds its entry number `position`.
    #[inline]
    pub fn child_at(&self, position: u64) -> usize {
        let guess = position * self.ends.len() as u64 / self.len();
        gallop(self.ends.len(), guess as usize, |child| self.ends[child] <= position)
    }
}

impl Tree {
    /// An empty tree. Trees with different `seed`s start on different nodes.
    pub(in crate::store) fn new(layout: Layout, memory: &Arc<Memory>, seed: usize) -> Self {
        let next_home = seed % memory.homes();
        Self {
            root: None,
            layout: layout.into(),
            memory: memory.clone(),
            replicated: false,
            next_home,
        }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(in crate::store) fn memory(&self) -> &Arc<Memory> {
        &self.memory
    }

    pub fn len(&self) -> u64 {
        self.root.as_ref().map_or(0, |root| root.len())
    }

    /// The bytes in one copy of it.
    pub fn bytes(&self) -> u64 {
        self.root.as_ref().map_or(0, |root| root.bytes)
    }

    /// How many of its leaves have marks.
    pub fn marked(&self) -> u64 {
        self.root.as_ref().map_or(0, |root| root.marked)
    }

    pub fn is_replicated(&self) -> bool {
        self.replicated
    }

    /// Adds the bytes meant for each home to `totals`, without visiting the leaves.
    pub fn count_bytes(&self, totals: &mut [u64]) {
        let mut pending: Vec<&Branch> = self.root.as_deref().into_iter().collect();
        while let Some(branch) = pending.pop() {
            match branch.children[0] {
                _ if self.replicated => totals.iter_mut().for_each(|total| *total += branch.bytes),
                Node::Leaf(_) => totals[branch.home] += branch.bytes,
                Node::Branch(_) => {
                    pending.extend(branch.children.iter().filter_map(|child| match child {
                        Node::Branch(branch) => Some(&**branch),
                        Node::Leaf(_) => None,
                    }))
                }
            }
        }
    }

    /// The node that holds a segment, or `None` if they all do.
    pub(super) fn node_of(&self, segment: &Branch) -> Option<NodeId> {
        (!self.replicated).then(|| self.memory.node(segment.home))
    }
}
