//! What one prepared point select costs the server, in allocations and in system calls.

use std::fs;

use numapool::server::{Config, Overrides, RootPassword, Startup};
use tempfile::TempDir;

use crate::raw::{DEPRECATE_EOF, Raw};
use crate::support::{Login, PASSWORD, Server, wait_for};
use crate::{allocations, table, text_of};

const QUERIES: u32 = 1000;

/// Gives a function that runs [`QUERIES`] point selects and checks each answer.
fn point_selects(login: &Login) -> impl FnMut() + use<> {
    drop(table(login, QUERIES));
    let mut client = Raw::root(login.port, DEPRECATE_EOF);
    let statement = client.prepare("SELECT c FROM app.t WHERE id=?");
    move || {
        for id in 1..=QUERIES {
            let params = [&[0, 1, 8, 0][..], &u64::from(id).to_le_bytes()].concat();
            let reply = client.execute(statement, &params).until_end();
            assert_eq!(reply[2][3..], *text_of(id).as_bytes());
        }
    }
}

#[test]
fn a_prepared_point_select_allocates_nothing() {
    let dir = TempDir::new().unwrap();
    let (data_dir, listen) = (Some(dir.path().join("data")), Some("127.0.0.1:0".to_owned()));
    let mut config =
        Config::load(None, &Overrides { data_dir, listen, metrics_listen: None }).unwrap();
    config.topology = config.topology.with_workers(1);
    let root = RootPassword::Given(PASSWORD.to_owned());
    let server = Startup::new(config).unwrap().serve(root, |_, _| {}, |_, _| Ok(())).unwrap();
    let mut run = point_selects(&Login::root(server.address().port()));
    run();
    let warm = allocations::on_workers();
    run();
    assert!(warm > 0, "the allocator sees the workers");
    assert_eq!(allocations::on_workers() - warm, 0);
    server.drain();
}

#[test]
fn a_prepared_point_select_is_one_read_and_one_write() {
    let strace =
        ["strace", "--daemonize", "--follow-forks", "--output-separately", "--output=trace"];
    let mut server =
        Server::under(&strace, "placement = { nodes = 0, workers_per_node = 1 }\nspin.max = 0");
    let threads = fs::read_dir(format!("/proc/{}/task", server.process.pid())).unwrap().flatten();
    let mut threads = threads.filter(|thread| {
        fs::read(thread.path().join("comm")).is_ok_and(|name| name == b"np-0-0\n")
    });
    let trace = server.path("trace").with_extension(threads.next().unwrap().file_name());
    point_selects(&server)();
    server.stop();

    let trace = wait_for("the trace", || {
        fs::read_to_string(&trace).ok().filter(|trace| trace.contains("+++ exited"))
    });
    // From the first execute packet, which starts with the bytes 22 0 0 0 23, to the last.
    let is_execute = |call: &&str| call.contains(r#""\26\0\0\0\27"#);
    let calls: Vec<&str> = trace.lines().collect();
    let first = calls.iter().position(is_execute).unwrap();
    let calls = &calls[first..calls.iter().rposition(is_execute).unwrap()];
    let count = |names: &[&str]| {
        calls.iter().filter(|call| names.iter().any(|name| call.starts_with(name))).count()
    };
    let (reads, writes, waits) =
        (count(&["recv", "read"]), count(&["send", "write"]), count(&["epoll_"]));
    let queries = QUERIES as usize - 1;
    // The slack is for a rare read that finds nothing. Other calls go by the clock, and strace slows
    // the queries, so they are only bounded well below one a query.
    let slack = queries / 20;
    let counts = format!("{reads} reads, {writes} writes, {waits} waits, {} in all", calls.len());
    assert!(
        reads >= queries && writes >= queries && reads + writes <= 2 * queries + slack,
        "{counts}"
    );
    assert!(
        waits <= 2 * queries + slack && calls.len() - reads - writes - waits <= queries / 2,
        "{counts}"
    );
}
