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
fn own_writes_are_read_over_the_snapshot() {
    const ROWS: &str = "SELECT id, k FROM t ORDER BY id";
    let database = Database::new();
    let (mut a, mut b) = (database.with_rows(4), database.login("root"));
    a.run(&format!("SET autocommit = 0; {COUNT}"));
    b.run("UPDATE t SET k = k + 10; DELETE FROM t WHERE id = 3; INSERT INTO t (id, k) VALUES (4, 4), (5, 5)");
    b.run("CREATE TABLE unrelated (id INT)");
    assert_eq!(a.run("SELECT k FROM t WHERE id = 0 FOR UPDATE"), "10");
    assert_eq!(a.run(&format!("SAVEPOINT s; {ROWS}")), "0|0 1|1 2|2 3|3");
    a.run("UPDATE t SET k = k + 1 WHERE id IN (1, 3, 4)");
    assert_eq!(a.run(ROWS), "0|0 1|12 2|2 3|3 4|5");
    a.run("DELETE FROM t WHERE id IN (0, 5)");
    assert_eq!(a.run("SELECT id FROM t WHERE k < 10 ORDER BY k"), "2 3 4");
    a.run("ROLLBACK TO s; UPDATE t SET k = k + 1 WHERE id = 2");
    assert_eq!(a.run(ROWS), "0|0 1|1 2|13 3|3");
    assert_eq!(a.run(&format!("COMMIT; {ROWS}")), "0|10 1|11 2|13 4|4 5|5");

    a.run("CREATE TABLE keyless (n INT); INSERT INTO keyless VALUES (1); COMMIT; SELECT * FROM keyless");
    b.run("DELETE FROM keyless");
    assert_eq!(a.run("INSERT INTO keyless VALUES (2); SELECT n FROM keyless ORDER BY n"), "1 2");

    a.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; COMMIT");
    a.run("START TRANSACTION WITH CONSISTENT SNAPSHOT");
    b.run("DELETE FROM t");
    assert_eq!(a.run(&format!("DELETE FROM keyless; {COUNT}")), "0");
}

#[test]
fn a_snapshot_that_cannot_be_shown_rolls_the_transaction_back() {
    let database = Database::new();
    let (mut a, mut b) = (database.with_rows(3), database.login("root"));
    a.run("CREATE TABLE u (id INT PRIMARY KEY, code INT UNIQUE); INSERT INTO u VALUES (1, 1)");
    let long_keys: Vec<_> = (0..2000).map(|id| format!("('{id:0700}', 0)")).collect();
    a.run("CREATE TABLE w (id VARBINARY(700) PRIMARY KEY, n INT)");
    a.run(&format!("INSERT INTO w VALUES {}", long_keys.join(",")));
    for (other, own, read) in [
        ("DELETE FROM u", "INSERT INTO u VALUES (2, 1)", "SELECT * FROM u"),
        ("TRUNCATE u", "DELETE FROM t WHERE id = 1", "SELECT * FROM u"),
        ("DELETE FROM w LIMIT 1", "UPDATE w SET n = 9", "SELECT COUNT(*) FROM w"),
    ] {
        a.run(&format!("BEGIN; {COUNT}"));
        b.run(other);
        a.run(own);
        assert_eq!(a.error(read).code(), 1213, "{other}");
        assert!(!a.session.holds_writer() && !a.session.status().in_transaction);
    }
    assert_eq!(a.run("SELECT COUNT(*), MAX(n) FROM w"), "1999|0");
}

#[test]
fn a_snapshot_expires_only_under_memory_pressure() {
    const SUM: &str = "SELECT SUM(k) FROM t WHERE id < 10";
    let database = Database::new();
    let store = database.engine.store();
    let mut writer = database.with_rows(5000);
    let [mut idle, mut writing] = ["reader", "root"].map(|user| database.login(user));
    idle.run(&format!("SET autocommit = 0; {SUM}"));
    writing.run(&format!("BEGIN; {SUM}"));
    writer.run("UPDATE t SET k = k + 1");
    assert_eq!(idle.run(SUM), "45");

    store.set_memory_limit(Some(store.memory_used() - 1));
    writing.run("UPDATE t SET k = k + 100 WHERE id = 0");
    for client in [&mut idle, &mut writing] {
        assert_eq!(client.error(SUM).code(), 1213);
        assert_eq!(client.run(SUM), "55");
    }
    store.set_memory_limit(Some(1));
    assert_eq!(writer.error("UPDATE t SET k = k + 1").code(), 1041);
    assert_eq!(writer.run(SUM), "55");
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
        ("BEGIN; SAVEPOINT s; SELECT * FROM t FOR UPDATE; ROLLBACK TO s", "COMMIT"),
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
    assert_eq!(b.run("DELETE FROM t WHERE id > 0; SELECT n FROM t"), "4");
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

#[test]
fn one_row_inserts_in_a_transaction_are_each_atomic_and_seen_by_all_that_follows() {
    let database = Database::new();
    let (mut client, mut other) = (database.login("root"), database.login("root"));
    let definition = "(id INT PRIMARY KEY AUTO_INCREMENT, code INT NOT NULL UNIQUE)";
    client.run(&format!("CREATE TABLE a {definition}; CREATE TABLE b {definition}"));
    let insert = |code: u32| format!("INSERT INTO a (code) VALUES ({code})");
    for (between, fails, rows) in [
        ("INSERT INTO a (code) VALUES (1)", true, "1 2 3"),
        ("INSERT INTO a (code) VALUES (NULL)", true, "1 2 3"),
        ("INSERT INTO a (code, code) VALUES (7, 7)", true, "1 2 3"),
        ("INSERT INTO a (code) VALUES (7), (2)", true, "1 2 3"),
        ("INSERT INTO absent VALUES (1)", true, "1 2 3"),
        ("INSERT IGNORE INTO a (code) VALUES (2)", false, "1 2 3"),
        ("INSERT INTO a (code) VALUES (2) ON DUPLICATE KEY UPDATE code = 7", false, "1 3 7"),
        ("INSERT INTO b (code) VALUES (1)", false, "1 2 3"),
        ("REPLACE INTO a (code) VALUES (1)", false, "1 2 3"),
        ("DELETE FROM a WHERE code = 2", false, "1 3"),
        ("SAVEPOINT s; INSERT INTO a (code) VALUES (7); ROLLBACK TO s", false, "1 2 3"),
        ("ROLLBACK; BEGIN", false, "3"),
        ("COMMIT; BEGIN; INSERT INTO a (code) VALUES (7); BEGIN", false, "1 2 3 7"),
        ("CREATE TABLE c (id INT); ROLLBACK; BEGIN", false, "1 2 3"),
        ("LOCK TABLES a WRITE; UNLOCK TABLES; ROLLBACK; BEGIN", false, "1 2 3"),
    ] {
        client.run(&format!("TRUNCATE a; BEGIN; {}; {}", insert(1), insert(2)));
        assert_eq!(client.try_run(between).is_err(), fails, "{between}");
        client.run(&format!("{}; COMMIT", insert(3)));
        let found = other.run("SELECT code FROM a ORDER BY code");
        assert_eq!(
            found.split(|c: char| !c.is_ascii_digit()).collect::<Vec<_>>().join(" "),
            rows,
            "{between}"
        );
    }
    client.run("TRUNCATE a; BEGIN");
    (0..30_000).for_each(|code| drop(client.run(&insert(code * 7919 % 30_011))));
    assert_eq!(
        client.run("SELECT COUNT(*), MAX(id), LAST_INSERT_ID() FROM a"),
        "30000|30000|30000"
    );
}

#[test]
fn an_insert_that_cannot_fit_fails_itself_and_not_a_later_statement() {
    let database = Database::new();
    let (mut client, store) = (database.with_rows(5000), database.engine.store());
    store.set_memory_limit(Some(store.memory_used() + (16 << 20)));
    client.run("CREATE TABLE big (id INT PRIMARY KEY, s TEXT); BEGIN");
    let mut insert = |id| client.try_run(&format!("INSERT INTO big VALUES ({id}, '{id:03000}')"));
    let (count, error) = (0..).find_map(|id| Some((id, insert(id).err()?))).unwrap();
    assert_eq!(error.code(), 1041);
    assert_eq!(client.run("COMMIT; SELECT COUNT(*) FROM big"), count.to_string());

    // Only a limit that is lowered meanwhile can lose rows that have been answered for.
    store.set_memory_limit(None);
    client.run("BEGIN; INSERT INTO big VALUES (-1, '')");
    store.set_memory_limit(Some(1));
    assert_eq!(client.error("COMMIT").code(), 1213);
    assert!(!client.session.holds_writer());
    assert_eq!(client.run("SELECT COUNT(*) FROM big"), count.to_string());
}

#[test]
fn a_transaction_sees_a_value_that_it_wrote_though_the_row_already_had_it() {
    let database = Database::new();
    let (mut a, mut b) = (database.with_rows(3), database.login("root"));
    for (value, write) in [
        (11, "UPDATE t SET k = 11 WHERE id = 1"),
        (12, "INSERT INTO t (id, k) VALUES (1, 0) ON DUPLICATE KEY UPDATE k = 12"),
    ] {
        a.run(&format!("BEGIN; {COUNT}"));
        b.run(write);
        assert_eq!(a.run(&format!("{write}; SELECT k FROM t WHERE id = 1")), value.to_string());
    }
}
