//! Copies a [`Stats`] snapshot into the recorder that the program installed.

use std::time::Duration;

use metrics::{
    Label, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
};
use parking_lot::Mutex;

use crate::pool::{Handle, Histogram, NodeStats, Samples, Stats};
use crate::topology::memory;

const PRIORITIES: [&str; 3] = ["high", "normal", "low"];
const LEVELS: [&str; 3] = ["0", "1", "2"];
/// Most recorders take samples one by one, so more than this in one call are thinned evenly.
const MAX_REPLAYED: u64 = 100_000;

/// Publishes a pool's statistics to whatever `metrics` recorder is installed.
///
/// Workers never call the recorder. Call [`Self::publish`] before each scrape, or on a timer.
/// `docs/metrics.md` lists the names. Times that add up are gauges that only rise, since a
/// `metrics` counter holds no fraction of a second; `rate()` works on them all the same.
///
/// ```
/// let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
/// let pool = numapool::Pool::builder().topology(numapool::Topology::synthetic(1, 2, 1)).build()?;
/// let pool_metrics = numapool::telemetry::PoolMetrics::new(pool.handle().clone());
///
/// metrics::with_local_recorder(&recorder, || pool_metrics.publish());
/// assert!(recorder.handle().render().contains("numapool_workers{node=\"0\"} 2"));
/// # Ok::<(), numapool::BuildError>(())
/// ```
#[derive(Debug)]
pub struct PoolMetrics {
    pool: Handle,
    labels: Vec<Label>,
    /// What the recorder has been given so far.
    published: Mutex<Samples>,
}

/// The labels that a group of series have in common.
struct Series(Vec<Label>);

impl PoolMetrics {
    /// Publishes nothing yet.
    pub fn new(pool: Handle) -> Self {
        Self { pool, labels: Vec::new(), published: Mutex::default() }
    }

    /// Adds a label to every series, to tell one pool of a program from another.
    #[must_use]
    pub fn label(mut self, key: &'static str, value: impl Into<String>) -> Self {
        self.labels.push(Label::new(key, value.into()));
        self
    }

    /// Brings every series up to date.
    pub fn publish(&self) {
        let mut published = self.published.lock();
        let (stats, series) = (self.pool.stats(), Series(self.labels.clone()));
        series.pool(&stats);
        let (name, help) = ("numapool_nodes_hidden", "1 if the kernel shows no NUMA nodes.");
        series.gauge(name, help, u8::from(self.pool.plan().nodes_hidden).into());
        for node in &stats.nodes {
            let series = series.with("node", node.id.to_string());
            series.node_tasks(node);
            series.node_workers(node);
        }
        series.samples(&stats.samples, &published);
        *published = stats.samples;
    }
}

impl Series {
    fn with(&self, key: &'static str, value: impl Into<metrics::SharedString>) -> Self {
        Self(self.0.iter().cloned().chain([Label::new(key, value)]).collect())
    }

    fn counter(&self, name: &'static str, help: &'static str, value: u64) {
        describe_counter!(name, help);
        counter!(name, self.0.clone()).absolute(value);
    }

    fn gauge(&self, name: &'static str, help: &'static str, value: u64) {
        self.fraction(name, help, value as f64);
    }

    fn seconds(&self, name: &'static str, help: &'static str, time: Duration) {
        self.fraction(name, help, time.as_secs_f64());
    }

    fn fraction(&self, name: &'static str, help: &'static str, value: f64) {
        describe_gauge!(name, help);
        gauge!(name, self.0.clone()).set(value);
    }

    /// Each bucket's new samples are recorded as their mean, so that the sum comes out right.
    fn histogram(
        &self,
        name: &'static str,
        help: &'static str,
        unit: f64,
        [now, before]: [&Histogram; 2],
    ) {
        describe_histogram!(name, help);
        let recorded = histogram!(name, self.0.clone());
        let thinning = (now.count() - before.count()).div_ceil(MAX_REPLAYED);
        for (now, before) in now.buckets().iter().zip(before.buckets()) {
            if let count @ 1.. = now.count - before.count {
                let mean = now.sum.wrapping_sub(before.sum) as f64 / count as f64;
                recorded.record_many(mean * unit, count.div_ceil(thinning) as usize);
            }
        }
    }

    fn samples(&self, now: &Samples, before: &Samples) {
        let (name, help) = ("numapool_queue_wait_seconds", "Time from queued to polled; sampled.");
        self.histogram(name, help, 1e-9, [&now.queue_wait, &before.queue_wait]);
        for (index, level) in LEVELS.into_iter().enumerate() {
            let (name, help) = ("numapool_poll_duration_seconds", "Length of a poll; sampled.");
            let polls = [&now.poll_time[index], &before.poll_time[index]];
            self.with("level", level).histogram(name, help, 1e-9, polls);
        }
        let (name, help) = ("numapool_task_run_seconds", "Run time of an ended task; sampled.");
        self.histogram(name, help, 1e-9, [&now.task_time, &before.task_time]);
        let (name, help) = ("numapool_task_polls", "Polls of an ended task; sampled.");
        self.histogram(name, help, 1.0, [&now.task_polls, &before.task_polls]);
    }

    fn pool(&self, stats: &Stats) {
        let states =
            [("queued", stats.queued), ("running", stats.running), ("suspended", stats.suspended)];
        for (state, counts) in states {
            for (priority, count) in PRIORITIES.into_iter().zip(counts) {
                let series = self.with("state", state).with("priority", priority);
                series.gauge("numapool_live_tasks", "Tasks that have not ended.", count);
            }
        }
        let help = "Threads for blocking closures.";
        self.gauge("numapool_blocking_threads", help, stats.blocking_threads);
        let help = "Blocking closures that wait for a thread.";
        self.gauge("numapool_blocking_queue_depth", help, stats.blocking_queued);
        let help = "Times that the kernel refused to bind memory to a node.";
        self.counter("numapool_refused_binds_total", help, memory::refused_binds());
    }

    fn node_tasks(&self, node: &NodeStats) {
        let tasks = node.tasks;
        let outcomes = [
            ("completed", tasks.completed),
            ("panicked", tasks.panicked),
            ("cancelled", tasks.cancelled),
            ("expired", tasks.expired),
        ];
        for (outcome, count) in outcomes {
            self.with("outcome", outcome).counter(
                "numapool_tasks_total",
                "Tasks that have ended.",
                count,
            );
        }
        self.counter("numapool_polls_total", "Polls begun.", node.polls);
        self.gauge("numapool_queue_depth", "Tasks that wait for a worker.", node.queue_depth);
        for (priority, count) in PRIORITIES.into_iter().zip(node.admitted) {
            let help = "Tasks that hold a place in an admission quota.";
            self.with("priority", priority).gauge("numapool_admitted_tasks", help, count);
        }
        let refusals = [
            ("queue_full", node.refusals.queue_full),
            ("wait_too_long", node.refusals.wait_too_long),
        ];
        for (reason, count) in refusals {
            self.with("reason", reason).counter(
                "numapool_refusals_total",
                "Work that was not admitted.",
                count,
            );
        }
        let help = "Tasks that a worker took from another on its node.";
        self.counter("numapool_local_steals_total", help, node.local_steals);
        let help = "Tasks that this node took from other nodes.";
        self.counter(
            "numapool_remote_steals_total",
            help,
            node.remote_steals.iter().map(|from| from.1).sum(),
        );
        // With many nodes most pairs never meet, and their series would swamp a scrape.
        for &(source, count) in node.remote_steals.iter().filter(|from| from.1 > 0) {
            let help = "Tasks that this node took from the source node.";
            self.with("source", source.to_string()).counter(
                "numapool_remote_steals_by_source_total",
                help,
                count,
            );
        }
        let help = "Time so far in which other nodes could take this node's tasks.";
        self.seconds("numapool_imbalance_seconds", help, node.imbalanced);
    }

    fn node_workers(&self, node: &NodeStats) {
        self.gauge("numapool_workers", "Worker threads.", node.workers);
        for (level, time) in LEVELS.into_iter().zip(node.busy) {
            self.with("level", level).seconds(
                "numapool_busy_seconds",
                "Time so far spent running tasks.",
                time,
            );
        }
        self.seconds(
            "numapool_spinning_seconds",
            "Time so far spent looking for work.",
            node.spinning,
        );
        self.seconds("numapool_parked_seconds", "Time so far spent asleep.", node.parked);
        self.counter(
            "numapool_wakeups_total",
            "Times that a worker came out of sleep.",
            node.wakeups,
        );
        self.counter("numapool_stalls_total", "Polls that held a worker too long.", node.stalls);
        self.counter(
            "numapool_lost_pins_total",
            "Times that a worker was found off its CPUs.",
            node.lost_pins,
        );
        self.gauge(
            "numapool_unpinned_workers",
            "Workers whose pin cannot be restored.",
            node.unpinned_workers,
        );
        self.gauge("numapool_sockets", "Sockets that workers watch.", node.sockets.iter().sum());
    }
}
