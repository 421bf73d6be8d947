//! Large reads: on the pool, in order, in bounded memory, and stoppable.

use std::time::Duration;

use numapool::sql::Limits;

use crate::common::{Database, Probe};

const ROWS: u64 = 60_000;
/// The most rows that are sent between two looks at the sink.
const STRIDE: u64 = 256;

#[test]
fn pooled_results_are_whole_and_in_order() {
    let database = Database::new();
    let mut client = database.with_rows(ROWS);
    let joined = |items: &mut dyn Iterator<Item = u64>| {
        items.map(|item| item.to_string()).collect::<Vec<_>>().join(" ")
    };
    let threes = || (0..ROWS).filter(|id| id % 7 == 3);
    let mut by_n: Vec<u64> = (0..ROWS).collect();
    by_n.sort_by_key(|id| (6 - id % 7, *id));
    let cases = [
        ("SELECT id FROM t WHERE n = 3 ORDER BY id DESC", joined(&mut threes().rev())),
        (
            "SELECT id FROM t WHERE n + 0 = 3 LIMIT 5000, 3",
            joined(&mut threes().skip(5000).take(3)),
        ),
        (
            "SELECT id FROM t WHERE n < 5 AND k < 90 ORDER BY k DESC, id DESC",
            joined(
                &mut (0..90)
                    .rev()
                    .flat_map(|k| (0..60).rev().map(move |row| 1000 * row + k))
                    .filter(|id| id % 7 < 5),
            ),
        ),
        ("SELECT id FROM t WHERE c LIKE '%59999' LIMIT 1", "59999".into()),
        ("SELECT id FROM t ORDER BY n DESC, c", joined(&mut by_n.iter().copied())),
        ("SELECT id FROM t ORDER BY n DESC, c LIMIT 3", joined(&mut by_n.iter().copied().take(3))),
        ("SELECT DISTINCT n FROM t ORDER BY n", joined(&mut (0..7))),
        (
            "SELECT COUNT(*), SUM(id), MIN(id), MAX(id) FROM t WHERE n = 3",
            format!("{}|{}|3|{}", threes().count(), threes().sum::<u64>(), threes().max().unwrap()),
        ),
        ("SELECT COUNT(DISTINCT c), COUNT(DISTINCT n) FROM t", format!("{ROWS}|7")),
        ("SELECT MIN(id) FROM t GROUP BY c HAVING COUNT(*) = 1 ORDER BY 1", joined(&mut (0..ROWS))),
        ("SELECT SUM(id * 1e0) FROM t", (0..ROWS).sum::<u64>().to_string()),
    ];
    for (sql, expected) in cases {
        assert!(client.run(sql) == expected, "{sql}");
        assert!(client.session.report().pooled, "{sql}");
    }
    let counts = database.engine.scan_counts();
    assert!(counts.local_rows > ROWS && counts.remote_rows == 0, "{counts:?}");
    assert_eq!(client.run("UPDATE t SET id = id + 1000000 WHERE n < 5; DELETE FROM t WHERE id < 1000000; SELECT MAX(n), MIN(id) FROM t"), "4|1000000");
}

#[test]
fn a_result_streams_in_bounded_memory_but_a_sort_past_the_limit_fails() {
    let database = Database::new();
    let mut client = database.with_rows(ROWS);
    database.engine.set_limits(Limits { max_query_memory: 4 << 20, ..Limits::default() });
    let mut sink = Probe { flush_every: 100, ..Probe::default() };
    client.send("SELECT * FROM t", &mut sink).unwrap();
    assert_eq!(sink.rows, ROWS);
    assert!(sink.most_unflushed <= 100 + STRIDE);
    client
        .send(
            &format!("SELECT {} FROM t WHERE n > 0 AND id < 9000", ["c"; 400].join(",")),
            &mut sink,
        )
        .unwrap();
    assert_eq!(client.error("SELECT * FROM t ORDER BY n").code(), 1038);
    assert_eq!(client.error("SELECT COUNT(*) FROM t GROUP BY c").code(), 1038);
    assert_eq!(client.run("SELECT id FROM t ORDER BY c DESC LIMIT 1"), "59999");
}

#[test]
fn a_scan_stops_for_kill_for_its_deadline_and_when_its_client_leaves() {
    let database = Database::new();
    let mut client = database.with_rows(ROWS);
    let (mut root, mut stranger, id) =
        (database.login("root"), database.login("stranger"), client.id);
    let mut stopped = |setup: &str, mut sink: Probe<'_>| {
        client.run(setup);
        sink.flush_every = 100;
        let error = client.send("SELECT * FROM t", &mut sink).unwrap_err();
        assert!(sink.rows <= STRIDE);
        error
    };
    let kill = || {
        assert!(root.run("SHOW PROCESSLIST").contains("executing|SELECT * FROM t"));
        assert!(!stranger.run("SHOW PROCESSLIST").contains("root"));
        assert_eq!(stranger.error(&format!("KILL QUERY {id}")).code(), 1095);
        root.run(&format!("KILL QUERY {id}"));
    };
    assert_eq!(
        stopped("SELECT 1", Probe { on_flush: Some(Box::new(kill)), ..Probe::default() }).code(),
        1317
    );
    assert!(stopped("SELECT 1", Probe { gone: true, ..Probe::default() }).is_client_gone());
    let dawdle = || std::thread::sleep(Duration::from_millis(5));
    assert_eq!(
        stopped(
            "SET max_execution_time = 1",
            Probe { on_flush: Some(Box::new(dawdle)), ..Probe::default() }
        )
        .code(),
        3024
    );
    assert_eq!(
        client.run("SET max_execution_time = 0; SELECT COUNT(c) FROM t WHERE c <> ''"),
        ROWS.to_string()
    );
}

#[test]
fn the_copy_that_cuts_a_sort_counts_towards_its_limit_and_is_made_only_if_it_frees_room() {
    let database = Database::new();
    let mut client = database.with_rows(2000);
    // The rows fit, and half as many again do not.
    database.engine.set_limits(Limits { max_query_memory: 320_000, ..Limits::default() });
    for sql in ["SELECT c FROM t ORDER BY c", "SELECT DISTINCT c FROM t ORDER BY c"] {
        client.run(sql);
        assert_eq!(client.session.report().rows_sent, 2000, "{sql}");
    }
    assert_eq!(client.error("SELECT c FROM t ORDER BY c LIMIT 1000").code(), 1038);
}
