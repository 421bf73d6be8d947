//! Rewriting a tree without changing its entries, so that it takes less memory.

use std::iter;
use std::sync::Arc;

use super::assemble::{Assembler, FULL, fullness};
use super::build::Piece;
use super::node::{Branch, Node, Tree};
use crate::store::error::Result;
use crate::store::memory::Evacuation;

impl Tree {
    /// Replaces leaves that have marks by plain ones, a segment at a time, and takes the bytes that
    /// it writes from `budget` until that is spent.
    pub fn purge_marks(&mut self, budget: &mut u64) -> Result<()> {
        let Some(root) = self.root.as_ref().filter(|root| root.marked > 0 && *budget > 0) else {
            return Ok(());
        };
        let (mut assembler, mut level) = (Assembler::new(self), Vec::new());
        purge(&mut assembler, root, budget, &mut level)?;
        (self.root, self.next_home) = assembler.root(level)?;
        Ok(())
    }

    /// Copies the blocks that `evacuation` holds to other chunks. Says whether it had any.
    pub(in crate::store) fn evacuate(&mut self, evacuation: &Evacuation<'_>) -> Result<bool> {
        let Some(root) = &self.root else { return Ok(false) };
        let Some(moved) = evacuated(&Assembler::new(self), root, evacuation)? else {
            return Ok(false);
        };
        self.root = Some(moved);
        Ok(true)
    }
}

/// Appends to `out` the branches that replace `branch`.
fn purge(
    assembler: &mut Assembler<'_>,
    branch: &Branch,
    budget: &mut u64,
    out: &mut Vec<Node>,
) -> Result<()> {
    // Marks cut a leaf into parts with small leaves between them. Those all go together again.
    let is_fragment = |node: &Node| {
        node.leaf().is_some_and(|leaf| {
            leaf.live().is_some() || fullness(leaf.len(), leaf.size()) < FULL / 2
        })
    };
    let mut children = Vec::with_capacity(branch.children.len());
    for run in branch.children.chunk_by(|a, b| is_fragment(a) && is_fragment(b)) {
        match &run[0] {
            _ if run.iter().all(|node| node.marked() == 0) => children.extend_from_slice(run),
            Node::Branch(_) if *budget == 0 => children.extend_from_slice(run),
            Node::Branch(inner) => purge(assembler, inner, budget, &mut children)?,
            Node::Leaf(_) => {
                let pages =
                    run.iter().filter_map(Node::leaf).map(|leaf| leaf.page(assembler.layout()));
                let pieces: Vec<_> = pages.flat_map(Piece::all_of).collect();
                assembler.leaves(&pieces, branch.home, iter::empty(), &mut children)?;
                *budget = budget.saturating_sub(run.iter().map(Node::bytes).sum());
            }
        }
    }
    assembler.replace(children, branch.home, None, out)
}

/// `branch` with copies of the blocks that `evacuation` holds, if it has any.
fn evacuated(
    assembler: &Assembler<'_>,
    branch: &Branch,
    evacuation: &Evacuation<'_>,
) -> Result<Option<Arc<Branch>>> {
    let mut children = None;
    for (at, child) in branch.children.iter().enumerate() {
        let moved = match child {
            Node::Leaf(leaf) => leaf.evacuated(assembler.memory(), evacuation)?.map(Node::Leaf),
            Node::Branch(inner) => evacuated(assembler, inner, evacuation)?.map(Node::Branch),
        };
        if let Some(moved) = moved {
            children.get_or_insert_with(|| branch.children.clone())[at] = moved;
        }
    }
    let keys = branch.keys.evacuated(assembler.memory(), evacuation)?;
    if children.is_none() && keys.is_none() {
        return Ok(None);
    }
    let children = children.unwrap_or_else(|| branch.children.clone());
    assembler.branch(children, branch.home, keys.as_ref().or(Some(&branch.keys))).map(Some)
}
