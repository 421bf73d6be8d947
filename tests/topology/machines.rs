//! Odd machines, read from XML.

use std::fs;
use std::path::Path;

use numapool::topology::*;
use tempfile::TempDir;

use crate::{lstopo, machine, plan, shape};

#[test]
fn a_cpu_in_several_nodes_goes_to_the_lowest_and_ids_may_be_sparse() {
    let machine = machine("pack:2 [numa(indexes=9,2,40,70)] [numa] core:2 pu:1");
    assert_eq!(shape(&plan(&machine, "").unwrap()), ["2: 0-1 x2", "40: 2-3 x2"]);
}

#[test]
fn cpus_without_memory_join_the_nearest_node() {
    let dir = TempDir::new().unwrap();
    let path = lstopo(&dir, "pack:3 [numa] core:2 pu:1");
    let xml = fs::read_to_string(&path).unwrap();
    // hwloc gives a node without memory no object, and names it only in `complete_nodeset`.
    let xml = xml.replace(r#"type="NUMANode" os_index="2""#, r#"type="Misc""#);
    let xml = xml.replace(r#" nodeset="0x00000004""#, r#" nodeset="0x0""#);
    let distances = r#"<distances2 type="NUMANode"><indexes>0 1 2</indexes>
        <u64values>10 21 30 21 10 15 30 15 10</u64values></distances2></topology>"#;
    fs::write(&path, xml.replace("</topology>", distances)).unwrap();
    let plan = plan(&Topology::from_xml(&path).unwrap(), "").unwrap();
    assert_eq!(shape(&plan), ["0: 0-1 x2", "1: 2-5 x4"]);
    assert_eq!(plan.nodes[0].distances, [10, 21]);
}

#[test]
fn a_cpu_that_is_not_allowed_is_left_out_and_cannot_be_named() {
    let dir = TempDir::new().unwrap();
    let path = lstopo(&dir, "pack:1 [numa] core:4 pu:1");
    let xml = fs::read_to_string(&path).unwrap();
    fs::write(
        &path,
        xml.replace(r#"allowed_cpuset="0x0000000f""#, r#"allowed_cpuset="0x0000000c""#),
    )
    .unwrap();
    let machine = Topology::from_xml(&path).unwrap();
    assert_eq!(shape(&plan(&machine, "").unwrap()), ["0: 2-3 x2"]);
    let error = plan(&machine, "[placement]\ncpus = '1-2'").unwrap_err().to_string();
    assert!(error.contains("CPU 1 is not allowed for this process; choose from 2-3"), "{error}");
}

/// The folder holds lstopo files and `expected.tsv`, whose columns are a file's name, its counts of
/// CPUs, cores, sockets and nodes, each node's CPUs as `0=0-3;1=4-7`, and all its CPUs.
#[test]
#[ignore = "takes a folder of machines: make test-topologies DIR=..."]
fn a_folder_of_machines_agrees_with_hwloc_calc() {
    let dir = std::env::var("TOPOLOGIES_DIR").expect("TOPOLOGIES_DIR names the folder");
    let table = fs::read_to_string(Path::new(&dir).join("expected.tsv")).unwrap();
    assert!(table.lines().count() > 1);
    for row in table.lines().skip(1) {
        let [name, cpus, cores, _, nodes, node_cpus, all] = row.split('\t').collect::<Vec<_>>()[..]
        else {
            panic!("expected seven columns: {row}");
        };
        let machine = Topology::from_xml(Path::new(&dir).join(name)).unwrap();
        let full = plan(&machine, "").unwrap();
        assert_eq!(machine.nodes().count().to_string(), nodes, "{name}");
        assert_eq!(full.workers().to_string(), cpus, "{name}");
        assert_eq!(
            plan(&machine, "placement.smt = false").unwrap().workers().to_string(),
            cores,
            "{name}"
        );
        let planned =
            || full.nodes.iter().flat_map(|node| node.cpus.iter().map(|cpu| (cpu, node.id)));
        assert_eq!(planned().count().to_string(), cpus, "{name}");
        assert_eq!(planned().map(|(cpu, _)| cpu).collect::<CpuSet>().to_string(), all, "{name}");

        let listed: Vec<(NodeId, CpuSet)> = node_cpus
            .split(';')
            .map(|node| node.split_once('=').unwrap())
            .map(|(id, cpus)| (NodeId(id.parse().unwrap()), cpus.parse().unwrap()))
            .collect();
        for (cpu, node) in planned() {
            match listed.iter().filter(|(_, cpus)| cpus.contains(cpu)).map(|(id, _)| *id).min() {
                Some(lowest) => assert_eq!(node, lowest, "{name}: CPU {cpu}"),
                None => assert!(listed.iter().any(|(id, _)| *id == node), "{name}: CPU {cpu}"),
            }
        }
        println!("{name}: {} workers on {} nodes", full.workers(), full.nodes.len());
    }
}
