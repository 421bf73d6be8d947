//! Each worker's plans, by the shape of their statements. Nothing here is shared, so nothing is locked.
//!
//! The exception is a statement that is too long to plan on a worker. Its plan is left in one shared
//! cache, where each worker finds it.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock};

use hashbrown::HashMap;
use parking_lot::Mutex;

use super::query::Query;
use crate::sql::offload::is_off_worker;

/// The most bytes of shapes and plans in one generation.
const GENERATION_WEIGHT: usize = 4 << 20;
/// A worker plans a shorter shape than this itself, rather than lock the shared cache to look for it.
const LONG_SHAPE: usize = 1024;

/// Two generations. A plan that goes unused while a whole generation fills is dropped.
#[derive(Default)]
struct Cache {
    young: HashMap<Box<[u8]>, Arc<Query>>,
    old: HashMap<Box<[u8]>, Arc<Query>>,
    young_weight: usize,
}

impl Cache {
    #[inline]
    fn get(&mut self, shape: &[u8]) -> Option<Arc<Query>> {
        if let Some(plan) = self.young.get(shape) {
            return Some(plan.clone());
        }
        let (shape, plan) = self.old.remove_entry(shape)?;
        self.insert(shape, plan.clone());
        Some(plan)
    }

    fn insert(&mut self, shape: Box<[u8]>, plan: Arc<Query>) {
        let weight = shape.len() + plan.memory;
        if weight > GENERATION_WEIGHT / 2 {
            return;
        }
        if self.young_weight + weight > GENERATION_WEIGHT {
            self.old = std::mem::take(&mut self.young);
            self.young_weight = 0;
        }
        if self.young.insert(shape, plan).is_none() {
            self.young_weight += weight;
        }
    }
}

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

static SHARED: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);

#[inline]
pub fn get(shape: &[u8]) -> Option<Arc<Query>> {
    CACHE.with_borrow_mut(|cache| cache.get(shape)).or_else(|| get_shared(shape))
}

#[cold]
fn get_shared(shape: &[u8]) -> Option<Arc<Query>> {
    let may_be_there = is_off_worker() || shape.len() >= LONG_SHAPE;
    if !may_be_there || shape.len() > GENERATION_WEIGHT / 2 {
        return None;
    }
    let plan = SHARED.lock().get(shape)?;
    if !is_off_worker() {
        insert(shape, &plan);
    }
    Some(plan)
}

pub fn insert(shape: &[u8], plan: &Arc<Query>) {
    let (shape, plan) = (shape.into(), plan.clone());
    if is_off_worker() {
        SHARED.lock().insert(shape, plan);
    } else {
        CACHE.with_borrow_mut(|cache| cache.insert(shape, plan));
    }
}
