//! Scripts whose answers were recorded from a real MySQL: `keys` from 9.6, and the others from 8.4.
//! They cover what MariaDB answers differently.
//!
//! Each line of a script is a statement, and the indented lines after it are its answer. To add one, write the
//! statement and run `MYSQL_PORT=3306 cargo test --test sql -- --ignored record`.

use std::fs;
use std::path::PathBuf;

use mysql::Conn;

use crate::support::Server;
use crate::wire::{self, Answer};

const SCRIPTS: [&str; 4] = ["keys", "reads", "writes", "schemas"];

fn path(script: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/sql/answers", &format!("{script}.txt")].iter().collect()
}

/// Each statement of a script with its recorded answer.
fn cases(script: &str) -> Vec<(String, String)> {
    let mut cases: Vec<(String, String)> = Vec::new();
    for line in fs::read_to_string(path(script)).unwrap().lines() {
        match cases.last_mut() {
            Some((_, answer)) if line.starts_with("  ") => *answer += &format!("{line}\n"),
            _ => cases.push((line.into(), String::new())),
        }
    }
    cases
}

fn ask(connection: &mut Conn, sql: &str) -> String {
    match wire::text(connection, sql) {
        Answer::Rows { names, rows } => {
            [names.join("|")].iter().chain(&rows).map(|row| format!("  |{row}|\n")).collect()
        }
        Answer::Done { affected: 0, insert_id: 0 } => String::new(),
        Answer::Done { affected, insert_id } => format!("  affected {affected}, id {insert_id}\n"),
        Answer::Failed { code, .. } => format!("  error {code}\n"),
    }
}

#[test]
fn every_answer_is_the_one_mysql_gave() {
    let server = Server::start();
    let mut differences = String::new();
    for script in SCRIPTS {
        let mut connection = wire::fresh(&server, "answers");
        for (sql, expected) in cases(script) {
            let found = ask(&mut connection, &sql);
            if found != expected {
                differences += &format!("{sql}\nMySQL:\n{expected}numapool:\n{found}\n");
            }
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
#[ignore = "rewrites the scripts from the MySQL at MYSQL_PORT"]
fn record() {
    let mysql = wire::running_mysql().expect("set MYSQL_PORT");
    for script in SCRIPTS {
        let mut connection = wire::fresh(&mysql, "answers");
        let recorded: String = cases(script)
            .iter()
            .map(|(sql, _)| format!("{sql}\n{}", ask(&mut connection, sql)))
            .collect();
        fs::write(path(script), recorded).unwrap();
    }
}
