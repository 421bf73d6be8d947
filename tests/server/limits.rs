//! A client past a limit gets an error, and the others notice nothing.

use std::io::Write;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use mysql::Conn;
use mysql::prelude::Queryable;

use crate::raw::{DEPRECATE_EOF, Raw};
use crate::support::{Server, rows, run, wait_for};
use crate::{code, table};

fn wait_for_connections(server: &Server, count: f64) {
    wait_for("connections to close", || {
        (server.metric("numapool_connections", &[]) == count).then_some(())
    });
}

#[test]
fn one_connection_too_many_is_told_so() {
    let server = Server::with_config("server.limits.connections = 2");
    let (mut first, second) = (server.connect(), server.connect());
    assert!(server.try_sql("SELECT 1").unwrap_err().contains("Too many connections"));
    first.ping().unwrap();
    drop(second);
    wait_for_connections(&server, 1.0);
    assert_eq!(server.sql("SELECT 1"), "1\n");
}

#[test]
fn a_low_file_limit_caps_connections_and_running_out_does_not_spin() {
    let server = Server::under(
        &["prlimit", "--nofile=128"],
        "placement = { nodes = 0, workers_per_node = 2 }",
    );
    let limit = server.metric("numapool_connections_limit", &[]) as usize;
    let mut held: Vec<Conn> = (0..limit).map(|_| server.connect()).collect();
    assert_eq!(Raw::open(server.port).error(), 1040);
    held.truncate(1);
    wait_for_connections(&server, 1.0);

    let busy = || server.metric("numapool_process_cpu_seconds", &[]);
    let set_limit = |files| {
        run(Command::new("prlimit").args(["--pid", &server.process.pid().to_string(), files]))
    };
    let before = busy();
    set_limit("--nofile=3:");
    let mut waiting = Raw::open(server.port);
    wait_for("the failed accept", || {
        server.process.output().contains("cannot accept").then_some(())
    });
    std::thread::sleep(Duration::from_secs(1));
    held[0].ping().unwrap();
    set_limit("--nofile=128:");
    assert_eq!(waiting.scramble().len(), 20);
    assert!(busy() - before < 0.3);
}

#[test]
fn packets_are_limited_from_their_header_on_and_more_tightly_before_login() {
    let server = Server::with_config("server.limits.packet_size = '1MiB'");
    let mut client = Raw::root(server.port, 0);
    client.stream.write_all(&[0, 0, 0x20, 0]).unwrap();
    assert_eq!(client.error(), 1153);

    let mut eager = Raw::root(server.port, 0);
    assert_eq!(eager.command(3, &vec![b' '; 15 << 20]).error(), 1153);

    let mut stranger = Raw::open(server.port);
    stranger.scramble();
    stranger.stream.write_all(&[0, 0, 2, 1]).unwrap();
    assert_eq!(stranger.error(), 1153);

    let mut client = Raw::root(server.port, DEPRECATE_EOF);
    let id = client.prepare("SELECT ?");
    for _ in 0..3 {
        client.command(0x18, &[&id[..], &[0; 500_000]].concat());
    }
    assert_eq!(client.execute(id, &[0, 1, 254, 0]).error(), 1153);
    assert_eq!(client.execute(id, b"\0\0\x01x").until_end()[2], b"\0\0\x01x");
}

#[test]
fn a_silent_login_is_ended() {
    let server = Server::with_config("server.limits.handshake_time = '200ms'");
    let mut silent = Raw::open(server.port);
    silent.scramble();
    assert_eq!(silent.error(), 1159);
    assert!(silent.is_closed());
}

#[test]
fn statements_are_limited_in_number_depth_and_memory() {
    let server = Server::start();
    let mut connection = table(&server, 5000);
    server.reload("server.limits = { prepared_statements = 2, query_memory = '64KiB' }");
    let first = connection.prep("SELECT 1").unwrap();
    connection.prep("SELECT 2").unwrap();
    assert_eq!(code(connection.prep("SELECT 3")), 1461);
    connection.close(first).unwrap();
    connection.prep("SELECT 3").unwrap();

    let times = |text: &str| text.repeat(100_000);
    for query in [
        format!("SELECT {}1{}", times("("), times(")")),
        format!("SELECT {}1", times("NOT ")),
        format!("SELECT 1{} FROM t", times("+k")),
        "SELECT DISTINCT c FROM t ORDER BY c DESC".to_owned(),
    ] {
        code(connection.query::<String, _>(query));
    }
    assert_eq!(rows(&mut connection, "SELECT COUNT(*) FROM t"), ["5000"]);
}

#[test]
fn clients_share_one_budget_of_working_memory_and_give_it_back() {
    const MIB: f64 = (1 << 20) as f64;
    let server = Server::start();
    let limit = || server.metric("numapool_working_memory_limit_bytes", &[]);
    let wait_for_use = |bytes: f64| {
        wait_for("the working memory in use", || {
            (server.metric("numapool_working_memory_used_bytes", &[]) == bytes).then_some(())
        })
    };
    assert!(limit() > 0.0 && limit() < server.metric("numapool_memory_limit_bytes", &[]) / 3.0);
    let mut connection = table(&server, 12_000);
    server.reload("server.limits.working_memory = '16MiB'");
    assert_eq!(limit(), 16.0 * MIB);
    // The first is read inline, and the others on the pool.
    let large = [
        "SELECT c FROM t WHERE id <= 2500 ORDER BY c DESC",
        "SELECT c FROM t ORDER BY c DESC",
        "SELECT COUNT(*) FROM t GROUP BY c",
    ];
    let mut run_large = || {
        for (query, count) in large.into_iter().zip([2500, 12_000, 12_000]) {
            assert_eq!(rows(&mut connection, query).len(), count);
            wait_for_use(0.0);
        }
    };
    run_large();

    let mut holder = Raw::root(server.port, DEPRECATE_EOF);
    let id = holder.prepare("SELECT ?");
    let send_long_data = |client: &mut Raw, id: [u8; 4], pieces| {
        for _ in 0..pieces {
            client.command(0x18, &[&id[..], &[0; 2 + (128 << 10)]].concat());
        }
    };
    send_long_data(&mut holder, id, 128);
    wait_for_use(16.0 * MIB);

    let mut other = server.connect();
    other.query_drop("USE app").unwrap();
    for query in large {
        assert_eq!(code(other.query::<String, _>(query)), 1041);
    }
    assert_eq!(code(server.connect().query_drop(" ".repeat(1 << 20))), 1041);
    let mut late = Raw::root(server.port, DEPRECATE_EOF);
    let late_id = late.prepare("SELECT ?");
    send_long_data(&mut late, late_id, 3);
    assert_eq!(late.execute(late_id, &[0, 1, 254, 0]).error(), 1041);
    assert_eq!(rows(&mut other, "SELECT k FROM t WHERE id = 7"), ["14"]);
    assert_eq!(rows(&mut other, "SELECT id FROM t ORDER BY c DESC LIMIT 1"), ["12000"]);

    holder.command(0x1a, &id).receive();
    run_large();

    // Failing part of the way and vanishing both give everything back.
    server.reload("server.limits.working_memory = '1MiB'");
    assert_eq!(code(other.query::<String, _>(large[1])), 1041);
    wait_for_use(0.0);
    holder.stream.write_all(&[&[0, 0, 0x20, 0], &vec![0; 300_000][..]].concat()).unwrap();
    wait_for_use(MIB);
    drop(holder);
    wait_for_use(0.0);
}

#[test]
fn a_write_past_the_memory_limit_fails_and_reads_go_on() {
    let server = Server::start();
    let mut connection = table(&server, 10);
    server.reload("server.limits.total_memory = '1KiB'");
    let values: Vec<_> =
        (100..50_000).map(|id| format!("({id},0,'{}')", crate::text_of(id))).collect();
    code(connection.query_drop(format!("INSERT INTO t VALUES {}", values.join(","))));
    assert_eq!(rows(&mut connection, "SELECT COUNT(*) FROM t"), ["10"]);
}

#[test]
fn an_idle_writer_is_rolled_back_and_an_idle_reader_is_left_alone() {
    let server = Server::start();
    let mut reader = table(&server, 1);
    server.reload("server.limits.idle_transaction = '200ms'");
    reader.query_drop("BEGIN; SELECT * FROM t").unwrap();
    let mut writer = Raw::root(server.port, 0);
    writer.command(3, b"SET autocommit = 0").receive();
    writer.command(3, b"DELETE FROM app.t").receive();
    assert_eq!(writer.error(), 4031);
    assert_eq!(server.sql("UPDATE app.t SET k = 7; SELECT k FROM app.t"), "7\n");
    assert_eq!(rows(&mut reader, "SELECT k FROM t"), ["2"]);
}

#[test]
fn a_read_ends_at_execution_time() {
    let server = Server::start();
    let mut connection = table(&server, 20_000);
    let scan = "SELECT COUNT(DISTINCT c) FROM t";
    server.reload("server.limits.execution_time = '1us'");
    assert_eq!(code(connection.query::<u32, _>(scan)), 3024);
    server.reload("server.limits.execution_time = '1h'");
    assert_eq!(rows(&mut connection, "SELECT @@max_execution_time"), ["3600000"]);
    assert_eq!(rows(&mut connection, scan), ["20000"]);
}

#[test]
fn a_second_writer_gives_up_at_lock_wait() {
    let server = Server::with_config("server.limits.lock_wait = '50ms'");
    let (mut first, mut second) = (table(&server, 1), server.connect());
    first.query_drop("BEGIN; UPDATE t SET k = 7").unwrap();
    // By default the first would be rolled back as idle sooner, and this would succeed.
    assert_eq!(code(second.query_drop("UPDATE app.t SET k = 8")), 1205);
    first.query_drop("COMMIT").unwrap();
    assert_eq!(rows(&mut second, "SELECT k FROM app.t"), ["7"]);
}

#[test]
fn a_client_that_never_reads_holds_no_worker_and_is_dropped() {
    let server = Server::with_config("placement.workers_per_node = 1");
    let mut connection = table(&server, 20_000);
    let wide = format!("SELECT c{} FROM app.t", ", c".repeat(99));
    let resident = || server.metric("numapool_process_resident_memory_bytes", &[]);
    let before = resident();
    let mut stuck = Raw::root(server.port, 0);
    stuck.command(3, wide.as_bytes()).receive();
    for _ in 0..500 {
        assert_eq!(rows(&mut connection, "SELECT k FROM t WHERE id = 4"), ["8"]);
    }
    assert!(resident() - before < 100e6, "the whole result is 240 MB");
    drop(stuck);
    wait_for_connections(&server, 1.0);

    server.reload("placement.workers_per_node = 1\nserver.limits.write_wait = '200ms'");
    let mut stuck = Raw::root(server.port, 0);
    stuck.command(3, wide.as_bytes()).receive();
    wait_for_connections(&server, 1.0);
}

#[test]
fn scans_are_refused_under_overload_while_point_selects_and_scrapes_go_on() {
    let config =
        "placement = { nodes = 0, workers_per_node = 1 }\nserver.limits.queue_wait = '1us'";
    let server = Server::with_config(config);
    let mut connection = table(&server, 50_000);
    let (answered, refused) = (AtomicU32::new(0), AtomicU32::new(0));
    let enough = || answered.load(Relaxed) >= 20 && refused.load(Relaxed) >= 20;
    let end = Instant::now() + Duration::from_secs(60);
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                let mut connection = server.connect();
                while !enough() && Instant::now() < end {
                    match connection.query_first("SELECT COUNT(DISTINCT k) FROM app.t") {
                        Ok(count) => {
                            assert_eq!(count, Some(50_000));
                            answered.fetch_add(1, Relaxed)
                        }
                        refusal => {
                            assert_eq!(code(refusal), 1637);
                            refused.fetch_add(1, Relaxed)
                        }
                    };
                }
            });
        }
        while !enough() && Instant::now() < end {
            assert_eq!(rows(&mut connection, "SELECT k FROM t WHERE id = 4"), ["8"]);
            assert_eq!(server.metric("numapool_workers", &[]), 1.0);
        }
    });
    assert!(enough(), "{answered:?} answered, {refused:?} refused");
    assert_eq!(server.metric("numapool_refusals_total", &[]), f64::from(refused.into_inner()));
}
