//! Default dumps restore unedited.

use std::fs::File;
use std::process::Command;
use std::thread;

use mysql::prelude::Queryable;
use mysql::{Row, Value};
use tempfile::NamedTempFile;

use crate::protocol::MYSQL;
use crate::support::{Login, MariaDb, PASSWORD, Server, run};
use crate::{load_shop, pipe};

fn dump(login: &Login, arguments: &[&str]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    run(login.client("mariadb-dump").args(arguments).stdout(File::create(&file).unwrap()));
    file
}

/// The bytes of every row of the shop.
fn contents(login: &Login) -> Vec<Vec<Value>> {
    let mut connection = login.connect();
    connection.query_drop("USE shop; SET time_zone = '+00:00', foreign_key_checks = 0").unwrap();
    let mut found = Vec::new();
    for table in ["makers", "products", "stock", "`odd ``name`", "nothing"] {
        found.extend(
            connection.query_map(format!("SELECT * FROM {table} ORDER BY 1"), Row::unwrap).unwrap(),
        );
    }
    assert_eq!(found.len(), 12);
    found
}

#[test]
fn dumps_go_from_mariadb_to_numapool_and_back() {
    let (mariadb, server, restored) = (MariaDb::start(), Server::start(), Server::start());
    load_shop(&mariadb);
    let original = contents(&mariadb);
    pipe(&server, None, dump(&mariadb, &["--databases", "shop"]));
    assert_eq!(contents(&server), original);

    let backup = dump(&server, &["--single-transaction", "shop"]);
    mariadb.sql("DROP DATABASE shop");
    for login in [&*mariadb, &*restored] {
        login.sql("CREATE DATABASE shop");
        pipe(login, Some("shop"), &backup);
        assert_eq!(contents(login), original);
        // Keys, collations and defaults came along too.
        let add = |name| {
            login.try_sql(&format!(
                "SET foreign_key_checks = 0; INSERT INTO shop.makers (name) VALUES ('{name}')"
            ))
        };
        add("new").unwrap();
        assert_eq!(login.sql("SELECT id, country FROM shop.makers WHERE name = 'NEW'"), "4\tSE\n");
        assert!(add("akesson").unwrap_err().contains("1062"));
    }
}

/// The file is what MySQL 9.6's `mysqldump shop` wrote after `shop.sql`.
#[test]
fn a_mysqldump_file_restores_over_existing_tables() {
    let mut server = Server::start();
    load_shop(&server);
    let original = contents(&server);
    server.sql("DELETE FROM shop.stock");
    pipe(&server, Some("shop"), "tests/clients/mysqldump.sql");
    server.restart();
    assert_eq!(contents(&server), original);
    assert!(server.try_sql("DELETE FROM shop.makers").unwrap_err().contains("foreign_key_checks"));
}

#[test]
fn a_dump_of_all_databases_restores() {
    let (server, restored) = (Server::start(), Server::start());
    load_shop(&server);
    assert_eq!(server.sql("SHOW DATABASES"), "information_schema\nshop\n");
    pipe(&restored, None, dump(&server, &["--all-databases", "--routines", "--events"]));
    assert_eq!(contents(&restored), contents(&server));
}

#[test]
#[ignore = "needs MySQL's own clients"]
fn mysqldump_finds_all_databases_too() {
    let (server, restored) = (Server::start(), Server::start());
    load_shop(&server);
    let file = NamedTempFile::new().unwrap();
    let mut mysqldump = Command::new(format!("{MYSQL}/bin/mysqldump"));
    mysqldump.args(["--no-defaults", "--host=127.0.0.1", "--user=root", "--all-databases"]);
    mysqldump.arg(format!("--port={}", server.port)).arg(format!("--password={PASSWORD}"));
    run(mysqldump.stdout(File::create(&file).unwrap()));
    pipe(&restored, None, file);
    assert_eq!(contents(&restored), contents(&server));
    dump(&restored, &["--all-databases"]);
}

#[test]
fn a_dump_has_every_digit_of_a_float() {
    let (server, restored) = (Server::start(), Server::start());
    server.sql("CREATE DATABASE app; CREATE TABLE app.t (x FLOAT PRIMARY KEY)");
    let mut rng = fastrand::Rng::with_seed(1);
    let random = std::iter::repeat_with(|| f32::from_bits(rng.u32(..))).filter(|x| x.is_finite());
    // The shortest digits of the last become another FLOAT on their way through a double.
    let edges = [1_000_001.0, 1_000_002.0, 0.1, f32::MAX, f32::MIN, 1e-45, 7.038531e-26];
    let mut floats: Vec<f32> = random.take(2000).chain(edges).collect();
    floats.sort_by(f32::total_cmp);
    let rows = vec!["(?)"; floats.len()].join(",");
    server.connect().exec_drop(format!("INSERT INTO app.t VALUES {rows}"), floats.clone()).unwrap();
    pipe(&restored, None, dump(&server, &["--databases", "app"]));
    let found: Vec<f32> = restored.connect().exec("SELECT x FROM app.t ORDER BY x", ()).unwrap();
    assert_eq!(found, floats);
    assert_eq!(restored.sql("SELECT x FROM app.t WHERE x = 1000001"), "1000000\n");
}

#[test]
fn a_value_that_doubles_in_a_dump_restores_and_one_that_could_not_is_refused() {
    let (server, restored) = (Server::start(), Server::start());
    server.sql("CREATE DATABASE app; CREATE TABLE app.t (a LONGTEXT, b LONGTEXT, c LONGTEXT)");
    let quotes = "'".repeat(43 << 20);
    let mut connection = server.connect();
    connection.exec_drop("INSERT INTO app.t (a) VALUES (?)", (&quotes,)).unwrap();
    let refused =
        connection.exec_drop("INSERT INTO app.t VALUES (?, ?, ?)", (&quotes, &quotes, &quotes));
    assert!(refused.unwrap_err().to_string().contains("1118"));

    let large = "--max-allowed-packet=1G";
    let file = dump(&server, &[large, "--databases", "app"]);
    run(restored.client("mariadb").arg(large).stdin(File::open(file).unwrap()));
    let found: Vec<String> = restored.connect().query("SELECT a FROM app.t").unwrap();
    assert!(found == [quotes]);
}

#[test]
fn a_backup_under_writes_is_of_one_moment() {
    let (server, restored) = (Server::start(), Server::start());
    server.sql("CREATE DATABASE app; CREATE TABLE app.a (n INT); CREATE TABLE app.b (n INT)");
    let mut connection = server.connect();
    let mut write = || {
        connection
            .query_drop("BEGIN; INSERT INTO app.a VALUES (1); INSERT INTO app.b VALUES (1); COMMIT")
            .unwrap()
    };
    write();
    let backup = thread::scope(|scope| {
        let backup = scope.spawn(|| dump(&server, &["--single-transaction", "--databases", "app"]));
        while !backup.is_finished() {
            write();
        }
        backup.join().unwrap()
    });
    pipe(&restored, None, backup);
    let [a, b] = ["a", "b"].map(|table| restored.sql(&format!("SELECT COUNT(*) FROM app.{table}")));
    assert!(a == b && a != "0\n", "{a} {b}");
}
