//! What one prepared select costs the server, in allocations and in system calls.

use std::fs;

use numapool::server::{Config, Overrides, RootPassword, Startup};
use tempfile::TempDir;

use crate::raw::{DEPRECATE_EOF, Raw};
use crate::support::{Login, PASSWORD, Server, wait_for};
use crate::{allocations, table, text_of};

const QUERIES: u32 = 1000;
/// How many queries in a row must keep to the budget of system calls.
const STRETCH: usize = 50;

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
fn a_prepared_point_select_or_a_modest_sort_allocates_nothing() {
    let dir = TempDir::new().unwrap();
    let (data_dir, listen) = (Some(dir.path().join("data")), Some("127.0.0.1:0".to_owned()));
    let mut config =
        Config::load(None, &Overrides { data_dir, listen, metrics_listen: None }).unwrap();
    config.topology = config.topology.with_workers(1);
    let root = RootPassword::Given(PASSWORD.to_owned());
    let server = Startup::new(config).unwrap().serve(root, |_, _| {}, |_, _| Ok(())).unwrap();
    let mut run = point_selects(&Login::root(server.address().port()));
    run();
    assert!(allocations::on_workers() > 0, "the allocator sees the workers");
    // A worker that the kernel holds up has its sockets moved, which allocates. Queries never do.
    let allocates_nothing = |what, run: &mut dyn FnMut()| {
        wait_for(what, || {
            let before = allocations::on_workers();
            run();
            (allocations::on_workers() == before).then_some(())
        });
    };
    allocates_nothing("a round of point selects with no allocation", &mut run);

    // Its rows and its reply are both more than an idle connection keeps.
    let mut client = Raw::root(server.address().port(), DEPRECATE_EOF);
    let sort = client.prepare("SELECT c FROM app.t WHERE id <= 400 ORDER BY k DESC");
    allocates_nothing("a sort with no allocation", &mut || {
        let reply = client.execute(sort, &[]).until_end();
        let expected = (1..=400).rev().map(|id| text_of(id).into_bytes());
        assert!(reply[2..].iter().map(|row| &row[3..]).eq(expected));
    });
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
    // Each query's calls start with the read of its packet, whose first bytes are 22 0 0 0 23.
    let calls: Vec<&str> = trace.lines().collect();
    let queries: Vec<_> = calls.chunk_by(|_, next| !next.contains(r#""\26\0\0\0\27"#)).collect();
    assert_eq!(queries.len(), 1 + QUERIES as usize);
    let count = |queries: &[&[&str]], names: &[&str]| {
        let is_named = |call: &&&str| names.iter().any(|name| call.starts_with(name));
        queries.iter().copied().flatten().filter(is_named).count()
    };
    // A busy host adds calls that go by the clock, so the budget is for the calmest stretch.
    let calmest = queries[1..QUERIES as usize].windows(STRETCH);
    let calmest = calmest.min_by_key(|stretch| count(stretch, &[""])).unwrap();
    let [reads, writes, waits, all] =
        [&["recv", "read"][..], &["send", "write"], &["epoll_"], &[""]]
            .map(|names| count(calmest, names));
    assert_eq!((reads, writes), (STRETCH, STRETCH), "{calmest:#?}");
    assert!(waits <= 2 * STRETCH && all - reads - writes - waits <= STRETCH / 2, "{calmest:#?}");
}
