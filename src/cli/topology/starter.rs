//! Prints a topology file that spells out a machine's default plan.

use std::io::{self, Write};

use crate::topology::{CpuSet, Plan, Topology};

pub(super) fn write(out: &mut impl Write, machine: &Topology, plan: &Plan) -> io::Result<()> {
    let first_cores: Vec<u32> = plan
        .nodes
        .iter()
        .filter_map(|node| node.cpus.iter().next().map(|id| machine.cpus[&id].core))
        .collect();
    let reserved: CpuSet = machine.cpus_where(|cpu| first_cores.contains(&cpu.core));
    writeln!(
        out,
        r#"# A numapool topology file. As it stands, it gives the same plan as no file.
# Check each change with: numapool topology --config FILE

[placement]
pin = "node"    # "node", "core" or "none"
smt = true      # false uses one thread of each core
strict = false  # true refuses to start if pinning or binding fails
# To leave the first core of each node to the OS and interrupts:
# reserved_cpus = "{reserved}"

[steal]
mode = "imbalance"  # "imbalance", "never" or "always"
wait = "{wait}""#,
        wait = humantime::format_duration(plan.tuning.steal.wait),
    )?;
    plan.nodes.iter().try_for_each(|node| {
        let (id, cpus, workers) = (node.id, &node.cpus, node.workers.len());
        writeln!(out, "\n[[node]]\nid = {id}\n# cpus = \"{cpus}\"\n# workers = {workers}")
    })
}
