//! What one statement may use.

use std::time::Duration;

/// Bounds on a statement. Past one, the statement fails and nothing else is affected.
#[derive(Clone, Debug)]
pub struct Limits {
    /// The longest SQL text, and the value of `@@max_allowed_packet`.
    pub max_sql_bytes: usize,
    /// The deepest nesting of parentheses.
    pub max_nesting: usize,
    /// The memory of one query's sort, group and distinct buffers.
    pub max_query_memory: usize,
    /// The memory of all sessions' large buffers together.
    pub max_working_memory: usize,
    /// The memory of all the small buffers that sessions have while they wait.
    pub max_connection_memory: usize,
    /// The default of `@@max_execution_time`.
    pub max_execution_time: Option<Duration>,
    /// The default of `@@innodb_lock_wait_timeout`.
    pub lock_wait_timeout: Duration,
    /// A scan that would wait longer than this for the pool is refused as busy.
    pub max_queue_wait: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_sql_bytes: 256 << 20,
            max_nesting: 64,
            max_query_memory: 256 << 20,
            max_working_memory: usize::MAX,
            max_connection_memory: usize::MAX,
            max_execution_time: None,
            lock_wait_timeout: Duration::from_secs(50),
            max_queue_wait: Duration::from_secs(1),
        }
    }
}
