//! A sender that keeps a steady pace.
#![allow(unsafe_code)]

use std::thread;
use std::time::{Duration, Instant};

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
