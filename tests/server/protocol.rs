//! Commands, capabilities and packet sizes.

use std::fs;
use std::io::Write;
use std::net::Shutdown;

use mysql::prelude::Queryable;
use mysql::{ChangeUserOpts, Row, Value};

use crate::raw::{self, DEPRECATE_EOF, QUERY_ATTRIBUTES, Raw};
use crate::support::{MariaDb, Server, rows, run};
use crate::{code, table, text_of};

#[test]
fn every_type_travels_as_it_does_from_mariadb() {
    let create = "CREATE DATABASE d CHARACTER SET utf8mb4; USE d; CREATE TABLE v (id INT PRIMARY KEY, \
        a TINYINT, b SMALLINT UNSIGNED, c MEDIUMINT, d BIGINT UNSIGNED, e DECIMAL(30,4), f FLOAT, g DOUBLE, \
        h CHAR(5), i TEXT, j VARBINARY(9), k ENUM('x','yy'), l DATE, m TIME(6), n YEAR, o DATETIME(3))";
    let values: Vec<Value> = vec![
        1.into(),
        (-128).into(),
        65535.into(),
        (-8_388_608).into(),
        u64::MAX.into(),
        "-12345678901234567890.5".into(),
        1.5f32.into(),
        (-2.25e100).into(),
        "é😀".into(),
        "long".repeat(100).into(),
        b"\0a'\\".into(),
        "yy".into(),
        Value::Date(2024, 2, 29, 0, 0, 0, 0),
        Value::Time(true, 34, 22, 59, 58, 7),
        2155.into(),
        Value::Date(1999, 12, 31, 23, 59, 59, 123_000),
    ];
    let (numapool, mariadb) = (Server::start(), MariaDb::start());
    let [ours, theirs] = [numapool.connect(), mariadb.connect()].map(|mut connection| {
        connection.query_drop(create).unwrap();
        connection
            .exec_drop(format!("INSERT INTO v VALUES (?{})", ",?".repeat(15)), &values)
            .unwrap();
        connection.query_drop("INSERT INTO v (id) VALUES (2)").unwrap();
        let query = "SELECT * FROM v ORDER BY id";
        let binary: Vec<Row> = connection.exec(query, ()).unwrap();
        let columns = binary[0].columns();
        let columns = columns
            .iter()
            .map(|c| (c.name_str().into_owned(), c.column_type(), c.character_set() == 63));
        let binary: Vec<_> = binary.into_iter().map(Row::unwrap).collect();
        (columns.collect::<Vec<_>>(), binary, rows(&mut connection, query))
    });
    assert_eq!(ours, theirs);
}

#[test]
fn several_statements_give_several_results_and_stop_at_an_error() {
    let server = Server::start();
    let mut connection = table(&server, 3);
    let mut results = connection.query_iter("SELECT k FROM t WHERE id = 1; SELECT ';'; ").unwrap();
    let mut firsts = Vec::new();
    while let Some(mut result) = results.iter() {
        firsts.push(mysql::from_row::<String>(result.next().unwrap().unwrap()));
    }
    assert_eq!(firsts, ["2", ";"]);
    drop(results);

    connection.query_drop("DELETE FROM t WHERE id = 1; SELECT nothing FROM t; DELETE FROM t").ok();
    assert_eq!(rows(&mut connection, "SELECT id FROM t"), ["2", "3"]);

    let mut client = Raw::root(server.port, DEPRECATE_EOF);
    assert_eq!(client.command(3, b"SELECT 1; SELECT 2").error(), 1064);
    client.command(0x1b, &[0, 0]).until_end();
    assert_eq!(client.command(3, b"SELECT 1; SELECT 2").until_end()[2], b"\x011");
    assert_eq!(client.until_end()[2], b"\x012");
}

#[test]
fn values_over_16_mib_travel_both_ways() {
    let server = Server::start();
    let mut connection = table(&server, 0);
    connection.query_drop("CREATE TABLE big (id INT PRIMARY KEY, v LONGBLOB)").unwrap();
    // The first makes a text row of exactly one full fragment. The driver sends the last as long data.
    for (id, length) in [(1, 0xff_ffff - 4), (2, 17 << 20)] {
        let value = "0123456789".repeat(length / 10 + 1)[..length].to_owned();
        match id {
            1 => connection.query_drop(format!("INSERT INTO big VALUES (1, '{value}')")).unwrap(),
            _ => connection.exec_drop("INSERT INTO big VALUES (2, ?)", (&value,)).unwrap(),
        }
        let query = format!("SELECT v FROM big WHERE id = {id}");
        assert!(connection.query_first(&query).unwrap() == Some(value.clone()));
        assert!(connection.exec_first(&query, ()).unwrap() == Some(value));
    }
}

#[test]
fn long_data_is_joined_used_once_and_dropped_by_a_reset() {
    let server = Server::start();
    let mut client = Raw::root(server.port, DEPRECATE_EOF);
    let id = client.prepare("SELECT ?");
    let piece = |client: &mut Raw, index: u8, bytes: &[u8]| {
        client.command(0x18, &[&id[..], &[index, 0], bytes].concat());
    };
    piece(&mut client, 0, b"ab");
    piece(&mut client, 0, b"cd");
    assert_eq!(client.execute(id, &[0, 1, 254, 0]).until_end()[2], b"\0\0\x04abcd");
    assert_eq!(client.execute(id, b"\0\0\x01x").until_end()[2], b"\0\0\x01x");
    piece(&mut client, 0, b"dropped");
    assert_eq!(client.command(0x1a, &id).receive()[0], 0);
    assert_eq!(client.execute(id, b"\0\0\x01y").until_end()[2], b"\0\0\x01y");
    piece(&mut client, 9, b"no such parameter");
    assert_eq!(client.execute(id, b"\0\0\x01y").error(), 1835);
    client.command(0x19, &id);
    assert_eq!(client.execute(id, b"\0\0\x01y").error(), 1243);
}

#[test]
fn query_attributes_are_read_past() {
    let server = Server::start();
    let mut client = Raw::root(server.port, DEPRECATE_EOF | QUERY_ATTRIBUTES);
    assert_eq!(client.command(3, b"\0\x01SELECT 7").until_end()[2], b"\x017");
    assert_eq!(
        client.command(3, b"\x01\x01\0\x01\xfe\0\x01n\x01vSELECT 8").until_end()[2],
        b"\x018"
    );
    let id = client.prepare("SELECT ?");
    let one_of_each = b"\x02\0\x01\xfe\0\0\xfe\0\x01n\x01p\x01v";
    assert_eq!(client.execute(id, one_of_each).until_end()[2], b"\0\0\x01p");
}

#[test]
fn a_prepared_statement_describes_its_new_columns_after_a_change() {
    let server = Server::start();
    let mut connection = table(&server, 1);
    let statement = connection.prep("SELECT k FROM t WHERE id = 1").unwrap();
    assert_eq!(connection.exec_first(&statement, ()).unwrap(), Some(Value::Int(2)));
    let swap = "DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, k TEXT); INSERT INTO t VALUES (1, 'two')";
    connection.query_drop(swap).unwrap();
    assert_eq!(connection.exec_first(&statement, ()).unwrap(), Some(Value::from("two")));
}

#[test]
fn text_is_described_in_the_character_set_that_it_is_sent_in() {
    let server = Server::start();
    let mut connection = table(&server, 1);
    connection.query_drop("UPDATE t SET c = 'é'").unwrap();
    for (charset, collation, bytes) in [("latin1", 8, &b"\xe9"[..]), ("utf8mb4", 255, b"\xc3\xa9")]
    {
        connection.query_drop(format!("SET character_set_results = {charset}")).unwrap();
        let row: Row = connection.exec_first("SELECT c FROM t", ()).unwrap().unwrap();
        assert_eq!((row.columns()[0].character_set(), &row[0]), (collation, &Value::from(bytes)));
    }
}

#[test]
fn the_small_commands_answer() {
    let server = Server::start();
    let mut connection = table(&server, 1);
    connection.ping().unwrap();
    assert_eq!(code(connection.select_db("absent")), 1049);
    for reset in
        [mysql::Conn::reset, |c: &mut mysql::Conn| c.change_user(ChangeUserOpts::default())]
    {
        connection.query_drop("BEGIN; DELETE FROM app.t").unwrap();
        reset(&mut connection).unwrap();
        assert_eq!(rows(&mut connection, "SELECT COUNT(*) FROM app.t"), ["1"]);
    }
    let wrong = ChangeUserOpts::default().with_pass(Some("wrong".into()));
    assert_eq!(code(connection.change_user(wrong)), 1045);
    assert!(connection.ping().is_err());

    let mut client = Raw::root(server.port, 0);
    assert_eq!(client.command(2, b"app").receive()[0], 0);
    assert_eq!(client.command(4, b"t\0").until_end().len(), 3);
    assert!(client.command(9, b"").receive().starts_with(b"Uptime: "));
    assert!(client.command(1, b"").is_closed());
}

#[test]
fn commands_sent_ahead_are_answered_in_order() {
    let server = Server::start();
    let mut client = Raw::root(server.port, DEPRECATE_EOF);
    let queries = (0..500).flat_map(|n| raw::packet(0, format!("\x03SELECT {n}").as_bytes()));
    client.stream.write_all(&queries.collect::<Vec<_>>()).unwrap();
    for n in 0..500 {
        assert_eq!(client.until_end()[2][1..], *n.to_string().as_bytes());
    }
}

#[test]
fn a_clients_file_is_loaded_only_if_the_client_allows_it() {
    let server = Server::start();
    let mut connection = table(&server, 0);
    let lines = (1..=2000).map(|id| format!("{id}\t{id}\t{}\n", text_of(id)));
    fs::write(server.path("rows.tsv"), lines.collect::<String>()).unwrap();
    let load = |flag| {
        let mut client = server.client("mariadb");
        client.current_dir(&server.dir).args([
            flag,
            "-e",
            "LOAD DATA LOCAL INFILE 'rows.tsv' INTO TABLE app.t",
        ]);
        client
    };
    assert!(
        crate::support::try_run(&mut load("--local-infile=0")).unwrap_err().contains("ERROR 3948")
    );
    run(&mut load("--local-infile=1"));
    assert_eq!(rows(&mut connection, "SELECT COUNT(*), SUM(k) FROM t"), ["2000\t2001000"]);
}

#[test]
fn bad_packets_and_bad_sql_get_errors_and_harm_nothing() {
    let server = Server::start();
    let mut connection = table(&server, 2);
    assert_eq!(code(connection.query_drop("SELECT * FROM t a JOIN t b ON a.id = b.k")), 1235);
    assert_eq!(code(connection.query_drop("SELEC 1")), 1064);

    let mut client = Raw::root(server.port, DEPRECATE_EOF);
    let id = client.prepare("DELETE FROM app.t WHERE id = ?");
    assert_eq!(client.command(0x63, b"").error(), 1047);
    assert_eq!(client.command(0x17, b"\x01").error(), 1835);
    for params in [
        &b""[..],
        b"\0\0",
        b"\0\x01\x08\0\x01",
        b"\0\x01\x63\0\0",
        b"\0\x01\xfe\0\xfe\xff\xff\xff\xff\xff\xff\xff\xff",
    ] {
        assert_eq!(client.execute(id, params).error(), 1835, "{params:?}");
    }
    client.stream.write_all(&raw::packet(0, b"")).unwrap();
    assert_eq!(client.error(), 1835);
    client.stream.write_all(&raw::packet(7, b"\x0e")).unwrap();
    assert_eq!(client.error(), 1156);
    assert!(client.is_closed());

    for (answer, expected) in
        [(raw::packet(1, b"junk"), 1835), (b"GET / HTTP/1.1\r\n\r\n".to_vec(), 1156)]
    {
        let mut stranger = Raw::open(server.port);
        stranger.scramble();
        stranger.stream.write_all(&answer).unwrap();
        assert_eq!(stranger.error(), expected);
    }
    assert_eq!(rows(&mut connection, "SELECT id FROM t"), ["1", "2"]);
}

#[test]
fn a_failed_statement_ends_the_promise_of_more_results() {
    const MORE_RESULTS: u8 = 8;
    let server = Server::start();
    let mut client = Raw::root(server.port, DEPRECATE_EOF | 1 << 16);
    assert_eq!(client.command(3, b"SELECT unknown; SELECT 1").error(), 1054);
    assert_eq!(client.command(0x0e, b"").receive()[3] & MORE_RESULTS, 0);
    assert_eq!(client.command(3, b"/**/; /**/;").receive()[3] & MORE_RESULTS, 0);
}

#[test]
fn a_client_that_has_stopped_sending_still_gets_its_replies() {
    let server = Server::start();
    drop(table(&server, 50_000));
    let mut client = Raw::root(server.port, DEPRECATE_EOF);
    client.command(3, b"SELECT COUNT(DISTINCT c) FROM app.t");
    client.command(3, b"SELECT c FROM app.t WHERE k % 4 = 0");
    client.stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.until_end()[2], b"\x0550000");
    assert_eq!(client.until_end().len(), 2 + 25_000);
    assert!(client.is_closed());
}

#[test]
fn a_scan_stops_when_its_client_has_closed_both_ways() {
    let server = Server::start();
    drop(table(&server, 50_000));
    let patterns: Vec<_> = (0..2000).map(|number| format!("c LIKE '%0_{number}_x%'")).collect();
    let slow = format!("SELECT COUNT(*) FROM app.t WHERE {}", patterns.join(" OR "));
    Raw::root(server.port, DEPRECATE_EOF).command(3, slow.as_bytes());
    server.wait_for_metric("numapool_connections", 0.0);
    assert!(server.metric("numapool_rows_read_total", &[r#"kind="scan""#]) < 50_000.0);
}

#[test]
fn a_login_may_name_any_collation_of_a_character_set_that_the_server_has() {
    let server = Server::start();
    let log_in = |collation| {
        let mut client = Raw::open(server.port);
        let proof = raw::native_proof(&client.scramble());
        client.collation = collation;
        client.answer(DEPRECATE_EOF, &proof, "mysql_native_password");
        client
    };
    for (collation, charset) in
        [(0, "utf8mb4"), (246, "utf8mb4"), (254, "utf8mb4"), (48, "latin1"), (214, "utf8mb3")]
    {
        let mut client = log_in(collation);
        assert_eq!(client.receive()[0], 0, "{collation}");
        let reply = client.command(3, b"SELECT @@character_set_client").until_end();
        assert_eq!(reply[2][1..], *charset.as_bytes());
    }
    const GBK: u8 = 28;
    assert_eq!(log_in(GBK).error(), 1115);
}

#[test]
fn an_error_comes_in_the_clients_character_set() {
    let server = Server::start();
    let mut client = Raw::root(server.port, 0);
    client.command(3, b"SET NAMES latin1").receive();
    let error = client.command(3, b"SELECT caf\xE9").receive();
    assert!(error.windows(6).any(|name| name == b"'caf\xE9'"), "{}", error.escape_ascii());
}
