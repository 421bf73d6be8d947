//! A machine as plain data: its CPUs, its memory nodes and the distances between them.

use std::collections::BTreeMap;

use super::cpuset::CpuSet;
use super::ids::{CpuId, NodeId};

/// The firmware's distance from a node to itself.
const LOCAL_DISTANCE: u32 = 10;
/// The distance between two nodes where the firmware gives none.
const REMOTE_DISTANCE: u32 = 20;

/// A machine: this one, another one's description, or a made-up one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topology {
    pub(crate) cpus: BTreeMap<CpuId, Cpu>,
    pub(crate) nodes: BTreeMap<NodeId, Node>,
    distances: Distances,
    pub(crate) origin: Origin,
    /// How many CPUs' worth of time the cgroup grants, where that is less than the allowed CPUs.
    pub(crate) cpu_quota: Option<usize>,
}

pub(super) type Distances = BTreeMap<(NodeId, NodeId), u32>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    ThisHost,
    /// This host, whose kernel does not show its nodes.
    ThisHostWithoutNodes,
    /// Read from XML or made up, so nothing may be pinned or bound by it.
    Description,
}

/// One hardware thread. Its core and its L3 are each named by their lowest CPU id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cpu {
    pub(crate) node: NodeId,
    pub(crate) socket: u32,
    pub(crate) l3: u32,
    pub(crate) core: u32,
    pub(crate) access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Allowed,
    /// Set aside by `isolcpus`, and used only where a file names it.
    Isolated,
    Denied,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Node {
    /// Zero where unknown.
    pub(crate) memory_bytes: u64,
    /// Whether the node has memory that this process may use.
    pub(crate) bindable: bool,
}

impl Topology {
    /// Puts a machine together. A CPU whose node is not among `nodes` has no memory of its own,
    /// and joins the nearest node that has some.
    pub(super) fn assemble(
        cpus: BTreeMap<CpuId, Cpu>,
        mut nodes: BTreeMap<NodeId, Node>,
        distances: Distances,
        origin: Origin,
    ) -> Self {
        if nodes.is_empty() {
            nodes.insert(NodeId(0), Node { memory_bytes: 0, bindable: false });
        }
        let mut machine = Self { cpus, nodes, distances, origin, cpu_quota: None };
        let adopted = |(&id, cpu): (&CpuId, &Cpu)| {
            let node = machine.nodes.contains_key(&cpu.node).then_some(cpu.node);
            (id, Cpu { node: node.unwrap_or_else(|| machine.adopter(cpu)), ..*cpu })
        };
        machine.cpus = machine.cpus.iter().map(adopted).collect();
        machine
    }

    /// Among equally near nodes, one on the same socket wins, and one without CPUs loses, since
    /// that is usually slow expansion memory.
    fn adopter(&self, orphan: &Cpu) -> NodeId {
        let rank = |&(&id, node): &(&NodeId, &Node)| {
            let mut own = self.cpus.values().filter(|cpu| cpu.node == id).peekable();
            let has_cpus = own.peek().is_some();
            let same_socket = own.any(|cpu| cpu.socket == orphan.socket);
            (!node.bindable, self.distance(orphan.node, id), !same_socket, !has_cpus)
        };
        *self.nodes.iter().min_by_key(rank).expect("a machine has a node").0
    }

    /// A made-up machine with `nodes` sockets of `cores` cores, each with `threads` hardware
    /// threads, numbered as Linux does on x86. A pool on it pins no thread and binds no memory.
    pub fn synthetic(nodes: usize, cores: usize, threads: usize) -> Self {
        let all_cores = nodes * cores;
        let cpu = |id: usize| {
            let core = id % all_cores;
            let node = (core / cores) as u32;
            let (l3, core) = (node * cores as u32, core as u32);
            let cpu = Cpu { node: NodeId(node), socket: node, l3, core, access: Access::Allowed };
            (CpuId(id as u32), cpu)
        };
        let node = |id| (NodeId(id as u32), Node { memory_bytes: 0, bindable: true });
        Self::assemble(
            (0..all_cores * threads).map(cpu).collect(),
            (0..nodes).map(node).collect(),
            Distances::new(),
            Origin::Description,
        )
    }

    /// Replaces the distances between nodes. The firmware's scale is 10 for a node's own memory.
    #[must_use]
    pub fn with_distances(mut self, distance: impl Fn(NodeId, NodeId) -> u32) -> Self {
        for &from in self.nodes.keys() {
            for &to in self.nodes.keys() {
                self.distances.insert((from, to), distance(from, to));
            }
        }
        self
    }

    /// The machine's nodes in rising order, those without CPUs too.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.nodes.keys().copied()
    }

    /// The online CPUs of `node`.
    pub fn cpus_of(&self, node: NodeId) -> CpuSet {
        self.cpus_where(|cpu| cpu.node == node)
    }

    /// The firmware's distance between two nodes.
    pub fn distance(&self, from: NodeId, to: NodeId) -> u32 {
        let usual = if from == to { LOCAL_DISTANCE } else { REMOTE_DISTANCE };
        self.distances.get(&(from, to)).copied().unwrap_or(usual)
    }

    pub(crate) fn cpus_where(&self, keep: impl Fn(&Cpu) -> bool) -> CpuSet {
        self.cpus.iter().filter(|(_, cpu)| keep(cpu)).map(|(&id, _)| id).collect()
    }

    /// The node whose memory serves the CPUs of `node`: its own, or else the nearest usable one.
    pub(crate) fn nearest_memory(&self, node: NodeId) -> Option<NodeId> {
        let usable = self.nodes.iter().filter(|(_, node)| node.bindable).map(|(&id, _)| id);
        usable.min_by_key(|&id| (id != node, self.distance(node, id)))
    }
}
