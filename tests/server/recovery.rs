//! What an operator sees of a crash, of damage and of a failing disk, and the commands that help.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use mysql::prelude::Queryable;

use crate::security::user;
use crate::support::{Server, numapool, rows, run, try_run, wait_for};
use crate::{code, table};

const COUNTS: &str = "SELECT COUNT(*) FROM app.t; SELECT COUNT(*) FROM app.other";

/// A stopped server with 10,000 rows in `t`, which has the first file, and one in `other`.
fn with_two_tables() -> Server {
    let mut server = Server::start();
    let other = "CREATE TABLE other (id INT PRIMARY KEY); INSERT INTO other VALUES (1)";
    table(&server, 10_000).query_drop(other).unwrap();
    server.process.kill();
    server
}

/// Starts another server on the directory `name` in the folder of `server`.
fn serve_copy(server: &Server, name: &str) -> Server {
    let dir = Server::folder("");
    Server::launch(numapool(dir.path()).args(["serve", "--data-dir"]).arg(server.path(name)), dir)
}

#[test]
fn only_an_unclean_stop_is_logged() {
    let mut server = with_two_tables();
    server.restart();
    assert!(server.process.output().contains("the last stop was unclean"));
    assert_eq!(server.sql(COUNTS), "10000\n1\n");
    server.stop();
    server.restart();
    assert!(!server.process.output().contains("WARN"));
}

#[test]
fn damage_is_named_costs_one_table_and_can_be_salvaged() {
    let mut server = with_two_tables();
    assert!(run(numapool(server.dir.path()).arg("check")).contains("app.t: 10000 rows"));
    let file = server.path("data/table-0-0.rows");
    let mut bytes = fs::read(&file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&file, bytes).unwrap();

    server.restart();
    let error = server.try_sql("SELECT COUNT(*) FROM app.t").unwrap_err();
    for told in [&error, &server.process.output()] {
        assert!(told.contains("app.t") && told.contains("table-0-0.rows"), "{told}");
    }
    assert_eq!(server.metric("numapool_damaged_tables", &[]), 1.0);
    assert_eq!(server.sql("INSERT INTO app.other VALUES (2); SELECT * FROM app.other"), "1\n2\n");
    for command in [&["check"][..], &["backup", "copy"]] {
        let error = try_run(numapool(server.dir.path()).args(command)).unwrap_err();
        assert!(error.contains("damaged"), "{error}");
    }

    assert_eq!(fs::read_dir(server.path("copy")).unwrap().count(), 0);

    run(numapool(server.dir.path()).args(["check", "--salvage", "salvaged"]));
    let salvaged = serve_copy(&server, "salvaged");
    assert_eq!(salvaged.sql("SELECT COUNT(*) FROM app.other"), "2\n");
    let sound = "SELECT COUNT(*) BETWEEN 8000 AND 9999, MIN(k = 2 * id) FROM app.t_partial";
    assert_eq!(salvaged.sql(sound), "1\t1\n");

    server.sql("DROP TABLE app.t");
    server.wait_for_metric("numapool_damaged_tables", 0.0);
}

#[test]
fn a_backup_beside_writes_is_of_one_moment_and_starts_as_it_is() {
    let server = Server::start();
    let mut writer = table(&server, 3000);
    writer
        .query_drop("CREATE TABLE floats (x FLOAT); INSERT INTO floats VALUES (1000001)")
        .unwrap();
    user(&server, "add reader", "a-secret").unwrap();
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                writer
                    .query_drop(
                        "UPDATE t SET k = k + 1, c = CONCAT(k, 'so that the file is rewritten')",
                    )
                    .unwrap();
            }
        });
        let copies = ["first", "second", "third"].map(|name| {
            let before = server.sql("SELECT k FROM app.t WHERE id = 1");
            (name, before, try_run(numapool(server.dir.path()).args(["backup", name])))
        });
        is_done.store(true, Relaxed);
        for (name, before, outcome) in copies {
            outcome.unwrap();
            let copy = serve_copy(&server, name);
            let reader = copy.as_user("reader", "a-secret");
            let whole = format!(
                "SELECT COUNT(*), COUNT(DISTINCT k - 2 * id), MIN(k) >= {before} FROM app.t"
            );
            assert_eq!(reader.sql(&whole), "3000\t1\t1\n");
            assert_eq!(reader.sql("SELECT x + 0e0 FROM app.floats"), "1000001\n");
        }
    });
    let again = try_run(numapool(server.dir.path()).args(["backup", "first"])).unwrap_err();
    assert!(again.contains("not empty"), "{again}");
}

#[test]
fn a_commit_that_may_have_reached_the_disk_is_not_called_a_failure() {
    let failing_syncs = "--inject=fdatasync:error=EIO:when=30+";
    let strace = [
        "strace",
        "--daemonize",
        "--follow-forks",
        "--output=trace",
        "--trace=fdatasync",
        failing_syncs,
    ];
    let mut server = Server::under(&strace, "");
    let mut connection = table(&server, 0);
    let insert = |id: u32| connection.query_drop(format!("INSERT INTO t (id) VALUES ({id})")).err();
    let (acknowledged, error) =
        (0..).map(insert).enumerate().find_map(|(id, error)| Some((id, error?))).unwrap();
    assert!(!matches!(error, mysql::Error::MySqlError(_)), "{error}");
    wait_for("the log", || server.process.output().contains("outcome is unknown").then_some(()));
    server.wait_for_metric("numapool_writes_refused", 1.0);
    assert_eq!(server.metric("numapool_commit_failures_total", &[]), 1.0);

    let mut connection = server.connect();
    assert_eq!(code(connection.query_drop("INSERT INTO app.t (id) VALUES (-1)")), 1030);
    assert_eq!(rows(&mut connection, "SELECT COUNT(*) FROM app.t"), [acknowledged.to_string()]);
    server.restart();
    let kept = server.sql("SELECT COUNT(*), MIN(id) FROM app.t");
    assert_eq!(kept, format!("{}\t0\n", acknowledged + 1));
    assert_eq!(server.metric("numapool_writes_refused", &[]), 0.0);
}

#[test]
fn a_first_start_makes_its_folders_under_one_that_it_may_not_list() {
    let dir = Server::folder("");
    let (closed, open) = (dir.path().join("closed"), dir.path().join("closed/open"));
    fs::create_dir_all(&open).unwrap();
    fs::set_permissions(&closed, Permissions::from_mode(0o311)).unwrap();
    // Root keeps to a folder's mode only without its capabilities.
    let is_root = dir.path().metadata().unwrap().uid() == 0;
    let mut wrapper = vec!["env", "NUMAPOOL_DATA_DIR=closed/open/new/data"];
    wrapper.extend(
        ["setpriv", "--bounding-set=-all", "--inh-caps=-all"].into_iter().filter(|_| is_root),
    );
    let server = Server::under_in(&wrapper, dir);
    server.sql("CREATE DATABASE app");
    assert!(open.join("new/data/journal").exists());
    fs::set_permissions(&closed, Permissions::from_mode(0o700)).unwrap();
}
