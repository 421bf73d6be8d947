//! More scans than the workers can take.

use mysql::prelude::Queryable;

use crate::raw::{DEPRECATE_EOF, Raw};
use crate::support::{Server, rows, wait_for};
use crate::table;

const BUSY: u16 = 1637;

#[test]
fn scans_are_refused_behind_a_backlog_of_scans_while_point_selects_and_scrapes_go_on() {
    let server = Server::with_config(
        "placement = { nodes = 0, workers_per_node = 1 }\nserver.limits.queue_wait = '100ms'",
    );
    let mut connection = table(&server, 100_000);
    // One takes far longer than the next takes to arrive, so the backlog grows on any machine.
    let patterns: Vec<_> = (1..=8).map(|digit| format!("c LIKE '%0_{digit}_x%'")).collect();
    let slow = format!("SELECT COUNT(*) FROM app.t WHERE {}", patterns.join(" OR "));
    let mut scans = Vec::new();
    let error = wait_for("a scan to be refused", || {
        for _ in 0..4 {
            let mut client = Raw::root(server.port, DEPRECATE_EOF);
            client.command(3, slow.as_bytes());
            scans.push(client);
        }
        scans.extract_if(.., |scan| scan.has_reply()).find_map(|mut scan| scan.error_in_result())
    });
    assert_eq!(error, BUSY);
    for _ in 0..100 {
        assert_eq!(rows(&mut connection, "SELECT k FROM t WHERE id = 4"), ["8"]);
    }
    assert_eq!(server.metric("numapool_workers", &[]), 1.0);

    drop(scans);
    server.wait_for_metric("numapool_connections", 1.0);
    let count = wait_for("a scan to be admitted again", || {
        connection.query_first("SELECT COUNT(DISTINCT k) FROM t").ok()
    });
    assert_eq!(count, Some(100_000));
    assert_eq!(
        server.metric("numapool_refusals_total", &[]),
        server.metric("numapool_errors_total", &[&format!("code=\"{BUSY}\"")])
    );
}
