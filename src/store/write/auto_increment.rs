//! Hands out AUTO_INCREMENT values as InnoDB does, so that the same statements leave the same gaps.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const LARGEST_RESERVATION: u64 = 0xFFFF;

/// The values that one statement has taken from its table's counter. Those left over are lost.
#[derive(Default)]
pub struct Reservation {
    values: Range<u64>,
    /// The statement's rows, or 1 if they are not known. With `None`, values are taken one by one.
    pub expected_rows: Option<u64>,
    /// Of the rows that the last reservation was for.
    rows_left: u64,
    reservations: u32,
    /// Whether the next insert is an update in MySQL, which does not count it.
    pub is_retry: bool,
}

impl Reservation {
    /// The value for the next row. It stays the same until a row has been written with it.
    pub fn next(&mut self, counter: &AtomicU64) -> u64 {
        if self.values.is_empty() {
            self.rows_left = match self.expected_rows {
                None => 1,
                Some(_) if self.rows_left > 0 => self.rows_left,
                Some(rows) if self.reservations == 0 => rows,
                Some(_) => 2_u64.saturating_pow(self.reservations).min(LARGEST_RESERVATION),
            };
            self.reservations = self.reservations.saturating_add(1);
            let start = counter.load(Relaxed);
            self.values = start..start.saturating_add(self.rows_left);
            counter.store(self.values.end, Relaxed);
        }
        self.values.start
    }

    /// Counts an attempt to insert a row.
    pub fn count_row(&mut self) {
        if !std::mem::take(&mut self.is_retry) {
            self.rows_left = self.rows_left.saturating_sub(1);
        }
    }

    /// Notes that a row was written with `id`.
    pub fn pass(&mut self, id: u64, counter: &AtomicU64) {
        let next = id.saturating_add(1);
        self.values.start = self.values.start.max(next);
        counter.fetch_max(next, Relaxed);
    }
}
