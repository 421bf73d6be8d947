//! A server that has too few file descriptors.

use std::time::Duration;

use mysql::Conn;

use crate::raw::Raw;
use crate::support::{Server, rows, wait_for};

const TWO_WORKERS: &str = "placement = { nodes = 0, workers_per_node = 2 }";

#[test]
fn a_low_limit_caps_connections() {
    let server = Server::under(&["prlimit", "--nofile=128"], TWO_WORKERS);
    let limit = server.metric("numapool_connections_limit", &[]) as usize;
    let _held: Vec<Conn> = (0..limit).map(|_| server.connect()).collect();
    assert_eq!(Raw::open(server.port).error(), 1040);
}

#[test]
fn running_out_does_not_spin_and_loses_no_waiting_client() {
    let server = Server::with_config(TWO_WORKERS);
    let mut connected = server.connect();
    let cpu_seconds = || server.metric("numapool_process_cpu_seconds", &[]);
    let before = cpu_seconds();
    server.process.set_limit("--nofile=3:");
    let mut waiting = Raw::open(server.port);
    wait_for("the failed accept", || {
        server.process.output().contains("cannot accept").then_some(())
    });
    std::thread::sleep(Duration::from_secs(1));
    connected.ping().unwrap();
    server.process.set_limit("--nofile=128:");
    assert_eq!(waiting.scramble().len(), 20);
    assert!(cpu_seconds() - before < 0.3);
}

/// A new socket goes to the worker that has none, and that worker has yet to open its epoll.
#[test]
fn a_client_that_gets_the_last_descriptor_is_served() {
    let server = Server::with_config(TWO_WORKERS);
    server.wait_for_metric("numapool_sockets", 1.0);
    let epolls =
        || server.process.descriptors().values().filter(|file| file.contains("eventpoll")).count();
    let (open, before) = (server.process.descriptors(), epolls());
    // Two stay free, since the HTTP thread may have claimed one while it waits. An epoll takes three.
    let limit = (0..).filter(|number| !open.contains_key(number)).nth(2).unwrap();
    server.process.set_limit(&format!("--nofile={limit}:"));

    let mut connection = server.connect();
    assert_eq!(rows(&mut connection, "SELECT 1"), ["1"]);
    assert_eq!(epolls(), before, "there was room for another epoll after all");
}
