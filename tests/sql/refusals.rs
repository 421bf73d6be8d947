//! What is not supported is refused by name, and changes nothing.

use crate::common::Database;

#[test]
fn unsupported_sql_gets_1235_naming_the_construct() {
    let database = Database::new();
    let mut client = database.with_rows(3);
    #[rustfmt::skip]
    let cases = [
        ("SELECT * FROM t JOIN t u ON 1", "joins"), ("SELECT * FROM t, t u", "joins"), ("UPDATE t, t u SET t.k = 1", "joins"),
        ("SELECT (SELECT 1)", "subqueries"), ("DELETE FROM t WHERE id IN (SELECT 1)", "subqueries"),
        ("SELECT * FROM (SELECT 1) x", "subqueries"), ("SELECT 1 UNION SELECT 2", "UNION"), ("WITH x AS (SELECT 1) SELECT 1", "WITH"),
        ("SELECT k FROM t GROUP BY k WITH ROLLUP", "WITH"), ("SELECT SUM(k) OVER () FROM t", "OVER"),
        ("SELECT UPPER(c) FROM t", "UPPER"), ("SELECT CAST(k AS CHAR) FROM t", "CAST"), ("SELECT CASE k WHEN 1 THEN 2 END FROM t", "CASE"),
        ("SELECT k | 1 FROM t", "|"), ("SELECT c FROM t WHERE c REGEXP 'a'", "REGEXP"), ("SELECT 1 = 1 LIKE 1", "parentheses"),
        ("SELECT SQL_CALC_FOUND_ROWS k FROM t", "SQL_CALC_FOUND_ROWS"), ("SELECT k FROM t INTO OUTFILE 'x'", "INTO"),
        ("SELECT /*+ MAX_EXECUTION_TIME(1) */ 1", "MAX_EXECUTION_TIME"), ("SELECT k FROM t FOR UPDATE SKIP LOCKED", "SKIP"),
        ("SELECT NOW() + 1", "as numbers"), ("INSERT INTO t SELECT * FROM t", "SELECT"), ("UPDATE IGNORE t SET k = 1", "IGNORE"),
        ("DELETE IGNORE FROM t", "IGNORE"), ("DELETE FROM t RETURNING id", "RETURNING"),
        ("INSERT INTO t (id, k) VALUES (9, 9) RETURNING id", "RETURNING"), ("LOAD DATA INFILE 'x' INTO TABLE t", "LOCAL"),
        ("ALTER TABLE t ADD x INT", "ADD"), ("CREATE VIEW v AS SELECT 1", "VIEW"), ("CREATE TEMPORARY TABLE x (a INT)", "TEMPORARY"),
        ("CREATE TABLE x (a INT CHECK (a > 0))", "CHECK"), ("CREATE TABLE x (a INT ZEROFILL)", "ZEROFILL"),
        ("CREATE TABLE x (a SET('a'))", "SET"), ("CREATE TABLE x (a INT, b INT AS (a))", "AS"), ("CREATE TABLE x (a FLOAT(5,2))", "FLOAT"),
        ("CREATE TABLE x (a INT) PARTITION BY HASH (a)", "PARTITION"), ("CREATE TABLE x (a TEXT) CHARSET utf16", "utf16"),
        ("CREATE TABLE x (a TEXT COLLATE utf8mb4_turkish_ci)", "utf8mb4_turkish_ci"), ("SET time_zone = '+02:00'", "time_zone"),
        ("SET sql_mode = 'PAD_CHAR_TO_FULL_LENGTH'", "PAD_CHAR"), ("SET sql_safe_updates = 1", "sql_safe_updates"),
        ("SET GLOBAL autocommit = 0", "GLOBAL"), ("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "SERIALIZABLE"),
        ("COMMIT AND CHAIN", "AND"), ("GRANT ALL ON *.* TO x", "GRANT"), ("SHOW ENGINE INNODB STATUS", "ENGINE"),
    ];
    let wrong: Vec<_> = cases
        .iter()
        .map(|(sql, name)| (sql, name, client.error(sql)))
        .filter(|(_, name, error)| error.code() != 1235 || !error.message().contains(**name))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert_eq!(client.run("SELECT SUM(k), COUNT(*) FROM t"), "3|3");
    assert_eq!(client.run("SHOW TABLES"), "t");
    client.error("SET autocommit = 0, time_zone = 'Mars'");
    assert_eq!(client.run("SELECT @@autocommit"), "1");
}

#[test]
fn a_read_only_user_can_neither_write_nor_keep_writers_waiting() {
    let database = Database::new();
    database.with_rows(3);
    let mut reader = database.login("reader");
    #[rustfmt::skip]
    let writes = [
        "INSERT INTO t (id, k) VALUES (9, 9)", "REPLACE INTO t (id, k) VALUES (1, 9)", "UPDATE t SET k = 0", "DELETE FROM t", "TRUNCATE t",
        "DROP TABLE t", "DROP DATABASE app", "CREATE INDEX n ON t (n)", "LOAD DATA LOCAL INFILE 'x' INTO TABLE t", "LOCK TABLES t READ",
        "SELECT * FROM t FOR UPDATE", "SET transaction_read_only = 0; DELETE FROM t",
    ];
    for sql in writes {
        assert_eq!(reader.error(sql).code(), 1142, "{sql}");
    }
    assert_eq!(reader.run("SELECT SUM(k), COUNT(*) FROM t"), "3|3");
}

#[test]
fn a_table_in_a_foreign_key_is_written_only_with_checks_off() {
    let database = Database::new();
    let mut client = database.with_rows(3);
    client.run("CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES t (id))");
    for sql in ["INSERT INTO child VALUES (7)", "DELETE FROM t", "TRUNCATE t"] {
        assert!(client.error(sql).message().contains("foreign_key_checks"), "{sql}");
        client.run(&format!("SET foreign_key_checks = 0; {sql}; SET foreign_key_checks = 1"));
    }
}

#[test]
fn the_slow_log_gets_no_literal() {
    let redacted = |sql: &str| numapool::sql::redact(sql.as_bytes());
    assert_eq!(
        redacted("SELECT a /* secret */ FROM t WHERE b='secret' AND c IN (1.5, x'AA'); secret"),
        "SELECT a FROM t WHERE b=? AND c IN (?, ?)"
    );
    assert!(!redacted(r"SELECT 'a\', 'secret'").contains("secret"));
    assert_eq!(redacted("SELECT 0b101, 0X1F, 0x1G, c1"), "SELECT ?, ?, ?, c1");
    assert!(!redacted("SELECT 'secret").contains("secret"));
}

#[test]
fn a_row_that_only_sorts_like_a_unique_prefix_is_neither_skipped_nor_replaced() {
    let database = Database::new();
    let mut client = database.login("root");
    client.run("CREATE TABLE t (s VARCHAR(9), UNIQUE (s(2))); INSERT INTO t VALUES ('ßa')");
    for verb in ["INSERT", "INSERT IGNORE", "REPLACE"] {
        assert_eq!(client.error(&format!("{verb} INTO t VALUES ('ßb')")).code(), 1235);
    }
    assert_eq!(client.run("REPLACE INTO t VALUES ('ßAx'); SELECT s FROM t"), "ßAx");
}

#[test]
fn an_index_hint_must_name_one_index() {
    let database = Database::new();
    let mut client = database.with_rows(3);
    client.run("CREATE INDEX n_a ON t (n); CREATE INDEX n_b ON t (n, k)");
    for hint in ["USE INDEX (K, `primary`)", "FORCE KEY (pri)", "IGNORE INDEX (n_a)"] {
        assert_eq!(client.run(&format!("SELECT COUNT(*) FROM t {hint}")), "3");
    }
    for sql in [
        "SELECT 1 FROM t USE INDEX (k, x)",
        "SELECT 1 FROM t IGNORE INDEX (n_)",
        "UPDATE t FORCE INDEX (x) SET k = 1",
    ] {
        assert_eq!(client.error(sql).code(), 1176, "{sql}");
    }
    assert_eq!(client.error("SELECT 1 FROM t USE INDEX (k) FORCE INDEX (n_a)").code(), 1235);
}

#[test]
fn a_double_that_stands_for_several_bigints_is_not_compared_with_one() {
    let database = Database::new();
    let mut client = database.login("root");
    client.run("CREATE TABLE t (a BIGINT UNSIGNED PRIMARY KEY, b BIGINT)");
    client.run("INSERT INTO t VALUES (18446744073709551615, -9007199254740993), (1, 1)");
    assert_eq!(client.run("SELECT b FROM t WHERE a = 1e0"), "1");
    assert_eq!(client.run("SELECT COUNT(*) FROM t WHERE a < 1e30"), "2");
    for test in ["a = 18446744073709551615e0", "-9007199254740992e0 = b", "a IN (1e0, 1e19)"] {
        let error = client.error(&format!("SELECT b FROM t WHERE {test}"));
        assert!(error.code() == 1235 && error.message().contains("BIGINT"), "{test}: {error}");
    }
}
