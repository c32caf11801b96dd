//! How much memory this process may use. A scheduler or a container often allows far less than the machine has.

use std::path::Path;
use std::sync::LazyLock;

const CGROUPS: &str = "/sys/fs/cgroup";

pub fn usable_bytes() -> u64 {
    static BYTES: LazyLock<u64> = LazyLock::new(|| {
        let machine = rustix::system::sysinfo();
        let memberships = std::fs::read_to_string("/proc/thread-self/cgroup").unwrap_or_default();
        let limit = cgroup_limit(CGROUPS.as_ref(), &memberships).unwrap_or(u64::MAX);
        limit.min(machine.totalram * u64::from(machine.mem_unit))
    });
    *BYTES
}

/// The lowest limit of the process's group and of those above it. A container sees its own group as the root, where the
/// search also ends.
fn cgroup_limit(root: &Path, memberships: &str) -> Option<u64> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (root.join("memory"), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let read =
            |group: &Path| std::fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    memberships.lines().filter_map(limit).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_the_process_counts_in_both_versions() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("job/memory.max", "3000\n"),
            ("job/step/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory/slurm/job/memory.limit_in_bytes", "5000\n"),
        ] {
            let path = root.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let limit = |memberships| cgroup_limit(root.path(), memberships);
        assert_eq!(limit("0::/job/step\n"), Some(3000));
        assert_eq!(limit("5:cpu:/job\n4:memory:/slurm/job/task\n0::/\n"), Some(5000));
        assert_eq!(limit("0::/other\n"), None);
    }
}
