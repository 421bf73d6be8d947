//! Turns a machine and a topology file into the place of every worker. It makes no system call.

use std::collections::BTreeMap;

use super::cpuset::CpuSet;
use super::error::TopologyError;
use super::file::TopologyFile;
use super::ids::{CpuId, NodeId};
use super::machine::{Access, Origin, Topology};
use super::schema::Pin;
use super::select::{Selection, Unused, select};
use super::tables::TablePlacement;
use super::tuning::Tuning;

/// Twice the most CPUs that Linux can be built for.
const MAX_WORKERS: usize = 16_384;

/// Where workers and memory go, and how the scheduler is tuned.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// The nodes that have workers, by rising id.
    pub nodes: Vec<NodePlan>,
    /// The scheduler's settings.
    pub tuning: Tuning,
    /// Where tables go.
    pub tables: TablePlacement,
    /// Whether the CPU sets are this host's, so that threads are to be confined to them.
    pub pinned: bool,
    /// Whether each L3 cache of a node has queues of its own.
    pub split_l3: bool,
    /// Whether a failure to pin or bind must stop the start.
    pub strict: bool,
    /// Whether the kernel hides this host's nodes, so that it is planned as one.
    pub nodes_hidden: bool,
    /// The CPUs for threads that are not workers.
    pub process_cpus: CpuSet,
    /// The CPUs that no worker runs on, by reason.
    pub unused: BTreeMap<Unused, CpuSet>,
}

/// One node's part of a [`Plan`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodePlan {
    /// The kernel's id.
    pub id: NodeId,
    /// The node to bind memory to: this one or the nearest usable one. `None` leaves it unbound.
    pub memory: Option<NodeId>,
    /// The node's CPUs that workers may use.
    pub cpus: CpuSet,
    /// Its workers; never empty.
    pub workers: Vec<WorkerPlan>,
    /// The distance to each of [`Plan::nodes`].
    pub distances: Vec<u32>,
    /// One place for each CPU, in the order in which workers take them.
    places: Vec<WorkerPlan>,
}

/// One worker's place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkerPlan {
    /// The CPUs that it may run on.
    pub cpus: CpuSet,
    /// Workers of a node have the same number here unless they are kept on different L3 caches.
    pub l3: u32,
}

impl NodePlan {
    /// The place of worker `index`, which may be past the planned workers when a pool grows.
    pub fn worker(&self, index: usize) -> WorkerPlan {
        self.places[index % self.places.len()].clone()
    }
}

impl Plan {
    /// Plans `file` on `machine`.
    ///
    /// # Errors
    /// Fails if the file names CPUs or nodes that the machine lacks or forbids, contradicts
    /// itself, or leaves no worker.
    pub fn new(machine: &Topology, file: &TopologyFile) -> Result<Self, TopologyError> {
        let nodes_hidden = machine.origin == Origin::ThisHostWithoutNodes;
        if nodes_hidden && file.placement.strict {
            return Err(file.source.error(
                "the kernel shows no NUMA nodes in /sys/devices/system/node; mount /sys, or turn `strict` off",
            ));
        }
        let Selection { used, mut unused } = select(machine, file)?;
        let counts = worker_counts(machine, file, &used)?;
        let all: CpuSet = used.values().flat_map(CpuSet::iter).collect();
        let process_cpus = Some(balanced(machine, &all, |_| true))
            .filter(|cpus| !cpus.is_empty())
            .unwrap_or_else(|| machine.cpus_where(|cpu| cpu.access == Access::Allowed));
        let split_l3 = file.placement.split_l3.as_ref().is_some_and(|split| *split.get_ref());
        let binds = machine.origin == Origin::ThisHost && file.placement.bind_memory != Some(false);

        let staffed = || used.iter().zip(&counts).filter(|(_, count)| **count > 0);
        let mut nodes = Vec::new();
        for ((&id, cpus), &count) in staffed() {
            let places = places(machine, cpus, &process_cpus, file.placement.pin, split_l3);
            nodes.push(NodePlan {
                id,
                memory: machine.nearest_memory(id).filter(|_| binds),
                cpus: cpus.clone(),
                workers: places.iter().cycle().take(count).cloned().collect(),
                distances: staffed().map(|((&to, _), _)| machine.distance(id, to)).collect(),
                places,
            });
        }

        let workers = || nodes.iter().flat_map(|node| &node.workers);
        for cpu in all.iter().filter(|&cpu| !workers().any(|worker| worker.cpus.contains(cpu))) {
            unused.entry(Unused::NoWorker).or_default().insert(cpu);
        }
        Ok(Self {
            nodes,
            tuning: file.tuning.clone(),
            tables: file.tables.clone(),
            pinned: machine.origin != Origin::Description,
            split_l3,
            strict: file.placement.strict,
            nodes_hidden,
            process_cpus,
            unused,
        })
    }

    /// The number of workers on all nodes.
    pub fn workers(&self) -> usize {
        self.nodes.iter().map(|node| node.workers.len()).sum()
    }
}

/// A count in the file is taken as it is. The other nodes get a worker for each CPU, as far as
/// the CPU quota goes.
fn worker_counts(
    machine: &Topology,
    file: &TopologyFile,
    used: &BTreeMap<NodeId, CpuSet>,
) -> Result<Vec<usize>, TopologyError> {
    let written = |node: NodeId| {
        let section = file.nodes.iter().find(|section| *section.id.get_ref() == node.0);
        let count = section.and_then(|section| section.workers).or(file.placement.workers_per_node);
        count.filter(|_| file.total_workers.is_none()).map(|count| count.0 as usize)
    };
    let mut counts: Vec<usize> = used.keys().map(|&node| written(node).unwrap_or(0)).collect();
    let open: Vec<(usize, usize)> =
        used.values().map(CpuSet::len).enumerate().filter(|&(node, _)| counts[node] == 0).collect();
    let fixed: usize = counts.iter().sum();
    let total = file.total_workers.unwrap_or_else(|| {
        let one_each = fixed + open.iter().map(|(_, cpus)| cpus).sum::<usize>();
        one_each.min(machine.cpu_quota.unwrap_or(usize::MAX)).max(fixed)
    });
    if !(1..=MAX_WORKERS).contains(&total) {
        let problem = format!("cannot run {total} workers; choose from 1 to {MAX_WORKERS} in all");
        return Err(file.source.error(problem));
    }
    for _ in fixed..total {
        // The node with the fewest workers for each CPU; the products avoid a division.
        let emptiest = open.iter().min_by(|a, b| (counts[a.0] * b.1).cmp(&(counts[b.0] * a.1)));
        counts[emptiest.expect("some node has no written count").0] += 1;
    }
    Ok(counts)
}

/// The members of `cpus` that pass `keep` and among which the kernel moves threads.
fn balanced(machine: &Topology, cpus: &CpuSet, keep: impl Fn(u32) -> bool) -> CpuSet {
    let wanted =
        |id: &CpuId| machine.cpus[id].access == Access::Allowed && keep(machine.cpus[id].l3);
    cpus.iter().filter(wanted).collect()
}

fn places(
    machine: &Topology,
    cpus: &CpuSet,
    all: &CpuSet,
    pin: Pin,
    split_l3: bool,
) -> Vec<WorkerPlan> {
    let order = fill_order(machine, cpus);
    let first_l3 = machine.cpus[&order[0]].l3;
    let whole_node = balanced(machine, cpus, |_| true);
    let place = |id: CpuId| {
        let cpu = &machine.cpus[&id];
        // The kernel never spreads threads over isolated CPUs, so each needs a worker of its own.
        match if cpu.access == Access::Isolated { Pin::Core } else { pin } {
            Pin::Core => WorkerPlan { cpus: CpuSet::from_iter([id]), l3: cpu.l3 },
            Pin::Node if split_l3 => {
                WorkerPlan { cpus: balanced(machine, cpus, |l3| l3 == cpu.l3), l3: cpu.l3 }
            }
            Pin::Node => WorkerPlan { cpus: whole_node.clone(), l3: first_l3 },
            Pin::None => WorkerPlan { cpus: all.clone(), l3: first_l3 },
        }
    };
    order.into_iter().map(place).collect()
}

/// Every core gets a worker before any gets two, and the L3 caches take turns.
fn fill_order(machine: &Topology, cpus: &CpuSet) -> Vec<CpuId> {
    fn next<K: Ord>(counters: &mut BTreeMap<K, u32>, key: K) -> u32 {
        *counters.entry(key).and_modify(|count| *count += 1).or_insert(0)
    }
    let (mut in_core, mut in_l3) = (BTreeMap::new(), BTreeMap::new());
    let rank = |id: CpuId| {
        let cpu = &machine.cpus[&id];
        let thread = next(&mut in_core, cpu.core);
        (thread, next(&mut in_l3, (cpu.l3, thread)), id)
    };
    let mut ranked: Vec<_> = cpus.iter().map(rank).collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, _, id)| id).collect()
}
