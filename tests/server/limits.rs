//! A client past a limit gets an error, and the others notice nothing.

use std::io::Write;

use mysql::prelude::Queryable;

use crate::raw::{DEPRECATE_EOF, Raw};
use crate::support::{Server, rows};
use crate::{code, table};

#[test]
fn one_connection_too_many_is_told_so() {
    let server = Server::with_config("server.limits.connections = 2");
    let (mut first, second) = (server.connect(), server.connect());
    assert!(server.try_sql("SELECT 1").unwrap_err().contains("Too many connections"));
    first.ping().unwrap();
    drop(second);
    server.wait_for_metric("numapool_connections", 1.0);
    assert_eq!(server.sql("SELECT 1"), "1\n");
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
fn an_idle_writer_is_rolled_back_and_an_idle_reader_is_left_alone() {
    let server = Server::start();
    let mut reader = table(&server, 1);
    server.reload("server.limits.idle_transaction = '200ms'");
    reader.query_drop("BEGIN; SELECT * FROM t").unwrap();
    let mut writer = Raw::root(server.port, 0);
    writer.command(3, b"SET autocommit = 0").receive();
    writer.command(3, b"DELETE FROM app.t").receive();
    assert_eq!(writer.error(), 4031);
    assert_eq!(writer.sequence, 1, "it answers no command, so its number is 0");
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
    server.wait_for_metric("numapool_connections", 1.0);

    server.reload("placement.workers_per_node = 1\nserver.limits.write_wait = '200ms'");
    let mut stuck = Raw::root(server.port, 0);
    stuck.command(3, wide.as_bytes()).receive();
    server.wait_for_metric("numapool_connections", 1.0);
}
