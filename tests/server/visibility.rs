//! What a reply tells of is there for the next read, although commits become visible only once durable.

use std::sync::Barrier;
use std::thread;

use mysql::Conn;
use mysql::prelude::Queryable;

use crate::support::{Server, rows};
use crate::table;

const RACES: u32 = 40;

/// One connection runs `write` while another runs `probe`, for each number in turn. Whenever the probe
/// says that it met the write, `read` must find a row from a third connection.
fn race(
    server: &Server,
    write: fn(u32) -> String,
    probe: impl Fn(&mut Conn, u32) -> bool,
    read: fn(u32) -> String,
) {
    let [mut writer, mut prober, mut reader] = [(); 3].map(|()| {
        let mut connection = server.connect();
        connection.query_drop("USE app").unwrap();
        connection
    });
    let (start, mut missing) = (Barrier::new(2), Vec::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            for number in 1..=RACES {
                start.wait();
                writer.query_drop(write(number)).unwrap();
            }
        });
        for number in 1..=RACES {
            start.wait();
            while !probe(&mut prober, number) {
                prober.query_drop("ROLLBACK").unwrap();
            }
            if reader.query::<String, _>(read(number)).unwrap_or_default().is_empty() {
                missing.push(number);
            }
            prober.query_drop("ROLLBACK").unwrap();
        }
    });
    assert_eq!(missing, [0; 0], "{}", write(0));
    writer.query_drop("DELETE FROM t").unwrap();
}

fn fails_with(connection: &mut Conn, sql: String, code: u16) -> bool {
    matches!(connection.query_drop(sql), Err(mysql::Error::MySqlError(error)) if error.code == code)
}

#[test]
fn no_reply_tells_of_a_commit_that_readers_cannot_see_yet() {
    let server = Server::start();
    table(&server, 0).query_drop("CREATE TABLE made0 (id INT)").unwrap();
    let probes: [fn(&mut Conn, u32) -> bool; 4] = [
        // Its second row always fails it, so that it never wins the race.
        |probe, id| fails_with(probe, format!("INSERT INTO t (id) VALUES ({id}), (NULL)"), 1062),
        |probe, id| {
            probe.query_drop("BEGIN").unwrap();
            fails_with(probe, format!("INSERT INTO t (id) VALUES ({id})"), 1062)
        },
        |probe, id| {
            probe.query_drop("BEGIN").unwrap();
            probe.query_drop(format!("UPDATE t SET k = 1 WHERE id = {id}")).unwrap();
            probe.affected_rows() == 1
        },
        |probe, id| {
            probe.query_drop("BEGIN").unwrap();
            !rows(probe, &format!("SELECT id FROM t WHERE id = {id} FOR UPDATE")).is_empty()
        },
    ];
    for probe in probes {
        let insert = |id| format!("INSERT INTO t (id) VALUES ({id})");
        race(&server, insert, probe, |id| format!("SELECT 'here' FROM t WHERE id = {id}"));
    }
    race(
        &server,
        |number| format!("CREATE TABLE made{number} (id INT)"),
        |probe, number| fails_with(probe, format!("DROP INDEX none ON made{number}"), 1091),
        |number| format!("SHOW TABLES LIKE 'made{number}'"),
    );
}
