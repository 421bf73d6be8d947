//! Topology files, plans and the `numapool topology` command.

mod command;
mod files;
mod host;
mod machines;
mod plans;
mod properties;
#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;
use std::process::Command;

use numapool::topology::{Plan, Topology, TopologyError};
use tempfile::TempDir;

const XEON: &str = "pack:2 [numa(memory=96GiB)] l3:1 core:18 pu:2(indexes=2*36:1*2)";
const EPYC: &str = "pack:2 [numa(memory=256GiB)] l3:8 core:8 pu:2(indexes=2*128:1*2)";

/// Has `lstopo` write the XML of a made-up machine.
fn lstopo(dir: &TempDir, description: &str) -> PathBuf {
    let path = dir.path().join("machine.xml");
    support::run(Command::new("lstopo").args(["-f", "-i", description]).arg(&path));
    path
}

fn machine(description: &str) -> Topology {
    Topology::from_xml(lstopo(&TempDir::new().unwrap(), description)).unwrap()
}

fn plan(machine: &Topology, file: &str) -> Result<Plan, TopologyError> {
    Plan::new(machine, &file.parse()?)
}

/// Each node's id, CPUs and number of workers.
fn shape(plan: &Plan) -> Vec<String> {
    plan.nodes
        .iter()
        .map(|node| format!("{}: {} x{}", node.id, node.cpus, node.workers.len()))
        .collect()
}
