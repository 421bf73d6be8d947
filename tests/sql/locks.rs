//! Who waits for a lock, and what they see afterwards.

use std::thread;
use std::time::Duration;

use numapool::sql::{Limits, SqlError};

use crate::common::{Client, Database};
use crate::support::wait_for;

const COUNT: &str = "SELECT COUNT(*) FROM t";
const DUMP_SETTINGS: &str = "SET foreign_key_checks = 0, sql_mode = 'NO_AUTO_VALUE_ON_ZERO'";

fn impatient_database() -> Database {
    Database::with_limits(Limits {
        lock_wait_timeout: Duration::from_millis(30),
        ..Limits::default()
    })
}

fn listed(database: &Database, id: u32) -> String {
    database.login("root").run(&format!("SHOW PROCESSLIST WHERE Id = {id}"))
}

/// Runs `sql`, and calls `meanwhile` once it waits for a table.
fn while_waiting(
    database: &Database,
    client: &mut Client,
    sql: &str,
    meanwhile: impl FnOnce(),
) -> Result<String, SqlError> {
    let id = client.id;
    thread::scope(|scope| {
        let read = scope.spawn(|| client.try_run(sql));
        wait_for("the read to wait", || {
            assert!(!read.is_finished(), "{sql} did not wait");
            listed(database, id).contains("Waiting for table metadata lock").then_some(())
        });
        meanwhile();
        read.join().unwrap()
    })
}

#[test]
fn readers_wait_for_a_table_that_is_locked_for_writing() {
    let database = Database::new();
    let (mut loader, mut reader) = (database.with_rows(1), database.login("reader"));
    loader.run("CREATE TABLE other (id INT)");
    for (read, expected) in [
        (COUNT, "3"),
        ("SELECT k FROM t WHERE id = 2", "2"),
        ("BEGIN; SELECT COUNT(*) FROM t", "3"),
    ] {
        loader.run(
            "LOCK TABLES other READ, t WRITE; TRUNCATE t; INSERT INTO t (id, k) VALUES (1, 1)",
        );
        assert_eq!(loader.run(COUNT), "1");
        assert_eq!(reader.run("SELECT COUNT(*) FROM other"), "0");
        let rest =
            || drop(loader.run("INSERT INTO t (id, k) VALUES (2, 2), (3, 3); UNLOCK TABLES"));
        assert_eq!(while_waiting(&database, &mut reader, read, rest).unwrap(), expected);
    }
}

#[test]
fn a_snapshot_is_read_only_if_it_is_from_before_the_lock() {
    let database = Database::new();
    let (mut loader, mut reader) = (database.with_rows(3), database.login("reader"));
    loader.run("CREATE TABLE other (id INT)");
    let start_load = "LOCK TABLES t WRITE; DELETE FROM t WHERE id = 0";
    let end_load = "INSERT INTO t (id, k) VALUES (0, 0); UNLOCK TABLES";
    for begin in ["BEGIN; SELECT * FROM other", "START TRANSACTION WITH CONSISTENT SNAPSHOT"] {
        reader.run(begin);
        loader.run(start_load);
        assert_eq!(reader.run(COUNT), "3");

        reader.run(begin);
        loader.run(end_load);
        assert_eq!(reader.error(COUNT).code(), 1213, "{begin}");
        assert!(!reader.session.status().in_transaction);
        assert_eq!(reader.run(COUNT), "3");
    }
}

#[test]
fn a_waiting_reader_is_stopped_by_kill_by_time_limits_and_by_the_loaders_end() {
    let database = Database::new();
    let (mut loader, mut reader) = (database.with_rows(3), database.login("reader"));
    loader.run("LOCK TABLES t WRITE; DELETE FROM t WHERE id = 0");
    let kill = format!("KILL QUERY {}", reader.id);
    let killed = while_waiting(&database, &mut reader, COUNT, || drop(loader.run(&kill)));
    assert_eq!(killed.unwrap_err().code(), 1317);

    let mut hasty = database.login("reader");
    assert_eq!(hasty.error(&format!("SET max_execution_time = 30; {COUNT}")).code(), 3024);
    let error =
        hasty.error(&format!("SET max_execution_time = 0, innodb_lock_wait_timeout = 1; {COUNT}"));
    assert_eq!(error.code(), 1205);
    assert!(error.message().contains(&format!("connection {} holds", loader.id)), "{error}");

    // What the loader was told is committed stays.
    assert_eq!(while_waiting(&database, &mut reader, COUNT, || drop(loader)).unwrap(), "2");
}

#[test]
fn a_table_that_a_dump_has_created_is_not_read_before_its_rows_are_in() {
    let database = Database::new();
    let (mut loader, mut reader) = (database.login("root"), database.login("reader"));
    loader.run(&format!("{DUMP_SETTINGS}; CREATE TABLE t (id INT); SET @saved = 1"));
    let load = "LOCK TABLES t WRITE; INSERT INTO t VALUES (1), (2); UNLOCK TABLES";
    assert_eq!(
        while_waiting(&database, &mut reader, COUNT, || drop(loader.run(load))).unwrap(),
        "2"
    );

    // No rows follow in a dump of definitions, or from a loader that has stalled.
    for after in ["DROP TABLE IF EXISTS next", "SET foreign_key_checks = 1", "SET @saved = 1"] {
        loader.run(&format!("{DUMP_SETTINGS}; DROP TABLE t; CREATE TABLE t (id INT); {after}"));
        assert_eq!(reader.run(COUNT), "0");
    }
}

#[test]
fn a_row_that_failed_a_statement_stays_until_the_transaction_ends() {
    let database = impatient_database();
    let (mut a, mut b) = (database.with_rows(3), database.login("root"));
    for (statement, code) in [
        ("INSERT INTO t (id, k) VALUES (9, 9), (1, 1)", 1062),
        ("UPDATE t SET id = 1 WHERE id = 2", 1062),
        ("UPDATE t SET k = k + 2147483647 WHERE id = 1", 1264),
    ] {
        assert_eq!(a.error(&format!("BEGIN; {statement}")).code(), code);
        assert_eq!(b.error("DELETE FROM t WHERE id = 1").code(), 1205, "{statement}");
        assert_eq!(a.run(&format!("COMMIT; {COUNT}")), "3");
    }
    assert_eq!(a.error("BEGIN; INSERT INTO nowhere VALUES (1)").code(), 1146);
    b.run("DELETE FROM t WHERE id = 1");
}

#[test]
fn the_holder_of_the_writers_lock_is_named() {
    let database = impatient_database();
    let (mut a, mut b) = (database.with_rows(3), database.login("root"));
    for (hold, release) in
        [("BEGIN; DELETE FROM t WHERE id < 0", "ROLLBACK"), ("LOCK TABLES t READ", "UNLOCK TABLES")]
    {
        a.run(hold);
        let error = b.error("DELETE FROM t");
        let expected = format!("connection {} holds the writer's lock", a.id);
        assert!(error.message().contains(&expected), "{error}");
        assert!(listed(&database, a.id).contains("Holding the writer's lock"));
        assert!(!listed(&database, b.id).contains("lock"));
        a.run(release);
        assert!(!listed(&database, a.id).contains("lock"));
    }
}

#[test]
fn locking_tables_over_and_over_lets_a_waiting_writer_in() {
    let database = Database::new();
    let (mut locker, mut writer) = (database.with_rows(3), database.login("root"));
    locker.run("LOCK TABLES t READ");
    thread::scope(|scope| {
        let write = scope.spawn(|| writer.run("DELETE FROM t"));
        while !write.is_finished() {
            locker.run("LOCK TABLES t READ");
        }
    });
    assert_eq!(locker.run(COUNT), "0");
}
