//! The clock that counts a process's CPU.
#![allow(unsafe_code)]

use std::time::Duration;

/// The CPU time of a process, with that of its threads that have ended.
pub fn cpu_time(pid: u32) -> Duration {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes one value of the type given.
    unsafe {
        assert_eq!(libc::clock_getcpuclockid(pid as i32, &raw mut clock), 0);
        assert_eq!(libc::clock_gettime(clock, &raw mut time), 0);
    }
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
