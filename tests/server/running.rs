//! Signals, health checks and logs.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use mysql::prelude::Queryable;

use crate::raw::{DEPRECATE_EOF, Raw};
use crate::support::{Background, Server, http_get, numapool, rows, run, wait_for};
use crate::table;

fn workers(server: &Server) -> usize {
    let threads = fs::read_dir(format!("/proc/{}/task", server.process.pid())).unwrap().flatten();
    let names = threads.filter_map(|thread| fs::read_to_string(thread.path().join("comm")).ok());
    names.filter(|name| name.starts_with("np-0-")).count()
}

#[test]
fn workers_change_under_load_with_no_failed_query() {
    let server = Server::start();
    drop(table(&server, 100));
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..4 {
            let (mut connection, done) = (server.connect(), &done);
            scope.spawn(move || {
                for id in (1..=100).cycle().take_while(|_| !done.load(Ordering::Relaxed)) {
                    let k =
                        connection.exec_first("SELECT k FROM app.t WHERE id = ?", (id,)).unwrap();
                    assert_eq!(k, Some(2 * id));
                }
            });
        }
        let resizing = scope.spawn(|| {
            for count in [5, 1, 3, 1] {
                let log = server.reload(&format!(
                    "placement.workers_per_node = {count}\nsteal.wait = '{count}ms'"
                ));
                assert!(!log.contains("not reloaded"), "{log}");
                wait_for("the new workers", || (workers(&server) == count).then_some(()));
            }
        });
        let resized = resizing.join();
        done.store(true, Ordering::Relaxed);
        resized.unwrap();
    });
}

#[test]
fn a_bad_file_leaves_the_old_settings_and_a_fixed_key_asks_for_a_restart() {
    let server = Server::with_config("server.limits.connections = 9");
    let log = server.reload("server.limits.connections = 5\nplacement.cpus = '60000'");
    assert!(log.contains("the old settings stay: numapool.toml:2: CPU 60000 is absent"), "{log}");
    assert_eq!(server.metric("numapool_connections_limit", &[]), 9.0);
    assert_eq!(server.metric("numapool_config_reload_successful", &[]), 0.0);

    let log = server.reload(
        "server = { limits.connections = 5, log.format = 'json' }\ntables.replicate_below = 1",
    );
    assert!(
        log.contains("`log.format` needs a restart") && log.contains("`tables` needs a restart"),
        "{log}"
    );
    assert_eq!(server.metric("numapool_connections_limit", &[]), 5.0);
    assert_eq!(server.metric("numapool_config_reload_successful", &[]), 1.0);
}

#[test]
fn sigterm_lets_a_result_and_a_transaction_finish_and_exits_0() {
    let mut server = Server::start();
    let (mut writer, mut idle, mut reader) =
        (table(&server, 20_000), server.connect(), server.connect());
    let status = |path| http_get(server.metrics_port, path).unwrap().0;
    assert_eq!(["/healthz", "/readyz", "/other"].map(status), [200, 200, 404]);
    writer.query_drop("BEGIN; DELETE FROM t WHERE id > 1").unwrap();
    let streaming = reader.query_iter(format!("SELECT c{} FROM app.t", ", c".repeat(9))).unwrap();

    server.process.signal("TERM");
    wait_for("the idle connection to close", || idle.ping().err());
    assert_eq!(["/healthz", "/readyz"].map(status), [200, 503]);
    assert!(TcpStream::connect(("127.0.0.1", server.port)).is_err());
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
    // With a pipe in place of its first file, the load lasts as long as the test likes.
    let file = server.path("data/format");
    let format = fs::read(&file).unwrap();
    fs::remove_file(&file).unwrap();
    run(Command::new("mkfifo").arg(&file));
    let loading = Background::start(numapool(server.dir.path()).arg("serve"));
    let port: u16 = wait_for("the endpoint", || {
        loading.output().split_once("metrics=127.0.0.1:")?.1.split_once(' ')?.0.parse().ok()
    });
    let status = |path| http_get(port, path).unwrap().0;
    let mut pipe = fs::File::options().write(true).open(file).unwrap();
    thread::sleep(Duration::from_secs(1));
    assert_eq!(["/healthz", "/readyz", "/metrics"].map(status), [200, 503, 200]);
    pipe.write_all(&format).unwrap();
    drop(pipe);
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
fn the_memory_of_a_peak_is_given_back() {
    let server = Server::start();
    let resident = || server.metric("numapool_process_resident_memory_bytes", &[]);
    let before = resident();
    let mut client = Raw::root(server.port, DEPRECATE_EOF);
    let id = client.prepare("SELECT ?");
    let piece = [&id[..], &vec![0; 1 << 20]].concat();
    for _ in 0..60 {
        client.command(0x18, &piece);
    }
    client.command(0x0e, b"").receive();
    assert!(resident() > before + 50e6);
    drop(client);
    wait_for("the memory to go", || (resident() < before + 30e6).then_some(()));
}

#[test]
fn tables_ask_for_huge_pages_and_the_heap_does_not() {
    let server = Server::start();
    drop(table(&server, 30_000));
    let file = |name| fs::read_to_string(format!("/proc/{}/{name}", server.process.pid())).unwrap();
    let (mut size, mut advised) = (0.0, 0.0);
    for line in file("smaps").lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Size:", kib, _] => size = kib.parse::<f64>().unwrap() * 1024.0,
            ["VmFlags:", ref flags @ ..] if flags.contains(&"hg") => advised += size,
            _ => {}
        }
    }
    // The allocator reserves a gibibyte at a time.
    assert!((server.metric("numapool_table_bytes", &[])..1e9).contains(&advised), "{advised}");
}

#[test]
fn silent_http_clients_do_not_keep_a_health_check_out() {
    let server = Server::start();
    let connect = |_| TcpStream::connect(("127.0.0.1", server.metrics_port)).unwrap();
    let _silent: Vec<_> = (0..100).map(connect).collect();
    assert_eq!(http_get(server.metrics_port, "/readyz").unwrap().0, 200);
}
