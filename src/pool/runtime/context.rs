//! Which pool, and which of its workers, the calling thread is working for.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;
use std::thread::LocalKey;

use super::shared::Shared;
use super::worker::Worker;

thread_local! {
    static POOL: Cell<*const Arc<Shared>> = const { Cell::new(ptr::null()) };
    static WORKER: Cell<*const Worker<'static>> = const { Cell::new(ptr::null()) };
}

/// Gives `key` a value for the length of `body`, which may unwind.
#[inline]
pub fn scoped<T: Copy, R>(
    key: &'static LocalKey<Cell<T>>,
    value: T,
    body: impl FnOnce() -> R,
) -> R {
    struct Restore<T: Copy + 'static>(&'static LocalKey<Cell<T>>, T);

    impl<T: Copy> Drop for Restore<T> {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }

    let _restore = Restore(key, key.replace(value));
    body()
}

/// Runs `body` with `pool` as the current one. A worker of another pool is a guest meanwhile.
#[inline]
pub fn enter<R>(pool: &Arc<Shared>, body: impl FnOnce() -> R) -> R {
    let worker = with_worker_of(pool, |own| own.map_or(ptr::null(), |_| WORKER.get()));
    scoped(&POOL, pool, || scoped(&WORKER, worker, body))
}

pub fn work_as<R>(worker: &Worker<'_>, body: impl FnOnce() -> R) -> R {
    scoped(&POOL, worker.shared, || scoped(&WORKER, ptr::from_ref(worker).cast(), body))
}

#[inline]
pub fn with_pool<R>(look: impl FnOnce(Option<&Arc<Shared>>) -> R) -> R {
    // SAFETY: the pointer is set only while a caller up the stack borrows its target.
    look(unsafe { POOL.get().as_ref() })
}

#[inline]
pub fn with_worker<R>(look: impl FnOnce(Option<&Worker<'_>>) -> R) -> R {
    // SAFETY: as above. `look` takes any lifetime, so it cannot keep what the worker borrows.
    look(unsafe { WORKER.get().as_ref() })
}

#[inline]
pub fn with_worker_of<R>(pool: &Shared, look: impl FnOnce(Option<&Worker<'_>>) -> R) -> R {
    with_worker(|worker| look(worker.filter(|worker| ptr::eq(&**worker.shared, pool))))
}
