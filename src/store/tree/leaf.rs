//! A page's memory: one block on its home node, or a copy on every node.

use std::num::NonZeroU16;
use std::ops::Range;
use std::sync::Arc;

use super::extras::{Extras, LargeValue, Live};
use super::guide::Guide;
use super::page::{Layout, Page};
use super::search::Probe;
use crate::store::error::Result;
use crate::store::memory::{Block, Evacuation, Memory};
use crate::topology::NodeId;

/// About the heap that a leaf with marks takes, with its place in a branch.
pub const MARKED_LEAF_BYTES: usize = 192;

#[derive(Clone)]
enum Blocks {
    One(Block),
    /// Boxed, so that a branch's children stay small.
    Several(Arc<Parts>),
}

#[derive(Clone)]
struct Parts {
    /// The page on its home.
    block: Block,
    /// The page on each node, or nothing if it is not replicated.
    copies: Box<[(NodeId, Block)]>,
    extras: Option<Extras>,
}

impl Parts {
    #[inline(never)]
    fn nearest(&self) -> &[u8] {
        let here = crate::current_node();
        self.copies.iter().find(|(node, _)| Some(*node) == here).map_or(&self.block, |(_, own)| own)
    }
}

impl From<Parts> for Blocks {
    fn from(parts: Parts) -> Self {
        if parts.copies.is_empty() && parts.extras.is_none() {
            Self::One(parts.block)
        } else {
            Self::Several(Arc::new(parts))
        }
    }
}

/// A page, of whose entries one or more are live.
#[derive(Clone)]
pub(super) struct Leaf {
    blocks: Blocks,
    pub guide: Guide,
    home: u16,
    /// The entries in the page, live or not.
    stored: NonZeroU16,
}

impl Leaf {
    pub fn new(
        block: Block,
        large: Vec<LargeValue>,
        layout: &Layout,
        home: usize,
        len: usize,
    ) -> Self {
        let guide = Guide::of(&Page { bytes: &block, layout, len, extras: None });
        let stored = NonZeroU16::new(len as u16).expect("a page has entries");
        let extras = (!large.is_empty()).then(|| Extras::Large(large.into()));
        let blocks = Parts { block, copies: Box::default(), extras }.into();
        Self { blocks, guide, home: home as u16, stored }
    }

    /// The same page, with only the entries in `runs` live.
    pub fn marked(&self, runs: impl Iterator<Item = Range<usize>>) -> Self {
        let live = Live::of(runs);
        if live.count() == self.len() {
            return self.clone();
        }
        let blocks = Parts { extras: Some(Extras::Marked(live)), ..self.parts() }.into();
        Self { blocks, ..*self }
    }

    /// The number of live entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.live().map_or(self.stored(), Live::count)
    }

    #[inline]
    pub fn stored(&self) -> usize {
        self.stored.get().into()
    }

    /// Which entries are live, unless all are.
    #[inline]
    pub fn live(&self) -> Option<&Live> {
        self.extras()?.live()
    }

    #[inline]
    fn extras(&self) -> Option<&Extras> {
        match &self.blocks {
            Blocks::One(_) => None,
            Blocks::Several(parts) => parts.extras.as_ref(),
        }
    }

    /// About the bytes that its live entries take in one copy.
    pub fn size(&self) -> usize {
        let Some(extras) = self.extras() else { return self.block().len() };
        self.block().len() * self.len() / self.stored() + extras.large_bytes()
    }

    pub fn birth(&self) -> u64 {
        self.block().birth()
    }

    /// Whether both have the same live entries of the same page.
    pub fn is_same(&self, other: &Self) -> bool {
        std::ptr::eq(&**self.block(), &**other.block()) && self.live() == other.live()
    }

    /// The entry at which to start a search for `probe`.
    #[inline]
    pub fn guess(&self, probe: &Probe<'_>) -> usize {
        self.guide.guess(probe, self.stored())
    }

    /// The bytes of the nearest copy.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.blocks {
            Blocks::One(block) => block,
            Blocks::Several(parts) => parts.nearest(),
        }
    }

    #[inline]
    pub fn page<'a>(&'a self, layout: &'a Layout) -> Page<'a> {
        let (bytes, extras) = match &self.blocks {
            Blocks::One(block) => (&**block, None),
            Blocks::Several(parts) => (parts.nearest(), parts.extras.as_ref()),
        };
        Page { bytes, layout, len: self.stored(), extras }
    }

    pub fn prefetch_owners(&self) {
        if let Blocks::One(block) = &self.blocks {
            block.prefetch_owners();
        }
    }

    /// Calls `each` with every copy and the node that it is meant to be on.
    pub fn visit_copies<'a>(&'a self, memory: &Memory, each: &mut impl FnMut(NodeId, &'a [u8])) {
        match self.copies() {
            [] => each(memory.node(self.home.into()), self.block()),
            copies => copies.iter().for_each(|(node, block)| each(*node, block)),
        }
    }

    /// Moves its page to `home`, or copies it to every node, unless it is there already. Large
    /// values stay where they were made.
    #[inline]
    pub fn place(&mut self, memory: &Memory, home: usize, replicated: bool) -> Result<()> {
        let is_replicated = !self.copies().is_empty();
        if replicated == is_replicated && (replicated || usize::from(self.home) == home) {
            return Ok(());
        }
        let on = |wanted: usize| match self.copies().get(wanted) {
            Some((_, copy)) => Ok(copy.clone()),
            None if usize::from(self.home) == wanted => Ok(self.block().clone()),
            None => memory.copy(wanted, self.block()),
        };
        let homes = 0..if replicated { memory.homes() } else { 0 };
        let copies: Box<[_]> =
            homes.map(|home| Ok((memory.node(home), on(home)?))).collect::<Result<_>>()?;
        let block = copies.get(home).map_or_else(|| on(home), |(_, own)| Ok(own.clone()))?;
        self.blocks = Parts { block, copies, extras: self.extras().cloned() }.into();
        self.home = home as u16;
        Ok(())
    }

    /// The leaf with copies of the blocks that `evacuation` holds, if it has any.
    pub fn evacuated(&self, memory: &Memory, evacuation: &Evacuation<'_>) -> Result<Option<Self>> {
        let large = self.extras().map_or(&[][..], Extras::large);
        let others = self.copies().iter().map(|(_, copy)| copy);
        let mut blocks = others.chain(large.iter().map(|value| &value.block)).chain([self.block()]);
        if !blocks.any(|block| evacuation.holds(block)) {
            return Ok(None);
        }
        let (mut parts, home) = (self.parts(), usize::from(self.home));
        let relocate = |block: &mut Block, home: usize| {
            if evacuation.holds(block) {
                *block = memory.copy(home, block)?;
            }
            Result::Ok(())
        };
        for (home, (_, copy)) in parts.copies.iter_mut().enumerate() {
            relocate(copy, home)?;
        }
        match parts.copies.get(home) {
            Some((_, own)) => parts.block = own.clone(),
            None => relocate(&mut parts.block, home)?,
        }
        if let Some(Extras::Large(values)) = &mut parts.extras {
            values.iter_mut().try_for_each(|value| relocate(&mut value.block, home))?;
        }
        Ok(Some(Self { blocks: parts.into(), ..*self }))
    }

    #[inline]
    fn block(&self) -> &Block {
        match &self.blocks {
            Blocks::One(block) => block,
            Blocks::Several(parts) => &parts.block,
        }
    }

    #[inline]
    fn copies(&self) -> &[(NodeId, Block)] {
        match &self.blocks {
            Blocks::One(_) => &[],
            Blocks::Several(parts) => &parts.copies,
        }
    }

    fn parts(&self) -> Parts {
        let (block, copies) = (self.block().clone(), self.copies().into());
        Parts { block, copies, extras: self.extras().cloned() }
    }
}
