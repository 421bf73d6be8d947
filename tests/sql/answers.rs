//! Scripts whose answers were recorded from a real MySQL: `reads`, `writes` and `schemas` from 8.4, and the others from 9.6.
//! They cover what MariaDB answers differently.
//!
//! Each line of a script is a statement, and the indented lines after it are its answer. A statement that ends
//! with `<- 'a', 1` is prepared, and run with those parameters. To add one, write the statement and run
//! `MYSQL_PORT=3306 SQL_SCRIPT=keys cargo test --test sql -- --ignored record`.
//! That server's root needs the `PASSWORD` of `tests/support/clients.rs`.

use std::fs;
use std::path::PathBuf;

use mysql::Conn;
use mysql::prelude::Queryable;

use crate::common::Database;
use crate::support::{Server, rows};
use crate::wire::{self, Answer};

#[rustfmt::skip]
const SCRIPTS: &[&str] = &[
    "conversions", "keys", "numbers", "parameters", "reads", "schemas", "sessions", "transactions", "warnings", "writes",
];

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
    let answer = match sql.split_once(" <- ") {
        Some((sql, literals)) => {
            let params: Vec<_> = literals.split(", ").map(wire::parameter).collect();
            wire::prepared(connection, sql, &params)
        }
        None => wire::text(connection, sql),
    };
    match answer {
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

/// MySQL rounds each of these to a double, so the right values are plain arithmetic.
#[test]
fn a_double_parameter_rounds_no_bigint_and_no_long_decimal() {
    let server = Server::start();
    let mut connection = wire::fresh(&server, "answers");
    let setup = "CREATE TABLE t (id INT PRIMARY KEY, d DECIMAL(40,20), b BIGINT, price DECIMAL(5,2)); \
        INSERT INTO t VALUES (1, 1000.00000000000000000001, 4100000000000000003, 0.25)";
    connection.query_drop(setup).unwrap();
    for sql in [
        "UPDATE t SET d = d + ?, b = b + ? <- 0.1, 1e0",
        "UPDATE t SET d = price * ? + d, b = COALESCE(b, ?) - ? * ? <- 4e0, 0e0, 2e0, 3e0",
        "INSERT INTO t (id) VALUES (1) ON DUPLICATE KEY UPDATE b = b + ? <- 1e1",
    ] {
        assert!(ask(&mut connection, sql).contains("affected"), "{sql}");
    }
    let cases = [
        ("SELECT d, b FROM t", "|1001.10000000000000000001|4100000000000000008|"),
        ("SELECT b = ?, b > ?, d IN (?, 0) FROM t <- 4.1e18, 4.1e18, 1001.1", "|0|1|0|"),
        ("SELECT SUM(b) - ? FROM t <- 0.5", "|4100000000000000007.500000000000000000000000000000|"),
        ("SELECT b < ?, d > ? FROM t <- 1e300, 1e-300", "|1|1|"),
    ];
    for (sql, row) in cases {
        assert_eq!(ask(&mut connection, sql).lines().last().unwrap().trim(), row, "{sql}");
    }
}

#[test]
fn one_statement_follows_what_its_string_spells_at_each_execution() {
    let server = Server::start();
    let mut connection = wire::fresh(&server, "answers");
    connection.query_drop("CREATE TABLE t (b BIGINT); INSERT INTO t VALUES (10)").unwrap();
    let statement = connection.prep("SELECT b + ? FROM t").unwrap();
    let fraction = format!("{:0<33}", "10.5");
    for (sent, sum) in [("1", "11"), ("0.5", fraction.as_str()), ("2", "12")] {
        let found: mysql::Value = connection.exec_first(&statement, (sent,)).unwrap().unwrap();
        assert_eq!(found.as_sql(true).trim_matches('\''), sum);
    }
}

#[test]
fn a_prepared_statement_stays_in_its_database() {
    let server = Server::start();
    let mut connection = wire::fresh(&server, "answers");
    let statement = connection.prep("SELECT DATABASE(), @@autocommit").unwrap();
    connection.query_drop("CREATE DATABASE other; USE other").unwrap();
    let found: Option<(String, u8)> = connection.exec_first(&statement, ()).unwrap();
    assert_eq!(found, Some(("answers".into(), 1)));
    assert_eq!(rows(&mut connection, "SELECT DATABASE()"), ["other"]);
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
#[ignore = "rewrites SQL_SCRIPT from the MySQL at MYSQL_PORT"]
fn record() {
    let mysql = wire::running_mysql().expect("set MYSQL_PORT");
    let script = std::env::var("SQL_SCRIPT").expect("set SQL_SCRIPT");
    let mut connection = wire::fresh(&mysql, "answers");
    let recorded: String = cases(&script)
        .iter()
        .map(|(sql, _)| format!("{sql}\n{}", ask(&mut connection, sql)))
        .collect();
    fs::write(path(&script), recorded).unwrap();
}
