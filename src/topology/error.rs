//! The error for a machine that cannot be read or a file that cannot be used.

use std::fmt;
use std::path::{Path, PathBuf};

/// What was wrong, where, and how to fix it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopologyError {
    file: Option<PathBuf>,
    line: Option<usize>,
    message: String,
}

impl TopologyError {
    pub(super) fn new(file: Option<&Path>, line: Option<usize>, message: impl ToString) -> Self {
        Self { file: file.map(Path::to_owned), line, message: message.to_string() }
    }

    /// The line of the file that is at fault, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

impl fmt::Display for TopologyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{}:{line}: ", file.display())?,
            (Some(file), None) => write!(f, "{}: ", file.display())?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for TopologyError {}
