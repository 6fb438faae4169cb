//! How much memory this process can count on.

use std::fs;

/// Where the system does not say.
const ASSUMED_BYTES: u64 = 16_000_000_000;

/// The least of the machine's memory, the container's limit and the process's own.
pub fn available_bytes() -> u64 {
    let number_after = |file: &str, label: &str| -> Option<u64> {
        let text = fs::read_to_string(file).ok()?;
        let line = text.lines().find_map(|line| line.strip_prefix(label))?;
        line.split_whitespace().next()?.parse().ok()
    };
    // A job scheduler limits the job's own group, or one that it lies in.
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = groups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or("/");
    let of_groups = std::path::Path::new(group)
        .ancestors()
        .map(|group| number_after(&format!("/sys/fs/cgroup{}/memory.max", group.display()), ""));
    let limits = [
        number_after("/proc/meminfo", "MemTotal:").map(|kibibytes| kibibytes << 10),
        number_after("/sys/fs/cgroup/memory/memory.limit_in_bytes", ""),
        number_after("/proc/self/limits", "Max address space"),
        number_after("/proc/self/limits", "Max data size"),
    ];
    limits.into_iter().chain(of_groups).flatten().min().unwrap_or(ASSUMED_BYTES)
}
