//! The scheduler's settings, as plain data. All of them can change on a running pool.

use std::time::Duration;

use serde::Deserialize;

/// Everything that a topology file says about scheduling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// When work may cross nodes.
    pub steal: Steal,
    /// How idle workers spin before they sleep.
    pub spin: Spin,
    /// How long work gives way to short work.
    pub levels: Levels,
    /// When `try_spawn` refuses work.
    pub admission: Admission,
    /// A poll that holds its worker this long is logged and counted as a stall.
    pub stall_after: Duration,
}

/// Whether workers take tasks from other nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StealMode {
    /// Only from a node whose backlog has stayed over the thresholds.
    Imbalance,
    /// Never.
    Never,
    /// Whenever a worker has nothing else to run, as a NUMA-blind pool does.
    Always,
}

/// Thresholds for taking tasks from other nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Steal {
    /// Which rule applies.
    pub mode: StealMode,
    /// How long a backlog must have waited before the nearest node helps. Farther nodes wait longer.
    pub wait: Duration,
    /// Queued tasks per worker that count as a backlog even when each of them waits only briefly.
    pub depth: u32,
    /// How many times longer memory-bound tasks, such as scan pieces, wait before they move.
    pub memory_bound_factor: u32,
}

/// Limits on spinning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spin {
    /// The longest spin. A worker spins only while spinning has been finding work; zero turns it off.
    pub max: Duration,
    /// How many of a node's workers may spin at once.
    pub workers: u32,
}

/// The three feedback levels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Levels {
    /// The run time at which a task or group sinks to level 1, and to level 2.
    pub sink_after: [Duration; 2],
    /// Each level's share of run time under contention. Every share is at least 1.
    pub shares: [u32; 3],
}

/// Limits on queued work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Admission {
    /// Admitted tasks that may wait, per worker of a node and per priority.
    pub max_queued_per_worker: u32,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            steal: Steal {
                mode: StealMode::Imbalance,
                wait: Duration::from_micros(200),
                depth: 4,
                memory_bound_factor: 10,
            },
            spin: Spin { max: Duration::from_micros(50), workers: 2 },
            levels: Levels {
                sink_after: [Duration::from_millis(5), Duration::from_millis(100)],
                shares: [80, 16, 4],
            },
            admission: Admission { max_queued_per_worker: 2000 },
            stall_after: Duration::from_millis(100),
        }
    }
}
