//! What a client is told beside the values: types, lengths, names and messages. The expected ones are MySQL 9.6's.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use mysql::Conn;
use mysql::consts::ColumnType::*;
use mysql::prelude::Queryable;

use crate::support::Server;
use crate::wire;

fn lengths(connection: &mut Conn, sql: &str) -> Vec<u32> {
    let result = connection.query_iter(sql).unwrap();
    result.columns().as_ref().iter().map(|column| column.column_length()).collect()
}

/// JDBC drivers name a TEXT type by its length, and Connector/J asks for unconverted results.
#[test]
fn a_text_column_is_longer_only_if_it_is_converted() {
    let server = Server::start();
    let mut connection = wire::fresh(&server, "app");
    connection.query_drop("CREATE TABLE t (a TINYTEXT, b TEXT, c MEDIUMTEXT, v VARCHAR(10))").unwrap();
    assert_eq!(lengths(&mut connection, "SELECT * FROM t"), [1020, 262_140, 67_108_860, 40]);
    connection.query_drop("SET character_set_results = NULL").unwrap();
    assert_eq!(lengths(&mut connection, "SELECT * FROM t"), [255, 65_535, 16_777_215, 40]);
}

/// JDBC drivers read an integer of length 1 as a boolean.
#[test]
fn only_a_column_is_a_boolean() {
    let server = Server::start();
    let mut connection = wire::fresh(&server, "app");
    connection.query_drop("CREATE TABLE t (a TINYINT(1), b BOOL)").unwrap();
    assert_eq!(lengths(&mut connection, "SELECT a, b FROM t"), [1, 1]);
    for items in ["MAX(a), MIN(b)", "COALESCE(a, b), IFNULL(a, a)"] {
        let found = lengths(&mut connection, &format!("SELECT {items} FROM t"));
        assert!(found.iter().all(|&length| length > 1), "{items}: {found:?}");
    }
}

/// Node's mysql2 sends a number as an integer only where one is announced.
#[test]
fn a_parameter_is_announced_with_the_type_of_its_place() {
    let server = Server::start();
    let mut connection = wire::fresh(&server, "app");
    connection.query_drop("CREATE TABLE t (n INT, d DECIMAL(9,2), x FLOAT, s TEXT, day DATE)").unwrap();
    let sql = "UPDATE t SET d = d + ?, x = ?, s = ? WHERE day = ? AND ? IN (n, 1) LIMIT ?";
    let statement = connection.prep(sql).unwrap();
    let announced: Vec<_> = statement.params().iter().map(|param| param.column_type()).collect();
    #[rustfmt::skip]
    assert_eq!(announced, [
        MYSQL_TYPE_NEWDECIMAL, MYSQL_TYPE_DOUBLE, MYSQL_TYPE_VAR_STRING, MYSQL_TYPE_DATE, MYSQL_TYPE_LONGLONG,
        MYSQL_TYPE_LONGLONG,
    ]);
    let statement = connection.prep("SELECT n + ? FROM t").unwrap();
    assert_eq!(statement.columns()[0].column_type(), MYSQL_TYPE_LONGLONG);
}

#[test]
fn a_latin1_client_gets_names_and_messages_in_latin1() {
    let server = Server::start();
    server.sql("CREATE DATABASE å; CREATE TABLE å.t (größe INT); INSERT INTO å.t VALUES (1)");
    let run = |statements: &[u8]| {
        let mut client = server.client("mariadb");
        client.args(["--default-character-set=latin1", "--batch"]).arg(OsStr::from_bytes(b"\xE5"));
        let output = client.arg("-e").arg(OsStr::from_bytes(statements)).output().unwrap();
        [output.stdout, output.stderr].concat().escape_ascii().to_string()
    };
    let cases: [(&[u8], &str); 4] = [
        (b"SELECT *, 1 AS \xE9t\xE9, LOWER('\xC4') FROM t", r"gr\xf6\xdfe\t\xe9t\xe9\tLOWER(\'\xc4\')\n1\t1\t\xe4"),
        (b"USE mysql; USE \xE5; SELECT DATABASE()", r"\n\xe5\n"),
        (b"SELECT \xF1u FROM t", r"Unknown column \'\xf1u\'"),
        (b"SELECT 1 a \xF1u", r"near \'\xf1u\'"),
    ];
    for (statements, expected) in cases {
        let printed = run(statements);
        assert!(printed.contains(expected), "{printed}");
    }
}
