//! Scripts whose answers were recorded from a real MySQL: `keys`, `numbers` and `sessions` from 9.6, and the others from 8.4.
//! They cover what MariaDB answers differently.
//!
//! Each line of a script is a statement, and the indented lines after it are its answer. To add one, write the
//! statement and run `MYSQL_PORT=3306 cargo test --test sql -- --ignored record`.
//! That server's root needs the `PASSWORD` of `tests/support/clients.rs`.

use std::fs;
use std::path::PathBuf;

use mysql::Conn;

use crate::common::Database;
use crate::support::Server;
use crate::wire::{self, Answer};

const SCRIPTS: [&str; 6] = ["keys", "numbers", "reads", "writes", "schemas", "sessions"];

fn path(script: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/sql/answers", &format!("{script}.txt")].iter().collect()
}

/// Each statement of a script with its recorded answer.
fn cases(script: &str) -> Vec<(String, String)> {
    let mut cases: Vec<(String, String)> = Vec::new();
    for line in fs::read_to_string(path(script)).unwrap().lines() {
        match cases.last_mut() {
            Some((_, answer)) if line.starts_with("  ") => *answer += &format!("{line}\n"),
            _ => cases.push((line.into(), String::new())),
        }
    }
    cases
}

fn ask(connection: &mut Conn, sql: &str) -> String {
    match wire::text(connection, sql) {
        Answer::Rows { names, rows } => {
            [names.join("|")].iter().chain(&rows).map(|row| format!("  |{row}|\n")).collect()
        }
        Answer::Done { affected: 0, insert_id: 0 } => String::new(),
        Answer::Done { affected, insert_id } => format!("  affected {affected}, id {insert_id}\n"),
        Answer::Failed { code, .. } => format!("  error {code}\n"),
    }
}

#[test]
fn every_answer_is_the_one_mysql_gave() {
    let server = Server::start();
    let mut differences = String::new();
    for script in SCRIPTS {
        let mut connection = wire::fresh(&server, "answers");
        for (sql, expected) in cases(script) {
            let found = ask(&mut connection, &sql);
            if found != expected {
                differences += &format!("{sql}\nMySQL:\n{expected}numapool:\n{found}\n");
            }
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn sql_select_limit_applies_to_the_listings_that_mysql_runs_as_queries() {
    let database = Database::new();
    let mut client = database.with_rows(1);
    assert_eq!(client.run("CREATE TABLE u (a INT); SET sql_select_limit = 1; SHOW TABLES"), "t");
    assert_eq!(client.run("SHOW TABLES LIKE 'u'"), "u");
    client.run("SET sql_select_limit = 0");
    for sql in ["DESCRIBE t", "SHOW FULL COLUMNS FROM t", "SHOW VARIABLES", "SHOW DATABASES"] {
        assert_eq!(client.run(sql), "", "{sql}");
    }
    for sql in ["SHOW CREATE TABLE t", "SHOW FULL PROCESSLIST", "EXPLAIN SELECT k FROM t"] {
        assert_ne!(client.run(sql), "", "{sql}");
    }
}

#[test]
fn a_decimal_variable_has_thirty_digits_in_a_computed_result() {
    let database = Database::new();
    let mut client = database.with_rows(5);
    client.run("SET @d = 1.00; SET @e = @d + 1");
    #[rustfmt::skip]
    let cases = [
        ("@d + 1", "2."), ("-@d", "-1."), ("@d * @d", "1."), ("@d / 3", "0.333333333"), ("COALESCE(@d, 1)", "1."),
        ("CONCAT(@d + 1)", "2."), ("SUM(@d)", "5."), ("AVG(@d)", "1."), ("MAX(@d)", "1."),
    ];
    for (expr, start) in cases {
        let (whole, fraction) = start.split_once('.').unwrap();
        let found = client.run(&format!("SELECT {expr} FROM t LIMIT 1"));
        assert_eq!(found, format!("{whole}.{fraction:0<30}"), "{expr}");
    }
    assert_eq!(client.run("SELECT @d, CONCAT(@d), @e"), "1.00|1.00|2.00");
    client.run("INSERT INTO t (id, k, c) VALUES (9, 9, @d + 1)");
    assert_eq!(client.run("SELECT c FROM t WHERE id = 9"), "2.00");
}

#[test]
fn a_floating_point_number_that_mysql_may_write_two_ways_is_not_made_a_string() {
    let database = Database::new();
    let mut client = database.login("root");
    client.run("CREATE TABLE t (x DOUBLE, y FLOAT, z FLOAT, v VARCHAR(60), t TEXT)");
    client.run("INSERT INTO t (x, y, z) VALUES (1.234567891e-15, 1.23457e14, 0.1)");
    for sql in [
        "SELECT CONCAT(x) FROM t",
        "SELECT COALESCE(y, '') FROM t",
        "SELECT 1 FROM t WHERE x LIKE '%e%'",
        "UPDATE t SET t = x",
        "UPDATE t SET v = z",
        "SELECT CONCAT(MIN(z)) FROM t",
        "SELECT CONCAT(COALESCE(z, 1)) FROM t",
    ] {
        assert_eq!(client.error(sql).code(), 1235, "{sql}");
    }
    assert_eq!(client.run("SELECT CONCAT(z) FROM t"), "0.1");
    assert_eq!(
        client.run("UPDATE t SET z = 0.5, v = z; SELECT CONCAT(MIN(z), MIN(v)) FROM t"),
        "0.50.5"
    );
}

#[test]
fn only_a_column_pads_the_year_zero() {
    let database = Database::new();
    let mut client = database.login("root");
    client.run("CREATE TABLE t (y YEAR); INSERT INTO t VALUES (0)");
    assert_eq!(client.run("SELECT MIN(y), MAX(y), CONCAT(MIN(y)) FROM t"), "0|0|0");
    assert_eq!(client.run("SELECT y, CONCAT(y), COALESCE(y) FROM t"), "0000|0000|0");
}

#[test]
#[ignore = "rewrites the scripts from the MySQL at MYSQL_PORT"]
fn record() {
    let mysql = wire::running_mysql().expect("set MYSQL_PORT");
    for script in SCRIPTS {
        let mut connection = wire::fresh(&mysql, "answers");
        let recorded: String = cases(script)
            .iter()
            .map(|(sql, _)| format!("{sql}\n{}", ask(&mut connection, sql)))
            .collect();
        fs::write(path(script), recorded).unwrap();
    }
}
