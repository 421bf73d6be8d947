//! Finding a key in a page, from a guess at its place.
//!
//! Keys that differ only in trailing zeros count as equal. No two real keys do, as none is a
//! prefix of another.

use std::cmp::Ordering;

use super::page::{Page, head};

/// A place between two keys.
#[derive(Clone, Copy)]
pub struct Probe<'k> {
    bytes: &'k [u8],
    /// What the bytes are taken to go on with.
    pad: u8,
    /// Their head, in a page that keeps no prefix.
    head: u64,
    /// Whether the place is after the keys that match.
    after: bool,
}

impl<'k> Probe<'k> {
    #[inline]
    fn new(bytes: &'k [u8], pad: u8, after: bool) -> Self {
        Self { bytes, pad, head: head(bytes, pad), after }
    }

    /// Before all keys that start with `prefix`.
    #[inline]
    pub fn before(prefix: &'k [u8]) -> Self {
        Self::new(prefix, 0, false)
    }

    /// After all keys that start with `prefix`.
    #[inline]
    pub fn after(prefix: &'k [u8]) -> Self {
        Self::new(prefix, 0xFF, true)
    }

    /// Just after a whole key, so that a descent ends in the leaf that would hold it.
    #[inline]
    pub fn at(key: &'k [u8]) -> Self {
        Self::new(key, 0, true)
    }

    /// Its head, in a page whose keys share `prefix_len` bytes.
    #[inline]
    pub(super) fn head_past(&self, prefix_len: usize) -> u64 {
        if prefix_len == 0 { self.head } else { head(self.bytes_past(prefix_len), self.pad) }
    }

    /// Never a dangling empty slice, over which some processors take 100 ns to compare no bytes.
    #[inline]
    fn bytes_past(&self, start: usize) -> &'k [u8] {
        &self.bytes[start.min(self.bytes.len())..]
    }

    /// Whether a key that compares so with the bytes lies before the place.
    #[inline]
    fn follows(&self, order: Ordering) -> bool {
        order.is_lt() || self.after && order.is_eq()
    }
}

/// Orders a stored tail, followed by zeros, against a probe. Starting with the probe is `Equal`.
fn compare_start(stored: &[u8], probe: &[u8]) -> Ordering {
    let (start, rest) = probe.split_at(stored.len().min(probe.len()));
    let beyond =
        || if rest.iter().all(|&byte| byte == 0) { Ordering::Equal } else { Ordering::Less };
    stored[..start.len()].cmp(start).then_with(beyond)
}

impl Page<'_> {
    /// How many keys lie before `probe`. The search starts at entry `guess`.
    #[inline(always)]
    pub fn rank(&self, probe: &Probe<'_>, guess: usize) -> usize {
        let Some(tails) = self.layout.tails else {
            let (heads, limit) = (self.heads(), u128::from(probe.head) + u128::from(probe.after));
            return gallop(heads.len(), guess, |at| u128::from(heads[at]) < limit);
        };
        self.rank_long(tails, probe, guess)
    }

    #[inline(never)]
    fn rank_long(&self, tails: usize, probe: &Probe<'_>, guess: usize) -> usize {
        let (heads, prefix) = (self.heads(), self.prefix());
        let shared = prefix.len().min(probe.bytes.len());
        match prefix[..shared].cmp(&probe.bytes[..shared]) {
            Ordering::Less => self.len,
            Ordering::Greater => 0,
            Ordering::Equal => {
                let (wanted, tail) = (probe.head_past(shared), probe.bytes_past(shared + 8));
                let by_tail = |at| compare_start(self.string(tails, at), tail);
                let order = |at: usize| heads[at].cmp(&wanted).then_with(|| by_tail(at));
                gallop(heads.len(), guess, |at| probe.follows(order(at)))
            }
        }
    }

    /// The entry with the key of [`Probe::at`], or else the place for one.
    #[inline]
    pub fn find(&self, key: &Probe<'_>, guess: usize) -> Result<usize, usize> {
        if self.layout.tails.is_none() && self.heads()[guess] == key.head {
            return Ok(guess);
        }
        let rank = self.rank(key, guess);
        let is_key = |&at: &usize| match self.layout.tails {
            None => self.heads()[at] == key.head,
            Some(tails) => {
                let prefix = self.prefix();
                self.heads()[at] == key.head_past(prefix.len())
                    && key.bytes.starts_with(prefix)
                    && compare_start(self.string(tails, at), key.bytes_past(prefix.len() + 8))
                        .is_eq()
            }
        };
        rank.checked_sub(1).filter(is_key).ok_or(rank)
    }
}

/// The first of `len` positions that is not `before`. It goes out from `guess`, one of them, in
/// growing steps, which reads fewer cache lines than halving does.
#[inline(always)]
pub(super) fn gallop(len: usize, guess: usize, before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high, mut step) = (0, len, 1);
    if before(guess) {
        low = guess + 1;
        while low + step <= high && before(low + step - 1) {
            (low, step) = (low + step, step * 4);
        }
        high = high.min(low + step - 1);
    } else {
        high = guess;
        while step <= high && !before(high - step) {
            (high, step) = (high - step, step * 4);
        }
        low = low.max((high + 1).saturating_sub(step));
    }
    while low < high {
        let middle = low.midpoint(high);
        (low, high) =
            std::hint::select_unpredictable(before(middle), (middle + 1, high), (low, middle));
    }
    low
}
