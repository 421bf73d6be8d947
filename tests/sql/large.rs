//! Large statements and large rows stay within their memory, and do not keep a worker to themselves.

use std::time::Duration;

use numapool::sql::Limits;

use crate::allocations::usage_of;
use crate::common::{Database, Probe};

const MIB: usize = 1 << 20;

/// `count` copies of `item`, each with its number in place of `#`.
fn list(item: &str, count: usize, separator: &str) -> String {
    let items = (0..count).map(|number| item.replace('#', &number.to_string()));
    items.collect::<Vec<_>>().join(separator)
}

#[test]
fn a_statement_that_multiplies_its_size_is_stopped_early() {
    let database = Database::new();
    let mut client = database.with_rows(3);
    database.engine.set_limits(Limits { max_query_memory: 32 * MIB, ..Limits::default() });
    let long = "a".repeat(MIB);
    client.run(&format!(
        "SET @long = '{long}'; CREATE TABLE b (v LONGTEXT); INSERT INTO b VALUES (@long)"
    ));
    let many = |item| list(item, 500, ",");
    let long_sum = format!("COALESCE({})", list("1", 10_000, ","));
    let cases = [
        (format!("SELECT {}", many("@long")), 1436),
        (format!("SELECT '{long}' IN ({})", many("'#'")), 1436),
        (format!("SELECT '{long}' AS a FROM t HAVING COALESCE({})", many("a")), 1436),
        (format!("SELECT {} FROM t AS {long}", many("k")), 1436),
        (format!("SELECT {} FROM t AS '{long}'", many("k")), 1436),
        (format!("SELECT 1 FROM t WHERE CONCAT('{long}', 'b') IN ({})", many("c")), 1038),
        (format!("INSERT INTO b ({}) VALUES ({})", many("v"), many("@long")), 1038),
        (format!("SET {}", list(&format!("@v# = {long_sum}"), 16, ",")), 1436),
        (format!("SELECT {} FROM information_schema.VIEWS", list("1", 200_000, ",")), 1436),
    ];
    for (sql, code) in cases {
        let usage = usage_of(|| assert_eq!(client.error(&sql).code(), code, "{sql:.40}"));
        assert!(usage.peak < 256 * MIB, "{sql:.40} took {} bytes", usage.peak);
    }
    let lowered = list("LOWER(v) = '#'", 500, " OR ");
    assert_eq!(client.error(&format!("SELECT 1 FROM b WHERE {lowered}")).code(), 1038);
    // The limit on tokens is for each row.
    client.run(&format!("INSERT INTO b VALUES {}", list("('#;')", 100_000, ",")));
}

#[test]
fn long_lists_cost_no_more_beside_an_or_or_on_a_column_of_many_labels() {
    let database = Database::new();
    let mut client = database.with_rows(3);
    client.run(&format!("CREATE TABLE e (x ENUM({}))", list("'#'", 1000, ",")));
    client.run("INSERT INTO e VALUES ('7')");
    let (ids, sides) = (list("#", 20_000, ","), list("n = #", 2000, " OR "));
    for (sql, rows) in [
        (format!("SELECT id FROM t WHERE id IN ({ids}) AND ({sides})"), "0 1 2"),
        (format!("SELECT x FROM e WHERE x IN ({})", list("'#'", 20_000, ",")), "7"),
    ] {
        let usage = usage_of(|| assert_eq!(client.run(&sql), rows));
        assert!(usage.bytes < 200 * MIB, "{sql:.40} allocated {} bytes", usage.bytes);
    }
}

#[test]
fn parse_trees_and_variables_draw_on_the_working_memory() {
    let database = Database::new();
    let mut client = database.with_rows(3);
    database.engine.set_limits(Limits { max_working_memory: 4 * MIB, ..Limits::default() });
    let used = || database.engine.working_memory().used();
    let select = |count| format!("SELECT COUNT(*) FROM t WHERE id IN ({})", list("#", count, ","));
    assert_eq!(client.error(&select(20_000)).code(), 1041);
    assert_eq!(client.run(&select(1000)), "3");
    assert_eq!(used(), 0);

    let set = |name| format!("SET @{name} = CONCAT(@a, @a)");
    client.run(&format!("SET @a = '{}'; {}; {}", "a".repeat(MIB / 2), set("b"), set("c")));
    assert!(used() > MIB + MIB / 2);
    assert_eq!(client.error("SET @d = @b, @e = @b").code(), 1041);
    assert_eq!(client.run("SET @b = 1, @c = 1; SELECT @d"), "NULL");
    assert!(used() < MIB);
    client.session.reset();
    assert_eq!(used(), 0);
}

#[test]
fn an_update_counts_its_values_with_their_two_copies() {
    let database = Database::new();
    let mut client = database.with_rows(3);
    client.run("CREATE TABLE b (v LONGTEXT); INSERT INTO b VALUES ('')");
    database.engine.set_limits(Limits { max_working_memory: 10 * MIB, ..Limits::default() });
    let update = |bytes| format!("UPDATE b SET v = '{}'", "a".repeat(bytes));
    client.run(&update(3 * MIB));
    assert_eq!(client.error(&update(4 * MIB)).code(), 1041);
    assert_eq!(database.engine.working_memory().used(), 0);
}

/// If each looked past the others for the last statement, this would take hours.
#[test]
fn a_long_run_of_empty_statements_is_read_once() {
    let database = Database::new();
    let mut client = database.login("root");
    assert_eq!(client.run(&format!("{}SELECT 2; /**/;;", "/**/;".repeat(200_000))), "2");
}

#[test]
fn a_prepared_statement_keeps_no_copy_of_a_variable() {
    let database = Database::new();
    let mut client = database.login("root");
    let mut prepared = client.session.prepare(b"SELECT @a = ''").unwrap();
    // The first comparison of texts builds the collation's tables, which stay.
    client.run(&format!("SET @a = '{}'; SELECT 'a' = ''", "a".repeat(MIB)));
    let usage = usage_of(|| {
        client.session.params();
        let mut sink = Probe::default();
        client.pool.block_on(client.session.execute(&mut prepared, &mut sink)).unwrap();
    });
    assert!(usage.peak > MIB && usage.bytes < usage.freed + MIB / 8, "{usage:?}");
}

#[test]
fn a_few_rows_that_are_much_work_go_to_the_pool() {
    let database = Database::new();
    let mut client = database.with_rows(1000);
    let sides = list("n + k = -#", 1000, " OR ");
    let long = "a".repeat(100_000);
    for (filter, pooled, count) in [
        ("n + k = 0".to_owned(), false, "1"),
        (format!("id IN ({})", list("#", 5000, ",")), false, "1000"),
        (sides, true, "1"),
        (format!("CONCAT(c, '{long}') <> ''"), true, "1000"),
    ] {
        assert_eq!(client.run(&format!("SELECT COUNT(c) FROM t WHERE {filter}")), count);
        assert_eq!(client.session.report().pooled, pooled, "{filter:.40}");
    }
    let names = list("CONCAT(COLUMN_NAME, 'x') = '#'", 4000, " OR ");
    client.run(&format!("CREATE TABLE w ({})", list("c# INT", 100, ",")));
    let columns = format!(
        "SELECT COLUMN_NAME FROM information_schema.COLUMNS WHERE {names} OR COLUMN_NAME = 'c77'"
    );
    assert_eq!(client.run(&columns), "c77");
    let sums = list("COUNT(*) + k = -#", 1000, " OR ");
    assert_eq!(client.run(&format!("SELECT k FROM t GROUP BY k HAVING {sums} OR k = 5")), "5");

    let max_execution_time = Some(Duration::from_nanos(1));
    database.engine.set_limits(Limits { max_execution_time, ..Limits::default() });
    assert_eq!(client.error(&columns).code(), 3024);
}

#[test]
fn a_run_of_long_rows_among_short_ones_streams_in_little_memory() {
    let database = Database::new();
    let mut client = database.login("root");
    client.run("CREATE TABLE t (id INT PRIMARY KEY, k INT, v LONGTEXT, KEY (k))");
    client.run(&format!("INSERT INTO t VALUES {}", list("(#, #, '')", 20_000, ",")));
    let long = "a".repeat(100_000);
    client.run(&format!("UPDATE t SET v = '{long}' WHERE id BETWEEN 100 AND 139"));
    database.engine.set_limits(Limits { max_query_memory: MIB, ..Limits::default() });
    let ids = |ids: Vec<u32>| {
        ids.iter()
            .map(|id| format!("{id}|{}", if (100..140).contains(id) { "long" } else { "" }))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let even = (0..200).step_by(2).map(|id| id.to_string()).collect::<Vec<_>>().join(",");
    for (clauses, expected) in [
        (String::new(), (0..20_000).collect()),
        ("WHERE id < 200 ORDER BY id DESC".into(), (0..200).rev().collect()),
        ("WHERE k < 200 ORDER BY k LIMIT 105, 30".into(), (105..135).collect()),
        ("WHERE id % 2 = 0 LIMIT 55, 5000".into(), (110..10_110).step_by(2).collect()),
        (format!("WHERE id IN ({even}) ORDER BY id DESC"), (0..200).step_by(2).rev().collect()),
    ] {
        let rows = client.run(&format!("SELECT id, v FROM t {clauses}")).replace(&long, "long");
        assert!(rows == ids(expected), "{clauses:.40}");
    }
}

#[test]
fn a_file_with_the_wrong_line_ending_is_refused_before_it_is_held_whole() {
    let database = Database::new();
    let mut client = database.with_rows(1);
    let file = "1,2,3,4\r".repeat(4 * MIB);
    let mut sink = Probe { file: file.as_bytes(), chunk: 64 << 10, ..Probe::default() };
    let load = "LOAD DATA LOCAL INFILE 'f' INTO TABLE t FIELDS TERMINATED BY ','";
    let usage = usage_of(|| {
        let error = client.send(load, &mut sink).unwrap_err();
        assert!(error.message().contains("check LINES TERMINATED BY"), "{error}");
    });
    assert!(usage.peak < 16 * MIB, "{} bytes", usage.peak);
}
