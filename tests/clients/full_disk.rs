//! A data directory that runs out of room.

use mysql::prelude::Queryable;

use crate::support::{Server, rows};

/// The limit is on the size of the server's files, which needs no privilege. Past it, the kernel
/// fails a write as it does on a full disk.
#[test]
fn a_full_disk_fails_writes_leaves_reads_and_heals() {
    let mut server = Server::start();
    let limit = |bytes: &str| server.process.set_limit(&format!("--fsize={bytes}:"));
    server.sql("CREATE DATABASE app; CREATE TABLE app.t (id INT PRIMARY KEY, body TEXT)");
    let mut connection = server.connect();
    let insert = |id: usize| format!("INSERT INTO app.t VALUES ({id}, '{}')", "x".repeat(50_000));
    let count = "SELECT COUNT(*) FROM app.t";

    limit("3000000");
    let stored = (0..100).take_while(|&id| connection.query_drop(insert(id)).is_ok()).count();
    assert!((1..100).contains(&stored));
    let many = format!("BEGIN; {}; COMMIT", (200..300).map(insert).collect::<Vec<_>>().join(";"));
    let mut statements = many.split(';');
    let error = statements.find_map(|statement| connection.query_drop(statement).err()).unwrap();
    assert!(
        error.to_string().contains("1021") && error.to_string().contains("Disk full"),
        "{error}"
    );
    assert_eq!(rows(&mut connection, count), [stored.to_string()]);

    limit("unlimited");
    connection.query_drop(insert(stored)).unwrap();
    server.restart();
    assert_eq!(rows(&mut server.connect(), count), [(stored + 1).to_string()]);
}
