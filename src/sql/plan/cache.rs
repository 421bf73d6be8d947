//! Each worker's plans, by the shape of their statements. Nothing here is shared, so nothing is locked.

use std::cell::RefCell;
use std::sync::Arc;

use hashbrown::HashMap;

use super::query::Query;

/// The most bytes of shapes and plans in one generation.
const GENERATION_WEIGHT: usize = 4 << 20;

/// Two generations. A plan that goes unused while a whole generation fills is dropped.
#[derive(Default)]
struct Cache {
    young: HashMap<Box<[u8]>, Arc<Query>>,
    old: HashMap<Box<[u8]>, Arc<Query>>,
    young_weight: usize,
}

impl Cache {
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

#[inline]
pub fn get(shape: &[u8]) -> Option<Arc<Query>> {
    CACHE.with_borrow_mut(|cache| {
        if let Some(plan) = cache.young.get(shape) {
            return Some(plan.clone());
        }
        let (shape, plan) = cache.old.remove_entry(shape)?;
        cache.insert(shape, plan.clone());
        Some(plan)
    })
}

pub fn insert(shape: &[u8], plan: &Arc<Query>) {
    CACHE.with_borrow_mut(|cache| cache.insert(shape.into(), plan.clone()));
}
