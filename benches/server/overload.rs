//! numapool alone, under more scans than it can take.

use std::thread;
use std::time::{Duration, Instant};

use mysql::Conn;
use mysql::prelude::Queryable;

use crate::common::{Table, quantile};
use crate::rivals::{Rivals, SAMPLE_TIME, figure, seconds};
use crate::support::{Server, run};

const SHORT: &str = "SELECT MAX(c) FROM overload.sbtest1 WHERE id <= 30000";
const LONG: &str = "SELECT COUNT(*) FROM overload.sbtest1 WHERE c LIKE '%1_3%4_x%'";
const POINT: &str = "SELECT c FROM overload.sbtest1 WHERE id = 1";
const BUSY: u16 = 1637;
/// How long a refused client waits before it asks again.
const BACK_OFF: Duration = Duration::from_millis(250);
const PROBE_EVERY: Duration = Duration::from_millis(20);

const IMPATIENT: &str = "server.limits.queue_wait = '50ms'";

/// A title, the number of clients, their scan, and the server's config.
const CASES: [(&str, usize, &str, &str); 7] = [
    ("Short scans, 4 clients", 4, SHORT, ""),
    ("Short scans, 200 clients", 200, SHORT, ""),
    ("Short scans, 2,000 clients", 2000, SHORT, ""),
    ("The same, `queue_wait` 50 ms", 2000, SHORT, IMPATIENT),
    ("Long scans, 4 clients", 4, LONG, ""),
    ("Long scans, 200 clients, `queue_wait` 50 ms", 200, LONG, IMPATIENT),
    ("Short scans, 4 clients, 384 workers", 4, SHORT, "placement.workers_per_node = 384"),
];

pub fn scans(rivals: &mut Rivals) {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let server = &rivals.ours;
    server.sql("CREATE DATABASE overload");
    run(&mut server.sysbench("oltp_common", "--mysql-db=overload --table-size=100000 prepare"));
    let heads =
        ["Overload", "Scans/s", "p99 ms", "Busy/s", "p99 ms", "Point p99 ms", "Scrape p99 ms"];
    let mut table = Table::new("server-overload", &heads);
    for (title, clients, sql, config) in CASES {
        // The slow-query log would get a line for every scan.
        let log = server.reload(&format!("server.log.slow_query = '1h'\n{config}"));
        assert!(!log.contains("not reloaded"), "{log}");
        table.row(&[&[title.to_owned()][..], &measure(server, clients, sql)].concat());
    }
    server.reload("");
    server.sql("DROP DATABASE overload");
}

/// The rates are over the time until the last admitted scan has ended.
fn measure(server: &Server, clients: usize, sql: &str) -> [String; 6] {
    let connections: Vec<Conn> = (0..clients).map(|_| server.connect()).collect();
    let (mut prober, mut points, mut scrapes) = (server.connect(), Vec::new(), Vec::new());
    let began = Instant::now();
    let end = began + 3 * SAMPLE_TIME;
    let replies: Vec<Reply> = thread::scope(|scope| {
        let start = |connection| scope.spawn(move || scan_until(end, connection, sql));
        let threads: Vec<_> = connections.into_iter().map(start).collect();
        while Instant::now() < end {
            points.push(seconds(|| prober.query_drop(POINT).unwrap()));
            scrapes.push(seconds(|| drop(server.metrics())));
            thread::sleep(PROBE_EVERY);
        }
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let elapsed = began.elapsed().as_secs_f64();
    let [[scans, scan_p99], [refusals, refusal_p99]] = [false, true].map(|busy| {
        let own = replies.iter().filter(|reply| reply.busy == busy);
        let times: Vec<f64> = own.map(|reply| reply.seconds).collect();
        [format!("{:.0}", times.len() as f64 / elapsed), p99_ms(times)]
    });
    [scans, scan_p99, refusals, refusal_p99, p99_ms(points), p99_ms(scrapes)]
}

struct Reply {
    busy: bool,
    seconds: f64,
}

fn scan_until(end: Instant, mut connection: Conn, sql: &str) -> Vec<Reply> {
    let mut replies = Vec::new();
    while Instant::now() < end {
        let asked = Instant::now();
        let busy = match connection.query_first::<String, _>(sql) {
            Ok(_) => false,
            Err(mysql::Error::MySqlError(error)) if error.code == BUSY => true,
            Err(error) => panic!("{error}"),
        };
        replies.push(Reply { busy, seconds: asked.elapsed().as_secs_f64() });
        if busy {
            thread::sleep(BACK_OFF);
        }
    }
    replies
}

fn p99_ms(seconds: Vec<f64>) -> String {
    if seconds.is_empty() { "-".into() } else { figure(1e3 * quantile(seconds, 0.99)) }
}
