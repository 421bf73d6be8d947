//! What an application sends: text queries on columns of mixed types, and short-lived handles.

use fastrand::Rng;
use mysql::Conn;
use mysql::prelude::Queryable;

use crate::driver::{fill, repeat, served};
use crate::rivals::{Rivals, comparison};

const ORDERS: u32 = 200_000;
const CUSTOMERS: u32 = 2000;
const CLIENTS: u64 = 16;

fn load(connection: &mut Conn) {
    connection.query_drop("CREATE DATABASE shop COLLATE utf8mb4_general_ci").unwrap();
    let orders = "(id BIGINT UNSIGNED PRIMARY KEY, customer INT NOT NULL, code CHAR(12) NOT NULL, \
        placed DATETIME(3) NOT NULL, price DECIMAL(12,2), weight DOUBLE, state ENUM('new','paid'), \
        note VARCHAR(80), UNIQUE KEY (code), KEY (customer, placed))";
    fill(connection, "shop.orders", orders, ORDERS, |id, random| {
        let [customer, month, day, hour, millis, cents, state] =
            [CUSTOMERS, 12, 28, 24, 1000, 10_000_000, 2].map(|limit| random.u32(1..=limit));
        let placed = format!("2020-{month}-{day} {}:30:00.{:03}", hour - 1, millis - 1);
        let (price, weight) = (f64::from(cents) / 100.0, random.f64());
        let note = if id % 3 == 0 { "NULL".into() } else { format!("'café {}'", random.u32(..)) };
        format!("({id},{customer},'C{id}','{placed}',{price},{weight},{state},{note})")
    });
    fill(connection, "shop.pages", "(id INT PRIMARY KEY, body MEDIUMTEXT)", 1000, |id, _| {
        format!("({id},'{}')", "x".repeat(10_000))
    });
}

fn hundred(columns: &str, random: &mut Rng) -> String {
    let first = random.u32(..ORDERS - 100);
    format!("SELECT {columns} FROM shop.orders WHERE id BETWEEN {first} AND {}", first + 99)
}

fn orders_where(test: String) -> String {
    format!("SELECT * FROM shop.orders WHERE {test}")
}

pub fn requests(rivals: &mut Rivals) {
    type Query = (&'static str, fn(&mut Rng) -> String);
    rivals.logins().into_iter().for_each(|login| load(&mut login.connect()));
    let queries: [Query; 7] = [
        ("A row, with NOW()", |r| {
            orders_where(format!("id = {} AND placed < NOW()", r.u32(..ORDERS)))
        }),
        ("OR of two indexes", |r| {
            orders_where(format!("id = {} OR code = 'c{}'", r.u32(..ORDERS), r.u32(..ORDERS)))
        }),
        ("A customer's latest 20", |r| {
            orders_where(format!(
                "customer = {} ORDER BY placed DESC LIMIT 20",
                r.u32(1..=CUSTOMERS)
            ))
        }),
        ("50 rows by LIKE 'prefix%'", |r| {
            orders_where(format!("code LIKE 'c{}%' LIMIT 50", r.u32(200..2000)))
        }),
        ("100 rows of mixed types", |random| hundred("*", random)),
        ("100 rows of expressions", |random| {
            hundred("price * 2 + 1, COALESCE(note, code)", random)
        }),
        ("A 10 kB value", |r| format!("SELECT body FROM shop.pages WHERE id = {}", r.u32(..1000))),
    ];
    let mut table = comparison("server-application", "Requests");
    for (title, sql) in queries {
        let request =
            |connection: &mut Conn, random: &mut Rng| connection.query_drop(sql(random)).unwrap();
        rivals.compare(&mut table, title, |login| served(repeat(login, CLIENTS, request)));
    }
    let once = |connection: &mut Conn, random: &mut Rng| {
        let statement = connection.prep("SELECT code FROM shop.orders WHERE id = ?").unwrap();
        connection.exec_drop(&statement, (random.u32(..ORDERS),)).unwrap();
        connection.close(statement).unwrap();
    };
    rivals.compare(&mut table, "Prepare, execute, close", |login| {
        served(repeat(login, CLIENTS, once))
    });
    rivals.compare(&mut table, "A new connection", |login| {
        served(repeat(login, 1, |_, _| drop(login.connect())))
    });
}
