//! The server beside MariaDB: `make bench-server`. `ARGS` names further parts, or `all`.
//!
//! Each server has the first CPU and the clients have the last. The servers take turns. A client
//! fills its CPU before numapool fills its own, so CPU for each query is the figure to compare.

mod application;
#[path = "../common/mod.rs"]
#[expect(dead_code, reason = "parts are chosen by their whole names")]
mod common;
#[path = "../common/cpu.rs"]
mod cpu;
#[path = "../common/distance.rs"]
mod distance;
mod driver;
mod overload;
mod queries;
mod rivals;
mod small_writes;
#[path = "../../tests/support/mod.rs"]
mod support;
mod sysbench;
mod writes;

use numapool::topology::pin;
use rivals::Rivals;

type Part = (&'static str, fn(&mut Rivals));

const PARTS: [Part; 12] = [
    ("base", sysbench::base),
    ("text", sysbench::text),
    ("clients", sysbench::many_clients),
    ("skewed", sysbench::skewed),
    ("queries", queries::shapes),
    ("application", application::requests),
    ("latency", queries::points_under_scans),
    ("overload", overload::scans),
    ("writes", small_writes::shapes),
    ("load", writes::bulk_loads),
    ("tables", sysbench::many_tables),
    ("large", writes::large),
];

fn main() {
    let mut names: Vec<_> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if names.is_empty() {
        names.push("base".into());
    }
    let known = PARTS.map(|part| part.0);
    let unknown = names.iter().find(|&name| name != "all" && !known.contains(&&**name));
    assert!(unknown.is_none(), "choose from {known:?} and \"all\", not {unknown:?}");

    let mut rivals = Rivals::start(pin::mask_of(pin::current_tid()).unwrap());
    for (name, run) in PARTS {
        if names.iter().any(|chosen| chosen == name || chosen == "all") {
            run(&mut rivals);
        }
    }
}
