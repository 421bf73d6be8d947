//! Draws sockets, nodes, cores and workers as text.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use bytesize::ByteSize;

use crate::topology::machine::Cpu;
use crate::topology::{CpuId, CpuSet, NodeId, NodePlan, Plan, Topology};

const CORES_PER_LINE: usize = 18;

pub(super) fn write(out: &mut impl Write, machine: &Topology, plan: &Plan) -> io::Result<()> {
    let distinct = |part: fn(&Cpu) -> u32| machine.cpus.values().map(part).collect::<BTreeSet<_>>();
    let sockets = distinct(|cpu| cpu.socket);
    writeln!(
        out,
        "{}, {}, {}, {}: {}",
        count(sockets.len(), "socket"),
        count(machine.nodes.len(), "node"),
        count(distinct(|cpu| cpu.core).len(), "core"),
        count(machine.cpus.len(), "CPU"),
        count(plan.workers(), "worker"),
    )?;
    writeln!(out, "Each group of marks is a core: ● a CPU that workers run on, ○ an unused one")?;

    let mut groups: BTreeMap<BTreeSet<u32>, Vec<NodeId>> = BTreeMap::new();
    for node in machine.nodes() {
        let sockets = machine.cpus.values().filter(|cpu| cpu.node == node).map(|cpu| cpu.socket);
        groups.entry(sockets.collect()).or_default().push(node);
    }
    let memory_only = groups.remove(&BTreeSet::new()).unwrap_or_default();
    for (sockets, nodes) in groups {
        let ids: Vec<_> = sockets.iter().map(u32::to_string).collect();
        writeln!(out, "\n┌ socket {}", ids.join(", "))?;
        nodes.into_iter().try_for_each(|node| write_node(out, machine, plan, node))?;
        writeln!(out, "└")?;
    }
    for node in memory_only {
        writeln!(out, "node {node}: {}, no CPUs of its own", memory(machine, node))?;
    }
    write_distances(out, machine, plan)?;
    if !plan.unused.is_empty() {
        writeln!(out, "\nUnused CPUs")?;
    }
    plan.unused.iter().try_for_each(|(why, cpus)| writeln!(out, "  {cpus}: {why}"))
}

fn write_node(
    out: &mut impl Write,
    machine: &Topology,
    plan: &Plan,
    node: NodeId,
) -> io::Result<()> {
    let cpus = machine.cpus_of(node);
    writeln!(out, "│ node {node}: CPUs {cpus}, {}", memory(machine, node))?;
    let mut caches: BTreeMap<u32, BTreeMap<u32, String>> = BTreeMap::new();
    let mark =
        |id: CpuId| if plan.unused.values().any(|cpus| cpus.contains(id)) { '○' } else { '●' };
    for id in cpus.iter() {
        let cpu = &machine.cpus[&id];
        caches.entry(cpu.l3).or_default().entry(cpu.core).or_default().push(mark(id));
    }
    for cores in caches.into_values() {
        let cores: Vec<String> = cores.into_values().collect();
        for (line, cores) in cores.chunks(CORES_PER_LINE).enumerate() {
            writeln!(out, "│   {} {}", if line == 0 { "L3" } else { "  " }, cores.join(" "))?;
        }
    }
    match plan.nodes.iter().find(|planned| planned.id == node) {
        Some(planned) => write_workers(out, planned),
        None => writeln!(out, "│   no workers"),
    }
}

fn write_workers(out: &mut impl Write, node: &NodePlan) -> io::Result<()> {
    if node.workers.iter().all(|worker| worker.cpus.len() == 1) {
        let cpus: CpuSet = node.workers.iter().flat_map(|worker| worker.cpus.iter()).collect();
        return writeln!(
            out,
            "│   {}, each on one of CPUs {cpus}",
            count(node.workers.len(), "worker")
        );
    }
    let mut masks: BTreeMap<Vec<CpuId>, usize> = BTreeMap::new();
    for worker in &node.workers {
        *masks.entry(worker.cpus.iter().collect()).or_default() += 1;
    }
    masks.into_iter().try_for_each(|(cpus, workers)| {
        writeln!(out, "│   {} on CPUs {}", count(workers, "worker"), CpuSet::from_iter(cpus))
    })
}

fn write_distances(out: &mut impl Write, machine: &Topology, plan: &Plan) -> io::Result<()> {
    if machine.nodes.len() < 2 {
        return Ok(());
    }
    let row = |cell: &dyn Fn(NodeId) -> u32| -> String {
        machine.nodes().map(|to| format!("{:>4}", cell(to))).collect()
    };
    writeln!(out, "\nDistances\n  to node  {}", row(&|to| to.0))?;
    plan.nodes.iter().try_for_each(|from| {
        writeln!(out, "  from {:<4}{}", from.id.0, row(&|to| machine.distance(from.id, to)))
    })
}

fn memory(machine: &Topology, node: NodeId) -> String {
    let size = match machine.nodes[&node].memory_bytes {
        0 => "no known memory".to_owned(),
        bytes => ByteSize(bytes).to_string(),
    };
    match machine.nearest_memory(node) {
        Some(other) if other != node => format!("{size} (uses the memory of node {other})"),
        _ => size,
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
