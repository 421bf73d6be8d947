//! A pool's statistics, published through the `metrics` crate.

mod pool;

pub use pool::PoolMetrics;
