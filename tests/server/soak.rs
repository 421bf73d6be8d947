//! Every kind of client at once. `make soak` runs it for longer, with 10,000 idle connections.

use std::thread;
use std::time::{Duration, Instant};

use mysql::Conn;
use mysql::prelude::Queryable;

use crate::raw::Raw;
use crate::support::{Server, rows, wait_for};
use crate::{table, text_of};

const ROWS: u32 = 30_000;
/// What each client does however slow the machine is.
const LEAST_ROUNDS: u32 = 5;
const CONFIG: &str =
    "server.limits = { write_wait = '30s', queue_wait = '1h' }\nplacement.workers_per_node = ";

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn point_select(connection: &mut Conn, id: u32) {
    let prepared = connection.exec_first("SELECT c FROM app.t WHERE id = ?", (id,)).unwrap();
    assert_eq!(prepared, Some(text_of(id)));
    assert_eq!(rows(connection, &format!("SELECT c FROM app.t WHERE id = {id}")), [text_of(id)]);
}

/// Every snapshot has the same sum, since a write only moves a unit between rows.
fn scan(connection: &mut Conn, from: u32) {
    let sum = ROWS * (ROWS + 1);
    assert_eq!(rows(connection, "SELECT COUNT(*), SUM(k) FROM app.t"), [format!("{ROWS}\t{sum}")]);
    let ids: Vec<u32> =
        connection.exec("SELECT id FROM app.t WHERE id >= ? ORDER BY id", (from,)).unwrap();
    assert!(ids.into_iter().eq(from..=ROWS));
}

fn write(connection: &mut Conn, id: u32) {
    let change = |sign, id| format!("UPDATE app.t SET k = k {sign} 1 WHERE id = {id}");
    for step in ["BEGIN".into(), change('+', id), change('-', ROWS + 1 - id), "COMMIT".into()] {
        connection.query_drop(step).unwrap();
    }
}

fn mix(server: &Server, idle: u64, time: Duration) {
    let mut idle: Vec<Raw> = (0..idle).map(|_| Raw::root(server.port, 0)).collect();
    let end = Instant::now() + time;
    let ids = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..)
            .take_while(move |&round| round < LEAST_ROUNDS || Instant::now() < end)
            .map(move |_| random.u32(1..=ROWS))
    };
    let unread_result = || {
        let mut client = Raw::root(server.port, 0);
        client.command(3, b"SELECT c, c, c, c, c, c FROM app.t").receive();
        thread::sleep(Duration::from_millis(100));
        client
    };
    thread::scope(|scope| {
        for (seed, work) in (0..).zip([point_select, point_select, scan, write, write]) {
            let mut connection = server.connect();
            scope.spawn(move || ids(seed).for_each(|id| work(&mut connection, id)));
        }
        scope.spawn(|| ids(0).for_each(|_| drop(unread_result())));
        scope.spawn(|| ids(0).map(|_| unread_result()).take(50).collect::<Vec<_>>());
        for id in ids(9) {
            assert!(!server.reload(&format!("{CONFIG}{}", 1 + id % 4)).contains("not reloaded"));
            thread::sleep(Duration::from_millis(300));
        }
    });
    assert!(idle.iter_mut().all(|client| client.command(0x0e, b"").receive()[0] == 0));
}

#[test]
fn a_mixed_load_gets_right_answers_and_leaves_nothing_behind() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let (idle, time) = (setting("SOAK_IDLE", 200), Duration::from_secs(setting("SOAK_SECONDS", 4)));
    let server = Server::with_config(&format!("{CONFIG}4"));
    drop(table(&server, ROWS));
    let level = |name: &str| server.metric(&format!("numapool_{name}"), &[]);
    let held = || {
        let open = server.process.descriptors().into_values();
        // A worker opens its epoll with its first socket, and keeps it.
        let files = open.filter(|file| !file.starts_with("anon_inode:")).count();
        [files as f64, level("connections"), level("live_tasks"), level("admitted_tasks")]
    };
    let memory = || ["memory_used_bytes", "process_resident_memory_bytes"].map(level);
    server.wait_for_metric("numapool_connections", 0.0);
    let (held_before, memory_before) = (held(), memory());
    println!("files, connections, tasks, admitted; table and resident bytes");
    println!("before: {held_before:?} {memory_before:?}");
    mix(&server, idle, time);
    wait_for("everything to be given back", || {
        thread::sleep(Duration::from_millis(500));
        let (held, memory) = (held(), memory());
        println!("after:  {held:?} {memory:?}");
        let none_left = held.iter().zip(held_before).all(|(now, before)| *now <= before);
        // The slack is for the store's page cache, cached plans, and code that has been paged in.
        let small = memory[0] <= memory_before[0] * 1.5 && memory[1] <= memory_before[1] + 32e6;
        (none_left && small).then_some(())
    });
}
