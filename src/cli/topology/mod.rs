//! `numapool topology`: shows the plan for a machine and a topology file.

mod advice;
mod drawing;
mod starter;

use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::server::{Config, Overrides};
use crate::topology::{NodePlan, Plan, Topology, TopologyFile};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The topology file, or the server's config file
    #[arg(long, value_name = "FILE", env = "NUMAPOOL_CONFIG")]
    config: Option<PathBuf>,
    /// Plan for another machine, from the file that `lstopo machine.xml` wrote there
    #[arg(long, value_name = "LSTOPO.xml")]
    from: Option<PathBuf>,
    /// Print the plan as JSON
    #[arg(long)]
    json: bool,
    /// Print a topology file to start from
    #[arg(long, conflicts_with = "json")]
    init: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let machine = args.from.as_ref().map_or_else(Topology::discover, Topology::from_xml)?;
    let mut out = io::stdout().lock();
    if args.init {
        return Ok(starter::write(
            &mut out,
            &machine,
            &Plan::new(&machine, &TopologyFile::default())?,
        )?);
    }
    let config = Config::load(args.config.as_deref(), &Overrides::default())?;
    // This command is the check before a start or a reload, which would refuse such a file.
    config.tls_files()?;
    let plan = Plan::new(&machine, &config.topology)?;
    let advice = advice::about(&machine, &plan);
    if args.json {
        return Ok(writeln!(out, "{}", as_json(&machine, &plan, &advice))?);
    }
    drawing::write(&mut out, &machine, &plan)?;
    for note in advice {
        writeln!(out, "\nNote: {note}")?;
    }
    Ok(())
}

fn as_json(machine: &Topology, plan: &Plan, advice: &[String]) -> Value {
    let node = |node: &NodePlan| {
        let workers =
            node.workers.iter().map(|worker| json!({"cpus": worker.cpus, "l3": worker.l3}));
        json!({
            "id": node.id,
            "cpus": node.cpus,
            "workers": workers.collect::<Value>(),
            "memory_node": machine.nearest_memory(node.id),
            "memory_bytes": machine.nodes[&node.id].memory_bytes,
            "distances": node.distances,
        })
    };
    let unused =
        plan.unused.iter().map(|(why, cpus)| json!({"cpus": cpus, "reason": why.to_string()}));
    json!({
        "nodes": plan.nodes.iter().map(node).collect::<Value>(),
        "unused": unused.collect::<Value>(),
        "advice": advice,
    })
}
