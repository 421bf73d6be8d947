//! What `/metrics` says, and that the manual says the same.

use std::collections::BTreeSet;

use mysql::prelude::Queryable;

use crate::support::{Server, rows};
use crate::table;

#[test]
fn queries_rows_errors_and_connections_are_counted_exactly() {
    let server = Server::start();
    let (point, inline) = (r#"kind="point_select""#, r#"path="inline""#);
    assert_eq!(server.metric("numapool_queries_total", &[]), 0.0);
    let mut connection = table(&server, 50_000);
    for id in 1..=30 {
        connection.exec_drop("SELECT c FROM t WHERE id = ?", (id,)).unwrap();
        assert_eq!(server.metric("numapool_query_duration_seconds_count", &[point]), f64::from(id));
    }
    assert_eq!(rows(&mut connection, "SELECT SUM(k) FROM t WHERE c LIKE '%'"), ["2500050000"]);
    connection.query_drop("SELECT * FROM absent").unwrap_err();

    assert_eq!(server.metric("numapool_queries_total", &[point, inline]), 30.0);
    assert_eq!(server.metric("numapool_rows_sent_total", &[point]), 30.0);
    assert_eq!(
        server.metric("numapool_queries_total", &[r#"kind="scan""#, r#"path="pooled""#]),
        1.0
    );
    assert_eq!(server.metric("numapool_rows_read_total", &[r#"kind="scan""#]), 50_000.0);
    assert_eq!(server.metric("numapool_errors_total", &[r#"code="1146""#]), 1.0);
    assert_eq!(server.metric("numapool_connections", &[]), 1.0);
    assert!(server.metric("numapool_query_duration_seconds_sum", &[point]) > 0.0);
    assert!(server.metric("numapool_commit_duration_seconds_count", &[]) >= 10.0);
    assert!(server.metric("numapool_table_bytes", &[]) >= 50_000.0 * 128.0);
}

#[test]
fn the_page_matches_the_manual() {
    let server = Server::start();
    table(&server, 10).query_drop("SELEC").unwrap_err();
    let page = server.metrics();

    let served = page.lines().filter_map(|line| line.strip_prefix("# TYPE ")).map(str::to_owned);
    let documented = include_str!("../../docs/metrics.md").lines().filter_map(|line| {
        let (name, rest) = line.strip_prefix("| `")?.split_once('`')?;
        let rest = rest.strip_prefix(" | ")?;
        Some(format!("numapool_{name} {}", rest.split(' ').next()?))
    });
    let (served, documented): (BTreeSet<_>, BTreeSet<_>) = (served.collect(), documented.collect());
    let may_be_absent =
        ["numapool_remote_steals_by_source_total counter", "numapool_table_resident_bytes gauge"];
    let missing =
        documented.difference(&served).filter(|name| !may_be_absent.contains(&name.as_str()));
    assert_eq!(missing.chain(served.difference(&documented)).collect::<Vec<_>>(), [""; 0]);
}
