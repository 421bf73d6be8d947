//! The way to stop a long piece of the store's work from outside.

use std::sync::Arc;

use super::error::{Error, ErrorKind, Result};

/// Says whether the work is to stop. The default never does.
#[derive(Clone, Default)]
pub(super) struct Interrupt(pub Option<Arc<dyn Fn() -> bool + Send + Sync>>);

impl Interrupt {
    pub fn check(&self) -> Result<()> {
        if self.0.as_ref().is_some_and(|is_due| is_due()) {
            return Err(Error::new(ErrorKind::Interrupted, "Query execution was interrupted"));
        }
        Ok(())
    }
}
