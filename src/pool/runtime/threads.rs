//! Starts the pool's threads.

use std::io;
use std::thread::{Builder, JoinHandle};

use crate::pool::task::contain;

pub type Hook = Box<dyn Fn() + Send + Sync>;

/// What the builder was told about threads that run user code.
#[derive(Default)]
pub struct ThreadOptions {
    pub stack_size: Option<usize>,
    pub on_start: Option<Hook>,
    pub on_stop: Option<Hook>,
}

impl ThreadOptions {
    pub fn spawn(
        &self,
        name: String,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        let builder = Builder::new().name(name);
        self.stack_size.into_iter().fold(builder, Builder::stack_size).spawn(body)
    }

    pub fn started(&self) {
        self.on_start.iter().for_each(contain);
    }

    pub fn stopping(&self) {
        self.on_stop.iter().for_each(contain);
    }
}
