//! The keys of a topology file, as they are written.

use std::collections::BTreeSet;

use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::cpuset::parse_list;
use super::source::{Scalar, Size, Time};
use super::tuning::StealMode;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Sections {
    pub(super) placement: Placement,
    pub(super) node: Vec<NodeSection>,
    pub(super) steal: Steal,
    pub(super) spin: Spin,
    pub(super) levels: Levels,
    pub(super) admission: Admission,
    pub(super) stall: Stall,
    pub(super) tables: Tables,
    /// The server's settings may share the file.
    #[serde(rename = "server")]
    _server: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Placement {
    pub(super) nodes: Option<Spanned<IdList>>,
    pub(super) cpus: Option<Spanned<IdList>>,
    pub(super) reserved_cpus: Option<Spanned<IdList>>,
    pub(super) smt: Option<bool>,
    pub(super) workers_per_node: Option<Count>,
    pub(super) pin: Pin,
    pub(super) split_l3: Option<Spanned<bool>>,
    pub(super) bind_memory: Option<bool>,
    pub(super) strict: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Pin {
    #[default]
    Node,
    Core,
    None,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NodeSection {
    pub(super) id: Spanned<u32>,
    pub(super) cpus: Option<Spanned<IdList>>,
    pub(super) workers: Option<Count>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Steal {
    pub(super) mode: Option<StealMode>,
    pub(super) wait: Option<Time>,
    pub(super) depth: Option<Count>,
    pub(super) memory_bound_factor: Option<Count>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Spin {
    pub(super) max: Option<Time>,
    pub(super) workers: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Levels {
    pub(super) sink_after: Option<Spanned<Vec<Time>>>,
    pub(super) shares: Option<Spanned<Vec<Count>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Admission {
    pub(super) max_queued_per_worker: Option<Count>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Stall {
    pub(super) after: Option<Spanned<Time>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Tables {
    pub(super) replicate_below: Option<Size>,
    pub(super) spread: Vec<Spanned<String>>,
    pub(super) replicate: Vec<Spanned<String>>,
}

/// A whole number from 1 to a million.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "i64")]
pub(super) struct Count(pub(super) u32);

impl TryFrom<i64> for Count {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        match number {
            1..=1_000_000 => Ok(Self(number as u32)),
            _ => Err(format!("{number} is out of range; write a number from 1 to 1000000")),
        }
    }
}

/// CPU or node ids: a cpulist, one id, or an array of either.
#[derive(Clone, Debug)]
pub(super) struct IdList(pub(super) BTreeSet<u32>);

impl<'de> Deserialize<'de> for IdList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a list of ids, such as \"0-17,36-53\"")]
        enum Written {
            One(Scalar),
            Many(Vec<Scalar>),
        }
        let items = match Written::deserialize(deserializer)? {
            Written::One(item) => vec![item],
            Written::Many(items) => items,
        };
        let list = items.into_iter().map(Scalar::into_text).collect::<Vec<_>>().join(",");
        parse_list(&list).map(Self).map_err(de::Error::custom)
    }
}
