//! Histograms whose buckets double in width.

use crate::counter::Counter;

const BUCKETS: usize = 28;
/// The top of the first bucket: for times, in nanoseconds, and for counts.
pub const TIME_UNIT: u64 = 250;
pub const COUNT_UNIT: u64 = 1;

/// A distribution of samples since the pool began.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Histogram {
    buckets: [Bucket; BUCKETS],
}

/// The samples above the previous bucket's limit, up to this one's. The last takes all the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bucket {
    /// The largest value that belongs here.
    pub limit: u64,
    /// The number of samples.
    pub count: u64,
    /// Their total.
    pub sum: u64,
}

impl Histogram {
    pub(super) fn new(unit: u64) -> Self {
        Self {
            buckets: std::array::from_fn(|index| Bucket { limit: unit << index, count: 0, sum: 0 }),
        }
    }

    /// The buckets, by rising limit.
    pub fn buckets(&self) -> &[Bucket] {
        &self.buckets
    }

    /// The number of samples.
    pub fn count(&self) -> u64 {
        self.buckets.iter().map(|bucket| bucket.count).sum()
    }
}

/// One worker's part of a [`Histogram`]: a count and a sum for each bucket.
#[derive(Default)]
pub struct Recorder<const UNIT: u64>([[Counter; 2]; BUCKETS]);

impl<const UNIT: u64> Recorder<UNIT> {
    pub fn record(&self, value: u64) {
        let index = u64::BITS - (value.saturating_sub(1) / UNIT).leading_zeros();
        let [count, sum] = &self.0[(index as usize).min(BUCKETS - 1)];
        count.add(1);
        sum.add(value);
    }

    pub fn add_to(&self, histogram: &mut Histogram) {
        for ([count, sum], bucket) in self.0.iter().zip(&mut histogram.buckets) {
            bucket.count += count.get();
            bucket.sum = bucket.sum.wrapping_add(sum.get());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_lands_in_the_first_bucket_whose_limit_holds_it() {
        let (recorder, mut histogram) = (Recorder::<250>::default(), Histogram::new(250));
        [0, 250, 251, 500, 1001, u64::MAX].into_iter().for_each(|value| recorder.record(value));
        recorder.add_to(&mut histogram);
        let filled = histogram.buckets().iter().filter(|bucket| bucket.count > 0);
        let filled: Vec<_> = filled.map(|bucket| (bucket.limit, bucket.count)).collect();
        assert_eq!(filled, [(250, 2), (500, 2), (2000, 1), (250 << 27, 1)]);
    }
}
