//! One client cannot keep a worker or the writer's lock from the others.

use std::thread;
use std::time::Duration;

use mysql::Conn;
use mysql::prelude::Queryable;

use crate::raw::Raw;
use crate::support::{Server, rows, wait_for};
use crate::{code, table};

/// The Time and the State of connection `id`.
fn listed(viewer: &mut Conn, id: u32) -> (u64, String) {
    let row: mysql::Row =
        viewer.query_first(format!("SHOW PROCESSLIST WHERE Id = {id}")).unwrap().unwrap();
    (row.get("Time").unwrap(), row.get("State").unwrap())
}

#[test]
fn the_only_worker_serves_others_beside_an_endless_row() {
    let server = Server::with_config("placement.workers_per_node = 1");
    let mut root = table(&server, 1);
    root.query_drop("CREATE TABLE big (id INT PRIMARY KEY, s LONGTEXT)").unwrap();
    root.exec_drop("INSERT INTO big VALUES (1, ?)", ("a".repeat(100_000),)).unwrap();
    let like = format!("s LIKE '%{}_b%'", "a".repeat(1000));
    let sql =
        format!("SELECT id FROM app.big WHERE id = 1 AND ({})", vec![like; 2000].join(" OR "));
    for (is_prepared, kill) in [(false, "QUERY"), (true, "QUERY"), (false, "CONNECTION")] {
        let mut heavy = server.connect();
        let id = heavy.connection_id();
        thread::scope(|scope| {
            let read = scope.spawn(|| match is_prepared {
                true => heavy.exec::<u32, _, _>(&sql, ()),
                false => heavy.query(&sql),
            });
            wait_for("a second of the read", || {
                assert_eq!(rows(&mut root, "SELECT k FROM t WHERE id = 1"), ["2"]);
                let (seconds, state) = listed(&mut root, id);
                (seconds >= 1 && state == "executing").then_some(())
            });
            root.query_drop(format!("KILL {kill} {id}")).unwrap();
            let result = read.join().unwrap();
            assert!(result.is_err());
            if kill == "QUERY" {
                assert_eq!(code(result), 1317);
            }
        });
    }
    server.wait_for_metric("numapool_connections", 1.0);
}

#[test]
fn trivial_commands_do_not_keep_the_writers_lock_from_others() {
    let server = Server::with_config("server.limits.idle_transaction = '1s'");
    let mut writer = table(&server, 1);
    let nothing = "DELETE FROM app.t WHERE id < 0";
    for (hold, trivial) in [
        (format!("SET autocommit = 0; {nothing}"), None),
        (format!("BEGIN; {nothing}"), Some(nothing)),
        ("LOCK TABLES app.t READ".to_owned(), Some("SELECT k FROM app.t WHERE id = 1")),
    ] {
        let mut holder = server.connect();
        holder.query_drop(&hold).unwrap();
        thread::scope(|scope| {
            let write = scope.spawn(|| writer.query_drop("UPDATE t SET k = k + 1"));
            wait_for("the holder's end", || match trivial {
                Some(sql) => holder.query_drop(sql).err(),
                None => holder.ping().err(),
            });
            write.join().unwrap().unwrap();
        });
        let named = format!("connection={}", holder.connection_id());
        wait_for("the holder to be logged", || {
            let log = server.process.output();
            log.lines()
                .any(|line| line.contains("writer's lock") && line.contains(&named))
                .then_some(())
        });
    }
    assert_eq!(rows(&mut writer, "SELECT k FROM t"), ["5"]);
}

#[test]
fn a_holder_that_changes_rows_keeps_the_lock_while_others_wait() {
    let server = Server::with_config("server.limits.idle_transaction = '2s'");
    let (mut holder, mut waiter) = (table(&server, 1), server.connect());
    let id = waiter.connection_id();
    holder.query_drop("BEGIN; UPDATE t SET k = k + 1").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| waiter.query_drop("UPDATE app.t SET k = 0").unwrap());
        wait_for("a wait past idle_transaction", || {
            holder.query_drop("UPDATE t SET k = k + 1").unwrap();
            let (seconds, state) = listed(&mut holder, id);
            (seconds >= 3 && state == "Waiting for the writer's lock").then_some(())
        });
        holder.query_drop("COMMIT").unwrap();
    });
    assert_eq!(rows(&mut holder, "SELECT k FROM t"), ["0"]);
}

#[test]
fn the_process_list_counts_a_sleep_from_the_last_command() {
    let server = Server::start();
    let (mut viewer, mut sleeper) = (table(&server, 1), server.connect());
    let id = sleeper.connection_id();
    for is_ping in [false, true] {
        wait_for("a second of sleep", || (listed(&mut viewer, id).0 >= 1).then_some(()));
        wait_for("a command to end the sleep", || {
            if is_ping {
                sleeper.ping()
            } else {
                sleeper.query_drop("SELECT k FROM app.t WHERE id = 1")
            }
            .unwrap();
            thread::sleep(Duration::from_millis(1));
            (listed(&mut viewer, id).0 == 0).then_some(())
        });
    }
}

#[test]
fn a_load_that_brings_no_rows_does_not_keep_the_writers_lock() {
    for (limit, is_killed) in [("1s", false), ("1h", true)] {
        let server = Server::with_config(&format!("server.limits.idle_transaction = '{limit}'"));
        let mut root = table(&server, 1);
        let mut loader = Raw::root(server.port, 0);
        loader.command(3, b"LOAD DATA LOCAL INFILE 'f' INTO TABLE app.t").receive();
        if is_killed {
            root.query_drop(format!("KILL QUERY {}", root.connection_id() + 1)).unwrap();
        }
        thread::scope(|scope| {
            let write = scope.spawn(|| root.query_drop("DELETE FROM t").unwrap());
            while !write.is_finished() && !is_killed && !loader.has_reply() {
                loader.send(b"\n");
                thread::sleep(Duration::from_millis(300));
            }
        });
    }
}

#[test]
fn strings_that_rows_build_count_against_the_working_memory() {
    let server = Server::with_config("server.limits.working_memory = '16MiB'");
    let mut root = table(&server, 0);
    root.query_drop("CREATE TABLE big (id INT PRIMARY KEY, s LONGTEXT)").unwrap();
    root.exec_drop("INSERT INTO big VALUES (1, ?)", ("a".repeat(2 << 20),)).unwrap();
    assert_eq!(rows(&mut root, "SELECT CONCAT(s, s) IS NULL FROM big"), ["0"]);
    let six = "CONCAT(s, s, s, s, s, s)";
    for sql in [format!("SELECT {six} IS NULL FROM big"), format!("UPDATE big SET s = {six}")] {
        assert_eq!(code(root.query::<u8, _>(sql)), 1041);
    }
    server.wait_for_metric("numapool_working_memory_used_bytes", 0.0);
}
