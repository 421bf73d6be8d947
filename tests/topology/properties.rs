//! What holds for the plan of any file on any machine.

use std::collections::BTreeSet;

use numapool::topology::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::plan;

fn cpu_set(ids: &BTreeSet<u32>) -> CpuSet {
    ids.iter().map(|&id| CpuId(id)).collect()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_cpulist_reads_back_as_it_prints(ids in prop::collection::btree_set(0..3000u32, 0..200)) {
        prop_assert_eq!(cpu_set(&ids).to_string().parse::<CpuSet>().unwrap(), cpu_set(&ids));
    }

    #[test]
    fn every_cpu_is_used_on_its_own_node_or_has_one_reason_not_to_be(
        (nodes, cores, threads) in (1..6usize, 1..9usize, 1..5usize),
        reserved in prop::collection::btree_set(0..160u32, 0..60),
        pin in prop::sample::select(vec!["node", "core", "none"]),
        (smt, split_l3) in any::<(bool, bool)>(),
        per_node in prop::option::of(1..40usize),
    ) {
        let machine = Topology::synthetic(nodes, cores, threads);
        let all = (nodes * cores * threads) as u32;
        let reserved = cpu_set(&reserved.into_iter().filter(|&id| id < all).collect());
        let count = per_node.map(|n| format!("workers_per_node = {n}")).unwrap_or_default();
        let split_l3 = split_l3 && pin != "none";
        let file = format!(
            "[placement]\nreserved_cpus = '{reserved}'\npin = '{pin}'\nsmt = {smt}\nsplit_l3 = {split_l3}\n{count}"
        );
        let plan = plan(&machine, &file);
        prop_assert_eq!(plan.is_err(), reserved.len() == all as usize);
        let Ok(plan) = plan else { return Ok(()) };

        let workers = || plan.nodes.iter().flat_map(|node| &node.workers);
        for cpu in (0..all).map(CpuId) {
            let used = workers().any(|worker| worker.cpus.contains(cpu));
            let reasons = plan.unused.values().filter(|cpus| cpus.contains(cpu)).count();
            prop_assert_eq!(reasons, usize::from(!used));
            prop_assert!(!(reserved.contains(cpu) && (used || plan.process_cpus.contains(cpu))));
        }
        let core_of = |cpu: CpuId| cpu.0 as usize % (nodes * cores);
        for node in &plan.nodes {
            prop_assert_eq!(&node.cpus.intersection(&machine.cpus_of(node.id)), &node.cpus);
            prop_assert_eq!(node.workers.len(), per_node.unwrap_or(node.cpus.len()));
            prop_assert_eq!(node.distances.len(), plan.nodes.len());
            let node_cores = node.cpus.iter().map(core_of).collect::<BTreeSet<_>>().len();
            prop_assert!(smt || node_cores == node.cpus.len());
            for worker in &node.workers {
                prop_assert!(!worker.cpus.is_empty());
                prop_assert!(pin == "none" || worker.cpus.intersection(&node.cpus) == worker.cpus);
            }
            if pin == "core" {
                let busy: BTreeSet<_> = node.workers.iter().flat_map(|w| w.cpus.iter()).map(core_of).collect();
                prop_assert_eq!(busy.len(), node_cores.min(node.workers.len()));
            }
        }
    }
}
