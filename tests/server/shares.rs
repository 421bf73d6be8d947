//! No account, and no client that has yet to log in, can take all connections or all memory.

use std::io::Write;

use mysql::Conn;
use mysql::prelude::Queryable;

use crate::memory::resident;
use crate::raw::{self, DEPRECATE_EOF, Raw};
use crate::security::user;
use crate::support::{Login, Server, rows, wait_for};
use crate::{code, table};

/// Adds two accounts, and applies `limits`.
fn accounts(server: &Server, limits: &str) -> [Login; 2] {
    let logins = ["app", "other"].map(|name| {
        user(server, &format!("add {name}"), "secret").unwrap();
        server.as_user(name, "secret")
    });
    server.reload(&format!("server.limits = {{ {limits} }}"));
    logins
}

/// Connects until the server refuses.
fn all_connections(login: &Login) -> Vec<Conn> {
    let mut open = Vec::new();
    loop {
        match Conn::new(login.options()) {
            Ok(connection) if open.len() < 100 => open.push(connection),
            refused => {
                assert_eq!(code(refused), 1040);
                return open;
            }
        }
    }
}

/// Opens connections that each keep a variable of 200 kB, until the server refuses one.
fn all_memory(login: &Login) -> Vec<Conn> {
    let set = format!("SET @a = '{}'", "a".repeat(50_000));
    let mut open = Vec::new();
    loop {
        let mut connection = login.connect();
        let fill = format!("{set}, @b = CONCAT(@a, @a, @a)");
        match connection.query_drop(&set).and_then(|()| connection.query_drop(fill)) {
            Ok(()) if open.len() < 200 => open.push(connection),
            refused => {
                assert_eq!(code(refused), 1041);
                return open;
            }
        }
    }
}

#[test]
fn one_account_gets_most_connections_and_leaves_some_for_another_and_for_root() {
    let server = Server::start();
    let [app, other] = accounts(&server, "connections = 36");
    let held = [&app, &other, &server].map(all_connections);
    assert_eq!(held.each_ref().map(Vec::len), [32, 4, 2]);
    assert_eq!(server.metric("numapool_connections_refused_total", &["limit"]), 3.0);
    drop(held);
    server.wait_for_metric("numapool_connections", 0.0);
    assert_eq!(all_connections(&server).len(), 36);
}

#[test]
fn silent_clients_keep_nobody_from_logging_in() {
    let server = Server::start();
    let [app, _] = accounts(&server, "connections = 4, handshake_time = '1h'");
    let silent = |_| {
        let mut client = Raw::open(server.port);
        client.scramble();
        client
    };
    let mut clients: Vec<_> = (0..50).map(silent).collect();
    assert!(clients[0].is_closed());
    server.wait_for_metric("numapool_connections", 12.0);
    let mut held = all_connections(&app);
    assert_eq!(held.len(), 4);
    clients.extend((0..50).map(silent));
    assert_eq!(server.sql("SELECT 1"), "1\n");
    assert!(held.iter_mut().all(|connection| connection.ping().is_ok()));
}

#[test]
fn idle_variables_get_most_of_the_memory_and_leave_room_for_others_to_group() {
    let server = Server::start();
    let mut root = table(&server, 3000);
    let [app, other] = accounts(&server, "working_memory = '32MiB', connection_memory = '1MiB'");
    let groups = "SELECT COUNT(*) FROM app.t GROUP BY c";
    let held = all_memory(&app);
    let used = server.metric("numapool_working_memory_used_bytes", &[]);
    assert!((0.75..0.8).contains(&(used / f64::from(32 << 20))), "{used}");
    assert_eq!(rows(&mut other.connect(), groups).len(), 3000);

    let also_held = [&other, &server].map(all_memory);
    assert_eq!(rows(&mut root, groups).len(), 3000);
    assert_eq!(rows(&mut app.connect(), "SELECT k FROM app.t WHERE id = 2"), ["4"]);
    drop((held, also_held));
    server.wait_for_metric("numapool_working_memory_used_bytes", 0.0);
}

/// Each kind of client holds about 200 kB in a buffer that is not counted while it is worked on.
#[test]
fn small_buffers_of_waiting_connections_are_bounded_in_total() {
    const CLIENTS: usize = 400;
    let server = Server::with_config("placement = { nodes = 0, workers_per_node = 1 }");
    drop(table(&server, 8000));
    server.reload(
        "placement = { nodes = 0, workers_per_node = 1 }\n\
         server.limits = { working_memory = '2MiB', connection_memory = '2MiB' }",
    );
    let long = "a".repeat(200_000);
    let query = |sql: &str| raw::packet(0, format!("\x03{sql}").as_bytes());
    let wide =
        |id: usize| query(&format!("SELECT id{} FROM app.t WHERE id = 1", ", c".repeat(300 + id)));
    let kinds = [
        ("half a packet", query(&format!("SELECT '{long}'"))[..190_000].to_vec()),
        ("a variable", query(&format!("SET @a = '{long}'"))),
        ("an unread stream", query("SELECT c, c, c, c FROM app.t")),
        (
            "an unread sort",
            query("SELECT c, c FROM app.t WHERE id < 700 ORDER BY c DESC").repeat(9),
        ),
        ("encoded columns", (0..8).flat_map(wide).collect()),
    ];
    let before = resident(&server);
    for (kind, bytes) in kinds {
        let open = |_| {
            let mut client = Raw::root(server.port, DEPRECATE_EOF);
            // A client that is refused may find its connection closed.
            client.stream.write_all(&bytes).ok();
            client
        };
        let clients: Vec<_> = (0..CLIENTS).map(open).collect();
        assert_eq!(server.sql("SELECT k FROM app.t WHERE id = 2"), "4\n");
        wait_for(&format!("{kind} to cost under 64 KiB a client"), || {
            (resident(&server) - before < (CLIENTS << 16) as f64).then_some(())
        });
        drop(clients);
        server.wait_for_metric("numapool_connections", 0.0);
        server.wait_for_metric("numapool_connection_memory_used_bytes", 0.0);
    }
}
