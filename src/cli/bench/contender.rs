//! One plan, with a pool and a table of its own.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use crate::Pool;
use crate::cli::local::run_script;
use crate::sql::{Engine, Limits};
use crate::store::{Options, Store};
use crate::topology::Plan;

const ROWS_PER_INSERT: u32 = 5000;

pub(super) struct Contender {
    pub name: String,
    pub rows: u32,
    pub engine: Arc<Engine>,
    pub pool: Pool,
}

impl Contender {
    pub fn new(name: String, plan: Plan, rows: u32) -> anyhow::Result<Self> {
        let store = Store::in_memory(&plan, Options::default());
        let pool = Pool::builder().plan(plan).build()?;
        // A plan that makes scans wait is to be measured, not refused.
        let limits = Limits { max_queue_wait: Duration::MAX, ..Limits::default() };
        let engine = Engine::new(store, pool.handle().clone(), limits);
        let create =
            "CREATE TABLE bench.t (id INT PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL)";
        let inserts =
            (0..rows).step_by(ROWS_PER_INSERT as usize).map(move |first| insert(first, rows));
        let statements =
            ["CREATE DATABASE bench", create].map(String::from).into_iter().chain(inserts);
        run_script(&engine, &pool, statements).context("cannot build the table")?;
        Ok(Self { name, rows, engine, pool })
    }
}

fn insert(first: u32, rows: u32) -> String {
    let (mut sql, mut random) =
        (String::from("INSERT INTO bench.t VALUES "), fastrand::Rng::with_seed(first.into()));
    for id in first..rows.min(first + ROWS_PER_INSERT) {
        let _ = write!(sql, "({id},{},'{:0120}'),", random.u32(..rows), random.u64(..));
    }
    sql.pop();
    sql
}
