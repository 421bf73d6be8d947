//! Changing a tree: sorted edits go down it together, and only the nodes they reach are rewritten.

use std::sync::Arc;

use super::assemble::{Assembler, FULL, fullness};
use super::build::{Piece, patch_leaf};
use super::leaf::{Leaf, MARKED_LEAF_BYTES};
use super::node::{Branch, Node, Tree};
use super::page::Page;
use super::search::{Probe, gallop};
use crate::store::error::Result;
use crate::store::memory::Block;
use crate::store::model::{Cell, Width};

/// About what a leaf of a few new entries takes beside those entries.
const SMALL_LEAF_BYTES: usize = 384;

/// What becomes of one key.
pub struct Edit<'a> {
    pub key: &'a [u8],
    pub change: Change<'a>,
}

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Remove,
    /// Cells by the table's column number.
    Put(&'a [Cell<'a>]),
    /// Other cells for some columns of an entry that exists.
    Patch(&'a [(usize, Cell<'a>)]),
}

/// How edits are to use memory.
#[derive(Clone, Copy, Default)]
pub struct Sharing<'a> {
    /// Leaves made before this time stay, with marks on their old entries, where that saves memory.
    pub mark_before: u64,
    /// A large value that is the whole of one of these is kept in that block.
    pub blocks: &'a [Block],
}

impl Tree {
    /// Applies edits that are in key order, one per key. After an error the tree is as it was.
    pub fn apply(&mut self, edits: &[Edit<'_>], sharing: Sharing<'_>) -> Result<()> {
        let Some(first) = edits.first() else { return Ok(()) };
        let mut assembler = Assembler::new(self);
        assembler.appending = self.rank(Probe::at(first.key)) + 1 >= self.len();
        assembler.keeps_homes = sharing.mark_before > 0 && !assembler.appending;
        let (mut editor, mut level) = (Editor { assembler, sharing }, Vec::new());
        match &self.root {
            Some(root) => editor.branch(root, edits, &mut level)?,
            None => {
                let (home, mut leaves) = (editor.assembler.deal(), Vec::new());
                editor.leaf(None, edits, home, &mut leaves)?;
                editor.assembler.group(leaves, home, &mut level)?;
            }
        }
        (self.root, self.next_home) = editor.assembler.root(level)?;
        Ok(())
    }

    /// Copies the tree to every node, or leaves each segment on its home alone.
    pub fn set_replicated(&mut self, replicated: bool) -> Result<()> {
        if replicated != self.replicated {
            let mut moved = self.clone();
            moved.replicated = replicated;
            let assembler = Assembler::new(&moved);
            moved.root = self.root.as_ref().map(|root| placed(&assembler, root)).transpose()?;
            *self = moved;
        }
        Ok(())
    }
}

/// `branch` with all its leaves placed anew.
fn placed(assembler: &Assembler<'_>, branch: &Branch) -> Result<Arc<Branch>> {
    let child = |child: &Node| match child {
        Node::Branch(inner) => placed(assembler, inner).map(Node::Branch),
        Node::Leaf(_) => Ok(child.clone()),
    };
    let children = branch.children.iter().map(child).collect::<Result<_>>()?;
    assembler.branch(children, branch.home, Some(&branch.keys))
}

struct Editor<'t> {
    assembler: Assembler<'t>,
    sharing: Sharing<'t>,
}

impl Editor<'_> {
    /// Appends to `out` the branches that replace `branch`.
    fn branch(
        &mut self,
        branch: &Branch,
        mut edits: &[Edit<'_>],
        out: &mut Vec<Node>,
    ) -> Result<()> {
        let layout = self.assembler.layout();
        branch.prefetch_owners();
        let (mut children, mut copied) = (Vec::with_capacity(branch.children.len() + 1), 0);
        // The keys still bound the children if none is added or lost, and no key goes before them.
        let mut same_keys =
            branch.keys.page(layout.keys_only()).rank(&Probe::at(edits[0].key), 0) > 0;
        while let Some(first) = edits.first() {
            let child_of = |edit: &Edit<'_>| {
                let key = Probe::at(edit.key);
                branch.child_near(layout, &key, branch.keys.guess(&key))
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
        self.assembler.replace(children, branch.home, same_keys.then_some(&branch.keys), out)
    }

    /// Appends to `out` the leaves that replace `old`. A small one joins the leaf before it.
    fn leaf(
        &self,
        old: Option<&Leaf>,
        edits: &[Edit<'_>],
        home: usize,
        out: &mut Vec<Node>,
    ) -> Result<()> {
        let (layout, before) = (self.assembler.layout(), out.last().and_then(Node::leaf).cloned());
        let old = old.map(|leaf| (leaf, leaf.page(layout)));
        let may_stay = old.is_some_and(|(leaf, _)| self.may_stay(leaf));
        if let Some((leaf, page)) = old
            && !may_stay
            && let Some(patches) = fixed_patches(leaf, page, edits)
        {
            let memory = self.assembler.memory();
            out.push(Node::Leaf(patch_leaf(memory, home, page, patches.into_iter())?));
            return Ok(());
        }

        let patched = old.map_or(Vec::new(), |(leaf, page)| patched_rows(leaf, page, edits));
        let mut pieces = merge(old, edits, &patched);
        let large = old.map_or(&[][..], |(_, page)| page.large()).iter().map(|value| &value.block);
        let blocks = large.chain(self.sharing.blocks);
        if let Some((leaf, _)) = old.filter(|_| may_stay && self.marks_save_memory(&pieces)) {
            for run in pieces.chunk_by(|a, b| a.old_run().is_some() == b.old_run().is_some()) {
                if run[0].old_run().is_some() {
                    out.push(Node::Leaf(leaf.marked(run.iter().filter_map(Piece::old_run))));
                } else {
                    self.assembler.leaves(run, home, blocks.clone(), out)?;
                }
            }
            return Ok(());
        }

        let entries: usize = pieces.iter().map(Piece::len).sum();
        let bytes: usize = pieces.iter().map(|piece| piece.bytes(layout)).sum();
        if let Some(before) = &before
            && (1..FULL / 4).contains(&fullness(entries, bytes))
            && fullness(before.len() + entries, before.size() + bytes) <= FULL
            && !self.may_stay(before)
        {
            pieces.splice(..0, Piece::all_of(before.page(layout)));
            out.pop();
        }
        self.assembler.leaves(&pieces, home, blocks, out)
    }

    fn may_stay(&self, leaf: &Leaf) -> bool {
        self.sharing.mark_before > 0 && leaf.birth() < self.sharing.mark_before
    }

    /// Whether leaving the old entries among `pieces` in their page takes well under a copy of them.
    fn marks_save_memory(&self, pieces: &[Piece<'_>]) -> bool {
        let is_old = |piece: &Piece<'_>| piece.old_run().is_some();
        let old = pieces.iter().filter(|piece| is_old(piece));
        let copy: usize = old.map(|piece| piece.bytes(self.assembler.layout())).sum();
        let runs = pieces.chunk_by(|a, b| is_old(a) == is_old(b));
        let marks: usize = runs
            .map(|run| if is_old(&run[0]) { MARKED_LEAF_BYTES } else { SMALL_LEAF_BYTES })
            .sum();
        // Removals alone must always be cheap, since a full store has to be able to delete.
        marks * if pieces.iter().all(is_old) { 1 } else { 2 } < copy
    }
}

fn entry_of(leaf: &Leaf, page: Page<'_>, key: &[u8]) -> usize {
    let key = Probe::at(key);
    page.find(&key, leaf.guess(&key)).expect("only an entry that exists is patched")
}

/// An entry of a page, and the cells that it is to have.
type Patch<'a> = (usize, &'a [(usize, Cell<'a>)]);

/// The edits as patches to a copy of the page, if they change only cells of a fixed width.
fn fixed_patches<'a>(leaf: &Leaf, page: Page<'_>, edits: &[Edit<'a>]) -> Option<Vec<Patch<'a>>> {
    let is_fixed = |&(column, _): &(usize, _)| page.layout.field(column).width != Width::Varying;
    let patch = |edit: &Edit<'a>| match edit.change {
        Change::Patch(cells) if page.live().is_none() && cells.iter().all(is_fixed) => {
            Some((entry_of(leaf, page, edit.key), cells))
        }
        _ => None,
    };
    edits.iter().map(patch).collect()
}

/// The whole row that each patch among `edits` leads to.
fn patched_rows<'a>(leaf: &Leaf, page: Page<'a>, edits: &[Edit<'a>]) -> Vec<Vec<Cell<'a>>> {
    let mut rows = Vec::new();
    for edit in edits {
        if let Change::Patch(cells) = edit.change {
            let mut row = page.cells(entry_of(leaf, page, edit.key));
            cells.iter().for_each(|&(column, cell)| row[column] = cell);
            rows.push(row);
        }
    }
    rows
}

/// The live entries of `old` that the edits leave, with the new entries among them.
fn merge<'a>(
    old: Option<(&Leaf, Page<'a>)>,
    edits: &[Edit<'a>],
    patched: &'a [Vec<Cell<'a>>],
) -> Vec<Piece<'a>> {
    let (mut pieces, mut copied) = (Vec::with_capacity(edits.len() + 2), 0);
    let mut patched = patched.iter();
    for edit in edits {
        if let Some((leaf, page)) = old.filter(|(_, page)| copied < page.len) {
            let key = Probe::at(edit.key);
            let found = page.find(&key, leaf.guess(&key));
            let (Ok(at) | Err(at)) = found;
            pieces.extend(page.live_runs(copied..at).map(|run| Piece::Old(page, run)));
            copied = at + usize::from(found.is_ok());
        }
        match edit.change {
            Change::Remove => {}
            Change::Put(cells) => pieces.push(Piece::New(edit.key, cells)),
            Change::Patch(_) => pieces.extend(patched.next().map(|row| Piece::New(edit.key, row))),
        }
    }
    if let Some((_, page)) = old {
        pieces.extend(page.live_runs(copied..page.len).map(|run| Piece::Old(page, run)));
    }
    pieces
}
