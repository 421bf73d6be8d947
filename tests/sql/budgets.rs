//! What small reads may cost, counted in allocations and bytes.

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
