//! The memory limit that control groups put on this process.

use std::fs;
use std::path::Path;

/// The least limit on the process's group or on any above it.
pub(super) fn memory_limit() -> Option<u64> {
    least_limit(&fs::read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))
}

/// `groups` has a line for each hierarchy: its number, its controllers, and the group's path.
fn least_limit(groups: &str, root: &Path) -> Option<u64> {
    let mut limits = Vec::new();
    for line in groups.lines() {
        let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        // Past `memory.high` a process is not killed, but without swap it is slowed to a halt.
        let (root, files): (_, &[_]) = match controllers {
            "" => (root.to_owned(), &["memory.max", "memory.high"]),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (root.join("memory"), &["memory.limit_in_bytes"])
            }
            _ => continue,
        };
        // A group has no such files if its parent does not pass the controller on.
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let texts =
                files.iter().flat_map(|file| fs::read_to_string(root.join(group).join(file)));
            limits.extend(texts.flat_map(|text| text.trim().parse::<u64>()));
        }
    }
    limits.into_iter().filter(|&bytes| bytes > 0).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit_with(groups: &str, files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        least_limit(groups, root.path())
    }

    #[test]
    fn the_least_limit_on_the_way_to_the_root_counts() {
        let (unified, split) = ("0::/a/b:c\n", "4:cpu,memory:/a\n3:pids:/other\n0::/\n");
        assert_eq!(limit_with(unified, &[("a/b:c/memory.max", "max\n")]), None);
        assert_eq!(
            limit_with(unified, &[("a/memory.max", "7\n"), ("a/b:c/cpu.max", "1")]),
            Some(7)
        );
        assert_eq!(
            limit_with(unified, &[("a/b:c/memory.high", "5\n"), ("memory.max", "6")]),
            Some(5)
        );
        assert_eq!(limit_with(unified, &[("other/memory.max", "5\n")]), None);
        assert_eq!(limit_with(split, &[("memory/a/memory.limit_in_bytes", "9\n")]), Some(9));
        // A container sees its own group as the root, under the host's name for it.
        assert_eq!(limit_with(split, &[("memory/memory.limit_in_bytes", "8\n")]), Some(8));
    }
}
