//! Writes whose cost should follow what they change, and not what lies beside it.

use fastrand::Rng;
use mysql::Conn;
use mysql::prelude::Queryable;

use crate::common::Table;
use crate::driver::{fill, latencies, served};
use crate::rivals::{self, Rivals, seconds};
use crate::support::Login;
use crate::writes::{commits, medians, pair, pairs};

fn connect(login: &Login) -> Conn {
    let mut connection = login.connect();
    connection.query_drop("USE writes").unwrap();
    connection
}

/// Has each server run `setup` once, and then take turns at `work`.
fn compare(
    rivals: &Rivals,
    table: &mut Table,
    title: &str,
    setup: impl Fn(&mut Conn),
    work: impl Fn(&mut Conn),
) {
    let mut connections = rivals.logins().map(connect);
    connections.iter_mut().for_each(&setup);
    let turn = |connection: &mut Conn| {
        rivals.settle();
        1e3 * seconds(|| work(connection))
    };
    pair(table, title, medians(|| connections.each_mut().map(turn)));
}

pub fn shapes(rivals: &mut Rivals) {
    let mut table = pairs("server-writes", "Writes");
    rivals.load(1, 10_000);
    commits(rivals, &mut table);
    for login in rivals.logins() {
        login.sql("DROP DATABASE IF EXISTS writes; CREATE DATABASE writes");
    }
    beside_a_large_value(rivals, &mut table);
    one_column_of_many(rivals, &mut table);
    scattered_inserts(rivals, &mut table);
    beside_other_tables(rivals, &mut table);
    for login in rivals.logins() {
        login.sql("DROP DATABASE writes");
    }
}

fn beside_a_large_value(rivals: &Rivals, table: &mut Table) {
    let setup = |connection: &mut Conn| {
        let create = "CREATE TABLE files (id INT PRIMARY KEY, hits INT, body LONGBLOB)";
        connection.query_drop(create).unwrap();
        let body = vec![b'x'; 50_000_000];
        connection.exec_drop("INSERT INTO files VALUES (1, 0, ?)", (body,)).unwrap();
    };
    let update = "UPDATE files SET hits = hits + 1 WHERE id = 1";
    let work = |connection: &mut Conn| (0..10).for_each(|_| connection.query_drop(update).unwrap());
    compare(rivals, table, "10 updates of an INT beside a 50 MB value, ms", setup, work);
}

fn one_column_of_many(rivals: &Rivals, table: &mut Table) {
    let setup = |connection: &mut Conn| {
        let columns: String = (1..1000).map(|column| format!(", c{column} INT")).collect();
        let row = |id, _: &mut Rng| format!("({id}{})", ",7".repeat(999));
        fill(connection, "wide", &format!("(id INT PRIMARY KEY{columns})"), 10_000, row);
    };
    let work =
        |connection: &mut Conn| connection.query_drop("UPDATE wide SET c500 = c500 + 1").unwrap();
    compare(rivals, table, "Updating one column of 1,000 in 10,000 rows, ms", setup, work);
}

fn scattered_inserts(rivals: &Rivals, table: &mut Table) {
    let row = |number, random: &mut Rng| format!("('{}', {number}, 'a note')", uuid(random));
    let definition = "(id CHAR(36) PRIMARY KEY, n INT, note VARCHAR(40))";
    let setup = |connection: &mut Conn| fill(connection, "events", definition, 100_000, row);
    let work = |connection: &mut Conn| {
        let random = &mut Rng::new();
        connection.query_drop("BEGIN").unwrap();
        for number in 0..5000 {
            connection
                .query_drop(format!("INSERT INTO events VALUES {}", row(number, random)))
                .unwrap();
        }
        connection.query_drop("COMMIT").unwrap();
    };
    compare(rivals, table, "5,000 one-row inserts of UUID keys in a transaction, ms", setup, work);
}

fn beside_other_tables(rivals: &Rivals, table: &mut Table) {
    let insert = "INSERT INTO writes.other_0 (n) VALUES (?)";
    for tables in [0..100, 100..10_000] {
        for mut connection in rivals.logins().map(connect) {
            for number in tables.clone() {
                let columns = "id INT PRIMARY KEY AUTO_INCREMENT, n INT";
                connection.query_drop(format!("CREATE TABLE other_{number} ({columns})")).unwrap();
            }
        }
        let clients =
            |login: &Login| served(latencies(login, 1, insert, |r| vec![r.i32(..).into()]));
        let title = format!("CPU for a committed INSERT among {} tables, us", tables.end);
        pair(table, &title, rivals::medians(&rivals.measure(clients), 2));
    }
}

fn uuid(random: &mut Rng) -> String {
    [8, 4, 4, 4, 12]
        .map(|digits| (0..digits).map(|_| random.digit(16)).collect::<String>())
        .join("-")
}
