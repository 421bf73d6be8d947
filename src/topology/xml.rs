//! Reads another machine from the XML that `lstopo` writes.
//!
//! hwloc2 takes XML only through a process-wide variable, loads the real machine when the file
//! is missing, and shows no distances or memory sizes, so an XML library reads the file instead.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use roxmltree::{Document, Node as Element, ParsingOptions};

use super::cpuset::MAX_ID;
use super::error::TopologyError;
use super::ids::{CpuId, NodeId};
use super::machine::{Access, Cpu, Distances, Node, Origin, Topology};
use super::source::Source;

const FIX: &str =
    "write the file on the other machine with `lstopo machine.xml` (hwloc 2 or later)";

impl Topology {
    /// The machine that an `lstopo` XML file describes. A pool on it pins and binds nothing.
    ///
    /// # Errors
    /// Fails if the file cannot be read or does not describe a machine.
    pub fn from_xml(path: impl AsRef<Path>) -> Result<Self, TopologyError> {
        let path = path.as_ref();
        let source = Source::read(path)?;
        let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
        let document = Document::parse_with_options(source.text().trim_start(), options);
        let document = document.map_err(|error| {
            let line = Some(error.pos().row as usize);
            TopologyError::new(Some(path), line, format!("not valid XML: {error}; {FIX}"))
        })?;
        read_machine(document.root_element()).map_err(|element| {
            let name = element.attribute("type").unwrap_or(element.tag_name().name());
            source.error_at(element.range(), format!("cannot read a machine from `{name}`; {FIX}"))
        })
    }
}

/// The error is the element at fault.
type Parsed<'a, T> = Result<T, Element<'a, 'a>>;

fn read_machine<'a>(root: Element<'a, 'a>) -> Parsed<'a, Topology> {
    let is_format_2 = root.has_tag_name("topology") && root.has_attribute("version");
    let machine = objects(root, "Machine").next().filter(|_| is_format_2).ok_or(root)?;
    let allowed = |attribute| machine.has_attribute(attribute).then(|| bitmap(machine, attribute));
    let allowed_cpus = allowed("allowed_cpuset").transpose()?;
    let allowed_nodes = allowed("allowed_nodeset").transpose()?;

    let mut cpus = BTreeMap::new();
    for pu in objects(machine, "PU") {
        let id = os_index(pu)?;
        let ancestor = |kind| pu.ancestors().find(|object| object.attribute("type") == Some(kind));
        let first_cpu = |object: Option<Element<'a, 'a>>, otherwise| match object {
            Some(object) => {
                bitmap(object, "cpuset").map(|set| set.first().map_or(otherwise, |n| *n))
            }
            None => Ok(otherwise),
        };
        let package = ancestor("Package");
        let home =
            bitmap(pu, "nodeset")?.pop_first().or(bitmap(pu, "complete_nodeset")?.pop_first());
        let permitted = allowed_cpus.as_ref().is_none_or(|allowed| allowed.contains(&id));
        let cpu = Cpu {
            node: NodeId(home.unwrap_or(u32::MAX)),
            socket: package.and_then(|package| os_index(package).ok()).unwrap_or(0),
            l3: first_cpu(ancestor("L3Cache").or(package), 0)?,
            core: first_cpu(ancestor("Core"), id)?,
            access: if permitted { Access::Allowed } else { Access::Denied },
        };
        cpus.insert(CpuId(id), cpu);
    }
    if cpus.is_empty() {
        return Err(machine);
    }

    let sizes_known = objects(machine, "NUMANode").any(|node| node.has_attribute("local_memory"));
    let mut nodes = BTreeMap::new();
    for node in objects(machine, "NUMANode") {
        let id = os_index(node)?;
        let memory_bytes =
            node.attribute("local_memory").map_or(Ok(0), str::parse).or(Err(node))?;
        let permitted = allowed_nodes.as_ref().is_none_or(|allowed| allowed.contains(&id));
        let bindable = permitted && (memory_bytes > 0 || !sizes_known);
        nodes.insert(NodeId(id), Node { memory_bytes, bindable });
    }
    Ok(Topology::assemble(cpus, nodes, distances(root)?, Origin::Description))
}

fn objects<'a>(under: Element<'a, 'a>, kind: &str) -> impl Iterator<Item = Element<'a, 'a>> {
    under
        .descendants()
        .filter(move |e| e.has_tag_name("object") && e.attribute("type") == Some(kind))
}

fn os_index<'a>(object: Element<'a, 'a>) -> Parsed<'a, u32> {
    let index = object.attribute("os_index").and_then(|index| index.parse().ok());
    index.filter(|&index| index <= MAX_ID).ok_or(object)
}

/// hwloc writes a set as 32-bit words in hexadecimal, highest first, and leaves zero words empty.
fn bitmap<'a>(object: Element<'a, 'a>, attribute: &str) -> Parsed<'a, BTreeSet<u32>> {
    let mut ids = BTreeSet::new();
    let words = object.attribute(attribute).unwrap_or_default().rsplit(',');
    for (base, word) in (0..).step_by(32).zip(words).filter(|(_, word)| !word.is_empty()) {
        let word = u32::from_str_radix(word.trim_start_matches("0x"), 16).or(Err(object))?;
        ids.extend((0..32).filter(|bit| word >> bit & 1 == 1).map(|bit| base + bit));
    }
    Ok(ids)
}

fn distances<'a>(root: Element<'a, 'a>) -> Parsed<'a, Distances> {
    let is_node_latency = |matrix: &Element| {
        matrix.has_tag_name("distances2")
            && matrix.attribute("type") == Some("NUMANode")
            && matrix.attribute("name").is_none_or(|name| name == "NUMALatency")
    };
    let Some(matrix) = root.children().find(is_node_latency) else { return Ok(Distances::new()) };
    let numbers = |tag| -> Parsed<'a, Vec<u32>> {
        let lines = matrix.children().filter(|e| e.has_tag_name(tag)).filter_map(|e| e.text());
        lines.flat_map(str::split_whitespace).map(|number| number.parse().or(Err(matrix))).collect()
    };
    let (ids, values) = (numbers("indexes")?, numbers("u64values")?);
    if values.len() != ids.len() * ids.len() {
        return Err(matrix);
    }
    let pairs = ids.iter().flat_map(|&from| ids.iter().map(move |&to| (NodeId(from), NodeId(to))));
    Ok(pairs.zip(values).collect())
}
