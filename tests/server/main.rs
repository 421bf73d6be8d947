//! The server, tested from outside with real clients and with raw packets.

#[path = "../support/allocations.rs"]
mod allocations;
mod bench;
mod budget;
mod codec;
mod compression;
mod cursors;
mod descriptors;
mod durability;
mod fairness;
mod generate;
mod holdings;
mod limits;
mod memory;
mod metrics;
mod overload;
mod protocol;
mod raw;
mod recovery;
mod reload;
mod running;
mod security;
mod shares;
mod soak;
mod startup;
#[path = "../support/mod.rs"]
mod support;
mod sysbench;
mod visibility;

use mysql::Conn;
use mysql::prelude::Queryable;

use crate::support::Login;

/// Makes `app.t` with the ids 1 to `rows`, where `k` is twice the id and `c` is [`text_of`] it.
fn table(login: &Login, rows: u32) -> Conn {
    let mut connection = login.connect();
    let create =
        "CREATE DATABASE app; USE app; CREATE TABLE t (id INT PRIMARY KEY, k INT, c VARCHAR(200))";
    connection.query_drop(create).unwrap();
    for ids in (1..=rows).collect::<Vec<_>>().chunks(5000) {
        let values: Vec<_> =
            ids.iter().map(|&id| format!("({id},{},'{}')", 2 * id, text_of(id))).collect();
        connection.query_drop(format!("INSERT INTO t VALUES {}", values.join(","))).unwrap();
    }
    connection
}

fn text_of(id: u32) -> String {
    format!("{id:0>120}")
}

/// The code of the server's error.
#[track_caller]
fn code<T: std::fmt::Debug>(result: mysql::Result<T>) -> u16 {
    match result {
        Err(mysql::Error::MySqlError(error)) => error.code,
        other => panic!("expected an error from the server: {other:?}"),
    }
}
