//! A pool's statistics, published through the `metrics` crate.

#[cfg(feature = "server")]
pub(crate) mod http;
mod pool;

pub use pool::PoolMetrics;
