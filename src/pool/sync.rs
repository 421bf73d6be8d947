//! Synchronisation types. They come through here so that loom can check the shipped code.

use std::sync::atomic::Ordering;

#[cfg(not(numapool_loom))]
use std as provider;

#[cfg(numapool_loom)]
use loom as provider;
pub(super) use provider::sync::atomic::{
    AtomicPtr, AtomicU8, AtomicU32, AtomicU64, AtomicUsize, fence,
};
pub(super) use provider::{alloc, thread};

#[cfg(numapool_loom)]
pub(super) use loom::cell::UnsafeCell;

#[cfg(numapool_loom)]
pub(super) use loom::sync::MutexGuard;
#[cfg(not(numapool_loom))]
pub(super) use parking_lot::{Mutex, MutexGuard};

/// Loom's mutex with the interface of the shipped one.
#[cfg(numapool_loom)]
#[derive(Debug, Default)]
pub(super) struct Mutex<T>(loom::sync::Mutex<T>);

#[cfg(numapool_loom)]
impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }
}

/// Stands between a `SeqCst` update and a `SeqCst` load, which the language already orders.
/// Loom models that order only for fences.
#[inline]
pub(super) fn ordered_by_seq_cst() {
    #[cfg(numapool_loom)]
    fence(Ordering::SeqCst);
}

/// A plain store. Loom lets a racing swap erase one that it has not read, which no machine does.
#[inline]
pub(super) fn store_among_swaps<T>(place: &AtomicPtr<T>, value: *mut T, order: Ordering) {
    if cfg!(numapool_loom) { _ = place.swap(value, order) } else { place.store(value, order) }
}

/// The standard cell with loom's interface.
#[cfg(not(numapool_loom))]
#[repr(transparent)]
pub(super) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(numapool_loom))]
impl<T> UnsafeCell<T> {
    #[inline(always)]
    pub fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    #[inline(always)]
    pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}

/// Declares thread-locals with constant initial values, one set for each of loom's threads too.
macro_rules! per_thread {
    ($($(#[$doc:meta])* static $name:ident: $kind:ty = $value:expr;)*) => {
        #[cfg(not(numapool_loom))]
        std::thread_local! { $($(#[$doc])* static $name: $kind = const { $value };)* }
        #[cfg(numapool_loom)]
        loom::thread_local! { $(static $name: $kind = $value;)* }
    };
}
pub(super) use per_thread;
