//! A topology file, checked as far as it can be without a machine.

use std::path::Path;
use std::str::FromStr;

use super::error::TopologyError;
use super::schema::{self, NodeSection, Pin, Placement, Sections};
use super::source::Source;
use super::tables::{TablePlacement, TablePolicy};
use super::tuning::Tuning;

/// An operator's choices of CPUs, workers and scheduler settings, read from TOML.
///
/// Every key is optional. The default is one worker for each allowed CPU, pinned to its node.
///
/// ```
/// use numapool::topology::{Plan, Topology, TopologyFile};
///
/// let file: TopologyFile = "[placement]\nreserved_cpus = '0,36'\nsmt = false".parse()?;
/// let plan = Plan::new(&Topology::synthetic(2, 18, 2), &file)?;
/// assert_eq!(plan.nodes[0].cpus.to_string(), "1-17");
/// # Ok::<(), numapool::topology::TopologyError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct TopologyFile {
    pub(super) source: Source,
    pub(super) placement: Placement,
    pub(super) nodes: Vec<NodeSection>,
    pub(super) total_workers: Option<usize>,
    pub(super) tuning: Tuning,
    pub(super) tables: TablePlacement,
}

impl TopologyFile {
    /// Reads the file at `path`. A `[server]` section in it is left to the server.
    ///
    /// # Errors
    /// Fails if the file cannot be read, or has an unknown key or a bad value.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, TopologyError> {
        Self::parse(Source::read(path.as_ref())?)
    }

    /// Sets the number of workers in the whole pool, in place of the file's counts. They are shared
    /// among the nodes by their number of CPUs, and may outnumber the CPUs.
    #[must_use]
    pub fn with_workers(mut self, total: usize) -> Self {
        self.total_workers = Some(total);
        self
    }

    pub(crate) fn parse(source: Source) -> Result<Self, TopologyError> {
        let sections: Sections = source.parse_toml()?;
        if let Some(split) = &sections.placement.split_l3
            && *split.get_ref()
            && sections.placement.pin == Pin::None
        {
            let problem = "`split_l3` needs pinned workers; remove it or `pin = \"none\"`";
            return Err(source.error_at(split.span(), problem));
        }
        Ok(Self {
            tuning: tuning(&sections, &source)?,
            tables: tables(&sections.tables, &source)?,
            placement: sections.placement,
            nodes: sections.node,
            total_workers: None,
            source,
        })
    }
}

impl FromStr for TopologyFile {
    type Err = TopologyError;

    fn from_str(text: &str) -> Result<Self, TopologyError> {
        Self::parse(Source::from_text(text))
    }
}

fn tuning(file: &Sections, source: &Source) -> Result<Tuning, TopologyError> {
    fn set<T>(setting: &mut T, written: Option<T>) {
        if let Some(value) = written {
            *setting = value;
        }
    }
    let mut tuning = Tuning::default();
    set(&mut tuning.steal.mode, file.steal.mode);
    set(&mut tuning.steal.wait, file.steal.wait.map(|time| time.0));
    set(&mut tuning.steal.depth, file.steal.depth.map(|count| count.0));
    set(&mut tuning.steal.memory_bound_factor, file.steal.memory_bound_factor.map(|count| count.0));
    set(&mut tuning.spin.max, file.spin.max.map(|time| time.0));
    set(&mut tuning.spin.workers, file.spin.workers);
    let max_queued = file.admission.max_queued_per_worker.map(|count| count.0);
    set(&mut tuning.admission.max_queued_per_worker, max_queued);
    if let Some(times) = &file.levels.sink_after {
        let problem = "`sink_after` takes two rising durations, such as [\"5ms\", \"100ms\"]";
        tuning.levels.sink_after = match times.get_ref()[..] {
            [first, second] if first.0 <= second.0 => [first.0, second.0],
            _ => return Err(source.error_at(times.span(), problem)),
        };
    }
    if let Some(shares) = &file.levels.shares {
        let problem = "`shares` takes three numbers, one for each level, such as [80, 16, 4]";
        tuning.levels.shares = match shares.get_ref()[..] {
            [first, second, third] => [first.0, second.0, third.0],
            _ => return Err(source.error_at(shares.span(), problem)),
        };
    }
    if let Some(after) = &file.stall.after {
        tuning.stall_after = after.get_ref().0;
        if tuning.stall_after.is_zero() {
            let problem = "every poll would be a stall; set `after` above zero, such as \"100ms\"";
            return Err(source.error_at(after.span(), problem));
        }
    }
    Ok(tuning)
}

fn tables(section: &schema::Tables, source: &Source) -> Result<TablePlacement, TopologyError> {
    let mut tables = TablePlacement::default();
    if let Some(size) = section.replicate_below {
        tables.replicate_below = size.0;
    }
    let spread = section.spread.iter().map(|name| (name, TablePolicy::Spread));
    let replicate = section.replicate.iter().map(|name| (name, TablePolicy::Replicate));
    for (written, policy) in spread.chain(replicate) {
        let name = written.get_ref().trim();
        let problem = if !name.contains('.') {
            format!("`{name}` names no database; write \"database.{name}\"")
        } else if tables.forced.insert(name.to_owned(), policy).is_some_and(|old| old != policy) {
            format!("`{name}` is under both `spread` and `replicate`; remove it from one")
        } else {
            continue;
        };
        return Err(source.error_at(written.span(), problem));
    }
    Ok(tables)
}
