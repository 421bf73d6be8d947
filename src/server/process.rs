//! What the operating system knows about this process.

use metrics::{describe_gauge, gauge};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

fn inspect<T>(read: impl FnOnce(&Process) -> T) -> Option<T> {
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
    let cgroup = inspect(Process::cgroup_limits).flatten().map(|limits| limits.total_memory);
    let known = cgroup.into_iter().chain(host).filter(|&bytes| bytes > 0);
    known.min().unwrap_or(u64::MAX)
}

pub(super) fn describe() {
    describe_gauge!("numapool_build_info", "Always 1; the label holds the version.");
    describe_gauge!(
        "numapool_process_start_time_seconds",
        "When the process started, in Unix time."
    );
    describe_gauge!("numapool_process_cpu_seconds", "CPU time used since then.");
    describe_gauge!("numapool_process_resident_memory_bytes", "Resident memory.");
    describe_gauge!("numapool_process_open_fds", "Open file descriptors.");
    describe_gauge!("numapool_process_max_fds", "The limit on open file descriptors.");
    gauge!("numapool_build_info", "version" => env!("CARGO_PKG_VERSION")).set(1);
}

pub(super) fn publish() {
    inspect(|process| {
        gauge!("numapool_process_start_time_seconds").set(process.start_time() as f64);
        gauge!("numapool_process_cpu_seconds").set(process.accumulated_cpu_time() as f64 / 1e3);
        gauge!("numapool_process_resident_memory_bytes").set(process.memory() as f64);
        gauge!("numapool_process_open_fds").set(process.open_files().unwrap_or(0) as f64);
        gauge!("numapool_process_max_fds").set(process.open_files_limit().unwrap_or(0) as f64);
    });
}
