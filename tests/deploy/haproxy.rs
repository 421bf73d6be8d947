//! Two servers behind a real HAProxy.

use std::fs;
use std::process::Command;

use mysql::Conn;

use crate::adapted;
use crate::support::{Background, Login, Server, free_port, rows, wait_for};

#[test]
fn new_connections_are_served_while_one_server_stops() {
    let [mut first, second] = ["first", "second"].map(|name| {
        let server = Server::with_config("server.drain_notice = '3s'");
        server.sql(&format!(
            "CREATE DATABASE d; CREATE TABLE d.t (name TEXT); INSERT INTO d.t VALUES ('{name}')"
        ));
        server
    });
    let balanced = Login::root(free_port());
    let ports = |server: &Server| format!(":{} port {}", server.port, server.metrics_port);
    let swaps = [
        (":3306\n", format!(":{}\n", balanced.port)),
        (":3307 port 9307", ports(&first)),
        (":3308 port 9308", ports(&second)),
    ];
    fs::write(first.path("haproxy.cfg"), adapted("haproxy/haproxy.cfg", &swaps)).unwrap();
    let _haproxy = Background::start(
        Command::new("haproxy").args(["-db", "-f"]).arg(first.path("haproxy.cfg")),
    );
    wait_for("HAProxy", || Conn::new(balanced.options()).ok());

    let ask = || rows(&mut balanced.connect(), "SELECT name FROM d.t").remove(0);
    for name in ["first", "second"] {
        wait_for("both servers to answer", || (ask() == name).then_some(()));
    }
    first.process.signal("TERM");
    wait_for("the server to stop", || {
        (0..10).for_each(|_| drop(ask()));
        first.process.has_ended().then_some(())
    });
    assert!(first.process.wait().success());
    assert!((0..100).all(|_| ask() == "second"));
}
