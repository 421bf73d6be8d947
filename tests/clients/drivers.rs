//! Each driver does an application's work on numapool and on MariaDB, and must see the same.

use std::fs;
use std::process::Command;

use mysql::prelude::Queryable;
use mysql::{Row, TxOpts, Value};

use crate::load_shop;
use crate::support::{Login, MariaDb, Server, run};

/// `work` gives a line for each thing that it saw.
fn same_as_mariadb(least_lines: usize, work: impl Fn(&Login) -> String) {
    let (server, mariadb) = (Server::start(), MariaDb::start());
    let [ours, theirs] = [&*server, &*mariadb].map(|login| {
        load_shop(login);
        work(login)
    });
    ours.lines().zip(theirs.lines()).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    assert!(ours.lines().count() >= least_lines && ours == theirs, "{ours}");
}

fn script(command: &mut Command, login: &Login) -> String {
    run(command.args([&login.port.to_string(), &login.password]))
}

#[test]
fn the_mariadb_client() {
    let statements = "USE shop; SELECT DATABASE(); SHOW TABLES; SELECT * FROM makers ORDER BY name; \
        SELECT id, price * 2 AS twice, size, created FROM products WHERE title LIKE 'CAFE%'; \
        UPDATE stock SET quantity = quantity + 1; SELECT store, SUM(quantity) FROM stock GROUP BY store";
    same_as_mariadb(30, |login| run(login.client("mariadb").args(["--table", "-e", statements])));
}

#[test]
fn pymysql_sqlalchemy_and_pandas() {
    // Debian's own Python is the one that has its packages.
    same_as_mariadb(25, |login| {
        script(Command::new("/usr/bin/python3").arg("tests/clients/python_drivers.py"), login)
    });
}

#[test]
fn the_rust_driver() {
    same_as_mariadb(10, |login| {
        let (mut connection, mut seen) = (login.connect(), Vec::<Row>::new());
        connection.select_db("shop").unwrap();
        for key in [
            Value::Int(1),
            Value::UInt(2),
            Value::Float(1.0),
            Value::Double(1.5),
            "2".into(),
            Value::NULL,
        ] {
            seen.extend(
                connection
                    .exec("SELECT id, title, price, created FROM products WHERE id = ?", (key,))
                    .unwrap(),
            );
        }
        for keep in [false, true] {
            let mut transaction = connection.start_transaction(TxOpts::default()).unwrap();
            transaction
                .exec_batch("INSERT INTO stock VALUES (?, ?, 1)", [("east", 1), ("west", 2)])
                .unwrap();
            if keep { transaction.commit() } else { transaction.rollback() }.unwrap();
            seen.extend(connection.query("SELECT * FROM stock ORDER BY store").unwrap());
        }
        seen.into_iter().map(|row| format!("{:?}\n", row.unwrap())).collect()
    });
}

#[test]
#[ignore = "installs a package from npm; make test-full"]
fn node_mysql2() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["package.json", "package-lock.json", "driver.mjs"] {
        fs::copy(format!("tests/clients/node/{name}"), directory.path().join(name)).unwrap();
    }
    run(Command::new("npm").args(["ci", "--ignore-scripts", "--no-audit"]).current_dir(&directory));
    same_as_mariadb(15, |login| {
        script(Command::new("node").arg(directory.path().join("driver.mjs")), login)
    });
}

#[test]
#[ignore = "needs a JDK; make test-full"]
fn mariadb_jdbc() {
    let arguments =
        ["-cp", "/usr/share/java/mariadb-java-client.jar", "tests/clients/JdbcDriver.java"];
    same_as_mariadb(20, |login| script(Command::new("java").args(arguments), login));
}
