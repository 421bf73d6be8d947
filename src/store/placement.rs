//! Where the tables' bytes are meant to be, and where the kernel has put them.

use super::memory::Memory;
use super::snapshot::Snapshot;
use crate::topology::{NodeId, memory::page_nodes};

/// About how many leaves the kernel is asked about, so that a scrape stays quick.
const SAMPLES: u64 = 1024;

/// The bytes of rows and indexes on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeBytes {
    /// The node.
    pub node: NodeId,
    /// What was dealt or copied to it.
    pub intended: u64,
    /// What is in its memory, estimated from a sample of pages. `None` if the kernel does not tell.
    pub resident: Option<u64>,
}

pub(super) fn measure(snapshot: &Snapshot, memory: &Memory) -> Vec<NodeBytes> {
    let nodes: Vec<NodeId> = (0..memory.homes()).map(|home| memory.node(home)).collect();
    let home_of = |node| nodes.iter().position(|&other| other == node);
    let indexes = || snapshot.all_tables().flat_map(|table| table.indexes());
    let mut intended = vec![0; nodes.len()];
    indexes().for_each(|index| index.tree.count_bytes(&mut intended));

    // For each home, how many of its samples there are, and how many of them are on each node.
    let mut samples = vec![(0_u64, vec![0_u64; nodes.len()]); nodes.len()];
    let mut answered = true;
    let step = snapshot.all_tables().map(|table| table.bytes()).sum::<u64>() / SAMPLES + 1;
    let mut offset = 0;
    for index in indexes() {
        let bytes = index.tree.bytes();
        while offset < bytes {
            let position =
                (u128::from(offset) * u128::from(index.len()) / u128::from(bytes)) as u64;
            index.visit_blocks(position..position + 1, |node, block| {
                let pages =
                    page_nodes(&block[..1]).inspect_err(|_| answered = false).unwrap_or_default();
                let (count, found) = &mut samples[home_of(node).unwrap_or_default()];
                *count += 1;
                pages.into_iter().flatten().filter_map(home_of).for_each(|home| found[home] += 1);
            });
            offset += step;
        }
        offset -= bytes;
    }
    let resident = |home: usize| {
        let share = |((count, found), &bytes): (&(u64, Vec<u64>), &u64)| {
            (bytes * found[home]).checked_div(*count)
        };
        samples.iter().zip(&intended).filter_map(share).sum()
    };
    let of_home = |(home, &node)| NodeBytes {
        node,
        intended: intended[home],
        resident: answered.then(|| resident(home)),
    };
    nodes.iter().enumerate().map(of_home).collect()
}
