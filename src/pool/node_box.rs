//! One value in memory that is bound to a node.
#![allow(unsafe_code)]

use std::io;
use std::marker::PhantomData;
use std::ops::Deref;

use crate::topology::{NodeBuffer, NodeId, memory};

/// Like `Box<T>`, on pages of its own that prefer one node.
pub(super) struct NodeBox<T> {
    pages: NodeBuffer,
    owns: PhantomData<T>,
}

impl<T> NodeBox<T> {
    pub fn new(value: T, node: Option<NodeId>) -> io::Result<Self> {
        const { assert!(align_of::<T>() <= 4096, "a page is all the alignment there is") };
        let pages = NodeBuffer::new(size_of::<T>() + 1, node)?;
        // SAFETY: the pages are large enough and aligned for a `T` and a byte, and are ours alone.
        unsafe {
            pages.as_mut_ptr().cast::<T>().write(value);
            pages.as_mut_ptr().add(size_of::<T>()).write(1);
        }
        Ok(Self { pages, owns: PhantomData })
    }

    pub fn is_bound(&self) -> bool {
        self.pages.is_bound()
    }

    /// The node on which the kernel has the last page.
    pub fn node(&self) -> Option<NodeId> {
        // SAFETY: `new` left this byte after the `T`, and nothing writes it any more.
        let probe = unsafe { &*self.pages.as_mut_ptr().add(size_of::<T>()) };
        memory::page_nodes(std::slice::from_ref(probe)).ok()?.pop()?
    }
}

impl<T> Deref for NodeBox<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: `new` wrote a `T` here, which lives until `drop`.
        unsafe { &*self.pages.as_mut_ptr().cast() }
    }
}

impl<T> Drop for NodeBox<T> {
    fn drop(&mut self) {
        // SAFETY: `new` wrote a `T` here, and nothing reads it after this.
        unsafe { self.pages.as_mut_ptr().cast::<T>().drop_in_place() };
    }
}
