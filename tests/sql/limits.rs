//! Statements built to be deep, long or broken get an answer or an error on a worker's stack.

use numapool::sql::Limits;

use crate::common::{Client, Database};
use crate::generate::Generator;

/// Runs `sql` on a worker, and gives its rows or its error code.
fn on_worker(client: Client, sql: String) -> (Client, Result<String, u16>) {
    let Client { mut session, id, pool } = client;
    let task = pool.spawn(async move {
        let mut sink = numapool::sql::Collected::default();
        let result =
            session.query(sql.as_bytes(), &mut sink).await.map(|_| crate::common::table(&sink));
        (session, result.map_err(|error| error.code()))
    });
    let (session, result) = numapool::block_on(task).expect("the statement panicked");
    (Client { session, id, pool }, result)
}

#[test]
fn deep_and_long_expressions_do_not_overflow_the_stack() {
    let database = Database::new();
    let mut client = database.with_rows(3);
    let nest = |open: &str, close: &str, depth: usize| {
        format!("{}k{}", open.repeat(depth), close.repeat(depth))
    };
    let cases = [
        (nest("(", ")", 64), Ok("2")),
        (nest("COALESCE(1 * ", ", 1)", 64), Ok("2")),
        (nest("", " + 0", 250), Ok("2")),
        (nest("", " OR n = 9", 10_000), Ok("2")),
        (format!("k IN ({}2)", "7,".repeat(50_000)), Ok("1")),
        (nest("(", ")", 65), Err(1436)),
        (nest("(", "", 1_000_000), Err(1436)),
        (nest("", " + 1", 29_000), Err(1436)),
        (nest("", " DIV 1", 2_000), Err(1436)),
        (nest("", " IS NULL", 29_000), Err(1436)),
        (nest("", " AND k", 1_000_000), Err(1436)),
        (nest("NOT ", "", 20_000), Err(1436)),
        (nest("- ", "", 20_000), Err(1436)),
        (nest("(", " BETWEEN 0 AND 1)", 60), Err(1436)),
        (nest("(", " IN (1, 2, 3))", 60), Err(1436)),
        (nest("COALESCE(NOT (", ", ", 30), Err(1064)),
    ];
    for (condition, expected) in cases {
        let result;
        (client, result) = on_worker(client, format!("SELECT COUNT(*) FROM t WHERE {condition}"));
        assert_eq!(result.as_deref().map_err(|code| *code), expected, "{condition:.60}");
    }
    database.engine.set_limits(Limits { max_sql_bytes: 20, ..Limits::default() });
    assert_eq!(client.error("SELECT 'more than twenty bytes'").code(), 1153);
}

#[test]
fn mangled_statements_never_panic() {
    let database = Database::new();
    let scripts = [
        include_str!("answers/reads.txt"),
        include_str!("answers/writes.txt"),
        include_str!("answers/schemas.txt"),
    ];
    let mut generator = Generator::new(1, 0);
    let mut samples: Vec<String> = scripts
        .iter()
        .flat_map(|script| script.lines())
        .filter(|line| !line.starts_with(' '))
        .map(String::from)
        .collect();
    samples.extend((0..50).map(|_| generator.read().text()));
    let words: Vec<&str> =
        samples.iter().flat_map(|sql| sql.split_inclusive([' ', '(', ','])).collect();
    let rounds = std::env::var("SQL_MANGLE_ROUNDS").map_or(30, |rounds| rounds.parse().unwrap());
    let (mut rng, mut client, mut answered) =
        (fastrand::Rng::with_seed(1), database.login("root"), 0);
    for sample in &samples {
        for _ in 0..rounds {
            let mut parts: Vec<&str> = sample.split_inclusive([' ', '(', ',']).collect();
            let (at, word) = (rng.usize(..parts.len()), words[rng.usize(..words.len())]);
            match rng.u8(..4) {
                0 => parts.truncate(at + 1),
                1 => parts[at] = "",
                2 => parts[at] = word,
                _ => parts.insert(at, word),
            }
            let sql = parts.concat();
            let attempt = std::panic::AssertUnwindSafe(|| {
                drop(client.session.prepare(sql.as_bytes()));
                client.try_run(&sql)
            });
            let result = std::panic::catch_unwind(attempt).unwrap_or_else(|_| panic!("{sql}"));
            assert!(!result.as_ref().is_err_and(|error| error.code() == 1815), "{sql}");
            answered += usize::from(result.is_ok());
        }
        drop(client.try_run(sample));
    }
    assert!(answered > samples.len(), "only {answered} statements ran");
}
