//! Timing two contenders in turns, and reporting their ratio.

use std::time::Instant;

use anyhow::Result;

pub fn seconds<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    std::hint::black_box(work()?);
    Ok(start.elapsed().as_secs_f64())
}

/// Keeps this process and its children on one core, since a shared machine's cores differ in speed.
pub struct OneCore {
    #[cfg(target_os = "linux")]
    before: libc::cpu_set_t,
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
impl OneCore {
    pub fn enter() -> Self {
        // SAFETY: all zeros is an empty set of cores, and each set's size is passed with it.
        unsafe {
            let [mut before, mut cores]: [libc::cpu_set_t; 2] = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of_val(&before), &mut before);
            libc::CPU_SET(libc::sched_getcpu().max(0) as usize, &mut cores);
            libc::sched_setaffinity(0, size_of_val(&cores), &cores);
            Self { before }
        }
    }
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
impl Drop for OneCore {
    fn drop(&mut self) {
        // SAFETY: the set's size is passed with it.
        unsafe { libc::sched_setaffinity(0, size_of_val(&self.before), &self.before) };
    }
}

#[cfg(not(target_os = "linux"))]
impl OneCore {
    pub fn enter() -> Self {
        Self {}
    }
}

/// Times the two in turns, after one round to warm up, and returns the round with the median ratio.
/// Within a round both meet the same load on the machine.
pub fn race(
    rounds: usize,
    mut ours: impl FnMut() -> Result<f64>,
    mut peer: impl FnMut() -> Result<f64>,
) -> Result<[f64; 2]> {
    let mut times = (0..=rounds).map(|_| Ok([ours()?, peer()?])).collect::<Result<Vec<_>>>()?;
    times[1..].sort_by(|a, b| (a[0] / a[1]).total_cmp(&(b[0] / b[1])));
    Ok(times[1 + rounds / 2])
}

pub enum Target {
    None,
    /// The peer's time over ours.
    Faster(f64),
    /// Our time over the peer's.
    CostsAtMost(f64),
}

pub struct Row {
    pub job: String,
    pub peer: &'static str,
    /// Ours, then the peer's.
    pub seconds: [f64; 2],
    /// The work in one run and its unit, if a rate says more than a time.
    pub work: Option<(f64, &'static str)>,
    pub target: Target,
}

impl Row {
    fn meets_target(&self) -> bool {
        let [ours, peer] = self.seconds;
        match self.target {
            Target::None => true,
            Target::Faster(ratio) => peer / ours >= ratio,
            Target::CostsAtMost(ratio) => ours / peer <= ratio,
        }
    }
}

/// A row of the report.
pub struct Line {
    pub text: String,
    pub meets_target: bool,
}

impl Line {
    pub const HEADER: &str =
        "| Job | Tensormill | Peer | | Ratio | Target |\n|---|--:|---|--:|--:|---|";

    pub fn new(cells: [String; 6], meets_target: bool) -> Self {
        let verdict = if meets_target { "" } else { ", **missed**" };
        Self { text: format!("| {}{verdict} |", cells.join(" | ")), meets_target }
    }
}

impl From<Row> for Line {
    fn from(row: Row) -> Self {
        let [ours, peer] = row.seconds;
        let [shown, peer_shown] = row.seconds.map(|seconds| match row.work {
            Some((work, unit)) => format!("{} {unit}/s", rounded(work / seconds)),
            None if seconds < 1e-3 => format!("{} µs", rounded(seconds * 1e6)),
            None => format!("{} ms", rounded(seconds * 1e3)),
        });
        let faster = format!("{}× as fast", rounded(peer / ours));
        let (ratio, target) = match row.target {
            Target::None => (faster, String::new()),
            Target::Faster(target) => (faster, format!("at least {target}×")),
            Target::CostsAtMost(target) => {
                (format!("{}× the time", rounded(ours / peer)), format!("at most {target}×"))
            }
        };
        let meets_target = row.meets_target();
        Self::new([row.job, shown, row.peer.into(), peer_shown, ratio, target], meets_target)
    }
}

/// To three digits.
pub fn rounded(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).max(0.0) as usize;
    format!("{value:.decimals$}")
}
