//! The server's statistics. Each worker counts queries in memory of its own, and a scrape sums them.

use std::array;
use std::time::Duration;

use metrics::{counter, describe_counter, describe_histogram, histogram};
use parking_lot::Mutex;
use thread_local::ThreadLocal;

use crate::counter::Counter;
use crate::sql::{Report, StatementKind};
use crate::telemetry::http::{TIME_BOUNDS, bound_nanos};

const KINDS: usize = StatementKind::ALL.len();
/// One more than the bounds, for what is slower than all of them.
const BUCKETS: usize = TIME_BOUNDS + 1;

#[derive(Default)]
struct Bucket {
    queries: Counter,
    nanos: Counter,
}

#[derive(Default)]
#[repr(align(128))]
struct KindTallies {
    /// Inline, then pooled.
    queries: [Counter; 2],
    rows_read: Counter,
    rows_sent: Counter,
    latency: [Bucket; BUCKETS],
}

impl KindTallies {
    #[inline]
    fn add_rows(&self, report: Report) {
        self.rows_read.add(report.rows_read);
        self.rows_sent.add(report.rows_sent);
    }
}

pub(super) struct Stats {
    clock: quanta::Clock,
    per_worker: ThreadLocal<Box<[KindTallies; KINDS]>>,
    /// The queries and nanoseconds that each bucket held at the last scrape.
    published: Mutex<[[(u64, u64); BUCKETS]; KINDS]>,
}

/// When a statement began.
#[derive(Clone, Copy)]
pub(super) struct Started(u64);

impl Started {
    /// The raw reading of the clock.
    #[inline]
    pub(super) fn raw(self) -> u64 {
        self.0
    }
}

/// Why a connection did not get a session.
#[derive(Clone, Copy)]
pub(super) enum Refusal {
    Limit,
    Login,
}

impl Stats {
    pub(super) fn new() -> Self {
        describe_counter!("numapool_queries_total", "Statements, by kind and by where they ran.");
        describe_histogram!("numapool_query_duration_seconds", "Time to run a statement.");
        describe_counter!(
            "numapool_rows_read_total",
            "Rows and index entries that statements read."
        );
        describe_counter!("numapool_rows_sent_total", "Rows sent to clients.");
        describe_counter!("numapool_errors_total", "Errors sent to clients, by MySQL error code.");
        describe_counter!("numapool_connections_accepted_total", "Connections accepted.");
        describe_counter!("numapool_connections_refused_total", "Connections that got no session.");
        counter!("numapool_connections_accepted_total").increment(0);
        [Refusal::Limit, Refusal::Login]
            .map(refused)
            .iter()
            .for_each(|counter| counter.increment(0));
        Self {
            clock: quanta::Clock::new(),
            per_worker: ThreadLocal::new(),
            published: Mutex::default(),
        }
    }

    #[inline]
    pub(super) fn start(&self) -> Started {
        Started(self.clock.raw())
    }

    /// Counts a statement that has ended, and returns how long it took.
    #[inline]
    pub(super) fn record(&self, started: Started, report: Report) -> Duration {
        let nanos = self.clock.delta_as_nanos(started.0, self.clock.raw());
        let tallies = &self.per_worker.get_or_default()[report.kind as usize];
        tallies.queries[usize::from(report.pooled)].add(1);
        tallies.add_rows(report);
        let bucket = (0..TIME_BOUNDS).find(|&bucket| nanos <= bound_nanos(bucket));
        let bucket = &tallies.latency[bucket.unwrap_or(BUCKETS - 1)];
        bucket.queries.add(1);
        bucket.nanos.add(nanos);
        Duration::from_nanos(nanos)
    }

    /// Counts the rows of a cursor, whose statement was counted when it was opened.
    pub(super) fn record_rows(&self, report: Report) {
        self.per_worker.get_or_default()[report.kind as usize].add_rows(report);
    }

    fn sum(&self, kind: StatementKind, tally: impl Fn(&KindTallies) -> &Counter) -> u64 {
        self.per_worker.iter().map(|kinds| tally(&kinds[kind as usize]).get()).sum()
    }

    pub(super) fn queries(&self) -> u64 {
        let of_kind =
            |kind| (0..2).map(move |path| self.sum(kind, |tallies| &tallies.queries[path]));
        StatementKind::ALL.into_iter().flat_map(of_kind).sum()
    }

    /// Copies the sums into the installed `metrics` recorder.
    pub(super) fn publish(&self) {
        let mut published = self.published.lock();
        for kind in StatementKind::ALL {
            let name = kind.name();
            for (index, path) in ["inline", "pooled"].into_iter().enumerate() {
                let queries = self.sum(kind, |tallies| &tallies.queries[index]);
                counter!("numapool_queries_total", "kind" => name, "path" => path)
                    .absolute(queries);
            }
            counter!("numapool_rows_read_total", "kind" => name)
                .absolute(self.sum(kind, |t| &t.rows_read));
            counter!("numapool_rows_sent_total", "kind" => name)
                .absolute(self.sum(kind, |t| &t.rows_sent));

            let now: [(u64, u64); BUCKETS] = array::from_fn(|i| {
                (self.sum(kind, |t| &t.latency[i].queries), self.sum(kind, |t| &t.latency[i].nanos))
            });
            let before = std::mem::replace(&mut published[kind as usize], now);
            let latency = histogram!("numapool_query_duration_seconds", "kind" => name);
            for (i, (now, before)) in now.into_iter().zip(before).enumerate() {
                let queries = now.0 - before.0;
                // A query that is being counted right now must not move the mean out of its bucket.
                let least = i.checked_sub(1).map_or(0, |below| bound_nanos(below) + 1);
                let most = if i < TIME_BOUNDS { bound_nanos(i) } else { u64::MAX };
                if let Some(mean) = now.1.wrapping_sub(before.1).checked_div(queries) {
                    latency.record_many(mean.clamp(least, most) as f64 / 1e9, queries as usize);
                }
            }
        }
    }
}

pub(super) fn count_accepted() {
    counter!("numapool_connections_accepted_total").increment(1);
}

pub(super) fn count_refused(why: Refusal) {
    refused(why).increment(1);
}

fn refused(why: Refusal) -> metrics::Counter {
    let reason = match why {
        Refusal::Limit => "limit",
        Refusal::Login => "login",
    };
    counter!("numapool_connections_refused_total", "reason" => reason)
}

pub(super) fn count_error(code: u16) {
    counter!("numapool_errors_total", "code" => code.to_string()).increment(1);
}
