//! Which index a query uses, how much it reads, and that no plan outlives what it was made for.

use numapool::sql::{Collected, StatementKind};
use numapool::store::Value;

use crate::common::{Database, table};

#[test]
fn predicates_become_ranges_and_limits_stop_the_read() {
    let database = Database::new();
    let mut client = database.with_rows(10_000);
    #[rustfmt::skip]
    let cases = [
        ("SELECT c FROM t WHERE id = 5", "t|const|PRIMARY|1|inline|NULL", 1),
        ("SELECT c FROM t WHERE id = '5'", "t|const|PRIMARY|1|inline|NULL", 1),
        ("SELECT c FROM t WHERE id = 5e0", "t|const|PRIMARY|1|inline|NULL", 1),
        ("SELECT c FROM t WHERE id > 2.5 AND id <= 6", "t|range|PRIMARY|4|inline|NULL", 4),
        ("SELECT id FROM t WHERE k IN (1, 2, 2)", "t|range|k|20|inline|Using index", 20),
        ("SELECT c FROM t WHERE k < 2 OR k BETWEEN 1 AND 3", "t|range|k|40|inline|NULL", 40),
        ("SELECT c FROM t WHERE (k, id) IN ((1, 1001), (2, 2))", "t|range|k|2|inline|NULL", 2),
        ("SELECT c FROM t WHERE k = 4 OR id IN (4, 5)", "t|index_merge|PRIMARY,k|11|inline|Using where", 11),
        ("SELECT c FROM t WHERE k > 4 OR id = 1", "t|ALL|NULL|10000|pool|Using where", 10_000),
        ("SELECT c FROM t ORDER BY k DESC LIMIT 3", "t|index|k|10000|inline|Backward index scan", 3),
        ("SELECT c FROM t WHERE k = 4 ORDER BY id DESC LIMIT 2", "t|range|k|10|inline|Backward index scan", 2),
        ("SELECT c FROM t ORDER BY id LIMIT 2 OFFSET 9000", "t|index|PRIMARY|1000|inline|NULL", 2),
        ("SELECT MAX(k) FROM t", "t|index|k|10000|inline|Using index; Backward index scan", 1),
        ("SELECT c FROM t WHERE k > 3", "t|ALL|NULL|10000|pool|Using where", 10_000),
        ("SELECT c FROM t ORDER BY n LIMIT 1", "t|ALL|NULL|10000|pool|Using filesort", 10_000),
        ("SELECT SUM(n) FROM t WHERE n > 2", "t|ALL|NULL|10000|inline|Using where; Using column kernels", 10_000),
    ];
    for (sql, plan, rows_read) in cases {
        assert_eq!(client.run(&format!("EXPLAIN {sql}")), plan, "{sql}");
        client.run(sql);
        let report = client.session.report();
        assert_eq!((report.rows_read, report.pooled), (rows_read, plan.contains("pool")), "{sql}");
    }
    client.run("SELECT c FROM t WHERE id = 5");
    assert_eq!(client.session.report().kind, StatementKind::PointSelect);
}

#[test]
fn plans_follow_the_schema_the_database_and_the_types_of_parameters() {
    let database = Database::new();
    let mut client = database.login("root");
    client.run("CREATE TABLE t (id INT PRIMARY KEY, a INT); INSERT INTO t VALUES (1, 10)");
    client.run("CREATE DATABASE other; CREATE TABLE other.t (a TEXT, id INT); INSERT INTO other.t VALUES ('x', 1)");
    let mut prepared = client.session.prepare(b"SELECT a, ? + 1 FROM t WHERE id = ?").unwrap();
    let mut execute = |client: &mut crate::common::Client, value: Value<'_>| {
        let (params, mut sink) = (client.session.params(), Collected::default());
        params.push(value);
        params.push(value);
        client
            .pool
            .block_on(client.session.execute(&mut prepared, &mut sink))
            .map(|()| table(&sink))
    };
    for value in
        [Value::Int(1), Value::Text(b"1"), Value::Double(1.0), Value::UInt(1), Value::Float(1.0)]
    {
        assert_eq!(execute(&mut client, value).unwrap(), "10|2");
        assert_eq!(execute(&mut client, Value::Null).unwrap(), "");
    }
    assert_eq!(client.run("SELECT a FROM t WHERE id = 1"), "10");
    assert_eq!(client.run("USE other; SELECT a FROM t WHERE id = 1"), "x");
    assert_eq!(execute(&mut client, Value::Int(1)).unwrap(), "10|2");
    client.run("RENAME TABLE app.t TO app.old, other.t TO app.t; USE app");
    assert_eq!(client.run("SELECT a FROM t WHERE id = 1"), "x");
    assert_eq!(execute(&mut client, Value::Int(1)).unwrap(), "x|2");
    client.run("DROP TABLE t");
    assert_eq!(execute(&mut client, Value::Int(1)).unwrap_err().code(), 1146);
    assert_eq!(client.run("SET @v = 1; SELECT @v; SET @v = 2; SELECT @v"), "2");
}

#[test]
fn merged_indexes_give_the_rows_that_a_scan_gives() {
    let database = Database::new();
    let mut client = database.with_rows(10_000);
    client.run("CREATE INDEX c ON t (c)");
    let some = client.run("SELECT c FROM t WHERE id = 1004");
    let sides = ["k IN (4, 7)".into(), format!("c = '{some}'"), "id > 9990".into()];
    for (other, tail) in [("1", "ORDER BY id DESC"), ("id > 5", "ORDER BY k, id LIMIT 3, 20")] {
        let select = |test: String| format!("SELECT id, k FROM t WHERE {test} AND {other} {tail}");
        let any = format!("({})", sides.join(" OR "));
        let (merged, scanned) = (select(any.clone()), select(format!("{any} + 0")));
        let plan = client.run(&format!("EXPLAIN {merged}"));
        assert!(plan.contains("index_merge|PRIMARY,k,c"), "{plan}");
        assert!(!client.run(&format!("EXPLAIN {scanned}")).contains("index_merge"));
        assert_eq!(client.run(&merged), client.run(&scanned));
        assert!(client.session.report().rows_sent >= 20);
    }
}

#[test]
fn the_time_is_one_within_a_statement_and_moves_on_under_a_kept_plan() {
    let database = Database::new();
    let mut client = database.login("root");
    let stamp = "DATETIME(6) DEFAULT NOW(6) ON UPDATE NOW(6)";
    client.run(&format!("CREATE TABLE t (id INT PRIMARY KEY, own DATETIME(6), auto {stamp})"));
    let mut seen = Vec::new();
    for sql in ["INSERT INTO t (id, own) VALUES (1, NOW(6))", "UPDATE t SET own = NOW(6)"] {
        client.run(sql);
        assert_eq!(client.run("SELECT own = auto FROM t"), "1", "{sql}");
        seen.extend([client.run("SELECT own FROM t"), client.run("SELECT NOW(6)")]);
    }
    assert!(seen.is_sorted_by(|a, b| a < b), "{seen:?}");
}
