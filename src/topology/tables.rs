//! Which tables are copied to every node, and which are dealt across nodes.

use std::collections::BTreeMap;

/// How one table is placed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TablePolicy {
    /// Its segments are dealt across the nodes.
    Spread,
    /// Every node has a copy.
    Replicate,
}

/// The `[tables]` section of a topology file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TablePlacement {
    /// A table of fewer bytes than this is copied to every node.
    pub replicate_below: u64,
    /// Tables placed regardless of their size, by `database.table`.
    pub forced: BTreeMap<String, TablePolicy>,
}

impl TablePlacement {
    /// The policy for a table that holds `bytes`.
    pub fn policy(&self, database: &str, table: &str, bytes: u64) -> TablePolicy {
        match self.forced.get(&format!("{database}.{table}")) {
            Some(&forced) => forced,
            None if bytes < self.replicate_below => TablePolicy::Replicate,
            None => TablePolicy::Spread,
        }
    }
}

impl Default for TablePlacement {
    fn default() -> Self {
        Self { replicate_below: 4 << 20, forced: BTreeMap::new() }
    }
}
