//! How much memory this process can count on.

use std::fs;
use std::path::Path;

use sysinfo::{MemoryRefreshKind, System};

/// A machine or a control group. Cached files count as free.
struct Pool {
    size: u64,
    free: u64,
    name: String,
}

fn machine() -> Option<Pool> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let pool =
        Pool { size: system.total_memory(), free: system.available_memory(), name: String::new() };
    (pool.size > 0).then_some(pool)
}

/// Each control group around this process: a job scheduler limits the job's own, or one above it.
/// sysinfo's figures for groups count cached files as taken, so any large read would seem to fill one.
fn control_groups() -> impl Iterator<Item = Pool> {
    let pool = |folder: String, limit: &str, taken: [&str; 2]| {
        let read = |file: &str| fs::read_to_string(format!("{folder}/{file}"));
        let size: u64 = read(limit).ok()?.trim().parse().ok()?;
        let usage = read("memory.stat").unwrap_or_default();
        let usage = usage.lines().filter_map(|line| line.split_once(' '));
        let taken = usage.filter(|(name, _)| taken.contains(name));
        let taken = taken.filter_map(|(_, bytes)| bytes.parse::<u64>().ok()).sum();
        Some(Pool { size, free: size.saturating_sub(taken), name: folder.clone() })
    };
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = groups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or("/");
    let folders = Path::new(group).ancestors().map(|it| format!("/sys/fs/cgroup{}", it.display()));
    let second_version =
        Vec::from_iter(folders.map(|it| pool(it, "memory.max", ["anon", "shmem"])));
    let first_version =
        pool("/sys/fs/cgroup/memory".into(), "memory.limit_in_bytes", ["total_rss", "total_shmem"]);
    second_version.into_iter().chain([first_version]).flatten()
}

#[cfg(unix)]
fn limit_of_process() -> Option<u64> {
    use rustix::process::{Resource, getrlimit};
    [Resource::As, Resource::Data].into_iter().filter_map(|it| getrlimit(it).current).min()
}

#[cfg(not(unix))]
fn limit_of_process() -> Option<u64> {
    None
}

/// The least of the machine's memory, the container's limit and the process's own.
pub fn available_bytes() -> u64 {
    const IF_UNKNOWN: u64 = 16_000_000_000;
    let sizes = control_groups().chain(machine()).map(|pool| pool.size);
    sizes.chain(limit_of_process()).min().unwrap_or(IF_UNKNOWN)
}

/// What tells the pool that limits this process from those of other jobs on the machine.
pub fn pool_name() -> String {
    control_groups()
        .chain(machine())
        .min_by_key(|pool| pool.size)
        .map(|pool| pool.name)
        .unwrap_or_default()
}

/// Whether a third of the machine and of the container is still free.
pub fn has_plenty_left() -> bool {
    control_groups().chain(machine()).all(|pool| pool.free >= pool.size / 3)
}
