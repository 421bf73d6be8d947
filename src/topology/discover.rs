//! Reads this machine: its shape from hwloc, and from the kernel what hwloc leaves out.

use std::collections::BTreeSet;
use std::fs;

use super::cpuset::parse_list;
use super::error::TopologyError;
use super::ids::{CpuId, NodeId};
use super::machine::{Access, Cpu, Distances, Node, Origin, Topology};
use super::{hwloc, memory, pin};

impl Topology {
    /// This machine, limited to the CPUs and memory that the process may use.
    ///
    /// # Errors
    /// Fails if hwloc or the kernel cannot say which CPUs there are.
    pub fn discover() -> Result<Self, TopologyError> {
        let fail = |problem: String| TopologyError::new(None, None, problem);
        // The main thread's mask, since the caller may be a pinned worker.
        let allowed = pin::mask_of(std::process::id().cast_signed())
            .map_err(|error| fail(format!("cannot read the process's CPU mask: {error}")))?;
        let (mut cpus, node_ids) = if node_folder_is_masked() {
            (allowed.iter().map(|id| (id, cpu_without_node(id))).collect(), BTreeSet::new())
        } else {
            hwloc::scan().ok_or_else(|| {
                fail("hwloc cannot read this machine; unset any HWLOC_* variables".to_owned())
            })?
        };
        let isolated = read_list("cpu/isolated").unwrap_or_default();
        for (id, cpu) in cpus.iter_mut().filter(|(id, _)| !allowed.contains(**id)) {
            cpu.access = if isolated.contains(&id.0) { Access::Isolated } else { Access::Denied };
        }

        let online = read_list("node/online");
        let policy = memory::policy_nodes();
        let node = |id: NodeId| {
            let memory_bytes = memory_bytes(id).unwrap_or(0);
            let permitted = policy.as_ref().is_none_or(|nodes| nodes.contains(&id));
            (id, Node { memory_bytes, bindable: memory_bytes > 0 && permitted })
        };
        let origin = if online.is_some() { Origin::ThisHost } else { Origin::ThisHostWithoutNodes };
        let distances = distances(&online.unwrap_or_default());
        let nodes = node_ids.into_iter().map(node).collect();
        let mut machine = Self::assemble(cpus, nodes, distances, origin);
        machine.cpu_quota = cpu_quota();
        Ok(machine)
    }
}

/// Containers hide the nodes under an empty folder, on which hwloc aborts the process.
fn node_folder_is_masked() -> bool {
    fs::read_dir("/sys/devices/system/node").is_ok_and(|entries| {
        !entries.flatten().any(|entry| entry.file_name().as_encoded_bytes().starts_with(b"node"))
    })
}

fn cpu_without_node(id: CpuId) -> Cpu {
    let siblings = read_list(&format!("cpu/cpu{id}/topology/thread_siblings_list"));
    let core = siblings.and_then(|mut siblings| siblings.pop_first()).unwrap_or(id.0);
    Cpu { node: NodeId(0), socket: 0, l3: 0, core, access: Access::Allowed }
}

fn read(path: &str) -> Option<String> {
    fs::read_to_string(format!("/sys/devices/system/{path}")).ok()
}

fn read_list(path: &str) -> Option<BTreeSet<u32>> {
    parse_list(&read(path)?).ok()
}

fn memory_bytes(node: NodeId) -> Option<u64> {
    let info = read(&format!("node/node{node}/meminfo"))?;
    let kibibytes = info.split_once("MemTotal:")?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? * 1024)
}

/// Each node's `distance` file has one column for each online node.
fn distances(online: &BTreeSet<u32>) -> Distances {
    let mut distances = Distances::new();
    for &from in online {
        let row = read(&format!("node/node{from}/distance")).unwrap_or_default();
        let row = row.split_whitespace().filter_map(|distance| distance.parse().ok());
        distances.extend(online.iter().map(|&to| (NodeId(from), NodeId(to))).zip(row));
    }
    distances
}

/// The standard library reports the smaller of the caller's mask and the cgroup's quota.
fn cpu_quota() -> Option<usize> {
    let usable = std::thread::available_parallelism().ok()?.get();
    (usable < pin::mask_of(pin::current_tid()).ok()?.len()).then_some(usable)
}
