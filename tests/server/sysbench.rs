//! Stock sysbench, and its rows against MariaDB's.

use std::process::Stdio;

use mysql::prelude::Queryable;
use mysql::{Conn, Row};

use crate::support::{MariaDb, Server, rows, run};

const INDEX_SCAN: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/benches/sysbench/oltp_index_scan.lua");

#[test]
fn every_read_workload_prepares_runs_and_cleans_up() {
    let server = Server::start();
    server.sql("CREATE DATABASE sbtest");
    for (workload, tables) in [
        ("oltp_point_select", 3),
        ("oltp_read_only", 3),
        (INDEX_SCAN, 3),
        ("select_random_ranges", 1),
        ("select_random_points", 1),
    ] {
        for (auto_increment, mode) in [("on", "auto"), ("off", "disable")] {
            let sysbench = |args: &str| {
                let shape = format!(
                    "--tables={tables} --table-size=2000 --threads=3 --auto-inc={auto_increment}"
                );
                run(&mut server.sysbench(workload, &format!("{shape} {args}")))
            };
            sysbench("prepare");
            assert_eq!(
                server.sql(&format!("SELECT COUNT(*), MAX(id) FROM sbtest.sbtest{tables}")),
                "2000\t2000\n"
            );
            let report = sysbench(&format!("--db-ps-mode={mode} --events=200 --time=0 run"));
            let report = report.split_whitespace().collect::<Vec<_>>().join(" ");
            for line in ["ignored errors: 0 ", "reconnects: 0 ", "total number of events: 200 "] {
                assert!(report.contains(line), "{workload}: {report}");
            }
            sysbench("cleanup");
            assert_eq!(server.sql("SHOW TABLES FROM sbtest"), "");
        }
    }
}

/// The rows as text and from a prepared statement, sorted unless the query orders them.
fn answers(connection: &mut Conn, query: &str, params: &[u32]) -> [Vec<String>; 2] {
    let inlined = params
        .iter()
        .fold(query.to_owned(), |text, param| text.replacen('?', &param.to_string(), 1));
    let binary =
        connection.exec_map(query, params.to_vec(), |row: Row| format!("{:?}", row.unwrap()));
    [rows(connection, &inlined), binary.unwrap()].map(|mut rows| {
        if !query.contains("ORDER BY") {
            rows.sort();
        }
        rows
    })
}

#[test]
fn sysbenchs_queries_give_mariadbs_rows() {
    let (numapool, mariadb) = (Server::start(), MariaDb::start());
    mariadb.sql("CREATE DATABASE sbtest");
    run(&mut mariadb.sysbench("oltp_read_only", "--table-size=10000 --rand-seed=1 prepare"));
    let mut dump = mariadb.client("mariadb-dump");
    let mut dump = dump.args(["--databases", "sbtest"]).stdout(Stdio::piped()).spawn().unwrap();
    run(numapool.client("mariadb").stdin(dump.stdout.take().unwrap()));
    assert!(dump.wait().unwrap().success());

    let ranges = format!(
        "SELECT count(k) FROM sbtest.sbtest1 WHERE {}",
        ["k BETWEEN ? AND ?"; 10].join(" OR ")
    );
    let points =
        format!("SELECT id, k, c, pad FROM sbtest.sbtest1 WHERE k IN ({})", ["?"; 10].join(", "));
    let (mut ours, mut theirs, mut random) =
        (numapool.connect(), mariadb.connect(), fastrand::Rng::with_seed(1));
    for query in [
        "SELECT c FROM sbtest.sbtest1 WHERE id=?",
        "SELECT c FROM sbtest.sbtest1 WHERE id BETWEEN ? AND ?",
        "SELECT SUM(k) FROM sbtest.sbtest1 WHERE id BETWEEN ? AND ?",
        "SELECT c FROM sbtest.sbtest1 WHERE id BETWEEN ? AND ? ORDER BY c",
        "SELECT DISTINCT c FROM sbtest.sbtest1 WHERE id BETWEEN ? AND ? ORDER BY c",
        "SELECT k FROM sbtest.sbtest1 WHERE k BETWEEN ? AND ?",
        &ranges,
        &points,
    ] {
        let mut rows_seen = 0;
        for round in 0..20 {
            // Most values of `k` are near the middle; every other round reaches past both ends.
            let starts = if round % 2 == 0 { 4950..5050 } else { 0..10_200 };
            let pairs = std::iter::repeat_with(|| random.u32(starts.clone()))
                .flat_map(|low| [low, low + 99]);
            let params: Vec<u32> = pairs.take(query.matches('?').count()).collect();
            let expected = answers(&mut theirs, query, &params);
            assert_eq!(answers(&mut ours, query, &params), expected, "{query} {params:?}");
            rows_seen += expected[0].len();
        }
        assert!(rows_seen > 0, "{query}");
    }
}
