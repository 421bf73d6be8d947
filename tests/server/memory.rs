//! The limits on memory, and what goes back to the kernel.

use std::fs;
use std::io::Write;

use mysql::prelude::Queryable;

use crate::raw::{DEPRECATE_EOF, Raw};
use crate::support::{Server, rows, wait_for};
use crate::{code, table, text_of};

#[test]
fn clients_share_one_budget_of_working_memory_and_give_it_back() {
    const MIB: f64 = (1 << 20) as f64;
    let server = Server::start();
    let limit = || server.metric("numapool_working_memory_limit_bytes", &[]);
    let wait_for_use = |bytes| server.wait_for_metric("numapool_working_memory_used_bytes", bytes);
    assert!(limit() > 0.0 && limit() < server.metric("numapool_memory_limit_bytes", &[]) / 3.0);
    let mut connection = table(&server, 12_000);
    server.reload("server.limits.working_memory = '16MiB'");
    assert_eq!(limit(), 16.0 * MIB);
    // The first is read inline, and the others on the pool.
    let large = [
        "SELECT c FROM t WHERE id <= 2500 ORDER BY c DESC",
        "SELECT c FROM t ORDER BY c DESC",
        "SELECT COUNT(*) FROM t GROUP BY c",
    ];
    let mut run_large = || {
        for (query, count) in large.into_iter().zip([2500, 12_000, 12_000]) {
            assert_eq!(rows(&mut connection, query).len(), count);
            wait_for_use(0.0);
        }
    };
    run_large();

    let mut holder = Raw::root(server.port, DEPRECATE_EOF);
    let id = holder.prepare("SELECT ?");
    let send_long_data = |client: &mut Raw, id: [u8; 4], pieces| {
        for _ in 0..pieces {
            client.command(0x18, &[&id[..], &[0; 2 + (128 << 10)]].concat());
        }
    };
    send_long_data(&mut holder, id, 96);
    holder.command(0x0e, b"").receive();
    assert!(server.metric("numapool_working_memory_used_bytes", &[]) > 11.0 * MIB);
    server.reload("server.limits.working_memory = '11MiB'");

    let mut other = server.connect();
    other.query_drop("USE app").unwrap();
    for query in large {
        assert_eq!(code(other.query::<String, _>(query)), 1041);
    }
    assert_eq!(code(server.connect().query_drop(" ".repeat(1 << 20))), 1041);
    let mut late = Raw::root(server.port, DEPRECATE_EOF);
    let late_id = late.prepare("SELECT ?");
    send_long_data(&mut late, late_id, 5);
    assert_eq!(late.execute(late_id, &[0, 1, 254, 0]).error(), 1041);
    assert_eq!(rows(&mut other, "SELECT k FROM t WHERE id = 7"), ["14"]);
    assert_eq!(rows(&mut other, "SELECT id FROM t ORDER BY c DESC LIMIT 1"), ["12000"]);

    drop(late);
    holder.command(0x1a, &id).receive();
    wait_for_use(0.0);
    server.reload("server.limits.working_memory = '16MiB'");
    run_large();

    // Failing part of the way and vanishing both give everything back.
    server.reload("server.limits.working_memory = '1MiB'");
    assert_eq!(code(other.query::<String, _>(large[1])), 1041);
    wait_for_use(0.0);
    holder.stream.write_all(&[&[0, 0, 0x20, 0], &vec![0; 700_000][..]].concat()).unwrap();
    wait_for("the packet to count", || {
        (server.metric("numapool_working_memory_used_bytes", &[]) > 0.0).then_some(())
    });
    drop(holder);
    wait_for_use(0.0);
}

#[test]
fn a_write_past_the_memory_limit_fails_and_reads_go_on() {
    let server = Server::start();
    let mut connection = table(&server, 10);
    server.reload("server.limits.total_memory = '1KiB'");
    let values: Vec<_> = (100..50_000).map(|id| format!("({id},0,'{}')", text_of(id))).collect();
    code(connection.query_drop(format!("INSERT INTO t VALUES {}", values.join(","))));
    assert_eq!(rows(&mut connection, "SELECT COUNT(*) FROM t"), ["10"]);
}

pub fn resident(server: &Server) -> f64 {
    server.metric("numapool_process_resident_memory_bytes", &[])
}

#[track_caller]
fn wait_for_resident_below(server: &Server, bytes: f64) {
    wait_for("the memory to go", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        let now = resident(server);
        println!("{now} bytes are resident, and {bytes} may stay");
        (now < bytes).then_some(())
    });
}

#[test]
fn the_memory_of_a_peak_is_given_back() {
    let server = Server::start();
    let before = resident(&server);
    let mut client = Raw::root(server.port, DEPRECATE_EOF);
    let id = client.prepare("SELECT ?");
    let piece = [&id[..], &vec![0; 1 << 20]].concat();
    for _ in 0..60 {
        client.command(0x18, &piece);
    }
    client.command(0x0e, b"").receive();
    assert!(resident(&server) > before + 50e6);
    drop(client);
    wait_for_resident_below(&server, before + 30e6);
}

#[test]
fn sleeping_workers_give_back_their_pages() {
    let server = Server::with_config("placement.workers_per_node = 32");
    let before = resident(&server);
    let mut clients: Vec<_> = (0..64).map(|_| server.connect()).collect();
    for length in (4..=200).step_by(8).map(|kib| kib << 10) {
        let text = "x".repeat(length);
        for client in &mut clients {
            assert!(client.exec_first("SELECT ?", (&text,)).unwrap() == Some(text.clone()));
        }
    }
    drop(clients);
    // Left to themselves they keep 40 MB.
    wait_for_resident_below(&server, before + 20e6);
}

#[test]
fn the_room_of_deleted_rows_is_given_back_from_between_others() {
    let server = Server::start();
    let mut connection = server.connect();
    let create = "CREATE DATABASE app; USE app; CREATE TABLE t (id INT PRIMARY KEY, c LONGTEXT)";
    connection.query_drop(create).unwrap();
    let before = resident(&server);
    // A large value has a chunk of its own, and a later one takes what is left of that.
    for (id, length) in [(1, 60 << 20), (2, 1900 << 10), (3, 1900 << 10)] {
        connection.exec_drop("INSERT INTO t VALUES (?, ?)", (id, "x".repeat(length))).unwrap();
    }
    connection.query_drop("DELETE FROM t WHERE id = 1").unwrap();
    wait_for_resident_below(&server, before + 30e6);
    let kept = "x".repeat(1900 << 10);
    assert!(rows(&mut connection, "SELECT c FROM t") == [kept.as_str(); 2]);
}

#[test]
fn tables_ask_for_huge_pages_and_the_heap_does_not() {
    let server = Server::start();
    drop(table(&server, 30_000));
    let file = |name| fs::read_to_string(format!("/proc/{}/{name}", server.process.pid())).unwrap();
    let (mut size, mut advised, mut refused) = (0.0, 0.0, 0.0);
    for line in file("smaps").lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Size:", kib, _] => size = kib.parse::<f64>().unwrap() * 1024.0,
            ["VmFlags:", ref flags @ ..] if flags.contains(&"hg") => advised += size,
            ["VmFlags:", ref flags @ ..] if flags.contains(&"nh") => refused += size,
            _ => {}
        }
    }
    // The allocator reserves a gibibyte at a time.
    assert!((server.metric("numapool_table_bytes", &[])..1e9).contains(&advised), "{advised}");
    assert!(refused > 2.0 * server.metric("numapool_working_memory_limit_bytes", &[]), "{refused}");
}
