//! The loads. Each client is a task that stands for a connection with no network in between.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

use super::contender::Contender;
use crate::cli::local::root_session;
use crate::sql::{Outcome, ResultColumn, RowSink, Session, SqlError, Status};
use crate::store::Value;
use crate::topology::{NodePlan, pin};
use crate::{reset_run_time, yield_now};

const POINT_CLIENTS_PER_WORKER: usize = 4;
const SCAN_CLIENTS_PER_NODE: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Load {
    Points,
    Scans,
    Mix,
    /// Every client is on the first node.
    Skewed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Query {
    Point,
    Scan,
}

/// What the clients of one query saw.
pub(super) struct Sample {
    pub per_second: f64,
    /// In nanoseconds, with the wait for a worker.
    pub latencies: Histogram<u64>,
    /// Point selects on their client's node, or rows scanned on their own; and all of them.
    pub local: (u64, u64),
}

impl Query {
    pub fn name(self) -> &'static str {
        match self {
            Self::Point => "point select",
            Self::Scan => "scan",
        }
    }

    fn sql(self) -> &'static str {
        match self {
            Self::Point => "SELECT c FROM bench.t WHERE id = ?",
            Self::Scan => "SELECT SUM(id), COUNT(*) FROM bench.t WHERE k < ?",
        }
    }
}

impl Load {
    pub const ALL: [Self; 4] = [Self::Points, Self::Scans, Self::Mix, Self::Skewed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Points => "points",
            Self::Scans => "scans",
            Self::Mix => "mix",
            Self::Skewed => "skewed",
        }
    }

    pub fn queries(self) -> &'static [Query] {
        match self {
            Self::Points | Self::Skewed => &[Query::Point],
            Self::Scans => &[Query::Scan],
            Self::Mix => &[Query::Point, Query::Scan],
        }
    }

    /// One sample for each of [`Self::queries`], which run side by side.
    pub fn sample(self, contender: &Contender, time: Duration) -> anyhow::Result<Vec<Sample>> {
        let (plan, scanned, began) =
            (contender.pool.plan(), contender.engine.scan_counts(), Instant::now());
        let start = |&query: &Query| {
            let clients_of = |node: &NodePlan| match query {
                Query::Point => POINT_CLIENTS_PER_WORKER * node.workers.len(),
                Query::Scan => SCAN_CLIENTS_PER_NODE,
            };
            let nodes =
                plan.nodes.iter().flat_map(|node| std::iter::repeat_n(node, clients_of(node)));
            let spawn = |home: &NodePlan| {
                let session = root_session(&contender.engine);
                contender.pool.spawn_on(
                    home.id,
                    client(session, query, home.clone(), contender.rows, began + time),
                )
            };
            (
                query,
                nodes
                    .map(|node| spawn(if self == Self::Skewed { &plan.nodes[0] } else { node }))
                    .collect::<Vec<_>>(),
            )
        };
        let mut samples = Vec::new();
        for (query, clients) in self.queries().iter().map(start).collect::<Vec<_>>() {
            let (mut latencies, mut at_home, mut ended) = (histogram(), 0, began);
            for client in clients {
                let seen = contender.pool.block_on(client)??;
                latencies += seen.latencies;
                (at_home, ended) = (at_home + seen.at_home, ended.max(seen.ended));
            }
            let now = contender.engine.scan_counts();
            let (near, far) =
                (now.local_rows - scanned.local_rows, now.remote_rows - scanned.remote_rows);
            let local =
                if query == Query::Scan { (near, near + far) } else { (at_home, latencies.len()) };
            samples.push(Sample {
                per_second: latencies.len() as f64 / (ended - began).as_secs_f64(),
                latencies,
                local,
            });
        }
        Ok(samples)
    }
}

pub(super) fn histogram() -> Histogram<u64> {
    Histogram::new(2).expect("two digits is a valid precision")
}

struct Seen {
    latencies: Histogram<u64>,
    /// Queries that ended on one of the home node's CPUs.
    at_home: u64,
    ended: Instant,
}

async fn client(
    mut session: Session,
    query: Query,
    home: NodePlan,
    rows: u32,
    until: Instant,
) -> Result<Seen, SqlError> {
    let mut statement = session.prepare(query.sql().as_bytes())?;
    let (mut random, mut sink) = (fastrand::Rng::new(), TextSink::default());
    let mut seen = Seen { latencies: histogram(), at_home: 0, ended: Instant::now() };
    while seen.ended < until || seen.latencies.is_empty() {
        reset_run_time();
        yield_now().await;
        session.params().push(Value::Int(random.u32(..rows).into()));
        session.execute(&mut statement, &mut sink).await?;
        assert_eq!(session.report().rows_sent, 1, "each of the queries gives one row");
        let began = std::mem::replace(&mut seen.ended, Instant::now());
        seen.latencies += (seen.ended - began).as_nanos() as u64;
        seen.at_home += u64::from(pin::current_cpu().is_some_and(|cpu| home.cpus.contains(cpu)));
    }
    Ok(seen)
}

/// Writes each result out as text, so that the rows are really read.
#[derive(Default)]
struct TextSink(Vec<u8>);

impl RowSink for TextSink {
    fn begin_rows(&mut self, _: &Arc<[ResultColumn]>, _: Status) {
        self.0.clear();
    }

    fn value(&mut self, _: usize, _: &ResultColumn, value: Value<'_>) {
        value.write_text(&mut self.0);
    }

    fn begin_row(&mut self, _: usize) {}
    fn end_row(&mut self) {}
    fn cancel_row(&mut self) {}
    fn end_rows(&mut self, _: Status) {}
    fn done(&mut self, _: Outcome, _: Status) {}
}
