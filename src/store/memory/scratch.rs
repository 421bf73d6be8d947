//! A growable array for passing work, whose memory goes back to the system when it is large.
//!
//! An allocator would keep it, and a server that only reads after building an index would stay
//! resident at its peak.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use crate::topology::NodeBuffer;

const LARGE_BYTES: usize = 1 << 20;

pub enum Scratch<T> {
    Small(Vec<T>),
    /// With the bytes in use.
    Large(NodeBuffer, usize),
}

impl<T> Default for Scratch<T> {
    fn default() -> Self {
        Self::Small(Vec::new())
    }
}

impl<T: Pod> Scratch<T> {
    #[inline]
    pub fn extend(&mut self, items: &[T]) {
        match self {
            Self::Small(small) if size_of_val(&**small) + size_of_val(items) <= LARGE_BYTES => {
                small.extend_from_slice(items)
            }
            Self::Large(buffer, used) if *used + size_of_val(items) <= buffer.len() => {
                buffer[*used..][..size_of_val(items)].copy_from_slice(bytemuck::cast_slice(items));
                *used += size_of_val(items);
            }
            _ => self.grow(items),
        }
    }

    #[cold]
    fn grow(&mut self, items: &[T]) {
        // Pages that are never written cost nothing.
        let bytes = 2 * (size_of_val(&**self) + size_of_val(items));
        let grown = match self {
            Self::Large(buffer, _) => buffer.grow(bytes),
            Self::Small(small) => {
                let small = std::mem::take(small);
                NodeBuffer::new(bytes, None).map(|buffer| {
                    *self = Self::Large(buffer, 0);
                    self.extend(&small);
                })
            }
        };
        grown.unwrap_or_else(|_| handle_alloc_error(Layout::for_value(&**self)));
        self.extend(items);
    }

    /// A large one gives its pages back, since nothing counts them while it is empty.
    pub fn clear(&mut self) {
        match self {
            Self::Small(small) => small.clear(),
            Self::Large(..) => *self = Self::default(),
        }
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match self {
            Self::Small(small) => small,
            Self::Large(buffer, used) => bytemuck::cast_slice(&buffer[..*used]),
        }
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::Small(small) => small,
            Self::Large(buffer, used) => bytemuck::cast_slice_mut(&mut buffer[..*used]),
        }
    }
}
