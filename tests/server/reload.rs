//! What SIGHUP changes in a running server.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use mysql::prelude::Queryable;

use crate::support::{Server, wait_for};
use crate::table;

fn workers(server: &Server) -> usize {
    let threads = fs::read_dir(format!("/proc/{}/task", server.process.pid())).unwrap().flatten();
    let names = threads.filter_map(|thread| fs::read_to_string(thread.path().join("comm")).ok());
    names.filter(|name| name.starts_with("np-0-")).count()
}

#[test]
fn workers_change_under_load_with_no_failed_query() {
    let server = Server::start();
    drop(table(&server, 100));
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..4 {
            let (mut connection, done) = (server.connect(), &done);
            scope.spawn(move || {
                for id in (1..=100).cycle().take_while(|_| !done.load(Ordering::Relaxed)) {
                    let k =
                        connection.exec_first("SELECT k FROM app.t WHERE id = ?", (id,)).unwrap();
                    assert_eq!(k, Some(2 * id));
                }
            });
        }
        let resizing = scope.spawn(|| {
            for count in [5, 1, 3, 1] {
                let log = server.reload(&format!(
                    "placement.workers_per_node = {count}\nsteal.wait = '{count}ms'"
                ));
                assert!(!log.contains("not reloaded"), "{log}");
                wait_for("the new workers", || (workers(&server) == count).then_some(()));
            }
        });
        let resized = resizing.join();
        done.store(true, Ordering::Relaxed);
        resized.unwrap();
    });
}

#[test]
fn a_bad_file_leaves_the_old_settings_and_a_fixed_key_asks_for_a_restart() {
    let server = Server::with_config("server.limits.connections = 9");
    let log = server.reload("server.limits.connections = 5\nplacement.cpus = '60000'");
    assert!(log.contains("the old settings stay: numapool.toml:2: CPU 60000 is absent"), "{log}");
    assert_eq!(server.metric("numapool_connections_limit", &[]), 9.0);
    assert_eq!(server.metric("numapool_config_reload_successful", &[]), 0.0);

    let log = server.reload(
        "server = { limits.connections = 5, log.format = 'json' }\ntables.replicate_below = 1",
    );
    assert!(
        log.contains("`log.format` needs a restart") && log.contains("`tables` needs a restart"),
        "{log}"
    );
    assert_eq!(server.metric("numapool_connections_limit", &[]), 5.0);
    assert_eq!(server.metric("numapool_config_reload_successful", &[]), 1.0);
}
