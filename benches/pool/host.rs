//! What the benchmark asks of the machine.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;
use std::time::{Duration, Instant};

use numapool::topology::pin;

/// The CPU time of the whole process.
pub fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Calls `tick` at a steady pace, sleeping in between, from a thread whose sleeps are exact.
pub fn paced(count: u32, interval: Duration, mut tick: impl FnMut() + Send) {
    let run = || {
        // SAFETY: this changes only how late the calling thread's timers may fire.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1) };
        let began = Instant::now();
        for done in 1..=count {
            // After a wait for its CPU it catches up gently. A burst would be another workload.
            thread::sleep(
                (began + interval * done)
                    .saturating_duration_since(Instant::now())
                    .max(interval / 2),
            );
            tick();
        }
    };
    thread::scope(|scope| drop(scope.spawn(run)));
}

/// The nanoseconds that a cache line takes from the first CPU to the last and back.
pub fn cache_line_round_trip() -> f64 {
    const TRIPS: u32 = 1000;
    let cpus: Vec<_> = pin::mask_of(pin::current_tid()).unwrap().iter().collect();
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
