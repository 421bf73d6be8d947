//! What the benchmark asks of the machine.
#![allow(unsafe_code)]

use std::thread;
use std::time::{Duration, Instant};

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
