//! What the operating system knows about this process.

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

use super::cgroup;

pub(super) fn inspect<T>(read: impl FnOnce(&Process) -> T) -> Option<T> {
    let (mut system, pid) = (System::new().ok()?, Pid::from_u32(std::process::id()));
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory().with_cpu();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    system.process(pid).map(read)
}

/// The memory of the process's cgroup, or else of the host.
pub fn memory_available() -> u64 {
    let host = System::new().ok().map(|mut system| {
        system.refresh_memory();
        system.total_memory()
    });
    let known = cgroup::memory_limit().into_iter().chain(host).filter(|&bytes| bytes > 0);
    known.min().unwrap_or(u64::MAX)
}
