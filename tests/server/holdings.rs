//! What a connection holds while the server waits for it: plans, unread rows and buffers.

use mysql::prelude::Queryable;

use crate::memory::resident;
use crate::raw::{DEPRECATE_EOF, Raw};
use crate::support::{Server, rows, wait_for};
use crate::{code, table};

const USED: &str = "numapool_working_memory_used_bytes";

#[test]
fn prepared_plans_are_limited_for_the_server_and_for_one_connection() {
    let server = Server::start();
    let mut other = table(&server, 1);
    let columns: Vec<_> = (0..1000).map(|number| format!("c{number} INT")).collect();
    other.query_drop(format!("CREATE TABLE w ({})", columns.join(","))).unwrap();
    let first_error = |client: &mut Raw| {
        let error = (0..1000).find_map(|number| {
            let sql = format!("SELECT *, w.* FROM app.w WHERE c0 = {number}");
            let reply = client.command(0x16, sql.as_bytes()).receive();
            if reply[0] == 0xff {
                return Some(u16::from_le_bytes([reply[1], reply[2]]));
            }
            (0..2000).for_each(|_| drop(client.receive()));
            None
        });
        error.expect("a thousand of these plans are too many")
    };
    server.reload("server.limits.working_memory = '8MiB'");
    let mut client = Raw::root(server.port, DEPRECATE_EOF);
    assert_eq!(first_error(&mut client), 1041);
    assert_eq!(other.exec_first("SELECT k FROM t WHERE id = ?", (1,)).unwrap(), Some(2));
    client.command(0x19, &1u32.to_le_bytes());
    client.command(0x19, &2u32.to_le_bytes());
    wait_for("two plans to go", || (server.metric(USED, &[]) < 7.5e6).then_some(()));

    server.reload("server.limits.working_memory = '1GiB'");
    assert_eq!(first_error(&mut client), 1461);
    drop(client);
    server.wait_for_metric(USED, 0.0);
}

#[test]
fn a_plan_that_connections_share_counts_once() {
    let server = Server::with_config(
        "placement = { nodes = 0, workers_per_node = 1 }\n\
         server.limits = { working_memory = '12MiB', connection_memory = '0B' }",
    );
    drop(table(&server, 1));
    let open = |_| {
        let mut client = Raw::root(server.port, DEPRECATE_EOF);
        let statements: Vec<_> = (0..300)
            .map(|number| client.prepare(&format!("SELECT c, {number} FROM app.t WHERE id = 1")))
            .collect();
        assert_eq!(client.execute(statements[299], &[]).until_end().len(), 4);
        client
    };
    let clients: Vec<_> = (0..30).map(open).collect();
    assert!(server.metric(USED, &[]) > 0.0);
    drop(clients);
    server.wait_for_metric(USED, 0.0);
}

#[test]
fn small_work_goes_on_with_no_working_memory_left() {
    let server = Server::start();
    let mut client = table(&server, 1000);
    server.reload("server.limits.working_memory = '1KiB'");
    let wide = format!("SELECT c{} FROM t ORDER BY k DESC", ", c".repeat(9));
    assert_eq!(code(client.query::<mysql::Row, _>(wide)), 1041);
    client.query_drop("SET @a = 7; UPDATE t SET k = @a WHERE id = 1").unwrap();
    assert_eq!(client.exec_first("SELECT k FROM t WHERE id = ?", (1,)).unwrap(), Some(7));
    assert_eq!(rows(&mut client, "SELECT c FROM t ORDER BY k DESC").len(), 1000);
}

#[test]
fn a_wide_row_counts_until_its_client_has_read_it() {
    let server = Server::with_config("server.limits.working_memory = '64MiB'");
    let mut other = table(&server, 1);
    let long = "a".repeat(1 << 20);
    other
        .query_drop(format!("CREATE TABLE b (v LONGTEXT); INSERT INTO b VALUES ('{long}')"))
        .unwrap();
    let wide = format!("SELECT v{} FROM app.b", ", v".repeat(39));
    let mut stuck = Raw::root(server.port, DEPRECATE_EOF);
    stuck.command(3, wide.as_bytes()).receive();
    assert!(server.metric(USED, &[]) > 40e6);
    assert_eq!(code(other.query::<mysql::Row, _>(&wide)), 1041);
    assert_eq!(rows(&mut other, "SELECT k FROM t WHERE id = 1"), ["2"]);

    let fragments: Vec<_> = (0..43).map(|_| stuck.receive()).skip(40).collect();
    assert!(fragments.concat() == [&[0xfd, 0, 0, 0x10], long.as_bytes()].concat().repeat(40));
    server.wait_for_metric(USED, 0.0);
}

#[test]
fn idle_connections_keep_nothing_of_one_large_statement() {
    const CONNECTIONS: usize = 200;
    let server = Server::with_config("placement.workers_per_node = 1");
    drop(table(&server, 1500));
    let numbers = (0..100).map(|number| number.to_string()).collect::<Vec<_>>().join(",");
    server.sql("CREATE INDEX k ON app.t (k)");
    let long = "a".repeat(100_000);
    let statements = [
        "SELECT c FROM app.t ORDER BY c DESC".to_owned(),
        format!("SELECT c{} FROM app.t WHERE id = 1", ", c".repeat(1500)),
        format!("SELECT id FROM app.t WHERE k IN ({numbers}) AND id IN ({numbers})"),
        format!("SELECT 1 FROM app.t WHERE id = 1 AND c = '{long}' /* {long} */"),
        format!("SELECT unknown FROM app.t WHERE c = '{long}{long}'"),
    ];
    let open = |_| {
        let mut client = Raw::root(server.port, DEPRECATE_EOF);
        for statement in &statements {
            if client.command(3, statement.as_bytes()).receive()[0] != 0xff {
                client.until_end();
            }
        }
        client
    };
    let _warm: Vec<_> = (0..20).map(open).collect();
    let before = resident(&server);
    let _idle: Vec<_> = (0..CONNECTIONS).map(open).collect();
    let each = (resident(&server) - before) / CONNECTIONS as f64;
    assert!(each < 130e3, "{each} bytes for each connection");
}
