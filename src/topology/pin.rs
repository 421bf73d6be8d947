//! Sets and reads the CPUs that a thread may run on.
#![allow(unsafe_code)]

use std::io;

use super::cpuset::{CpuSet, MAX_ID};
use super::ids::CpuId;
use super::mask;
use super::plan::Plan;

impl Plan {
    /// Gives the calling thread [`Plan::process_cpus`], in place of the CPUs that it inherited.
    ///
    /// Call it first in a thread that is not a worker, which would otherwise share the pin of the
    /// worker that started it, or run on reserved CPUs. It does nothing if the plan is not for this
    /// host, and only logs a refusal, since the thread works on any CPU.
    pub fn release_thread(&self) {
        if self.pinned
            && let Err(error) = pin_current(&self.process_cpus)
        {
            tracing::debug!(%error, "cannot give a thread the process's CPUs");
        }
    }
}

/// Confines the calling thread to `cpus`.
pub fn pin_current(cpus: &CpuSet) -> io::Result<()> {
    match cpus.iter().next() {
        // core_affinity aborts on an id that does not fit the C library's fixed mask.
        Some(CpuId(id)) if cpus.len() == 1 && id < libc::CPU_SETSIZE as u32 => {
            let pinned = core_affinity::set_for_current(core_affinity::CoreId { id: id as usize });
            if pinned { Ok(()) } else { Err(io::Error::last_os_error()) }
        }
        _ => pin_thread(current_tid(), cpus),
    }
}

/// Confines the thread `tid` to `cpus`. The kernel drops those that the cpuset does not allow.
pub fn pin_thread(tid: i32, cpus: &CpuSet) -> io::Result<()> {
    let words = mask::to_words(cpus.iter().map(|cpu| cpu.0));
    // SAFETY: the kernel reads only the given number of bytes, all inside `words`.
    let result =
        unsafe { libc::sched_setaffinity(tid, size_of_val(&*words), words.as_ptr().cast()) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// The CPUs that the thread `tid` may run on.
pub fn mask_of(tid: i32) -> io::Result<CpuSet> {
    // The kernel refuses a buffer that is shorter than its own mask.
    let mut words = vec![0; 16];
    loop {
        let bytes = size_of_val(&*words);
        // SAFETY: the kernel writes only the given number of bytes, all inside `words`.
        if unsafe { libc::sched_getaffinity(tid, bytes, words.as_mut_ptr().cast()) } == 0 {
            return Ok(mask::from_words(&words).map(CpuId).collect());
        }
        let error = io::Error::last_os_error();
        if error.raw_os_error() != Some(libc::EINVAL) || bytes * 8 > MAX_ID as usize {
            return Err(error);
        }
        words.resize(words.len() * 2, 0);
    }
}

/// The kernel's id of the calling thread.
pub fn current_tid() -> i32 {
    // SAFETY: the call takes no arguments and cannot fail.
    unsafe { libc::gettid() }
}

/// The CPU that the calling thread is on at this moment.
pub fn current_cpu() -> Option<CpuId> {
    // SAFETY: the call takes no arguments.
    u32::try_from(unsafe { libc::sched_getcpu() }).ok().map(CpuId)
}
