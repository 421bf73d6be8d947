//! Clients that use the Rust driver.

use std::thread;
use std::time::Instant;

use fastrand::Rng;
use mysql::prelude::Queryable;
use mysql::{Conn, Value};

use crate::common::quantile;
use crate::rivals::{SAMPLE_TIME, Served, seconds};
use crate::support::Login;

/// Has each of `clients` threads make `request` again and again, and gives each latency in ms.
pub fn repeat(
    login: &Login,
    clients: u64,
    request: impl Fn(&mut Conn, &mut Rng) + Sync,
) -> Vec<f64> {
    let began = Instant::now();
    let client = || {
        let (mut connection, mut random, mut times) = (login.connect(), Rng::new(), Vec::new());
        while times.is_empty() || began.elapsed() < SAMPLE_TIME {
            times.push(1e3 * seconds(|| request(&mut connection, &mut random)));
        }
        times
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..clients).map(|_| scope.spawn(client)).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

/// Repeats `sql`, which each connection prepares once.
pub fn latencies(
    login: &Login,
    clients: u64,
    sql: &str,
    params: impl Fn(&mut Rng) -> Vec<Value> + Sync,
) -> Vec<f64> {
    repeat(login, clients, |connection, random| connection.exec_drop(sql, params(random)).unwrap())
}

pub fn served(times: Vec<f64>) -> Served {
    Served { queries: times.len() as f64, p95_ms: quantile(times, 0.95) }
}

/// Makes `table` with a multiple of 1,000 rows.
pub fn fill(
    connection: &mut Conn,
    table: &str,
    definition: &str,
    rows: u32,
    row: impl Fn(u32, &mut Rng) -> String,
) {
    connection.query_drop(format!("CREATE TABLE {table} {definition}")).unwrap();
    let random = &mut Rng::with_seed(1);
    for first in (0..rows).step_by(1000) {
        let values: Vec<_> = (first..first + 1000).map(|id| row(id, random)).collect();
        connection.query_drop(format!("INSERT INTO {table} VALUES {}", values.join(","))).unwrap();
    }
}
