//! A page's memory: one block on its home node, or a copy on every node.

use std::num::NonZeroU16;
use std::sync::Arc;

use super::guide::Guide;
use super::page::{Layout, Page};
use super::search::Probe;
use crate::store::arena::Block;
use crate::store::error::Result;
use crate::store::memory::Memory;
use crate::topology::NodeId;

#[derive(Clone)]
enum Blocks {
    One(Block),
    /// Boxed again, so that a branch's children stay small.
    Everywhere(Arc<Box<[(NodeId, Block)]>>),
}

/// A page of one or more entries.
#[derive(Clone)]
pub(super) struct Leaf {
    blocks: Blocks,
    pub guide: Guide,
    /// Where a single block is.
    home: u16,
    len: NonZeroU16,
}

#[inline(never)]
fn nearest(copies: &[(NodeId, Block)]) -> &[u8] {
    let here = crate::current_node();
    &copies.iter().find(|(node, _)| Some(*node) == here).unwrap_or(&copies[0]).1
}

impl Leaf {
    pub fn new(block: Block, layout: &Layout, home: usize, len: usize) -> Self {
        let guide = Guide::of(&Page { bytes: &block, layout, len });
        let len = NonZeroU16::new(len as u16).expect("a page has entries");
        Self { blocks: Blocks::One(block), guide, home: home as u16, len }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.get().into()
    }

    /// The entry at which to start a search for `probe`.
    #[inline]
    pub fn guess(&self, probe: &Probe<'_>) -> usize {
        self.guide.guess(probe, self.len())
    }

    /// The bytes of the nearest copy.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.blocks {
            Blocks::One(block) => block,
            Blocks::Everywhere(copies) => nearest(copies),
        }
    }

    #[inline]
    pub fn page<'a>(&'a self, layout: &'a Layout) -> Page<'a> {
        Page { bytes: self.bytes(), layout, len: self.len() }
    }

    pub fn prefetch_owners(&self) {
        if let Blocks::One(block) = &self.blocks {
            block.prefetch_owners();
        }
    }

    /// Calls `each` with every copy and the node that it is meant to be on.
    pub fn visit_copies<'a>(&'a self, memory: &Memory, each: &mut impl FnMut(NodeId, &'a [u8])) {
        match &self.blocks {
            Blocks::One(block) => each(memory.node(self.home.into()), block),
            Blocks::Everywhere(copies) => {
                copies.iter().for_each(|(node, block)| each(*node, block))
            }
        }
    }

    /// Moves it to `home`, or copies it to every node, unless it is there already.
    pub fn place(&mut self, memory: &Memory, home: usize, replicated: bool) -> Result<()> {
        let on = |wanted: usize| match &self.blocks {
            Blocks::Everywhere(copies) => Ok(copies[wanted].1.clone()),
            Blocks::One(block) if usize::from(self.home) == wanted => Ok(block.clone()),
            Blocks::One(block) => {
                memory.build(wanted, block.len(), |out| out.copy_from_slice(block))
            }
        };
        self.blocks = match (&self.blocks, replicated) {
            (Blocks::Everywhere(_), true) => return Ok(()),
            (Blocks::One(_), false) if usize::from(self.home) == home => return Ok(()),
            (_, false) => Blocks::One(on(home)?),
            (_, true) => {
                let copies = (0..memory.homes()).map(|home| Ok((memory.node(home), on(home)?)));
                Blocks::Everywhere(Arc::new(copies.collect::<Result<_>>()?))
            }
        };
        self.home = home as u16;
        Ok(())
    }
}
