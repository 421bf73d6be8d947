//! Gathers, for one scrape, the statistics of the pool, the store, the connections and the process.

use std::sync::Arc;

use metrics::{Label, counter, describe_counter, describe_gauge, describe_histogram, gauge};

use super::process;
use super::shared::Shared;
use crate::telemetry::PoolMetrics;
use crate::{Handle, NodeId};

pub(super) struct Gauges {
    shared: Arc<Shared>,
    pool: Handle,
    pool_metrics: PoolMetrics,
}

impl Gauges {
    pub(super) fn new(shared: Arc<Shared>, pool: Handle) -> Self {
        describe_histogram!("numapool_commit_duration_seconds", "Time to make commits durable.");
        let version = [Label::new("version", env!("CARGO_PKG_VERSION"))];
        set("numapool_build_info", "Always 1; the label holds the version.", &version, 1.0);
        Self { shared, pool_metrics: PoolMetrics::new(pool.clone()), pool }
    }

    pub(super) fn set_memory_limit(&self, bytes: u64) {
        let help = "The memory in use at which writes fail.";
        set("numapool_memory_limit_bytes", help, &[], bytes as f64);
    }

    pub(super) fn publish(&self) {
        self.pool_metrics.publish();
        self.shared.stats.publish();
        self.publish_connections();
        self.publish_tables();
        self.publish_memory();
        self.publish_health();
        publish_process();
    }

    fn publish_connections(&self) {
        for node in &self.pool.plan().nodes {
            let help = "Open connections, by the node that they live on.";
            let count = self.shared.registry.count_on(node.id);
            set("numapool_connections", help, &on(node.id), count as f64);
        }
        let help = "The most connections that are accepted.";
        let limit = self.shared.settings.load().max_connections;
        set("numapool_connections_limit", help, &[], limit as f64);
    }

    fn publish_tables(&self) {
        for bytes in self.shared.engine.store().placement() {
            let help = "Table memory that is meant to be on a node.";
            set("numapool_table_bytes", help, &on(bytes.node), bytes.intended as f64);
            if let Some(resident) = bytes.resident {
                let help = "Table memory that the kernel finds on a node.";
                set("numapool_table_resident_bytes", help, &on(bytes.node), resident as f64);
            }
        }
        let (name, scans) = ("numapool_scan_rows_total", self.shared.engine.scan_counts());
        describe_counter!(name, "Rows of pooled scans, by where their data was.");
        counter!(name, "data" => "local").absolute(scans.local_rows);
        counter!(name, "data" => "remote").absolute(scans.remote_rows);
    }

    fn publish_health(&self) {
        let health = self.shared.engine.store().health();
        let help = "1 while the disk refuses writes.";
        set("numapool_writes_refused", help, &[], u8::from(health.disk_has_failed).into());
        let name = "numapool_commit_failures_total";
        describe_counter!(name, "Times that the disk has refused a group of commits.");
        counter!(name).absolute(health.failed_commits);
        let help = "Tables that are out of service because their stored rows are damaged.";
        set("numapool_damaged_tables", help, &[], health.damaged_tables as f64);
    }

    fn publish_memory(&self) {
        let (store, working) = (self.shared.engine.store(), self.shared.engine.working_memory());
        let help = "Memory that tables and their snapshots hold.";
        set("numapool_memory_used_bytes", help, &[], store.memory_used() as f64);
        let help = "That memory with the gaps in it, which is the most that tables have resident.";
        set("numapool_memory_mapped_bytes", help, &[], store.memory_mapped() as f64);
        let help = "Memory that large sorts, groups, statements and rows have reserved.";
        set("numapool_working_memory_used_bytes", help, &[], working.used() as f64);
        let help = "The most that large sorts, groups, statements and rows may reserve.";
        set("numapool_working_memory_limit_bytes", help, &[], working.limit() as f64);
        let small = working.connection_memory();
        let help = "Memory that the small buffers of waiting connections have reserved.";
        set("numapool_connection_memory_used_bytes", help, &[], small.used() as f64);
        let help = "The most that those buffers may reserve before they draw on working memory.";
        set("numapool_connection_memory_limit_bytes", help, &[], small.limit() as f64);
    }
}

fn publish_process() {
    process::inspect(|process| {
        let help = "When the process started, in Unix time.";
        set("numapool_process_start_time_seconds", help, &[], process.start_time() as f64);
        let cpu = process.accumulated_cpu_time() as f64 / 1e3;
        set("numapool_process_cpu_seconds", "CPU time used.", &[], cpu);
        let resident = process.memory() as f64;
        set("numapool_process_resident_memory_bytes", "Resident memory.", &[], resident);
        let open = process.open_files().unwrap_or(0) as f64;
        set("numapool_process_open_fds", "Open file descriptors.", &[], open);
        let most = process.open_files_limit().unwrap_or(0) as f64;
        set("numapool_process_max_fds", "The limit on open file descriptors.", &[], most);
    });
}

fn on(node: NodeId) -> [Label; 1] {
    [Label::new("node", node.to_string())]
}

fn set(name: &'static str, help: &'static str, labels: &[Label], value: f64) {
    describe_gauge!(name, help);
    gauge!(name, labels.to_vec()).set(value);
}
