//! The demo table, shaped like sysbench's.

use std::sync::Arc;

use anyhow::Context;

use crate::Pool;
use crate::cli::local::run_script;
use crate::sql::Engine;

pub(super) const ROWS: u32 = 100_000;
const ROWS_PER_INSERT: u32 = 250;

/// Makes `sbtest.sbtest1` unless it exists. It is built under another name, so that a start that
/// is cut short leaves no half-filled table.
pub(super) fn fill(engine: &Arc<Engine>, pool: &Pool) -> anyhow::Result<()> {
    if engine.store().read().table("sbtest", "sbtest1").is_ok() {
        return Ok(());
    }
    run_script(engine, pool, statements()).context("cannot fill the demo table")
}

fn statements() -> impl Iterator<Item = String> {
    let before = [
        "CREATE DATABASE IF NOT EXISTS sbtest",
        "USE sbtest",
        "DROP TABLE IF EXISTS numapool_demo_draft",
        "CREATE TABLE numapool_demo_draft (id INT NOT NULL AUTO_INCREMENT PRIMARY KEY, \
         k INT NOT NULL DEFAULT 0, c CHAR(120) NOT NULL DEFAULT '', pad CHAR(60) NOT NULL DEFAULT '')",
        "BEGIN",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let inserts = (0..ROWS / ROWS_PER_INSERT).map(move |_| {
        let rows: Vec<_> = (0..ROWS_PER_INSERT).map(|_| row(&mut random)).collect();
        format!("INSERT INTO numapool_demo_draft (k, c, pad) VALUES {}", rows.join(","))
    });
    let after = [
        "COMMIT",
        "CREATE INDEX k_1 ON numapool_demo_draft (k)",
        "RENAME TABLE numapool_demo_draft TO sbtest1",
    ];
    before.map(String::from).into_iter().chain(inserts).chain(after.map(String::from))
}

fn row(random: &mut fastrand::Rng) -> String {
    let k = random.u32(1..=ROWS);
    let mut digits = |groups| {
        let groups: Vec<_> =
            (0..groups).map(|_| format!("{:011}", random.u64(..100_000_000_000))).collect();
        groups.join("-")
    };
    format!("({k},'{}','{}')", digits(10), digits(5))
}
