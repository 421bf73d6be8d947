//! Acknowledged rows outlive the process.

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use mysql::prelude::Queryable;

use crate::support::{Server, rows, wait_for};
use crate::table;

#[test]
fn rows_and_indexes_are_back_after_a_clean_stop() {
    let mut server = Server::start();
    table(&server, 5000)
        .query_drop("CREATE INDEX k ON t (k); DELETE FROM t WHERE id > 4000")
        .unwrap();
    assert!(server.stop().success());
    server.restart();
    assert_eq!(server.sql("SELECT COUNT(*), SUM(id) FROM app.t WHERE k > 0"), "4000\t8002000\n");
}

#[test]
fn kill_9_loses_no_acknowledged_commit_and_shows_no_half_of_one() {
    const WRITERS: u32 = 4;
    let rounds = std::env::var("KILL_ROUNDS").map_or(5, |rounds| rounds.parse().unwrap());
    let mut server = Server::start();
    drop(table(&server, 0));
    let (next, mut acknowledged) = (AtomicU32::new(1), Vec::new());
    for round in 0..rounds {
        let enough = next.load(Ordering::Relaxed) + WRITERS + 10 + round * 7 % 40;
        thread::scope(|scope| {
            let writers = [(); WRITERS as usize].map(|()| {
                let (mut connection, next) = (server.connect(), &next);
                scope.spawn(move || {
                    let ids = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                    let commit = |id: &u32| {
                        let insert = |id: i64| format!("INSERT INTO app.t VALUES ({id}, 0, '')");
                        let steps = [
                            "BEGIN".into(),
                            insert((*id).into()),
                            insert(-i64::from(*id)),
                            "COMMIT".into(),
                        ];
                        steps.iter().all(|step| connection.query_drop(step).is_ok())
                    };
                    ids.take_while(commit).collect::<Vec<_>>()
                })
            });
            wait_for("some commits", || (next.load(Ordering::Relaxed) > enough).then_some(()));
            server.process.kill();
            acknowledged.extend(writers.into_iter().flat_map(|writer| writer.join().unwrap()));
        });
        server.restart();
        let mut connection = server.connect();
        let kept = rows(&mut connection, "SELECT id FROM app.t WHERE id > 0 ORDER BY id");
        assert_eq!(
            rows(&mut connection, "SELECT -id FROM app.t WHERE id < 0 ORDER BY id DESC"),
            kept
        );
        let kept: Vec<u32> = kept.iter().map(|id| id.parse().unwrap()).collect();
        assert!(acknowledged.iter().all(|id| kept.binary_search(id).is_ok()), "round {round}");
    }
    assert!(acknowledged.len() >= 10 * rounds as usize);
}
