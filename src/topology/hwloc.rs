//! The only file that calls hwloc. It copies what it learns into plain data at once, because
//! hwloc2's bitmaps dangle once their topology is dropped.

use std::collections::{BTreeMap, BTreeSet};

use hwloc2::{ObjectType, TopologyObject};

use super::ids::{CpuId, NodeId};
use super::machine::{Access, Cpu};

/// Stands for the node of a CPU that hwloc places in none.
const NO_NODE: NodeId = NodeId(u32::MAX);

/// The online CPUs and the memory nodes that the process's cpuset allows.
pub(super) fn scan() -> Option<(BTreeMap<CpuId, Cpu>, BTreeSet<NodeId>)> {
    let topology = hwloc2::Topology::new()?;
    // Asking hwloc2 for the node objects panics, so the ids come from the root's node set.
    let nodes = topology.object_at_root().nodeset()?.into_iter().map(NodeId).collect();
    let threads = topology.objects_with_type(&ObjectType::PU).ok()?;
    Some((threads.into_iter().map(|pu| (CpuId(pu.os_index()), describe(pu))).collect(), nodes))
}

fn describe(pu: &TopologyObject) -> Cpu {
    let ancestor = |kind: ObjectType| {
        std::iter::successors(pu.parent(), |object| object.parent())
            .find(|object| object.object_type() == kind)
    };
    let first_cpu = |object: &TopologyObject| object.cpuset()?.into_iter().next();
    let first = |nodes: Option<hwloc2::NodeSet>| nodes?.into_iter().next().map(NodeId);
    let package = ancestor(ObjectType::Package);
    Cpu {
        node: first(pu.nodeset()).or_else(|| first(pu.complete_nodeset())).unwrap_or(NO_NODE),
        socket: package.map_or(0, TopologyObject::os_index),
        l3: ancestor(ObjectType::L3Cache).or(package).and_then(first_cpu).unwrap_or(0),
        core: ancestor(ObjectType::Core).and_then(first_cpu).unwrap_or(pu.os_index()),
        access: Access::Allowed,
    }
}
