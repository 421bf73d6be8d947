//! Sets of CPUs, written in the kernel's cpulist syntax.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::ids::CpuId;

/// Far above the kernel's 8,192 CPUs, and low enough that a mistyped range is refused at once.
pub(super) const MAX_ID: u32 = 65_535;

/// A set of CPUs of any size. It parses from and prints as a cpulist, such as `0-17,36-53`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct CpuSet(BTreeSet<CpuId>);

/// Text that is not a cpulist.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "`{0}` is not an id or a rising range of ids up to {MAX_ID}; write a list such as \"0-17,36-53\""
)]
pub struct CpuListError(String);

impl CpuSet {
    /// The CPUs, in rising order.
    pub fn iter(&self) -> impl Iterator<Item = CpuId> + '_ {
        self.0.iter().copied()
    }

    /// How many CPUs there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `cpu` is one of them.
    pub fn contains(&self, cpu: CpuId) -> bool {
        self.0.contains(&cpu)
    }

    /// Adds `cpu`.
    pub fn insert(&mut self, cpu: CpuId) {
        self.0.insert(cpu);
    }

    /// The CPUs that are in both sets.
    pub fn intersection(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }
}

impl FromIterator<CpuId> for CpuSet {
    fn from_iter<I: IntoIterator<Item = CpuId>>(cpus: I) -> Self {
        Self(cpus.into_iter().collect())
    }
}

impl FromStr for CpuSet {
    type Err = CpuListError;

    fn from_str(list: &str) -> Result<Self, CpuListError> {
        Ok(parse_list(list)?.into_iter().map(CpuId).collect())
    }
}

/// Parses the kernel's list syntax, which names nodes as well as CPUs. Spaces may stand around
/// any mark, or in place of a comma.
pub(super) fn parse_list(list: &str) -> Result<BTreeSet<u32>, CpuListError> {
    let mut list = list.split_whitespace().collect::<Vec<_>>().join(" ");
    for mark in ["-", ":", "/"] {
        list = list.replace(&format!(" {mark}"), mark).replace(&format!("{mark} "), mark);
    }
    let mut ids = BTreeSet::new();
    for item in list.split([',', ' ']).filter(|item| !item.is_empty()) {
        ids.extend(parse_item(item).ok_or_else(|| CpuListError(item.to_owned()))?);
    }
    Ok(ids)
}

/// `7`, `0-7`, or `0-15:2/4` for the first two of every four.
fn parse_item(item: &str) -> Option<impl Iterator<Item = u32>> {
    let number = |text: &str| text.parse::<u32>().ok().filter(|&n| n <= MAX_ID);
    let (range, stride) = item.split_once(':').unwrap_or((item, "1/1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let (used, group) = stride.split_once('/')?;
    let (first, last, used, group) = (number(first)?, number(last)?, number(used)?, number(group)?);
    (first <= last && (1..=group).contains(&used))
        .then(|| (first..=last).filter(move |id| (id - first) % group < used))
}

/// Prints rising ids in the kernel's list syntax.
pub(super) fn format_list(ids: impl IntoIterator<Item = u32>) -> String {
    let mut ids = ids.into_iter().peekable();
    let mut runs = Vec::new();
    while let Some(first) = ids.next() {
        let mut last = first;
        while let Some(next) = ids.next_if_eq(&(last + 1)) {
            last = next;
        }
        runs.push(if first == last { first.to_string() } else { format!("{first}-{last}") });
    }
    runs.join(",")
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format_list(self.iter().map(|cpu| cpu.0)))
    }
}

impl fmt::Debug for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CpuSet({self})")
    }
}

impl Serialize for CpuSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&self.0)
    }
}
