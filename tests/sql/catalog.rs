//! Listings of `information_schema` and `SHOW` among many tables.

use numapool::sql::Collected;
use numapool::store::Value;

use crate::allocations::usage_of;
use crate::common::{Client, Database, table};

fn create(client: &mut Client, names: impl IntoIterator<Item = impl std::fmt::Display>) {
    for name in names {
        client.run(&format!("CREATE TABLE `{name}` (id INT PRIMARY KEY, v INT)"));
    }
}

#[test]
fn leaving_tables_out_early_changes_no_answer() {
    let database = Database::new();
    let mut client = database.login("root");
    let names = ["a", "A", "a_b", "axb", "a%", "é", "e", "1", "01"];
    create(&mut client, names);
    client.run("CREATE DATABASE App; USE App; SET @name = 'a_b'");
    create(&mut client, names);
    let cases = [
        ("table_name = 'a'", 2),
        ("'a  ' = table_name", 2),
        ("table_name = 'é' AND table_schema = DATABASE()", 1),
        ("table_schema = 'app'", 9),
        ("table_schema LIKE '_pp' AND table_name = @name", 2),
        ("table_name LIKE 'a_b'", 4),
        (r"table_name LIKE 'a\_b'", 2),
        ("table_name LIKE 'a|%' ESCAPE '|'", 2),
        ("table_name NOT LIKE 'a%'", 10),
        ("table_name LIKE 1", 2),
        ("table_name = x'61'", 2),
        ("table_name = NULL", 0),
        ("table_name = table_schema", 0),
        ("table_name = 'a' OR table_name = 'e'", 4),
        ("LOWER(table_name) = 'a'", 4),
        ("table_catalog = 'def'", 18),
    ];
    for (test, tables) in cases {
        for (source, rows_each) in [("TABLES", 1), ("COLUMNS", 2), ("STATISTICS", 1)] {
            let query = format!("SELECT COUNT(*) FROM information_schema.{source} WHERE {test}");
            assert_eq!(client.run(&query), (tables * rows_each).to_string(), "{query}");
        }
    }
    assert_eq!(client.run(r"SHOW TABLES LIKE 'a_b'"), "a_b axb");
    assert_eq!(client.run("SHOW TABLES FROM app LIKE 1"), "1");
    assert!(client.run(r"SHOW TABLE STATUS LIKE 'a\_b'").starts_with("a_b|InnoDB|"));
}

#[test]
fn the_tables_that_are_always_empty_check_their_queries() {
    let database = Database::new();
    let mut client = database.with_rows(1);
    let files = "SELECT file_name FROM information_schema.FILES WHERE";
    let spaces = "SELECT DISTINCT tablespace_name FROM information_schema.PARTITIONS";
    let histograms = "FROM information_schema.COLUMN_STATISTICS WHERE table_name = 't'";
    for sql in [
        format!(
            "{files} file_type = 'DATAFILE' AND tablespace_name IN ({spaces} WHERE table_schema IN ('app'))"
        ),
        format!("SELECT column_name, JSON_EXTRACT(histogram, '$.buckets') {histograms}"),
        "SELECT engine, extra FROM information_schema.FILES GROUP BY engine".into(),
        "SELECT * FROM information_schema.views ORDER BY 1".into(),
    ] {
        assert_eq!(client.run(&sql), "", "{sql}");
    }
    assert_eq!(client.run("SELECT COUNT(*) FROM information_schema.TRIGGERS"), "0");
    assert_eq!(client.run(spaces), "NULL");
    for (sql, code) in [
        ("SELECT absent FROM information_schema.ROUTINES".into(), 1054),
        (format!("{files} absent = 1"), 1054),
        (format!("{files} = AND"), 1064),
        (format!("{files} engine IN (SELECT absent FROM t)"), 1054),
        (format!("{files} engine IN (SELECT id FROM absent)"), 1146),
        (format!("{files} engine IN (SELECT id, k FROM t)"), 1241),
        (format!("SELECT JSON_EXTRACT(absent, '$') {histograms}"), 1054),
        (format!("{spaces} WHERE table_name IN (SELECT c FROM t)"), 1235),
        (
            format!(
                "{files} {}1{}",
                "1 IN (SELECT 1 FROM information_schema.FILES WHERE ".repeat(9),
                ")".repeat(9)
            ),
            1235,
        ),
    ] {
        assert_eq!(client.error(&sql).code(), code, "{sql}");
    }
}

#[test]
fn a_prepared_question_follows_its_parameter() {
    let database = Database::new();
    let mut client = database.login("root");
    create(&mut client, ["a", "b"]);
    let query = |test| format!("SELECT table_name FROM information_schema.TABLES WHERE {test}");
    let tests = ["table_name = ?", "table_name LIKE ?", "table_name = LOWER(CONCAT(?, ''))"];
    for sql in tests.map(query).into_iter().chain(["SHOW TABLES LIKE ?".into()]) {
        let mut prepared = client.session.prepare(sql.as_bytes()).unwrap();
        for name in ["a", "b", ""] {
            let mut sink = Collected::default();
            client.session.params().push(Value::Text(name.as_bytes()));
            client.pool.block_on(client.session.execute(&mut prepared, &mut sink)).unwrap();
            assert_eq!(table(&sink), name, "{sql}");
        }
    }
}

#[test]
fn a_question_about_one_table_makes_no_rows_for_the_others() {
    let database = Database::new();
    let mut client = database.login("root");
    create(&mut client, ["my_table"]);
    let one = "table_schema = DATABASE() AND table_name";
    let questions = [
        format!("SELECT engine FROM information_schema.TABLES WHERE {one} = 'my_table'"),
        format!("SELECT extra FROM information_schema.COLUMNS WHERE {one} LIKE 'my_table'"),
        r"SHOW TABLE STATUS LIKE 'my\_table'".into(),
        "SHOW FULL TABLES LIKE 'my_table'".into(),
    ];
    let allocations = |client: &mut Client| {
        questions.each_ref().map(|sql| usage_of(|| assert_ne!(client.run(sql), "")).calls)
    };
    let alone = allocations(&mut client);
    create(&mut client, (0..300).map(|number| format!("my_table_{number}")));
    let among_many = allocations(&mut client);
    assert!(
        among_many.iter().zip(alone).all(|(&now, before)| now <= before + 10),
        "{among_many:?}"
    );
}
