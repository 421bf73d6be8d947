//! The `[server.limits]` section of the config file.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Deserialize;

use crate::server::process::memory_available;
use crate::sql;
use crate::topology::source::{Size, Time};

/// The default of `connections` where memory is plentiful.
const MOST_CONNECTIONS: u64 = 20_000;
/// What a connection may hold without counting it: its session, its TLS and compression state, and
/// the first few KiB of each of its buffers.
const CONNECTION_BYTES: u64 = 64 << 10;
/// Tables and working memory leave an eighth of the memory. By default one part in this many is for
/// those first bytes of all connections, and another for `connection_memory`.
const CONNECTIONS_PART: u64 = 32;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(in crate::server) struct Limits {
    pub connections: Option<NonZeroUsize>,
    pub prepared_statements: usize,
    pub packet_size: Size,
    pub sql_nesting: NonZeroUsize,
    pub query_memory: Size,
    pub working_memory: Option<Size>,
    pub connection_memory: Option<Size>,
    pub total_memory: Option<Size>,
    pub handshake_time: Time,
    pub execution_time: Time,
    pub lock_wait: Time,
    pub queue_wait: Time,
    pub idle_transaction: Time,
    pub write_wait: Time,
}

impl Default for Limits {
    fn default() -> Self {
        let sql = sql::Limits::default();
        Self {
            connections: None,
            prepared_statements: 16_382,
            packet_size: Size(sql.max_sql_bytes as u64),
            sql_nesting: NonZeroUsize::new(sql.max_nesting).expect("not zero"),
            query_memory: Size(sql.max_query_memory as u64),
            working_memory: None,
            connection_memory: None,
            total_memory: None,
            handshake_time: Time(Duration::from_secs(10)),
            execution_time: Time(sql.max_execution_time.unwrap_or_default()),
            lock_wait: Time(sql.lock_wait_timeout),
            queue_wait: Time(sql.max_queue_wait),
            idle_transaction: Time(Duration::from_secs(30)),
            write_wait: Time(Duration::from_secs(60)),
        }
    }
}

impl Limits {
    /// By default a quarter of the cgroup's or the host's memory is left for queries and the kernel.
    pub fn table_memory(&self) -> u64 {
        self.total_memory.map_or_else(|| memory_available() / 4 * 3, |size| size.0)
    }

    pub fn connections(&self) -> usize {
        self.connections.map_or_else(|| connections_for(memory_available()), NonZeroUsize::get)
    }

    pub fn for_sql(&self) -> sql::Limits {
        // Half of the quarter that tables leave, since a buffer is copied as it grows.
        let working_memory =
            self.working_memory.map_or_else(|| memory_available() / 8, |size| size.0);
        let connection_memory = self
            .connection_memory
            .map_or_else(|| memory_available() / CONNECTIONS_PART, |size| size.0);
        sql::Limits {
            max_sql_bytes: self.packet_size.0 as usize,
            max_nesting: self.sql_nesting.get(),
            max_query_memory: self.query_memory.0 as usize,
            max_working_memory: working_memory as usize,
            max_connection_memory: connection_memory as usize,
            max_execution_time: Some(self.execution_time.0).filter(|time| !time.is_zero()),
            lock_wait_timeout: self.lock_wait.0,
            max_queue_wait: self.queue_wait.0,
        }
    }

    /// Refuses the values that would lock every client out or overflow a worker's stack.
    pub(super) fn check(&self) -> Result<(), String> {
        let deepest = sql::Limits::default().max_nesting;
        let waits = [
            ("handshake_time", self.handshake_time),
            ("idle_transaction", self.idle_transaction),
            ("write_wait", self.write_wait),
        ];
        if let Some((key, _)) = waits.iter().find(|(_, time)| time.0.is_zero()) {
            Err(format!("`{key}` must be above zero, such as \"30s\""))
        } else if !(1 << 10..=1 << 30).contains(&self.packet_size.0) {
            Err("`packet_size` must be from \"1KiB\" to \"1GiB\"".to_owned())
        } else if self.sql_nesting.get() > deepest {
            Err(format!("`sql_nesting` must be at most {deepest}, which fits a worker's stack"))
        } else {
            Ok(())
        }
    }
}

fn connections_for(memory: u64) -> usize {
    (memory / CONNECTIONS_PART / CONNECTION_BYTES).clamp(1, MOST_CONNECTIONS) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_number_of_connections_follows_the_memory() {
        let memories = [512 << 20, 8 << 30, 64 << 30, u64::MAX];
        assert_eq!(memories.map(connections_for), [256, 4096, 20_000, 20_000]);
    }
}
