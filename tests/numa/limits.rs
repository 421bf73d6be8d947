//! What the host allows, on the `dual` layout: node 0 has CPUs 0-1,4-5 and node 1 has 2-3,6-7.

use std::process::Command;

use mysql::prelude::Queryable;

use crate::kernel::{self, Cgroup, masks};
use crate::support::{Server, try_run};

const STRICT: &str = "[placement]\nstrict = true";

/// Makes a small table, and gives the bytes that the kernel has on each node.
fn resident_bytes(server: &Server) -> [f64; 2] {
    let mut connection = server.connect();
    for sql in ["CREATE DATABASE app", "CREATE TABLE app.t (k INT)", "INSERT INTO app.t VALUES (1)"]
    {
        connection.query_drop(sql).unwrap();
    }
    ["node=\"0\"", "node=\"1\""].map(|node| server.metric("numapool_table_resident_bytes", &[node]))
}

/// It stops the server, since only then is the whole log written.
fn times_logged(server: &mut Server, text: &str) -> usize {
    assert!(server.stop().success());
    server.process.output().matches(text).count()
}

/// Why a strict server does not start under `wrapper`.
fn strict_refusal(wrapper: &[&str]) -> String {
    let directory = Server::folder(STRICT);
    let mut command = Command::new(wrapper[0]);
    command.current_dir(&directory).args(&wrapper[1..]).arg(env!("CARGO_BIN_EXE_numapool"));
    try_run(command.args(["serve", "--config=numapool.toml", "--data-dir=data"])).unwrap_err()
}

#[test]
#[ignore = "runs in the guest"]
fn dual_taskset_is_honoured() {
    let server = Server::under(&["taskset", "-c", "1-3"], "");
    assert_eq!(masks(&server), "0:1 1:2-3 1:2-3");
    assert!(
        kernel::threads(&server)
            .iter()
            .all(|(_, mask)| mask.iter().all(|cpu| (1..=3).contains(&cpu.0)))
    );
}

#[test]
#[ignore = "runs in the guest"]
fn dual_cpuset_is_honoured_for_cpus_and_memory() {
    let server = Cgroup::new().set("cpuset.cpus", "1-2").set("cpuset.mems", "1").serve(STRICT);
    assert_eq!(masks(&server), "1:1-2 1:1-2");
    assert_eq!(server.metric("numapool_refused_binds_total", &[]), 0.0);
}

#[test]
#[ignore = "runs in the guest"]
fn dual_cpu_quota_limits_the_workers() {
    let server = Cgroup::new().set("cpu.max", "200000 100000").serve("");
    assert_eq!(masks(&server), "0:0-1,4-5 1:2-3,6-7");
}

#[test]
#[ignore = "runs in the guest"]
fn dual_odd_cgroup_files_are_no_limit() {
    let spoil = "mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && echo cpu memory > cgroup.controllers \
        && echo 'x 0' > cpu.max && : > cpuset.cpus.effective && echo -1 > memory.max && cd - && exec \"$0\" \"$@\"";
    kernel::require_guest();
    assert_eq!(kernel::workers(&Server::under(&["unshare", "-m", "sh", "-c", spoil], "")).len(), 8);
}

#[test]
#[ignore = "runs in the guest"]
fn dual_membind_keeps_all_tables_on_its_node() {
    assert!(resident_bytes(&Server::start()).iter().all(|&bytes| bytes > 0.0));
    let server = Server::under(&["numactl", "--membind=1"], "");
    let [first, second] = resident_bytes(&server);
    assert_eq!((first, second), (0.0, server.metric("numapool_table_bytes", &[])));
}

#[test]
#[ignore = "runs in the guest"]
fn dual_without_nodes_in_sysfs_runs_as_one_and_says_so() {
    kernel::require_guest();
    let empty = "mount -t tmpfs none /sys/devices/system/node";
    let absent = "mount --bind /sys/devices/system/cpu /root && mount -t tmpfs none /sys/devices/system \
        && mkdir /sys/devices/system/cpu && mount --bind /root /sys/devices/system/cpu";
    for mounts in [empty, absent] {
        let hide = ["unshare", "-m", "sh", "-c", &format!("{mounts} && exec \"$0\" \"$@\"")];
        let mut server = Server::under(&hide, "");
        assert_eq!(masks(&server), ["0:0-7"; 8].join(" "));
        assert_eq!(server.metric("numapool_nodes_hidden", &[]), 1.0);
        assert_eq!(times_logged(&mut server, "no NUMA nodes"), 1);
        assert!(strict_refusal(&hide).contains("`strict`"));
    }
}

#[test]
#[ignore = "runs in the guest"]
fn dual_refused_mbind_runs_on_and_says_so_once() {
    let refuse = ["strace", "-Dfqq", "-o/dev/null", "--trace=mbind", "--inject=mbind:error=EPERM"];
    let mut server = Server::under(&refuse, "");
    assert!(resident_bytes(&server).iter().sum::<f64>() > 0.0);
    assert!(server.metric("numapool_refused_binds_total", &[]) > 1.0);
    assert_eq!(times_logged(&mut server, "refused to bind"), 1);
    assert!(strict_refusal(&refuse).contains("`strict`"));
}

#[test]
#[ignore = "runs in the guest"]
fn booted_isolated_cpus_are_used_only_when_named() {
    assert_eq!(masks(&Server::start()), ["0:0-1,4-5 "; 4].concat() + "1:2,6 1:2,6");
    assert_eq!(masks(&Server::with_config("[placement]\ncpus = '0,3,7'")), "0:0 1:3 1:7");
}

#[test]
#[ignore = "runs in the guest"]
fn booted_masks_wider_than_1024_cpus_work() {
    assert_eq!(kernel::read("/sys/devices/system/cpu/possible"), "0-1099");
    let server = Server::with_config(&format!("{STRICT}\npin = 'core'"));
    assert_eq!(masks(&server), "0:0 0:1 0:4 0:5 1:2 1:6");
    assert_eq!(server.metric("numapool_lost_pins_total", &[]), 0.0);
}
