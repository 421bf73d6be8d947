//! What can go wrong with stored data. A read that fails is not damage: it may work the next time.

use std::fmt::{self, Display};
use std::io;

use super::volume::Volume;
use crate::store::error::{Error, ErrorKind};

#[derive(Debug)]
pub enum Fault {
    Io(io::Error),
    /// What is wrong, with the name of the file.
    Damage(String),
    Store(Error),
}

pub type Result<T, E = Fault> = std::result::Result<T, E>;

impl Fault {
    pub fn damage(file: &str, what: impl Display) -> Self {
        Self::Damage(format!("`{file}` {what}"))
    }

    /// The error for a data directory that cannot be used at all.
    pub fn refusal(self, volume: &dyn Volume) -> Error {
        let path = volume.path().display();
        match self {
            Self::Store(error) => error,
            Self::Io(cause) => {
                Error::new(ErrorKind::Storage, format!("cannot use the data directory: {cause}"))
            }
            Self::Damage(what) => {
                let message = format!(
                    "the data directory {path} is damaged: {what}. It was not changed: restore a backup, or see what `numapool check` can salvage"
                );
                Error::new(ErrorKind::Damaged, message)
            }
        }
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(cause) => cause.fmt(f),
            Self::Damage(what) => what.fmt(f),
            Self::Store(error) => error.fmt(f),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(cause: io::Error) -> Self {
        Self::Io(cause)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}
