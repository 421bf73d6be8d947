//! Gathers, for one scrape, the statistics of the pool, the store, the connections and the process.

use std::sync::Arc;

use metrics::{counter, describe_counter, describe_gauge, describe_histogram, gauge};

use super::process;
use super::shared::Shared;
use crate::Handle;
use crate::telemetry::PoolMetrics;

pub(super) struct Gauges {
    shared: Arc<Shared>,
    pool: Handle,
    pool_metrics: PoolMetrics,
}

impl Gauges {
    pub(super) fn new(shared: Arc<Shared>, pool: Handle) -> Self {
        describe_gauge!("numapool_connections", "Open connections, by the node that they live on.");
        describe_gauge!("numapool_connections_limit", "The most connections that are accepted.");
        describe_gauge!("numapool_table_bytes", "Table memory that is meant to be on a node.");
        describe_gauge!(
            "numapool_table_resident_bytes",
            "Table memory that the kernel finds on a node."
        );
        describe_counter!(
            "numapool_scan_rows_total",
            "Rows of pooled scans, by where their data was."
        );
        describe_gauge!(
            "numapool_memory_used_bytes",
            "Memory that tables and their snapshots hold."
        );
        describe_gauge!("numapool_memory_limit_bytes", "The memory in use at which writes fail.");
        describe_gauge!(
            "numapool_working_memory_used_bytes",
            "Memory that large sorts, groups and packets have reserved."
        );
        describe_gauge!("numapool_working_memory_limit_bytes", "The most that they may reserve.");
        describe_histogram!("numapool_commit_duration_seconds", "Time to make commits durable.");
        process::describe();
        Self { shared, pool_metrics: PoolMetrics::new(pool.clone()), pool }
    }

    pub(super) fn set_memory_limit(&self, bytes: u64) {
        gauge!("numapool_memory_limit_bytes").set(bytes as f64);
    }

    pub(super) fn publish(&self) {
        let Shared { engine, registry, settings, stats, .. } = &*self.shared;
        self.pool_metrics.publish();
        stats.publish();
        process::publish();
        for node in &self.pool.plan().nodes {
            gauge!("numapool_connections", "node" => node.id.to_string())
                .set(registry.count_on(node.id) as f64);
        }
        gauge!("numapool_connections_limit").set(settings.load().max_connections as f64);
        for bytes in engine.store().placement() {
            gauge!("numapool_table_bytes", "node" => bytes.node.to_string())
                .set(bytes.intended as f64);
            if let Some(resident) = bytes.resident {
                gauge!("numapool_table_resident_bytes", "node" => bytes.node.to_string())
                    .set(resident as f64);
            }
        }
        gauge!("numapool_memory_used_bytes").set(engine.store().memory_used() as f64);
        let working = engine.working_memory();
        gauge!("numapool_working_memory_used_bytes").set(working.used() as f64);
        gauge!("numapool_working_memory_limit_bytes").set(working.limit() as f64);
        let scans = engine.scan_counts();
        counter!("numapool_scan_rows_total", "data" => "local").absolute(scans.local_rows);
        counter!("numapool_scan_rows_total", "data" => "remote").absolute(scans.remote_rows);
    }
}
