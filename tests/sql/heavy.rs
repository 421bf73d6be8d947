//! Work that cannot yield is done off the workers, where `KILL` and time limits reach it.

use std::sync::Arc;
use std::time::Duration;

use numapool::sql::{Limits, Outcome, ResultColumn, RowSink, SqlError, Status, host};
use numapool::store::Value;
use numapool::{JoinHandle, NodeId, block_on, current_node};

use crate::common::{Client, Database};
use crate::support::wait_for;

/// A sink that notes whether any of a statement's answer was made off the workers.
#[derive(Default)]
struct Witness {
    left_workers: bool,
    rows: usize,
}

impl Witness {
    fn look(&mut self) {
        self.left_workers |= current_node().is_none();
    }
}

impl RowSink for Witness {
    fn begin_row(&mut self, _: usize) {}
    fn value(&mut self, _: usize, _: &ResultColumn, _: Value<'_>) {}
    fn cancel_row(&mut self) {}
    fn end_rows(&mut self, _: Status) {}

    fn begin_rows(&mut self, _: &Arc<[ResultColumn]>, _: Status) {
        self.look();
    }

    fn end_row(&mut self) {
        self.rows += 1;
        self.look();
    }

    fn done(&mut self, _: Outcome, _: Status) {
        self.look();
    }
}

/// Starts `sql` in a task on `node`, as a connection would. With a `parameter` it is prepared first.
fn start(
    mut client: Client,
    node: u32,
    sql: &str,
    parameter: Option<&str>,
) -> JoinHandle<(Client, Result<Witness, SqlError>)> {
    let (pool, sql, parameter) = (client.pool.clone(), sql.to_owned(), parameter.map(String::from));
    let work = async move {
        let (session, mut witness) = (&mut client.session, Witness::default());
        let result = match parameter {
            None => session.query(sql.as_bytes(), &mut witness).await.map(drop),
            Some(parameter) => {
                let mut prepared = session.prepare_in_task(sql.as_bytes()).await.unwrap();
                for _ in 0..prepared.param_count() {
                    session.params().push(Value::Text(parameter.as_bytes()));
                }
                session.execute(&mut prepared, &mut witness).await
            }
        };
        assert!(current_node().is_some(), "the task did not come back to the workers");
        (client, result.map(|()| witness))
    };
    pool.spawn_on(NodeId(node as _), async { host(Box::pin(work)).await.unwrap() })
}

/// A table `big` of short rows, but for row 7, whose `s` is `length` times the letter a.
fn with_one_long_value(database: &Database, rows: u32, length: usize) -> Client {
    let mut client = database.login("root");
    client.run("CREATE TABLE big (id INT PRIMARY KEY, k INT, s LONGTEXT, KEY (k))");
    let text = |id| if id == 7 { "a".repeat(length) } else { "b".to_owned() };
    let values: Vec<_> = (0..rows).map(|id| format!("({id}, {id}, '{}')", text(id))).collect();
    client.run(&format!("INSERT INTO big VALUES {}", values.join(",")));
    client
}

#[test]
fn only_heavy_statements_leave_the_workers() {
    let database = Database::new();
    database.with_rows(3000);
    let mut client = with_one_long_value(&database, 100, 5 << 20);
    client.run(&format!("SET @long = '{}'", "a".repeat(1 << 20)));
    client.run("CREATE DATABASE many");
    (0..1000).for_each(|id| drop(client.run(&format!("CREATE TABLE many.t_{id} (a INT, b INT)"))));
    let list = |items: u32| (0..items).map(|item| item.to_string()).collect::<Vec<_>>().join(",");
    let rows: Vec<_> = (5000..15_000).map(|id| format!("({id}, 1)")).collect();
    let long = "a".repeat(1 << 20);
    let cases = [
        ("SELECT c FROM t WHERE id = 1".to_owned(), None, false, 1),
        ("SELECT id FROM t WHERE c LIKE '%0000000%999'".to_owned(), None, false, 3),
        ("SELECT LOWER(s) FROM big WHERE id = 8".to_owned(), None, false, 1),
        ("SELECT k FROM big WHERE id = 7".to_owned(), None, false, 1),
        ("INSERT INTO t (id, k) VALUES (4000, 1 + 1)".to_owned(), None, false, 0),
        ("SELECT s FROM big WHERE id = 7".to_owned(), None, true, 1),
        ("SELECT id FROM big WHERE id = 7 AND s > 'a'".to_owned(), None, true, 1),
        ("SELECT LOWER(s) FROM big WHERE k BETWEEN 5 AND 9".to_owned(), None, true, 5),
        ("SELECT id, s FROM big ORDER BY s".to_owned(), None, true, 100),
        ("SELECT MAX(s) FROM big".to_owned(), None, true, 1),
        ("SELECT LOWER(@long)".to_owned(), None, true, 1),
        ("SELECT LOWER(?)".to_owned(), Some(&*long), true, 1),
        (format!("SELECT id FROM t WHERE id IN ({})", list(3000)), None, true, 3000),
        // The plan is cached by now, and binding it is little work.
        (format!("SELECT id FROM t WHERE id IN ({})", list(3000)), None, false, 3000),
        (format!("SELECT id FROM t WHERE id IN ({})", list(100_000)), None, true, 3001),
        (format!("SELECT id FROM t WHERE id IN (?, {})", list(100_000)), Some("1"), true, 3001),
        (format!("SELECT 1 /* {long} */"), None, true, 1),
        (format!("INSERT INTO t (id, k) VALUES {}", rows.join(",")), None, true, 0),
        ("SHOW TABLES".to_owned(), None, false, 2),
        ("SHOW TABLES FROM many".to_owned(), None, true, 1000),
        (r"SHOW TABLES FROM many LIKE 't\\_99%'".to_owned(), None, false, 11),
        ("SELECT * FROM information_schema.COLUMNS".to_owned(), None, true, 2007),
        (
            "SELECT * FROM information_schema.COLUMNS WHERE table_name = 't_7 '".to_owned(),
            None,
            false,
            2,
        ),
    ];
    for (sql, parameter, is_heavy, rows) in cases {
        let result;
        (client, result) = block_on(start(client, 0, &sql, parameter)).unwrap();
        let witness = result.unwrap_or_else(|error| panic!("{sql:.80}: {error}"));
        assert_eq!((witness.left_workers, witness.rows), (is_heavy, rows), "{sql:.80}");
    }
}

/// Statements that would each spend many minutes inside one row, and whether they only read.
fn endless_statements() -> Vec<(String, bool)> {
    let pattern = format!("'%{}_b%'", "a".repeat(1000));
    let test =
        |text: &str, pattern: &str| vec![format!("{text} LIKE {pattern}"); 2000].join(" OR ");
    let (on_row, on_variable) = (test("s", "@pattern"), test("@text", "@pattern"));
    let few = vec![format!("s LIKE {pattern}"); 20].join(" OR ");
    let variables = &on_variable[..on_variable.len() / 4 - 3];
    vec![
        (format!("SELECT id FROM big WHERE id = 7 AND ({few})"), true),
        (format!("SELECT COUNT(*) FROM big WHERE {few}"), true),
        (format!("SELECT id FROM big WHERE id = 7 AND ({on_row})"), true),
        (format!("SELECT {on_row} FROM big WHERE k BETWEEN 7 AND 8"), true),
        (format!("SELECT MIN(s) AS m FROM big HAVING {}", test("m", "@pattern")), true),
        (format!("SELECT {variables}"), true),
        (format!("SET @result = {variables}"), true),
        (format!("SHOW TABLES LIKE {variables}"), true),
        (format!("SHOW TABLES WHERE {variables}"), true),
        (format!("UPDATE big SET k = {few} WHERE id = 7"), false),
        (format!("DELETE FROM big WHERE {few}"), false),
        (format!("INSERT INTO big (id, k) VALUES (-1, {variables})"), false),
        (format!("INSERT INTO big (id) VALUES (7) ON DUPLICATE KEY UPDATE k = {few}"), false),
    ]
}

fn with_variables(database: &Database, user: &str) -> Client {
    let mut client = database.login(user);
    let (text, pattern) = ("a".repeat(100_000), "a".repeat(1000));
    client.run(&format!("SET @text = '{text}', @pattern = '%{pattern}_b%'"));
    client
}

#[test]
fn kill_reaches_inside_a_row_while_the_worker_serves_others() {
    let database = Database::new();
    let mut root = with_one_long_value(&database, 5000, 100_000);
    let mut client = with_variables(&database, "app");
    for (sql, _) in endless_statements() {
        let id = client.id;
        let task = start(client, 0, &sql, None);
        wait_for("the statement to be listed", || {
            let list = root.run(&format!("SHOW PROCESSLIST WHERE Id = {id}"));
            list.contains("Query").then_some(())
        });
        for node in [0, 1] {
            (root, _) = block_on(start(root, node, "SELECT 1", None)).unwrap();
        }
        root.run(&format!("KILL QUERY {id}"));
        let result;
        (client, result) = block_on(task).unwrap();
        assert_eq!(result.err().map(|error| error.code()), Some(1317), "{sql:.80}");
    }
    assert_eq!(root.run("SELECT COUNT(*), SUM(k = id) FROM big"), "5000|5000");
}

#[test]
fn the_time_limit_reaches_inside_a_row_and_only_root_can_lift_it() {
    let database = Database::new();
    let mut root = with_one_long_value(&database, 5000, 100_000);
    let mut client = with_variables(&database, "app");
    client.run("SET max_execution_time = 0");
    let limit = |millis| {
        let max_execution_time = Some(Duration::from_millis(millis));
        database.engine.set_limits(Limits { max_execution_time, ..Limits::default() });
    };
    limit(20);
    for (sql, _) in endless_statements().into_iter().filter(|(_, only_reads)| *only_reads) {
        let result;
        (client, result) = block_on(start(client, 0, &sql, None)).unwrap();
        assert_eq!(result.err().map(|error| error.code()), Some(3024), "{sql:.80}");
    }
    limit(60_000);
    for (asked, given) in [(0, "60000"), (90_000, "60000"), (30_000, "30000")] {
        let sql = format!("SET max_execution_time = {asked}; SELECT @@max_execution_time");
        assert_eq!(client.run(&sql), given);
        assert_eq!(root.run(&sql), asked.to_string());
    }
}

#[test]
fn kill_stops_the_building_of_an_index() {
    let database = Database::new();
    let (mut client, mut root) = (database.with_rows(200_000), database.login("root"));
    let (id, create) = (client.id, "CREATE INDEX by_text ON t (c, n)");
    // A build that ends before a KILL reaches it shows nothing, and is tried again.
    wait_for("a build to be stopped", || {
        let outcome = std::thread::scope(|scope| {
            let build = scope.spawn(|| client.try_run(create));
            while !build.is_finished() {
                root.run(&format!("KILL QUERY {id}"));
            }
            build.join().unwrap()
        });
        outcome
            .map(|_| client.run("DROP INDEX by_text ON t"))
            .err()
            .filter(|error| error.code() == 1317)
    });
    assert_eq!(client.run("SHOW INDEX FROM t WHERE Key_name = 'by_text'"), "");
    assert!(!client.session.holds_writer());
}

#[test]
fn writes_and_reads_of_them_leave_the_workers_for_a_large_value() {
    let database = Database::new();
    let mut client = with_one_long_value(&database, 1000, 5 << 20);
    let mut other = database.login("root");
    let upsert = |set| format!("INSERT INTO big (id) VALUES (7) ON DUPLICATE KEY UPDATE {set}");
    for (sql, is_heavy) in
        [(upsert("k = k + 1"), false), (upsert("s = s"), true), (upsert("id = id"), true)]
    {
        let result;
        (client, result) = block_on(start(client, 0, &sql, None)).unwrap();
        assert_eq!(result.unwrap().left_workers, is_heavy, "{sql}");
    }
    for (rows, is_heavy) in [("id = 8", false), ("id = 7", true), ("id > 500", true)] {
        client.run("BEGIN; SELECT COUNT(*) FROM big");
        other.run("UPDATE big SET k = k + 1 WHERE id = 0");
        client.run(&format!("UPDATE big SET k = k + 1 WHERE {rows}"));
        let result;
        (client, result) =
            block_on(start(client, 0, "SELECT k FROM big WHERE id = 1", None)).unwrap();
        assert_eq!(result.unwrap().left_workers, is_heavy, "{rows}");
        client.run("COMMIT");
    }
}
