//! A read that waits for its client keeps no memory from a writer.

use numapool::sql::SqlError;

use crate::common::{Client, Database, Probe};

const ROWS: u64 = 20_000;
const REWRITE: &str = "UPDATE t SET n = n + 1";

/// Runs `read`, and while it first waits for its client has another session rewrite the table twice,
/// with memory for `copies` of it. Gives the number of rows read.
fn read_beside_writes(
    database: &Database,
    reader: &mut Client,
    read: &str,
    copies: f64,
) -> Result<u64, SqlError> {
    let store = database.engine.store();
    let mut writer = Some(database.login("root"));
    let table_bytes = store.read().table("app", "t").unwrap().bytes();
    let rewrite = || {
        let Some(mut writer) = writer.take() else { return };
        writer.run(REWRITE);
        // The old version is now all that the reader keeps, and a small write has no room beside it.
        store.set_memory_limit(Some((table_bytes as f64 * copies) as u64));
        writer.run("UPDATE t SET n = n + 1 WHERE id = 0");
        store.set_memory_limit(None);
    };
    let mut sink = Probe { flush_every: 10, on_flush: Some(Box::new(rewrite)), ..Probe::default() };
    reader.send(read, &mut sink).map(|()| sink.rows)
}

#[test]
fn a_writer_takes_the_memory_of_a_stalled_read() {
    let database = Database::new();
    let mut reader = database.with_rows(ROWS);
    for read in [
        "SELECT * FROM t",
        "SELECT * FROM t WHERE id < 1500",
        "SELECT * FROM t WHERE n >= 0",
        "SELECT k FROM t ORDER BY k DESC",
    ] {
        for before in [
            "COMMIT",
            "BEGIN",
            "BEGIN; SELECT COUNT(*) FROM t",
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN",
        ] {
            reader.run(before);
            let error = read_beside_writes(&database, &mut reader, read, 1.6).unwrap_err();
            assert_eq!(error.code(), 1213, "{before}; {read}");
            assert!(error.message().contains("a write needed its memory"), "{error}");
            assert!(!reader.session.status().in_transaction, "{before}; {read}");
        }
    }
}

#[test]
fn a_stalled_read_goes_on_if_there_is_room_or_its_rows_are_gathered() {
    let database = Database::new();
    let mut reader = database.with_rows(ROWS);
    assert_eq!(read_beside_writes(&database, &mut reader, "SELECT * FROM t", 10.0), Ok(ROWS));
    let sorted = "SELECT * FROM t ORDER BY c DESC";
    assert_eq!(read_beside_writes(&database, &mut reader, sorted, 1.6), Ok(ROWS));
}
