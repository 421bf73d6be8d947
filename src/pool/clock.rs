//! Time as a number that fits in an atomic.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// A length of time, or a moment counted from the first use of the clock, in nanoseconds.
pub(super) type Nanos = u64;

pub(super) const MICROSECOND: Nanos = 1_000;
pub(super) const MILLISECOND: Nanos = 1_000_000;
pub(super) const NEVER: Nanos = Nanos::MAX;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The present moment. It is never zero, so zero can stand for "not set".
pub(super) fn now() -> Nanos {
    moment(Instant::now())
}

pub(super) fn moment(instant: Instant) -> Nanos {
    nanos(instant.saturating_duration_since(*EPOCH)).max(1)
}

pub(super) fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().try_into().unwrap_or(NEVER)
}
