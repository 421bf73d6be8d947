//! A server with its default limits, under a cgroup's limit on memory.

use std::fs;

use mysql::Conn;
use mysql::prelude::Queryable;
use tempfile::TempDir;

use crate::kernel::Cgroup;
use crate::support::{Server, rows};

const MIB: u64 = 1 << 20;
const LIMIT: u64 = 256 * MIB;
const OUT_OF_MEMORY: u16 = 1041;

/// Runs `sql`, and says whether the server had the memory for it.
#[track_caller]
fn fits(connection: &mut Conn, sql: &str) -> bool {
    match connection.query_drop(sql) {
        Ok(()) => true,
        Err(mysql::Error::MySqlError(error)) if error.code == OUT_OF_MEMORY => false,
        Err(error) => panic!("{sql:.80}: {error}"),
    }
}

/// Adds rows with a body of `len` bytes until the server refuses more.
fn fill(connection: &mut Conn, len: usize) {
    let (body, mut random) = ("x".repeat(len), fastrand::Rng::with_seed(len as u64));
    loop {
        let row = |_| format!("(0, '{:060}', '{body}')", random.u128(..));
        let values: Vec<_> = (0..500_000 / (len + 60)).map(row).collect();
        let insert = format!("INSERT INTO app.t (n, name, body) VALUES {}", values.join(","));
        if !fits(connection, &insert) {
            return;
        }
    }
}

/// Prints how much the server has had resident at most, checks that, and gives it.
fn peak_after(step: &str, server: &Server) -> u64 {
    let (peak, now) = (server.process.memory("VmHWM"), server.process.memory("VmRSS"));
    let tables = server.metric("numapool_memory_used_bytes", &[]) as u64;
    println!("{step}: tables {} MiB, resident {}, peak {}", tables / MIB, now / MIB, peak / MIB);
    assert!(peak < LIMIT, "{step}");
    peak
}

#[test]
#[ignore = "runs in the guest"]
fn nothing_takes_the_server_past_its_cgroup() {
    let cgroup = Cgroup::new();
    cgroup.set("memory.max", &LIMIT.to_string());
    // Files on a tmpfs would count against the limit too.
    let dir = TempDir::new_in("/disk").unwrap();
    fs::write(dir.path().join("numapool.toml"), "").unwrap();
    let mut server = cgroup.serve_in(dir);
    assert_eq!(server.metric("numapool_memory_limit_bytes", &[]) as u64, LIMIT / 4 * 3);
    let mut root = server.connect();
    root.query_drop("CREATE DATABASE app").unwrap();
    let columns = "id INT PRIMARY KEY AUTO_INCREMENT, n INT, name VARCHAR(60), body TEXT";
    root.query_drop(format!("CREATE TABLE app.t ({columns}, KEY (name))")).unwrap();
    fill(&mut root, 300);
    let count = rows(&mut root, "SELECT COUNT(*) FROM app.t");
    peak_after("a load until it is full", &server);

    server.process.kill();
    let server = cgroup.serve_in(server.dir);
    let mut root = server.connect();
    assert_eq!(rows(&mut root, "SELECT COUNT(*) FROM app.t"), count);
    let serving = server.process.memory("VmRSS");
    assert!(peak_after("a restart", &server) <= serving + serving * 15 / 100);

    assert!(!fits(&mut root, "CREATE INDEX both_columns ON app.t (name, n)"));
    assert!(fits(&mut root, "DELETE FROM app.t WHERE id % 50 = 0"));
    peak_after("a refused index and a scattered delete", &server);

    assert!(fits(&mut root, "DELETE FROM app.t WHERE id % 3 = 0"));
    assert!(fits(&mut root, "UPDATE app.t SET n = 1 WHERE id % 50 = 1"));
    assert!(fits(&mut root, "CREATE INDEX both_columns ON app.t (name, n)"));
    assert!(fits(&mut root, "DROP INDEX both_columns ON app.t"));
    peak_after("a scattered update and an index", &server);

    let mut reader = server.connect();
    let mut unread = reader.query_iter("SELECT * FROM app.t").unwrap();
    unread.next().unwrap().unwrap();
    for part in 0..40 {
        assert!(fits(
            &mut root,
            &format!("UPDATE app.t SET n = 2 WHERE id % 40 = {part} LIMIT 9000")
        ));
    }
    assert!(unread.any(|row| row.is_err()), "the reader's snapshot was never needed");
    peak_after("updates beside a client that does not read", &server);

    for (round, len) in [700, 1500, 5000].into_iter().enumerate() {
        let kept = 8_u32.pow(round as u32 + 1);
        assert!(fits(&mut root, &format!("DELETE FROM app.t WHERE id % {kept} > 0")));
        fill(&mut root, len);
        assert!(server.metric("numapool_memory_used_bytes", &[]) as u64 > LIMIT / 3 * 2);
        peak_after("deleting seven rows in eight and adding larger ones", &server);
    }
    assert!(cgroup.get("memory.events").contains("oom_kill 0\n"));
}
