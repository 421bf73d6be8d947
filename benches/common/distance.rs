//! Some virtual machines move their CPUs between cache domains, and every figure moves with them.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;
use std::time::Instant;

use numapool::topology::{CpuSet, pin};

const FAR_NS: f64 = 220.0;

/// Whether the first and the last of `cpus` are far apart just now.
pub fn is_far(cpus: &CpuSet) -> bool {
    cache_line_round_trip(cpus) > FAR_NS
}

/// The nanoseconds that a cache line takes from the first CPU to the last and back.
fn cache_line_round_trip(cpus: &CpuSet) -> f64 {
    const TRIPS: u32 = 1000;
    let cpus: Vec<_> = cpus.iter().collect();
    let turn = AtomicU32::new(0);
    assert!(cpus.len() > 1, "the benchmark needs two CPUs");
    let play = |side: u32| {
        pin::pin_current(&[cpus[side as usize * (cpus.len() - 1)]].into_iter().collect()).unwrap();
        let mut began = Instant::now();
        for trip in 0..TRIPS + 2 {
            while turn.load(Acquire) != 2 * trip + side {}
            turn.store(2 * trip + side + 1, Release);
            if trip == 1 {
                began = Instant::now();
            }
        }
        began.elapsed().as_nanos() as f64 / f64::from(TRIPS)
    };
    thread::scope(|scope| (scope.spawn(|| play(1)), scope.spawn(|| play(0)).join().unwrap()).1)
}
