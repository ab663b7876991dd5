//! How much memory this machine, or this container, has to give.

use std::fs;
use std::path::Path;

use super::tree::field;

/// The rest is for the runner, the fork servers, and what a cell takes between two looks.
const USABLE_SHARE: f64 = 0.85;

struct Hierarchy {
    mount: &'static str,
    limits: &'static [&'static str],
    /// In `memory.stat`: what the kernel cannot simply drop.
    held: [&'static str; 2],
}

const V1: Hierarchy = Hierarchy {
    mount: "sys/fs/cgroup/memory",
    limits: &["memory.limit_in_bytes"],
    held: ["total_rss", "total_shmem"],
};
const V2: Hierarchy = Hierarchy {
    mount: "sys/fs/cgroup",
    limits: &["memory.max", "memory.high"],
    held: ["anon", "shmem"],
};

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// What all the cells alive at one time may hold.
pub fn memory_budget_bytes() -> u64 {
    (free_bytes(Path::new("/")) as f64 * USABLE_SHARE) as u64
}

/// How many processes the kernel has killed for memory, in any cgroup.
pub fn oom_kills() -> u64 {
    field(&read("/proc/vmstat"), "oom_kill").unwrap_or(0)
}

fn free_bytes(root: &Path) -> u64 {
    let available_kib = field(&read(root.join("proc/meminfo")), "MemAvailable");
    let mut free = available_kib.map_or(u64::MAX, |kib| kib * 1024);
    for line in read(root.join("proc/self/cgroup")).lines() {
        let (hierarchy, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (V2, group),
            [_, names, group] if names.split(',').any(|name| name == "memory") => (V1, group),
            _ => continue,
        };
        // A parent's limit binds too, and in a container the mount itself is our group.
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let folder = root.join(hierarchy.mount).join(group);
            let stat = read(folder.join("memory.stat"));
            let held: u64 = hierarchy.held.iter().flat_map(|n| field(&stat, n)).sum();
            for file in hierarchy.limits {
                if let Ok(limit) = read(folder.join(file)).trim().parse::<u64>() {
                    free = free.min(limit.saturating_sub(held));
                }
            }
        }
    }
    free
}

#[cfg(test)]
mod tests {
    use super::*;

    fn free_with(files: &[(&str, &str)]) -> u64 {
        let root = tempfile::tempdir().unwrap();
        let meminfo = ("proc/meminfo", "MemTotal: 900 kB\nMemAvailable: 100 kB\n");
        for (name, text) in files.iter().chain([&meminfo]) {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        free_bytes(root.path())
    }

    #[test]
    fn with_no_cgroup_the_available_memory_is_free() {
        assert_eq!(free_with(&[]), 102_400);
    }

    #[test]
    fn a_parent_group_of_version_2_binds() {
        let free = free_with(&[
            ("proc/self/cgroup", "0::/job/step\n"),
            ("sys/fs/cgroup/job/step/memory.max", "max\n"),
            ("sys/fs/cgroup/job/memory.max", "5000\n"),
            ("sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 3000\n"),
        ]);
        assert_eq!(free, 4000);
    }

    #[test]
    fn a_container_of_version_1_sees_its_limit_at_the_mount() {
        let free = free_with(&[
            ("proc/self/cgroup", "5:cpu:/x\n4:memory:/docker/abc\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n"),
            ("sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 500\n"),
        ]);
        assert_eq!(free, 6500);
    }
}
