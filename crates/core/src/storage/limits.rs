//! How much memory arrays may take.
//!
//! In a container, an allocation beyond the limit succeeds, and the kernel kills the process when it is touched.
//! Only a library that knows the limit can give an error instead.

use std::fs;
use std::path::Path;

use crate::setting;

const DEFAULT_IDLE: usize = 2048 << 20;
/// Version 1 of cgroups writes "no limit" as a number above this.
const UNLIMITED: usize = 1 << 62;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// Zero turns the pool off.
    pub(super) idle: usize,
    pub(super) total: usize,
}

impl Limits {
    pub(super) fn of_this_process() -> Self {
        let megabytes = |name| {
            setting(name, "a whole number", |text| text.parse::<usize>().ok())
                .map(|mb| mb.saturating_mul(1 << 20))
        };
        let container = || container_limit(Path::new("/"));
        let total = megabytes("MXNET_CPU_MEMORY_LIMIT_MB").or_else(container).filter(|&total| total > 0);
        let total = total.unwrap_or(usize::MAX);
        let default_idle = if is_under_valgrind() { 0 } else { DEFAULT_IDLE.min(total / 4) };
        Self { idle: megabytes("MXNET_CPU_POOL_LIMIT_MB").unwrap_or(default_idle), total }
    }

    /// How much may be idle while this much is in use. A quarter of the total is left to the rest of the process.
    pub(super) fn idle_beside(self, used: usize) -> usize {
        self.idle.min((self.total - self.total / 4).saturating_sub(used))
    }
}

/// The memory and the swap of the whole machine.
pub(super) fn machine_memory() -> usize {
    let [memory, swap] = ["MemTotal:", "SwapTotal:"].map(|field| memory_info(Path::new("/"), field));
    memory.unwrap_or(usize::MAX).saturating_add(swap.unwrap_or(0))
}

fn memory_info(root: &Path, field: &str) -> Option<usize> {
    let text = fs::read_to_string(root.join("proc/meminfo")).ok()?;
    let kilobytes = text.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"))?;
    kilobytes.trim().parse::<usize>().ok()?.checked_mul(1024)
}

/// A pool would hide overruns and late uses from it.
fn is_under_valgrind() -> bool {
    std::env::var("LD_PRELOAD").is_ok_and(|libraries| libraries.contains("vgpreload_memcheck"))
}

/// The least limit of this process's cgroup and of those above it, plus the swap that the machine has.
fn container_limit(root: &Path) -> Option<usize> {
    let number = |text: &str| text.trim().parse::<usize>().ok().filter(|&bytes| bytes < UNLIMITED);
    let groups = fs::read_to_string(root.join("proc/self/cgroup")).ok()?;
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => ("sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => return None,
        };
        // A container may see its own group at the top, whatever its path says.
        let files = Path::new(group.trim_start_matches('/'))
            .ancestors()
            .map(|at| root.join(mount).join(at).join(file));
        files.filter_map(|file| number(&fs::read_to_string(file).ok()?)).min()
    });
    Some(limits.min()?.saturating_add(memory_info(root, "SwapTotal:").unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit_with(files: &[(&str, &str)]) -> Option<usize> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        container_limit(root.path())
    }

    #[test]
    fn the_least_limit_above_the_process_counts() {
        let files = [
            ("proc/self/cgroup", "0::/pod/app\n"),
            ("sys/fs/cgroup/pod/app/memory.max", "max\n"),
            ("sys/fs/cgroup/pod/memory.max", "5000\n"),
            ("sys/fs/cgroup/memory.max", "9000\n"),
            ("sys/fs/cgroup/other/memory.max", "10\n"),
            ("proc/meminfo", "MemTotal: 99 kB\nSwapTotal:       2 kB\n"),
        ];
        assert_eq!(limit_with(&files[..5]), Some(5000));
        assert_eq!(limit_with(&files), Some(5000 + 2048));
        assert_eq!(limit_with(&files[..2]), None);
        assert_eq!(limit_with(&[]), None);
    }

    #[test]
    fn version_one_is_read_where_a_container_mounts_it() {
        let groups = ("proc/self/cgroup", "5:cpu:/x\n4:memory:/docker/abc\n0::/\n");
        let file = "sys/fs/cgroup/memory/memory.limit_in_bytes";
        assert_eq!(limit_with(&[groups, (file, "7000\n")]), Some(7000));
        assert_eq!(limit_with(&[groups, (file, "9223372036854771712\n")]), None);
    }
}
