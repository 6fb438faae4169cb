//! How much memory this process can count on.

use std::fs;
use std::path::Path;

/// Where the system does not say.
const ASSUMED_BYTES: u64 = 16_000_000_000;

fn number_after(file: &str, label: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let line = text.lines().find_map(|line| line.strip_prefix(label))?;
    line.split_whitespace().next()?.parse().ok()
}

/// The size of the machine and of each control group around this process, and how much of it no
/// process has taken. Cached files count as free.
fn sizes_and_free() -> impl Iterator<Item = (u64, u64)> {
    let of_machine = |label| number_after("/proc/meminfo", label).map(|kibibytes| kibibytes << 10);
    let of_group = |folder: String, limit: &str, taken: [&str; 2]| {
        let size = number_after(&format!("{folder}/{limit}"), "")?;
        let taken = taken.map(|label| number_after(&format!("{folder}/memory.stat"), label));
        Some((size, size.saturating_sub(taken.into_iter().flatten().sum())))
    };
    // A job scheduler limits the job's own group, or one that it lies in.
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = groups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or("/");
    let folders = Path::new(group).ancestors().map(|it| format!("/sys/fs/cgroup{}", it.display()));
    let mut all = Vec::from_iter(folders.map(|it| of_group(it, "memory.max", ["anon ", "shmem "])));
    let first_version = ["total_rss ", "total_shmem "];
    all.push(of_group("/sys/fs/cgroup/memory".into(), "memory.limit_in_bytes", first_version));
    all.push(of_machine("MemTotal:").zip(of_machine("MemAvailable:")));
    all.into_iter().flatten()
}

/// The least of the machine's memory, the container's limit and the process's own.
pub fn available_bytes() -> u64 {
    let own =
        ["Max address space", "Max data size"].map(|it| number_after("/proc/self/limits", it));
    let sizes = sizes_and_free().map(|(size, _)| size);
    sizes.chain(own.into_iter().flatten()).min().unwrap_or(ASSUMED_BYTES)
}

/// Whether a third of the machine and of the container is still free.
pub fn has_plenty_left() -> bool {
    sizes_and_free().all(|(size, free)| free >= size / 3)
}
