//! Other shapes of query, from the Rust driver.

use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use fastrand::Rng;
use mysql::Value;
use mysql::prelude::Queryable;

use crate::common::{Table, median, quantile};
use crate::driver::{fill, latencies, served};
use crate::rivals::{Cpus, Rivals, comparison, figure, seconds};
use crate::support::Login;
use crate::sysbench::ROWS;

/// No index serves it.
const SCAN: &str = "SELECT SUM(amount), COUNT(*) FROM shapes.facts WHERE score < ?";
const KEYS: u32 = 200_000;

fn name(id: u32) -> String {
    format!("Customer-{:08x}@Example.org", id.wrapping_mul(0x9e37_79b1))
}

fn load(rivals: &Rivals) {
    for login in
        rivals.logins().into_iter().filter(|login| login.try_sql("CREATE DATABASE shapes").is_ok())
    {
        let connection = &mut login.connect();
        let facts = "(id INT PRIMARY KEY, region INT NOT NULL, score INT NOT NULL, amount BIGINT NOT NULL, note VARCHAR(40))";
        fill(connection, "shapes.facts", facts, ROWS, |id, random| {
            format!(
                "({id},{},{},{},'{}')",
                random.u32(..1000),
                random.u32(..ROWS),
                random.u32(..),
                name(id)
            )
        });
        for (table, collation) in
            [("shapes.exact", "utf8mb4_bin"), ("shapes.caseless", "utf8mb4_general_ci")]
        {
            let definition = format!(
                "(name VARCHAR(60) PRIMARY KEY, id INT) CHARSET utf8mb4 COLLATE {collation}"
            );
            fill(connection, table, &definition, KEYS, |id, _| format!("('{}',{id})", name(id)));
        }
        let pairs = "(tenant INT, name VARCHAR(60), id INT, PRIMARY KEY (tenant, name)) CHARSET utf8mb4 COLLATE utf8mb4_bin";
        fill(connection, "shapes.pairs", pairs, KEYS, |id, _| {
            format!("({},'{}',{id})", id % 100, name(id))
        });
    }
}

fn any_row(random: &mut Rng) -> Vec<Value> {
    vec![random.u32(..ROWS).into()]
}

pub fn shapes(rivals: &mut Rivals) {
    type Shape<'a> = (&'a str, u64, &'a str, fn(&mut Rng) -> Vec<Value>);
    load(rivals);
    let many =
        format!("SELECT id, amount FROM shapes.facts WHERE id IN ({})", ["?"; 1000].join(","));
    let shapes: [Shape; 9] = [
        ("Scan with a filter, SUM and COUNT", 1, SCAN, any_row),
        (
            "GROUP BY, 1,000 groups",
            1,
            "SELECT region, COUNT(*), SUM(amount) FROM shapes.facts GROUP BY region",
            |_| vec![],
        ),
        (
            "ORDER BY with LIMIT",
            1,
            "SELECT id, note FROM shapes.facts ORDER BY amount DESC LIMIT 20",
            |_| vec![],
        ),
        ("Scan with LIKE '%...%'", 1, "SELECT COUNT(*) FROM shapes.facts WHERE note LIKE ?", |r| {
            vec![format!("%{:03x}%", r.u32(..4096)).into()]
        }),
        ("String key", 16, "SELECT id FROM shapes.exact WHERE name = ?", |r| {
            vec![name(r.u32(..KEYS)).into()]
        }),
        ("Case-insensitive key", 16, "SELECT id FROM shapes.caseless WHERE name = ?", |random| {
            vec![name(random.u32(..KEYS)).to_uppercase().into()]
        }),
        (
            "Composite key",
            16,
            "SELECT id FROM shapes.pairs WHERE tenant = ? AND name = ?",
            |random| {
                let id = random.u32(..KEYS);
                vec![(id % 100).into(), name(id).into()]
            },
        ),
        ("IN with 1,000 keys", 4, &many, |random| {
            (0..1000).flat_map(|_| any_row(random)).collect()
        }),
        ("Streaming a million rows", 1, "SELECT * FROM shapes.facts", |_| vec![]),
    ];
    let mut table = comparison("server-queries", "Other queries");
    for (title, clients, sql, params) in shapes {
        rivals.compare(&mut table, title, |login| served(latencies(login, clients, sql, params)));
    }
    drop(table);
    scan_scaling(rivals);
}

fn scan_scaling(rivals: &mut Rivals) {
    // The scan reads an INT and a BIGINT of each row.
    let bytes = 12 * ROWS as usize;
    let mut table = Table::new("server-scan", &["Scan", "ms", "GB/s"]);
    let mut row = |title: &str, ms: f64| {
        table.row(&[title.into(), figure(ms), figure(bytes as f64 / ms / 1e6)])
    };
    let mut time_on = |cpus| {
        rivals.restart_ours(cpus);
        median(latencies(&rivals.ours, 1, SCAN, any_row))
    };
    let rounds: Vec<_> = (0..7).map(|_| [Cpus::FirstTwo, Cpus::First].map(&mut time_on)).collect();
    for (index, title) in ["Two workers", "One worker"].into_iter().enumerate() {
        row(title, median(rounds.iter().map(|round| round[index])));
    }
    for (title, copies) in [("Plain sum of as many bytes, cached", 1), ("The same from memory", 64)]
    {
        let words = vec![1u64; copies * bytes / 8];
        let sum = |_| {
            seconds(|| {
                _ = black_box(black_box(&words).iter().fold(0u64, |sum, &w| sum.wrapping_add(w)))
            })
        };
        row(title, 1e3 * median((0..21).map(sum)) / copies as f64);
    }
}

/// One client's point selects, alone and while four others scan without a pause.
pub fn points_under_scans(rivals: &mut Rivals) {
    load(rivals);
    let p99 = |login: &Login, scanners: usize| {
        let done = AtomicBool::new(false);
        let scan = || {
            let mut connection = login.connect();
            while !done.load(Relaxed) {
                connection.exec_drop(SCAN, (ROWS / 2,)).unwrap();
            }
        };
        thread::scope(|scope| {
            (0..scanners).for_each(|_| drop(scope.spawn(scan)));
            let times = latencies(login, 1, "SELECT note FROM shapes.facts WHERE id = ?", any_row);
            done.store(true, Relaxed);
            1e3 * quantile(times, 0.99)
        })
    };
    let mut table = Table::new("server-latency", &["Point select p99, us", "numapool", "MariaDB"]);
    for (title, scanners) in [("Alone", 0), ("Beside 4 scans", 4)] {
        let rounds: Vec<_> =
            (0..5).map(|_| rivals.logins().map(|login| p99(login, scanners))).collect();
        let [ours, theirs] =
            [0, 1].map(|server| figure(median(rounds.iter().map(|round| round[server]))));
        table.row(&[title.into(), ours, theirs]);
    }
}
