//! Where plans put workers.

use numapool::topology::*;

use crate::{EPYC, XEON, machine, plan, shape};

fn shipped(name: &str, machine: &Topology) -> Plan {
    let path = format!("{}/topology/{name}.toml", env!("CARGO_MANIFEST_DIR"));
    Plan::new(machine, &TopologyFile::load(path).unwrap()).unwrap()
}

fn masks(node: &NodePlan) -> Vec<String> {
    node.workers.iter().map(|worker| worker.cpus.to_string()).collect()
}

#[test]
fn by_default_each_cpu_gets_a_worker_pinned_to_its_node() {
    for machine in [machine(XEON), Topology::synthetic(2, 18, 2)] {
        let plan = plan(&machine, "").unwrap();
        assert_eq!(shape(&plan), ["0: 0-17,36-53 x36", "1: 18-35,54-71 x36"]);
        assert_eq!(masks(&plan.nodes[1]), ["18-35,54-71"; 36]);
        assert!(!plan.pinned && plan.nodes.iter().all(|node| node.memory.is_none()));
    }
}

#[test]
fn the_shipped_files_fit_their_machines() {
    let xeon = machine(XEON);
    assert_eq!(shape(&shipped("xeon-6240-2s", &xeon)), ["0: 1-17,37-53 x34", "1: 19-35,55-71 x34"]);
    assert_eq!(shape(&shipped("shared-host", &xeon)), ["0: 12-17,48-53 x12", "1: 30-35,66-71 x12"]);

    let blind = shipped("numa-blind", &xeon);
    assert_eq!(masks(&blind.nodes[0]), ["0-71"; 36]);
    assert_eq!(blind.tuning.steal.mode, StealMode::Always);

    let clustered = machine("pack:2 l3:1 group:2 [numa] core:9 pu:2(indexes=2*36:1*2)");
    assert_eq!(
        shape(&shipped("xeon-6240-2s-snc", &clustered)),
        ["0: 1-8,37-44 x16", "1: 9-17,45-53 x18", "2: 19-26,55-62 x16", "3: 27-35,63-71 x18"]
    );

    let epyc = shipped("epyc-2s", &machine(EPYC));
    assert_eq!(shape(&epyc), ["0: 1-63,129-191 x126", "1: 65-127,193-255 x126"]);
    assert_eq!(masks(&epyc.nodes[0])[..3], ["1-7,129-135", "8-15,136-143", "16-23,144-151"]);
    assert!(epyc.split_l3);
}

#[test]
fn whole_cores_fill_first_even_where_siblings_are_neighbours() {
    let machine = machine("pack:1 [numa] l3:2 core:2 pu:2");
    let plan = plan(&machine, "[placement]\npin = 'core'\nworkers_per_node = 5").unwrap();
    assert_eq!(masks(&plan.nodes[0]), ["0", "4", "2", "6", "1"]);
    assert_eq!(plan.unused[&Unused::NoWorker].to_string(), "3,5,7");
    assert_eq!(plan.nodes[0].worker(5).cpus.to_string(), "5");
    assert_eq!(plan.nodes[0].worker(8), plan.nodes[0].workers[0]);
}

#[test]
fn a_total_is_shared_by_cpus_and_may_exceed_them() {
    let total = |file: &str, workers| {
        let file = file.parse::<TopologyFile>().unwrap().with_workers(workers);
        Plan::new(&Topology::synthetic(2, 4, 1), &file).map(|plan| shape(&plan))
    };
    assert_eq!(total("", 1).unwrap(), ["0: 0-3 x1"]);
    assert_eq!(
        total("[placement]\nworkers_per_node = 1", 21).unwrap(),
        ["0: 0-3 x11", "1: 4-7 x10"]
    );
    assert_eq!(total("[placement]\ncpus = '2-7'", 12).unwrap(), ["0: 2-3 x4", "1: 4-7 x8"]);
    assert!(total("", 0).is_err() && total("", usize::MAX).is_err());
}

#[test]
fn a_nodes_own_count_overrides_the_general_one() {
    let file = "[placement]\nworkers_per_node = 3\n[[node]]\nid = 1\nworkers = 9";
    let machine = Topology::synthetic(2, 4, 1).with_distances(|from, to| 10 + from.0 + 2 * to.0);
    let plan = plan(&machine, file).unwrap();
    assert_eq!(shape(&plan), ["0: 0-3 x3", "1: 4-7 x9"]);
    assert_eq!(plan.nodes[1].distances, [11, 13]);
}

#[test]
fn two_thousand_cpus_are_planned() {
    let plan =
        plan(&machine("pack:16 [numa] l3:4 core:16 pu:2"), "[placement]\npin = 'core'").unwrap();
    assert_eq!(plan.workers(), 2048);
    assert_eq!(shape(&plan)[15], "15: 1920-2047 x128");
    assert_eq!(plan.nodes[15].workers[127].cpus.to_string(), "2047");
}
