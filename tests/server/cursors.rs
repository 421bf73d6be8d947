//! Server-side cursors. The flags and errors are those that MySQL 9.6 gives.

use mysql::prelude::Queryable;

use crate::raw::{DEPRECATE_EOF, Raw};
use crate::support::{Server, rows, wait_for};
use crate::{table, text_of};

const CURSOR_EXISTS: u8 = 0x40;
const LAST_ROW_SENT: u8 = 0x80;
const NO_OPEN_CURSOR: u16 = 1421;

type Id = [u8; 4];

fn execute(client: &mut Raw, id: Id) -> &mut Raw {
    client.command(0x17, &[&id[..], &[1, 1, 0, 0, 0]].concat())
}

fn ask_for(client: &mut Raw, id: Id, count: u32) -> &mut Raw {
    client.command(0x1c, &[id, count.to_le_bytes()].concat())
}

/// The packets before the next end mark, and the mark's flags for cursors. Both kinds of mark have
/// them in the same place.
#[track_caller]
fn until_mark(client: &mut Raw) -> (Vec<Vec<u8>>, u8) {
    let mut packets = Vec::new();
    loop {
        let packet = client.receive_in_order();
        assert_ne!(packet[0], 0xff, "{}", String::from_utf8_lossy(&packet));
        if packet[0] == 0xfe {
            return (packets, packet[3] & (CURSOR_EXISTS | LAST_ROW_SENT));
        }
        packets.push(packet);
    }
}

#[track_caller]
fn reopen(client: &mut Raw, id: Id) {
    let (packets, flags) = until_mark(execute(client, id));
    assert_eq!((packets.len(), flags), (1 + usize::from(packets[0][0]), CURSOR_EXISTS));
}

#[track_caller]
fn open(client: &mut Raw, sql: &str) -> Id {
    let id = client.prepare(sql);
    reopen(client, id);
    id
}

/// The first column of the rows that a fetch gives, which must be an INT, and its flags.
#[track_caller]
fn fetch(client: &mut Raw, id: Id, count: u32) -> (Vec<u32>, u8) {
    let (rows, flags) = until_mark(ask_for(client, id, count));
    (rows.iter().map(|row| u32::from_le_bytes(row[2..6].try_into().unwrap())).collect(), flags)
}

fn reserved(server: &Server) -> f64 {
    server.metric("numapool_working_memory_used_bytes", &[])
        + server.metric("numapool_connection_memory_used_bytes", &[])
}

#[test]
fn a_cursor_opens_is_fetched_and_closes_as_in_mysql() {
    let server = Server::start();
    drop(table(&server, 4));
    for capabilities in [0, DEPRECATE_EOF] {
        let client = &mut Raw::root(server.port, capabilities);
        let id = client.prepare("SELECT id FROM app.t");
        assert_eq!(ask_for(client, id, 1).error(), NO_OPEN_CURSOR);
        reopen(client, id);
        assert_eq!(fetch(client, id, 0), (vec![], CURSOR_EXISTS));
        assert_eq!(fetch(client, id, 2), (vec![1, 2], CURSOR_EXISTS));
        assert_eq!(fetch(client, id, 2), (vec![3, 4], CURSOR_EXISTS));
        assert_eq!(fetch(client, id, 2), (vec![], LAST_ROW_SENT));
        assert_eq!(ask_for(client, id, 1).error(), NO_OPEN_CURSOR);

        reopen(client, id);
        assert_eq!(fetch(client, id, 1), (vec![1], CURSOR_EXISTS));
        reopen(client, id);
        assert_eq!(fetch(client, id, u32::MAX), (vec![1, 2, 3, 4], LAST_ROW_SENT));
        reopen(client, id);
        assert_eq!(client.command(0x1a, &id).receive()[0], 0);
        assert_eq!(ask_for(client, id, 1).error(), NO_OPEN_CURSOR);
        reopen(client, id);
        client.command(0x19, &id);
        assert_eq!(ask_for(client, id, 1).error(), 1243);

        let empty = open(client, "SELECT id FROM app.t WHERE id = 9");
        assert_eq!(fetch(client, empty, 1), (vec![], LAST_ROW_SENT));
        let locking = open(client, "SELECT id FROM app.t WHERE id > 2 FOR UPDATE");
        assert_eq!(fetch(client, locking, 9), (vec![3, 4], LAST_ROW_SENT));
        let listing = open(client, "SHOW TABLES FROM app");
        assert_eq!(until_mark(ask_for(client, listing, 9)).0, [b"\0\0\x01t"]);
        let write = client.prepare("DELETE FROM app.t WHERE id = 9");
        assert_eq!(execute(client, write).receive()[0], 0);
        assert_eq!(ask_for(client, write, 1).error(), NO_OPEN_CURSOR);
        assert_eq!(client.command(0x1c, &write).error(), 1835);
    }
}

#[test]
fn cursors_keep_their_rows_while_their_connection_does_other_work() {
    const ROWS: u32 = 30_000;
    let server = Server::start();
    drop(table(&server, ROWS));
    let client = &mut Raw::root(server.port, DEPRECATE_EOF);
    let run = |client: &mut Raw, sql: &str| {
        assert_eq!(client.command(3, sql.as_bytes()).receive()[0], 0, "{sql}");
    };
    let rows_sent = || server.metric("numapool_rows_sent_total", &[]);
    let before = rows_sent();
    run(client, "BEGIN");
    run(client, "DELETE FROM app.t WHERE id = 1");
    let mut cursors = [
        ("SELECT id, c FROM app.t", (2..=ROWS).collect::<Vec<_>>()),
        ("SELECT id, c FROM app.t WHERE k % 4 = 0", (2..=ROWS).step_by(2).collect()),
        ("SELECT id, c FROM app.t ORDER BY c DESC", (2..=ROWS).rev().collect()),
        ("SELECT id, c FROM app.t FOR UPDATE", (2..=ROWS).collect()),
    ]
    .map(|(sql, expected)| (open(client, sql), expected, Vec::new()));
    for sql in ["UPDATE app.t SET k = 1", "ROLLBACK", "DELETE FROM app.t", "DROP TABLE app.t"] {
        run(client, sql);
        for (id, _, seen) in &mut cursors {
            seen.extend(fetch(client, *id, 3000).0);
        }
    }
    for (id, expected, mut seen) in cursors {
        seen.extend(fetch(client, id, u32::MAX).0);
        assert!(seen == expected);
    }
    assert_eq!(rows_sent() - before, f64::from(3 * (ROWS - 1) + ROWS / 2));
}

#[test]
fn a_result_far_larger_than_the_limits_on_memory_is_fetched_whole() {
    let server = Server::start();
    drop(table(&server, 20_000));
    server.reload("server.limits = { query_memory = '1MiB', working_memory = '1MiB' }");
    let client = &mut Raw::root(server.port, DEPRECATE_EOF);
    let id = open(client, &format!("SELECT id{} FROM app.t", ", c".repeat(5)));
    for first in (1..=20_000).step_by(5000) {
        assert!(reserved(&server) < 1e6, "the whole result is 12 MB");
        assert!(fetch(client, id, 5000).0.into_iter().eq(first..first + 5000));
    }
    let sort = client.prepare("SELECT c FROM app.t ORDER BY c DESC");
    assert!([1038, 1041].contains(&execute(client, sort).error()));
}

#[test]
fn open_cursors_are_counted_and_closing_them_gives_the_memory_back() {
    let server = Server::start();
    drop(table(&server, 5000));
    server.reload("server.limits = { working_memory = '2MiB', connection_memory = '2MiB' }");
    let client = &mut Raw::root(server.port, DEPRECATE_EOF);
    let opened = (0..1000).take_while(|_| {
        let id = client.prepare("SELECT id, c FROM app.t");
        execute(client, id).error_in_result().inspect(|&code| assert_eq!(code, 1041)).is_none()
    });
    assert!((10..60).contains(&opened.count()), "each holds a batch of over 64 KiB");
    assert_eq!(fetch(client, 1u32.to_le_bytes(), 2).0, [1, 2]);
    assert_eq!(client.command(0x1f, b"").receive()[0], 0);
    wait_for("the memory to go back", || (reserved(&server) < 64e3).then_some(()));
}

#[test]
fn a_forgotten_cursor_keeps_neither_writers_nor_scans_out() {
    let config = "placement = { nodes = 0, workers_per_node = 1 }\n[server.limits]\n";
    let server = Server::with_config(config);
    let mut other = table(&server, 50_000);
    let client = &mut Raw::root(server.port, DEPRECATE_EOF);
    let cursors: Vec<_> =
        (0..20).map(|_| open(client, "SELECT id, c FROM app.t WHERE k % 4 = 0")).collect();
    let tight = 1.5 * server.metric("numapool_memory_used_bytes", &[]);
    server.reload(&format!("{config}queue_wait = '1ms'\ntotal_memory = '{tight:.0}B'"));
    assert_eq!(rows(&mut other, "SELECT COUNT(*) FROM t WHERE k % 4 = 0"), ["25000"]);
    for first in (0..50_000).step_by(2000) {
        let update = format!("UPDATE t SET k = 0 WHERE id BETWEEN {first} AND {first} + 1999");
        other.query_drop(update).unwrap();
    }
    assert_eq!(ask_for(client, cursors[0], u32::MAX).error_in_result(), Some(1213));
    assert_eq!(ask_for(client, cursors[0], 1).error(), NO_OPEN_CURSOR);
}

#[test]
fn the_time_limit_covers_the_read_and_not_the_pauses_between_fetches() {
    let server = Server::start();
    drop(table(&server, 20_000));
    let client = &mut Raw::root(server.port, DEPRECATE_EOF);
    client.command(3, b"SET max_execution_time = 2000").receive();
    let id = open(client, "SELECT id, c FROM app.t WHERE id <= 2000");
    std::thread::sleep(std::time::Duration::from_millis(2100));
    assert_eq!(fetch(client, id, u32::MAX).0.len(), 2000);

    server.reload("server.limits.execution_time = '1us'");
    let client = &mut Raw::root(server.port, DEPRECATE_EOF);
    let id = client.prepare("SELECT id, c FROM app.t");
    let error = execute(client, id).error_in_result();
    assert_eq!(error.or_else(|| ask_for(client, id, u32::MAX).error_in_result()), Some(3024));
}

#[test]
fn a_row_over_16_mib_is_one_row_of_a_fetch() {
    let server = Server::start();
    let mut connection = table(&server, 0);
    connection.query_drop("CREATE TABLE big (id INT PRIMARY KEY, v LONGBLOB)").unwrap();
    let long = text_of(7).repeat(150_000);
    connection.exec_drop("INSERT INTO big VALUES (1, ?), (2, '')", (&long,)).unwrap();
    let client = &mut Raw::root(server.port, DEPRECATE_EOF);
    let id = open(client, "SELECT id, v FROM app.big");
    let (fragments, flags) = until_mark(ask_for(client, id, 1));
    assert!(flags == CURSOR_EXISTS && fragments.concat()[15..] == *long.as_bytes());
    assert_eq!(fetch(client, id, 9), (vec![2], LAST_ROW_SENT));
}

/// Connector/J asks for a cursor only if the statement was prepared with columns. With
/// `useCursorFetch` it then hangs on an empty result that has none.
#[test]
fn every_statement_with_rows_is_prepared_with_its_columns() {
    let server = Server::start();
    let mut connection = table(&server, 1);
    for sql in [
        "SHOW FULL TABLES LIKE ?",
        "SHOW COLUMNS FROM t WHERE Field = ?",
        "SHOW INDEX FROM t",
        "SHOW CREATE TABLE t",
        "SHOW VARIABLES LIKE ?",
        "SHOW WARNINGS",
        "DESCRIBE t",
        "EXPLAIN SELECT k FROM t WHERE c = ?",
        "SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_NAME = ?",
        "SELECT k FROM t WHERE c = ? FOR UPDATE",
    ] {
        let statement = connection.prep(sql).unwrap();
        let values = vec!["absent"; statement.num_params().into()];
        let columns = connection.exec_iter(&statement, values).unwrap().columns().as_ref().len();
        assert!(columns > 0 && columns == usize::from(statement.num_columns()), "{sql}");
    }
}
