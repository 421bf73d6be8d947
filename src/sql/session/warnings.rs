//! What the last statement has to tell beside its result, for `SHOW WARNINGS`.

use super::listing::{Listing, number, text};
use crate::sql::error::SqlError;

/// The most that are listed. The rest are only counted.
const MOST_KEPT: usize = 64;
/// An error may quote a long name, and a session keeps it for as long as it is idle.
const MOST_MESSAGE_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// `sql_notes = 0` leaves these out.
    Note,
    Warning,
    Error,
}

#[derive(Debug, Default)]
pub struct Warnings {
    kept: Vec<(Level, SqlError)>,
    count: u64,
}

impl Warnings {
    pub fn add(&mut self, warning: SqlError) {
        self.add_with(Level::Warning, || warning);
    }

    /// Counts one, and has `make` word it only if it is kept.
    pub fn add_with(&mut self, level: Level, make: impl FnOnce() -> SqlError) {
        self.count += 1;
        if self.kept.len() < MOST_KEPT {
            self.kept.push((level, make()));
        }
    }

    /// A failed statement stored nothing, so its error replaces what it had to say of its rows.
    pub fn fail(&mut self, error: SqlError) {
        let message = error.message();
        let start = &message[..message.floor_char_boundary(MOST_MESSAGE_BYTES)];
        self.clear();
        self.add_with(Level::Error, || SqlError::general(error.code(), start));
    }

    #[inline]
    pub fn clear(&mut self) {
        self.kept.clear();
        self.count = 0;
    }

    #[inline]
    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn error_count(&self) -> u64 {
        self.kept.iter().filter(|(level, _)| *level == Level::Error).count() as u64
    }

    /// The answer to `SHOW WARNINGS`, or to `SHOW ERRORS`.
    pub fn listing(&self, only_errors: bool) -> Listing {
        let listed = self.kept.iter().filter(|(level, _)| !only_errors || *level == Level::Error);
        let rows = listed.map(|(level, warning)| {
            let code = number(u64::from(warning.code()));
            vec![text(&format!("{level:?}")), code, text(warning.message())]
        });
        Listing::new(&["Level", "#Code", "Message"], rows)
    }
}
