//! Points out host settings that undo placement.

use std::fs;

use crate::topology::machine::Origin;
use crate::topology::{Plan, Topology};

const NUMA_BALANCING: &str = "/proc/sys/kernel/numa_balancing";
const HUGE_PAGES: &str = "/sys/kernel/mm/transparent_hugepage/enabled";
const ZONE_RECLAIM: &str = "/proc/sys/vm/zone_reclaim_mode";

pub(super) fn about(machine: &Topology, plan: &Plan) -> Vec<String> {
    if machine.origin == Origin::Description {
        return Vec::new();
    }
    let mut notes = kernel_settings(machine.nodes.len(), |path| fs::read_to_string(path).ok());
    if plan.nodes_hidden {
        notes.push(
            "the kernel shows no NUMA nodes, so memory is not placed. Is /sys mounted?".into(),
        );
    }
    if let Some(quota) = machine.cpu_quota {
        notes.push(format!(
            "the cgroup's cpu.max grants {quota} CPUs of time. More workers than that get throttled."
        ));
    }
    notes
}

fn kernel_settings(nodes: usize, read: impl Fn(&str) -> Option<String>) -> Vec<String> {
    let is_on = |path| nodes > 1 && read(path).is_some_and(|value| value.trim() != "0");
    let mut notes = Vec::new();
    if is_on(NUMA_BALANCING) {
        notes.push(
            "automatic NUMA balancing is on. It unmaps and moves pages under the workers. \
             Turn it off: sysctl kernel.numa_balancing=0"
                .into(),
        );
    }
    if is_on(ZONE_RECLAIM) {
        notes.push(
            "zone reclaim is on. A full node stalls to reclaim memory before it spills. \
             Turn it off: sysctl vm.zone_reclaim_mode=0"
                .into(),
        );
    }
    if read(HUGE_PAGES).is_some_and(|modes| modes.contains("[never]")) {
        notes.push(format!(
            "transparent huge pages are off, so reads of large tables miss the TLB more. \
             Turn them on: echo madvise > {HUGE_PAGES}"
        ));
    }
    notes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notes(nodes: usize, switches: &str, huge_pages: &str) -> Vec<String> {
        kernel_settings(nodes, |path| {
            Some(if path == HUGE_PAGES { huge_pages } else { switches }.into())
        })
    }

    #[test]
    fn only_harmful_settings_are_pointed_out() {
        assert!(notes(2, "0\n", "always [madvise] never\n").is_empty());
        assert!(notes(1, "1\n", "[always] madvise never\n").is_empty());
        let all = notes(2, "1\n", "always madvise [never]\n");
        for (note, fix) in
            all.iter().zip(["numa_balancing=0", "zone_reclaim_mode=0", "echo madvise"])
        {
            assert!(note.contains(fix), "{note}");
        }
        assert_eq!(all.len(), 3);
    }
}
