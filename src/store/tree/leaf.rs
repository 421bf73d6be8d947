//! A page's memory: one block on its home node, or a copy on every node.

use std::sync::Arc;

use super::page::{Layout, Page};
use crate::store::arena::Block;
use crate::store::error::Result;
use crate::store::memory::Memory;
use crate::topology::NodeId;

#[derive(Clone)]
enum Blocks {
    One { block: Block, home: u16 },
    Everywhere(Arc<[(NodeId, Block)]>),
}

/// A page of one or more entries.
#[derive(Clone)]
pub(super) struct Leaf {
    blocks: Blocks,
    len: u16,
}

impl Leaf {
    pub fn new(block: Block, home: usize, len: usize) -> Self {
        Self { blocks: Blocks::One { block, home: home as u16 }, len: len as u16 }
    }

    pub fn len(&self) -> usize {
        self.len.into()
    }

    /// The bytes of the nearest copy.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.blocks {
            Blocks::One { block, .. } => block,
            Blocks::Everywhere(copies) => {
                let here = crate::current_node();
                &copies.iter().find(|(node, _)| Some(*node) == here).unwrap_or(&copies[0]).1
            }
        }
    }

    #[inline]
    pub fn page<'a>(&'a self, layout: &'a Layout) -> Page<'a> {
        Page { bytes: self.bytes(), layout, len: self.len.into() }
    }

    /// Calls `each` with every copy and the node that it is meant to be on.
    pub fn visit_copies<'a>(&'a self, memory: &Memory, each: &mut impl FnMut(NodeId, &'a [u8])) {
        match &self.blocks {
            Blocks::One { block, home } => each(memory.node((*home).into()), block),
            Blocks::Everywhere(copies) => {
                copies.iter().for_each(|(node, block)| each(*node, block))
            }
        }
    }

    /// Moves it to `home`, or copies it to every node, unless it is there already.
    pub fn place(&mut self, memory: &Memory, home: usize, replicated: bool) -> Result<()> {
        let on = |wanted: usize| match &self.blocks {
            Blocks::Everywhere(copies) => Ok(copies[wanted].1.clone()),
            Blocks::One { block, home } if usize::from(*home) == wanted => Ok(block.clone()),
            Blocks::One { block, .. } => {
                memory.build(wanted, block.len(), |out| out.copy_from_slice(block))
            }
        };
        self.blocks = match (&self.blocks, replicated) {
            (Blocks::Everywhere(_), true) => return Ok(()),
            (Blocks::One { home: old, .. }, false) if usize::from(*old) == home => return Ok(()),
            (_, false) => Blocks::One { block: on(home)?, home: home as u16 },
            (_, true) => Blocks::Everywhere(
                (0..memory.homes())
                    .map(|home| Ok((memory.node(home), on(home)?)))
                    .collect::<Result<_>>()?,
            ),
        };
        Ok(())
    }
}
