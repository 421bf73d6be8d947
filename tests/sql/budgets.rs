//! What reads may cost, counted in allocations and bytes.

use numapool::sql::Limits;
use numapool::store::Value;

use crate::allocations;
use crate::common::{Database, Probe};

#[test]
fn small_reads_run_inline_and_allocate_nothing_once_warm() {
    let database = Database::new();
    let mut client = database.with_rows(3000);
    let statements = [
        ("BEGIN", 0),
        ("SELECT c FROM t WHERE id = ?", 1),
        ("SELECT c FROM t WHERE id BETWEEN ? AND 199", 100),
        ("SELECT SUM(k) FROM t WHERE id BETWEEN ? AND 199", 1),
        ("SELECT DISTINCT c FROM t WHERE id BETWEEN ? AND 199 ORDER BY c", 100),
        ("SELECT COUNT(k) FROM t WHERE k BETWEEN ? AND 105 OR k BETWEEN 300 AND 305", 1),
        ("SELECT id, c FROM t WHERE k IN (?, 7, 9)", 9),
        ("SELECT n, COUNT(*) FROM t WHERE id < ? GROUP BY n", 7),
        ("COMMIT", 0),
    ];
    for (sql, rows) in statements {
        let mut prepared = client.session.prepare(sql.as_bytes()).unwrap();
        let text = sql.replace('?', "100");
        let mut run = async |counted: bool| {
            let (before, mut sink) = (allocations::on_this_thread(), Probe::default());
            let params = client.session.params();
            (0..prepared.param_count()).for_each(|_| params.push(Value::Int(100)));
            client.session.execute(&mut prepared, &mut sink).await.unwrap();
            client.session.query(text.as_bytes(), &mut sink).await.unwrap();
            assert_eq!((sink.rows, client.session.report().pooled), (2 * rows, false), "{sql}");
            assert!(!counted || allocations::on_this_thread() == before, "{sql} allocated");
        };
        database.pool.block_on(async {
            run(false).await;
            run(false).await;
            run(true).await;
        });
    }
}

#[test]
fn the_future_of_a_statement_is_small() {
    let database = Database::new();
    let (mut client, mut sink) = (database.login("root"), Probe::default());
    assert!(size_of_val(&client.session.query(b"SELECT 1", &mut sink)) <= 256);
}

#[test]
fn a_key_of_many_long_parts_stops_at_the_limit() {
    const LIMIT: usize = 1 << 20;
    let database = Database::new();
    let mut client = database.login("root");
    let [letters, spaces] = ["a", " "].map(|unit| unit.repeat(LIMIT / 4));
    client.run("CREATE TABLE t (a MEDIUMTEXT, s MEDIUMTEXT COLLATE utf8mb4_bin)");
    client.run(&format!("INSERT INTO t VALUES ('{letters}', '{spaces}')"));
    database.engine.set_limits(Limits { max_query_memory: LIMIT, ..Limits::default() });
    let [a, s] = ["a", "s"].map(|column| [column; 200].join(","));
    let counts: Vec<_> = (0..100).map(|n| format!("COUNT(DISTINCT a, s + {n}e0)")).collect();
    for sql in [
        format!("SELECT {} FROM t", counts.join(",")),
        format!("SELECT COUNT(DISTINCT {a}) FROM t"),
        format!("SELECT COUNT(DISTINCT s + 0e0, {a}) FROM t"),
        format!("SELECT COUNT(*) FROM t GROUP BY {a}"),
        format!("SELECT COUNT(*) FROM t GROUP BY {s}"),
    ] {
        let run = || assert_eq!(client.error(&sql).code(), 1038);
        let usage = allocations::usage_of(run);
        assert!(usage.peak < 8 * LIMIT, "{sql:.40} took {} bytes", usage.peak);
    }
    let run = || assert_eq!(client.run(&format!("SELECT COUNT(DISTINCT {s}) FROM t")), "1");
    assert!(allocations::usage_of(run).peak < 8 * LIMIT);
}
