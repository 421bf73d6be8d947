//! Decides which CPUs a topology file uses on a machine, and why the others stay unused.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use toml::Spanned;

use super::cpuset::{CpuSet, format_list};
use super::error::TopologyError;
use super::file::TopologyFile;
use super::ids::{CpuId, NodeId};
use super::machine::{Access, Cpu, Topology};
use super::schema::IdList;

/// Why no worker runs on a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Unused {
    /// The process's CPU mask leaves it out.
    NotAllowed,
    /// `isolcpus` sets it aside, and the file does not name it.
    Isolated,
    /// The file lists it under `reserved_cpus`.
    Reserved,
    /// The file's `nodes` leaves out its node.
    NodeNotListed,
    /// The file's `cpus` leaves it out.
    NotListed,
    /// It is a further thread of a core, and `smt` is off.
    SmtOff,
    /// There are fewer workers than CPUs.
    NoWorker,
}

impl fmt::Display for Unused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotAllowed => "outside the process's CPU mask (taskset or a cpuset)",
            Self::Isolated => "isolated by isolcpus; name them under `cpus` to use them",
            Self::Reserved => "listed under `reserved_cpus`",
            Self::NodeNotListed => "on a node that `nodes` leaves out",
            Self::NotListed => "left out of `cpus`",
            Self::SmtOff => "further threads of their cores, and `smt` is off",
            Self::NoWorker => "there are fewer workers than CPUs",
        })
    }
}

#[derive(Default)]
pub(super) struct Selection {
    pub(super) used: BTreeMap<NodeId, CpuSet>,
    pub(super) unused: BTreeMap<Unused, CpuSet>,
}

pub(super) fn select(machine: &Topology, file: &TopologyFile) -> Result<Selection, TopologyError> {
    Checker { machine, file }.check()?;
    let mut selection = Selection::default();
    let mut cores_in_use = BTreeSet::new();
    for (&id, cpu) in &machine.cpus {
        let reason = exclusion(id, cpu, file).or_else(|| {
            let is_sibling = !cores_in_use.insert(cpu.core);
            (is_sibling && file.placement.smt == Some(false)).then_some(Unused::SmtOff)
        });
        match reason {
            Some(reason) => selection.unused.entry(reason).or_default().insert(id),
            None => selection.used.entry(cpu.node).or_default().insert(id),
        }
    }
    for section in &file.nodes {
        let node = NodeId(*section.id.get_ref());
        if !selection.used.contains_key(&node) {
            let problem =
                format!("no CPU of node {node} is left; free one, or remove this [[node]]");
            return Err(file.source.error_at(section.id.span(), problem));
        }
    }
    if selection.used.is_empty() {
        let problem = "no CPU is left for workers; widen `nodes` or `cpus`, or reserve fewer";
        let placement = &file.placement;
        let list = [&placement.reserved_cpus, &placement.cpus, &placement.nodes];
        return Err(match list.into_iter().flatten().next() {
            Some(list) => file.source.error_at(list.span(), problem),
            None => file.source.error(problem),
        });
    }
    Ok(selection)
}

fn exclusion(id: CpuId, cpu: &Cpu, file: &TopologyFile) -> Option<Unused> {
    let lists =
        |list: Option<&Spanned<IdList>>, id| list.map(|list| list.get_ref().0.contains(&id));
    let section = file.nodes.iter().find(|section| *section.id.get_ref() == cpu.node.0);
    let own_list = section.and_then(|section| section.cpus.as_ref());
    let named = lists(own_list.or(file.placement.cpus.as_ref()), id.0);
    if cpu.access == Access::Denied {
        Some(Unused::NotAllowed)
    } else if lists(file.placement.reserved_cpus.as_ref(), id.0) == Some(true) {
        Some(Unused::Reserved)
    } else if lists(file.placement.nodes.as_ref(), cpu.node.0) == Some(false) {
        Some(Unused::NodeNotListed)
    } else if named == Some(false) {
        Some(Unused::NotListed)
    } else {
        (cpu.access == Access::Isolated && named.is_none()).then_some(Unused::Isolated)
    }
}

/// Checks the file's lists against the machine and against each other.
struct Checker<'a> {
    machine: &'a Topology,
    file: &'a TopologyFile,
}

impl Checker<'_> {
    fn check(&self) -> Result<(), TopologyError> {
        let placement = &self.file.placement;
        if let Some(nodes) = &placement.nodes {
            nodes.get_ref().0.iter().try_for_each(|&node| self.check_node(node, nodes))?;
        }
        if let Some(reserved) = &placement.reserved_cpus {
            self.check_present(reserved)?;
        }
        if let Some(cpus) = &placement.cpus {
            self.check_usable(cpus)?;
        }
        let mut seen = BTreeSet::new();
        for section in &self.file.nodes {
            let node = *section.id.get_ref();
            self.check_node(node, &section.id)?;
            if !seen.insert(node) {
                let problem = format!("node {node} has two [[node]] sections; merge them");
                return Err(self.file.source.error_at(section.id.span(), problem));
            }
            let Some(cpus) = &section.cpus else { continue };
            self.check_usable(cpus)?;
            let own = self.machine.cpus_of(NodeId(node));
            let fix = format!("not on node {node}, whose CPUs are {own}; list only those here");
            self.refuse(cpus, |cpu| !own.contains(cpu), &fix)?;
            if let Some(outer) = &placement.cpus {
                let fix = "not in `cpus` under [placement]; add it there, or keep one of the lists";
                self.refuse(cpus, |cpu| !outer.get_ref().0.contains(&cpu.0), fix)?;
            }
        }
        Ok(())
    }

    fn check_node<T>(&self, node: u32, at: &Spanned<T>) -> Result<(), TopologyError> {
        if !self.machine.cpus_of(NodeId(node)).is_empty() {
            return Ok(());
        }
        let usable: BTreeSet<u32> = self.machine.cpus.values().map(|cpu| cpu.node.0).collect();
        let problem =
            format!("node {node} is absent or has no CPUs; choose from {}", format_list(usable));
        Err(self.file.source.error_at(at.span(), problem))
    }

    fn check_present(&self, list: &Spanned<IdList>) -> Result<(), TopologyError> {
        let all = self.machine.cpus_where(|_| true);
        let fix = format!("absent, offline or outside the cpuset; choose from {all}");
        self.refuse(list, |cpu| !all.contains(cpu), &fix)
    }

    fn check_usable(&self, list: &Spanned<IdList>) -> Result<(), TopologyError> {
        self.check_present(list)?;
        let placement = &self.file.placement;
        let allowed = self.machine.cpus_where(|cpu| cpu.access != Access::Denied);
        let fix =
            format!("not allowed for this process; choose from {allowed}, or widen its CPU mask");
        self.refuse(list, |cpu| !allowed.contains(cpu), &fix)?;
        if let Some(reserved) = &placement.reserved_cpus {
            let fix =
                "also under `reserved_cpus`; the lists may not overlap, so remove it from one";
            self.refuse(list, |cpu| reserved.get_ref().0.contains(&cpu.0), fix)?;
        }
        if let Some(nodes) = &placement.nodes {
            let fix = "on a node that `nodes` leaves out; add the node, or remove the CPU";
            self.refuse(
                list,
                |cpu| !nodes.get_ref().0.contains(&self.machine.cpus[&cpu].node.0),
                fix,
            )?;
        }
        Ok(())
    }

    fn refuse(
        &self,
        list: &Spanned<IdList>,
        is_bad: impl Fn(CpuId) -> bool,
        problem_and_fix: &str,
    ) -> Result<(), TopologyError> {
        let bad: CpuSet =
            list.get_ref().0.iter().map(|&id| CpuId(id)).filter(|&cpu| is_bad(cpu)).collect();
        let subject = match bad.len() {
            0 => return Ok(()),
            1 => format!("CPU {bad} is"),
            _ => format!("CPUs {bad} are"),
        };
        Err(self.file.source.error_at(list.span(), format!("{subject} {problem_and_fix}")))
    }
}
