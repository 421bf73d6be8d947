//! Stopping, health checks and logs.

use std::fs;
use std::net::TcpStream;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::process::Command;
use std::thread;
use std::time::Duration;

use mysql::prelude::Queryable;

use crate::support::{Background, Server, http_get, numapool, rows, run, wait_for};
use crate::table;

#[test]
fn sigterm_lets_a_result_and_a_transaction_finish_and_exits_0() {
    let mut server = Server::with_config(
        "server = { drain_timeout = '1h', limits = { idle_transaction = '1h', write_wait = '1h' } }",
    );
    let (mut writer, mut idle, mut reader) =
        (table(&server, 20_000), server.connect(), server.connect());
    let status = |path| http_get(server.metrics_port, path).unwrap().0;
    assert_eq!(["/healthz", "/readyz", "/other"].map(status), [200, 200, 404]);
    writer.query_drop("BEGIN; DELETE FROM t WHERE id > 1").unwrap();
    let streaming = reader.query_iter(format!("SELECT c{} FROM app.t", ", c".repeat(9))).unwrap();

    server.process.signal("TERM");
    wait_for("the idle connection to close", || idle.ping().err());
    assert_eq!(["/healthz", "/readyz"].map(status), [200, 503]);
    // Another test's server may hold the freed port for a while.
    wait_for("the port to close", || TcpStream::connect(("127.0.0.1", server.port)).err());
    assert_eq!(streaming.map(Result::unwrap).count(), 20_000);
    writer.query_drop("COMMIT").unwrap();
    assert!(server.process.wait().success());
    server.restart();
    assert_eq!(server.sql("SELECT COUNT(*) FROM app.t"), "1\n");
}

#[test]
fn a_slow_load_is_alive_but_not_ready_and_shows_its_progress() {
    let mut server = Server::start();
    drop(table(&server, 10));
    server.stop();
    // Opening a pipe waits for its other end, so the load lasts as long as the test likes.
    let file = server.path("data/acknowledged");
    fs::remove_file(&file).unwrap();
    run(Command::new("mkfifo").arg(&file));
    let loading = Background::start(numapool(server.dir.path()).arg("serve"));
    let port: u16 = wait_for("the endpoint", || {
        loading.output().split_once("metrics=127.0.0.1:")?.1.split_once(' ')?.0.parse().ok()
    });
    let status = |path| http_get(port, path).unwrap().0;
    thread::sleep(Duration::from_secs(1));
    assert_eq!(["/healthz", "/readyz", "/metrics"].map(status), [200, 503, 200]);
    fs::write(file, "").unwrap();
    wait_for("readiness", || (status("/readyz") == 200).then_some(()));
    wait_for("the progress", || loading.output().contains("% of the tables").then_some(()));
}

#[test]
fn a_drain_ends_at_its_timeout() {
    let mut server = Server::with_config(
        "server.drain_timeout = '100ms'\nserver.limits.idle_transaction = '1h'",
    );
    let mut writer = table(&server, 2);
    writer.query_drop("BEGIN; DELETE FROM t").unwrap();
    assert!(server.stop().success());
    server.restart();
    assert_eq!(server.sql("SELECT COUNT(*) FROM app.t"), "2\n");
}

#[test]
fn the_slow_query_log_is_json_and_leaves_out_literals() {
    let server = Server::with_config("server.log = { format = 'json', slow_query = '0s' }");
    let mut connection = table(&server, 1);
    rows(&mut connection, "SELECT id FROM t WHERE c = 'private' AND k = 987654321");
    connection.exec_drop("SELECT k FROM t WHERE c = ? OR c = 'private'", ("private",)).unwrap();
    let log = wait_for("the log", || {
        Some(server.process.output()).filter(|log| log.contains("SELECT k FROM"))
    });
    assert!(!log.contains("private") && !log.contains("987654321"), "{log}");
    let line = log.lines().find(|line| line.contains("SELECT id FROM")).unwrap();
    let event: serde_json::Value = serde_json::from_str(line).unwrap();
    assert_eq!(event["statement"], "SELECT id FROM t WHERE c = ? AND k = ?");
}

#[test]
fn systemd_is_told_of_readiness_reloads_and_the_stop() {
    let dir = Server::folder("");
    let socket = dir.path().join("notify");
    let systemd = UnixDatagram::bind(&socket).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let mut server =
        Server::launch(numapool(dir.path()).arg("serve").env("NOTIFY_SOCKET", socket), dir);
    server.reload("");
    server.stop();
    for expected in ["READY=1", "RELOADING=1\nMONOTONIC_USEC=", "READY=1", "STOPPING=1"] {
        let mut message = [0; 100];
        systemd.recv(&mut message).unwrap();
        assert!(message.starts_with(expected.as_bytes()), "{expected}");
    }
}

#[test]
fn an_abstract_notify_socket_is_told_too() {
    let dir = Server::folder("");
    let name = dir.path().display().to_string();
    let systemd = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let _server = Server::launch(
        numapool(dir.path()).arg("serve").env("NOTIFY_SOCKET", format!("@{name}")),
        dir,
    );
    let mut message = [0; 100];
    systemd.recv(&mut message).unwrap();
    assert!(message.starts_with(b"READY=1\nSTATUS="));
}

#[test]
fn silent_http_clients_do_not_keep_a_health_check_out() {
    let server = Server::start();
    let connect = |_| TcpStream::connect(("127.0.0.1", server.metrics_port)).unwrap();
    let _silent: Vec<_> = (0..100).map(connect).collect();
    assert_eq!(http_get(server.metrics_port, "/readyz").unwrap().0, 200);
}
