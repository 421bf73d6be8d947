//! What the guest's kernel says, read without numapool's own discovery.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use numapool::topology::CpuSet;
use tempfile::TempDir;

use crate::support::Server;

/// On the guest's kernel command line.
pub const MARK: &str = "numapool.guest=1";

/// These tests take CPUs offline and fill memory, so they must never run on a real host.
pub fn require_guest() {
    assert!(read("/proc/cmdline").contains(MARK), "this test runs only through `make test-numa`");
}

pub fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap().trim().to_owned()
}

pub fn cpus(list: &str) -> CpuSet {
    list.parse().unwrap()
}

/// The CPUs of each node that has both CPUs and memory. Those of a node without memory go to
/// node 0, which in every layout is as near as any.
pub fn nodes() -> BTreeMap<u32, CpuSet> {
    let list = |name: &str| cpus(&read(&format!("/sys/devices/system/node/{name}")));
    let mut nodes = BTreeMap::<u32, CpuSet>::new();
    for node in list("has_cpu").iter() {
        let home = if list("has_memory").contains(node) { node.0 } else { 0 };
        list(&format!("node{node}/cpulist"))
            .iter()
            .for_each(|cpu| nodes.entry(home).or_default().insert(cpu));
    }
    assert!(nodes.len() > 1);
    nodes
}

/// The name and the mask of each of a server's threads.
pub fn threads(server: &Server) -> Vec<(String, CpuSet)> {
    let pid = server.process.pid();
    let thread = |entry: fs::DirEntry| {
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
        Some((field("Name:").to_owned(), cpus(field("Cpus_allowed_list:"))))
    };
    fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().filter_map(thread).collect()
}

/// The node and the index in a worker's name.
pub fn worker_name(name: &str) -> Option<(u32, usize)> {
    let (node, index) = name.strip_prefix("np-")?.split_once('-')?;
    Some((node.parse().ok()?, index.parse().ok()?))
}

/// The mask of each worker, by node and index.
pub fn workers(server: &Server) -> BTreeMap<(u32, usize), CpuSet> {
    threads(server)
        .into_iter()
        .filter_map(|(name, mask)| Some((worker_name(&name)?, mask)))
        .collect()
}

/// Each worker as `node:mask`, with spaces between them.
pub fn masks(server: &Server) -> String {
    workers(server)
        .iter()
        .map(|((node, _), mask)| format!("{node}:{mask}"))
        .collect::<Vec<_>>()
        .join(" ")
}

/// A control group that a server can be started in.
pub struct Cgroup(PathBuf);

impl Cgroup {
    pub fn new() -> Self {
        require_guest();
        Self(TempDir::new_in("/sys/fs/cgroup").unwrap().keep())
    }

    pub fn set(&self, file: &str, value: &str) -> &Self {
        fs::write(self.0.join(file), value).unwrap();
        self
    }

    pub fn get(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap()
    }

    pub fn serve(&self, config: &str) -> Server {
        self.serve_in(Server::folder(config))
    }

    pub fn serve_in(&self, dir: TempDir) -> Server {
        let enter = format!("echo $$ > {}/cgroup.procs && exec \"$0\" \"$@\"", self.0.display());
        Server::under_in(&["sh", "-c", &enter], dir)
    }
}
