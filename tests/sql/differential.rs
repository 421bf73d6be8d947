//! The same random statements on numapool and on a real MariaDB, or on the MySQL at `MYSQL_PORT`.
//!
//! `SQL_SEEDS=100..200` runs other seeds.

use std::io::{Seek, Write};

use mysql::Conn;
use mysql::prelude::Queryable;

use crate::generate::{Agreement, Generator, Statement};
use crate::support::{Login, MariaDb, Server, rows, run};
use crate::wire::{self, Answer};

const READS_PER_TABLE: usize = 120;
const WRITES_PER_TABLE: usize = 15;

/// How a statement's values are sent.
#[derive(Clone, Copy, Debug)]
enum Sending {
    Text,
    Parameters,
    StringParameters,
}

const SENDINGS: [Sending; 3] = [Sending::Text, Sending::Parameters, Sending::StringParameters];

struct Pair {
    ours: Conn,
    theirs: Conn,
    compared: usize,
    failed: usize,
    /// How many reads merged indexes.
    merged: usize,
    differences: Vec<String>,
}

impl Pair {
    fn both(&mut self, sql: &str) {
        for connection in [&mut self.ours, &mut self.theirs] {
            connection.query_drop(sql).unwrap_or_else(|error| panic!("{sql:.300}\n{error}"));
        }
    }

    /// Says whether both servers ran the statement.
    fn compare(&mut self, statement: &Statement, sending: Sending, context: &str) -> bool {
        // MariaDB computes with a string parameter as a double, so it gets the numbers that they spell.
        let reference = match (sending, wire::running_mysql()) {
            (Sending::StringParameters, None) => Sending::Parameters,
            _ => sending,
        };
        let sides = [(&mut self.ours, sending), (&mut self.theirs, reference)];
        let [ours, theirs] = sides.map(|(connection, sending)| {
            let sql = &statement.sql;
            let mut answer = match sending {
                Sending::Text => wire::text(connection, &statement.text()),
                Sending::Parameters => wire::prepared(connection, sql, &statement.params()),
                Sending::StringParameters => {
                    wire::prepared(connection, sql, &statement.string_params())
                }
            };
            if let (Answer::Rows { rows, .. }, None) = (&mut answer, wire::running_mysql()) {
                rows.iter_mut().for_each(unsign_zeros);
            }
            match (&mut answer, statement.agreement) {
                (Answer::Rows { rows, .. }, Agreement::Set) => rows.sort(),
                (Answer::Rows { rows, .. }, Agreement::Count) => {
                    *rows = vec![rows.len().to_string()]
                }
                (Answer::Failed { message, .. }, _) => message.clear(),
                _ => {}
            }
            answer
        });
        self.compared += 1;
        self.failed += usize::from(matches!(theirs, Answer::Failed { .. }));
        if ours != theirs {
            self.differences.push(format!(
                "{context}\n{} ({sending:?})\n{}\n",
                statement.text(),
                first_difference(&ours, &theirs)
            ));
        }
        ours == theirs && !matches!(ours, Answer::Failed { .. })
    }

    fn run_seed(&mut self, seed: u64) {
        // Some tables span several leaves, and some are large enough for the pool.
        let rows = [40, 40, 40, 1000, 40, 40, 40, 4000][seed as usize % 8];
        let mut generator = Generator::new(seed, rows);
        generator.for_mysql = wire::running_mysql().is_some();
        let [unindexed, definition] = generator.create_table();
        let context = format!("seed {seed}: {definition}");
        self.both("DROP TABLE IF EXISTS t");
        // The reference only scans: by an index, MariaDB finds 0 equal to 0.25.
        self.theirs.query_drop(unindexed).unwrap();
        self.ours.query_drop(definition).unwrap();
        self.both(&generator.fill());
        for round in 0..WRITES_PER_TABLE {
            for _ in 0..READS_PER_TABLE / WRITES_PER_TABLE {
                let statement = generator.read();
                for sending in SENDINGS {
                    self.compare(&statement, sending, &context);
                }
                let plan = wire::text(&mut self.ours, &format!("EXPLAIN {}", statement.text()));
                self.merged +=
                    usize::from(rows > 100 && format!("{plan:?}").contains("index_merge"));
            }
            self.both("BEGIN");
            let statement = generator.write();
            let agreed = self.compare(&statement, SENDINGS[round % SENDINGS.len()], &context);
            let [ours, theirs] = [&mut self.ours, &mut self.theirs]
                .map(|connection| wire::text(connection, "SELECT * FROM t ORDER BY id"));
            if agreed && ours != theirs {
                self.differences.push(format!(
                    "{context}\nafter {}\n{}\n",
                    statement.text(),
                    first_difference(&ours, &theirs)
                ));
            }
            self.both(if agreed && ours == theirs { "COMMIT" } else { "ROLLBACK" });
        }
    }
}

/// MySQL shows a negative zero for a double and MariaDB for a decimal, and neither for the other.
fn unsign_zeros(row: &mut String) {
    let cells = row
        .split('|')
        .map(|cell| if cell.parse() == Ok(0.0) { cell.trim_start_matches('-') } else { cell });
    *row = cells.collect::<Vec<_>>().join("|");
}

fn first_difference(ours: &Answer, theirs: &Answer) -> String {
    match (ours, theirs) {
        (Answer::Rows { rows: ours, .. }, Answer::Rows { rows: theirs, .. }) if ours != theirs => {
            let at = ours.iter().zip(theirs).take_while(|(a, b)| a == b).count();
            format!(
                "row {at}: ours {:?} of {}, theirs {:?} of {}",
                ours.get(at),
                ours.len(),
                theirs.get(at),
                theirs.len()
            )
        }
        _ => format!("ours {:.200}, theirs {:.200}", format!("{ours:?}"), format!("{theirs:?}")),
    }
}

fn random_statements(server: &Login, reference: &Login) {
    let [ours, theirs] = [server, reference].map(|login| wire::fresh(login, "random"));
    let mut pair =
        Pair { ours, theirs, compared: 0, failed: 0, merged: 0, differences: Vec::new() };
    pair.both("SET NAMES utf8mb4, time_zone = '+00:00'");
    if wire::running_mysql().is_none() {
        pair.both(
            "DROP DATABASE random; CREATE DATABASE random COLLATE utf8mb4_general_ci; USE random",
        );
    }
    let seeds = std::env::var("SQL_SEEDS").unwrap_or("0..24".into());
    let (first, last) = seeds.split_once("..").unwrap();
    (first.parse().unwrap()..last.parse().unwrap()).for_each(|seed| pair.run_seed(seed));
    let Pair { compared, failed, merged, differences, .. } = pair;
    assert!(
        differences.is_empty(),
        "{} of {compared} differ:\n{}",
        differences.len(),
        differences.join("\n")
    );
    assert!(
        failed * 10 < compared,
        "{failed} of {compared} statements failed, so too few were compared"
    );
    assert!(merged > 0, "no read of a large table merged indexes");
}

/// sysbench's rows are random, so it fills MariaDB and a dump gives numapool the same.
fn sysbench_queries(server: &Login, mariadb: &Login) {
    mariadb.sql("CREATE DATABASE sbtest");
    run(&mut mariadb.sysbench("oltp_read_only", "--table-size=5000 prepare"));
    let mut dump = tempfile::tempfile().unwrap();
    dump.write_all(run(mariadb.client("mariadb-dump").args(["--databases", "sbtest"])).as_bytes())
        .unwrap();
    dump.rewind().unwrap();
    run(server.client("mariadb").stdin(dump));
    let [mut ours, mut theirs] = [server, mariadb].map(Login::connect);
    let mut rng = fastrand::Rng::with_seed(7);
    let mut queries = vec!["SELECT * FROM sbtest.sbtest1 ORDER BY id".to_owned()];
    for _ in 0..20 {
        let (id, ks) = (rng.u32(1..5000), [(); 10].map(|()| rng.u32(2400..2600)));
        let ids = format!("FROM sbtest.sbtest1 WHERE id BETWEEN {id} AND {}", id + 99);
        let ranges = ks.map(|k| format!("k BETWEEN {k} AND {}", k + 5)).join(" OR ");
        queries.extend([
            format!("SELECT c FROM sbtest.sbtest1 WHERE id={id}"),
            format!("SELECT c {ids}"),
            format!("SELECT SUM(k) {ids}"),
            format!("SELECT c {ids} ORDER BY c"),
            format!("SELECT DISTINCT c {ids} ORDER BY c"),
            format!("SELECT count(k) FROM sbtest.sbtest1 WHERE {ranges}"),
            format!(
                "SELECT id, k, c, pad FROM sbtest.sbtest1 WHERE k IN ({})",
                ks.map(|k| k.to_string()).join(", ")
            ),
            format!("SELECT k FROM sbtest.sbtest1 WHERE k BETWEEN {} AND {}", ks[0], ks[0] + 9),
        ]);
    }
    let mut total = 0;
    for query in queries {
        let [mut ours, mut theirs] =
            [&mut ours, &mut theirs].map(|connection| rows(connection, &query));
        if !query.contains("ORDER BY") {
            ours.sort();
            theirs.sort();
        }
        assert!(ours == theirs, "{query}");
        total += ours.len();
    }
    assert!(total > 10_000);
}

#[test]
fn answers_agree_with_a_real_server() {
    let server = Server::start();
    if let Some(mysql) = wire::running_mysql() {
        return random_statements(&server, &mysql);
    }
    let mariadb = MariaDb::start();
    sysbench_queries(&server, &mariadb);
    random_statements(&server, &mariadb);
}
