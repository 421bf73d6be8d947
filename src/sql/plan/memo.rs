//! Remembers what names were found to mean, so that a long statement on a wide table is not quadratic.

use std::cell::RefCell;

use hashbrown::HashMap;

use crate::sql::error::Result;

/// Among this few candidates, it is faster to search again.
const FEW: usize = 16;

/// Where each name is in one list.
#[derive(Default)]
pub struct Memo(RefCell<HashMap<String, Option<usize>>>);

impl Memo {
    /// What `search` gives for `name` in a list of so many `candidates`.
    pub fn position(
        &self,
        name: &str,
        candidates: usize,
        search: impl FnOnce() -> Result<Option<usize>>,
    ) -> Result<Option<usize>> {
        if candidates <= FEW {
            return search();
        } else if let Some(&known) = self.0.borrow().get(name) {
            return Ok(known);
        }
        search().inspect(|&found| _ = self.0.borrow_mut().insert(name.to_owned(), found))
    }
}
