//! What sessions see of each other.

use std::time::Duration;

use numapool::sql::Limits;

use crate::common::Database;

const COUNT: &str = "SELECT COUNT(*) FROM t";

#[test]
fn a_transaction_reads_one_snapshot_and_its_own_writes() {
    let database = Database::new();
    let (mut a, mut b) = (database.with_rows(3), database.login("root"));
    a.run("CREATE TABLE u (id INT); SET autocommit = 0; SELECT @@autocommit");
    b.run("DELETE FROM t WHERE id = 0");
    assert_eq!(a.run(COUNT), "2", "the snapshot dates from the first read of a table");
    b.run("DELETE FROM t WHERE id = 1");
    assert_eq!(a.run(COUNT), "2");
    assert_eq!(a.run("INSERT INTO u VALUES (1); SELECT COUNT(*) FROM u"), "1");
    assert_eq!(a.run(COUNT), "2", "a write to another table leaves the snapshot alone");
    assert_eq!(b.run("SELECT COUNT(*) FROM u"), "0");
    assert!(a.session.holds_writer() && a.session.status().in_transaction);
    assert_eq!(a.run(&format!("COMMIT; {COUNT}")), "1");
    assert_eq!(b.run("SELECT COUNT(*) FROM u"), "1");

    a.run(&format!("COMMIT; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; {COUNT}"));
    b.run("DELETE FROM t");
    assert_eq!(a.run(COUNT), "0");
}

#[test]
fn one_writer_at_a_time_while_readers_never_wait() {
    let database = Database::with_limits(Limits {
        lock_wait_timeout: Duration::from_millis(30),
        ..Limits::default()
    });
    let (mut a, mut b) = (database.with_rows(3), database.login("root"));
    for (hold, release) in [
        ("BEGIN; DELETE FROM t", "ROLLBACK"),
        ("BEGIN; SELECT * FROM t FOR UPDATE", "COMMIT"),
        ("LOCK TABLES t READ", "UNLOCK TABLES"),
    ] {
        a.run(hold);
        assert_eq!(b.error("UPDATE t SET n = n + 1").code(), 1205, "{hold}");
        assert_eq!(b.run(COUNT), "3");
        a.run(release);
        b.run("UPDATE t SET n = n + 1");
    }
    a.run("LOCK TABLES t WRITE; SET autocommit = 0; DELETE FROM t");
    drop(a);
    assert_eq!(b.run("DELETE FROM t WHERE id > 0; SELECT n FROM t"), "3");
}

#[test]
fn concurrent_increments_lose_nothing() {
    let database = Database::new();
    let mut client = database.with_rows(1);
    std::thread::scope(|scope| {
        for sql in
            ["UPDATE t SET k = k + 1", "BEGIN; SELECT k FROM t; UPDATE t SET k = k + 1; COMMIT"]
                .repeat(2)
        {
            let mut writer = database.login("root");
            scope.spawn(move || (0..100).for_each(|_| drop(writer.run(sql))));
        }
    });
    assert_eq!(client.run("SELECT k FROM t"), "400");
}

#[test]
fn a_table_is_swapped_under_live_reads() {
    let database = Database::new();
    let mut writer = database.with_rows(5);
    writer.run("CREATE TABLE spare LIKE t; INSERT INTO spare (id, k) VALUES (1, 1)");
    let mut reader = database.login("reader");
    std::thread::scope(|scope| {
        let swaps = scope.spawn(|| {
            (0..50).for_each(|_| drop(writer.run("RENAME TABLE t TO x, spare TO t, x TO spare")))
        });
        while !swaps.is_finished() {
            assert!(["1", "5"].contains(&reader.run(COUNT).as_str()));
        }
    });
}
