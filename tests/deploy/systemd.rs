//! The unit file, and what the server tells systemd. `service.sh` runs the two together.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use crate::adapted;
use crate::support::{Server, numapool, run, try_run, wait_for};

/// The system calls that a name or an `@group` stands for.
fn expand(name: &str) -> Vec<String> {
    if !name.starts_with('@') {
        return vec![name.to_owned()];
    }
    let group = run(Command::new("systemd-analyze").args(["syscall-filter", name]));
    let members = group
        .lines()
        .skip(1)
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    members.flat_map(expand).collect()
}

#[test]
fn the_unit_is_valid_and_its_filter_allows_every_call_that_the_server_makes() {
    let unit = adapted(
        "systemd/numapool.service",
        &[("/usr/bin/numapool", env!("CARGO_BIN_EXE_numapool").into())],
    );
    let mut server =
        Server::under(&["strace", "--daemonize", "--follow-forks", "--output=trace"], "");
    fs::write(server.path("numapool.service"), &unit).unwrap();
    let mut verify = Command::new("systemd-analyze");
    let verdict =
        verify.args(["verify", "--man=no"]).arg(server.path("numapool.service")).output().unwrap();
    let complaints = String::from_utf8_lossy(&verdict.stderr);
    assert!(verdict.status.success() && !complaints.contains("numapool.service"), "{complaints}");

    server.sql("CREATE DATABASE sbtest");
    run(&mut server.sysbench("oltp_read_only", "--table-size=20000 prepare"));
    server.sql("SELECT MAX(c) FROM sbtest.sbtest1");
    server.reload("placement = { workers_per_node = 3, pin = 'core' }");
    server.metrics();
    server.stop();
    let trace = wait_for("the trace", || {
        fs::read_to_string(server.path("trace")).ok().filter(|trace| trace.contains("exit_group("))
    });
    let made: BTreeSet<_> = trace
        .lines()
        .filter_map(|line| Some(line.split_whitespace().nth(1)?.split_once('(')?.0))
        .collect();
    assert!(made.contains("mbind") && made.contains("sched_setaffinity"));

    let mut allowed = BTreeSet::new();
    for filter in unit.lines().filter_map(|line| line.strip_prefix("SystemCallFilter=")) {
        for call in filter.trim_start_matches('~').split(' ').flat_map(expand) {
            if filter.starts_with('~') {
                allowed.remove(&call)
            } else {
                allowed.insert(call)
            };
        }
    }
    assert_eq!(
        made.into_iter().filter(|call| !allowed.contains(*call)).collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
fn the_reload_command_gives_the_verdict_and_the_stop_asks_for_the_drain_in_force() {
    let dir = Server::folder("");
    let systemd = UnixDatagram::bind(dir.path().join("notify")).unwrap();
    systemd.set_nonblocking(true).unwrap();
    let mut serve = numapool(dir.path());
    serve.args(["serve", "--reload-socket=reload"]).env("NOTIFY_SOCKET", dir.path().join("notify"));
    let mut server = Server::launch(&mut serve, dir);
    let last_message = || {
        let (mut message, mut length) = ([0; 1000], 0);
        while let Ok(next) = systemd.recv(&mut message) {
            length = next;
        }
        String::from_utf8_lossy(&message[..length]).into_owned()
    };
    let reload = |server: &Server, config| {
        fs::write(server.path("numapool.toml"), config).unwrap();
        try_run(numapool(server.dir.path()).args(["reload", "reload"]))
    };

    reload(&server, "server = { drain_notice = '1ms', drain_timeout = '2h' }").unwrap();
    assert_eq!(last_message(), "READY=1\nSTATUS=\n");
    let refusal = reload(&server, r#"server = { "\nSTOPPING=1" = 1 }"#).unwrap_err();
    assert!(refusal.contains("has not reloaded"), "{refusal}");
    let message = last_message();
    assert!(message.contains(" STOPPING=1") && message.lines().count() == 2, "{message}");
    assert!(server.stop().success());
    assert!(last_message().contains("\nEXTEND_TIMEOUT_USEC=7260001000\n"));
    assert!(reload(&server, "").unwrap_err().contains("no server answers"));
}
