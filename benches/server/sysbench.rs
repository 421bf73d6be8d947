//! sysbench's read workloads. The base case varies one thing at a time.

use crate::rivals::{Rivals, SAMPLE_TIME, Served, comparison};
use crate::support::{Login, run};

pub const ROWS: u32 = 1_000_000;
const WORKLOADS: [&str; 5] = [
    "oltp_point_select",
    "oltp_index_scan",
    "oltp_read_only",
    "select_random_ranges",
    "select_random_points",
];
pub const BASE: &str = "--threads=16 --rand-type=uniform";

fn serve(login: &Login, workload: &str, args: &str) -> Served {
    let own_script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/sysbench/oltp_index_scan.lua");
    let script = if workload == "oltp_index_scan" { own_script } else { workload };
    let report =
        run(&mut login.sysbench(script, &format!("{args} --time={} run", SAMPLE_TIME.as_secs())));
    let after = |label: &str| -> f64 {
        let mut line = report.lines().filter_map(|line| line.trim().strip_prefix(label));
        line.next().unwrap().split_whitespace().next().unwrap().parse().unwrap()
    };
    assert_eq!(after("ignored errors:"), 0.0);
    Served { queries: after("queries:"), p95_ms: after("95th percentile:") }
}

/// The `select_random` workloads take one table only.
pub fn compare(rivals: &mut Rivals, name: &'static str, title: &str, size: (u32, u32), args: &str) {
    rivals.ensure_loaded(size.0, size.1);
    let (mut table, args) =
        (comparison(name, title), format!("--tables={} --table-size={} {args}", size.0, size.1));
    for workload in
        WORKLOADS.into_iter().filter(|workload| size.0 == 1 || workload.starts_with("oltp"))
    {
        rivals.compare(&mut table, workload, |login| serve(login, workload, &args));
    }
}

pub fn base(rivals: &mut Rivals) {
    compare(rivals, "server", "1 million rows", (1, ROWS), BASE);
}

pub fn text(rivals: &mut Rivals) {
    compare(
        rivals,
        "server-text",
        "Text queries",
        (1, ROWS),
        &format!("{BASE} --db-ps-mode=disable"),
    );
}

pub fn many_clients(rivals: &mut Rivals) {
    compare(
        rivals,
        "server-clients",
        "200 clients",
        (1, ROWS),
        "--threads=200 --rand-type=uniform",
    );
}

pub fn skewed(rivals: &mut Rivals) {
    compare(rivals, "server-skewed", "Default distribution", (1, ROWS), "--threads=16");
}

pub fn many_tables(rivals: &mut Rivals) {
    compare(rivals, "server-tables", "32 tables", (32, ROWS / 10), BASE);
}
